"""Sorting a user's constraints into the new, the redundant and the inconsistent."""

import numpy as np

from sparseggm.linalg.arrays import Mask, Values
from sparseggm.linalg.equations.echelon import find_dependent
from sparseggm.linalg.equations.rows import Rows, is_dense, largest, lengths, overlap, scaled
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.recent import recall_pivoted
from sparseggm.linalg.solvers.system import conditional_std
from sparseggm.tolerances import CONSTRAINT_NOISE, DEPENDENT, FEASIBLE, LEVEL_ROUND_OFF


def independent_rows(A: Rows, b: Values, precision: Precision, earlier: int) -> Mask:
    """Return a mask of independent rows that imply the rest, or raise if no x has Ax = b.

    The first `earlier` rows are the model's own, and the user's numbering starts after them.
    """
    if not overlap(A) and lengths(A).all():
        return np.ones(len(b), bool)
    diagonal = precision.J.diagonal()
    weights = conditional_std(diagonal)
    std = finite_std(diagonal)
    echelon = recall_pivoted(
        ("dependent", A), weights, lambda: find_dependent(A, weights, _with_noise(A, std))
    )
    independent = echelon.pivots >= 0
    if independent.all() or not b.any():
        return independent
    miss, sizes = (np.abs(M[:, 0]) for M in echelon.replayed(b[:, None]))
    # b may hold round-off in place of a zero.
    allowed = allowed_miss(sizes, abs(A) @ std, DEPENDENT)
    allowed += CONSTRAINT_NOISE * (abs(A) @ std.clip(max=1))
    for row in np.flatnonzero(~independent & (miss > allowed))[-1:]:
        column = largest(A)[0][row]
        which = f"row {row - earlier}" if row >= earlier else "an earlier one"
        where = f"at node {precision.label(int(column))!r}" if column >= 0 else "which is all zero"
        raise ValueError(
            f"The constraints are inconsistent: {which}, {where}, contradicts the others by "
            f"{miss[row]:.3g}. No x has Ax = b."
        )
    return independent


def allowed_miss(sizes: Values, variation: Values, tolerance: float = FEASIBLE) -> Values:
    """Return how far Ax may be from b, given the sizes of its terms and of their variation.

    A large level, such as a northing in metres, buys only the round-off that it causes.
    """
    return np.minimum(tolerance * sizes, LEVEL_ROUND_OFF * sizes + tolerance * variation)


def finite_std(diagonal: Values) -> Values:
    """Return each node's standard deviation given the others, or 0 if that is infinite."""
    return np.where(diagonal > 0, conditional_std(diagonal), 0)


def _with_noise(A: Rows, std: Values) -> Rows:
    """Return sizes for A's entries, beside which its noise cannot pass for a constraint.

    Noise is tiny within its row both as written and at J's unit diagonal, so units don't make it.
    """
    sizes = abs(A)
    rows, columns = sizes.nonzero()
    written, at_unit_diagonal = (largest(M)[1] for M in (sizes, scaled(sizes, std, axis=1)))
    units = np.where(std > 0, std, 1)
    floor = np.minimum(written[rows], at_unit_diagonal[rows] / units[columns])
    if is_dense(sizes):
        sizes[rows, columns] += CONSTRAINT_NOISE / DEPENDENT * floor
    else:
        sizes.data += CONSTRAINT_NOISE / DEPENDENT * floor
    return sizes

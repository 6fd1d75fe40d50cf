"""Sorting a user's constraints into the new, the redundant and the inconsistent."""

from typing import Any

import numpy as np

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.corrections.system import vagueness
from sparseggm.linalg.equations.echelon import DEPENDENT, find_dependent
from sparseggm.linalg.equations.rows import Rows, is_dense, largest, lengths, overlap, scaled
from sparseggm.models.information.precision import Precision

# A computed constraint, such as an eigenvector, has up to this share of noise where it should be 0.
NOISE = 1e-13


def independent_rows(A: Rows, b: Values, precision: Precision, earlier: int) -> Any:
    """Return a mask of independent rows that imply the rest, or raise if no x has Ax = b.

    The first `earlier` rows are the model's own, and the user's numbering starts after them.
    """
    if not overlap(A) and lengths(A).all():
        return np.ones(len(b), bool)
    diagonal = precision.J.diagonal()
    spread = np.where(diagonal > 0, vagueness(diagonal), 0)
    echelon = find_dependent(A, vagueness(diagonal), _with_noise(A, spread))
    independent = echelon.pivots >= 0
    if independent.all() or not b.any():
        return independent
    miss, sizes = (np.abs(M[:, 0]) for M in echelon.replayed(b[:, None]))
    # b may hold round-off in place of a zero.
    allowed = DEPENDENT * sizes + NOISE * (abs(A) @ spread.clip(max=1))
    for row in np.flatnonzero(~independent & (miss > allowed))[-1:]:
        column = largest(A)[0][row]
        which = f"row {row - earlier}" if row >= earlier else "an earlier one"
        where = f"at node {precision.nodes[column]!r}" if column >= 0 else "which is all zero"
        raise ValueError(
            f"The constraints are inconsistent: {which}, {where}, contradicts the others by "
            f"{miss[row]:.3g}. No x has Ax = b."
        )
    return independent


def _with_noise(A: Rows, spread: Values) -> Rows:
    """Return sizes for A's entries, beside which its noise cannot pass for a constraint.

    Noise is tiny within its row both as written and at J's unit diagonal, so units don't make it.
    """
    sizes = abs(A)
    rows, columns = sizes.nonzero()
    written, at_unit_diagonal = (largest(M)[1] for M in (sizes, scaled(sizes, spread, axis=1)))
    units = np.where(spread > 0, spread, 1)
    floor = np.minimum(written[rows], at_unit_diagonal[rows] / units[columns])
    if is_dense(A):
        sizes[rows, columns] += NOISE / DEPENDENT * floor
    else:
        sizes.data += NOISE / DEPENDENT * floor
    return sizes

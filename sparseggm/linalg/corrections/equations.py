"""A system's rows, solved for its vaguest unknowns, which is what keeps the lemma accurate.

A noisy row g is the exact equation gx + e = y, with a standard normal e as one more unknown. These
come after the nodes. The amount of a flat direction is an unknown too, and the vaguest of all.
"""

from typing import NamedTuple, NoReturn

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.system import OVERWHELMING, System, vagueness
from sparseggm.linalg.echelon import Echelon, reduce_rows
from sparseggm.linalg.matrix import Label
from sparseggm.linalg.rows import (
    Rows,
    held,
    largest,
    lengths,
    overlap,
    product,
    stacked,
    taken,
    unit_rows,
    widened,
)

IMPROPER = (
    "J is not positive definite even with the constraints and observations: the model is still "
    "improper, or indefinite, at node {!r}. Observe or constrain that part of it."
)
REPEATED = "The constraints at node {!r} repeat one another to within rounding. Remove the repeats."

# Declared directions come before nodes that are merely flat.
FLATTEST = 1e20 * URGENT


class Equations(NamedTuple):
    """Rows over the nodes and the noises, each solved for one unknown.

    An ordinary row is 1 at its pivot, and blind to the flat directions. The row for flat direction
    k has pivot `width + k`: it gives 1 on that direction, `directions[k]`, and 0 on the others.
    """

    rows: Rows
    pivots: Indices
    directions: Rows | None
    spread: Values  # of each node and noise, given the others
    echelon: Echelon

    @property
    def width(self) -> int:
        return len(self.spread)


def solve_for_vaguest(system: System, diagonal: Values) -> Equations:
    """Return the system's equations. The caller holds the flat directions' pivots at zero."""
    flat, G, label = system.flat, system.G, system.label
    R, spread = held(system.rows()), vagueness(diagonal)
    weights = spread
    if G is not None:
        count, noisy = R.shape[0], G.shape[0]
        R = stacked([R, unit_rows(np.arange(count - noisy, count), count, like=R).T], axis=1)
        # A noise stays its row's pivot unless the other terms together may overwhelm it.
        weights = np.append(spread, np.sqrt(OVERWHELMING / np.maximum(lengths(G), 1)))
        spread = np.append(spread, np.ones(noisy))
    echelon, directions = reduce_rows(R, weights), None
    refuse_repeats(R, echelon.pivots, label)
    if flat is not None:
        # Only now, or a node that dominates several rows would look just like its flat direction.
        directions = widened(held(flat.rows), len(spread))
        spread[flat.pivots] = weights[flat.pivots] = 0
        echelon = _solved_for(directions, echelon.rows, weights).after(echelon)
        refuse_repeats(R, echelon.pivots, label)
        if np.count_nonzero(echelon.pivots >= len(spread)) < len(flat.pivots):
            unseen = np.setdiff1d(np.arange(len(flat.pivots)), echelon.pivots - len(spread))
            refuse(IMPROPER, flat.pivots[unseen[0]], label)
    return Equations(held(echelon.rows), echelon.pivots, directions, spread, echelon)


def _solved_for(directions: Rows, R: Rows, weights: Values) -> Echelon:
    """Reduce R as if it had one more column for each direction, of the greatest weight."""
    seen, sizes = product(R, directions.T)
    both = stacked([R, seen], axis=1)
    sizes = stacked([abs(R), sizes], axis=1) if overlap(both) else None
    echelon = reduce_rows(both, np.append(weights, np.full(seen.shape[1], FLATTEST)), sizes)
    return echelon._replace(rows=echelon.rows[:, : len(weights)])


def refuse_repeats(rows: Rows, pivots: Indices, label: Label) -> None:
    """Raise if a row found no pivot."""
    if (repeats := taken(rows, pivots < 0)) is not None:
        refuse(REPEATED, largest(repeats)[0].max(initial=0), label)


def refuse(fault: str, index: int, label: Label) -> NoReturn:
    node = label(int(index))
    raise NotPositiveDefiniteError(fault.format(node), node)

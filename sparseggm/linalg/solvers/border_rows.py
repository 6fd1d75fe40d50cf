"""A system's rows, solved for its vaguest unknowns, which keeps the corrections accurate.

A noisy row g is the exact equation gx + e = y, with its noise e as one more unknown. These noises
come after the nodes. The amount of a null vector is an unknown too, the vaguest of all.
"""

import numpy as np

from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.echelon import Echelon, find_dependent, reduce_rows
from sparseggm.linalg.equations.rows import (
    choose_storage,
    column_counts,
    lengths,
    no_rows,
    overlap,
    pad_columns,
    product,
    stacked,
    unit_rows,
)
from sparseggm.linalg.solvers.fixing import RIGID, Fixing
from sparseggm.linalg.solvers.system import IMPROPER, OVERWHELMING, System

# Declared null vectors get their pivots before nodes that merely have no precision do.
FLATTEST = 1e20 * URGENT
# A new pivot fills other rows in. So a row keeps its first unless another entry has grown to this
# many times the standard deviation of its terms together.
LOYALTY = 8
# A null vector is anchored at a precise node. One that a row involves counts as this much more so.
PREFERENCE = 1e3
# Each fixing node costs a solve, and few directions are ever so vague that they need a spare one.
MOST_SPARE = 8


class Border:
    """The rows over the `width` nodes and noises, in two echelon forms.

    `by_nodes` solves each row for a node or a noise. `rows` goes on to solve one for each null
    vector k: it has pivot `width + k`, and gives 1 on `null_vectors[k]` and 0 on the others. The
    `ordinary` rows that are left are orthogonal to all null vectors. Each of those has one node
    among the `anchors`, which the sparse factor holds at zero. A row is `shared` if it is solved
    for a null vector that other rows see too, and so becomes a part of those.

    `std` is each unknown's standard deviation given the others. It only chooses the pivots.
    """

    def __init__(self, system: System, std: Values) -> None:
        R, weights, n = choose_storage(system.rows()), std.copy(), system.J.n
        if noisy := len(system.noise):
            count = R.shape[0]
            R = stacked([R, unit_rows(np.arange(count - noisy, count), count, like=R).T], axis=1)
            # A noise stays its row's pivot unless the other terms together may overwhelm it.
            weights[n:] *= np.sqrt(OVERWHELMING / lengths(system.structure.G).clip(1))
        self.width = len(weights)
        self.by_nodes = reduce_rows(R, weights)
        system.refuse_repeats(R, self.by_nodes.pivots)
        self._by_null_vectors = Echelon(self.by_nodes.rows, self.by_nodes.pivots, 0.0)
        self.null_vectors, self.anchors = no_rows(self.width), system.null_space.pivots
        self.shared = np.zeros(R.shape[0], bool)
        if system.null_space:
            self._solve_for_null_vectors(system, _anchored_on_rows(system, std[:n]), weights)
        self.rows = choose_storage(self._by_null_vectors.rows)
        self.pivots = self._by_null_vectors.pivots
        self.ordinary = self.pivots < self.width
        self.log_scale = self.by_nodes.log_scale + self._by_null_vectors.log_scale

    @property
    def has_mixed_rows(self) -> bool:
        """Whether any row holds multiples of another, and so more nodes than it was given."""
        return self.by_nodes.has_mixed_rows or self._by_null_vectors.has_mixed_rows

    def targets(self, given: Values) -> tuple[Values, Values]:
        """Return the right-hand sides of `by_nodes` and of `rows`, for columns of b and then y."""
        by_nodes, _ = self.by_nodes.replayed(given)
        return by_nodes, self._by_null_vectors.replayed(by_nodes)[0]

    def _solve_for_null_vectors(self, system: System, null_space: Basis, weights: Values) -> None:
        """Reduce again, with a column for each null vector.

        Done at the start, it would cancel wherever one node dominates several rows, since that
        node's column and its null vector's would look alike.
        """
        R, anchors = self.by_nodes.rows, null_space.pivots
        self.anchors = anchors
        self.null_vectors = pad_columns(choose_storage(null_space.rows), self.width)
        weights[self.by_nodes.pivots] *= LOYALTY * np.sqrt(lengths(R))
        weights[anchors] = 0
        seen, sizes = product(R, self.null_vectors.T)
        both = stacked([R, seen], axis=1)
        sizes = stacked([abs(R), sizes], axis=1) if overlap(both) else None
        echelon = reduce_rows(both, np.append(weights, np.full(len(anchors), FLATTEST)), sizes)
        system.refuse_repeats(R, echelon.pivots)
        if np.count_nonzero(echelon.pivots >= self.width) < len(anchors):
            unseen = np.setdiff1d(np.arange(len(anchors)), echelon.pivots - self.width)
            system.refuse(IMPROPER, anchors[unseen[0]])
        if echelon.has_mixed_rows and len(anchors) < R.shape[0]:
            shared = np.flatnonzero(column_counts(seen) > 1)
            self.shared = np.isin(echelon.pivots - self.width, shared)
        self._by_null_vectors = echelon._replace(rows=echelon.rows[:, : self.width])


def fixing_for(border: Border, std: Values, diagonal: Values, loose: Indices) -> Fixing:
    """Fix the `loose` nodes, and one for each row, which may fix a direction that J leaves vague.

    A pivot's weight is about its row's precision, so that kriging on the row cancels no digits.
    """
    n, rows, pivots = len(diagonal), border.rows, border.pivots
    on_node = pivots < n
    # Rows that have mixed may point away from a vague direction, so look at them as they were.
    first, kriged = border.by_nodes, border.ordinary | border.shared
    noisy = np.flatnonzero(kriged & (first.pivots >= n))[:MOST_SPARE]
    displaced = first.pivots[kriged & (first.pivots < n) & (first.pivots != pivots)][:MOST_SPARE]
    if not (kriged.any() or len(loose)):
        return Fixing()
    variance = np.where(std < URGENT, std, 0) ** 2
    variance[pivots[on_node]] = variance[border.anchors] = 0
    rest = (rows**2 @ variance)[on_node]  # of each row's other terms
    weights = np.abs(diagonal)
    weights[pivots[on_node]] += 1 / np.where(rest > RIGID**-2, rest, np.inf)

    fixed = np.zeros(n, bool)
    fixed[pivots[on_node]] = fixed[loose] = fixed[displaced] = True
    if len(noisy):
        of_nodes = std[:n].copy()
        of_nodes[border.anchors] = 0
        vaguest = find_dependent(first.rows[noisy][:, :n], of_nodes).pivots
        fixed[vaguest[vaguest >= 0]] = True
    fixed[border.anchors] = False
    nodes = np.flatnonzero(fixed).astype(np.int32)
    return Fixing(nodes, np.where(weights[nodes] > 0, weights[nodes], 1.0))


def _anchored_on_rows(system: System, std: Values) -> Basis:
    """Return the null space with its pivots at nodes that the rows involve.

    Held elsewhere, at a node that is itself vague, a null vector would pass that variance on to all
    the rows' nodes, only for the rows to cancel it.
    """
    involved = column_counts(system.rows()) > 0
    if involved[system.null_space.pivots].all():
        return system.null_space
    return Basis.spanning(system.null_space.rows, np.where(involved, PREFERENCE, 1) / std)

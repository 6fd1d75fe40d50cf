"""A system's rows, solved for its vaguest unknowns, which is what keeps the lemma accurate.

A noisy row g is the exact equation gx + e = y, with a standard normal e as one more unknown. These
noises come after the nodes. The amount of a flat direction is an unknown too, the vaguest of all.
"""

import numpy as np

from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.corrections.system import IMPROPER, OVERWHELMING, System, vagueness
from sparseggm.linalg.equations.echelon import Echelon, reduce_rows
from sparseggm.linalg.equations.rows import (
    Rows,
    column_counts,
    held,
    lengths,
    overlap,
    product,
    stacked,
    unit_rows,
    widened,
)

# Declared directions get their pivots before nodes that are merely flat do.
FLATTEST = 1e20 * URGENT
# A new pivot fills other rows in. So a row keeps its first unless another entry has grown to this
# many times the deviation of its terms together.
LOYALTY = 8


class Equations:
    """The rows over the `width` nodes and noises, in two echelon forms.

    `by_nodes` solves each row for a node or a noise. `rows` goes on to solve one for each flat
    direction k: it has pivot `width + k`, and gives 1 on `directions[k]` and 0 on the others. The
    `ordinary` rows that are left are blind to all flat directions. The lemma holds the
    directions' own pivots, the `levels`, at zero. A row is `lent` if it is solved for a direction
    that other rows see too, and so becomes a part of those.
    """

    def __init__(self, system: System, diagonal: Values) -> None:
        R, weights = held(system.rows()), vagueness(diagonal)
        self.spread = weights  # of each unknown, given the others
        if system.G is not None:
            count, noisy = R.shape[0], system.G.shape[0]
            R = stacked([R, unit_rows(np.arange(count - noisy, count), count, like=R).T], axis=1)
            self.spread = np.append(weights, np.ones(noisy))
            # A noise stays its row's pivot unless the other terms together may overwhelm it.
            weights = np.append(weights, np.sqrt(OVERWHELMING / lengths(system.G).clip(1)))
        self.width = len(weights)
        self.directions: Rows = None
        self.levels = np.empty(0, np.int32) if system.flat is None else system.flat.pivots
        self.by_nodes = reduce_rows(R, weights)
        system.refuse_repeats(R, self.by_nodes.pivots)
        self.lent = np.zeros(R.shape[0], bool)
        self._by_flats = Echelon(self.by_nodes.rows, self.by_nodes.pivots, 0.0)
        if system.flat is not None:
            self._solve_for_flats(system, weights.copy())
        self.rows, self.pivots = held(self._by_flats.rows), self._by_flats.pivots
        self.ordinary = self.pivots < self.width
        self.log_scale = self.by_nodes.log_scale + self._by_flats.log_scale

    @property
    def have_mixed(self) -> bool:
        """Whether any row holds multiples of another, and so more nodes than it was given."""
        return self.by_nodes.has_mixed_rows or self._by_flats.has_mixed_rows

    def targets(self, given: Values) -> tuple[Values, Values]:
        """Return the right-hand sides of `by_nodes` and of `rows`, for columns of b and then y."""
        by_nodes, _ = self.by_nodes.replayed(given)
        return by_nodes, self._by_flats.replayed(by_nodes)[0]

    def _solve_for_flats(self, system: System, weights: Values) -> None:
        """Reduce again, with a column for each direction.

        Done at the start, it would cancel wherever one node dominates several rows, since that
        node's column and its direction's would look alike.
        """
        assert system.flat is not None
        R, levels = self.by_nodes.rows, self.levels
        self.directions = widened(held(system.flat.rows), self.width)
        weights[self.by_nodes.pivots] *= LOYALTY * np.sqrt(lengths(R))
        weights[levels] = 0
        seen, sizes = product(R, self.directions.T)
        both = stacked([R, seen], axis=1)
        sizes = stacked([abs(R), sizes], axis=1) if overlap(both) else None
        echelon = reduce_rows(both, np.append(weights, np.full(len(levels), FLATTEST)), sizes)
        system.refuse_repeats(R, echelon.pivots)
        if np.count_nonzero(echelon.pivots >= self.width) < len(levels):
            unseen = np.setdiff1d(np.arange(len(levels)), echelon.pivots - self.width)
            system.refuse(IMPROPER, levels[unseen[0]])
        if echelon.has_mixed_rows and len(levels) < R.shape[0]:
            shared = np.flatnonzero(column_counts(seen) > 1)
            self.lent = np.isin(echelon.pivots - self.width, shared)
        self._by_flats = echelon._replace(rows=echelon.rows[:, : self.width])

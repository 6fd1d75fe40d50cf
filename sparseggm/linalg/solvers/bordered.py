"""The solver for a sparse matrix with a border of constraints and dense rows."""

import numpy as np

from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Mask, Values
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    column_batches,
    dense,
    drop_small,
    is_dense,
    pad_columns,
    row_products,
    rows_of,
    select_rows,
    sparse,
    unit_rows,
)
from sparseggm.linalg.solvers.border_rows import Border
from sparseggm.linalg.solvers.by_solves import block_by_solves
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System
from sparseggm.linalg.solvers.woodbury import Woodbury
from sparseggm.structure.pattern import Pattern

# So many nodes' cancelled covariances are worth a solve each.
MOST_SOLVED = 16


class Bordered(Solver):
    """Σ is the leading block of the inverse of [[J, Bᵀ], [B, −R]], where R is 0 for a constraint.

    The `corrected` solver gives it, but for two kinds of cancellation, which this class avoids:

    - A row is tight if its pivot's `std` outweighs its other terms. It may then all but fix the
      pivot, so every answer works such pivots out from the other unknowns.
    - A variance that the corrections shrink too far is computed again, by a solve.
    """

    def __init__(self, system: System, border: Border, std: Values, corrected: Woodbury) -> None:
        self._system, self._border, self._corrected = system, border, corrected
        self._n, self._width = system.J.n, border.width
        rows, pivots, *_ = border.by_nodes
        self._tight = abs(rows) @ std < 2 * std[pivots]
        self._tight_rows, self._tight_pivots = select_rows(rows, self._tight), pivots[self._tight]

    @property
    def condition(self) -> float:
        return self._corrected.condition

    def logdet(self) -> float:
        return self._corrected.logdet() - self._system.structure.log_gram_determinant

    def mode(self, h: Values, targets: Values) -> Values:
        """Solve from a starting point that meets the targets."""
        n, width, border = self._n, self._width, self._border
        if not targets.any():
            return self._with_pivots(self._corrected.solve(pad_columns(h.T, width).T))
        by_nodes, by_null_vectors = border.targets(targets)
        start = np.zeros((width + np.count_nonzero(~border.ordinary), h.shape[1]))
        start[border.pivots] = by_null_vectors
        x, moves = start[:width], start[width:]
        gradient = h - rows_of(self._system.J) @ x[:n], -x[n:] / self._system.noise[:, None]
        x += self._corrected.solve(np.vstack(gradient))
        if len(moves):
            x += border.null_vectors.T @ moves
        return self._with_pivots(x, by_nodes[self._tight])

    def solve(self, b: Values) -> Values:
        b = pad_columns(b.T, self._width).T
        if len(self._tight_pivots):
            b = b - self._tight_rows.T @ b[self._tight_pivots]
        return self._with_pivots(self._corrected.solve(b))

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        return self._with_pivots(self._corrected.sample(size, rng).T).T

    def inverse_diagonal(self) -> Values:
        variance, cancelled = self._diagonal
        variance = variance.copy()
        if cancelled.any():
            variance[cancelled] = self._stable_forms(unit_rows(np.flatnonzero(cancelled), self._n))
        return variance

    def quadratic_forms(self, A: Rows) -> Values:
        forms, cancelled = self._corrected.checked_forms(pad_columns(A, self._width))
        if cancelled.any():
            forms[cancelled] = self._stable_forms(A[cancelled])
        return forms

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        if self._system.backend == "iterative":  # it cannot tell which variances have cancelled
            return block_by_solves(self, self._n, rows, columns)
        block, cancelled = self._corrected.inverse_block(rows, columns), self._diagonal[1]
        for these, those, view in ((rows, columns, block), (columns, rows, block.T)):
            for batch in self._batches(cancelled[these]):
                view[batch] = self.solve(dense(unit_rows(these[batch], self._n)).T)[those].T
        return block

    def selected_inverse(self, pattern: Pattern) -> Values:
        values, cancelled = self._corrected.checked_entries(pattern)
        if np.count_nonzero(cancelled) > MOST_SOLVED:
            return super().selected_inverse(pattern)
        for node in np.flatnonzero(cancelled):
            column = self.solve(dense(unit_rows(np.array([node]), self._n)).T)[:, 0]
            row = slice(*pattern.indptr[node : node + 2])
            others = pattern.indices[row]
            values[row] = values[pattern.indices == node] = column[others]
        return values

    @cached_property
    def _diagonal(self) -> tuple[Values, Mask]:
        return self._corrected.checked_diagonal()

    def _with_pivots(self, x: Values, targets: Values | float = 0.0) -> Values:
        """Return the nodes' part of x, with the tight rows' pivots worked out."""
        if len(self._tight_pivots):
            x[self._tight_pivots] = 0
            x[self._tight_pivots] = targets - self._tight_rows @ x
        return x[: self._n]

    def _stable_forms(self, A: Rows) -> Values:
        """Return the variances of A's rows from what the border leaves of them."""
        A = pad_columns(A, self._width)
        forms, cancelled = np.zeros(A.shape[0]), np.ones(A.shape[0], bool)
        if not is_dense(self._border.by_nodes.rows):  # there may be too many for a solve each
            forms, cancelled = self._corrected.checked_forms(self._remainder(sparse(A)))
        for batch in self._batches(cancelled):
            rows = dense(self._remainder(choose_storage(A[batch])))
            forms[batch] = row_products(rows, self._corrected.solve(rows.T).T).clip(0)
        return forms

    def _remainder(self, A: Rows) -> Rows:
        """Return A's rows less the combinations of the border's that match them at the pivots."""
        rows, pivots, *_ = self._border.by_nodes
        matched = A[:, pivots]
        return drop_small(A - matched @ rows, abs(A) + abs(matched) @ abs(rows))[0]

    def _batches(self, chosen: Mask) -> list[Indices]:
        items = np.flatnonzero(chosen).astype(np.int32)
        return [items[batch] for batch in column_batches(len(items), self._n)]

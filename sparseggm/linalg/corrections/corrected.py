"""Answers from a sparse factor and low-rank corrections to its inverse."""

from functools import cached_property
from typing import Any

import numpy as np

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.equations import Equations
from sparseggm.linalg.corrections.steps import Chain, Shifted, Times
from sparseggm.linalg.equations.rows import (
    Rows,
    cleaned,
    column_batches,
    dense,
    held,
    is_dense,
    row_products,
    rows_of,
    sparse,
    taken,
    unit_rows,
    widened,
)
from sparseggm.linalg.matrix import Symmetric

# A variance that the corrections shrink by more than this has lost digits, and is computed afresh.
SHRINKAGE = 1e4


class CorrectedFactor:
    """Answers for a `System` as a `Factor` does for a matrix; see `lemma.correct`.

    A row is tight if its pivot outweighs its other terms. It may then all but fix the pivot, whose
    value would cancel in the chain. So every answer works such pivots out from the other unknowns.
    """

    def __init__(self, J: Symmetric, chain: Chain, equations: Equations, logdet: float) -> None:
        self._J, self._chain, self._equations, self._logdet = J, chain, equations, logdet
        self._n, self._width = J.n, equations.width
        rows, pivots, *_ = equations.by_nodes
        self._tight = abs(rows) @ equations.spread < 2 * equations.spread[pivots]
        self._tight_rows, self._tight_pivots = taken(rows, self._tight), pivots[self._tight]

    def logdet(self) -> float:
        return float(self._chain.base.logdet() + self._logdet)

    def mode(self, h: Values, targets: Values) -> Values:
        """Return the x that maximises hᵀx − xᵀJx/2 − |y − Gx|²/2 on Ax = b, for each column.

        `targets` is b, and then y. The solve starts from a point that meets them.
        """
        n, width, equations = self._n, self._width, self._equations
        if not targets.any():
            return self._settled(self._chain.solve(widened(h.T, width).T))
        by_nodes, by_flats = equations.targets(targets)
        start = np.zeros((width + np.count_nonzero(~equations.ordinary), h.shape[1]))
        start[equations.pivots] = by_flats
        x, moves = start[:width], start[width:]
        x += self._chain.solve(np.vstack([h - rows_of(self._J) @ x[:n], -x[n:]]))
        if equations.directions is not None:
            x += equations.directions.T @ moves
        return self._settled(x, by_nodes[self._tight])

    def solve(self, b: Values) -> Values:
        """Return Σb for each column."""
        b = widened(b.T, self._width).T
        if self._tight_rows is not None:
            b = b - self._tight_rows.T @ b[self._tight_pivots]
        return self._settled(self._chain.solve(b))

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` rows drawn from N(0, Σ)."""
        return self._settled(self._chain.sample(self._width, size, rng)).T

    def inverse_diagonal(self) -> Values:
        rough, shrunk = self._rough_diagonal
        variance = rough.copy()
        if len(shrunk):
            variance[shrunk] = self._careful_forms(unit_rows(shrunk, self._n))
        return variance

    def quadratic_forms(self, A: Rows) -> Values:
        forms, shrunk = self._rough_forms(widened(A, self._width))
        if len(shrunk):
            forms[shrunk] = self._careful_forms(A[shrunk])
        return forms

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        block = self._chain.base.inverse_block(rows, columns)
        for step in self._chain.steps:
            block += step.block_change(rows, columns)
        shrunk = np.zeros(self._n, bool)
        shrunk[self._rough_diagonal[1]] = True
        for these, those, view in ((rows, columns, block), (columns, rows, block.T)):
            for batch in self._batches(np.flatnonzero(shrunk[these])):
                view[batch] = self.solve(dense(unit_rows(these[batch], self._n)).T)[those].T
        return block

    def _settled(self, x: Values, targets: Values | float = 0.0) -> Values:
        """Return the nodes' part of x, with the tight rows' pivots worked out."""
        if self._tight_rows is not None:
            x[self._tight_pivots] = 0
            x[self._tight_pivots] = targets - self._tight_rows @ x
        return x[: self._n]

    @cached_property
    def _rough_diagonal(self) -> tuple[Values, Any]:
        return self._corrected(self._chain.base.inverse_diagonal(), self._of_nodes)

    def _of_nodes(self, W: Rows) -> Rows:
        return W if self._width == self._n else W[: self._n]

    def _rough_forms(self, A: Rows) -> tuple[Values, Any]:
        """Return the variances of rows over the nodes and noises, and which have cancelled."""
        if self._width == self._n:
            forms = self._chain.base.quadratic_forms(A)
        else:
            noises = A[:, self._n :]
            forms = self._chain.base.quadratic_forms(A[:, : self._n]) + row_products(noises, noises)
        return self._corrected(forms, lambda W: A @ W)

    def _corrected(self, forms: Values, times: Times) -> tuple[Values, Any]:
        """Correct the variances of some rows step by step, and list those that have cancelled."""
        peak = forms
        for step in self._chain.steps:
            forms = forms + step.variance_change(times)
            peak = np.maximum(peak, forms)
            if isinstance(step, Shifted):  # large moves can cancel one another, too
                peak = np.maximum(peak, times(step.N) ** 2 @ step.variances)
        return forms, np.flatnonzero(SHRINKAGE * forms < peak)

    def _careful_forms(self, A: Rows) -> Values:
        """Return the variances of A's rows from what the equations leave of them."""
        A = widened(A, self._width)
        forms, unknown = np.zeros(A.shape[0]), np.arange(A.shape[0])
        if not is_dense(self._equations.by_nodes.rows):  # there may be too many for a solve each
            forms, unknown = self._rough_forms(self._remainder(sparse(A)))
        for batch in self._batches(unknown):
            rows = dense(self._remainder(held(A[batch])))
            forms[batch] = row_products(rows, self._chain.solve(rows.T).T).clip(0)
        return forms

    def _remainder(self, A: Rows) -> Rows:
        """Return A's rows less the combinations of the equations that match them at the pivots."""
        rows, pivots, *_ = self._equations.by_nodes
        matched = A[:, pivots]
        return cleaned(A - matched @ rows, abs(A) + abs(matched) @ abs(rows))[0]

    def _batches(self, items: Any) -> list[Any]:
        return [items[batch] for batch in column_batches(len(items), self._n)]

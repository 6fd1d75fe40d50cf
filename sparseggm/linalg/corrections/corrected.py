"""Answers from a sparse factor and low-rank corrections to its inverse."""

from functools import cached_property
from typing import Any

import numpy as np

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.equations import Equations
from sparseggm.linalg.corrections.steps import Imposed, Released, Shifted, Step
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.rows import (
    Rows,
    cleaned,
    dense,
    held,
    is_dense,
    lengths,
    product,
    row_products,
    rows_of,
    selection,
    sparse,
    stacked,
    taken,
    widened,
)

# A variance that the corrections shrink by more than this has lost digits, and is computed afresh.
SHRINKAGE = 1e4
# Right-hand sides are solved in batches of about this many entries.
BATCH = 4_000_000


def corrected_solve(base: Factor, n: int, steps: list[Step], b: Values) -> Values:
    """Return Σb, for columns over the n nodes and the noises, in a form that does not cancel."""
    released = []
    for step in reversed(steps):
        b = step.pulled_back(b)
        if isinstance(step, Released):
            released.append(step.W.T @ b)
    x = base.solve(b) if len(b) == n else np.concatenate([base.solve(b[:n]), b[n:]])
    return _pushed(steps, x, released[::-1])


def _pushed(steps: list[Step], x: Values, released: list[Values]) -> Values:
    """Take x through the steps. `released` holds each release's z."""
    amounts = iter(released)
    for step in steps:
        x = x + step.W @ next(amounts) if isinstance(step, Released) else step.pushed(x)
    return x


class CorrectedFactor:
    """Answers for a `System` as a `Factor` does for a matrix; see `lemma.correct`."""

    def __init__(
        self, J: Symmetric, base: Factor, equations: Equations, steps: list[Step], logdet: float
    ) -> None:
        self._J, self._base, self._equations, self._steps = J, base, equations, steps
        self._n, self._logdet = J.n, logdet
        # Every answer ends by solving these rows for their pivots, which may be all but fixed.
        self._ordinary = equations.pivots < equations.width
        self._rows = taken(equations.rows, self._ordinary)
        self._pivots = equations.pivots[self._ordinary]

    def logdet(self) -> float:
        return float(self._base.logdet() + self._logdet)

    def mode(self, h: Values, targets: Values) -> Values:
        """Return the x that maximises hᵀx − xᵀJx/2 − |y − Gx|²/2 on Ax = b, for each column.

        `targets` is b, and then y. The solve starts from a point that meets them.
        """
        _, pivots, directions, _, echelon = self._equations
        n, width = self._n, self._equations.width
        start = np.zeros((width + len(pivots) - len(self._pivots), h.shape[1]))
        start[pivots] = echelon.replayed(targets)[0]
        x, moves = start[:n], start[width:]
        if x.any():
            h = h - rows_of(self._J) @ x
        x = x + self._solve(np.concatenate([h, -start[n:width]]))
        return x if directions is None else x + (directions.T @ moves)[:n]

    def solve(self, b: Values) -> Values:
        """Return Σb for each column."""
        return self._solve(widened(b.T, self._equations.width).T)

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` rows drawn from N(0, Σ): conditioning by kriging."""
        x = self._base.sample(size, rng).T
        if noises := self._equations.width - self._n:
            x = np.concatenate([x, rng.standard_normal((noises, size))])
        releases = [step for step in self._steps if isinstance(step, Released)]
        amounts = [rng.standard_normal((step.W.shape[1], size)) for step in releases]
        return self._settled(_pushed(self._steps, x, amounts)).T

    def inverse_diagonal(self) -> Values:
        rough, shrunk = self._rough_diagonal
        variance = rough.copy()
        if len(shrunk):
            variance[shrunk] = self._careful_forms(selection(shrunk, self._n))
        return variance

    def quadratic_forms(self, A: Rows) -> Values:
        wide = widened(A, self._equations.width)
        forms, shrunk = self._rough_forms(self._base.quadratic_forms(A), lambda W: wide @ W)
        if len(shrunk):
            forms[shrunk] = self._careful_forms(A[shrunk])
        return forms

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        block = self._base.inverse_block(rows, columns)
        for step in self._steps:
            W = step.W
            if isinstance(step, Shifted):
                block += (
                    dense(W[rows] @ step.V[columns].T) + dense(step.V[rows] @ W[columns].T)
                ) / 2
            else:
                change = dense(W[rows] @ W[columns].T)
                block += -change if isinstance(step, Imposed) else change
        shrunk = np.zeros(self._n, bool)
        shrunk[self._rough_diagonal[1]] = True
        for these, those, view in ((rows, columns, block), (columns, rows, block.T)):
            for batch in self._batches(np.flatnonzero(shrunk[these])):
                view[batch] = self.solve(selection(these[batch], self._n).T.toarray())[those].T
        return block

    def _solve(self, b: Values) -> Values:
        if self._rows is not None:
            b = b - self._rows.T @ b[self._pivots]
        return self._settled(corrected_solve(self._base, self._n, self._steps, b))

    def _settled(self, x: Values) -> Values:
        """Return the nodes' part of x, with the pivots worked out from the other unknowns."""
        if self._rows is not None:
            x[self._pivots] = 0
            x[self._pivots] = 0.0 - self._rows @ x
        return x[: self._n]

    @cached_property
    def _rough_diagonal(self) -> tuple[Values, Any]:
        n = self._n
        return self._rough_forms(
            self._base.inverse_diagonal(), lambda W: W if W.shape[0] == n else W[:n]
        )

    def _rough_forms(self, forms: Values, times: Any) -> tuple[Values, Any]:
        """Correct the variances of some rows, and list those that cancel. `times(W)` is rows·W."""
        peak = forms
        for step in self._steps:
            W = times(step.W)
            if isinstance(step, Shifted):
                forms = forms + row_products(W, times(step.V))
                peak = np.maximum(peak, (W * W) @ step.variances)
            elif isinstance(step, Imposed):
                forms = forms - row_products(W, W)
            else:
                forms = forms + row_products(W, W)
            peak = np.maximum(peak, forms)
        return forms, np.flatnonzero(SHRINKAGE * forms < peak)

    def _careful_forms(self, A: Rows) -> Values:
        """Return the variances of A's rows by a solve each, unless they are sums of constraints."""
        forms, unsettled = np.zeros(A.shape[0]), np.arange(A.shape[0])
        A = widened(A, self._equations.width)
        if not is_dense(self._equations.rows):  # there may be far too many to visit in batches
            unsettled = np.flatnonzero(lengths(self._remainder(A)))
        for batch in self._batches(unsettled):
            b = dense(self._remainder(held(A[batch]))).T
            x = corrected_solve(self._base, self._n, self._steps, b)
            forms[batch] = np.maximum(row_products(b.T, x.T), 0)
        return forms

    def _remainder(self, A: Rows) -> Rows:
        """Return A's rows less the combinations of the equations that match them at the pivots."""
        rows, pivots, directions, _, _ = self._equations
        if not is_dense(rows):
            A, directions = sparse(A), None if directions is None else sparse(directions)
        matched, sizes = A, abs(A)
        if directions is not None:
            moves = product(A, directions.T)
            matched, sizes = stacked([A, moves[0]], axis=1), stacked([sizes, moves[1]], axis=1)
        matched, sizes = (
            M[:, pivots] if is_dense(rows) else sparse(M[:, pivots]) for M in (matched, sizes)
        )
        return cleaned(A - matched @ rows, abs(A) + sizes @ abs(rows))[0]

    def _batches(self, items: Any) -> list[Any]:
        size = BATCH // max(self._n, 1) + 1
        return [items[start : start + size] for start in range(0, len(items), size)]

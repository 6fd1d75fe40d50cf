"""The three kinds of low-rank correction to a covariance Σ, and a chain of them on a sparse factor.

Each maps a draw x from the old Σ to one from the new, x ← Px + Wz with z standard normal, so that
the new Σ is PΣPᵀ + WWᵀ. That form does not cancel, but takes a solve per column. Each also says how
Σ changes, which is far quicker for many variances, but can cancel.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, dense, product, row_products
from sparseggm.linalg.factor import Factor

Times = Callable[[Rows], Rows]  # multiplies by the rows whose variances are wanted

# BLAS starts its threads for products about this long, which gain nothing if they are this narrow.
LONG, NARROW = 4096, 16


def unthreaded(columns: Rows) -> AbstractContextManager[None]:
    """Keep BLAS's threads out of thin products: they would spin on through the next solve."""
    length, count = columns.shape
    return threads.serial_blas() if length > LONG and count <= NARROW else nullcontext()


class Imposed(NamedTuple):
    """Conditioning on Bx = 0. With BΣBᵀ = LLᵀ, `root` is L⁻¹ and W is ΣBᵀL⁻ᵀ. Σ loses WWᵀ."""

    B: Rows
    W: Rows
    root: Rows

    def times_p(self, x: Values) -> Values:
        return x - self.W @ (self.root @ (self.B @ x))

    def times_p_transposed(self, b: Values) -> Values:
        return b - self.B.T @ (self.root.T @ (self.W.T @ b))

    def variance_change(self, times: Times) -> Values:
        W = times(self.W)
        return -row_products(W, W)

    def block_change(self, rows: Indices, columns: Indices) -> Values:
        return -dense(self.W[rows] @ self.W[columns].T)


class Shifted(NamedTuple):
    """Meeting Bx = 0 by moving along the flat directions N, where BN = I. Σ gains (NVᵀ + VNᵀ)/2."""

    B: Rows
    N: Rows
    V: Rows
    variances: Values  # of the moves

    def times_p(self, x: Values) -> Values:
        return x - self.N @ (self.B @ x)

    def times_p_transposed(self, b: Values) -> Values:
        # Round-off in b must not pass for a pull along a direction that may be very vague.
        return b - self.B.T @ product(self.N.T, b)[0]

    def variance_change(self, times: Times) -> Values:
        return row_products(times(self.N), times(self.V))

    def block_change(self, rows: Indices, columns: Indices) -> Values:
        return dense(self.N[rows] @ self.V[columns].T + self.V[rows] @ self.N[columns].T) / 2


class Released(NamedTuple):
    """Letting go of nodes that were pinned. P is the identity, and Σ gains WWᵀ."""

    W: Rows

    def variance_change(self, times: Times) -> Values:
        W = times(self.W)
        return row_products(W, W)

    def block_change(self, rows: Indices, columns: Indices) -> Values:
        return dense(self.W[rows] @ self.W[columns].T)


class Chain(NamedTuple):
    """The inverse of a sparse matrix on n nodes, with the identity on any noises, and its steps."""

    base: Factor
    n: int
    steps: list[Imposed | Shifted | Released]

    def solve(self, b: Values) -> Values:
        """Return Σb for each column."""
        amounts = []
        with unthreaded(b):
            for step in reversed(self.steps):
                if isinstance(step, Released):
                    amounts.append(step.W.T @ b)
                else:
                    b = step.times_p_transposed(b)
        x = self.base.solve(b[: self.n])
        return self._moved(x if len(b) == self.n else np.vstack([x, b[self.n :]]), amounts[::-1])

    def sample(self, width: int, size: int, rng: np.random.Generator) -> Values:
        """Return `size` columns drawn from N(0, Σ), on `width` nodes and noises."""
        x = self.base.sample(size, rng).T
        if width > self.n:
            x = np.vstack([x, rng.standard_normal((width - self.n, size))])
        counts = [step.W.shape[1] for step in self.steps if isinstance(step, Released)]
        return self._moved(x, [rng.standard_normal((count, size)) for count in counts])

    def _moved(self, x: Values, amounts: list[Values]) -> Values:
        """Take x through the steps. `amounts` holds each release's z."""
        z = iter(amounts)
        with unthreaded(x):
            for step in self.steps:
                x = x + step.W @ next(z) if isinstance(step, Released) else step.times_p(x)
        return x

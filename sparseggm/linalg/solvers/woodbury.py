"""Low-rank corrections to a covariance Σ, and a solver that applies a sequence of them.

Each maps a draw x from the old Σ to one from the new, x ← Px + Wz with z standard normal, so that
the new Σ is PΣPᵀ + WWᵀ. That form does not cancel, but takes a solve per column. Each also says how
Σ changes, by the Woodbury identity, which is far quicker for many variances, but can cancel.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.matrices.rows import sample_product
from sparseggm.linalg.arrays import NO_VALUES, Indices, Mask, Values, for_kernels
from sparseggm.linalg.equations.rows import Rows, dense, is_dense, product, row_products
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.structure.pattern import Pattern

Times = Callable[[Rows], Rows]  # multiplies by the rows whose variances are wanted

# BLAS starts its threads for products about this long, which gain nothing if they are this narrow.
LONG, NARROW = 4096, 16
# A variance that the corrections shrink by more than this has lost digits.
SHRINKAGE = 1e4


def unthreaded(columns: Rows) -> AbstractContextManager[None]:
    """Keep BLAS's threads out of thin products: they would spin on through the next solve."""
    length, count = columns.shape
    return threads.serial_blas() if length > LONG and count <= NARROW else nullcontext()


class Kriging(NamedTuple):
    """Condition on Bx = 0: Σ ← Σ − WWᵀ, where W = ΣBᵀL⁻ᵀ and LLᵀ = BΣBᵀ. `root` is L⁻¹.

    Rue and Held, Gaussian Markov Random Fields (2005), section 2.3.3.
    """

    B: Rows
    W: Rows
    root: Rows

    def project(self, x: Values) -> Values:
        """Turn draws from the old law into draws given Bx = 0."""
        return x - self.W @ (self.root @ (self.B @ x))

    def project_transposed(self, b: Values) -> Values:
        return b - self.B.T @ (self.root.T @ (self.W.T @ b))

    def variance_change(self, times: Times) -> Values:
        return -Downdate(self.W).variance_change(times)

    def block_change(self, rows: Indices, columns: Indices) -> Values:
        return -Downdate(self.W).block_change(rows, columns)

    def entry_change(self, rows: Indices, columns: Indices) -> Values:
        return -Downdate(self.W).entry_change(rows, columns)


class NullShift(NamedTuple):
    """Meet Bx = 0 by moving along null vectors N, where BN = I: Σ ← Σ + (NVᵀ + VNᵀ)/2.

    This is kriging in the limit of an infinite variance along N. V is N·BΣBᵀ − 2ΣBᵀ.
    """

    B: Rows
    N: Rows
    V: Rows
    variances: Values  # of the moves

    def project(self, x: Values) -> Values:
        return x - self.N @ (self.B @ x)

    def project_transposed(self, b: Values) -> Values:
        # Round-off in b must not pass for a pull along a direction that may be very vague.
        return b - self.B.T @ product(self.N.T, b)[0]

    def variance_change(self, times: Times) -> Values:
        return row_products(times(self.N), times(self.V))

    def block_change(self, rows: Indices, columns: Indices) -> Values:
        return dense(self.N[rows] @ self.V[columns].T + self.V[rows] @ self.N[columns].T) / 2

    def entry_change(self, rows: Indices, columns: Indices) -> Values:
        N, V = self.N, self.V
        return (_entries(N, V, rows, columns) + _entries(N, V, columns, rows)) / 2


class Downdate(NamedTuple):
    """Take the weights of fixing nodes out of the precision again: Σ ← Σ + WWᵀ, and P = I."""

    W: Rows

    def variance_change(self, times: Times) -> Values:
        W = times(self.W)
        return row_products(W, W)

    def block_change(self, rows: Indices, columns: Indices) -> Values:
        return dense(self.W[rows] @ self.W[columns].T)

    def entry_change(self, rows: Indices, columns: Indices) -> Values:
        return _entries(self.W, self.W, rows, columns)


def _entries(U: Rows, V: Rows, rows: Indices, columns: Indices) -> Values:
    """Return UVᵀ at each pair of a row and a column."""
    if not is_dense(U):
        return row_products(U[rows], V[columns])
    entries, width = np.empty(len(rows)), U.shape[1]
    factors = for_kernels(U).ravel(), for_kernels(dense(V)).ravel(), width
    places = for_kernels(rows, np.int32), for_kernels(columns, np.int32)
    threads.over_ranges(
        sample_product, len(rows), *factors, *places, entries, work=width * len(rows)
    )
    return entries


Correction = Kriging | NullShift | Downdate


class Woodbury(Solver):
    """A base solver on n nodes, independent noises of these variances after them, and corrections.

    `log_ratio` is what the corrections add to the base's log determinant.
    """

    def __init__(self, base: Solver, n: int, log_ratio: float, noise: Values = NO_VALUES) -> None:
        self.base, self.n, self.log_ratio, self.noise = base, n, log_ratio, noise
        self.corrections: list[Correction] = []
        self._condition = base.condition

    def append(self, correction: Correction, condition: float = 0.0) -> None:
        self.corrections.append(correction)
        self._condition = max(self._condition, condition)

    @property
    def condition(self) -> float:
        return self._condition

    def logdet(self) -> float:
        return float(self.base.logdet() + self.log_ratio - np.log(self.noise).sum())

    def solve(self, b: Values) -> Values:
        amounts = []
        with unthreaded(b):
            for correction in reversed(self.corrections):
                if isinstance(correction, Downdate):
                    amounts.append(correction.W.T @ b)
                else:
                    b = correction.project_transposed(b)
            x = self.base.solve(b[: self.n])
            if len(self.noise):
                x = np.vstack([x, self.noise[:, None] * b[self.n :]])
            return self._corrected(x, amounts[::-1])

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        x = self.base.sample(size, rng).T
        if count := len(self.noise):
            x = np.vstack([x, np.sqrt(self.noise)[:, None] * rng.standard_normal((count, size))])
        counts = [each.W.shape[1] for each in self.corrections if isinstance(each, Downdate)]
        return self._corrected(x, [rng.standard_normal((count, size)) for count in counts]).T

    def inverse_diagonal(self) -> Values:
        return self.checked_diagonal()[0]

    def quadratic_forms(self, A: Rows) -> Values:
        return self.checked_forms(A)[0]

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        block = self.base.inverse_block(rows, columns)
        for correction in self.corrections:
            block += correction.block_change(rows, columns)
        return block

    def selected_inverse(self, pattern: Pattern) -> Values:
        return self.checked_entries(pattern)[0]

    def checked_diagonal(self) -> tuple[Values, Mask]:
        """Return the nodes' variances, and a mask of those that have cancelled."""
        return self._checked(self.base.inverse_diagonal(), self._of_nodes)

    def checked_entries(self, pattern: Pattern) -> tuple[Values, Mask]:
        """Return Σ on a pattern, and the same mask."""
        values, rows = self.base.selected_inverse(pattern), pattern.entry_rows()
        cancelled = self._checked(Symmetric(*pattern, values).diagonal(), self._of_nodes)[1]
        for correction in self.corrections:
            values += correction.entry_change(rows, pattern.indices)
        return values, cancelled

    def checked_forms(self, A: Rows) -> tuple[Values, Mask]:
        """The same for rows over the nodes and the noises."""
        if len(self.noise):
            forms = self.base.quadratic_forms(A[:, : self.n]) + A[:, self.n :] ** 2 @ self.noise
        else:
            forms = self.base.quadratic_forms(A)
        return self._checked(forms, lambda W: A @ W)

    def _of_nodes(self, W: Rows) -> Rows:
        return W[: self.n] if len(self.noise) else W

    def _checked(self, forms: Values, times: Times) -> tuple[Values, Mask]:
        peak = forms
        for correction in self.corrections:
            forms = forms + correction.variance_change(times)
            peak = np.maximum(peak, forms)
            if isinstance(correction, NullShift):  # large moves can cancel one another, too
                peak = np.maximum(peak, times(correction.N) ** 2 @ correction.variances)
        return forms, SHRINKAGE * forms < peak

    def _corrected(self, x: Values, amounts: list[Values]) -> Values:
        """Take x through the corrections. `amounts` holds each downdate's z."""
        z = iter(amounts)
        with unthreaded(x):
            for each in self.corrections:
                x = x + each.W @ next(z) if isinstance(each, Downdate) else each.project(x)
        return x

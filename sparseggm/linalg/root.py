"""Square roots of dense positive semi-definite matrices, by Cholesky with pivoting."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Indices, Values

# On the correlation scale, a conditional variance below this, times √n, is round-off.
NEGLIGIBLE = 8 * np.finfo(float).eps
# On the same scale, what the root leaves unexplained beyond this shows a negative eigenvalue.
INDEFINITE = 1e-9


class Root(NamedTuple):
    """L, of full column rank, with LLᵀ = M. Its rows at `pivots` are lower triangular."""

    L: Values
    pivots: Indices
    dependent: Indices

    def whiten(self, X: Values) -> Values:
        """Return the U with LU = X, if there is one. Only X's rows at the pivots are read."""
        rows = X[self.pivots].astype(float, copy=False)
        return solve_triangular(self.L[self.pivots], rows, lower=True, check_finite=False)

    def whitener(self) -> Values:
        """Return W with WL = I, so that WᵀW is a generalised inverse of M."""
        return self.whiten(np.eye(len(self.L)))

    def log_pseudo_determinant(self) -> float:
        """Return the log of the product of M's nonzero eigenvalues, which is det LᵀL."""
        square = 2 * np.log(self.L[self.pivots, np.arange(len(self.pivots))]).sum()
        if not len(self.dependent):
            return float(square)
        B = solve_triangular(self.L[self.pivots], self.L[self.dependent].T, lower=True, trans="T")
        return float(square + np.log1p(np.linalg.svd(B, compute_uv=False) ** 2).sum())


def square_root(M: Values, label: Callable[[int], Hashable] = int) -> Root:
    """Return the root of a symmetric M, or raise if M is not positive semi-definite.

    Rank is judged on the correlation scale, so the units of each row do not matter.
    """
    scale = np.sqrt(np.abs(M.diagonal()))
    divisor = np.where(scale > 0, scale, np.finfo(float).eps)
    C = M / divisor / divisor[:, None]
    packed, order, rank, _ = lapack.dpstrf(C, tol=NEGLIGIBLE * len(M) ** 0.5, lower=True)
    order = order.astype(np.int32) - 1
    L = np.empty((len(M), rank))
    L[order] = np.tril(packed[:, :rank])
    rest = order[rank:]
    unexplained = np.abs(C[np.ix_(rest, rest)] - L[rest] @ L[rest].T).max(axis=1, initial=0)
    if unexplained.max(initial=0) > INDEFINITE:
        node = label(int(rest[unexplained.argmax()]))
        raise NotPositiveDefiniteError(
            f"The covariance is not positive semi-definite: some combination of node {node!r} and "
            "the others would have a negative variance. Check the entries in its row.",
            node,
        )
    return Root(L * scale[:, None], order[:rank], rest)

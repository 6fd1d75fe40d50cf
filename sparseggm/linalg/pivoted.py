"""Pivoted Cholesky factors of dense positive semi-definite matrices.

Higham, "Analysis of the Cholesky decomposition of a semi-definite matrix" (1990).
"""

from collections.abc import Callable, Hashable

import numpy as np
import scipy  # which loads scipy.linalg only on first use

from sparseggm import threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.products import gram
from sparseggm.tolerances import (
    EPS,
    FULL_RANK,
    INDEFINITE,
    INDEFINITE_MARGIN,
    NEGLIGIBLE,
    RESOLUTION,
)

# FFᵀ, which is quicker to factorise than F, keeps enough digits if no pivot is under this fraction.
CLEAR = 1e-2


class PivotedCholesky:
    """L, of full column rank, with LLᵀ = M.

    Its rows at `pivots` are the lower `triangle`, and those at `dependent` are `below`.
    """

    def __init__(self, rows: Values, order: Indices) -> None:
        """`rows` are L's, in this order. The triangle is fastest if they are in Fortran's."""
        rank = rows.shape[1]
        self.triangle, self.below = np.asfortranarray(rows[:rank]), rows[rank:]
        self.pivots, self.dependent = order[:rank], order[rank:]

    @cached_property
    def L(self) -> Values:
        L = np.empty((len(self.pivots) + len(self.dependent), len(self.pivots)))
        L[self.pivots], L[self.dependent] = self.triangle, self.below
        return L

    def whiten(self, X: Values) -> Values:
        """Return the U with LU = X, if there is one. Only X's rows at the pivots are read."""
        return self.solve(X[self.pivots])

    def solve(self, X: Values, transposed: bool = False) -> Values:
        """Divide by the triangle, or its transpose."""
        if not X.size:
            return np.zeros(X.shape)
        return scipy.linalg.lapack.dtrtrs(self.triangle, X, lower=True, trans=transposed)[0]

    def whitener(self) -> Values:
        """Return W with WL = I, so that WᵀW is a generalised inverse of M."""
        W = np.zeros((len(self.pivots), len(self.pivots) + len(self.dependent)), order="F")
        if W.size:
            W[:, self.pivots] = scipy.linalg.lapack.dtrtri(self.triangle, lower=True)[0]
        return W

    @cached_property
    def log_pseudo_determinant(self) -> float:
        """The log of the product of M's nonzero eigenvalues, which is det LᵀL."""
        square = 2 * np.log(self.triangle.diagonal()).sum()
        if not self.below.size:
            return float(square)
        B = self.solve(self.below.T, transposed=True)
        return float(square + np.log1p(np.linalg.svd(B, compute_uv=False) ** 2).sum())


def pivoted_cholesky(
    M: Values, label: Callable[[int], Hashable] = int, epsilon: float = EPS
) -> PivotedCholesky:
    """Return the factor of a symmetric M, or raise if M is not positive semi-definite.

    Rank is judged on the correlation scale, so the units of each row do not matter. `epsilon` is
    the relative error of M's entries.
    """
    scale = np.sqrt(np.abs(M.diagonal()))
    divisor = np.where(scale > 0, scale, EPS)
    C = M / divisor
    C /= divisor[:, None]
    with threads.safe_blas(len(C)):
        if epsilon > EPS and _is_positive_definite(C - FULL_RANK * epsilon * np.eye(len(C))):
            epsilon = EPS  # no pivot is the input's round-off
        tolerance = NEGLIGIBLE * epsilon * len(M) ** 0.5
        packed, order, rank, _ = scipy.linalg.lapack.dpstrf(
            C.T, tol=tolerance, lower=True, overwrite_a=True
        )
    order = order.astype(np.int32) - 1
    rows = np.triu(packed.T[:rank]).T
    if len(rest := order[rank:]):
        C = M[np.ix_(rest, rest)] / divisor[rest] / divisor[rest, None]
        unexplained = np.abs(C - gram(rows[rank:])).max(axis=1)
        if unexplained.max() > max(INDEFINITE, INDEFINITE_MARGIN * tolerance):
            node = label(int(rest[unexplained.argmax()]))
            raise NotPositiveDefiniteError(
                f"The covariance is not positive semi-definite: some combination of node {node!r} "
                "and the others would have a negative variance. Check the entries in its row.",
                node,
            )
    rows *= scale[order, None]
    return PivotedCholesky(rows, order)


def _is_positive_definite(C: Values) -> bool:
    return not scipy.linalg.lapack.dpotrf(C.T, overwrite_a=True)[1]


def pivoted_cholesky_of_product(F: Values, terms: Values) -> PivotedCholesky:
    """Return the factor of FFᵀ, with the variances that forming the product would round away.

    `terms` holds the size of the terms that made each row of F. Where the product loses
    digits, the factor is the R of Fᵀ's QR with column pivoting (Businger and Golub, 1965).
    """
    root = pivoted_cholesky(gram(F))
    if (
        len(root.pivots) == min(F.shape)
        and (root.triangle.diagonal() > CLEAR * terms[root.pivots]).all()
    ):
        return root
    units = np.where(terms > 0, terms, 1.0)
    packed, order, *_ = scipy.linalg.lapack.dgeqp3((F / units[:, None]).T, lwork=64 * (len(F) + 1))
    order = order.astype(np.int32) - 1
    pivots = packed.diagonal()
    rank = np.count_nonzero(np.abs(pivots) > RESOLUTION)
    return PivotedCholesky(
        np.triu(packed[:rank]).T * np.sign(pivots[:rank]) * units[order, None], order
    )

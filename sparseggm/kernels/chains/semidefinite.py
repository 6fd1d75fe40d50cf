"""Factors of covariance matrices that may be singular.

Cholesky with pivoting, judged on the correlation scale so that units do not matter: Higham,
"Analysis of the Cholesky decomposition of a semi-definite matrix" (1990).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.chains.factors import WEIGHTS, reflect
from sparseggm.kernels.chains.panels import combine, new_panels, padded, set_row
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.tolerances import (
    ASYMMETRY,
    DETERMINED,
    FACTOR_RESOLVED,
    ZERO_CORRELATION,
    ZERO_VARIANCE,
)

# Any pivot this good is taken in turn, so that most factors come out triangular.
GOOD_PIVOT = 0.1

ASYMMETRIC, INDEFINITE = 1, 2
_SHARE, _INVERSE, _WEIGHTS, _PRODUCT = range(4)


class Regressions(NamedTuple):
    """x = Σₖ eₖ·loading[k], where eₖ is what the earlier entries leave of x[order[k]]."""

    order: NDArray[np.int64]
    variance: Values
    loading: Values
    scratch: Values

    @classmethod
    def empty(cls, size: int) -> "Regressions":
        panel = new_panels(1, size + 4, size)[0]
        return cls(np.zeros(size, np.int64), np.zeros(size), panel[4:], panel[:4])


@subroutine
def regress(covariance: Values, wanted: NDArray[np.bool_], least: float, out: Regressions) -> None:
    """Factor the wanted rows and columns of a covariance matrix, in O(size³).

    An entry with no more than the share `least` of its variance left has none.
    """
    order, variance, loading, scratch = out
    size, count = len(covariance), 0
    share, inverse = scratch[_SHARE], scratch[_INVERSE]
    for j in range(size):
        count += wanted[j]
        inverse[j] = 1 / covariance[j, j] if covariance[j, j] > 1e-300 else 0.0
        share[j] = covariance[j, j] * inverse[j] if wanted[j] else -1.0  # -1: not a candidate
    for k in range(count):
        best = 0.0
        for j in range(size):
            best = max(best, share[j])
        p = 0
        while share[p] < GOOD_PIVOT * best:
            p += 1
        for i in range(k):
            scratch[_WEIGHTS, i] = variance[i] * loading[i, p]
        combine(loading, k, scratch, _WEIGHTS, loading, 0, k, padded(size))
        left = covariance[p, p] - loading[k, p] if share[p] > least else 0.0
        order[k], variance[k], share[p] = p, left, -1.0
        scale = 1 / left if left > 0 else 0.0
        for j in range(size):
            slope = (covariance[p, j] - loading[k, j]) * scale if share[j] >= 0 else 0.0
            loading[k, j] = slope
            if share[j] >= 0:
                rest = share[j] - left * slope * slope * inverse[j]
                share[j] = rest if rest > 0 else 0.0
        loading[k, p] = 1.0


@subroutine
def restore_order(covariance: Values, wanted: NDArray[np.bool_], out: Regressions) -> None:
    """Undo the pivoting of `regress`, if it has changed which entries the earlier ones may fix.

    Rotating the pivoted factor keeps the rank that it revealed, which factoring again would not.
    """
    order, variance, loading, scratch = out
    size, count, is_singular, is_sorted = len(covariance), 0, False, True
    for j in range(size):
        if wanted[j]:
            is_singular |= variance[count] == 0
            is_sorted &= order[count] == j
            count += 1
    if is_sorted or not is_singular:
        return
    for k in range(count):
        set_row(loading, k, math.sqrt(variance[k]), loading, k, size)
    k = rank = 0
    for j in range(size):
        if not wanted[j]:
            continue
        left = 0.0
        for i in range(rank, count):
            scratch[WEIGHTS, i] = loading[i, j]
            left += loading[i, j] ** 2
        order[k], variance[k] = j, 0.0
        if left > FACTOR_RESOLVED**2 * abs(covariance[j, j]):
            variance[k] = reflect(loading, scratch, rank, count, rank, size) ** 2
            rank += variance[k] > 0
        for i in range(rank, count):
            loading[i, j] = 0.0
        k += 1
    for k in range(count - 1, -1, -1):
        rank -= variance[k] > 0
        scale = 1 / math.sqrt(variance[k]) if variance[k] > 0 else 0.0
        set_row(loading, k, scale, loading, min(rank, k), size)
        loading[k, order[k]] = 1.0


@kernel
def take_roots(
    stack: Values, epsilon: float, roots: Values, everything: NDArray[np.bool_], work: Regressions
) -> tuple[int, int, int, int]:
    """Symmetrise each matrix, and write it as rootᵀ·root with the zero rows last.

    Round-off is judged by `epsilon`, that of the type that the matrices came in.
    Return (0, least rank, greatest rank, 1 if any matrix is not diagonal), or, for a matrix
    that is no covariance, (ASYMMETRIC or INDEFINITE, its index, row, column).
    """
    size = stack.shape[1]
    least, greatest, correlated = size, 0, 0
    asymmetry = ASYMMETRY * epsilon
    unexplained = asymmetry * math.sqrt(size)  # by the factor, whose errors add up
    for t in range(len(stack)):
        matrix, largest = stack[t], 0.0
        for i in range(size):
            largest = max(largest, matrix[i, i])
        for i in range(size):
            for j in range(i):
                if abs(matrix[i, j] - matrix[j, i]) > _slack(matrix, i, j, asymmetry, largest):
                    return ASYMMETRIC, t, j, i
                matrix[i, j] = matrix[j, i] = matrix[i, j] / 2 + matrix[j, i] / 2
                correlated |= matrix[i, j] != 0
        # No share is below the correlations' least eigenvalue, so no real variance is lost.
        regress(matrix, everything, max(DETERMINED, epsilon), work)
        for i in range(size):
            for k in range(size):
                work.scratch[_WEIGHTS, k] = work.variance[k] * work.loading[k, i]
            combine(work.scratch, _PRODUCT, work.scratch, _WEIGHTS, work.loading, 0, size, i + 1)
            for j in range(i + 1):
                miss = abs(matrix[i, j] - work.scratch[_PRODUCT, j])
                if not miss <= _slack(matrix, i, j, unexplained, largest):
                    return INDEFINITE, t, j, i
        rank = 0
        for k in range(size):
            if work.variance[k] > 0:
                for j in range(size):
                    roots[t, rank, j] = math.sqrt(work.variance[k]) * work.loading[k, j]
                rank += 1
        least, greatest = min(least, rank), max(greatest, rank)
    return 0, least, greatest, correlated


@subroutine
def _slack(matrix: Values, i: int, j: int, share: float, largest: float) -> float:
    scale = math.sqrt(abs(matrix[i, i])) * math.sqrt(abs(matrix[j, j]))
    return max(ZERO_CORRELATION, share) * scale + ZERO_VARIANCE * largest

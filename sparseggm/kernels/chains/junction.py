"""Where a series passes from its head, in square-root form, to its tail, in covariance form."""

import math

from sparseggm.kernels.chains.kalman import OTHERS
from sparseggm.kernels.chains.panels import add_row, copy, multiply, multiply_symmetric
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.tolerances import LEAST_SHARE


@inlined
def longer_head(obstacle: int, d: int, steps: int) -> int:
    """Return a head that passes this step. Doubling bounds the work that is thrown away."""
    return min(2 * obstacle + d + 1, steps) if 4 * obstacle < steps else steps


@kernel
def open_tail(state: Values, out: Values, work: Values) -> None:
    """Turn a factor and a mean into a covariance and a mean."""
    d, root, covariance = len(state) - 1, work[OTHERS], work[OTHERS + 1]
    copy(root, state, d, d)
    multiply_symmetric(covariance, covariance, 0.0, root.T, root, d, d)
    copy(out, covariance, d, d)
    copy(out[d:], state[d:], 1, d)


@kernel
def close_tail(state: Values, scores: Values, posterior: Values, work: Values) -> bool:
    """Find the law of the factor's coefficients, N(root·r, I + root·H·rootᵀ), as a factor and mean.

    Say whether every eigenvalue of that covariance has kept its digits.
    """
    d, root, H, product = len(state) - 1, work[OTHERS], work[OTHERS + 1], work[OTHERS + 2]
    change, factor = work[OTHERS + 3], work[OTHERS + 4]
    copy(H, scores, d, d)
    for i in range(d):
        posterior[d, i] = 0.0
        for j in range(d):
            root[j, i] = state[i, j]
            posterior[d, i] += state[i, j] * scores[d, j]
    multiply(product, H.T, root, d, d, d)
    multiply_symmetric(change, change, 0.0, root.T, product, d, d)
    is_sound = _cholesky(factor, change, 1 - LEAST_SHARE, d) and _cholesky(factor, change, 1.0, d)
    copy(posterior, factor, d, d)
    return is_sound


@subroutine
def _cholesky(out: Values, matrix: Values, shift: float, d: int) -> bool:
    """Write matrix + shift·I as outᵀ·out, if it is positive definite."""
    copy(out, matrix, d, d)
    for i in range(d):
        out[i, i] += shift
        for p in range(i):
            add_row(out, i, -out[p, i], out, p, d)
        if not out[i, i] > 0:
            return False
        scale = 1 / math.sqrt(out[i, i])
        for j in range(d):
            out[i, j] = scale * out[i, j] if j >= i else 0.0
    return True

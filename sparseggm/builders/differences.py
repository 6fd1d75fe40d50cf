"""Random walks at uneven times, or round a circle, by divided differences.

Order 1 is Brownian motion, and order 2 is the walk of Lindgren and Rue (2008).
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparseggm.builders.null_spaces import polynomials
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import dense
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.terms import Factors


class Walk(NamedTuple):
    """J = DᵀWD, its null space, and the log of the product of its other eigenvalues."""

    J: Symmetric
    factors: Factors
    null_space: Basis
    logdet: float


def walk(times: Values, order: int, period: float) -> Walk:
    """Return the walk for which xᵀJx approximates ∫ (the order-th derivative of x)² dt.

    D = SₖΔ ⋯ S₁Δ, where Δ takes differences and Sⱼ = j/(tᵢ₊ⱼ − tᵢ), and W = Sₖ⁻¹.
    """
    n, D, spans = len(times), sparse.eye_array(len(times), format="csr"), []
    for j in range(1, order + 1):
        here = np.arange(n if period else max(n - j, 0))
        laps, later = np.divmod(here + j, n)
        spans.append((times[later] - times[here] + laps * period) / j)
        D = sparse.diags_array(1 / spans[-1], format="csr") @ (D[(here + 1) % n] - D[here])
    half = D.T @ sparse.diags_array(spans[-1] / 2, format="csr") @ D
    null_space = polynomials(n, 1) if period else polynomials(n, order, times)
    logdet = _closed_logdet(spans, period) if period else _open_logdet(spans, times, null_space)
    return Walk(Symmetric.trusted(half + half.T), Factors(D, spans[-1]), null_space, logdet)


def _open_logdet(spans: list[Values], times: Values, null_space: Basis) -> float:
    """Return log det W + log det DDᵀ, which a factor would lose digits of as n^(2·order).

    D's last columns are triangular. Their determinant over √det DDᵀ is that of the null vectors
    N on the first nodes, a ratio of Vandermonde's, over √det NNᵀ.
    """
    rows, order, N = len(spans[-1]), len(spans), null_space.rows
    triangle = -sum(np.log(span[len(span) - rows :]).sum() for span in spans)
    first, pivots = (
        sum(math.log(b - a) for a, b in combinations(nodes, 2))
        for nodes in (times[:order], times[null_space.pivots])
    )
    gram = np.linalg.slogdet(dense(N @ N.T))[1]
    return float(np.log(spans[-1]).sum() + 2 * (triangle - first + pivots) + gram)


def _closed_logdet(spans: list[Values], period: float) -> float:
    """Return the log of the trace of J's adjugate: adj Δ is all ones, and tr Sⱼ⁻¹ the period."""
    logs = [math.log(period) - np.log(span).sum() for span in spans]
    return float(2 * sum(logs[:-1]) + logs[-1] + math.log(len(spans[0])))

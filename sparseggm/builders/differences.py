"""Random walks at uneven times, or round a circle, by divided differences.

Order 1 is Brownian motion, and order 2 is the walk of Lindgren and Rue (2008).
"""

import math
from collections import defaultdict
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparseggm.builders.null_spaces import polynomials
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import dense
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.terms import Factors

MOST_CANCELLATION = 1e9  # on average over the nodes, which leaves the scale about seven digits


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
    n, spans = len(times), _spans(times, order, period)
    D = sparse.eye_array(n, format="csr")
    for span in spans:
        here = np.arange(len(span))
        D = sparse.diags_array(1 / span, format="csr") @ (D[(here + 1) % n] - D[here])
    half = D.T @ sparse.diags_array(spans[-1] / 2, format="csr") @ D
    null_space = polynomials(n, 1) if period else polynomials(n, order, times)
    logdet = _closed_logdet(spans, period) if period else _open_logdet(spans, times, null_space)
    return Walk(Symmetric.trusted(half + half.T), Factors(D, spans[-1]), null_space, logdet)


@np.errstate(over="ignore")  # which the walk's J then reports
def typical_variance(times: Values, order: int, period: float) -> float | None:
    """Return the geometric mean of the diagonal of the walk's J⁺, or 1 if J is zero.

    A factor of J would lose digits as n^(2·order). So take x = (T − UᵀG)w, where T sums the white
    noise w `order` times from zero, and the polynomials U are then fitted and taken away.
    Return None if that cancels, as where a polynomial can meet each cluster of the times.
    """
    if (n := len(times)) <= (1 if period else order):
        return 1.0
    length = period or 2 * (times[-1] - times[0])  # x ignores the steps that would close a circle
    times = (times - times[0]) / length
    spans = _spans(times, order, 1.0)
    if period:  # the circle closes if each derivative's integral is zero
        U, G = np.empty((2, 0, n))
        for j in range(order, -1, -1):
            mean = spans[j - 1] if j else np.full(n, 1 / n)
            G = np.vstack([G, _integrated_back(mean, spans[j:]) - U @ mean @ G])
            U = _integrated(np.vstack([U, np.ones(n)]), spans[:j][-1:])
    else:
        U = np.linalg.qr(np.vander(times - times.mean(), order, increasing=True))[0].T
        G = _integrated_back(U, spans)
    weighted, whole = G / spans[-1], _variances_from_zero(spans)
    with_fit, of_fit = _integrated(weighted, spans), weighted @ G.T
    variances = whole - (U * (2 * with_fit - of_fit @ U)).sum(axis=0)
    sizes = whole + np.square(np.sqrt(of_fit.diagonal()) @ np.abs(U))
    if not (variances > 0).all() or (sizes / variances).mean() > MOST_CANCELLATION:
        return None
    return float(np.exp(np.log(variances).mean() + (2 * order - 1) * math.log(length)))


def _spans(times: Values, order: int, period: float) -> list[Values]:
    """Return the diagonal of each Sⱼ⁻¹."""
    laps, nodes = np.divmod(np.arange(len(times) + order * bool(period)), len(times))
    t, rows = times[nodes], slice(len(times))
    return [
        ((t[j:] - t[:-j]) + (laps[j:] - laps[:-j]) * period)[rows] / j for j in range(1, order + 1)
    ]


def _integrated(V: Values, spans: list[Values]) -> Values:
    """Undo these divided differences along the last axis, starting from zero."""
    for span in reversed(spans):
        V = _sums_before(V * span)
    return V


def _integrated_back(V: Values, spans: list[Values]) -> Values:
    """Apply the transpose of `_integrated`."""
    for span in spans:
        V = span * _sums_before(V[..., ::-1])[..., ::-1]
    return V


def _sums_before(V: Values) -> Values:
    sums = np.zeros(V.shape)
    V[..., :-1].cumsum(axis=-1, out=sums[..., 1:])
    return sums


def _variances_from_zero(spans: list[Values]) -> Values:
    """Return those of Tw. P[a, b] is the covariance of its a-th and b-th divided differences."""
    order = len(spans)
    P: dict[tuple[int, int], Values | float] = defaultdict(float, {(order, order): 1 / spans[-1]})
    for a, b in product(reversed(range(order)), repeat=2):
        growth = spans[a] * (P[a + 1, b] + spans[b] * P[a + 1, b + 1]) + spans[b] * P[a, b + 1]
        P[a, b] = variances = _sums_before(growth)
    return variances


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

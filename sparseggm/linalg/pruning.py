"""The precision matrix and the whitener of a dense covariance Σ = LLᵀ, without their round-off.

An entry that is small beside its row can still carry much of a variance: where a level is vague,
the level's precision is what is left when large entries cancel. So a change is judged by its
distortion, the largest relative change in the variance of any combination of the nodes.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.arrays import Mask, Values
from sparseggm.linalg.engine.choice import decompose
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.products import gram, times
from sparseggm.tolerances import EPS, INVISIBLE, MOST_DISTORTION, ULPS, ZERO_CORRELATION

# Refitting may take this many times the n³ flops of an inversion, or of one of this size.
REFIT_COST, SMALL = 10, 1000


def precision_matrix(L: Values, W: Values, epsilon: float, tolerance: float | None) -> Values:
    """Return J = WᵀW, where W = L⁻¹ and Σ's entries have the relative error `epsilon`.

    Partial correlations within `tolerance` are dropped; None drops those that are round-off.
    """
    J, std = gram(W.T), np.linalg.norm(L, axis=1)
    scale = np.sqrt(J.diagonal())
    limit = np.outer((ZERO_CORRELATION if tolerance is None else tolerance) * scale, scale)
    if tolerance is None:  # a change δΣ moves J by −J·δΣ·J
        gain = np.linalg.norm(J * std, axis=1)
        limit = np.maximum(limit, np.outer(ULPS * epsilon * gain, gain))
    small = np.abs(J) <= limit
    small &= small.T
    # J's own entries are doubles, however well Σ is known.
    allowed = _uncertainty(W * std, max(epsilon, EPS))
    return _pruned(J, small, L, std, allowed, is_exact(tolerance), symmetric=True)


def whitener(L: Values, W: Values, epsilon: float, tolerance: float | None) -> Values:
    """Return the lower triangle W = L⁻¹ likewise. Its row c regresses node c on earlier ones."""
    std = np.linalg.norm(L, axis=1)
    if tolerance is None:  # δΣ moves W by the lower triangle of −W·δΣ·Wᵀ, times W
        gain = np.linalg.norm(W * std, axis=1)[:, None]
        limit = np.maximum(
            ZERO_CORRELATION * np.sqrt(np.square(W).cumsum(axis=0)),
            ULPS * epsilon * gain * np.sqrt(np.square(gain * W).cumsum(axis=0)),
        )
    else:
        limit = tolerance * np.linalg.norm(W, axis=0)
    allowed = _uncertainty(W * std, epsilon)
    return _pruned(W, np.abs(W) <= limit, L, std, allowed, is_exact(tolerance), symmetric=False)


def is_exact(tolerance: float | None) -> bool:
    """Say whether a tolerance asks to drop round-off alone, rather than for an approximation."""
    return tolerance is None or tolerance <= ZERO_CORRELATION


def within_budget(costs: Values, budget: float) -> Mask:
    """Mark the least costs, as many as the budget covers. Equal ones are treated alike."""
    if costs.sum() <= budget:
        return np.ones(len(costs), bool)
    rising = np.sort(costs)
    return costs < rising[(rising.cumsum() > budget).argmax()]


def _uncertainty(W: Values, epsilon: float) -> float:
    """Bound the distortion W·δΣ·Wᵀ that Σ's round-off causes, given its correlations' whitener."""
    return min(max(ULPS * epsilon * float(np.square(W).sum()), INVISIBLE), MOST_DISTORTION)


def _pruned(
    M: Values, small: Mask, L: Values, std: Values, allowed: float, exact: bool, *, symmetric: bool
) -> Values:
    """Return M without its `small` entries, unless the distribution needs them to be exact."""

    def distortion(E: Values) -> float:
        if symmetric:
            return _norm(lambda X: times(L.T, times(E, times(L, X))), len(L))
        return _norm(lambda X: times(E, times(L, X)) + times(L.T, times(E.T, X)), len(L))

    np.fill_diagonal(small, False)
    if not (E := np.where(small, M, 0.0)).any():
        return M
    bounds = np.abs(E) * std * (std[:, None] if symmetric else 2.0)
    if bounds.sum() <= INVISIBLE or distortion(E) <= INVISIBLE:
        return M - E
    refit = _refit(E, ~small, L, std, symmetric=symmetric)
    if refit is not None and distortion(E - refit) <= allowed:
        return M - E + refit
    if exact:
        small[small] = within_budget(bounds[small], INVISIBLE)
    return np.where(small & small.T if symmetric else small, 0.0, M)


def _norm(multiply: Callable[[Values], Values], n: int) -> float:
    """Estimate a symmetric matrix's 2-norm, by the power method from a few random starts."""
    X = np.random.default_rng(0).standard_normal((n, 4))
    for _ in range(6):
        X = multiply(X / (np.linalg.norm(X) or 1.0))
    return float(np.linalg.norm(X))


def _refit(E: Values, kept: Mask, L: Values, std: Values, *, symmetric: bool) -> Values | None:
    """Return the Δ on the kept entries that best stands in for E, or None if that is too dear.

    It minimises tr((E − Δ)Σ(E − Δ)ᵀ) on the correlation scale, whose normal equations are sparse.
    For a whitener that regresses each node on its kept parents (Vecchia, 1988); for J it is score
    matching (Forbes and Lauritzen, 2015).
    """
    n, (rows, columns), degrees = len(E), kept.nonzero(), kept.sum(axis=1)
    budget, pairs = REFIT_COST * float(max(n, SMALL)) ** 3, float(degrees @ degrees)
    if pairs > REFIT_COST * max(n, SMALL) ** 2 or not memory.fits(100 * pairs):
        return None
    C, scale = gram(L / std[:, None]), std * (std[:, None] if symmetric else 1.0)
    keys = (
        np.maximum(rows, columns) * n + np.minimum(rows, columns)
        if symmetric
        else rows * n + columns
    )
    unknown = np.unique(keys, return_inverse=True)[1]
    # Each row adds the correlations among its own kept entries.
    first = np.arange(len(rows)).repeat(degrees[rows])
    second = np.arange(len(first)) - first.searchsorted(first) + rows.searchsorted(rows)[first]
    places = unknown[first], unknown[second]
    normal = Symmetric.trusted(sparse.coo_array((C[columns[first], columns[second]], places)))
    analysis = analyse(normal.pattern)
    if analysis.flops > budget or not memory.fits(analysis.bytes):
        return None
    try:
        factor = decompose(normal, analysis, "native")
    except NotPositiveDefiniteError:
        return None
    refit = np.zeros((n, n))
    pull = np.bincount(unknown, times(E * scale, C)[kept]).astype(np.float64)
    refit[kept] = factor.solve(pull)[unknown]
    return refit / scale

"""What each term of a sum contributes to the data, given the law of the states."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparseggm.kernels.chains.statespace import System
from sparseggm.linalg.arrays import Mask, Values
from sparseggm.models.statespace.parameters import Parameters, offsets_of
from sparseggm.tolerances import DETERMINED


def contributions(
    given: Parameters, y: Values, first: int, mean: Values, covariance: Values
) -> Iterator[tuple[Values, Values]]:
    """Yield the mean and variance of each term's series, for the steps of y from `first` on.

    A term's series is Cᵢx + eᵢ + wᵢ. Given x, the data reveal w = Σwᵢ, and regressing wᵢ on that
    leaves a function of x, plus noise that nothing observes.
    """
    steps, stop = y.shape[-2], 0
    whole = given.window(first, steps)
    seen = ~np.isnan(y)
    readings = np.where(seen, y - offsets_of(whole)[1], 0)
    C = whole.observation * seen[..., None]
    precision = _precision(whole.observation_cov * (seen[..., None] & seen[..., None, :]))
    states = _finite_part(covariance)
    for term in given.terms:
        own, (start, stop) = term.window(first, steps), (stop, stop + term.size)
        R = own.observation_cov
        gain = R @ precision
        weights = -gain @ C
        weights[..., start:stop] += own.observation[..., : term.size]
        level = np.vecdot(gain, readings[..., None, :]) + offsets_of(own)[1]
        noise = R.diagonal(axis1=1, axis2=2)
        variance = _variance(weights, *states) + noise - np.vecdot(gain, R)
        yield (
            level + np.vecdot(weights, mean[..., None, :]),
            variance.clip(0, None if term.size else noise),
        )


def signal(system: System, mean: Values, covariance: Values) -> tuple[Values, Values]:
    """Return the mean and variance of Cx + e at each step."""
    C = system.observation
    level = np.vecdot(C, mean[..., None, :]) + offsets_of(system)[1]
    return level, _variance(C, *_finite_part(covariance)).clip(0)


def _precision(R: Values) -> Values:
    """Return a generalised inverse of each matrix, judged on the correlation scale."""
    deviations = np.sqrt(np.abs(R.diagonal(axis1=-2, axis2=-1)))
    scale = 1 / np.where(deviations > 0, deviations, np.inf)
    scale = scale[..., None] * scale[..., None, :]
    return np.linalg.pinv(R * scale, DETERMINED, hermitian=True) * scale


def _finite_part(covariance: Values) -> tuple[Values, Mask]:
    """Return it with zeros for what is infinite, and a mask of the diffuse states."""
    flat = np.isinf(covariance.diagonal(axis1=-2, axis2=-1))[..., None, :]
    return np.nan_to_num(covariance, posinf=0, neginf=0) if flat.any() else covariance, flat


def _variance(weights: Values, covariance: Values, flat: Mask) -> Values:
    """Return the variance of each row's sum of states, or infinity if it has a diffuse one."""
    finite = np.vecdot(weights @ covariance, weights)
    return np.where((flat & (weights != 0)).any(axis=-1), np.inf, finite)

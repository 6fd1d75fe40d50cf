"""Points and weights for an integral over a few parameters, in standardised coordinates.

The grid is that of Rue, Martino and Chopin (2009), section 3.1.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from sparseggm.linalg.arrays import Values

LogDensity = Callable[[Values], float]  # less its value at the origin, near which it is −|u|²/2

# The grid's spacing in one, two and three dimensions. The trapezoid rule's error falls
# exponentially with it, but a skewed density is narrower on one side than its curvature says.
SPACINGS = 0.75, 1.0, 1.3
# It reaches out until the log density has dropped by this, plus half the dimension.
DROP, MOST_POINTS = 6.0, 3000
# Its spacing is halved along any axis where the mean second difference of the log density is over
# this. The rule's relative error is about 2·exp(−2π²/that).
ROUGHEST = 4.0
# Importance sampling adds so many points a round, until they are worth so many independent ones.
ROUND, ENOUGH, FEWEST, MOST_ROUNDS = 128, 500, 60, 32
FREEDOM = 5  # of its proposals, which are Student's t

Rule = tuple[Values, Values]  # points, and the logs of their weights


def points_and_weights(log_density: LogDensity, dimension: int) -> tuple[Values, Values]:
    """Return a row for each point, and their weights, which add up to 1."""
    if not dimension:
        return np.empty((1, 0)), np.ones(1)
    rule = _lattice(log_density, dimension) if dimension <= len(SPACINGS) else None
    points, logs = rule or _importance_sample(log_density, dimension)
    return points, softmax(logs)


def _lattice(log_density: LogDensity, dimension: int) -> Rule | None:
    """Refine a lattice until it resolves the density, or return None if it grows too large."""
    known = cache(lambda point: log_density(np.array(point)))
    spacings, units = np.full(dimension, SPACINGS[dimension - 1]), np.eye(dimension, dtype=int)
    while True:
        logs: dict[tuple[int, ...], float] = {}
        waiting, inner = [(0,) * dimension], []
        while waiting:  # outward from the origin, each point beside the last where that can be
            if (index := waiting.pop()) in logs:
                continue
            if len(logs) == MOST_POINTS:
                return None
            logs[index] = known(tuple(spacings * index))
            if logs[index] > -DROP - dimension / 2:
                around = [tuple(index + side * unit) for unit in units for side in (-1, 1)]
                inner.append([index, *around])
                waiting += around
        stars = np.array([[logs[index] for index in star] for star in inner])
        bends = 2 * stars[:, :1] - stars[:, 1::2] - stars[:, 2::2]
        if not (rough := softmax(stars[:, 0]) @ bends.clip(0, 10 * ROUGHEST) > ROUGHEST).any():
            return spacings * np.array(list(logs)), np.array(list(logs.values()))
        spacings[rough] /= 2


def _importance_sample(log_density: LogDensity, dimension: int) -> Rule:
    """Fit each proposal to all the points so far, and weigh them against the proposals' mixture.

    Cornuet, Marin, Mira and Robert, "Adaptive multiple importance sampling" (2012), on Sobol's
    points. A central composite design takes fewer, but missed skewed means by a quarter of a sd.
    """
    from scipy import stats

    sobol, proposals = stats.qmc.Sobol(dimension + 1, seed=0), []
    points, densities = np.empty((0, dimension)), np.empty(0)
    mean, covariance = np.zeros(dimension), np.eye(dimension)
    for _ in range(MOST_ROUNDS):
        uniform = sobol.random(ROUND)
        radii = np.sqrt(FREEDOM / stats.chi2.ppf(uniform[:, -1:], FREEDOM))
        new = mean + radii * ndtri(uniform[:, :-1]) @ np.linalg.cholesky(covariance).T
        proposals.append(stats.multivariate_t(mean, covariance, FREEDOM))
        points = np.vstack([points, new])
        densities = np.append(densities, [log_density(point) for point in new])
        logs = densities - logsumexp([each.logpdf(points) for each in proposals], axis=0)
        weights = softmax(logs)
        if (worth := 1 / (weights @ weights)) >= ENOUGH:
            break
        trust = worth / (worth + 2 * dimension)  # a few heavy points say little of the shape
        shift = weights @ points - mean
        spread = np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0))
        covariance = trust * spread + (1 - trust) * (covariance + trust * np.outer(shift, shift))
        mean = mean + trust * shift
    if worth < FEWEST:
        raise ValueError(
            f"The parameters' posterior is too far from Gaussian to cover with {len(points):,} "
            "points. Use tighter priors, or sample it through Evidence.to_jax."
        )
    return points, logs

"""Points and weights for an integral over a few parameters, in standardised coordinates.

The grid is that of Rue, Martino and Chopin (2009), section 3.1.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from sparseggm.linalg.arrays import Values

LogDensity = Callable[[Values], float]  # less its value at the origin, near which it is −|u|²/2

# The grid's spacing in one, two and three dimensions. The trapezoid rule's error falls
# exponentially with it, but a skewed density is narrower on one side than its curvature says.
SPACINGS = 0.75, 1.0, 1.3
# It reaches out until the log density has dropped by this, plus half the dimension.
DROP, MOST_POINTS = 6.0, 3000
# In more dimensions there are this many points, drawn wider than the axes' densities by this power.
SOBOL_POINTS, TEMPERING = 256, 0.8


def points_and_weights(log_density: LogDensity, dimension: int) -> tuple[Values, Values]:
    """Return a row for each point, and their weights, which add up to 1."""
    if not dimension:
        return np.empty((1, 0)), np.ones(1)
    rule = _grid if dimension <= len(SPACINGS) else _sobol
    points, logs = rule(log_density, dimension)
    weights = np.exp(logs - logs.max())
    return points, weights / weights.sum()


def _grid(log_density: LogDensity, dimension: int) -> tuple[Values, Values]:
    """Fill a lattice outward from the origin, each point beside the last where that can be."""
    spacing, origin = SPACINGS[dimension - 1], (0,) * dimension
    logs: dict[tuple[int, ...], float] = {}
    waiting = [origin]
    while waiting:
        if (index := waiting.pop()) in logs:
            continue
        if len(logs) == MOST_POINTS:
            raise ValueError(
                f"The parameters' posterior is too far from Gaussian to cover with {MOST_POINTS:,} "
                "points. Use tighter priors, or sample it through Evidence.to_jax."
            )
        logs[index] = log_density(spacing * np.array(index))
        if logs[index] > -DROP - dimension / 2:
            for axis, side in product(range(dimension), (-1, 1)):
                waiting.append((*index[:axis], index[axis] + side, *index[axis + 1 :]))
    return spacing * np.array(list(logs)), np.array(list(logs.values()))


def _along(log_density: LogDensity, axis: Values, distance: Values) -> float:
    return log_density(distance * axis)


def _sobol(log_density: LogDensity, dimension: int) -> tuple[Values, Values]:
    """Importance sampling on Sobol's points, from the product of the densities along the axes.

    A central composite design takes fewer points, but missed skewed means by a quarter of a sd.
    """
    from scipy.stats import qmc

    uniform = qmc.Sobol(dimension, scramble=False).random(SOBOL_POINTS) + 0.5 / SOBOL_POINTS
    points, proposal = np.empty_like(uniform), np.zeros(SOBOL_POINTS)
    for k, axis in enumerate(np.eye(dimension)):
        knots, logs = _grid(partial(_along, log_density, axis), 1)
        order = np.argsort(knots[:, 0])
        edges = np.linspace(knots.min(), knots.max(), 20 * len(knots))
        cells = np.interp((edges[1:] + edges[:-1]) / 2, knots[order, 0], logs[order].clip(-50))
        cells = TEMPERING * (cells - cells.max())
        masses = np.append(0, np.exp(cells).cumsum())
        points[:, k] = np.interp(uniform[:, k] * masses[-1], masses, edges)
        proposal += cells[edges.searchsorted(points[:, k]) - 1]
    return points, np.array([log_density(point) for point in points]) - proposal

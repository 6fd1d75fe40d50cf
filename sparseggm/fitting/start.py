"""Where a fit starts: at a valid model whose variances suit the data's spread, in any units."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from numpy.linalg import norm

from sparseggm.fitting.objective import Objective, Trial
from sparseggm.fitting.parameters import Parameters
from sparseggm.fitting.problem import INVALID
from sparseggm.fitting.protocol import Model
from sparseggm.linalg.arrays import Mask, Values

DECADES = 30
# So many valid models may fail to give an evidence before the first one's error is raised.
MOST_FAILURES = 12
# The scales are matched to within this in their logs, by steps no longer than this.
MATCHED, LONGEST, MOST_STEPS = 0.3, 10.0, 20


def valid_starts(objective: Objective, guess: Values) -> Iterator[tuple[Values, Model]]:
    """Yield values of z that `build` accepts, or raise if there are none. `guess` is θ, or NaN."""
    parameters, first_refusal, found = objective.parameters, None, False
    free, origin = np.isnan(guess), np.nan_to_num(parameters.unbounded(guess))
    for z in _decades(parameters, origin, free):
        if (model := objective.build(z)) is None:
            first_refusal = first_refusal or objective.refusal
            continue
        for k in np.flatnonzero(z != origin):  # move no more of them than is needed
            if (
                nearer := objective.build(back := np.where(np.arange(len(z)) == k, origin, z))
            ) is not None:
                z, model = back, nearer
        found = True
        yield z, model
    if not found:
        advice = f" It refused every other start, over {2 * DECADES} decades. Pass a guess."
        raise ValueError(
            f"build refused {parameters.describe(parameters.bounded(origin))}: {first_refusal}"
            + advice * bool(free.any())
        ) from first_refusal


def first_trial(objective: Objective, guess: Values) -> Trial:
    """Return the evidence at the start, or raise what kept it from being found."""
    free, first_error = np.isnan(guess), None
    for z, model in islice(valid_starts(objective, guess), MOST_FAILURES):
        objective.refusal = None
        with suppress(*INVALID):
            z, model = _matched(objective, z, model, free)
        if (trial := objective.attempt(z, model)) is not None:
            return trial
        first_error = first_error or objective.refusal
    raise first_error or ValueError("The priors give the start no density. Pass a guess.")


def _decades(parameters: Parameters, origin: Values, free: Mask) -> Iterator[Values]:
    """Yield the origin, and then move the free parameters: together, alone, and at random."""
    bounded, count = parameters.is_bounded, int(free.sum())
    rng = np.random.default_rng(0)

    def at(powers: Values) -> Values:
        z = origin.copy()
        linear = np.sign(powers) * 10 ** (np.abs(powers) - 1)
        z[free] = np.where(bounded[free], powers * np.log(10), linear)
        return z

    yield origin
    directions = np.vstack([np.ones(count), np.eye(count)])[: count + (count > 1)]
    for power in np.arange(1.0, DECADES + 1):
        for direction in directions:
            yield at(power * direction)
            yield at(-power * direction)
    for reach in np.linspace(1, DECADES, 200 if count else 0):
        yield at(rng.uniform(-reach, reach, count))


def _matched(objective: Objective, z: Values, model: Model, free: Mask) -> tuple[Values, Model]:
    """Bring the model's log scales near zero, by Gauss and Newton's method.

    Correlations and proportions have no units, and stay in the middle of their bounds.
    """
    problem, parameters = objective.problem, objective.parameters
    scales = np.flatnonzero(free & (parameters.high - parameters.low > 2))
    roots = np.sqrt(problem.dataset.scale_weights())
    ends = np.array([parameters.unbounded(parameters.prior_quantile(q)) for q in (0.01, 0.99)])
    lowest, highest = np.where(np.isfinite(ends), ends, np.nan)

    def misfits(z: Values, model: Model) -> Values:
        point = problem.point(parameters.named(parameters.bounded(z)), model)
        return roots * np.nan_to_num(problem.dataset.log_scales(point), posinf=0, neginf=0)

    misfit = misfits(z, model)
    for _ in range(MOST_STEPS if len(scales) else 0):
        theta, jacobian = parameters.bounded(z), parameters.jacobian(z)
        point, columns = problem.point(parameters.named(theta), model), []
        for k in scales.tolist():
            pair, change = problem.neighbours(parameters, theta, point, k)
            columns.append(roots * change * jacobian[k] / pair.width)
        slopes = np.array(columns)
        normal = slopes @ slopes.T + 1e-4 * np.eye(len(scales))  # one that moves no scale stays
        step = np.zeros(len(z))
        step[scales] = np.linalg.solve(normal, -slopes @ misfit)
        step = np.fmin(np.fmax(z + step, lowest), highest) - z
        step *= free * min(1, LONGEST / max(np.abs(step).max(), 1e-300))
        for _ in range(8):
            moved = objective.build(z + step)
            if moved is not None and norm(left := misfits(z + step, moved)) < norm(misfit):
                break
            step /= 2
        else:
            break
        # Where the scales are linear in z, as most are, the step has ended the search.
        next_step = np.linalg.solve(normal, slopes @ left)
        z, model, misfit = z + step, moved, left
        if np.abs(next_step).max() < MATCHED or np.abs(step).max() < MATCHED:
            break
    return z, model

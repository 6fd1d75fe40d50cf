"""The maximum, its curvature, and the parameters that have none: at a bound, or undetermined."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sparseggm.errors import ConvergenceError
from sparseggm.fitting.objective import Objective, Trial, small_steps
from sparseggm.fitting.optimiser import IS_SMOOTH, LEFT, NEARLY, Optimiser
from sparseggm.fitting.start import first_trial
from sparseggm.linalg.arrays import Integers, Mask, Values

MOST_ROUNDS = 6
# A flat parameter is tried again at these distances, to see whether it is so everywhere.
PROBES = 6.0, 12.0, 24.0, 48.0
# At unit diagonal, a direction is undetermined if the information or the Hessian is below these.
CONFOUNDED, UNCURVED = 1e-9, 1e-6
# The gradient is differenced over this many standard errors, or this much of a log scale if less.
IN_ERRORS, IN_LOGS = 0.02, 1e-3
# A last Newton step that is longer than this, in log scales, would change the Hessian.
SETTLED = 0.03
# Values and gradients disagree if they put the top this many standard errors apart.
DISAGREEMENT = 2e-3


class Optimum(NamedTuple):
    """`covariance` is that of z, from the Hessian. It holds nothing of the flagged parameters."""

    trial: Trial
    covariance: Values
    at_bound: Mask
    undetermined: Mask


def find_optimum(objective: Objective, guess: Values) -> Optimum:
    """Climb from a start, and check the top by its Hessian. `guess` is θ, or NaN.

    The gradient differences J, so it loses digits before the evidence does as a prior nears
    singularity, such as at a correlation of ±1. Then the search goes on by values.
    """
    with quiet_trials():
        optimiser = Optimiser(objective, first_trial(objective, guess))
    try:
        return _checked_top(optimiser)
    except ConvergenceError:
        objective.by_values = True
        with quiet_trials():
            if (trial := objective.attempt(optimiser.at.z)) is None:
                raise
            optimiser = Optimiser(objective, trial)
    del trial
    return _checked_top(optimiser)


def _checked_top(optimiser: Optimiser) -> Optimum:
    objective = optimiser.objective
    for _ in range(MOST_ROUNDS):
        with quiet_trials():
            optimiser.run()
            if (flags := _flat_parameters(optimiser)) is None:
                continue
            at_bound, undetermined = flags
            free = np.flatnonzero(~(at_bound | undetermined))
            covariance = np.zeros((len(at_bound),) * 2)
            covariance[np.ix_(free, free)], undetermined[free] = _covariance(optimiser, free)
        z, value, slopes = optimiser.at
        gradient, rates = slopes.gradient, slopes.rates
        step = covariance @ gradient
        trial = objective.attempt(z + step)
        reach = np.abs(covariance) @ np.abs(gradient) * rates  # on a ridge, the step would cancel
        is_near = gradient @ step * LEFT < 4 * optimiser.tolerance
        is_short = bool(is_near and reach.max(initial=0) < SETTLED)
        if trial is None or trial.value < value - optimiser.tolerance:
            del trial  # frees its factor
            trial, is_short = objective.attempt(z), False
        if trial is None:
            break
        if is_short or gradient @ step < 20 * optimiser.tolerance:
            return Optimum(trial, covariance, at_bound, undetermined)
        with quiet_trials():
            optimiser.move_to(trial)
        del trial
    raise objective.failure(f"its slopes and its curvature disagree. {IS_SMOOTH}")


@contextmanager
def quiet_trials() -> Iterator[None]:
    """Keep back the warnings about models that are only tried."""
    from scipy.linalg import LinAlgWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LinAlgWarning)
        yield


def _flat_parameters(optimiser: Optimiser) -> tuple[Mask, Mask] | None:
    """Return masks of those at a bound, and of those that nothing depends on.

    If the search for that finds a higher point, move there and return None.
    """
    z, value, slopes = optimiser.at
    gradient, rates = slopes.gradient, slopes.rates
    at_bound = optimiser.blocked.copy()
    flat = ~at_bound & optimiser.flat
    for k in np.flatnonzero(flat):
        inward = -np.copysign(1 / max(rates[k], 1), gradient[k])
        for distance in np.outer([inward, -inward], PROBES).ravel():
            trial = optimiser.objective.attempt(z + distance * (np.arange(len(z)) == k))
            if trial is not None and trial.value > value + NEARLY:
                optimiser.move_to(trial)
                return None
            if trial is not None and trial.value < value - NEARLY:
                at_bound[k] = True
                break
            del trial
    return at_bound, flat & ~at_bound


def _covariance(optimiser: Optimiser, free: Integers) -> tuple[Values, Mask]:
    """Return the inverse of the negative Hessian where it has one, and a mask of the others.

    Differences would blur a singular Hessian. The information is exactly singular along with it.
    """
    information = optimiser.at.slopes.information[np.ix_(free, free)]
    scale = np.sqrt(information.diagonal())
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    known = vectors[:, values > CONFOUNDED]
    hessian = _hessian(optimiser, free, information) / scale / scale[:, None]
    values, vectors = np.linalg.eigh(known.T @ hessian @ known)
    known, values = known @ vectors[:, values > UNCURVED], values[values > UNCURVED]
    covariance = (known / values) @ known.T / scale / scale[:, None]
    return covariance, np.square(known).sum(axis=1) < 1 - 1e-4


def _hessian(optimiser: Optimiser, free: Integers, information: Values) -> Values:
    """Return the negative Hessian, by forward differences of the gradient."""
    (z, value, slopes), objective = optimiser.at, optimiser.objective
    steps, changes = np.zeros((2, len(free), len(z)))
    steps[:, free] = small_steps(information, slopes.rates[free], IN_ERRORS, IN_LOGS)
    for step, change in zip(steps, changes, strict=True):
        if (trial := objective.attempt(z + step) or objective.attempt(z - step)) is None:
            raise objective.failure(f"the values beside its best are invalid: {objective.refusal}")
        step[:], change[:] = trial.z - z, slopes.gradient - objective.slopes(trial).gradient
        miss = abs(trial.value - value - (slopes.gradient - change / 2) @ step)
        allowed = DISAGREEMENT * np.sqrt(abs(step @ change)) + 5 * optimiser.tolerance
        if miss > allowed and not objective.by_values:
            raise objective.failure("its slopes and its values disagree.")
        optimiser.secants.append((step, change))
        del trial
    hessian = np.linalg.solve(steps[:, free], changes[:, free])
    return (hessian + hessian.T) / 2

"""The climb to the maximum: Newton steps on the information matrix, corrected by secants.

The search is in z = log θ, but the quadratic model is that of the variance or precision θ itself.
Its step δθ = sθ is δz = log(1 + s), which is exact for a lone variance that is too large. For one
that is too small it falls short, so that step is log(1 + 2s). As θ → 0 the evidence goes flat in z
while s stays large, so the climb does not stall on that plateau.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from sparseggm.fitting.objective import RIDGE, Objective, Trial
from sparseggm.fitting.problem import Slopes
from sparseggm.linalg.arrays import Mask, Values

MOST_STEPS, MOST_HALVINGS = 200, 20
# The climb ends when less than this many nats are left to gain, or this share of the objective.
TOLERANCE, ROUND_OFF = 2e-7, 1e-11
# It also ends at a step under SHORT, if `optimum`'s last Newton step would meet the tolerance. That
# leaves about the share LEFT of the gain.
SHORT, LEFT = 5e-3, 2e-4
NEARLY = 1e-3  # nats: a difference that round-off and plateaus may hide
# Lengths are in the logs of the model's scales. A parameter that reaches the trust region's edge
# takes its one-dimensional Newton step instead, up to LONGEST_STEP.
TRUST_RADIUS, LONGEST_STEP = 2.0, 8.0
# The curvature is about constant over this length, so a secant can tell it.
LOCAL = 0.7
# Below this information about the log of a scale, the evidence is flat in that parameter.
FLAT = 1e-4
IS_SMOOTH = "Is build smooth in its parameters?"


class Position(NamedTuple):
    z: Values
    value: float
    slopes: Slopes


class Step(NamedTuple):
    linear: Values  # to the top of the quadratic model, within its box
    logarithmic: Values
    gain: float
    cut: Mask  # by the trust region
    blocked: Mask  # by invalid values


class Optimiser:
    """It keeps no trial once it has its slopes, so that one factor is in memory at a time."""

    def __init__(self, objective: Objective, start: Trial) -> None:
        self.objective, count = objective, len(start.z)
        self.at = Position(start.z, start.value, objective.slopes(start, with_information=True))
        self.secants: deque[tuple[Values, Values]] = deque(maxlen=count + 1)
        self.blocked = np.zeros(count, bool)
        self._outward = np.zeros(count)  # the way in which the information fades, once known
        self._steps = 0

    @property
    def tolerance(self) -> float:
        return max(TOLERANCE, ROUND_OFF * abs(self.at.value))

    @property
    def flat(self) -> Mask:
        return self.at.slopes.information.diagonal() <= FLAT * self.at.slopes.rates**2

    def run(self) -> None:
        """Climb until there is all but nothing to gain, or raise."""
        while self._advance():
            if (steps := self._steps) >= MOST_STEPS:
                raise self.objective.failure(f"the evidence was still rising after {steps} steps.")

    def move_to(self, trial: Trial) -> None:
        before = self.at
        after = Position(*trial[:2], self.objective.slopes(trial, with_information=True))
        step, rates = after.z - before.z, before.slopes.rates
        far = np.abs(step) * rates > LOCAL
        if far.any():
            self.secants.clear()
            fading = after.slopes.information.diagonal() < before.slopes.information.diagonal()
            self._outward[far] = (np.sign(step) * np.where(fading, 1, -1))[far]
        else:
            self.secants.append((step, before.slopes.gradient - after.slopes.gradient))
        self.at, self._steps = after, self._steps + 1

    def _advance(self) -> bool:
        """Take a step, or return False at the top."""
        objective, z, limits = self.objective, self.at.z, np.full(len(self.at.z), np.inf)
        step, model, objective.refusal = self._step(limits), None, None
        is_valid = (
            self._is_last(step) or (model := objective.build(z + step.logarithmic)) is not None
        )
        # Limits on single parameters would jam on an oblique edge, so they wait until it is near.
        if not is_valid and objective.build(z + step.linear / 16) is None:
            limits = np.array([self._limit(*each) for each in enumerate(step.logarithmic)])
            step = self._step(limits)
        self.blocked = step.blocked
        if self._is_last(step):
            return False
        slope = self.at.slopes.gradient @ step.linear
        size = np.abs(step.linear * self.at.slopes.rates).max()
        length, move = TRUST_RADIUS / max(size, TRUST_RADIUS), step.logarithmic
        for _ in range(MOST_HALVINGS):
            trial, model = objective.attempt(z + move, model), None
            if trial is not None and trial.value > self.at.value - self._allowance(step):
                self.move_to(trial)
                return True
            del trial
            length /= 2 if move is step.logarithmic else 4
            if length * slope < self.tolerance:
                break
            move = length * step.linear
        if step.gain > NEARLY:
            why = f"One was refused: {objective.refusal}" if objective.refusal else IS_SMOOTH
            raise objective.failure(
                f"no step raises the evidence, though its slope offers {step.gain:.2g} more. {why}"
            )
        return False

    def _allowance(self, step: Step) -> float:
        """Return how much a step may lose. One that leaves a plateau gains less than round-off."""
        return self.tolerance if step.cut.any() and step.gain < NEARLY else 0.0

    def _is_last(self, step: Step) -> bool:
        is_short = np.abs(step.linear * self.at.slopes.rates).max(initial=0) < SHORT
        return not step.cut.any() and step.gain * (LEFT if is_short else 1) < self.tolerance

    def _step(self, limits: Values) -> Step:
        """Return the best step that takes no parameter beyond its limit, where that is finite."""
        slopes, curvature = self.at.slopes, self._curvature()
        gradient, rates = slopes.gradient, slopes.rates.clip(1e-100)
        remaining = np.abs(gradient) / rates  # what a parameter can gain on its way to a bound
        if self.objective.by_values:  # a flat parameter's slope is round-off, so it stays put
            moving = ~(self.flat & (remaining < FLAT))
            gradient = gradient * moving
            curvature = np.where(moving & moving[:, None], curvature, np.diag(rates**2))
        leaving = self._outward * gradient > 0
        stops = np.where(leaving & (remaining < 5 * self.tolerance), 0 * gradient, limits)
        widest = np.expm1(TRUST_RADIUS) / rates
        reach = np.minimum(np.abs(stops), widest)
        low, high = np.where(np.signbit(stops), [-reach, widest], [-widest, reach])
        linear = _top_of_quadratic(gradient, curvature, low, high)

        change, cut = np.abs(linear) * rates, np.abs(linear) >= 0.999 * widest
        grows = linear * slopes.growth > 0
        lengths = np.where(grows, np.minimum(change, np.log1p(2 * change)), np.log1p(change))
        alone = np.log1p(np.abs(gradient) * rates / curvature.diagonal().clip(1e-100))
        enough = np.where(leaving, np.log1p(remaining / self.tolerance), np.inf)
        lengths[cut] = np.minimum(alone, enough).clip(TRUST_RADIUS, LONGEST_STEP)[cut]
        is_scale = self.objective.parameters.is_bounded | cut
        logarithmic = np.where(is_scale, np.sign(linear) * lengths / rates, linear)
        beyond = np.signbit(logarithmic) == np.signbit(limits)
        beyond &= np.abs(logarithmic) > np.abs(limits)
        logarithmic[beyond] = limits[beyond]
        gain = float(gradient @ linear - np.maximum(linear @ curvature @ linear, 0) / 2)
        blocked = np.isfinite(limits) & np.isclose(linear, limits, rtol=1e-3, atol=0)
        return Step(linear, logarithmic, gain, cut, blocked)

    def _curvature(self) -> Values:
        """Return the information, after a BFGS update for each recent secant.

        Unbounded parameters start at 0, where an ARMA model's information is singular. So their
        first steps are damped, as in Marquardt's method.
        """
        information, is_bounded = self.at.slopes.information, self.objective.parameters.is_bounded
        curvature = information + np.diag(information.diagonal() * ~is_bounded * 4.0**-self._steps)
        for step, change in self.secants:
            expected = curvature @ step
            if step @ change > 0.02 * (step @ expected) > 0:
                curvature = curvature + np.outer(change, change) / (step @ change)
                curvature -= np.outer(expected, expected) / (step @ expected)
        return curvature

    def _limit(self, k: int, length: float) -> float:
        """Return how far one parameter alone can safely move, or infinity if by all of `length`."""

        def is_valid(share: float) -> bool:
            z = self.at.z.copy()
            z[k] += share * length
            return self.objective.build(z) is not None

        if not length or is_valid(1):
            return np.inf
        share = 0.0
        for piece in 0.5 ** np.arange(1, 13):
            share += piece * is_valid(share + piece)
        return np.copysign(0.9 * share * length, length)


def _top_of_quadratic(gradient: Values, curvature: Values, low: Values, high: Values) -> Values:
    """Maximise gᵀs − sᵀBs/2 within a box, as a bounded least-squares problem."""
    scale = np.sqrt(curvature.diagonal().clip(0))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(curvature / scale / scale[:, None])
    roots = np.sqrt(values.clip(RIDGE))
    target = vectors.T @ (gradient / scale) / roots
    step = vectors @ (target / roots) / scale
    if ((low <= step) & (step <= high)).all():
        return step
    from scipy.optimize import lsq_linear

    bounds = low * scale, high * scale
    return lsq_linear((vectors * roots).T, target, bounds, "bvls", tol=1e-14).x / scale

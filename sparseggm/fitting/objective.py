"""What the optimiser climbs: the log evidence plus the log priors, on the unbounded scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparseggm.errors import ConvergenceError
from sparseggm.fitting.newton import NoModeError
from sparseggm.fitting.parameters import Parameters
from sparseggm.fitting.problem import INVALID, Problem, Slopes
from sparseggm.fitting.protocol import Model, SomeEvaluation
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Values
from sparseggm.progress import Progress

PRIOR_STEP = 1e-4  # in z, for a prior's first two derivatives
# The evidence is differenced over this many standard errors, or this much of a log scale if less.
VALUE_STEP = 0.01
# At unit diagonal, this keeps steps finite along directions that the data do not determine.
RIDGE = 1e-8


class Trial(NamedTuple):
    """One value of z, with its model and its factor."""

    z: Values
    value: float
    model: Model
    evaluation: SomeEvaluation


class Objective:
    """With `as_density` it includes the Jacobian of θ, and so is the log density of z."""

    def __init__(
        self, problem: Problem, parameters: Parameters, progress: Progress, as_density: bool = False
    ) -> None:
        self.problem, self.parameters = problem, parameters
        self._progress, self._as_density = progress, as_density
        self.best: tuple[float, Values, float] = -np.inf, np.full(len(parameters), np.nan), -np.inf
        self.refusal: Exception | None = None  # why the latest invalid point was so
        self.by_values = False  # whether the gradient is a difference of the evidence itself
        self._count = 0

    def build(self, z: Values) -> Model | None:
        """Return the model, or None if it is invalid."""
        if not self.parameters.is_resolved(theta := self.parameters.bounded(z)):
            return None
        try:
            return self.problem.build(self.parameters.named(theta))
        except INVALID as error:
            self.refusal = error.with_traceback(None)
            return None

    def attempt(self, z: Values, model: Model | None = None) -> Trial | None:
        """Evaluate the evidence, or return None at an invalid point."""
        if (model := self.build(z) if model is None else model) is None:
            return None
        theta = self.parameters.bounded(z)
        try:
            evaluation = self.problem.evaluate(self.parameters.named(theta), model)
        except NoModeError:
            raise
        except (*INVALID, ConvergenceError) as error:
            self.refusal = error.with_traceback(None)
            return None
        if not np.isfinite(value := evaluation.log_evidence + self._log_prior(z).sum()):
            return None
        if value > self.best[0]:
            self.best = value, theta, evaluation.log_evidence
        self._count += 1
        self._progress.stage(f"fitting: {self._count} models, best log evidence {self.best[2]:.3f}")
        return Trial(z, float(value), model, evaluation)

    def slopes(self, trial: Trial, with_information: bool = False) -> Slopes:
        parameters, z = self.parameters, trial.z
        with_information |= self.by_values
        theta, jacobian = parameters.bounded(z), parameters.jacobian(z)
        in_theta = self.problem.slopes(parameters, theta, trial.evaluation, with_information)
        slope, curvature = self._prior_slopes(z)
        information = in_theta.information
        if with_information:
            information = information * jacobian * jacobian[:, None] + np.diag(curvature)
        rates = np.maximum(in_theta.rates * jacobian, parameters.is_bounded)
        growth = np.copysign(rates, in_theta.growth)
        slopes = Slopes(in_theta.gradient * jacobian + slope, information, growth)
        if not self.by_values:
            return slopes
        steps = small_steps(information, rates, VALUE_STEP, VALUE_STEP)
        rises = [self._rise(trial, step) for step in steps]
        return slopes._replace(gradient=np.linalg.inv(steps) @ rises)

    def _rise(self, trial: Trial, step: Values) -> float:
        """Return the change over a step by a central difference, or from its one valid side."""
        sides = ((sign, self.attempt(trial.z + sign * step)) for sign in (-1, 1))
        rises = [sign * (end.value - trial.value) for sign, end in sides if end is not None]
        return sum(rises) / (len(rises) or 1)

    def failure(self, cause: str) -> ConvergenceError:
        _, theta, log_evidence = self.best
        return ConvergenceError(
            f"The fit did not converge: {cause} Its best values were "
            f"{self.parameters.describe(theta)}, which this error holds as .parameters.",
            self.parameters.named(theta),
            log_evidence,
        )

    @once
    def _prior_scales(self) -> Values:
        widths = self.parameters.prior_widths()
        return np.where(self.parameters.is_bounded, widths.clip(max=1), widths)

    def _log_prior(self, z: Values) -> Values:
        densities = self.parameters.log_prior(self.parameters.bounded(z))
        return densities + np.log(self.parameters.jacobian(z)) if self._as_density else densities

    def _prior_slopes(self, z: Values) -> tuple[Values, Values]:
        """Return the priors' slopes, and their curvatures where those point down."""
        parameters = self.parameters
        if all(each.prior is None for each in parameters.members):
            return np.zeros(len(z)), np.zeros(len(z))
        step = PRIOR_STEP * self._prior_scales
        stencil = z + np.outer([-1, 0, 1], step)
        below, at, above = self._log_prior(stencil)
        slope, curvature = (above - below) / (2 * step), (2 * at - above - below) / step**2
        if not self._as_density:  # like the information, it is (dθ/dz)² times the curvature in θ
            jacobians = np.log(parameters.jacobian(stencil))
            curvature += slope * (jacobians[2] - jacobians[0]) / (2 * step)
        return slope, curvature.clip(0)


def small_steps(information: Values, rates: Values, in_errors: float, in_logs: float) -> Values:
    """Return conjugate steps as rows, each within so many standard errors and log scales.

    Steps along the axes would cross a narrow ridge, and say nothing of its length.
    """
    metric = information / in_errors**2 + np.diag((rates / in_logs) ** 2)
    scale = np.sqrt(np.where(metric.diagonal() > 0, metric.diagonal(), 1.0))
    metric = metric / scale / scale[:, None] + RIDGE * np.eye(len(scale))
    return np.linalg.inv(np.linalg.cholesky(metric)) / scale

"""The integral over the parameters: values of them, each with a weight and a posterior."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from sparseggm import memory
from sparseggm.fitting.mixture import Mixture
from sparseggm.fitting.objective import Objective
from sparseggm.fitting.optimum import Optimum, find_optimum, quiet_trials
from sparseggm.fitting.parameters import Parameters
from sparseggm.fitting.problem import Problem
from sparseggm.fitting.protocol import SomeEvaluation
from sparseggm.fitting.quadrature import points_and_weights
from sparseggm.labels import Labels
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Integers, Values
from sparseggm.models.distribution import Distribution
from sparseggm.progress import Progress

MOST_PARAMETERS = 8
# The lightest points, up to this weight together, count for the parameters but not for the nodes.
NEGLIGIBLE = 1e-3


class Components(Lazy):
    """Each posterior is made again when it is needed, so that one factor is in memory at a time."""

    def __init__(self, problem: Problem, parameters: Parameters, fitted: Optimum) -> None:
        _require_priors(parameters)
        self.problem, self.parameters, self._fitted = problem, parameters, fitted.trial
        self._require_same_build()
        thetas, weights = _explore(problem, parameters, fitted)
        self.means = weights @ thetas
        self.stds = np.sqrt(weights @ (thetas - self.means) ** 2)
        kept = np.ones(len(weights), bool)
        kept[np.argsort(weights)] = np.sort(weights).cumsum() > NEGLIGIBLE
        self._thetas, self.weights = thetas[kept], weights[kept] / weights[kept].sum()

    def posteriors(self, wanted: Integers | None = None) -> Iterator[tuple[int, Distribution]]:
        """Yield each component's number and posterior, or those for which `wanted` is not zero."""
        self._require_same_build()
        with Progress() as progress:
            for k in np.flatnonzero(self.weights if wanted is None else wanted).tolist():
                progress.stage(f"averaging: posterior {k + 1} of {len(self.weights)}")
                evaluation = self._evaluate(self._thetas[k])
                if k == self.weights.argmax():
                    evaluation.warn_if_poor()
                yield k, evaluation.over_nodes()

    @once
    def nodes(self) -> Labels:
        return self._fitted.evaluation.over_nodes().nodes

    @once
    def marginals(self) -> Mixture:
        mixture = self.allocate(len(self.nodes))
        for k, posterior in self.posteriors():
            mixture.means[k], mixture.stds[k] = posterior.mean(), posterior.std()
        return mixture

    def allocate(self, columns: int) -> Mixture:
        count = len(self.weights)
        memory.require(64 * count * columns, f"A mixture of {count:,} posteriors")
        return Mixture(self.weights, *np.empty((2, count, columns)))

    def _evaluate(self, theta: Values) -> SomeEvaluation:
        return self.problem.evaluate(self.parameters.named(theta))

    def _require_same_build(self) -> None:
        """A `build` that reads a variable of a loop may have changed since the fit."""
        with quiet_trials():
            now = self._evaluate(self.parameters.bounded(self._fitted.z)).log_evidence
        if not math.isclose(now, self._fitted.evaluation.log_evidence, rel_tol=1e-7, abs_tol=1e-3):
            raise ValueError(
                "build no longer gives the model that was fitted: a variable that it reads has "
                "changed. Fit again, or bind that variable with functools.partial."
            )


def _require_priors(parameters: Parameters) -> None:
    if lacking := [each.name for each in parameters.members if each.prior is None]:
        raise ValueError(
            f"integrate needs a proper prior for every parameter, and has none for "
            f"{', '.join(lacking)}. Fit again with a frozen scipy.stats distribution in place of "
            f"bounds, as in parameters={{{lacking[0]!r}: scipy.stats.expon(scale=1)}}."
        )
    if len(parameters) > MOST_PARAMETERS:
        raise ValueError(
            f"integrate takes up to {MOST_PARAMETERS} parameters, not {len(parameters)}. Sample "
            "them instead, through Evidence.to_jax."
        )


def _explore(problem: Problem, parameters: Parameters, fitted: Optimum) -> tuple[Values, Values]:
    """Return a row of θ for each point of a design around the mode of z, and their weights."""
    flagged = fitted.at_bound | fitted.undetermined
    guess = np.where(flagged, np.nan, parameters.bounded(fitted.trial.z))
    with Progress() as progress, quiet_trials():
        objective = Objective(problem, parameters, progress, as_density=True)
        optimum = find_optimum(objective, guess)
        mode, peak = optimum.trial.z, optimum.trial.value
        flagged = optimum.at_bound | optimum.undetermined
        # A parameter that has no curvature even now gets the width of its prior.
        spare = np.diag(flagged * (parameters.prior_widths() / 2) ** 2)
        axes = np.linalg.cholesky(optimum.covariance + spare)
        del optimum

        def log_density(u: Values) -> float:
            trial = objective.attempt(mode + axes @ u)
            return -np.inf if trial is None else trial.value - peak

        points, weights = points_and_weights(log_density, len(parameters))
    return parameters.bounded(mode + points[weights > 0] @ axes.T), weights[weights > 0]

"""A user's `build` beside their data: the evidence and its slopes at any parameters."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from sparseggm.fitting.latent import LatentData, Measurements
from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.newton import CONVERGED, Responses, free_columns
from sparseggm.fitting.parameters import Named, Parameters
from sparseggm.fitting.protocol import (
    Model,
    Neighbours,
    Point,
    SomeDataset,
    SomeEvaluation,
    SomeNeighbours,
    SomePoint,
)
from sparseggm.labels import Nodes
from sparseggm.labels.arrays import MatrixLike
from sparseggm.labels.values import Data
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution
from sparseggm.models.information import information_law_of
from sparseggm.models.observations import NOISE, read_rows

# What marks a point as invalid, from `build` or from a factorisation.
INVALID = ValueError, ArithmeticError

# A central difference of this relative size has errors of about 1e-10 of either kind.
STEP = 2e-5
# It is redone if it changes the model's scales by more than the first, or less than the second.
LARGEST_CHANGE, LEAST_CHANGE = 40 * STEP, 1e-4 * STEP


class Slopes(NamedTuple):
    gradient: Values
    information: Values  # empty unless asked for
    growth: Values  # the derivative of whichever of the model's log scales changes most

    @property
    def rates(self) -> Values:
        return np.abs(self.growth)


class Observed(NamedTuple):
    """The data, as the user gave them."""

    y: Data
    H: MatrixLike | None
    nodes: Nodes
    noise_variance: Data | None
    likelihood: Likelihood | None

    def checked(self) -> Observed:
        if self.likelihood is not None and not isinstance(self.likelihood, Likelihood):
            raise TypeError(
                "likelihood must be an sg.Likelihood, such as sg.Poisson() with its brackets, "
                f"but is {self.likelihood!r}."
            )
        if self.likelihood is not None and self.noise_variance is not None:
            raise ValueError("Pass noise_variance or likelihood, not both.")
        return self._replace(y=copy.deepcopy(self.y))  # results are computed from it later

    def own_names(self) -> list[str]:
        """Return the parameters that they would have of their own, beside a graphical model."""
        if self.likelihood is not None:
            return free_columns(self.likelihood)
        return [NOISE] if self.noise_variance is None else []

    def matched_to(self, model: Model, converged: float) -> SomeDataset:
        if not isinstance(model, Distribution):
            return self._as_series(model)
        return self.beside(information_law_of(model, "The prior"), converged)

    def beside(self, prior: InformationLaw, converged: float = CONVERGED) -> LatentData:
        likelihood = self.likelihood
        columns = {NOISE: self.noise_variance} if likelihood is None else likelihood._columns
        given = {name: column for name, column in columns.items() if column is not None}
        rows = read_rows(prior.nodes, self.y, self.H, self.nodes, given)
        return (
            Measurements(prior, rows)
            if likelihood is None
            else Responses(prior, rows, likelihood, converged)
        )

    def _as_series(self, model: Model) -> SomeDataset:
        from sparseggm.fitting.innovations import Series
        from sparseggm.models.statespace import StateSpaceModel

        if not isinstance(model, StateSpaceModel):
            raise TypeError(f"build must return a model, but returned {type(model).__name__}.")
        for name, given in zip(self._fields[1:], self[1:], strict=True):
            if given is not None:
                raise ValueError(
                    f"A StateSpaceModel says how it is observed, so it takes y alone, and no {name}"
                    ". To observe its states otherwise, have build return its to_model(steps)."
                )
        return Series(model, self.y)


class Problem:
    """The data are matched to the first model that `build` returns."""

    dataset: SomeDataset

    def __init__(
        self, build: Callable[..., Model], observed: Observed, converged: float = CONVERGED
    ) -> None:
        """`converged` is the decrement at which Newton's method may stop."""
        if not callable(build):
            raise TypeError(
                "build must be a function from the parameters to a model, such as "
                f"lambda precision: sg.chain(100, precision=precision), but is {build!r}."
            )
        self._build, self.observed = build, observed.checked()
        self._converged, self._signature = converged, inspect.signature(build)
        self.own = observed.own_names()

    def check_names(self, names: Collection[str], partial: bool = False) -> None:
        """Refuse names that `build` does not take, or that it needs unless they are `partial`."""
        passed = dict.fromkeys(filter(self._is_for_build, names))
        try:
            self._signature.bind_partial(**passed)
            if not partial:
                self._signature.bind(**passed)
        except TypeError as error:
            raise ValueError(
                f"The parameters {list(names)} do not suit build{self._signature}: {error}."
            ) from None

    def build(self, values: Named) -> Model:
        with np.errstate(all="ignore"):  # trial values may overflow, and are then refused
            model = self._build(**{k: v for k, v in values.items() if self._is_for_build(k)})
        if model is None:
            raise TypeError("build must return a model, but returned None.")
        return model

    def match(self, model: Model, names: Collection[str]) -> None:
        """Check the data against a model, unless that is done, and then the names again."""
        if not hasattr(self, "dataset"):
            self.dataset = self.observed.matched_to(model, self._converged)
            self.own = list(self.dataset.own)
            self.check_names(names)

    def point(self, values: Named, model: Model | None = None) -> SomePoint:
        model = self.build(values) if model is None else model
        return Point(self.dataset.read(model), self._own_values(values))

    def evaluate(self, point: SomePoint) -> SomeEvaluation:
        evaluation = self.dataset.evaluate(point)
        if not np.isfinite(evaluation.log_evidence):
            raise ValueError(f"The data have the log evidence {evaluation.log_evidence}.")
        return evaluation

    def slopes(
        self,
        parameters: Parameters,
        theta: Values,
        point: SomePoint,
        evaluation: SomeEvaluation,
        informed: bool = False,
    ) -> Slopes:
        gradient, growth, variates = np.zeros(len(theta)), np.zeros(len(theta)), []
        for k in range(len(theta)):
            pair, change = self.neighbours(parameters, theta, point, k)
            gradient[k], variate = evaluation.differentiate(pair, informed)
            growth[k] = change[np.abs(change).argmax()] / pair.width
            variates.append(variate)
            del pair  # before the next two models are built
        information = (
            evaluation.information(variates) if informed and variates else np.empty((0, 0))
        )
        return Slopes(gradient, information, growth)

    def neighbours(
        self, parameters: Parameters, theta: Values, point: SomePoint, k: int
    ) -> tuple[SomeNeighbours, Values]:
        """Return points either side along one parameter, and the change in their log scales.

        At the edge of the valid values, one of them is `point` itself.
        """

        def around(step: float) -> tuple[SomeNeighbours, Values, bool]:
            ends = [self._moved(parameters, theta, point, k, side * step) for side in (-1, 1)]
            (low, below), (high, above) = ends
            with np.errstate(invalid="ignore"):
                change = self.dataset.log_scales(above) - self.dataset.log_scales(below)
            change[~np.isfinite(change)] = 0
            is_good = low < theta[k] < high and np.abs(change).max(initial=0) <= LARGEST_CHANGE
            return Neighbours(below, above, high - low), change, is_good

        room, size = parameters.room(theta)[k] or np.inf, abs(theta[k]) or 1.0
        step = STEP * min(room, size)
        pair, change, is_good = around(step)
        if not is_good:
            retries = [step / 30, step / 1e3, step / 3e4]
        elif 1e3 * size < min(room, 1) and np.abs(change).max(initial=0) < LEAST_CHANGE:
            retries = [STEP * min(room, 1)]  # a value that is near zero only by chance
        else:
            retries = []
        for other, other_change, is_good in map(around, retries):
            if is_good:
                return other, other_change
        if not pair.width:
            raise ValueError(
                f"build refuses every value near {parameters.describe(theta)}, so the evidence has "
                f"no derivative in {list(parameters.labels())[k]}."
            )
        return pair, change

    def _moved(
        self, parameters: Parameters, theta: Values, point: SomePoint, k: int, step: float
    ) -> tuple[float, SomePoint]:
        """Return a parameter's value and the point after a step, or before it if invalid."""
        moved = theta.copy()
        moved[k] += step
        if not parameters.low[k] <= moved[k] <= parameters.high[k]:
            return theta[k], point
        values = parameters.named(moved)
        name = next(each.name for each in parameters.members if k < each.entries.stop)
        if not self._is_for_build(name):
            return moved[k], point._replace(own=self._own_values(values))
        try:
            return moved[k], self.point(values)
        except INVALID:
            return theta[k], point

    def _own_values(self, values: Named) -> Mapping[str, float]:
        for name in self.own:
            if np.ndim(values[name]):
                raise TypeError(f"A fitted {name} must be one number, not an array.")
        return {name: float(values[name]) for name in self.own}

    def _is_for_build(self, name: str) -> bool:
        return name not in self.own or name in self._signature.parameters

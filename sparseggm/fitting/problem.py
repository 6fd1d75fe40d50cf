"""A user's `build` beside their data: the evidence and its slopes at any parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from sparseggm.fitting.newton import CONVERGED
from sparseggm.fitting.observed import Observed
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
from sparseggm.linalg.arrays import Values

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
        self.dispersions = observed.dispersion_names()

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
        passed = {name: value for name, value in values.items() if self._is_for_build(name)}
        try:
            with np.errstate(all="ignore"):  # trial values may overflow, and are then refused
                model = self._build(**passed)
        except KeyError as error:
            for name in values.keys() - passed.keys():
                error.add_note(f"build is given {name} only if its signature names it.")
            raise
        if model is None:
            raise TypeError("build must return a model, but returned None.")
        return model

    def match(self, model: Model, names: Collection[str]) -> None:
        """Check the data against a model, unless that is done, and then the names again."""
        if not hasattr(self, "dataset"):
            dataset = self.observed.matched_to(model, self._converged)
            for name in self._signature.parameters.keys() & dataset.dispersions:
                raise ValueError(
                    f"{name!r} names both an argument of build and a free parameter of the data's "
                    "noise or likelihood. Give build's argument another name."
                )
            self.dataset, self.dispersions = dataset, list(dataset.dispersions)
            self.check_names(names)

    def point(self, values: Named, model: Model | None = None) -> SomePoint:
        model = self.build(values) if model is None else model
        return Point(self.dataset.read(model), self._dispersions_in(values))

    def evaluate(self, values: Named, model: Model | None = None) -> SomeEvaluation:
        """Return the data at these values. `model` is what `build` gives there, if known."""
        evaluation = self.dataset.evaluate(self.point(values, model))
        if not np.isfinite(evaluation.log_evidence):
            raise ValueError(f"The data have the log evidence {evaluation.log_evidence}.")
        return evaluation

    def slopes(
        self,
        parameters: Parameters,
        theta: Values,
        evaluation: SomeEvaluation,
        with_information: bool = False,
    ) -> Slopes:
        growth = np.zeros(len(theta))

        def pair_along(k: int) -> SomeNeighbours:
            pair, change = self.neighbours(parameters, theta, evaluation.point, k)
            growth[k] = change[np.abs(change).argmax()] / pair.width
            return pair

        pairs = map(pair_along, range(len(theta)))  # lazily, since each holds two models
        return Slopes(*evaluation.differentiate(pairs, with_information and len(theta) > 0), growth)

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
            return moved[k], point._replace(dispersions=self._dispersions_in(values))
        try:
            return moved[k], self.point(values)
        except INVALID:
            return theta[k], point

    def _dispersions_in(self, values: Named) -> Mapping[str, float]:
        for name in self.dispersions:
            if np.ndim(values[name]):
                raise TypeError(f"A fitted {name} must be one number, not an array.")
            if not values[name] > 0:
                raise ValueError(f"A free {name} must be positive, but is {values[name]}.")
        return {name: float(values[name]) for name in self.dispersions}

    def _is_for_build(self, name: str) -> bool:
        return name not in self.dispersions or name in self._signature.parameters

"""A series under a state-space model, whose likelihood is a product over its innovations."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sparseggm.fitting.protocol import NO_INFORMATION, Dataset, Evaluation, Model, Neighbours, Point
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.round_off import epsilon_of
from sparseggm.models.distribution import Distribution
from sparseggm.models.statespace import StateSpaceModel
from sparseggm.models.statespace.results import Smoothed
from sparseggm.tolerances import EPS

# A noise's size is what it adds to a forecast of 2 to this power steps.
DOUBLINGS = 4
# The start's variance bears on a few data only, so its log counts for this much. That is enough to
# shorten the differences near a unit root, without holding back the steps along it.
START_WEIGHT = 0.01


class SeriesData(Dataset[StateSpaceModel]):
    def __init__(self, model: StateSpaceModel, y: Data) -> None:
        values = model._parameters.data(y, many=True)
        self._spreads = np.array([_spread(readings) for readings in np.moveaxis(values, -1, 0)])
        self._transitions: dict[int, Values] = {}  # by the number of states
        # The labels are checked once. The type stays, since it tells the data's round-off.
        self.y, self.values = y, values.astype(np.float32) if epsilon_of(y) > EPS else values

    def read(self, model: Model) -> StateSpaceModel:
        if not isinstance(model, StateSpaceModel):
            raise TypeError(f"build gave a StateSpaceModel, and then a {type(model).__name__}.")
        return model

    def evaluate(self, point: Point[StateSpaceModel]) -> Filtered:
        return Filtered(point, self)

    def log_scales(self, point: Point[StateSpaceModel]) -> Values:
        """Return the variance that each noise adds to a forecast, over the data's spread.

        So the states' units do not matter, and a slope's noise starts far below a level's. AR and
        MA coefficients must not pass for scales: the transition is the first model's, and the
        Gramian's cross terms are left out.
        """
        given = point.model._parameters
        A = self._transitions.setdefault(given.d, given.system.transition.mean(axis=0))
        C = given.system.observation
        seen = (C / np.sqrt(self._spreads)[:, None]).reshape(-1, given.d)
        B, Q = given.matrix_or_default("noise_gain"), given.matrix_or_default("transition_cov")
        with np.errstate(all="ignore"):
            gramian = seen.T @ seen / len(C)
            for _ in range(DOUBLINGS):
                gramian, A = gramian + A.T @ gramian @ A, A @ A
            states = _mean_diagonal(B.mT * gramian.diagonal() @ B) * _mean_diagonal(Q)
            sensors = _mean_diagonal(given.system.observation_cov) / self._spreads
            start = np.square(seen[: given.m] @ given.start.root.T).sum()
            return np.concatenate([np.log(states), np.log(sensors), [START_WEIGHT * np.log(start)]])


class Filtered(Evaluation[StateSpaceModel]):
    def __init__(self, point: Point[StateSpaceModel], data: SeriesData) -> None:
        self.point, self._y, self._values = point, data.y, data.values
        self.log_evidence = _log_likelihood(point.model, data.values)

    def differentiate(
        self, pairs: Iterable[Neighbours[StateSpaceModel]], with_information: bool
    ) -> tuple[Values, Values]:
        """The information is Σ v′v′/F + F′F′/2F² over the innovations v, of variances F.

        Harvey, Forecasting, Structural Time Series Models and the Kalman Filter (1989), section
        3.4.5. The second term is scaled by the mean of v²/F, as in the average information.
        """
        if not with_information:
            return np.array([self._slope(pair) for pair in pairs]), NO_INFORMATION
        slopes, scores = map(np.array, zip(*map(self._slope_and_scores, pairs), strict=True))
        return slopes, scores @ scores.T

    def _slope(self, pair: Neighbours[StateSpaceModel]) -> float:
        low, high = (_log_likelihood(point.model, self._values) for point in pair[:2])
        return (high - low) / pair.width

    def _slope_and_scores(self, pair: Neighbours[StateSpaceModel]) -> tuple[float, Values]:
        (low, v, F), (high, next_v, next_F) = (
            point.model._prediction_errors(self._values) for point in pair[:2]
        )
        with np.errstate(all="ignore"):  # steps that are missing or diffuse count for nothing
            errors, spreads = (next_v - v) / np.sqrt(F), np.log(next_F / F)
            known = np.isfinite(errors) & np.isfinite(spreads)
            excess = np.mean((v * v / F)[known]) if known.any() else 0.0
        parts = np.where(known, [errors, spreads * np.sqrt(excess / 2)], 0.0)
        return (high - low) / pair.width, parts.ravel() / pair.width

    def over_nodes(self) -> Distribution:
        return self.point.model.posterior(self._y)

    def posterior(self) -> Smoothed:
        return self.point.model.smooth(self._y)


def _log_likelihood(model: StateSpaceModel, y: Data) -> float:
    """Many series share the parameters, and are independent."""
    return float(np.sum(model.log_likelihood(y)))


def _spread(readings: Values) -> float:
    """Return half the mean square of one sensor's steps, or 1 if it never moves."""
    steps = np.diff(readings[~np.isnan(readings)])
    return float(np.mean(steps**2) / 2) if steps.any() else 1.0


def _mean_diagonal(matrices: Values) -> Values:
    diagonal = matrices.diagonal(axis1=-2, axis2=-1)
    return diagonal.mean(axis=0) if matrices.ndim == 3 else diagonal

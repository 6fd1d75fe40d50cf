"""A series under a state-space model, whose likelihood is a product over its innovations."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sparseggm.fitting.protocol import NO_INFORMATION, Dataset, Evaluation, Model, Neighbours, Point
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution
from sparseggm.models.statespace import StateSpaceModel
from sparseggm.models.statespace.results import Smoothed


class SeriesData(Dataset[StateSpaceModel]):
    def __init__(self, model: StateSpaceModel, y: Data) -> None:
        values = model._parameters.data(y, many=True)
        self.y = y
        steps = np.diff(values, axis=-2)
        steps = steps[np.isfinite(steps)]
        self._spread = (
            float(np.mean(steps**2) / 2) if steps.any() else float(np.nanvar(values)) or 1.0
        )

    def read(self, model: Model) -> StateSpaceModel:
        if not isinstance(model, StateSpaceModel):
            raise TypeError(f"build gave a StateSpaceModel, and then a {type(model).__name__}.")
        return model

    def evaluate(self, point: Point[StateSpaceModel]) -> Filtered:
        return Filtered(point, self.y)

    def log_scales(self, point: Point[StateSpaceModel]) -> Values:
        """Return each noise's variance over that of the data's steps."""
        system = point.model._parameters.system
        states = np.square(system.noise_root).sum(axis=1).mean(axis=0)
        sensors = system.observation_cov.diagonal(axis1=1, axis2=2).mean(axis=0)
        with np.errstate(divide="ignore"):
            return np.log(np.append(states, sensors) / self._spread)


class Filtered(Evaluation[StateSpaceModel]):
    def __init__(self, point: Point[StateSpaceModel], y: Data) -> None:
        self.point, self._y = point, y
        self.log_evidence = _log_likelihood(point.model, y)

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
        low, high = (_log_likelihood(point.model, self._y) for point in pair[:2])
        return (high - low) / pair.width

    def _slope_and_scores(self, pair: Neighbours[StateSpaceModel]) -> tuple[float, Values]:
        first, second = (point.model.filter(self._y) for point in pair[:2])
        slope = np.sum(second.log_likelihood - first.log_likelihood) / pair.width
        with np.errstate(all="ignore"):  # steps that are missing or diffuse count for nothing
            std = np.sqrt(first.innovation_variance)
            errors = (second.innovation - first.innovation) / std
            spreads = np.log(second.innovation_variance / first.innovation_variance)
            known = np.isfinite(errors) & np.isfinite(spreads)
            excess = np.mean(np.square(first.innovation / std)[known]) if known.any() else 0.0
        parts = np.where(known, [errors, spreads * np.sqrt(excess / 2)], 0.0)
        return float(slope), parts.ravel() / pair.width

    def over_nodes(self) -> Distribution:
        return self.point.model.posterior(self._y)

    def posterior(self) -> Smoothed:
        return self.point.model.smooth(self._y)


def _log_likelihood(model: StateSpaceModel, y: Data) -> float:
    """Many series share the parameters, and are independent."""
    return float(np.sum(model.log_likelihood(y)))

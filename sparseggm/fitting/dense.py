"""Gaussian data on a dense Gaussian prior, as in Gaussian-process regression."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sparseggm.fitting.latent import free_noise, measured, spread_of
from sparseggm.fitting.protocol import Dataset, Evaluation, Model, Neighbours, Point
from sparseggm.laws.covariance.law import CovarianceLaw
from sparseggm.laws.covariance.regression import Regression, moments_of
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.gaussian import Gaussian
from sparseggm.models.observations import ObservedRows


class DenseData(Dataset[CovarianceLaw]):
    def __init__(self, prior: CovarianceLaw, rows: ObservedRows) -> None:
        self.rows, self._spread = rows, spread_of(rows.y, about_mean=bool(prior.mean().any()))
        self.dispersions = free_noise(rows)

    def read(self, model: Model) -> CovarianceLaw:
        if not isinstance(model, Gaussian) or len(model) != len(self.rows.nodes):
            raise TypeError(
                f"build must always return a Gaussian on the same nodes, not {model!r}."
            )
        return model._law

    def at(self, point: Point[CovarianceLaw]) -> Observations:
        return measured(self.rows, point.dispersions)

    def evaluate(self, point: Point[CovarianceLaw]) -> Regressed:
        return Regressed(self, point)

    def log_scales(self, point: Point[CovarianceLaw]) -> Values:
        """Return those of the variance of Hx, of its correlations, and of a free noise.

        A row's squared correlations add up to between 1 and its length k, and √k is suitable.
        """
        V = moments_of(point.model, self.rows.with_noise(0.0))[1]
        k, variance = len(V), V.diagonal().mean()
        noise = [point.dispersions[name] / self._spread for name in self.dispersions]
        with np.errstate(all="ignore"):
            share = np.square(V / variance).mean()
            odds = np.sqrt(k) * share / (1 + 1e-9 - min(share, 1))
            return np.log([variance / self._spread, odds, *noise])


class Regressed(Evaluation[CovarianceLaw]):
    def __init__(self, dataset: DenseData, point: Point[CovarianceLaw]) -> None:
        self._dataset, self.point = dataset, point
        self._regression = Regression(point.model, dataset.at(point))
        self.log_evidence = self._regression.log_evidence()

    def differentiate(
        self, pairs: Iterable[Neighbours[CovarianceLaw]], with_information: bool
    ) -> tuple[Values, Values]:
        """With a = V⁻¹(y − m), the slope is aᵀm′ + (aᵀV′a − tr V⁻¹V′)/2.

        The average information is (V′a)ᵀV⁻¹(V′a)/2 + m′ᵀV⁻¹m′.
        """
        inverse, a = self._regression.inverse, self._regression.weights
        traces, pulls, shifts = [], [], []
        for pair in pairs:
            ends = (moments_of(point.model, self._dataset.at(point)) for point in pair[:2])
            shift, change = ((high - low) / pair.width for low, high in zip(*ends, strict=True))
            traces.append(np.vdot(inverse, change))
            pulls.append(change @ a)
            shifts.append(shift)
        U, M = (np.reshape(rows, (-1, len(a))) for rows in (pulls, shifts))
        return M @ a + (U @ a - traces) / 2, U @ inverse @ U.T / 2 + M @ inverse @ M.T

    def over_nodes(self) -> Distribution:
        return wrap(self._regression.posterior())

"""Data that observe a graphical model through the rows of H, and those with Gaussian noise."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from sparseggm.fitting.gradient import AtMode
from sparseggm.fitting.protocol import Dataset, Model, Neighbours, Point
from sparseggm.fitting.scales import Scales
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.rows import is_dense
from sparseggm.linalg.normal import NormalMatrix
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.information import information_law_of
from sparseggm.models.observations import NOISE, ObservedRows, checked_noise


class LatentData(Lazy, Dataset[InformationLaw]):
    def __init__(self, prior: InformationLaw, rows: ObservedRows) -> None:
        self.rows, self._first = rows, prior
        self._normal = None if rows.H is None or is_dense(rows.H) else NormalMatrix(rows.H)

    @abstractmethod
    def spread(self) -> float:
        """Return the variance that the data suggest for Hx."""

    @abstractmethod
    def suitable(self, dispersion: str) -> float:
        """Return the value that the data suggest for a dispersion."""

    def read(self, model: Model) -> InformationLaw:
        law = information_law_of(model, "What build returns")
        if len(law.nodes) != len(self.rows.nodes):
            raise TypeError(
                f"build must always return a model on the same nodes, but it gave one of "
                f"{len(self.rows.nodes):,} nodes and then one of {len(law.nodes):,}."
            )
        return law

    def observations(self, y: Values, noise: Values | float) -> Observations:
        return self.rows.with_noise(noise)._replace(y=y, normal=self._normal)

    def log_scales(self, point: Point[InformationLaw]) -> Values:
        ratios = [point.dispersions[name] / self.suitable(name) for name in self.dispersions]
        return np.append(self._scales.logs(point.model), np.log(ratios))

    def scale_weights(self) -> Values:
        return np.append(self._scales.weights, np.ones(len(self.dispersions)))

    @once
    def _scales(self) -> Scales:
        return Scales(self._first, self.rows.H, self.spread())


class Measurements(LatentData):
    """y = Hx + Gaussian noise, whose variance is a parameter unless `rows` hold it."""

    def __init__(self, prior: InformationLaw, rows: ObservedRows) -> None:
        super().__init__(prior, rows)
        self.dispersions = free_noise(rows)
        if self.dispersions and prior.canonical.structure.declared and not np.ptp(rows.y):
            raise ValueError(f"Every y is {rows.y[0]:g}, so there is no {NOISE} to fit. Pass one.")

    def at(self, dispersions: Mapping[str, float]) -> Observations:
        return measured(self.rows, dispersions)._replace(normal=self._normal)

    def evaluate(self, point: Point[InformationLaw]) -> Exact:
        return Exact(self, point)

    def suitable(self, dispersion: str) -> float:
        return self._scales.spread

    def spread(self) -> float:
        prior = self._first.canonical
        return spread_of(self.rows.y, bool(prior.structure.declared) or not prior.is_centred)


def free_noise(rows: ObservedRows) -> tuple[str, ...]:
    """Return the noise's name if it is to be fitted, or else check the one that is given."""
    measured(rows, {NOISE: 1.0})
    return () if NOISE in rows.columns else (NOISE,)


def measured(rows: ObservedRows, dispersions: Mapping[str, float]) -> Observations:
    """Return Gaussian data with their own noise, or else the free one."""
    noise = rows.columns[NOISE] if NOISE in rows.columns else np.array(dispersions[NOISE])
    return rows.with_noise(checked_noise(rows, noise))


def spread_of(y: Values, about_mean: bool) -> float:
    """Return y's mean square, about its mean if the model has something to take that up."""
    return float(np.mean((y - about_mean * y.mean()) ** 2) or np.mean(y**2) or 1.0)


class Exact(AtMode):
    """The posterior given Gaussian data."""

    def __init__(self, dataset: Measurements, point: Point[InformationLaw]) -> None:
        prior, data = point.model.canonical, dataset.at(point.dispersions)
        form = prior.observed(data)
        super().__init__(dataset, point, data.split_exact()[0], form, form.mean())
        self.log_evidence = prior.log_evidence(data, form)

    def over_nodes(self) -> Distribution:
        return wrap(Explicit(self.form))

    def _through_dispersion(self, pair: Neighbours[InformationLaw]) -> tuple[float, Values]:
        data, noise = self.data, self.point.dispersions[NOISE]
        rate = (pair.above.dispersions[NOISE] - pair.below.dispersions[NOISE]) / pair.width / noise
        residuals = data.y - data.times(self.mode)
        shares = self.row_variances / noise if self.edf is None else self.edf[0]
        squares = np.einsum("i,i", residuals, residuals) / noise
        return rate * (squares + shares.sum() - len(data.y)) / 2, rate * residuals

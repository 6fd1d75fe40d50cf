"""The data of a fit as the user gave them, and their matching to a model."""

from __future__ import annotations

import copy
from typing import NamedTuple

from sparseggm.fitting.dense import DenseData
from sparseggm.fitting.latent import Measurements
from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.newton import Responses
from sparseggm.fitting.protocol import Model, SomeDataset
from sparseggm.labels import Labels, Nodes
from sparseggm.labels.arrays import MatrixLike
from sparseggm.labels.values import Data
from sparseggm.models.distribution import Distribution
from sparseggm.models.gaussian import Gaussian
from sparseggm.models.information import information_law_of
from sparseggm.models.observations import NOISE, ObservedRows, read_rows

FEW_ROWS = 500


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
        y, H, noise = copy.deepcopy((self.y, self.H, self.noise_variance))  # they are read later
        return self._replace(y=y, H=H, noise_variance=noise)

    def dispersion_names(self) -> list[str]:
        """Return the likelihood's free parameters, if the model turns out to be a graphical one."""
        if self.likelihood is not None:
            return self.likelihood._free
        return [NOISE] if self.noise_variance is None else []

    def matched_to(self, model: Model, converged: float) -> SomeDataset:
        if not isinstance(model, Distribution):
            return self._as_series(model)
        rows = self._rows(model.nodes)
        if self.likelihood is not None:
            prior = information_law_of(model, "The prior")
            return Responses(prior, rows, self.likelihood, converged)
        # The information form inverts a dense prior, but costs less for far more rows than nodes.
        if isinstance(model, Gaussian) and len(rows.y) <= max(2 * len(model), FEW_ROWS):
            return DenseData(model._law, rows)
        return Measurements(information_law_of(model, "The prior"), rows)

    def _rows(self, labels: Labels) -> ObservedRows:
        likelihood = self.likelihood
        columns = {NOISE: self.noise_variance} if likelihood is None else likelihood._columns
        given = {name: column for name, column in columns.items() if column is not None}
        rows = read_rows(labels, self.y, self.H, self.nodes, given)
        if not len(rows.y):
            raise ValueError("There are no data: y is empty, or all of it is missing.")
        return rows

    def _as_series(self, model: Model) -> SomeDataset:
        from sparseggm.fitting.innovations import SeriesData
        from sparseggm.models.statespace import StateSpaceModel

        if not isinstance(model, StateSpaceModel):
            raise TypeError(f"build must return a model, but returned {type(model).__name__}.")
        for name, given in zip(self._fields[1:], self[1:], strict=True):
            if given is not None:
                raise ValueError(
                    f"A StateSpaceModel says how it is observed, so it takes y alone, and no {name}"
                    ". To observe its states otherwise, have build return its to_model(steps)."
                )
        return SeriesData(model, self.y)

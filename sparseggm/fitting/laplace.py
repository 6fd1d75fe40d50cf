"""Laplace's approximation: the Gaussian at the mode, and a correction of that toward the mean.

Rue, Martino and Chopin, "Approximate Bayesian inference for latent Gaussian models by using
integrated nested Laplace approximations" (2009), sections 2.2 and 3.2.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from sparseggm.fitting.gradient import AtMode
from sparseggm.fitting.protocol import Neighbours, Point
from sparseggm.fitting.rowwise import Local
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution, wrap

if TYPE_CHECKING:
    from sparseggm.fitting.newton import Responses

# The correction of the mean counts a row's log weight as changing by at most this much over one
# standard deviation. A level then moves by at most half as many standard deviations.
MOST_SKEW = 3.0


class Laplace(AtMode):
    """The Gaussian that has the posterior's mode and its curvature there."""

    dataset: Responses

    def __init__(
        self,
        dataset: Responses,
        point: Point[InformationLaw],
        form: CanonicalForm,
        mode: Values,
        local: Local,
    ) -> None:
        super().__init__(dataset, point, dataset.working_data(local), form, mode)
        density, self._local = dataset.rowwise.at(point.dispersions).log_density(local.eta), local
        dataset.rows.refuse(~np.isfinite(density), density, "The log density of y must be finite")
        peak = form.precision.log_peak()
        self.log_evidence = float(self.prior.log_prior(mode) + density.sum() - peak)

    @once
    def skew(self) -> Values:  # type: ignore[override]
        return self._mean_correction(self._local.third)

    def over_nodes(self) -> Distribution:
        precision, nodes, b = self.form.precision, self.form.nodes, self.form.b
        return wrap(Explicit(CanonicalForm.of(precision, nodes, mean=self.mode + self._shift, b=b)))

    def warn_if_poor(self) -> None:
        moved = np.square(self.data.times(self._shift)) > self.row_variances / 4
        if (poor := moved & (self._kappa > MOST_SKEW)).any():
            warnings.warn(
                f"Laplace's approximation is poor {self.dataset.rows.place(poor.argmax())} "
                f"({poor.sum():,} in all): the data bound η on one side only, as zero counts do, "
                "under a vague prior. Its mean and interval are rough. A tighter prior would help.",
                stacklevel=5,
            )

    @once
    def _kappa(self) -> Values:
        """How much each row's log weight changes over a standard deviation of its η."""
        return np.abs(self._local.third) * self.data.noise * np.sqrt(self.row_variances)

    @once
    def _shift(self) -> Values:
        """The mean less the mode. To first order that is `skew`, which overshoots where κ is large.

        Rows that share one η have the same κ, so bounding it bounds their total too.
        """
        return self._mean_correction(
            self._local.third / (1 + (self._kappa / MOST_SKEW) ** 4) ** 0.25
        )

    def _mean_correction(self, third: Values) -> Values:
        pull = self.data.transposed_times(self.row_variances * third / 2)
        return self.form.precision.solver.solve(pull[:, None])[:, 0]

    def _through_dispersion(self, pair: Neighbours[InformationLaw]) -> tuple[float, Values]:
        eta, ends = self._local.eta, (pair.below.dispersions, pair.above.dispersions)
        below, above = (self.dataset.rowwise.at(dispersions) for dispersions in ends)
        low, high = below.local(eta), above.local(eta)
        score, weights = high.score - low.score, high.weights - low.weights
        density = above.log_density(eta) - below.log_density(eta)
        terms = density + self.data.times(self.skew) * score - self.row_variances * weights / 2
        # q = −Δℓ′/w is unbounded in a heavy tail, where w vanishes. It only feeds the information,
        # so hold q²w to (2|Δℓ| + δ)δ, where δ is the change in the log dispersion.
        change = abs(sum(np.log(ends[1][name] / ends[0][name]) for name in ends[0]))
        most = np.sqrt((2 * np.abs(density) + change) * change * self.data.noise)
        return terms.sum() / pair.width, np.clip(-score * self.data.noise, -most, most) / pair.width

"""Laplace's approximation: the mode by Newton's method, and a correction of it toward the mean.

Rue, Martino and Chopin, "Approximate Bayesian inference for latent Gaussian models by using
integrated nested Laplace approximations" (2009), sections 2.2 and 3.2.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from sparseggm.errors import ConvergenceError
from sparseggm.fitting.gradient import AtMode, same_surface
from sparseggm.fitting.latent import LatentData
from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.protocol import Neighbours, Point
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.observations import ObservedRows

MOST_STEPS, MOST_HALVINGS = 300, 100
# Newton's decrement gᵀΣg is the squared distance to the mode, in standard deviations. The first of
# these is close enough; below the second, round-off may keep it from falling.
CONVERGED, NEGLIGIBLE = 1e-20, 1e-9
# An old factor serves for as long as each step leaves no more than this share of the decrement.
CONTRACTION = 0.02
# A row with no curvature gets this share of the largest weight, since its noise must be finite.
LEAST_WEIGHT = 1e-100
# The correction of the mean counts a row's log weight as changing by at most this much over one
# standard deviation. A level then moves by at most half as many standard deviations.
MOST_SKEW = 3.0


class NoModeError(ValueError):
    """The posterior rises for ever along a flat direction, whatever the parameters are."""


class Local(NamedTuple):
    """The likelihood near η: ℓ′, the weight −ℓ″, and ℓ‴."""

    eta: Values
    score: Values
    weights: Values
    third: Values


class Responses(LatentData):
    """Data whose likelihood is not Gaussian. Each search starts from the last one's mode."""

    def __init__(
        self, prior: InformationLaw, rows: ObservedRows, likelihood: Likelihood, converged: float
    ) -> None:
        super().__init__(prior, rows)
        likelihood._check(rows)
        self.likelihood, self.own = likelihood, free_columns(likelihood)
        self._converged, self._design = converged, self.observations(rows.y, 1.0)
        self._last: tuple[CanonicalForm, Values] | None = None

    def evaluate(self, point: Point[InformationLaw]) -> Laplace:
        prior = point.model.canonical
        for name, value in point.own.items():
            if not value > 0:
                raise ValueError(f"{name} must be positive, but is {value}.")
        _ = prior.precision.prior_logdet  # refuses an indefinite prior, before the work
        last = self._last
        if last is None or not same_surface(prior, last[0]):
            last = self._first_step(prior, point.own)
        form, x, local = self._find_mode(prior, point.own, *last)
        self._last = form, x
        return Laplace(self, point, form, x, local)

    def log_density(self, eta: Values, own: Mapping[str, float]) -> Values:
        with np.errstate(all="ignore"):
            density = self.likelihood.log_density(self.rows.y, eta, **self._columns(own))
        return np.broadcast_to(density, eta.shape)

    def local(self, eta: Values, own: Mapping[str, float]) -> Local:
        with np.errstate(all="ignore"):
            first, second, third = self.likelihood.derivatives(
                self.rows.y, eta, **self._columns(own)
            )
        return Local(*np.broadcast_arrays(eta, first, -second, third))

    def working_data(self, local: Local) -> Observations:
        """Return Gaussian data at η that have the likelihood's weights."""
        rows, weights = self.rows, local.weights
        rows.refuse(
            ~((weights >= 0) & (weights < np.inf) & np.isfinite(local.score)),
            -weights,
            "The likelihood must have finite derivatives, and a second one that is not positive",
        )
        return self.observations(local.eta, 1 / weights.clip(LEAST_WEIGHT * (weights.max() or 1.0)))

    def _columns(self, own: Mapping[str, float]) -> dict[str, Values]:
        return self.rows.columns | {name: np.array(value) for name, value in own.items()}

    def _guess(self, own: Mapping[str, float]) -> Observations:
        """Return the likelihood's quadratic approximation at its guess of η."""
        eta = self.likelihood._guess(self.rows.y, self.rows.columns)
        return self.working_data(self.local(eta, own))

    @once
    def _spread(self) -> float:  # type: ignore[override]
        guess = self._guess(dict.fromkeys(self.own, 1.0))
        return float(guess.y.var() or np.median(guess.noise))

    def _first_step(
        self, prior: CanonicalForm, own: Mapping[str, float]
    ) -> tuple[CanonicalForm, Values]:
        form = prior.observed(self._guess(own))
        return form, form.mean()

    def _find_mode(
        self, prior: CanonicalForm, own: Mapping[str, float], form: CanonicalForm, x: Values
    ) -> tuple[CanonicalForm, Values, Local]:
        """Return the curvature at the mode, the mode, and the likelihood there."""
        design, before = self._design, np.inf
        local = self.local(design.times(x), own)
        for _ in range(MOST_STEPS):
            pull = prior.precision.times((x - prior.mode)[:, None])[:, 0]
            gradient = design.transposed_times(local.score) - pull
            step, decrement = _newton_step(form, gradient)
            if not self._converged < decrement < CONTRACTION * before:
                form = prior.observed(self.working_data(local))
                form.precision.solver.require_proper()
                step, decrement = _newton_step(form, gradient)
                if decrement < NEGLIGIBLE:
                    # A step that gains nothing, yet changes weights, runs off along a flat tail.
                    moving = np.abs(local.third * design.times(step)) > 0.1 * local.weights
                    if moving.any() and prior.structure.is_improper:
                        self._refuse_separation(prior, step, int(moving.argmax()))
                    if not moving.any() and not self._converged < decrement < before / 2:
                        return form, x, local
            length, local = self._line_search(prior, own, local, step, decrement)
            x, before = x + length * step, decrement
        raise ConvergenceError(
            f"Newton's method did not find the posterior's mode in {MOST_STEPS} steps. Check that "
            "the likelihood's derivatives are those of its log density."
        )

    def _line_search(
        self, prior: CanonicalForm, own: Mapping[str, float], at: Local, step: Values, slope: float
    ) -> tuple[float, Local]:
        """Return a length that raises the log posterior, and the likelihood there.

        That is concave, so it has risen if its slopes halfway and at the end have a positive sum.
        Slopes keep their digits near the mode, where values do not.
        """
        move, stiffness = (
            self._design.times(step),
            prior.precision.quadratic_forms(step[:, None])[0],
        )

        def probe(length: float) -> tuple[float, Local]:
            local = self.local(at.eta + length * move, own)
            with np.errstate(all="ignore"):
                change = np.einsum("i,i", local.score - at.score, move)
            return slope - length * stiffness + change, local

        length, (end, local) = 1.0, probe(1.0)
        for _ in range(MOST_HALVINGS):
            if end >= 0:
                break
            halfway, nearer = probe(length / 2)
            if halfway + end >= 0:
                break
            length, end, local = length / 2, halfway, nearer
        return length, local

    def _refuse_separation(self, prior: CanonicalForm, step: Values, row: int) -> NoReturn:
        pivots = prior.structure.improper.pivots
        moves = np.abs(step) * np.sqrt((self._design.matrix() ** 2).sum(axis=0))
        node = prior.nodes[pivots[moves[pivots].argmax()]]
        raise NoModeError(
            f"The data are separated: they become ever more likely as node {node!r} runs off to "
            f"infinity, as {self.rows.place(row)}, and its prior is flat. This happens when a "
            "covariate or a level has only zeros or only successes. Give it a proper prior, such "
            "as sg.iid(..., precision=0.1)."
        )


def free_columns(likelihood: Likelihood) -> list[str]:
    return [name for name, column in likelihood._columns.items() if column is None]


def _newton_step(form: CanonicalForm, gradient: Values) -> tuple[Values, float]:
    step = form.precision.solver.solve(gradient[:, None])[:, 0]
    return step, float(np.einsum("i,i", gradient, step))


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
        density, self._local = dataset.log_density(local.eta, point.own), local
        dataset.rows.refuse(~np.isfinite(density), density, "The log density of y must be finite")
        peak = form.precision.log_peak()
        self.log_evidence = float(self.prior.log_prior(mode) + density.sum() - peak)

    @once
    def skew(self) -> Values:  # type: ignore[override]
        return self._spread_over_nodes(self._local.third)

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
        return self._spread_over_nodes(
            self._local.third / (1 + (self._kappa / MOST_SKEW) ** 4) ** 0.25
        )

    def _spread_over_nodes(self, third: Values) -> Values:
        pull = self.data.transposed_times(self.row_variances * third / 2)
        return self.form.precision.solver.solve(pull[:, None])[:, 0]

    def _own_derivative(self, pair: Neighbours[InformationLaw]) -> tuple[float, Values]:
        dataset, eta, ends = self.dataset, self._local.eta, (pair.below.own, pair.above.own)
        low, high = (dataset.local(eta, own) for own in ends)
        score, weights = high.score - low.score, high.weights - low.weights
        density = dataset.log_density(eta, ends[1]) - dataset.log_density(eta, ends[0])
        terms = density + self.data.times(self.skew) * score - self.row_variances * weights / 2
        # In a heavy tail the weight vanishes, so a row's q is held to what its density implies.
        change = abs(sum(np.log(ends[1][name] / ends[0][name]) for name in dataset.own))
        most = np.sqrt((2 * np.abs(density) + change) * change * self.data.noise)
        return terms.sum() / pair.width, np.clip(-score * self.data.noise, -most, most) / pair.width

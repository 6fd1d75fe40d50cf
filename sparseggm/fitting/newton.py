"""Data that are not Gaussian, and the mode of their posterior by Newton's method."""

from __future__ import annotations

import numpy as np

from sparseggm.errors import ConvergenceError
from sparseggm.fitting.gradient import same_surface
from sparseggm.fitting.laplace import Laplace
from sparseggm.fitting.latent import LatentData
from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.protocol import Point
from sparseggm.fitting.rowwise import Local, Rowwise
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.arrays import Mask, Values
from sparseggm.models.observations import ObservedRows
from sparseggm.tolerances import EPS

MOST_STEPS, MOST_HALVINGS = 300, 100
# Newton's decrement gᵀΣg is the squared distance to the mode, in standard deviations. The first of
# these is close enough; below the second, round-off may keep it from falling.
CONVERGED, NEGLIGIBLE = 1e-20, 1e-9
# An old factor serves for as long as each step leaves no more than this share of the decrement.
CONTRACTION = 0.02
# A row with no curvature gets this share of the largest weight, since its noise must be finite.
LEAST_WEIGHT = 1e-100


class NoModeError(ValueError):
    """The posterior rises for ever along a flat direction, whatever the parameters are."""


class Responses(LatentData):
    """Data whose likelihood is not Gaussian. Each search starts from the last one's mode."""

    def __init__(
        self, prior: InformationLaw, rows: ObservedRows, likelihood: Likelihood, converged: float
    ) -> None:
        super().__init__(prior, rows)
        self.rowwise, self.dispersions = Rowwise.checked(likelihood, rows), likelihood._free
        self._converged, self._design = converged, self.observations(rows.y, 1.0)
        self._last: tuple[CanonicalForm, Values] | None = None

    def evaluate(self, point: Point[InformationLaw]) -> Laplace:
        prior = point.model.canonical
        _ = prior.precision.prior_logdet  # refuses an indefinite prior, before the work
        last, rowwise = self._last, self.rowwise.at(point.dispersions)
        if last is None or not same_surface(prior, last[0]):
            form = prior.observed(self.working_data(rowwise.guess()))
            last = form, form.mean()
        form, x, local = self._find_mode(prior, rowwise, *last)
        self._last = form, x
        return Laplace(self, point, form, x, local)

    def working_data(self, local: Local) -> Observations:
        """Return Gaussian data at η that have the likelihood's weights."""
        rows, weights = self.rows, local.weights
        rows.refuse(
            ~((weights >= 0) & (weights < np.inf) & np.isfinite(local.score)),
            -weights,
            "The likelihood must have finite derivatives, and a second one that is not positive",
        )
        return self.observations(local.eta, 1 / weights.clip(LEAST_WEIGHT * (weights.max() or 1.0)))

    def spread(self) -> float:
        guess = self.working_data(self.rowwise.guess())
        return float(guess.y.var() or np.median(guess.noise))

    def suitable(self, dispersion: str) -> float:
        return float(self.rowwise.columns[dispersion])

    def _find_mode(
        self, prior: CanonicalForm, rowwise: Rowwise, form: CanonicalForm, x: Values
    ) -> tuple[CanonicalForm, Values, Local]:
        """Return the curvature at the mode, the mode, and the likelihood there."""
        design, before = self._design, np.inf
        local = rowwise.local(design.times(x))
        for _ in range(MOST_STEPS):
            pull = prior.precision.times((x - prior.mode)[:, None])[:, 0]
            gradient = design.transposed_times(local.score) - pull
            step, decrement = _newton_step(form, gradient)
            if not self._converged < decrement < CONTRACTION * before:
                form = prior.observed(self.working_data(local))
                form.precision.solver.require_proper()
                step, decrement = _newton_step(form, gradient)
                rounding = EPS**2 * np.einsum("i,i,i", x, x, form.precision.J.diagonal())
                if decrement < NEGLIGIBLE + rounding:  # x itself is rounded by that much
                    if self._reweighted(local, step).any():
                        self._refuse_separation(prior, local, step)
                    elif not self._converged < decrement < before / 2:
                        return form, x, local
            length, local = self._line_search(prior, rowwise, local, step, decrement)
            x, before = x + length * step, decrement
        raise ConvergenceError(
            f"Newton's method did not find the posterior's mode in {MOST_STEPS} steps."
        )

    def _line_search(
        self, prior: CanonicalForm, rowwise: Rowwise, at: Local, step: Values, slope: float
    ) -> tuple[float, Local]:
        """Return a length that raises the log posterior, and the likelihood there.

        That is concave, so it has risen if its slopes halfway and at the end have a positive sum.
        Slopes keep their digits near the mode, where values do not.
        """
        move = self._design.times(step)
        stiffness = prior.precision.quadratic_forms(step[:, None])[0]

        def probe(length: float) -> tuple[float, Local]:
            local = rowwise.local(at.eta + length * move)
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

    def _reweighted(self, local: Local, step: Values) -> Mask:
        """Return a mask of the rows whose weights a step changes by over a tenth."""
        return np.abs(local.third * self._design.times(step)) > 0.1 * local.weights

    def _refuse_separation(self, prior: CanonicalForm, local: Local, step: Values) -> None:
        """Raise if the step's part along the null space changes weights, yet meets no curvature."""
        null_space = prior.structure.improper
        flat = null_space.rows.T @ step[null_space.pivots]
        rows = self._reweighted(local, flat)
        if not rows.any() or local.weights @ self._design.times(flat) ** 2 > 10 * NEGLIGIBLE:
            return
        moves = np.abs(flat) * np.sqrt((self._design.matrix() ** 2).sum(axis=0))
        node, row = prior.nodes[null_space.pivots[moves[null_space.pivots].argmax()]], rows.argmax()
        raise NoModeError(
            f"The data are separated: they become ever more likely as node {node!r} runs off to "
            f"infinity, as {self.rows.place(row)}, and its prior is flat. This happens when a "
            "covariate or a level has only zeros or only successes. Give it a proper prior, such "
            "as sg.iid(..., precision=0.1)."
        )


def _newton_step(form: CanonicalForm, gradient: Values) -> tuple[Values, float]:
    step = form.precision.solver.solve(gradient[:, None])[:, 0]
    return step, float(np.einsum("i,i", gradient, step))

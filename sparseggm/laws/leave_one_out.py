"""The distribution of each observation given the others, from the posterior given them all.

A row h with noise r and posterior variance s has the leverage s/r. Without that row, its residual
and its noise variance both grow by the factor 1/(1 − s/r): Rasmussen and Williams, Gaussian
Processes for Machine Learning (2006), section 5.4.2. Where that difference has lost its digits,
the row is read off the prior instead, or failing that takes a few solves.
"""

from __future__ import annotations

import numpy as np

from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.marginal import Marginal
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Integers, Mask, Values
from sparseggm.linalg.definiteness import entry_round_off
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    column_batches,
    column_counts,
    dense,
    largest,
    lengths,
    product,
    scaled,
    stacked,
)
from sparseggm.tolerances import EPS, FEASIBLE, INACCURATE, LEAST_SHARE

# A leverage this far from 1 costs too few digits to look into.
CLEAR = 1e-3
# Random right-hand sides that estimate round-off, and the most steps that refine a solve.
PROBES, MOST_STEPS = 4, 4


def leave_one_out(prior: InformationLaw, data: Observations) -> tuple[Values, Values]:
    """Return each y less its mean given the others (its deleted residual), and its variance."""
    if isinstance(prior, Marginal):
        return leave_one_out(prior.parent, data.within(prior.keep, len(prior.parent)))
    fit = _Fit(prior.canonical, data)
    forms = fit.posterior.precision.variance[data.indices] if data.H is None else fit.variances()
    # 1 − leverage: the noise's share of the variance that the other data leave.
    share = 1 - np.divide(forms, data.noise, out=np.ones(len(forms)), where=data.noise > 0)
    residuals, cancelled = fit.residuals[: len(share)], share < CLEAR
    if cancelled.any() or fit.posterior.remainder is not None:
        residuals = fit.refined_residuals(forms)
    if not cancelled.any():
        return residuals / share, data.noise / share
    cancelled &= INACCURATE * share * np.abs(forms) <= fit.round_off(data.matrix(), forms)
    deleted = residuals / np.where(cancelled, np.nan, share)
    variances = np.divide(data.noise, share, out=np.full(len(share), np.inf), where=~cancelled)
    rows = np.flatnonzero(cancelled & ~fit.alone())
    deleted[rows], variances[rows] = fit.by_own_nodes(rows)
    rows = rows[np.isnan(variances[rows])]
    for batch in column_batches(len(rows), max(fit.H.shape)):
        deleted[rows[batch]], variances[rows[batch]] = fit.without(rows[batch])
    return deleted, variances


class _Fit:
    """A posterior and its prior. H holds the data's rows, and then the prior's dense rows."""

    def __init__(self, prior: CanonicalForm, data: Observations) -> None:
        self.prior, self.data, self.posterior = prior, data, prior.observed(data)
        self.exact = np.flatnonzero(data.noise == 0)
        if len(self.posterior.b) < len(prior.b) + len(self.exact):
            raise ValueError(
                "Observations with no noise that repeat one another, or a constraint, have no "
                "density. Remove the repeats, or give them a positive noise_variance."
            )
        self.x, self.solver = self.posterior.mean()[:, None], self.posterior.precision.solver
        self.H = stacked([data.matrix(), prior.structure.G])
        self.residuals = np.append(data.y, prior.y) - self.H @ self.x[:, 0]
        noise = np.append(data.noise, prior.precision.noise)
        self.weights = 1 / np.where(noise > 0, noise, np.inf)

    def variances(self) -> Values:
        return self.solver.quadratic_forms(self.data.matrix())

    def refined_residuals(self, forms: Values) -> Values:
        """Return the data's residuals, with the digits that a mean at y's level cannot hold.

        A row whose leverage rounds to about 1 counts as met: its weight would magnify round-off.
        """
        if (G := self.prior.structure.G).shape[0]:
            forms = np.append(forms, self.solver.quadratic_forms(G))
        is_met = np.abs(1 - self.weights * forms) < EPS / INACCURATE
        pull = self.H.T @ (self.weights * self.residuals * ~is_met)
        step = self.solver.solve(self.prior.terms.gradient(self.x) + pull[:, None])
        return (self.residuals - self.H @ step[:, 0])[: len(self.data.y)]

    def round_off(self, A: Rows, forms: Values) -> Values:
        """Estimate the error of each row's aᵀΣa.

        Rounding J moves it by about ε·Σ Jₖₖuₖ², with u = Σa, which random probes estimate for all
        rows at once. For a row with several entries it is also a sum that may cancel.
        """
        moved = np.square(A @ self._probes).mean(axis=1)
        return moved + EPS * np.abs(forms) * np.where(lengths(A) > 1, 1 / LEAST_SHARE, 1)

    def by_own_nodes(self, rows: Integers) -> tuple[Values, Values]:
        """Return the deleted residual and the variance of these rows, or NaN where they cancel.

        With V the data's covariance and J the prior's precision, HᵀV⁻¹H = J − JΣJ, and the prior's
        gradient at the mean is −HᵀV⁻¹(y − Ey). A node that no other row has picks out one row's
        share of each, and the noise appears in neither.
        """
        is_own = column_counts(self.H) + column_counts(self.prior.structure.A) == 1
        nodes, entries = largest(self.H[rows], 1.0 * is_own)
        has_one, precision = nodes >= 0, np.full(len(rows), np.nan)
        if has_one.any():
            J, own = self.prior.precision, nodes[has_one]
            explained = self.solver.quadratic_forms(J.rows[own])
            left = J.J.diagonal()[own] - explained
            is_sound = INACCURATE * left > self.round_off(J.rows[own], explained)
            precision[has_one] = np.where(is_sound, left, np.nan)
        gradient = self.prior.terms.gradient(self.x)
        if (remainder := self.posterior.remainder) is not None:
            gradient -= self.prior.terms.times(remainder)
        return -entries * gradient[nodes, 0] / precision, entries**2 / precision

    def alone(self) -> Mask:
        """Say which rows are the only one to see a null vector, as of a level that occurs once."""
        B = self._on_null_vectors
        return lengths(B[:, column_counts(B) == 1]) > 0

    def without(self, rows: Integers) -> tuple[Values, Values]:
        """Return the deleted residual and the variance of these rows, from the others' squares.

        Without the row h, the mean moves along w ∝ Σh. With hw = 1, the curvature along w is the
        precision of hx, and its error is of second order in w's.
        """
        H = dense(self.H[rows]).T
        W = self._directions(rows, H)
        curvature, pulls = self._curvatures(rows, W)
        for _ in range(MOST_STEPS):
            excess = self.prior.terms.times(W) + self.H.T @ pulls - H * curvature
            trial = W - self.solver.solve(excess)
            trial /= np.einsum("ij,ij->j", H, trial)
            lower, _ = self._curvatures(rows, trial)
            W, gains = np.where(lower < curvature, trial, W), 2 * lower < curvature
            curvature, pulls = self._curvatures(rows, W)
            if not gains.any():
                break
        slopes = self.prior.terms.slopes(self.x, W) + self.residuals @ pulls
        flat = self._are_flat(rows, W) | (curvature <= 0)
        variances = 1 / np.where(flat, np.nan, curvature)
        deleted = self.residuals[rows] - slopes * variances
        return deleted, np.where(flat, np.inf, self.data.noise[rows] + variances)

    def _directions(self, rows: Integers, H: Values) -> Values:
        """Return how the mean moves with each of these data. One with no noise is a constraint."""
        form, noise = self.posterior, self.data.noise[rows]
        is_exact = noise == 0
        targets = np.zeros((len(form.b) + len(form.y), len(rows)))
        targets[len(self.prior.b) + self.exact.searchsorted(rows[is_exact]), is_exact] = 1
        W = self.solver.mode(H * ~is_exact, targets)
        forms = np.einsum("ij,ij->j", H, W)
        # These rows have hᵀΣh ≈ r. If it is far off, round-off has swamped r.
        for tiny in noise[~is_exact & (np.abs(forms - noise) > noise / 2)][:1]:
            raise ValueError(
                f"A noise_variance of {tiny} is below the round-off of its row of H. Pass 0 for "
                "data with no noise."
            )
        return W / forms

    def _curvatures(self, rows: Integers, W: Values) -> tuple[Values, Values]:
        """Return wᵀJw for each direction, and R⁻¹Hw, both without its own row."""
        seen = product(self.H, W)[0]  # a precise row would magnify the round-off in a zero
        seen[rows, np.arange(len(rows))] = 0
        pulls = self.weights[:, None] * seen
        return self.prior.terms.quadratic_forms(W) + np.einsum("ij,ij->j", seen, pulls), pulls

    def _are_flat(self, rows: Integers, W: Values) -> Mask:
        """Say which directions lead to a null vector of the prior that no other row sees."""
        seen = np.abs(self._on_null_vectors @ W[self.prior.structure.improper.pivots])
        own, seen[rows, np.arange(len(rows))] = seen[rows, np.arange(len(rows))], 0
        return seen.max(axis=0) < FEASIBLE * own

    @cached_property
    def _probes(self) -> Values:
        scale = np.sqrt(entry_round_off(self.posterior.precision.J))[:, None]
        draws = np.random.default_rng(0).standard_normal((len(scale), PROBES))
        return self.solver.solve(scale * draws)

    @cached_property
    def _on_null_vectors(self) -> Rows:
        """What each row sees of each null vector, scaled so that units play no part."""
        B = product(self.data.matrix(), choose_storage(self.prior.structure.improper.rows).T)[0]
        sizes = abs(B) @ (1 / abs(B).sum(axis=0))
        return scaled(B, 1 / np.where(sizes > 0, sizes, 1))

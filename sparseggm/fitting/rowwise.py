"""A likelihood beside its data, row by row: what can be known of it without a prior."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.linalg.arrays import Values
from sparseggm.models.observations import ObservedRows

SAMPLE = 500  # rows, for the check of the derivatives and the start of the dispersions
MOST_BISECTIONS = 200
DECADES = np.logspace(-30, 30, 121)
# Derivatives are checked by differences over this share of a row's natural length.
STEP, MISMATCH = 1e-3, 1e-3


class Local(NamedTuple):
    """The likelihood near η: ℓ′, the weight −ℓ″, and ℓ‴."""

    eta: Values
    score: Values
    weights: Values
    third: Values


class Rowwise(NamedTuple):
    """`columns` include the dispersions."""

    likelihood: Likelihood
    y: Values
    columns: dict[str, Values]

    @classmethod
    def checked(cls, likelihood: Likelihood, rows: ObservedRows) -> Rowwise:
        """Refuse bad data or derivatives, and give each free dispersion a value that suits y."""
        likelihood._check(rows)
        whole = cls(likelihood, rows.y, rows.columns).at(dict.fromkeys(likelihood._free, 1.0))
        some = slice(None, None, -(-len(rows.y) // SAMPLE))
        columns = {name: each[some] if each.ndim else each for name, each in whole.columns.items()}
        sample = cls(likelihood, rows.y[some], columns)
        dispersions = {name: sample._suitable(name) for name in likelihood._free}
        sample.at(dispersions)._check_derivatives()
        return whole.at(dispersions)

    def at(self, dispersions: Mapping[str, float]) -> Rowwise:
        return self._replace(
            columns=self.columns | {k: np.array(v) for k, v in dispersions.items()}
        )

    def log_density(self, eta: Values) -> Values:
        with np.errstate(all="ignore"):
            density = self.likelihood.log_density(self.y, eta, **self.columns)
        return np.broadcast_to(density, eta.shape)

    def local(self, eta: Values) -> Local:
        with np.errstate(all="ignore"):
            derivatives = self.likelihood.derivatives(self.y, eta, **self.columns)
        if len(derivatives) != 3:
            raise TypeError(f"A likelihood gives three derivatives in η, not {len(derivatives)}.")
        first, second, third = derivatives
        return Local(*np.broadcast_arrays(eta, first, -second, third))

    def guess(self) -> Local:
        """Return it within a standard error of each row's best η, found by bisection of ℓ′."""
        start = self.local(self.likelihood._guess(self.y, self.columns))
        local, (low, high) = start, np.outer([-np.inf, np.inf], np.ones(len(self.y)))
        for _ in range(MOST_BISECTIONS):
            eta, score = local.eta, local.score
            with np.errstate(all="ignore"):
                if not (far := ~(score**2 <= local.weights)).any():
                    return local
                low, high = np.where(score > 0, eta, low), np.where(score > 0, high, eta)
                middle, outward = (low + high) / 2, eta + np.copysign(1 + np.abs(eta), score)
            local = self.local(np.where(far, np.where(np.isfinite(middle), middle, outward), eta))
        return self.local(np.where(far, start.eta, local.eta))

    def _suitable(self, name: str) -> float:
        """Return the dispersion, to half a decade, that is best if all rows share one η."""
        eta = np.full(len(self.y), np.median(self.guess().eta))
        densities = [self.at({name: value}).log_density(eta).sum() for value in DECADES]
        # Of those within a nat of the best, the nearest to 1: the likelihood may level off.
        good = DECADES[np.array(densities) >= np.nanmax(densities) - 1]
        return float(good[np.abs(np.log(good)).argmin()])

    def _check_derivatives(self) -> None:
        """Compare each with a difference of the one before. A kink may spoil a few rows."""
        near = self.guess()
        with np.errstate(all="ignore"):
            length = np.fmin(near.weights**-0.5, np.abs(near.weights / near.third))
            length = np.where((length > 0) & (length < np.inf), length, 1.0)
            eta = near.eta + 0.3 * length  # off any centre of symmetry
            low, high = eta - STEP * length, eta + STEP * length
            below, at, above = (self.local(each) for each in (low, eta, high))
            for name, given, rise, size in [
                ("first", at.score, self.log_density(high) - self.log_density(low), 1),
                ("second", -at.weights, above.score - below.score, 2),
                ("third", at.third, below.weights - above.weights, 3),
            ]:
                slope = rise / (high - low)
                wrong = np.abs(given - slope) > MISMATCH * (np.abs(slope) + length**-size)
                if wrong.mean() > 0.5:
                    k = wrong.argmax()
                    raise ValueError(
                        f"The likelihood's {name} derivative is {given[k]:.6g} at y = "
                        f"{self.y[k]:g} and η = {eta[k]:.6g}, but differences give {slope[k]:.6g}."
                    )

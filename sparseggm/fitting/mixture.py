"""Mixtures of Gaussian marginals, and predictions on the data's scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.linalg.arrays import Integers, Values
from sparseggm.models.marginals import normal_cdf

MOST_STEPS, CONVERGED = 100, 1e-9  # of a quantile's search, in standard deviations


class Prediction(NamedTuple):
    """What `predict` returns for each row: floats for a single row, and otherwise arrays.

    Attributes
    ----------
    mean : numpy.ndarray or float
        The posterior mean, on the data's scale.
    lower, upper : numpy.ndarray or float
        The ends of the central interval.

    Examples
    --------
    >>> import sparseggm as sg
    >>> fit = sg.fit_parameters(lambda: sg.iid(1, precision=0), [1, 3], [[1], [1]], parameters={})
    >>> round(fit.predict([1]).upper, 2)
    3.96
    """

    mean: Values | float
    lower: Values | float
    upper: Values | float


class Mixture(NamedTuple):
    """A row of means and of standard deviations for each component, with a column per variable."""

    weights: Values
    means: Values
    stds: Values

    def take(self, columns: Integers) -> Mixture:
        return Mixture(self.weights, self.means[:, columns], self.stds[:, columns])

    def mean(self) -> Values:
        return self.weights @ self.means

    def variance(self) -> Values:
        return self.weights @ (self.stds**2 + (self.means - self.mean()) ** 2)

    def cdf(self, x: Values) -> Values:
        parts = zip(*self, strict=True)
        return np.minimum(sum(w * normal_cdf(x, mean, std) for w, mean, std in parts), 1.0)

    def quantiles(self, q: Values) -> Values:
        """Return them for a q whose last axis has length 1."""
        shape = *q.shape[:-1], self.means.shape[1]
        return np.array([self._quantile(each) for each in q.flat]).reshape(shape)

    def prediction(self, likelihood: Likelihood | None, tails: Values, single: bool) -> Prediction:
        mean, bounds = self.means, self.quantiles(tails[:, None])
        if likelihood is not None:
            with np.errstate(over="ignore"):
                mean = likelihood._expected(self.means, self.stds**2)
                bounds = np.sort(likelihood.inverse_link(bounds), axis=0)
        columns = self.weights @ mean, *bounds
        return Prediction(*(float(column[0]) if single else column for column in columns))

    def _quantile(self, q: float) -> Values:
        """By Newton's method, within a bracket that starts as the components' own quantiles."""
        if q > 0.5:  # the upper tail keeps its digits as a lower one
            return -self._replace(means=-self.means)._quantile(1 - q)
        each = self.means + self.stds * np.where(self.stds > 0, ndtri(q), 0)
        low, high, x = each.min(axis=0), each.max(axis=0), self.weights @ each
        left = np.flatnonzero((low < high) & (q > 0))
        for _ in range(MOST_STEPS):
            if not len(left):
                break
            part, at = self.take(left), x[left]
            excess = part.cdf(at) - q
            low[left], high[left] = np.where(excess < 0, [at, high[left]], [low[left], at])
            with np.errstate(all="ignore"):
                densities = np.exp(-(((at - part.means) / part.stds) ** 2) / 2) / part.stds
                newton = at - excess * np.sqrt(2 * np.pi) / (self.weights @ densities)
            inside = (low[left] <= newton) & (newton <= high[left])
            x[left] = np.where(inside, newton, (low[left] + high[left]) / 2)
            left = left[np.abs(x[left] - at) > CONVERGED * (self.weights @ part.stds)]
        return x

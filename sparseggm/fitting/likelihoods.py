"""Likelihoods that are not Gaussian: counts, proportions, and the base of a user's own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, gammaln

from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from sparseggm.models.observations import ObservedRows

Derivatives = tuple[Values, Values, Values]

# The trapezoid rule on these scores averages a logistic or exponential link to about 1e-6, up to a
# standard deviation of 10.
SCORES = np.linspace(-16, 16, 257)


class Likelihood(ABC):
    """The distribution of each y given its linear predictor η = Hx. It must be log-concave in η.

    A subclass defines `log_density` and `derivatives`. They see only the rows that are not missing.

    Parameters
    ----------
    **columns : float, array_like or None
        One number, or one for each y. They are matched to y as `noise_variance` is, and passed to
        those two methods by name. None is a positive number for `fit_parameters` to find.

    Examples
    --------
    >>> import numpy as np
    >>> import sparseggm as sg
    >>> class Exponential(sg.Likelihood):  # waiting times, at the rate exp(η)
    ...     def log_density(self, y, eta):
    ...         return eta - y * np.exp(eta)
    ...     def derivatives(self, y, eta):
    ...         expected = y * np.exp(eta)
    ...         return 1 - expected, -expected, -expected
    >>> sg.laplace(sg.iid(1), [1.0], likelihood=Exponential()).mode.round(6) + 0
    array([0.])
    """

    _columns: Mapping[str, Data | None] = {}

    def __init__(self, **columns: Data | None) -> None:
        self._columns = columns

    @abstractmethod
    def log_density(self, y: Values, eta: Values, /, **columns: Values) -> Values:
        """Return log p(y | η) for each row.

        Parameters
        ----------
        y, eta : numpy.ndarray
            The data and the linear predictor.
        **columns : numpy.ndarray
            Those given to the constructor, in the same order as y.

        Returns
        -------
        numpy.ndarray
            With every constant, if evidences are to be compared across likelihoods.

        Examples
        --------
        >>> import sparseggm as sg
        >>> float(sg.Poisson().log_density(0, 0.0, exposure=2.0, offset=0.0))
        -2.0
        """

    @abstractmethod
    def derivatives(self, y: Values, eta: Values, /, **columns: Values) -> Derivatives:
        """Return the first three derivatives of `log_density` in η.

        Parameters
        ----------
        y, eta : numpy.ndarray
            The data and the linear predictor.
        **columns : numpy.ndarray
            Those given to the constructor, in the same order as y.

        Returns
        -------
        tuple of three numpy.ndarray
            The second must not be positive.

        Examples
        --------
        >>> import sparseggm as sg
        >>> [float(d) for d in sg.Poisson().derivatives(3, 0.0, exposure=1.0, offset=0.0)]
        [2.0, -1.0, -1.0]
        """

    def inverse_link(self, eta: Values) -> Values:
        """Return η on the data's scale, for `predict`. Unless a subclass says otherwise, that is η.

        Parameters
        ----------
        eta : numpy.ndarray
            The linear predictor.

        Returns
        -------
        numpy.ndarray
            A monotonic function of it, such as a rate or a probability.

        Examples
        --------
        >>> import sparseggm as sg
        >>> float(sg.Binomial().inverse_link(0.0))
        0.5
        """
        return eta

    @property
    def _free(self) -> list[str]:
        return [name for name, column in self._columns.items() if column is None]

    def _check(self, rows: ObservedRows) -> None:
        """Refuse data that it cannot have made."""
        return

    def _guess(self, y: Values, columns: Mapping[str, Values]) -> Values:
        """Return an η that suits each y, for Newton's method to start from."""
        return np.zeros(len(y))

    def _expected(self, mean: Values, variance: Values) -> Values:
        """Return the mean of `inverse_link` for a Gaussian η."""
        weights, std = np.exp(-(SCORES**2) / 2), np.sqrt(variance)
        terms = (
            w * self.inverse_link(mean + std * z) for z, w in zip(SCORES, weights, strict=True)
        )
        return sum(terms) / weights.sum()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} likelihood>"


class _Counts(Likelihood):
    """Counts whose mean is exposure·exp(η + offset)."""

    def inverse_link(self, eta: Values) -> Values:
        return np.exp(eta)

    def _check(self, rows: ObservedRows) -> None:
        _require_counts(rows, rows.y, "y")
        _require_positive(rows, "exposure")
        _require_finite(rows, "offset")

    def _guess(self, y: Values, columns: Mapping[str, Values]) -> Values:
        return np.log((y + 0.5) / columns["exposure"]) - columns["offset"]

    def _expected(self, mean: Values, variance: Values) -> Values:
        return np.exp(mean + variance / 2)


class Poisson(_Counts):
    """Counts with the mean exposure·exp(η + offset).

    Parameters
    ----------
    exposure : float or array_like, default 1
        The time, population or expected count behind each y. It must be positive.
    offset : float or array_like, default 0
        A known part of the log rate.

    Examples
    --------
    >>> import sparseggm as sg
    >>> rate = sg.iid(["log rate"], precision=0)
    >>> sg.laplace(rate, [3, 5], [[1], [1]], likelihood=sg.Poisson(exposure=[1, 3])).mode.round(4)
    array([0.6931])
    """

    def __init__(self, *, exposure: Data = 1, offset: Data = 0) -> None:
        super().__init__(**_given(exposure=exposure, offset=offset))

    def log_density(self, y: Values, eta: Values, /, **columns: Values) -> Values:
        log_mean = _log_mean(eta, columns)
        return y * log_mean - np.exp(log_mean) - gammaln(y + 1)

    def derivatives(self, y: Values, eta: Values, /, **columns: Values) -> Derivatives:
        curvature = -columns["exposure"] * np.exp(eta + columns["offset"])
        return y + curvature, curvature, curvature


class NegativeBinomial(_Counts):
    """Overdispersed counts, with the mean m = exposure·exp(η + offset) and variance m + m²/size.

    Parameters
    ----------
    size : float or array_like, optional
        Positive. By default it is a parameter named "size", for `fit_parameters` to find.
    exposure : float or array_like, default 1
        The time, population or expected count behind each y. It must be positive.
    offset : float or array_like, default 0
        A known part of the log rate.

    Examples
    --------
    >>> import sparseggm as sg
    >>> rate = sg.iid(["log rate"], precision=0)
    >>> sg.laplace(rate, [0, 4], [[1], [1]], likelihood=sg.NegativeBinomial(2)).mode.round(4)
    array([0.6931])
    """

    def __init__(self, size: Data | None = None, *, exposure: Data = 1, offset: Data = 0) -> None:
        super().__init__(size=size, **_given(exposure=exposure, offset=offset))

    def log_density(self, y: Values, eta: Values, /, **columns: Values) -> Values:
        size, log_mean = columns["size"], _log_mean(eta, columns)
        spread = (y + size) * np.logaddexp(0, log_mean - np.log(size))
        return _log_rising(size, y) - gammaln(y + 1) + y * log_mean - spread

    def derivatives(self, y: Values, eta: Values, /, **columns: Values) -> Derivatives:
        size = columns["size"]
        return _logistic(y, size, _log_mean(eta, columns) - np.log(size))

    def _check(self, rows: ObservedRows) -> None:
        super()._check(rows)
        if "size" in rows.columns:
            _require_positive(rows, "size")


class Binomial(Likelihood):
    """Successes out of some trials, each with the probability 1 / (1 + exp(−η − offset)).

    Parameters
    ----------
    trials : int or array_like, default 1
        How many each y is out of. With one, y is binary.
    offset : float or array_like, default 0
        A known part of the log odds.

    Examples
    --------
    >>> import sparseggm as sg
    >>> odds = sg.iid(["log odds"], precision=0)
    >>> sg.laplace(odds, [6], likelihood=sg.Binomial(9)).mode.round(4)
    array([0.6931])
    """

    def __init__(self, trials: Data = 1, *, offset: Data = 0) -> None:
        super().__init__(**_given(trials=trials, offset=offset))

    def log_density(self, y: Values, eta: Values, /, **columns: Values) -> Values:
        failures, odds = columns["trials"] - y, eta + columns["offset"]
        ways = gammaln(columns["trials"] + 1) - gammaln(y + 1) - gammaln(failures + 1)
        return ways - y * np.logaddexp(0, -odds) - failures * np.logaddexp(0, odds)

    def derivatives(self, y: Values, eta: Values, /, **columns: Values) -> Derivatives:
        return _logistic(y, columns["trials"] - y, eta + columns["offset"])

    def inverse_link(self, eta: Values) -> Values:
        return expit(eta)

    def _check(self, rows: ObservedRows) -> None:
        _require_counts(rows, rows.y, "y")
        _require_counts(rows, trials := rows.columns["trials"], "trials")
        rows.refuse(rows.y > trials, rows.y, "y counts successes, and must not exceed trials")
        _require_finite(rows, "offset")

    def _guess(self, y: Values, columns: Mapping[str, Values]) -> Values:
        return np.log((y + 0.5) / (columns["trials"] - y + 0.5)) - columns["offset"]


def _logistic(successes: Values, failures: Values, odds: Values) -> Derivatives:
    """Return the derivatives of log(pˢqᶠ) in the log odds."""
    p, q = expit(odds), expit(-odds)
    curvature = -(successes + failures) * p * q
    return successes * q - failures * p, curvature, curvature * (q - p)


def _log_mean(eta: Values, columns: Mapping[str, Values]) -> Values:
    return eta + columns["offset"] + np.log(columns["exposure"])


def _log_rising(r: Values, y: Values) -> Values:
    """Return log Γ(r + y) − log Γ(r) − y·log r by Stirling's series: at large r they cancel."""
    return (r + y - 0.5) * np.log1p(y / r) - y + _stirling_error(r + y) - _stirling_error(r)


def _stirling_error(x: Values) -> Values:
    """Return log Γ(x) − (x − ½)·log x + x − ½·log 2π."""
    small, large = np.minimum(x, 20), np.maximum(x, 20)
    series = np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], large**-2.0) / large
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    return np.where(x < 20, direct, series)


def _given(**columns: Data) -> dict[str, Data]:
    for name, column in columns.items():
        if column is None:
            raise ValueError(f"{name} must be a number, or one for each y, but is None.")
    return columns


def _require_counts(rows: ObservedRows, counts: Values, name: str) -> None:
    valid = (counts >= 0) & (counts < np.inf) & (counts == np.floor(counts))
    rows.refuse(~valid, counts, f"{name} must be a count: a whole number that is not negative")


def _require_positive(rows: ObservedRows, name: str) -> None:
    column = rows.columns[name]
    rows.refuse(~((column > 0) & (column < np.inf)), column, f"{name} must be positive and finite")


def _require_finite(rows: ObservedRows, name: str) -> None:
    rows.refuse(~np.isfinite(rows.columns[name]), rows.columns[name], f"{name} must be finite")

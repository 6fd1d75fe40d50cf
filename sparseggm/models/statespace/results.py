"""What filtering, smoothing and forecasting return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sparseggm.errors import import_extra
from sparseggm.kernels.chains.statespace import Record
from sparseggm.labels import Labels
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.components import contributions, signal
from sparseggm.models.statespace.parameters import Parameters

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, slots=True)
class Origin:
    """What a result is of: its model, and its steps with their labels."""

    given: Parameters
    steps: range
    index: pd.Index | None
    is_vector: bool  # the data came with no axis for the sensors
    many: tuple[int, ...] = ()  # the number of series, if they have an axis
    y: Values | None = None  # a copy of these steps' data, if there are components

    @classmethod
    def of(
        cls, given: Parameters, values: Values, first: int, index: pd.Index | None, ndim: int
    ) -> Origin:
        """`values` are the data from step `first` on, which the user gave with `ndim` axes."""
        steps, many = range(first, first + values.shape[-2]), values.shape[:-2]
        kept = values.copy() if given.has_components else None  # the caller may change y
        return cls(given, steps, index, given.m == 1 == ndim, many, kept)

    def shaped(self, results: Values) -> Values:
        """Drop the axes of length one if the transition was a scalar."""
        if self.given.scalar and results.shape[kept := len(self.many) + 1] == 1:
            return results.reshape(results.shape[:kept])
        return results

    def as_data(self, results: Values) -> Values:
        return results[..., 0] if self.is_vector else results

    def moments(self, record: Record) -> tuple[Origin, Values, Values, Values]:
        """Return the fields that begin every result."""
        mean, covariance = record.mean, record.covariance
        variance = covariance.diagonal(0, -2, -1).copy()
        return self, self.shaped(mean), self.shaped(variance), self.shaped(covariance)


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """A mean and a variance at each step, as in `States.components`.

    Attributes
    ----------
    mean, variance : numpy.ndarray
        Shaped as the data, with the sensors in the model's order.

    Examples
    --------
    >>> import sparseggm as sg
    >>> level, noise = (sg.series.trend(1) + sg.series.noise(1)).smooth([0, 3]).components
    >>> level.mean, noise.mean
    (array([1., 2.]), array([-1.,  1.]))
    """

    _origin: Origin
    mean: Values
    variance: Values

    @property
    def std(self) -> Values:
        """The square root of `variance`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> (sg.series.trend(1) + sg.series.noise(1)).filter([0, 3]).std.round(3)
        array([[1.   ],
               [0.816]])
        """
        return np.sqrt(self.variance)

    @property
    def index(self) -> pd.Index | None:
        """The pandas index of the data, which a forecast continues; or None if there is none.

        Examples
        --------
        >>> import pandas as pd
        >>> import sparseggm as sg
        >>> sg.series.trend(1).forecast(pd.Series([5, 6], [2001, 2002]), 2).index.tolist()
        [2003, 2004]
        """
        return self._origin.index

    def to_frame(self) -> pd.DataFrame:
        """Return the means and standard deviations as a table.

        Returns
        -------
        pandas.DataFrame
            With a row for each step, under `index` or else its number. The columns are "mean" and
            "std", and in a forecast "observation_mean" and "observation_std". Each has a column
            for every state or sensor, if the results have that axis.

        Examples
        --------
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(transition=1, transition_cov=4, initial="diffuse")
        >>> walk.filter([5, None]).to_frame()
           mean  std
        0   5.0  0.0
        1   5.0  2.0
        """
        pd, origin = import_extra("pandas"), self._origin
        rows = pd.RangeIndex.from_range(origin.steps) if self.index is None else self.index
        if origin.many:
            rows = pd.MultiIndex.from_product([pd.RangeIndex(*origin.many, name="series"), rows])
        tables, is_wide = {}, False
        for name, (values, labels) in self._columns().items():
            width = values.shape[len(origin.many) + 1 :]
            columns = list(labels) if labels and width else None
            tables[name] = pd.DataFrame(values.reshape(len(rows), *width), rows, columns)
            is_wide |= bool(width)
        table = pd.concat(tables, axis=1)
        return table if is_wide else table.droplevel(1, axis=1)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: mean of shape {self.mean.shape}>"

    def _columns(self) -> dict[str, tuple[Values, Labels | None]]:
        labels = self._origin.given.labels
        entries = labels.states if isinstance(self, States) else labels.sensors
        return {"mean": (self.mean, entries), "std": (self.std, entries)}


@dataclass(frozen=True, eq=False, repr=False)
class States(Series):
    """The state's distribution at each step. For many series, all have a leading axis.

    Attributes
    ----------
    mean, variance : numpy.ndarray
        Of shape (steps, d), or (steps,) if the transition is a scalar.
    covariance : numpy.ndarray
        Of shape (steps, d, d), or (steps,) if the transition is a scalar.
    log_likelihood : float
        The log density of all the data. For many series, an array with that of each.

    Examples
    --------
    >>> import sparseggm as sg
    >>> walk = sg.StateSpaceModel(
    ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
    >>> walk.filter([0, 3]).mean.round(6)
    array([0., 2.])
    """

    covariance: Values
    log_likelihood: float

    @property
    def components(self) -> tuple[Series, ...]:
        """What each term of a sum contributes, shaped as the data. The means add up to those.

        Examples
        --------
        >>> import sparseggm as sg
        >>> model = sg.series.trend(1) + sg.series.noise(2)
        >>> [part.variance for part in model.forecast([5], 2).components]
        [array([3., 4.]), array([2., 2.])]
        """
        return self._components

    @cached_property
    def _components(self) -> tuple[Series, ...]:
        origin = self._origin
        if origin.y is None:
            raise AttributeError("Only a sum of models, or one from sg.series, has components.")
        parts = contributions(origin.given, origin.y, origin.steps.start, *self._full_moments())
        return tuple(Series(origin, *map(origin.as_data, part)) for part in parts)

    def _signal(self) -> tuple[Values, Values]:
        """Return the mean and variance of Cx + e, which is the data without the sensors' noise."""
        given, steps = self._origin.given, self._origin.steps
        return signal(given.window(steps.start, len(steps)), *self._full_moments())

    def _full_moments(self) -> tuple[Values, Values]:
        origin, d = self._origin, self._origin.given.d
        mean = self.mean.reshape(*origin.many, len(origin.steps), d)
        return mean, self.covariance.reshape(*mean.shape, d)

    def __repr__(self) -> str:
        total = np.sum(self.log_likelihood)
        return f"{super().__repr__()[:-1]}, log-likelihood {total:.10g}>"


@dataclass(frozen=True, eq=False, repr=False)
class Filtered(States):
    """The states given the data so far, as `StateSpaceModel.filter` returns them.

    Attributes
    ----------
    mean, variance, covariance, log_likelihood
        As in `States`. The log-likelihood is infinite if the series ends before its diffuse phase.
    innovation, innovation_variance : numpy.ndarray
        Each entry of y less its forecast from the earlier steps, and the variance of that. They
        are shaped as y, and NaN where it is missing. A diffuse forecast has infinite variance.

    Examples
    --------
    >>> import sparseggm as sg
    >>> filtered = (sg.series.trend(1) + sg.series.noise(1)).filter([0, 3])
    >>> filtered.innovation, filtered.innovation_variance
    (array([0., 3.]), array([inf,  3.]))
    """

    innovation: Values
    innovation_variance: Values


@dataclass(frozen=True, eq=False, repr=False)
class Smoothed(States):
    """The states given all the data, as `StateSpaceModel.smooth` returns them.

    Attributes
    ----------
    mean, variance, covariance, log_likelihood
        As in `States`.
    lag_covariance : numpy.ndarray
        Entry t is Cov(x[t + 1], x[t]), so it has one step fewer than `covariance`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> walk = sg.StateSpaceModel(
    ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
    >>> walk.smooth([0, 3]).lag_covariance.round(3)
    array([0.333])
    """

    lag_covariance: Values


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(States):
    """The future states and their observations, as `StateSpaceModel.forecast` returns them.

    Attributes
    ----------
    mean, variance, covariance, log_likelihood
        As in `States`.
    observation_mean, observation_variance : numpy.ndarray
        Of shape (steps, m), with the sensors' noise included. They are (steps,) if the transition
        is a scalar and m is 1.

    Examples
    --------
    >>> import sparseggm as sg
    >>> walk = sg.StateSpaceModel(
    ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
    >>> future = walk.forecast([5], 2)
    >>> future.variance, future.observation_variance
    (array([2., 3.]), array([3., 4.]))
    """

    observation_mean: Values
    observation_variance: Values

    @classmethod
    def _of(cls, origin: Origin, record: Record, log_likelihood: float) -> Forecast:
        observations = map(origin.shaped, np.moveaxis(record.forecasts, -3, 0))
        return cls(*origin.moments(record), log_likelihood, *observations)

    def _columns(self) -> dict[str, tuple[Values, Labels | None]]:
        sensors = self._origin.given.labels.sensors
        return super()._columns() | {
            "observation_mean": (self.observation_mean, sensors),
            "observation_std": (np.sqrt(self.observation_variance), sensors),
        }

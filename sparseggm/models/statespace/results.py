"""What filtering, smoothing and forecasting return."""

from dataclasses import dataclass

import numpy as np

from sparseggm.linalg.arrays import Values


@dataclass(frozen=True, eq=False, repr=False)
class States:
    """The state's distribution at each step, as `StateSpaceModel.filter` returns it.

    Attributes
    ----------
    mean, variance : numpy.ndarray
        Of shape (steps, d), or (steps,) if the transition is a scalar.
    covariance : numpy.ndarray
        Of shape (steps, d, d), or (steps,) if the transition is a scalar.
    log_likelihood : float
        The log density of all the data.

    Examples
    --------
    >>> import sparseggm as sg
    >>> walk = sg.StateSpaceModel(
    ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
    >>> walk.filter([0, 3]).mean.round(6)
    array([0., 2.])
    """

    mean: Values
    variance: Values
    covariance: Values
    log_likelihood: float

    @property
    def std(self) -> Values:
        """The square root of `variance`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(
        ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
        >>> walk.filter([0, 3]).std.round(3)
        array([1.   , 0.816])
        """
        return np.sqrt(self.variance)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: mean of shape {self.mean.shape}, "
            f"log-likelihood {self.log_likelihood:.10g}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Smoothed(States):
    """The states given all the data, as `StateSpaceModel.smooth` returns them.

    Attributes
    ----------
    mean, variance : numpy.ndarray
        Of shape (steps, d), or (steps,) if the transition is a scalar.
    covariance : numpy.ndarray
        Of shape (steps, d, d), or (steps,) if the transition is a scalar.
    log_likelihood : float
        The log density of all the data.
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
    mean, variance : numpy.ndarray
        Of shape (steps, d), or (steps,) if the transition is a scalar.
    covariance : numpy.ndarray
        Of shape (steps, d, d), or (steps,) if the transition is a scalar.
    log_likelihood : float
        The log density of all the data.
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

"""What filtering, smoothing and forecasting return."""

from dataclasses import dataclass

import numpy as np

from sparseggm.linalg.arrays import Values


@dataclass(frozen=True, eq=False, repr=False)
class States:
    """The state's law at each step, and the log-likelihood of the data.

    `mean` and `variance` are (steps, d), and `covariance` is (steps, d, d). With a scalar
    transition each is (steps,).
    """

    mean: Values
    variance: Values
    covariance: Values
    log_likelihood: float

    @property
    def std(self) -> Values:
        """The square root of `variance`."""
        return np.sqrt(self.variance)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: mean of shape {self.mean.shape}, "
            f"log-likelihood {self.log_likelihood:.10g}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Smoothed(States):
    """The states given all the data. `lag_covariance[t]` is Cov(x[t + 1], x[t])."""

    lag_covariance: Values


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(States):
    """The future states, and the (steps, m) moments of their observations, noise included."""

    observation_mean: Values
    observation_variance: Values

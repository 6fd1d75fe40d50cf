"""The public state-space model."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import numpy as np

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains.statespace import FILTERED, NOTHING, PREDICTED, propagate
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Seed, Values
from sparseggm.models.statespace import noiseless
from sparseggm.models.statespace.draws import add_noise, add_products
from sparseggm.models.statespace.parameters import Parameters
from sparseggm.models.statespace.passes import Job, Pass, RoundOffError
from sparseggm.models.statespace.results import Forecast, Smoothed, States

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike
    from sparseggm.models.dag import GaussianDAG
    from sparseggm.models.distribution import Distribution
    from sparseggm.models.graphical import GraphicalModel


class StateSpaceModel:
    """The hidden chain x[t+1] = A x[t] + B v[t], seen through y[t] = C x[t] + w[t].

    There are d states, r noises and m sensors. Both noises may be singular. A 3-D parameter varies
    in time: transition[t] leads from x[t] to x[t+1]. Labelled parameters are matched to one
    another, and the data's columns to the sensors' labels.

    Parameters
    ----------
    transition : float or array_like
        A, of shape (d, d). If it is a scalar, results have no axes of length one.
    transition_cov : float or array_like
        The covariance of v, of shape (r, r). A scalar or a vector is its diagonal.
    noise_gain : array_like, optional
        B, of shape (d, r), and the identity by default. A vector is one column.
    observation : array_like, optional
        C, of shape (m, d), and the identity by default. A vector is one row.
    observation_cov : float or array_like, optional
        The covariance of w, of shape (m, m), and zero by default. A scalar or a vector is its
        diagonal.
    initial : Gaussian, "stationary" or "diffuse"
        The distribution of x[0]. A stationary start needs a stable A, and constant A, B and
        `transition_cov`. A diffuse start is exactly flat, with density 1 [2]_.

    References
    ----------
    .. [1] J. Durbin and S. J. Koopman, Time Series Analysis by State Space Methods, 2nd edition,
       Oxford University Press, 2012.
    .. [2] P. de Jong, "The diffuse Kalman filter", Annals of Statistics 19, 1991.

    Examples
    --------
    >>> import sparseggm as sg
    >>> walk = sg.StateSpaceModel(
    ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
    >>> walk.smooth([0, 3]).mean
    array([1., 2.])
    """

    def __init__(
        self,
        *,
        transition: MatrixLike,
        transition_cov: MatrixLike,
        noise_gain: MatrixLike | None = None,
        observation: MatrixLike | None = None,
        observation_cov: MatrixLike | None = None,
        initial: Distribution | Literal["stationary", "diffuse"],
    ) -> None:
        matrices = {
            "transition": transition,
            "observation": observation,
            "noise_gain": noise_gain,
            "transition_cov": transition_cov,
            "observation_cov": observation_cov,
        }
        self._parameters = Parameters(matrices, initial)

    def filter(self, y: Data) -> States:
        """Return the distribution of each x[t] given the data up to and including y[t].

        After a diffuse start, a state has infinite variance until the data pin it down. Its mean
        is then one of many that fit equally well.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.

        Returns
        -------
        States
            With `mean`, `variance`, `std` and `covariance` at each step, and `log_likelihood`.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and all the data leave a state undetermined.

        References
        ----------
        .. [1] R. E. Kalman, "A new approach to linear filtering and prediction problems", Journal
           of Basic Engineering 82, 1960.

        Examples
        --------
        >>> import numpy as np
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(
        ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
        >>> walk.filter([np.nan, 0, 3]).variance.round(3)
        array([  inf, 1.   , 0.667])
        """
        done = _run(self._job(y, FILTERED))
        return States(*self._moments(done), done.log_likelihood)

    def smooth(self, y: Data) -> Smoothed:
        """Return the distribution of each x[t] given all the data.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.

        Returns
        -------
        Smoothed
            With `mean`, `variance`, `std` and `covariance` at each step, `lag_covariance` for
            neighbouring steps, and `log_likelihood`.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and all the data leave a state undetermined.

        Examples
        --------
        >>> import numpy as np
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(transition=1, transition_cov=1, initial="diffuse")
        >>> bridge = walk.smooth([0, np.nan, 3])
        >>> bridge.mean.round(3), bridge.variance
        (array([0. , 1.5, 3. ]), array([0. , 0.5, 0. ]))
        """
        done = _run(self._job(y, PREDICTED))
        lag = self._shaped(done.record.lag_covariance[:-1])
        return Smoothed(*self._moments(done), done.log_likelihood, lag)

    def log_likelihood(self, y: Data) -> float:
        """Return log p(y), in memory that does not grow with the number of steps.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.

        Returns
        -------
        float
            An entry that zero noise and the earlier data already fix adds nothing to it.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and all the data leave a state undetermined.

        Examples
        --------
        >>> import sparseggm as sg
        >>> noise = sg.StateSpaceModel(transition=0, transition_cov=1, initial="stationary")
        >>> round(noise.log_likelihood([0.0]), 4)
        -0.9189
        """
        return _run(self._job(y, NOTHING)).log_likelihood

    def forecast(self, y: Data, steps: int) -> Forecast:
        """Return the distribution of the states after the data, and of their observations.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.
        steps : int
            How far to look ahead. A parameter that varies in time must reach that far.

        Returns
        -------
        Forecast
            With what `filter` gives, for the future steps alone, and with `observation_mean` and
            `observation_variance`.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and all the data leave a state undetermined.

        Examples
        --------
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(
        ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
        >>> walk.forecast([5], 3).observation_variance
        array([3., 4., 5.])
        """
        steps, given = _count(steps, "steps"), self._parameters
        job = self._job(y, FILTERED)
        past = job.y
        memory.require(8 * steps * given.m * (given.d + 3), f"A forecast of {steps:,} steps")
        unseen = np.full((steps, given.m), np.nan)
        padded = given.data(np.vstack([past, unseen]))
        future = _run(job._replace(y=padded, first=len(past), is_forecast=True))
        C, R = given.sensors(len(past), steps)
        mean, covariance = future.record.mean, future.record.covariance
        signal = future.record.signal_variance
        signal = np.where(np.isnan(signal), np.maximum(np.vecdot(C @ covariance, C), 0), signal)
        return Forecast(
            *self._moments(future),
            future.log_likelihood,
            self._shaped(np.vecdot(C, mean[:, None])),
            self._shaped(signal + np.abs(R.diagonal(axis1=1, axis2=2))),
        )

    def simulate(self, steps: int, *, rng: Seed = None) -> tuple[Values, Values]:
        """Draw a path of the state from the prior, and its observations.

        Parameters
        ----------
        steps : int
            The length of the path.
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        states : numpy.ndarray
            Of shape (steps, d).
        y : numpy.ndarray
            Of shape (steps, m).

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse.

        Examples
        --------
        >>> import sparseggm as sg
        >>> ar = sg.StateSpaceModel(transition=0.9, transition_cov=1, initial="stationary")
        >>> states, y = ar.simulate(100, rng=0)
        >>> y.shape
        (100,)
        """
        steps, given = _count(steps, "steps"), self._parameters
        self._require_proper("simulate", "To draw paths given data, use sample(y).")
        given.require_steps(steps)
        memory.require(24 * steps * (given.d + given.m), f"Simulating {steps:,} steps")
        rng = np.random.default_rng(rng)
        states, y = np.zeros((steps, given.d)), np.zeros((steps, given.m))
        states[:1] = given.start.mean
        add_noise(states[:1], given.start.root[None], rng)
        add_noise(states[1:], given.system.noise_root, rng)
        propagate(given.system.transition, states)
        add_products(y, states, given.system.observation.mT)
        add_noise(y, given.sensor_roots, rng)
        return self._shaped(states), self._shaped(y)

    def sample(self, y: Data, size: int | None = None, *, rng: Seed = None) -> Values:
        """Draw whole paths of the state, given the data.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.
        size : int, optional
            How many. By default one, with no axis for it.
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        numpy.ndarray
            Of shape (size, steps, d), or (steps, d).

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and all the data leave a state undetermined.

        Examples
        --------
        >>> import numpy as np
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(transition=1, transition_cov=1, initial="diffuse")
        >>> walk.sample([0, np.nan, 3], 2, rng=0)[:, -1]
        array([3., 3.])
        """
        count, job = 1 if size is None else _count(size, "size"), self._job(y, PREDICTED)
        memory.require(
            8 * count * (len(job.y) + 2) * (self._parameters.d + 4),
            f"Drawing {count:,} paths",
            "Draw them in batches.",
        )
        paths = _sample(job, count, np.random.default_rng(rng))
        paths = paths[..., 0] if self._parameters.scalar else paths
        return paths[0] if size is None else paths

    def to_model(self, steps: int) -> GraphicalModel:
        """Return the states' prior as a block-tridiagonal model.

        Parameters
        ----------
        steps : int
            The length of the chain, at least 1.

        Returns
        -------
        GraphicalModel
            With a node (t, i) for state i at step t. A diffuse start makes it improper.

        Raises
        ------
        NotPositiveDefiniteError
            If the state noise, or the covariance of x[0], is singular.

        Examples
        --------
        >>> import sparseggm as sg
        >>> ar = sg.StateSpaceModel(transition=0.9, transition_cov=1, initial="stationary")
        >>> ar.to_model(3).is_separated((0, 0), (2, 0), given=(1, 0))
        True
        """
        from sparseggm.models.statespace import graphs

        return graphs.prior(self._parameters, _count(steps, "steps", least=1))

    def posterior(self, y: Data) -> GraphicalModel:
        """Return the states given the data, as a block-tridiagonal model.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.

        Returns
        -------
        GraphicalModel
            With a node (t, i) for state i at step t.

        Raises
        ------
        NotPositiveDefiniteError
            If either noise, or the covariance of x[0], is singular. The model's queries raise it
            too if the variances span more digits than a J can hold. `smooth` has neither limit.

        Examples
        --------
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(
        ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
        >>> round(walk.posterior([0, 3]).covariance((0, 0), (1, 0)), 3)
        0.333
        """
        from sparseggm.models.statespace import graphs

        return graphs.posterior(self._parameters, self._parameters.data(y))

    def to_dag(self, steps: int) -> GaussianDAG:
        """Return the states and their observations as a DAG.

        Parameters
        ----------
        steps : int
            The length of the chain, at least 1.

        Returns
        -------
        GaussianDAG
            With nodes ("x", t, i) and ("y", t, j). Correlated noise becomes arcs within a step.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse.

        Examples
        --------
        >>> import sparseggm as sg
        >>> ar = sg.StateSpaceModel(
        ...     transition=0.9, transition_cov=1, observation_cov=1, initial="stationary")
        >>> ar.to_dag(2).is_separated(("y", 0, 0), ("y", 1, 0), given=("x", 0, 0))
        True
        """
        from sparseggm.models.statespace import graphs

        self._require_proper("to_dag", "to_model accepts it.")
        return graphs.directed(self._parameters, _count(steps, "steps", least=1))

    def __repr__(self) -> str:
        given = self._parameters
        return f"<StateSpaceModel: state size {given.d}, observation size {given.m}>"

    def _job(self, y: Data, keep: int) -> Job:
        given = self._parameters
        values = given.data(y)
        return Job(
            given.system_for(y, values), given.start, values, keep, states=given.labels.states
        )

    def _moments(self, done: Pass) -> tuple[Values, Values, Values]:
        mean, covariance = done.record.mean, done.record.covariance
        variance = covariance.diagonal(axis1=1, axis2=2).copy()
        return self._shaped(mean), self._shaped(variance), self._shaped(covariance)

    def _shaped(self, series: Values) -> Values:
        """Drop the axes of length one if the transition was a scalar."""
        return series.ravel() if self._parameters.scalar and series.shape[1] == 1 else series

    def _require_proper(self, method: str, advice: str) -> None:
        if self._parameters.diffuse:
            raise NotPositiveDefiniteError(
                f"{method} needs a proper law for x[0], but the start is diffuse. "
                f"Pass a Gaussian as initial. {advice}"
            )


def _run(job: Job) -> Pass:
    with suppress(RoundOffError):
        return Pass(job).run()
    return noiseless.run(job)


def _sample(job: Job, size: int, rng: np.random.Generator) -> Values:
    with suppress(RoundOffError):
        return Pass(job).sample(size, rng)
    return noiseless.sample(job, size, rng)


def _count(value: int, name: str, *, least: int = 0) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}.")
    return operator.index(value)

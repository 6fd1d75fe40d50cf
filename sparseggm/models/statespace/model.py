"""The public state-space model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains.statespace import FILTERED, NOTHING, PREDICTED, Record, propagate
from sparseggm.labels.values import Data, shape_of
from sparseggm.linalg.arrays import Seed, Values, read_only
from sparseggm.linalg.scalars import Whole, whole
from sparseggm.models.statespace import batch, noiseless, sums
from sparseggm.models.statespace.draws import add_noise, add_products
from sparseggm.models.statespace.parameters import Parameters, offsets_of
from sparseggm.models.statespace.passes import Job
from sparseggm.models.statespace.results import Filtered, Forecast, Origin, Smoothed
from sparseggm.models.statespace.start import Initial
from sparseggm.models.statespace.stream import Stream, begin

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike
    from sparseggm.models.dag import GaussianDAG
    from sparseggm.models.graphical import GraphicalModel


class StateSpaceModel:
    """The hidden chain x[t+1] = A x[t] + c + B v[t], seen through y[t] = C x[t] + e + w[t].

    There are d states, r noises and m sensors. Both noises may be singular. A 3-D parameter varies
    in time: transition[t] leads from x[t] to x[t+1]. Labelled parameters are matched to one
    another, and the data's columns to the sensors' labels. `a + b` is the sum of two independent
    series, with a's states first.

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
    transition_offset, observation_offset : float or array_like, optional
        The known c and e, which are zero by default: a number, a vector, or a row for each step.
    initial : model, "stationary", "diffuse", or one of those words for each state
        The distribution of x[0]. A diffuse state is exactly flat, with density 1 [2]_. Stationary
        states must have stable, constant dynamics of their own. A model may be improper.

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
        transition_offset: MatrixLike | None = None,
        observation_offset: MatrixLike | None = None,
        initial: Initial,
    ) -> None:
        matrices = {
            "transition": transition,
            "observation": observation,
            "noise_gain": noise_gain,
            "transition_cov": transition_cov,
            "observation_cov": observation_cov,
            "transition_offset": transition_offset,
            "observation_offset": observation_offset,
        }
        self._parameters = Parameters(matrices, initial)

    @classmethod
    def _of(cls, given: Parameters) -> StateSpaceModel:
        model = cls.__new__(cls)
        model._parameters = given
        return model

    def __add__(self, other: StateSpaceModel) -> StateSpaceModel:
        """Return the sum of two independent series, whose results have `components`.

        Parameters
        ----------
        other : StateSpaceModel
            With the same sensors.

        Returns
        -------
        StateSpaceModel
            With this model's states, and then the other's.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.series.trend(1, 0.1) + sg.series.seasonal(12, 0.1)
        <StateSpaceModel: state size 13, observation size 1>
        """
        if not isinstance(other, StateSpaceModel):
            return NotImplemented
        return self._of(sums.add(self._parameters, other._parameters))

    def __radd__(self, other: Literal[0]) -> StateSpaceModel:
        """Let `sum` add a list of models."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def filter(self, y: Data) -> Filtered:
        """Return the distribution of each x[t] given the data up to and including y[t].

        After a diffuse start, a state has infinite variance until the data pin it down. Its mean
        is then one of many that fit equally well.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.
            Shape (N, steps, m) is N series, and gives every result a leading axis.

        Returns
        -------
        Filtered
            With `mean`, `variance`, `std` and `covariance` at each step, `log_likelihood`, and
            `innovation` and `innovation_variance`.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and a longer series would not determine some state either.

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
        job = self._job(y, FILTERED)
        origin, (record, log_likelihood) = self._origin(y, job), _run(job)
        innovations = map(origin.as_data, _innovations(job, record))
        return Filtered(*origin.moments(record), log_likelihood, *innovations)

    def smooth(self, y: Data) -> Smoothed:
        """Return the distribution of each x[t] given all the data.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.
            Shape (N, steps, m) is N series, and gives every result a leading axis.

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
        job = self._job(y, PREDICTED)
        origin, (record, log_likelihood) = self._origin(y, job), _run(job)
        lag = origin.shaped(record.lag_covariance[..., :-1, :, :])
        return Smoothed(*origin.moments(record), log_likelihood, lag)

    def log_likelihood(self, y: Data) -> float:
        """Return log p(y), in constant memory unless noiseless sensors amplify round-off.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.
            Shape (N, steps, m) is N series, and gives every result a leading axis.

        Returns
        -------
        float
            Or an array, for many series. An entry that zero noise and the earlier data already
            fix adds nothing to it.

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
        return _run(self._job(y, NOTHING))[1]

    def forecast(self, y: Data, steps: Whole) -> Forecast:
        """Return the distribution of the states after the data, and of their observations.

        Parameters
        ----------
        y : array_like
            The data, of shape (steps,) or (steps, m), with NaN or a mask for each missing entry.
            Shape (N, steps, m) is N series, and gives every result a leading axis.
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
        steps, given = whole(steps, "steps"), self._parameters
        job = self._job(y, FILTERED)
        many, past = job.y.shape[:-2], job.y.shape[-2]
        given.require_steps(past + steps)
        unseen = given.missing_steps(steps, many)
        padded = read_only(np.concatenate([job.y, unseen], axis=-2))
        origin = Origin.of(
            given, unseen, past, given.labels.index_after(y, steps), len(shape_of(y))
        )
        return Forecast._of(origin, *_run(job._replace(y=padded, first=past, is_forecast=True)))

    def start(self) -> Stream:
        """Begin a filter for data that arrive one step at a time.

        Returns
        -------
        Stream
            With the law of x[0]. Its `update` takes y[0], and returns the next `Stream`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> walk = sg.StateSpaceModel(
        ...     transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
        >>> print(walk.start().update(0.0).update(3.0).mean.round(6))
        2.0
        """
        return begin(self._parameters)

    def simulate(self, steps: Whole, *, rng: Seed = None) -> tuple[Values, Values]:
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
        steps, given = whole(steps, "steps"), self._parameters
        self._require_proper("simulate", "To draw paths given data, use sample(y).")
        given.require_steps(steps)
        memory.require(24 * steps * (given.d + given.m), f"Simulating {steps:,} steps")
        rng = np.random.default_rng(rng)
        states, y = np.zeros((steps, given.d)), np.zeros((steps, given.m))
        states[:1] = given.start.mean
        states[1:] = offsets_of(given.window(0, steps - 1))[0]
        y[:] = offsets_of(given.window(0, steps))[1]
        add_noise(states[:1], given.start.root[None], rng)
        add_noise(states[1:], given.system.noise_root, rng)
        propagate(given.system.transition, states)
        add_products(y, states, given.system.observation.mT)
        add_noise(y, given.sensor_roots, rng)
        origin = Origin(given, range(steps), None, False)
        return origin.shaped(states), origin.shaped(y)

    def sample(self, y: Data, size: Whole | None = None, *, rng: Seed = None) -> Values:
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
        count = 1 if size is None else whole(size, "size")
        job = self._job(y, PREDICTED, many=False)
        memory.require(
            8 * count * (len(job.y) + 2) * (self._parameters.d + 4),
            f"Drawing {count:,} paths",
            "Draw them in batches.",
        )
        paths = noiseless.sample(job, count, np.random.default_rng(rng))
        paths = paths[..., 0] if self._parameters.scalar else paths
        return paths[0] if size is None else paths

    def to_model(self, steps: Whole) -> GraphicalModel:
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

        return graphs.prior(self._parameters, whole(steps, "steps", least=1))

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

    def to_dag(self, steps: Whole) -> GaussianDAG:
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
        return graphs.directed(self._parameters, whole(steps, "steps", least=1))

    def __repr__(self) -> str:
        given = self._parameters
        return f"<StateSpaceModel: state size {given.d}, observation size {given.m}>"

    def _prediction_errors(self, y: Data) -> tuple[float, Values, Values]:
        """Return `filter`'s total log-likelihood, innovations and their variances, and no state."""
        job = self._job(y, FILTERED)._replace(keeps_states=False)
        record, log_likelihood = _run(job)
        return float(np.sum(log_likelihood)), *_innovations(job, record)

    def _job(self, y: Data, keep: int, *, many: bool = True) -> Job:
        given = self._parameters
        values = given.data(y, many=many)
        return Job(given, given.system_for(y, values), given.start, values, keep)

    def _origin(self, y: Data, job: Job) -> Origin:
        return Origin.of(job.given, job.y, 0, job.given.labels.index(y), len(shape_of(y)))

    def _require_proper(self, method: str, advice: str) -> None:
        if self._parameters.diffuse:
            raise NotPositiveDefiniteError(
                f"{method} needs a proper law for x[0], but the start is diffuse. "
                f"Pass a Gaussian as initial. {advice}"
            )


def _innovations(job: Job, record: Record) -> tuple[Values, Values]:
    """Turn a filter's forecasts into innovations and their variances, in place."""
    innovation, variance = record.forecasts.swapaxes(0, -3)
    np.subtract(job.y, innovation, out=innovation)
    variance[np.isnan(job.y)] = np.nan
    return innovation, variance


def _run(job: Job) -> tuple[Record, Any]:
    """Return the results, and the log-likelihood: a float, or an array for many series."""
    if job.y.ndim == 3:
        return batch.run(job)
    done = noiseless.run(job)
    return done.record, done.log_likelihood

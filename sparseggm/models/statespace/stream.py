"""The filter, one step at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np

from sparseggm.kernels.chains.statespace import FILTERED
from sparseggm.kernels.chains.stream import parts
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.scalars import Whole, whole
from sparseggm.models.statespace import noiseless, passes
from sparseggm.models.statespace.failures import refuse_undetermined
from sparseggm.models.statespace.labels import ROLES, SENSORS
from sparseggm.models.statespace.parameters import Parameters, scaled
from sparseggm.models.statespace.results import Forecast, Origin
from sparseggm.models.statespace.start import Start
from sparseggm.models.statespace.stepper import DiffusePhase, FilterState, Stepper

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike


class Changes(TypedDict, total=False):
    transition: MatrixLike
    transition_cov: MatrixLike
    noise_gain: MatrixLike
    observation: MatrixLike
    observation_cov: MatrixLike
    transition_offset: MatrixLike
    observation_offset: MatrixLike


class Stream:
    """The state given the data so far, as `StateSpaceModel.start` begins it.

    It is immutable, and its size does not grow with the data.

    Examples
    --------
    >>> import sparseggm as sg
    >>> state = (sg.series.trend(1) + sg.series.noise(1)).start()
    >>> for reading in 0.0, 3.0:
    ...     state = state.update(reading)
    >>> state.mean.round(6)
    array([2.])
    """

    __slots__ = "_pending", "_position", "_stepper", "_steps", "_supplied"

    def __init__(
        self,
        stepper: Stepper,
        position: FilterState,
        steps: int,
        pending: DiffusePhase | None = None,
        supplied: tuple[str, ...] = (),
    ) -> None:
        self._stepper, self._position, self._steps = stepper, position, steps
        self._pending = pending
        self._supplied = supplied  # the last step's keywords that lead to the next

    @property
    def mean(self) -> Values:
        """The latest state's mean, of shape (d,), or () if the transition is a scalar.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.series.trend(1).start().update(5.0).mean
        array([5.])
        """
        mean = self._filtered()[-1]
        return mean[0] if self._stepper.given.scalar else mean

    @property
    def covariance(self) -> Values:
        """Its covariance, which is infinite for states that the data have yet to determine.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.series.trend(1, 1).start().update(5.0).covariance
        array([[ 0.,  0.],
               [ 0., inf]])
        """
        covariance = self._filtered()[:-1]
        return covariance[0, 0] if self._stepper.given.scalar else covariance

    @property
    def variance(self) -> Values:
        """The diagonal of `covariance`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.series.trend(1, 1).start().update(5.0).variance
        array([ 0., inf])
        """
        covariance = self.covariance
        return covariance.diagonal().copy() if covariance.ndim else covariance

    @property
    def std(self) -> Values:
        """The square root of `variance`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> (sg.series.trend(1) + sg.series.noise(4)).start().update(5.0).std
        array([2.])
        """
        return np.sqrt(self.variance)

    @property
    def log_likelihood(self) -> float:
        """The log density of the data so far, as `filter` gives it.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.series.noise(1).start().update(0.0).log_likelihood, 4)
        -0.9189
        """
        _, diffuse, log_likelihood = self._position
        return math.inf if len(diffuse) and self._steps else log_likelihood

    def update(self, y: Data | None, **changes: Unpack[Changes]) -> Stream:
        """Return the state one step later, given that step's data.

        Parameters
        ----------
        y : float or array_like
            A reading for each sensor. NaN or None marks a missing one, or a whole missing step.
        **changes : float or array_like
            Any of the model's matrices and offsets, in place of its own for this step. As in the
            model, those of the transition lead from this step to the next.

        Returns
        -------
        Stream
            What `filter` would give at this step.

        Raises
        ------
        ValueError
            If a parameter that varies in time has run out, or zero noise rules out the data.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.series.trend(1).start().update(5.0, transition_offset=2).update(None).mean
        array([7.])
        """
        stepper, steps = self._stepper, self._steps
        given, y = stepper.given, stepper.reading(y)
        system, supplied = given.system, tuple(filter(_leads_on, changes))
        if changes or given.lengths:
            here = changes.keys() - supplied
            given.require_steps(steps + 1, supplied=here.union(self._supplied))
            system = stepper.system_at(steps, changes)  # type: ignore[arg-type]
        if self._pending is None:
            position, pending = stepper.advance(system, self._position, y, steps), None
        else:
            position, pending = stepper.advance_diffuse(system, self._pending, y, steps)
        return Stream(stepper, position, steps + 1, pending, supplied)

    def forecast(self, steps: Whole) -> Forecast:
        """Return the distribution of the next states, and of their observations.

        Parameters
        ----------
        steps : int
            How far to look ahead, under the model's own matrices and offsets.

        Returns
        -------
        Forecast
            What the model's `forecast` would give after the data so far.

        Raises
        ------
        NotPositiveDefiniteError
            If the start is diffuse, and the data so far leave a state undetermined.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.series.trend(1, 1).start().update(5.0).update(7.0).forecast(2).observation_mean
        array([[ 9.],
               [11.]])
        """
        given, steps = self._stepper.given, whole(steps, "steps")
        packed, diffuse, log_likelihood = self._position
        given.require_steps(self._steps + steps, supplied=self._supplied if steps < 2 else ())
        state, system = parts(packed, given.d)[0], given.window(self._steps, steps)
        start = Start(state[-1], state[:-1], diffuse[:, : given.d])
        unseen = given.missing_steps(steps)
        if len(diffuse):
            largest = self._pending and self._pending.largest
            refuse_undetermined(given, largest or scaled(system), diffuse)
        job = passes.Job(given, system, start, unseen, FILTERED, is_forecast=True)
        origin = Origin.of(given, unseen, self._steps, None, ndim=1)
        return Forecast._of(origin, noiseless.run(job).record, log_likelihood)

    def __repr__(self) -> str:
        return f"<Stream: {self._steps:,} steps, log-likelihood {self.log_likelihood:.10g}>"

    def _filtered(self) -> Values:
        return parts(self._position.packed, self._stepper.given.d)[1].copy()


def begin(given: Parameters) -> Stream:
    """Return the stream that has seen no data, whose law is that of x[0]."""
    (mean, root, flat, _), d = given.start, given.d
    packed = np.zeros((2 * d + 3) * d + given.m)
    state, filtered, *_ = parts(packed, d)
    state[:], diffuse = passes.packed(given.start)
    shared = flat.T @ flat
    filtered[:d], filtered[d] = np.where(shared, np.copysign(np.inf, shared), root.T @ root), mean
    position = FilterState(packed, diffuse, 0.0)
    pending = DiffusePhase(position, None) if len(flat) else None
    return Stream(Stepper(given), position, 0, pending)


def _leads_on(name: str) -> bool:
    """Say whether a keyword is part of the transition."""
    if name not in ROLES:
        raise TypeError(f"update takes the keywords {', '.join(ROLES)}, but not {name!r}.")
    return SENSORS not in ROLES[name]

"""The filter, one step at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

import numpy as np

from sparseggm.kernels.chains import square_root, stream
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import FILTERED, NO_STEPS, System
from sparseggm.labels.arrays import node_columns
from sparseggm.labels.values import Data, as_floats
from sparseggm.linalg.arrays import Mask, Values, read_only
from sparseggm.models.statespace import noiseless, passes
from sparseggm.models.statespace.labels import ROLES, SENSORS, ChainLabels
from sparseggm.models.statespace.parameters import Parameters, count_of, scaled
from sparseggm.models.statespace.passes import Job
from sparseggm.models.statespace.results import Forecast, Origin
from sparseggm.models.statespace.start import Start

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike

# A weight in C that varies may yet grow this much, so its coefficient is not collapsed in haste.
UNFORESEEN = 1e30


class Changes(TypedDict, total=False):
    transition: MatrixLike
    transition_cov: MatrixLike
    noise_gain: MatrixLike
    observation: MatrixLike
    observation_cov: MatrixLike
    transition_offset: MatrixLike
    observation_offset: MatrixLike


class Position(NamedTuple):
    """Where the square-root form stands after a step."""

    packed: Values  # see `kernels.chains.stream.parts`
    diffuse: Values
    log_likelihood: float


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
        stepper: _Stepper,
        position: Position,
        steps: int,
        pending: tuple[Position, System | None] | None = None,
        supplied: tuple[str, ...] = (),
    ) -> None:
        self._stepper, self._position, self._steps = stepper, position, steps
        # In the diffuse phase: the position that waits for better data, and the largest matrices.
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
        y = stepper.reading(y)
        if not (changes or self._pending or stepper.given.lengths):
            return Stream(stepper, stepper.advance(self._position, y, steps), steps + 1)
        given, supplied = stepper.given, tuple(name for name in changes if _leads_on(name))
        here = [name for name in changes if name not in supplied]
        given.require_steps(steps + 1, supplied=(*self._supplied, *here))
        system = _system_at(given, steps, changes)
        if self._pending is None:
            position = _Stepper(given, system).advance(self._position, y, steps)
            return Stream(stepper, position, steps + 1, None, supplied)
        waiting, before = self._pending
        largest, final = _scales(before, system, np.isnan(y).reshape(-1, 1))
        scales = largest.scales
        own = _Stepper(given, system._replace(scales=np.vstack([scales, scales, final])))
        last = _Stepper(given, system._replace(scales=scales), is_last=True)
        position, waiting = last.advance(waiting, y, steps), own.advance(waiting, y, steps)
        if not len(waiting.diffuse):
            return Stream(stepper, waiting, steps + 1, None, supplied)
        return Stream(stepper, position, steps + 1, (waiting, largest), supplied)

    def forecast(self, steps: int) -> Forecast:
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
        given, steps = self._stepper.given, count_of(steps, "steps")
        packed, diffuse, log_likelihood = self._position
        given.require_steps(self._steps + steps, supplied=self._supplied if steps < 2 else ())
        state, system = stream.parts(packed, given.d)[0], given.window(self._steps, steps)
        start = Start(state[-1], state[:-1], diffuse[:, : given.d])
        unseen = given.unseen(steps)
        job = Job(given, system, start, unseen, FILTERED, is_forecast=True)
        if len(diffuse):
            largest = self._pending and self._pending[1]
            passes.refuse_undetermined(job._replace(system=largest or scaled(system)), diffuse)
        future = range(self._steps, self._steps + steps)
        origin = Origin(given, future, None, given.m == 1, y=unseen if given.is_sum else None)
        return Forecast._of(origin, noiseless.run(job).record, log_likelihood)

    def __repr__(self) -> str:
        return f"<Stream: {self._steps:,} steps, log-likelihood {self.log_likelihood:.10g}>"

    def _filtered(self) -> Values:
        return stream.parts(self._position.packed, self._stepper.given.d)[1].copy()


def begin(given: Parameters) -> Stream:
    """Return the stream that has seen no data, whose law is that of x[0]."""
    (mean, root, flat, _), d = given.start, given.d
    packed = np.zeros((2 * d + 3) * d + given.m)
    state, filtered, *_ = stream.parts(packed, d)
    state[:], diffuse = passes.packed(given.start)
    shared = flat.T @ flat
    filtered[:d], filtered[d] = np.where(shared, np.copysign(np.inf, shared), root.T @ root), mean
    position = Position(packed, diffuse, 0.0)
    pending = (position, None) if len(flat) else None
    return Stream(_Stepper(given, given.system), position, 0, pending)


class _Stepper:
    """Takes a system through one step. Each call borrows a workspace, so threads may share this."""

    def __init__(self, given: Parameters, system: System, is_last: bool = False) -> None:
        self.given, self._system, self._is_last = given, system, is_last
        self._spare: list[tuple] = []

    def __reduce__(self) -> tuple[type, tuple]:
        return _Stepper, (self.given, self._system, self._is_last)

    def reading(self, y: Data | None) -> Values | float:
        """Return one step's data, in the order of the sensors."""
        m = self.given.m
        if type(y) is np.ndarray and y.shape == (m,) and y.dtype == np.float64:
            return y
        if isinstance(y, float) and m == 1:
            return y
        sensors = self.given.labels.sensors
        values = (
            as_floats(y, "y") if y is None or sensors is None else node_columns(y, sensors, "y")
        )
        if values.shape != (m,) and (values.ndim or not (m == 1 or np.isnan(values))):
            raise ValueError(
                f"y must have shape ({m},), an entry for each row of observation, but has shape "
                f"{values.shape}. update takes one step."
            )
        return values

    def advance(self, position: Position, y: Values | float, step: int) -> Position:
        try:
            workspace = self._spare.pop()
        except IndexError:
            workspace = self._workspace()
        packed, diffuse, log_likelihood = position
        packed, diffuse = packed.copy(), diffuse.copy() if len(diffuse) else diffuse
        workspace[-2][1] = y
        status, k, gain = stream.update(packed, diffuse, *workspace)
        if status != square_root.DONE:
            self._fail(status, step, workspace[-2][1], diffuse[:k])
        self._spare.append(workspace)
        return Position(packed, diffuse[:k] if len(diffuse) else diffuse, log_likelihood + gain)

    def _workspace(self) -> tuple:
        system, window = self._system, np.zeros((2 if self._is_last else 3, self.given.m))
        seen, noise, *others = Sensors.empty(system)
        work = square_root.workspace(system, len(self.given.start.diffuse))
        view = read_only(window.view())
        return tuple(system), (seen, *others), tuple(noise), work, NO_STEPS, window, view

    def _fail(self, status: int, step: int, y: Values, diffuse: Values) -> None:
        passes.refuse_infinite(y)
        if status == square_root.DOUBTFUL:
            raise ValueError(
                f"At step {step}, y = {y} is impossible under zero noise, or round-off has grown "
                "too large to tell. Give observation_cov some variance, or use filter, which can "
                "go back over the data."
            )
        job = Job(self.given, self._system, self.given.start, y, FILTERED)
        passes.fail(job, status, step, diffuse)


def _leads_on(name: str) -> bool:
    """Say whether a keyword is part of the transition."""
    if name not in ROLES:
        raise TypeError(f"update takes the keywords {', '.join(ROLES)}, but not {name!r}.")
    return SENSORS not in ROLES[name]


def _system_at(given: Parameters, step: int, changes: Mapping[str, MatrixLike]) -> System:
    if not changes:
        return given.window(step, 1)
    matrices = {name: given.at_step(name, step) for name in ROLES} | dict(changes)
    labels = ChainLabels(given.matrices, given.labels.known)
    changed = Parameters(matrices, given.start, labels)
    if (changed.d, changed.m) != (given.d, given.m) or set(changed.lengths.values()) - {1}:
        raise ValueError(
            f"update takes one step's matrices and offsets, for {given.d} states and "
            f"{given.m} sensors. Check the shape of {' and '.join(changes)}."
        )
    return changed.system


def _scales(before: System | None, system: System, missing: Mask) -> tuple[System, Values]:
    """Return each matrix's largest entries so far, with their scales; and the final scales."""
    noise = np.abs(system.noise_root).max(axis=1, keepdims=True, initial=0)
    matrices = [system.transition, noise, np.where(missing, 0, system.observation)]
    matrices.append(system.observation_cov)
    varies = np.ones(noise.shape[2], bool)
    if before is not None:
        varies = ((system.observation != before.observation) & ~missing).any(axis=(0, 1))
        pairs = zip(matrices, before[:4], strict=True)
        matrices = [np.where(abs(a) > abs(b), a, b) for a, b in pairs]
    A, G, C, R = matrices
    largest = scaled(System(A, G, C, R, False, False))
    final = largest.scales.copy()
    final[:, varies.nonzero()[0]] *= UNFORESEEN
    return largest, final

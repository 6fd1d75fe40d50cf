"""Run the recursion over a series, choosing its form.

The square-root form covers every model. The covariance form is several times quicker, but
needs a proper state and noisy sensors, and gives up where it would lose digits. So the square-root
form takes the head of the series, as short as will do, and the covariance form the rest.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains import square_root, square_root_backward
from sparseggm.kernels.chains.diffuse import packed_width
from sparseggm.kernels.chains.junction import longer_head
from sparseggm.kernels.chains.panels import new_panels
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import (
    FILTERED,
    NO_RECORD,
    NOTHING,
    PREDICTED,
    Record,
    System,
)
from sparseggm.kernels.support.pages import map_pages
from sparseggm.linalg.arrays import Values, read_only
from sparseggm.models.statespace.draws import standard_normal
from sparseggm.models.statespace.failures import fail, refuse_infinite, refuse_undetermined
from sparseggm.models.statespace.parameters import Parameters, scaled
from sparseggm.models.statespace.start import Start
from sparseggm.models.statespace.tail import Tail, finish, is_worth_sharing

# Below this many steps times (d + 2)², a second form costs more to set up than it saves.
SHORT_SERIES = 4000
# The history of a diffuse start begins with room for this many entries, and then doubles.
FIRST_HISTORY = 2**14
# A start that this many complete steps leave diffuse is taken to stay so.
HORIZON = 2**14

_NOTHING = np.zeros((0, 0))


class Job(NamedTuple):
    """A model and its data. `keep` says what to record, for the steps from `first` on."""

    given: Parameters
    system: System
    start: Start
    y: Values
    keep: int
    first: int = 0
    is_forecast: bool = False
    keeps_states: bool = True  # or else a filter records only its forecasts of y

    @property
    def may_stay_diffuse(self) -> bool:
        """Whether this is a filter, whose answers so far need no later data."""
        return self.keep == FILTERED and not self.is_forecast

    def about_zero(self) -> Job:
        """Return the job whose data and means are all zero, which has the same covariances."""
        start = self.start._replace(mean=np.zeros_like(self.start.mean))
        system = self.system._replace(transition_offset=_NOTHING, observation_offset=_NOTHING)
        return self._replace(system=system, start=start, y=read_only(self.y * 0))


class Pass:
    """One pass over a job's data. One that is `logged` leaves round-off for its caller to judge."""

    def __init__(self, job: Job, *, logged: bool = False) -> None:
        self.job, self.system, self.y, self.keep = job, job.system, job.y, job.keep
        k, self.d = job.start.diffuse.shape
        self.record = new_record(job)
        if job.keep != NOTHING and is_worth_sharing(self.record):
            for results in (self.record.covariance, self.record.lag_covariance):
                threads.submit(map_pages, results.ravel())
        if logged:
            self.record = self.record._replace(innovations=np.zeros((2, *job.y.shape)))
        self.sensors, self.work = Sensors.empty(job.system), square_root.workspace(job.system, k)
        # How far the square-root form has come, and with what.
        self.head, (self.state, self.diffuse) = 0, packed(job.start)
        self.history = _NOTHING  # `diffuse` at each step so far, for the backward pass
        self.log_likelihood = 0.0
        self.tail: Tail | None = None

    def run(self) -> Pass:
        """Filter the whole series, and smooth it if the predictions are being kept."""
        steps, system = len(self.y), self.system
        if system.noiseless or system.regularisation or steps * (self.d + 2) ** 2 <= SHORT_SERIES:
            self._extend_head(steps)
        while self.head < steps and self.tail is None:
            outcome = self.head if len(self.diffuse) else self._try_tail()
            if isinstance(outcome, Tail):
                self.tail = outcome
                self.log_likelihood += outcome.log_likelihood
            else:
                self._extend_head(longer_head(outcome, self.d, steps))
        if self.keep == PREDICTED and self.head:
            posterior = _standard_law(self.d) if self.tail is None else self.tail.posterior
            square_root_backward.smooth_backward(
                system, self.y, self.head, self.state, posterior,
                self.record, self.history, self.sensors, self.work,
            )  # fmt: skip
        return self

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` paths given the data, in place of `run`."""
        self._extend_head(len(self.y))
        d, k = self.d, len(self.job.start.diffuse)
        draws = standard_normal((size, len(self.y), d), rng)
        coefficients = new_panels(1, size, d + k)[0]
        coefficients[:size, :d] = standard_normal((size, d), rng)
        square_root_backward.sample_backward(
            self.system, self.y, coefficients, draws, standard_normal((size, k), rng),
            self.record, self.history, self.sensors, self.work,
        )  # fmt: skip
        return draws

    def _try_tail(self) -> Tail | int:
        return finish(
            self.system, self.y, self.head, self.state, self.keep, self.record, self.sensors
        )

    def _extend_head(self, stop: int) -> None:
        stop = min(stop, len(self.y))
        while self.head < stop:
            if self.keep == PREDICTED and len(self.diffuse):
                steps = min(stop - self.head, max(self.head, FIRST_HISTORY // self.diffuse.size, 8))
                size = 16 * (steps * self.diffuse.size + self.history.size)
                memory.require(size, "Smoothing from a start that stays diffuse so long")
                room = np.empty((steps * len(self.diffuse), self.diffuse.shape[1]))
                resumed, used = self.head > 0, self._filter(self.head + steps, room)
                self.history = np.vstack([self.history, room[:used]]) if resumed else room[:used]
            else:
                self._filter(stop, _NOTHING)
        if len(self.diffuse) and stop == len(self.y):
            if not self.job.may_stay_diffuse:
                refuse_undetermined(self.job.given, self.system, self.diffuse)
            if stop > 2 * self.d:  # or else it is plainly too short to tell
                require_observable(self.job, max(stop, HORIZON))
            self.log_likelihood = math.inf if stop else 0.0

    def _filter(self, stop: int, history: Values) -> int:
        """Take the square-root form up to `stop`. Return how many rows of `history` it filled."""
        status, step, k, used, log_likelihood = square_root.filter_forward(
            self.system, self.y, self.head, stop, self.state, self.diffuse,
            self.keep, self.record, history, self.sensors, self.work,
        )  # fmt: skip
        self.head, self.diffuse = stop, self.diffuse[:k]
        self.log_likelihood += log_likelihood
        if status != square_root.DONE:
            refuse_infinite(self.y)
            fail(self.job.given, self.system, status, step, self.diffuse)
        # Round-off grows unchecked where there is no noisy datum.
        is_late = step >= self.d and not k
        if is_late and (self.system.noiseless or math.isnan(self.y[: step + 1].sum())):
            require_observable(self.job, step + 1)
        return used


@lru_cache(1)
def _standard_law(d: int) -> Values:
    """Return a standard normal's factor and mean, which no kernel writes to."""
    return np.eye(d + 1, d)


def packed(start: Start) -> tuple[Values, Values]:
    """Return the state and the diffuse directions, as the square-root form takes them."""
    k, d = start.diffuse.shape
    diffuse = np.zeros((k, packed_width(d)))
    diffuse[:, :d] = start.diffuse
    return np.concatenate([start.root, start.mean[None]]), diffuse


def require_observable(job: Job, steps: int) -> None:
    """With constant matrices, refuse a start that so many complete, noisy steps leave diffuse.

    If other data have determined it, only round-off has.
    """
    system, (_, m, d) = job.system, job.system.observation.shape
    if job.given.lengths.keys() & {"transition", "observation"} or system.regularisation:
        return
    system = scaled(system)
    noise = np.diag(np.where(system.scales[0, -m:], system.scales[0, -m:] ** 2, 1))
    system = system._replace(observation_cov=noise[None], correlated=False, noiseless=False)
    length = min(2 * d, steps)
    while True:
        zeros = read_only(np.zeros((length, m)))
        try:
            return Pass(Job(job.given, system, job.start, zeros, NOTHING))._extend_head(length)
        except NotPositiveDefiniteError:
            if length >= steps:
                raise
            length *= 4


def new_record(job: Job) -> Record:
    """Allocate a job's results. If it has many series, every array has an axis for those."""
    *many, steps, m = job.y.shape
    steps, d = steps - job.first, len(job.start.mean)
    blank = NO_RECORD
    if many:
        blank = Record(*(np.empty((*many, *part.shape), part.dtype) for part in blank))
    if job.keep == NOTHING:
        return blank
    kept = steps * job.keeps_states
    each = d * d + 2 * d + (0 if job.keep == FILTERED else d * d + 1)
    size = math.prod(many) * (kept * each + 4 * m * steps * (job.keep == FILTERED))
    what = f"Keeping the results of {math.prod(many) * steps:,} steps of {d} states"
    memory.require(8 * size, what, "log_likelihood keeps none.")
    mean, covariance = np.empty((*many, kept, d)), np.empty((*many, kept, d, d))
    if job.keep == FILTERED:
        forecasts = np.empty((*many, 2, steps, m))
        return blank._replace(mean=mean, covariance=covariance, forecasts=forecasts)
    marks, lag = np.empty((2, *many, steps), np.int32), np.empty(covariance.shape)
    return Record(mean, covariance, lag, marks[0], marks[1], blank.innovations, blank.forecasts)

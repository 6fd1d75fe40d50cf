"""Run the recursion over a series, choosing its form.

The square-root form covers every model. The covariance form is several times quicker, but
needs a proper state and noisy sensors, and gives up where it would lose digits. So the square-root
form takes the head of the series, as short as will do, and the covariance form the rest.
"""

from __future__ import annotations

import math
from typing import NamedTuple, NoReturn

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains import square_root, square_root_backward
from sparseggm.kernels.chains.diffuse import packed_width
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
from sparseggm.labels import Labels
from sparseggm.linalg.arrays import Values, read_only
from sparseggm.models.statespace.draws import standard_normal
from sparseggm.models.statespace.parameters import Start
from sparseggm.models.statespace.tail import Tail, finish, is_worth_sharing

# Below this many steps times (d + 2)², a second form costs more to set up than it saves.
SHORT_SERIES = 4000
# The history of a diffuse start begins with room for this many entries, and then doubles.
FIRST_HISTORY = 2**14

_NO_HISTORY = np.zeros((0, 0))


class RoundOffError(ArithmeticError):
    """Round-off may matter under noiseless sensors, so the series needs `statespace.noiseless`."""


class Job(NamedTuple):
    """A model and its data. `keep` says what to record, for the steps from `first` on."""

    system: System
    start: Start
    y: Values
    keep: int
    first: int = 0
    is_forecast: bool = False
    states: Labels | None = None  # for messages

    def about_zero(self) -> Job:
        """Return the job whose data and means are all zero, which has the same covariances."""
        start = self.start._replace(mean=np.zeros_like(self.start.mean))
        return self._replace(start=start, y=read_only(self.y * 0))


class Pass:
    """One pass over a job's data. One that is `logged` leaves round-off for its caller to judge."""

    def __init__(self, job: Job, *, logged: bool = False) -> None:
        self.job, self.system, self.y, self.keep = job, job.system, job.y, job.keep
        k, self.d = job.start.diffuse.shape
        self.record = _new_record(len(job.y) - job.first, self.d, job.keep)
        if job.keep != NOTHING and is_worth_sharing(self.record):
            for results in (self.record.covariance, self.record.lag_covariance):
                threads.submit(map_pages, results.ravel())
        if job.is_forecast:  # the covariance form leaves its steps NaN
            unknown = np.full(job.y[job.first :].shape, np.nan)
            self.record = self.record._replace(signal_variance=unknown)
        if logged:
            self.record = self.record._replace(innovations=np.zeros((2, *job.y.shape)))
        self.sensors, self.work = Sensors.empty(job.system), square_root.workspace(job.system, k)
        # How far the square-root form has come, and with what.
        self.head, self.state = 0, np.concatenate([job.start.root, job.start.mean[None]])
        self.diffuse = np.zeros((k, packed_width(self.d)))
        self.diffuse[:, : self.d] = job.start.diffuse
        self.history = _NO_HISTORY  # `diffuse` at each step so far, for the backward pass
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
            else:  # doubling bounds the work that is thrown away
                self._extend_head(2 * outcome + self.d + 1 if 4 * outcome < steps else steps)
        if self.keep == PREDICTED and self.head:
            posterior = np.eye(self.d + 1, self.d) if self.tail is None else self.tail.posterior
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
                self._filter(stop, _NO_HISTORY)
        if len(self.diffuse) and stop == len(self.y):
            self._refuse_undetermined()

    def _filter(self, stop: int, history: Values) -> int:
        """Take the square-root form up to `stop`. Return how many rows of `history` it filled."""
        status, step, k, used, log_likelihood = square_root.filter_forward(
            self.system, self.y, self.head, stop, self.state, self.diffuse,
            self.keep, self.record, history, self.sensors, self.work,
        )  # fmt: skip
        self.head, self.diffuse = stop, self.diffuse[:k]
        self.log_likelihood += log_likelihood
        if status != square_root.DONE:
            self._fail(status, step)
        if step >= self.d and not k:
            self._require_observable(step + 1)
        return used

    def _require_observable(self, steps: int) -> None:
        """Refuse a diffuse start that only round-off has determined, in this many steps.

        Round-off grows unchecked where there is no noisy datum. With constant matrices, complete
        and noisy data must determine at least as much.
        """
        system, m = self.system, self.y.shape[1]
        if len(system.transition) + len(system.observation) > 2 or system.regularisation:
            return
        if not system.noiseless and not math.isnan(self.y[:steps].sum()):
            return
        noise = np.diag(np.where(system.scales[0, -m:], system.scales[0, -m:] ** 2, 1))
        system = system._replace(observation_cov=noise[None], correlated=False, noiseless=False)
        length = min(2 * self.d, steps)
        while True:
            zeros = read_only(np.zeros((length, m)))
            complete = Job(system, self.job.start, zeros, NOTHING, states=self.job.states)
            try:
                return Pass(complete)._extend_head(length)
            except NotPositiveDefiniteError:
                if length >= steps:
                    raise
                length *= 4

    def _fail(self, status: int, step: int) -> NoReturn:
        refuse_infinite(self.y)
        if status == square_root.UNDETERMINED:
            self._refuse_undetermined()
        if status == square_root.DOUBTFUL:
            raise RoundOffError
        if status == square_root.OVERSHOT:
            raise OverflowError(
                f"Over the gap before step {step} the prediction grows so far beyond the noise "
                "that correcting it would leave only round-off. Is the transition explosive? "
                "Take the data on each side of the gap as a series of their own."
            )
        raise OverflowError(
            f"By step {step} the state or the log-likelihood has outgrown floating point. "
            "Is the transition explosive, or are the data on another scale?"
        )

    def _refuse_undetermined(self) -> NoReturn:
        directions = np.abs(self.diffuse[:, : self.d])
        if not directions.any(axis=1).all():
            raise NotPositiveDefiniteError(
                "The data never pin down the diffuse start: the transition forgets a part of it "
                "before any observation sees it. Pass a Gaussian as initial."
            )
        scales = self.system.scales[-1, : self.d]
        unseen = directions.any(axis=0) & (scales == 0)
        index = int((unseen if unseen.any() else directions[0] * scales).argmax())
        state = index if self.job.states is None else repr(self.job.states[index])
        raise NotPositiveDefiniteError(
            f"The data never pin down the diffuse start: state {state} still has infinite variance "
            "at the end. Observe more, drop a state that the others duplicate, or pass a Gaussian "
            "as initial."
        )


def refuse_infinite(y: Values) -> None:
    if len(where := np.argwhere(np.isinf(y))):
        t, j = where[0]
        raise ValueError(
            f"y[{t}, {j}] is {y[t, j]}. Data must be finite; NaN marks a missing entry."
        )


def _new_record(steps: int, d: int, keep: int) -> Record:
    if keep == NOTHING:
        return NO_RECORD
    matrices = 1 if keep == FILTERED else 2
    memory.require(
        8 * steps * (matrices * d * d + 2 * d + 1),
        f"Keeping {steps:,} covariances of {d} states",
        "log_likelihood keeps none.",
    )
    mean, covariance = np.empty((steps, d)), np.empty((steps, d, d))
    if keep == FILTERED:
        return NO_RECORD._replace(mean=mean, covariance=covariance)
    computed_at, diffuse = np.empty((2, steps), np.int32)
    lag = np.empty((steps, d, d))
    return Record(mean, covariance, lag, computed_at, diffuse, *NO_RECORD[-2:])

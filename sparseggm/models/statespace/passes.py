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
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.tail import Tail, finish, is_worth_sharing

# Below this many steps times (d + 2)², a second form costs more to set up than it saves.
SHORT_SERIES = 4000


class RoundOffError(ArithmeticError):
    """Round-off may matter under noiseless sensors, so the series needs `statespace.noiseless`."""


class Job(NamedTuple):
    """A model and its data. `keep` says what to record, for the steps from `first` on."""

    system: System
    start: Values  # d sources of x[0], then its mean
    diffuse: bool
    y: Values
    keep: int
    first: int = 0

    def about_zero(self) -> Job:
        """Return the job whose data and means are all zero, which has the same covariances."""
        start, zeros = self.start.copy(), self.y * 0
        start[-1], zeros.flags.writeable = 0, False
        return self._replace(start=start, y=zeros)


class Pass:
    """One pass over a job's data. One that is `logged` leaves round-off for its caller to judge."""

    def __init__(self, job: Job, *, logged: bool = False) -> None:
        self.job, self.system, self.y, self.keep = job, job.system, job.y, job.keep
        self.d = len(job.start) - 1
        self.record = _new_record(len(job.y) - job.first, self.d, job.keep)
        if job.keep != NOTHING and is_worth_sharing(self.record):
            for results in (self.record.covariance, self.record.lag_covariance):
                threads.submit(map_pages, results.ravel())
        if logged:
            self.record = self.record._replace(innovations=np.zeros((2, *job.y.shape)))
        self.sensors, self.work = Sensors.empty(job.system), square_root.workspace(job.system)
        # How far the square-root form has come, and with what.
        self.head, self.state, self.flats = 0, job.start.copy(), self.d * job.diffuse
        self.log_likelihood = 0.0
        self.tail: Tail | None = None

    def run(self) -> Pass:
        """Filter the whole series, and smooth it if the predictions are being kept."""
        steps = len(self.y)
        if self.system.noiseless or self.system.blur or steps * (self.d + 2) ** 2 <= SHORT_SERIES:
            self._extend_head(steps)
        while self.head < steps and self.tail is None:
            outcome = self.head if self.flats else self._try_tail()
            if isinstance(outcome, Tail):
                self.tail = outcome
                self.log_likelihood += outcome.log_likelihood
            else:  # doubling bounds the work that is thrown away
                self._extend_head(2 * outcome + self.d + 1 if 4 * outcome < steps else steps)
        if self.keep == PREDICTED and self.head:
            sources = np.eye(self.d + 1, self.d) if self.tail is None else self.tail.sources
            square_root_backward.smooth_backward(
                self.system, self.y, self.head, self.state, sources,
                self.record, self.sensors, self.work,
            )  # fmt: skip
        return self

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` paths given the data, in place of `run`."""
        self._extend_head(len(self.y))
        draws = rng.standard_normal((size, len(self.y), self.d))
        sources = new_panels(1, size, self.d)[0]
        sources[:size, : self.d] = rng.standard_normal((size, self.d))
        square_root_backward.sample_backward(
            self.system, self.y, sources, draws, self.record, self.sensors, self.work
        )
        return draws

    def _try_tail(self) -> Tail | int:
        return finish(
            self.system, self.y, self.head, self.state, self.keep, self.record, self.sensors
        )

    def _extend_head(self, stop: int) -> None:
        stop = min(stop, len(self.y))
        status, step, self.flats, log_likelihood = square_root.filter_forward(
            self.system, self.y, self.head, stop, self.state, self.flats,
            self.keep, self.record, self.sensors, self.work,
        )  # fmt: skip
        self.head = stop
        self.log_likelihood += log_likelihood
        if status != square_root.DONE or not math.isfinite(self.state.sum()):
            self._fail(status, step if status else stop - 1)
        if self.flats and stop == len(self.y):
            _refuse_diffuse(self.state[0])
        if step >= self.d and not self.flats:
            self._require_observable()

    def _require_observable(self) -> None:
        """Refuse a diffuse start that only round-off, grown over many steps, has pinned down.

        With constant matrices, d complete steps reveal all that any data can (Cayley-Hamilton).
        """
        is_constant = len(self.system.transition) == len(self.system.observation) == 1
        if is_constant and not self.system.blur:
            complete = np.zeros((self.d, self.y.shape[1]))
            job = Job(self.system, np.eye(self.d + 1, self.d), True, complete, NOTHING)
            Pass(job.about_zero(), logged=True)._extend_head(self.d)

    def _fail(self, status: int, step: int) -> NoReturn:
        refuse_infinite(self.y)
        if status == square_root.FORGOTTEN:
            raise NotPositiveDefiniteError(
                f"The data never pin down the diffuse start: by step {step + 1} the transition has "
                "forgotten a part of it that no observation saw. Pass a Gaussian as initial."
            )
        if status == square_root.DOUBTFUL:
            raise RoundOffError
        raise OverflowError(
            f"By step {step} the state or the log-likelihood is beyond the range of floating "
            "point. Is the transition explosive, or are the data on another scale?"
        )


def refuse_infinite(y: Values) -> None:
    if len(where := np.argwhere(np.isinf(y))):
        t, j = where[0]
        raise ValueError(
            f"y[{t}, {j}] is {y[t, j]}. Data must be finite; NaN marks a missing entry."
        )


def _refuse_diffuse(flat: Values) -> NoReturn:
    raise NotPositiveDefiniteError(
        f"The data never pin down the diffuse start: state {np.abs(flat).argmax()} still has "
        "infinite variance at the end. Observe more, or pass a Gaussian as initial."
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
    source, flats = np.empty((2, steps), np.int32)
    return Record(mean, covariance, np.empty((steps, d, d)), source, flats, NO_RECORD.innovations)

"""Many series under one model, shared among the threads."""

from __future__ import annotations

import numpy as np

from sparseggm import threads
from sparseggm.kernels.chains import kalman, square_root
from sparseggm.kernels.chains.batch import Workspace, record_of, run_series
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import PREDICTED, Record
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace import noiseless, passes
from sparseggm.models.statespace.parameters import room_for_scales, scaled
from sparseggm.models.statespace.passes import Job

# Above this many steps times (d + 2)², a series repays Python's share of a pass of its own.
LONG_SERIES = 100_000


def run(job: Job) -> tuple[Record, Values]:
    """Return the results and the log-likelihood of each series."""
    batch, (count, steps, m) = _Batch(job), job.y.shape
    threads.over_ranges(batch.run, count, work=count * steps * (job.given.d + m + 4) ** 2)
    if len(late := batch.last_diffuse[batch.last_diffuse >= job.given.d]):
        passes.require_observable(job, int(late.min()) + 1)
    return batch.records, batch.log_likelihoods


class _Batch:
    def __init__(self, job: Job) -> None:
        self.job, self.records = job, passes.new_record(job)
        self.log_likelihoods = np.empty(len(job.y))
        self.last_diffuse = np.full(len(job.y), -1, np.int32)  # the last step that began diffuse

    def run(self, first: int, stop: int) -> None:
        """Leave short series to one kernel. Others, and those that it gives up, go one by one."""
        cost = self.job.y.shape[1] * (self.job.given.d + 2) ** 2
        while first < stop:
            if 0 < cost <= LONG_SERIES:
                first = self._together(first, stop)
            if first < stop:
                self._alone(first)
            first += 1

    def _together(self, first: int, stop: int) -> int:
        job, system, steps = self.job, self.job.system, self.job.y.shape[1]
        state, diffuse = start = passes.packed(job.start)
        (k, width), d, kept = diffuse.shape, job.given.d, steps * (job.keep == PREDICTED)
        scales, scaling = room_for_scales(system, steps)
        if job.given.scales_vary:
            system = system._replace(scales=scales)
        work = Workspace(
            Sensors.empty(system),
            scaling if job.given.scales_vary else scaling[:0],
            state.copy(),
            diffuse.copy(),
            np.empty((kept * k, width)),
            square_root.workspace(system, k),
            np.empty_like(state),
            np.empty_like(state),
            np.empty((kept, d, d)),
            np.empty(kept, np.bool_),
            kalman.workspace(system),
        )
        results = self.records, self.log_likelihoods, self.last_diffuse
        return run_series(system, job.y, first, stop, start, job.keep, *results, work)

    def _alone(self, i: int) -> None:
        threads.checkpoint()
        job, y = self.job, self.job.y[i]
        system = scaled(job.system, y) if job.given.scales_vary else job.system
        try:
            done = noiseless.run(job._replace(system=system, y=y))
        except (ValueError, OverflowError) as error:
            raise type(error)(f"In series {i}: {error}") from None
        self.log_likelihoods[i], self.last_diffuse[i] = done.log_likelihood, -1
        results = record_of(self.records, i)
        for name in "mean", "covariance", "lag_covariance", "forecasts":
            np.copyto(getattr(results, name), getattr(done.record, name))

"""The rest of a series in covariance form, with other threads taking what is not sequential."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.chains import kalman
from sparseggm.kernels.chains.junction import close_tail, open_tail
from sparseggm.kernels.chains.kalman_backward import carry_scores, smooth_covariances
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import NOTHING, PREDICTED, Record, System
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace import strides

# The smoother hands over blocks of about this many entries, which stay in the shared cache,
BLOCK_ENTRIES = 2**17
# but makes at least this many, and runs at most this far ahead, to bound their memory.
LEAST_BLOCKS, BLOCKS_AHEAD = 16, 3


class Tail(NamedTuple):
    log_likelihood: float
    posterior: Values  # factor and mean of the coefficients of the first step's factor, if smoothed


def is_worth_sharing(record: Record) -> bool:
    """Say whether filling the record is work enough for a second thread."""
    steps, d = record.mean.shape
    return steps * d * (d + 16) > 2 * threads.SMALLEST_SHARE and threads.count() > 1


def finish(
    system: System, y: Values, head: int, start: Values, keep: int, record: Record, sensors: Sensors
) -> Tail | int:
    """Go on from step `head`, whose factor and mean are `start`; or return the step in the way."""
    d, work = len(start) - 1, kalman.workspace(system)
    state, posterior = np.empty_like(start), np.eye(d + 1, d)
    open_tail(start, state, work)
    if keep == NOTHING and (quick := strides.log_likelihood(system, y[head:], state)) is not None:
        return Tail(quick, posterior)
    obstacle, likelihood = kalman.filter_forward(
        system, y, head, state, keep, record, sensors, work
    )
    if obstacle >= 0:
        return obstacle
    if keep == PREDICTED:
        scores = np.zeros((d + 1, d))
        if (obstacle := _smooth(system, y, head, scores, record, sensors)) >= 0:
            return obstacle
        if head and not close_tail(start, scores, posterior, work):
            return head
    return Tail(likelihood, posterior)


def _smooth(
    system: System, y: Values, head: int, scores: Values, record: Record, sensors: Sensors
) -> int:
    """Smooth block by block. Return the last step that lost too many digits, or -1."""
    d, work, obstacle = len(scores) - 1, kalman.workspace(system), -1
    shared = is_worth_sharing(record)
    size = max(min(BLOCK_ENTRIES // d**2, (len(y) - head) // LEAST_BLOCKS), 8)
    spaces = [
        (np.empty((size, d, d)), np.empty(size, np.bool_), kalman.workspace(system))
        for _ in range(BLOCKS_AHEAD if shared else 1)
    ]
    running: deque[Future[int]] = deque()
    for block, stop in enumerate(range(len(y), head, -size)):
        if len(running) == len(spaces):
            obstacle = running.popleft().result()
        if obstacle >= 0:
            break
        start, space = max(stop - size, head), spaces[block % len(spaces)]
        carry_scores(system, y, start, stop, scores, record, *space[:2], sensors, work)
        if shared:
            running.append(threads.submit(smooth_covariances, head, start, stop, record, *space))
        else:
            obstacle = smooth_covariances(head, start, stop, record, *space)
    return max([obstacle, *(job.result() for job in running)])

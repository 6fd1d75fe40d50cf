"""Whole passes over many short series, for which Python's share would exceed the work."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.chains import kalman, square_root
from sparseggm.kernels.chains.factors import PROBE
from sparseggm.kernels.chains.junction import close_tail, longer_head, open_tail
from sparseggm.kernels.chains.kalman_backward import carry_scores, smooth_covariances
from sparseggm.kernels.chains.panels import clear_row, copy
from sparseggm.kernels.chains.scales import find_scales
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.square_root_backward import smooth_backward
from sparseggm.kernels.chains.statespace import PREDICTED, Record, System, nanoseconds
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel, subroutine


class Room(NamedTuple):
    """All that a pass over one series writes, besides its results."""

    sensors: Sensors
    scaling: Values  # for `find_scales`, and empty if the system's scales serve every series
    state: Values  # of the head, as are the next three
    diffuse: Values
    history: Values
    head_work: Values
    moments: Values  # of the tail: its covariance and mean, and later its scores
    posterior: Values
    kept: Values
    repeats: NDArray[np.bool_]
    tail_work: Values


@inlined
def record_of(records: Record, i: int) -> Record:
    """Return one series' part of arrays that have a leading axis. Python calls this too."""
    a, b, c, d, e, f, g = records
    return Record(a[i], b[i], c[i], d[i], e[i], f[i], g[i])


@kernel
def run_series(
    system: System, Y: Values, first: int, stop: int, start: tuple[Values, Values], keep: int,
    records: Record, log_likelihoods: Values, pinned_at: Indices, room: Room,
) -> int:  # fmt: skip
    """Filter or smooth Y[first:stop], each from `start`: a state and its diffuse directions.

    Return the first series that fails or stays diffuse, or else `stop`.
    """
    scales, d, elapsed = system.scales, room.state.shape[1], 0
    for i in range(first, stop):
        elapsed = pace(elapsed, 3 * Y.shape[1] * nanoseconds(system)[1])
        copy(room.state, start[0], d + 1, d)
        copy(room.diffuse, start[1], len(room.diffuse), room.diffuse.shape[1])
        clear_row(room.head_work[square_root.VECTORS], PROBE, d)
        if len(room.scaling):
            for t in range(find_scales(system, Y[i], scales, room.scaling), len(scales)):
                copy(scales[t:], scales[t - 1 :], 1, scales.shape[1])
        log_likelihoods[i], pinned_at[i] = _run(system, Y[i], keep, record_of(records, i), room)
        if math.isnan(log_likelihoods[i]):
            return i
    return stop


@subroutine
def _run(system: System, y: Values, keep: int, record: Record, room: Room) -> tuple[float, int]:
    """Return the log-likelihood, or NaN on failure, and the last step that began diffuse."""
    d, k, steps = room.state.shape[1], len(room.diffuse), len(y)
    head, used, pinned_at, total = 0, 0, -1, 0.0
    while head < steps:
        obstacle = steps if system.noiseless else head
        # The first steps are the likeliest to lose digits, which a smoother finds out last.
        if not (k or system.noiseless) and (head or keep != PREDICTED):
            obstacle, log_likelihood = _try_tail(system, y, head, keep, record, room)
            if obstacle < 0:
                total += log_likelihood
                break
        stop = longer_head(obstacle, d, steps)
        status, step, k, added, log_likelihood = square_root.filter_forward(
            system, y, head, stop, room.state, room.diffuse[:k],
            keep, record, room.history[used:], room.sensors, room.head_work,
        )  # fmt: skip
        if status != square_root.DONE or (k and stop == steps):
            return math.nan, -1
        head, used, total = stop, used + added, total + log_likelihood
        pinned_at = max(pinned_at, step)
    if keep == PREDICTED and head:
        for i in range(d + 1 if head == steps else 0):
            for j in range(d):
                room.posterior[i, j] = i == j
        smooth_backward(
            system, y, head, room.state, room.posterior,
            record, room.history[:used], room.sensors, room.head_work,
        )  # fmt: skip
    return total, pinned_at


@subroutine
def _try_tail(
    system: System, y: Values, head: int, keep: int, record: Record, room: Room
) -> tuple[int, float]:
    """Go on from `head` in covariance form. Return the step in the way or -1, and a likelihood."""
    moments, work, stop = room.moments, room.tail_work, len(y)
    open_tail(room.state, moments, work)
    obstacle, log_likelihood = kalman.filter_forward(
        system, y, head, moments, keep, record, room.sensors, work
    )
    if obstacle >= 0 or keep != PREDICTED:
        return obstacle, log_likelihood
    for i in range(len(moments)):
        for j in range(moments.shape[1]):
            moments[i, j] = 0.0
    kept, repeats = room.kept, room.repeats
    carry_scores(system, y, head, stop, moments, record, kept, repeats, room.sensors, work)
    obstacle = smooth_covariances(head, head, stop, record, kept, repeats, work)
    if obstacle < 0 and head and not close_tail(room.state, moments, room.posterior, work):
        obstacle = head
    return obstacle, log_likelihood

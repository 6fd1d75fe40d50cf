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


class Workspace(NamedTuple):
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
    records: Record, log_likelihoods: Values, last_diffuse: Indices, space: Workspace,
) -> int:  # fmt: skip
    """Filter or smooth Y[first:stop], each from `start`: a state and its diffuse directions.

    Return the first series that fails or stays diffuse, or else `stop`.
    """
    scales, d, elapsed = system.scales, space.state.shape[1], 0
    for i in range(first, stop):
        elapsed = pace(elapsed, 3 * Y.shape[1] * nanoseconds(system)[1])
        copy(space.state, start[0], d + 1, d)
        copy(space.diffuse, start[1], len(space.diffuse), space.diffuse.shape[1])
        clear_row(space.head_work[square_root.VECTORS], PROBE, d)
        if len(space.scaling):
            for t in range(find_scales(system, Y[i], scales, space.scaling), len(scales)):
                copy(scales[t:], scales[t - 1 :], 1, scales.shape[1])
        log_likelihoods[i], last_diffuse[i] = _run(system, Y[i], keep, record_of(records, i), space)
        if math.isnan(log_likelihoods[i]):
            return i
    return stop


@subroutine
def _run(
    system: System, y: Values, keep: int, record: Record, space: Workspace
) -> tuple[float, int]:
    """Return the log-likelihood, or NaN on failure, and the last step that began diffuse."""
    d, k, steps = space.state.shape[1], len(space.diffuse), len(y)
    head, used, last_diffuse, total = 0, 0, -1, 0.0
    while head < steps:
        obstacle = steps if system.noiseless else head
        # The first steps lose digits most often, and a smoother would find that on its way back.
        if not (k or system.noiseless) and (head or keep != PREDICTED):
            obstacle, log_likelihood = _try_tail(system, y, head, keep, record, space)
            if obstacle < 0:
                total += log_likelihood
                break
        stop = longer_head(obstacle, d, steps)
        status, step, k, added, log_likelihood = square_root.filter_forward(
            system, y, head, stop, space.state, space.diffuse[:k],
            keep, record, space.history[used:], space.sensors, space.head_work,
        )  # fmt: skip
        if status != square_root.DONE or (k and stop == steps):
            return math.nan, -1
        head, used, total = stop, used + added, total + log_likelihood
        last_diffuse = max(last_diffuse, step)
    if keep == PREDICTED and head:
        for i in range(d + 1 if head == steps else 0):
            for j in range(d):
                space.posterior[i, j] = i == j
        smooth_backward(
            system, y, head, space.state, space.posterior,
            record, space.history[:used], space.sensors, space.head_work,
        )  # fmt: skip
    return total, last_diffuse


@subroutine
def _try_tail(
    system: System, y: Values, head: int, keep: int, record: Record, space: Workspace
) -> tuple[int, float]:
    """Go on from `head` in covariance form. Return the step in the way or -1, and a likelihood."""
    moments, work, stop = space.moments, space.tail_work, len(y)
    open_tail(space.state, moments, work)
    obstacle, log_likelihood = kalman.filter_forward(
        system, y, head, moments, keep, record, space.sensors, work
    )
    if obstacle >= 0 or keep != PREDICTED:
        return obstacle, log_likelihood
    for i in range(len(moments)):
        for j in range(moments.shape[1]):
            moments[i, j] = 0.0
    kept, repeats = space.kept, space.repeats
    carry_scores(system, y, head, stop, moments, record, kept, repeats, space.sensors, work)
    obstacle = smooth_covariances(head, head, stop, record, kept, repeats, work)
    if obstacle < 0 and head and not close_tail(space.state, moments, space.posterior, work):
        obstacle = head
    return obstacle, log_likelihood

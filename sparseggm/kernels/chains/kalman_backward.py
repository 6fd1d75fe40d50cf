"""The smoother on covariances, after de Jong: Durbin and Koopman (2012), sections 4.4 and 4.7.

The gradient r and Hessian H of the log-likelihood in each predicted mean run backward, at 3d³ flops
a step, and nothing is inverted. They turn each prediction into a smoothed law at 5d³ more, and for
that part steps are independent.
"""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.chains.kalman import (
    BATCH,
    FREE,
    MEAN,
    OTHERS,
    PENDING,
    SPARE,
    VARIANCES,
    VECTORS,
    find_gains,
    is_steady,
)
from sparseggm.kernels.chains.panels import (
    add_row,
    combine,
    combine_squares,
    copy,
    dot,
    multiply,
    multiply_symmetric,
    set_row,
    transform,
)
from sparseggm.kernels.chains.sensors import Sensors, absorb, select
from sparseggm.kernels.chains.statespace import Record, System, at_step, dynamics_vary, nanoseconds
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.tolerances import LEAST_SHARE

_SCORE = FREE


@inlined
def _add_sensors(H: Values, sensors: Sensors, count: int, work: Values, d: int) -> None:
    """Carry H back over each sensor c with gain g: (I - gcᵀ)ᵀ·H·(I - gcᵀ) - precision·ccᵀ.

    That is H - qcᵀ - cqᵀ for some q. A batch waits as the rows (q, c) and (c, q) of two panels.
    """
    c, gain, left, right = sensors.rows, sensors.gain, work[PENDING], work[OTHERS + 6]
    for first in range((count - 1) // BATCH * BATCH, -1, -BATCH):
        batch = min(BATCH, count - first)
        if batch == 1:
            combine(left, 0, gain, first, H, 0, d, d)
        else:
            multiply(left, gain[first:], H, batch, d, d)
        for b in range(batch - 1, -1, -1):
            k = first + b
            for a in range(b + 1, batch):
                add_row(left, b, -dot(gain, k, c, first + a, d), left, a, d)
                add_row(left, b, -dot(gain, k, left, a, d), c, first + a, d)
            add_row(left, b, (sensors.precision[k] - dot(gain, k, left, b, d)) / 2, c, k, d)
            set_row(left, batch + b, 1.0, c, k, d)
            set_row(right, b, 1.0, c, k, d)
            set_row(right, batch + b, 1.0, left, b, d)
        multiply_symmetric(H, H, -1.0, left.T, right, 2 * batch, d)


@kernel
def carry_scores(
    system: System, y: Values, start: int, stop: int, state: Values, record: Record,
    kept: Values, repeats: NDArray[np.bool_], sensors: Sensors, work: Values,
) -> None:  # fmt: skip
    """Carry `state`, which is H and then r, from `stop` back to `start`, and smooth those means.

    Step t's H goes to kept[t - start], unless all its matrices repeat those of step t + 1.
    """
    d = len(state) - 1
    vectors, A, P, filtered = work[VECTORS], work[OTHERS], work[OTHERS + 1], work[OTHERS + 2]
    HA, H, earlier = work[OTHERS + 3], work[OTHERS + 4], work[OTHERS + 5]
    copy(H, state, d, d)
    copy(vectors[_SCORE:], state[d:], 1, d)
    steady = False
    (means, covariances), elapsed = nanoseconds(system), 0
    for t in range(stop - 1, start - 1, -1):
        elapsed = pace(elapsed, means)
        count, _ = select(system, y, t, sensors, t == stop - 1)
        if t == stop - 1 or dynamics_vary(system):
            copy(A, at_step(system.transition, t), d, d)
        if t == stop - 1 or record.computed_at[t] != record.computed_at[t + 1]:
            copy(P, record.covariance[t], d, d)
            find_gains(P, filtered, False, sensors, count, work, d)
            steady = False
        repeats[t - start] = steady and record.computed_at[t] < t
        if not steady:
            elapsed += covariances
            multiply(HA, H.T, A, d, d, d)
            multiply_symmetric(earlier, earlier, 0.0, A.T, HA, d, d)
            _add_sensors(earlier, sensors, count, work, d)
            steady = record.computed_at[t] < t and is_steady(earlier, H, d)
            H, earlier = earlier, H
        if not repeats[t - start]:
            copy(kept[t - start], H, d, d)

        copy(vectors[MEAN:], record.mean[t:], 1, d)
        absorb(system, y, t, sensors, count, vectors, MEAN, d)
        transform(vectors, _SCORE, SPARE, A, d)
        for k in range(count - 1, -1, -1):
            pull = sensors.innovation[k] * sensors.precision[k]
            pull -= dot(sensors.gain, k, vectors, _SCORE, d)
            add_row(vectors, _SCORE, pull, sensors.rows, k, d)
        combine(vectors, SPARE, vectors, _SCORE, P, 0, d, d)
        for i in range(d):
            record.mean[t, i] += vectors[SPARE, i]
    copy(state, H, d, d)
    copy(state[d:], vectors[_SCORE:], 1, d)


@inlined
def _keeps_digits(smoothed: Values, P: Values, H: Values, vectors: Values, d: int) -> bool:
    """Say whether the smoothed variances are large enough beside the terms of P + P·H·P."""
    for i in range(d):
        vectors[VARIANCES, i] = -H[i, i]
    combine_squares(vectors, SPARE, VARIANCES, P, d)
    enough = True
    for i in range(d):
        enough &= smoothed[i, i] >= LEAST_SHARE * max(P[i, i], vectors[SPARE, i])
    return enough


@kernel
def smooth_covariances(
    head: int, start: int, stop: int, record: Record,
    kept: Values, repeats: NDArray[np.bool_], work: Values,
) -> int:  # fmt: skip
    """Multiply each predicted covariance, and its lag back as far as `head`, by I + P·H.

    Return the last step that lost too many digits, or -1.
    """
    d = record.mean.shape[1]
    P, H, AP, HP = work[OTHERS], work[OTHERS + 1], work[OTHERS + 2], work[OTHERS + 3]
    smoothed, lag = work[OTHERS + 4], work[OTHERS + 5]
    for t in range(stop - 1, start - 1, -1):
        if not repeats[t - start]:
            copy(P, record.covariance[t], d, d)
            copy(H, kept[t - start], d, d)
            multiply(HP, H.T, P, d, d, d)
            multiply_symmetric(smoothed, P, 1.0, HP.T, P, d, d)
            if not _keeps_digits(smoothed, P, H, work[VECTORS], d):
                return t
            if t > head:
                copy(AP, record.lag_covariance[t - 1], d, d)
                for i in range(d):
                    HP[i, i] += 1.0
                multiply(lag, HP.T, AP, d, d, d)
        copy(record.covariance[t], smoothed, d, d)
        if t > head:
            copy(record.lag_covariance[t - 1], lag, d, d)
    return -1

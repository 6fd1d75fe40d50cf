"""The Kalman filter on covariances: the quick form, for well-conditioned stretches.

Durbin and Koopman, "Time Series Analysis by State Space Methods" (2012), section 4.3. Nearly all
the work is matrix products, 3d³ flops a step. Covariances are found by subtraction, so the filter
watches how much cancels, and gives up at the first step that would lose too many digits.
"""

import math

from sparseggm.kernels.chains.panels import (
    add_row,
    clear_row,
    combine,
    copy,
    dot,
    dot_squares,
    multiply,
    multiply_symmetric,
    new_panels,
    padded,
    set_row,
    subtract_outer,
    transform,
)
from sparseggm.kernels.chains.sensors import Sensors, absorb, select
from sparseggm.kernels.chains.statespace import (
    FILTERED,
    LOG_2PI,
    PREDICTED,
    STEADY,
    Record,
    System,
    add_offset,
    at_step,
    dynamics_vary,
    is_finite,
    keep_filtered,
    keep_forecast_means,
    nanoseconds,
    random_sign,
    stage_transition,
)
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.tolerances import LEAST_SHARE

# The round-off of all steps so far may add up to this many ulps of a variance.
MOST_ULPS = 1e7
# Sensors change a covariance this many at a time, so that the change is a matrix product.
BATCH = 8

# Panels of the workspace, and rows of the first.
VECTORS, PENDING, OTHERS = range(3)
MEAN, SPARE, VARIANCES, FREE = range(4)
_LEAST, _MOST, _PROBE = range(FREE, FREE + 3)


def workspace(system: System) -> Values:
    _, r, d = system.noise_root.shape
    return new_panels(OTHERS + 7, max(d, r, 2 * BATCH), d)


@inlined
def find_gains(
    P: Values, filtered: Values, wanted: bool, sensors: Sensors, count: int, work: Values, d: int
) -> None:
    """Find the gains and precisions, and also the filtered covariance if it is `wanted`."""
    c, gain, pending = sensors.rows, sensors.gain, work[PENDING]
    if wanted and not count:
        copy(filtered, P, d, padded(d))
    for first in range(0, count, BATCH):
        batch, current = min(BATCH, count - first), filtered if first else P
        if batch == 1:
            combine(pending, 0, c, first, current, 0, d, d)
        else:
            multiply(pending, c[first:], current, batch, d, d)
        for b in range(batch):
            k = first + b
            for a in range(b):
                add_row(pending, b, -dot(c, k, gain, first + a, d), pending, a, d)
            sensors.precision[k] = 1 / (dot(c, k, pending, b, d) + sensors.noise.variance[k])
            set_row(gain, k, sensors.precision[k], pending, b, d)
        if wanted and batch == 1:  # scaled evenly, so that the result is symmetric
            set_row(pending, 0, math.sqrt(sensors.precision[first]), pending, 0, d)
            subtract_outer(filtered, current, 0, d, pending, 0, 0, d)
        elif wanted or first + batch < count:
            multiply_symmetric(filtered, current, -1.0, pending.T, gain[first:], batch, d)


@inlined
def is_steady(new: Values, old: Values, d: int) -> bool:
    """Compare two covariances, on the correlation scale."""
    for i in range(d):
        for j in range(i + 1):
            limit = STEADY * math.sqrt(abs(new[i, i])) * math.sqrt(abs(new[j, j]))
            if not abs(new[i, j] - old[i, j]) <= limit:
                return False
    return True


@inlined
def _keeps_digits(
    P: Values, filtered: Values, sensors: Sensors, count: int, vectors: Values, d: int
) -> bool:
    """Say whether no variance has ranged too widely, and no sensor is too precise."""
    enough = True
    for i in range(d):
        vectors[VARIANCES, i] = P[i, i]
        vectors[_LEAST, i] = least = min(vectors[_LEAST, i], filtered[i, i])
        vectors[_MOST, i] = most = max(vectors[_MOST, i], P[i, i])
        enough &= LEAST_SHARE * most <= least and P[i, i] < math.inf
    for k in range(count):
        terms = dot_squares(sensors.rows, k, vectors, VARIANCES, d)
        enough &= sensors.noise.variance[k] > LEAST_SHARE * terms
    return enough


@inlined
def _round_off_stays_small(
    filtered: Values, At: Values, sensors: Sensors, count: int, vectors: Values, t: int, d: int
) -> bool:
    """Carry a probe z through the step, so that eps·zzᵀ is a sample of the covariance's error.

    That error obeys the mean's own recursion on both sides, and each step adds about eps times the
    variances. It can grow far faster than they do where A is far from normal.
    """
    for k in range(count):
        add_row(vectors, _PROBE, -dot(sensors.rows, k, vectors, _PROBE, d), sensors.gain, k, d)
    small = True
    for i in range(d):
        vectors[_PROBE, i] += random_sign(t, i) * math.sqrt(abs(vectors[VARIANCES, i]))
        small &= vectors[_PROBE, i] ** 2 <= MOST_ULPS * filtered[i, i]
    transform(vectors, _PROBE, SPARE, At, d)
    return small


@inlined
def _forecast_variances(out: Values, system: System, t: int, P: Values, vectors: Values) -> None:
    C, R = at_step(system.observation, t), at_step(system.observation_cov, t)
    for j in range(len(C)):
        combine(vectors, SPARE, C, j, P, 0, C.shape[1], C.shape[1])
        signal = 0.0
        for i in range(C.shape[1]):
            signal += C[j, i] * vectors[SPARE, i]
        out[j] = max(signal, 0.0) + abs(R[j, j])


@kernel
def filter_forward(
    system: System, y: Values, start: int, state: Values,
    keep: int, record: Record, sensors: Sensors, work: Values,
) -> tuple[int, float]:  # fmt: skip
    """Filter from `start` to the end, advancing `state`: the covariance, then the mean.

    Return the step that lost too many digits, or len(y) after an overflow, or -1; and the
    log-likelihood.
    """
    _, r, d = system.noise_root.shape
    vectors, At, G, Q = work[VECTORS], work[OTHERS], work[OTHERS + 1], work[OTHERS + 2]
    P, filtered = work[OTHERS + 3], work[OTHERS + 4]
    AP, following = work[OTHERS + 5], work[OTHERS + 6]
    copy(P, state, d, d)
    clear_row(vectors, _PROBE, d)
    for i in range(d):
        vectors[MEAN, i] = state[d, i]
        vectors[_LEAST, i] = vectors[_MOST, i] = P[i, i]
    deviance, logdet, computed_at, steady = 0.0, 0.0, start, False
    first_kept = len(y) - record.forecasts.shape[1]
    (means, covariances), elapsed = nanoseconds(system), 0
    for t in range(start, len(y)):
        elapsed = pace(elapsed, means)
        count, changed = select(system, y, t, sensors, t == start)
        if t == start or dynamics_vary(system):
            stage_transition(At, system, t)
            copy(G, at_step(system.noise_root, t), r, d)
            multiply_symmetric(Q, Q, 0.0, G.T, G, r, d)
            changed = True
        if keep == PREDICTED:
            copy(record.covariance[t], P, d, d)
            copy(record.mean[t:], vectors[MEAN:], 1, d)
        elif t >= first_kept:
            keep_forecast_means(record, t - first_kept, system, t, vectors[MEAN])
            if changed or not steady or t == first_kept:
                _forecast_variances(record.forecasts[1, t - first_kept], system, t, P, vectors)
        if changed or not steady:
            elapsed += covariances
            find_gains(P, filtered, True, sensors, count, work, d)
            if not (
                _keeps_digits(P, filtered, sensors, count, vectors, d)
                and _round_off_stays_small(filtered, At, sensors, count, vectors, t, d)
            ):
                return t, 0.0
            computed_at, logdet = t, 0.0
            for k in range(count):
                logdet += LOG_2PI - math.log(sensors.precision[k])
            multiply(AP, At.T, filtered, d, d, d)
            multiply_symmetric(following, Q, 1.0, AP, At, d, d)
            steady = is_steady(following, P, d)
            P, following = following, P
        deviance += logdet + absorb(system, y, t, sensors, count, vectors, MEAN, d)
        if keep == PREDICTED:
            record.computed_at[t] = computed_at
            copy(record.lag_covariance[t], AP, d, d)
        elif keep == FILTERED:
            keep_filtered(record, t - len(y), filtered, vectors[MEAN:])
        transform(vectors, MEAN, SPARE, At, d)
        add_offset(vectors, MEAN, system, t)
    copy(state, P, d, d)
    copy(state[d:], vectors[MEAN:], 1, d)
    return -1 if math.isfinite(deviance) and is_finite(state) else len(y), -deviance / 2

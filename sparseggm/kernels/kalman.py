"""The Kalman filter and smoother on covariances: the quick form, for well-conditioned stretches.

The smoother is de Jong's, in Durbin and Koopman (2012), section 4.4: a score r and its variance N
run backward, and nothing is inverted. Nearly all the work is matrix products, 3d³ flops a step
forward and 8d³ back. Covariances are found by subtraction, so both passes watch how much cancels,
and give up at the first step that would lose too many digits.
"""

import math

from sparseggm.kernels.compact import inlined, kernel
from sparseggm.kernels.lanes import fma, load, spread, spread_entry, store
from sparseggm.kernels.panels import (
    Floats,
    add_row,
    combine,
    copy,
    dot,
    multiply,
    new_panels,
    padded,
    set_row,
)
from sparseggm.kernels.statespace import (
    FILTERED,
    LOG_2PI,
    PREDICTED,
    SETTLED,
    Record,
    Sensors,
    System,
    absorb,
    at_step,
    dynamics_vary,
    select,
    stage_transition,
)
from sparseggm.kernels.tiles import LANES

# A variance must be at least this share of the terms that formed it, which leaves eleven digits.
LEAST_SHARE = 1e-5
# Sensors change a covariance this many at a time, so that the change is a matrix product.
BATCH = 8

_PENDING, _PARTNERS = 11, 12  # panels
_MEAN, _SCORE, _SPARE, _LEAST, _MOST = range(5)


def workspace(system: System) -> Floats:
    _, r, d = system.noise_root.shape
    return new_panels(13, max(d, r, 2 * BATCH), d)


@inlined
def _update(P: Floats, filtered: Floats, sensors: Sensors, count: int, work: Floats, d: int) -> float:
    """Find the gains and the filtered covariance.

    Return the log-determinant of 2π times the innovations' covariance; NaN if too much cancels.
    """
    c, gain, pending, logdet = sensors.rows, sensors.gain, work[_PENDING], 0.0
    if not count:
        copy(filtered, P, d, padded(d))
    for first in range(0, count, BATCH):
        batch, current = min(BATCH, count - first), filtered if first else P
        for b in range(batch):
            k = first + b
            noise, terms = sensors.noise.variance[k], 0.0
            for i in range(d):
                terms += c[k, i] * c[k, i] * P[i, i]
            if not noise > LEAST_SHARE * terms:
                return math.nan
            combine(pending, b, c, k, current, 0, d, d)
            for a in range(b):
                add_row(pending, b, -dot(c, k, gain, first + a, d), pending, a, d)
            variance = dot(c, k, pending, b, d) + noise
            sensors.precision[k] = 1 / variance
            logdet += LOG_2PI + math.log(variance)
            set_row(gain, k, 1 / variance, pending, b, d)
        multiply(filtered, current, -1.0, pending.T, gain[first:], d, batch, True)
    return logdet


@inlined
def _has_settled(new: Floats, old: Floats, d: int) -> bool:
    for i in range(d):
        for j in range(i + 1):
            change = new[i, j] - old[i, j]
            if not change * change <= SETTLED * new[i, i] * SETTLED * new[j, j] < math.inf:
                return False
    return True


@kernel
def filter_forward(
    system: System, y: Floats, start: int, state: Floats,
    keep: int, record: Record, sensors: Sensors, work: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Filter from `start` to the end, advancing `state`: the covariance, then the mean's row.

    Return the step that lost too many digits, or -1, and the log-likelihood.
    """
    _, r, d = system.noise_root.shape
    vectors, At, G, Q, filtered, AP = work[0], work[1], work[2], work[3], work[4], work[5]
    P, following = work[6], work[7]
    copy(P, state, d, d)
    for i in range(d):
        vectors[_MEAN, i] = state[d, i]
        vectors[_LEAST, i] = vectors[_MOST, i] = P[i, i]
    deviance, logdet, source, settled = 0.0, 0.0, start, False
    for t in range(start, len(y)):
        count, changed = select(system, y, t, sensors, t == start)
        if t == start or dynamics_vary(system):
            stage_transition(At, system, t)
            copy(G, at_step(system.noise_root, t), r, d)
            multiply(Q, Q, 0.0, G.T, G, d, r, True)
            changed = True
        if changed or not settled:
            source = t
            logdet = _update(P, filtered, sensors, count, work, d)
            for i in range(d):
                vectors[_LEAST, i] = least = min(vectors[_LEAST, i], filtered[i, i])
                vectors[_MOST, i] = most = max(vectors[_MOST, i], P[i, i])
                if math.isnan(logdet) or not (LEAST_SHARE * most <= least and P[i, i] < math.inf):
                    return t, 0.0
            multiply(AP, AP, 0.0, At.T, filtered, d, d, False)
            multiply(following, Q, 1.0, AP, At, d, d, True)
            if keep == PREDICTED:
                copy(record.covariance[t], P, d, d)
                copy(record.lag_covariance[t], AP, d, d)
            settled = _has_settled(following, P, d)
            P, following = following, P
        if keep == PREDICTED:
            record.source[t] = source
            for i in range(d):
                record.mean[t, i] = vectors[_MEAN, i]
        deviance += logdet + absorb(system, y, t, sensors, count, vectors, _MEAN, d)
        if keep == FILTERED:
            copy(record.covariance[t], filtered, d, d)
            for i in range(d):
                record.mean[t, i] = vectors[_MEAN, i]
        combine(vectors, _SPARE, vectors, _MEAN, At, 0, d, d)
        set_row(vectors, _MEAN, 1.0, vectors, _SPARE, d)
    copy(state, P, d, d)
    for i in range(d):
        state[d, i] = vectors[_MEAN, i]
    return -1, -deviance / 2


@inlined
def _add_sensors(N: Floats, sensors: Sensors, count: int, work: Floats, d: int) -> None:
    """Carry N back over each sensor c with gain g: (I - gcᵀ)ᵀ·N·(I - gcᵀ) + precision·ccᵀ.

    That is N - cqᵀ - qcᵀ for some q. A batch's pairs wait as rows (q, c) and (c, q) of two panels.
    """
    c, gain, left, right = sensors.rows, sensors.gain, work[_PENDING], work[_PARTNERS]
    for last in range(count, 0, -BATCH):
        batch = min(BATCH, last)
        for b in range(0, 2 * batch, 2):
            k = last - 1 - b // 2
            combine(left, b, gain, k, N, 0, d, d)
            for a in range(b):
                add_row(left, b, -dot(gain, k, right, a, d), left, a, d)
            add_row(left, b, -(dot(gain, k, left, b, d) + sensors.precision[k]) / 2, c, k, d)
            set_row(left, b + 1, 1.0, c, k, d)
            set_row(right, b, 1.0, c, k, d)
            set_row(right, b + 1, 1.0, left, b, d)
        multiply(N, N, -1.0, left.T, right, d, 2 * batch, True)


@inlined
def _keeps_digits(
    smoothed: Floats, P: Floats, AP: Floats, N: Floats, d: int, vectors: Floats
) -> bool:
    """Say whether the smoothed variances are large enough beside the terms of (AP)ᵀ·N·AP."""
    for j in range(0, d, LANES):
        terms = spread(0.0)
        for i in range(d):
            entries = load(AP, i, j)
            terms = fma(fma(entries, entries, spread(-0.0)), spread_entry(N, i, i), terms)
        store(vectors, _SPARE, j, terms)
    enough = True
    for i in range(d):
        enough &= smoothed[i, i] >= LEAST_SHARE * (P[i, i] + abs(vectors[_SPARE, i]))
    return enough


@kernel
def smooth_backward(
    system: System, y: Floats, start: int, state: Floats,
    record: Record, sensors: Sensors, work: Floats,
) -> int:  # fmt: skip
    """Smooth from the end back to `start`, leaving N and then r in the rows of `state`.

    Return the step that lost too many digits, or -1.
    """
    d, end = len(state) - 1, len(y) - 1
    vectors, A, P, filtered, AP, X = work[0], work[1], work[2], work[3], work[4], work[5]
    later, smoothed, lag, N, earlier = work[6], work[7], work[8], work[9], work[10]
    source, settled = -1, False
    for t in range(end, start - 1, -1):
        count, _ = select(system, y, t, sensors, t == end)
        if t == end or dynamics_vary(system):
            copy(A, at_step(system.transition, t), d, d)
        following, fresh = P, record.source[t] != source
        if fresh:
            source, settled = record.source[t], False
            P, later = later, P
            copy(P, record.covariance[source], d, d)
            copy(AP, record.lag_covariance[source], d, d)
            _update(P, filtered, sensors, count, work, d)
        if not settled:
            multiply(X, X, 0.0, N, AP, d, d, False)
            multiply(smoothed, filtered, -1.0, AP.T, X, d, d, True)
            if not _keeps_digits(smoothed, P, AP, N, d, vectors):
                return t
            multiply(lag, AP, -1.0, following, X, d, d, False)
            multiply(X, X, 0.0, N, A, d, d, False)
            multiply(earlier, earlier, 0.0, A.T, X, d, d, True)
            _add_sensors(earlier, sensors, count, work, d)
            settled = not fresh and _has_settled(earlier, N, d)
            N, earlier = earlier, N
        copy(record.covariance[t], smoothed, d, d)
        copy(record.lag_covariance[t], lag, d, d)

        for i in range(d):
            vectors[_MEAN, i] = record.mean[t, i]
        absorb(system, y, t, sensors, count, vectors, _MEAN, d)
        combine(vectors, _SPARE, vectors, _SCORE, AP, 0, d, d)
        for i in range(d):
            record.mean[t, i] = vectors[_MEAN, i] + vectors[_SPARE, i]
        combine(vectors, _SPARE, vectors, _SCORE, A, 0, d, d)
        set_row(vectors, _SCORE, 1.0, vectors, _SPARE, d)
        for k in range(count - 1, -1, -1):
            pull = sensors.innovation[k] * sensors.precision[k]
            add_row(
                vectors, _SCORE, pull - dot(sensors.gain, k, vectors, _SCORE, d), sensors.rows, k, d
            )
    copy(state, N, d, d)
    for i in range(d):
        state[d, i] = vectors[_SCORE, i]
    return -1

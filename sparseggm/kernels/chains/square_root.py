"""The Kalman filter on sources: the careful form, which covers every model.

A step rotates the state's d sources and the new noise into innovations, the next state's d sources,
and a remainder that nothing later depends on. No matrix is inverted, so any covariance may be
singular, and a diffuse start is just d flat sources. About 6d³ flops a step.
"""

import math

from sparseggm.kernels.chains.panels import (
    add_row,
    clear_row,
    combine,
    combine_squares,
    copy,
    dot,
    dot_squares,
    multiply,
    multiply_symmetric,
    new_panels,
    padded,
    set_row,
)
from sparseggm.kernels.chains.sources import (
    FREE,
    TERMS,
    TINY,
    WEIGHTS,
    clean_dot,
    drop_round_off,
    eliminate,
    heaviest,
    measure,
    reflect,
    triangularise,
)
from sparseggm.kernels.chains.statespace import (
    CANCELLED,
    CONSISTENT,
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
    keep_filtered,
    select,
    stage_transition,
)
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.compact import inlined, kernel, subroutine

# How a forward pass ends.
DONE, IMPOSSIBLE, FORGOTTEN, OVERFLOWED, SWAMPED = range(5)

# A known entry that misses by more than this much of its terms shows round-off building up.
DRIFTED = 1e-14
# An innovation this small beside the terms that form it has under four digits that mean anything.
RESOLVED = 1e-12

MEAN, SPARE, _LARGEST_MEAN, _SHIFT, _GAIN, SMOOTHED = range(FREE, FREE + 6)
# Panels of the workspace.
VECTORS, ROWS, ROOT, TRANSITION, PRODUCT, _DRIFT, OTHERS = range(7)


def workspace(system: System) -> Values:
    _, r, d = system.noise_root.shape
    return new_panels(OTHERS + 7, max(d + r + 1, SMOOTHED + 1), max(2 * padded(d), d + r + 1))


@subroutine
def observe(
    work: Values, sensors: Sensors, count: int, flats: int, d: int, width: int
) -> tuple[int, float]:
    """Find the gains, and leave the filtered sources. Return their flats and a log-determinant."""
    vectors, rows, c, logdet = work[VECTORS], work[ROWS], sensors.rows, 0.0
    for k in range(count):
        noise = sensors.noise.variance[k]
        clear_row(rows, d, width)  # the sensor's noise is one more source
        vectors[WEIGHTS, d] = math.sqrt(noise)
        for i in range(d):
            vectors[WEIGHTS, i] = (
                clean_dot(c, k, rows, i, d) if i < flats else dot(c, k, rows, i, d)
            )
        pivot = heaviest(vectors, 0, flats)
        if flats and vectors[WEIGHTS, pivot] != 0:
            logdet += 2 * eliminate(rows, vectors, pivot, d + 1, width)
            set_row(sensors.gain, k, 1.0, rows, pivot, width)
            sensors.precision[k] = 0.0
            flats -= 1
            set_row(rows, pivot, 1.0, rows, flats, width)
            set_row(rows, flats, 1.0, rows, d, width)
            continue
        sensors.precision[k] = math.inf
        if noise == 0:
            measure(vectors, TERMS, rows, flats, d)
            largest = vectors[WEIGHTS, heaviest(vectors, flats, d + 1)]
            if largest**2 < CANCELLED**2 * dot_squares(c, k, vectors, TERMS, d):
                continue
        deviation = reflect(rows, vectors, flats, d + 1, d, width)
        if deviation != 0:
            logdet += LOG_2PI + 2 * math.log(deviation)
            set_row(sensors.gain, k, 1 / deviation, rows, d, width)
            sensors.precision[k] = 1 / (deviation * deviation)
        if noise == 0:
            drop_round_off(rows, vectors, flats, d)
    return flats, logdet


@subroutine
def advance(work: Values, A: Values, G: Values, noiseless: bool, flats: int, width: int) -> float:
    """Turn the filtered sources into the next step's, with the remainder in the rows below.

    Return twice the log of the flat sources' stretch, which is -inf if A has lost one.
    """
    vectors, rows, product = work[VECTORS], work[ROWS], work[PRODUCT]
    (r, d), logdet = G.shape, 0.0
    multiply(product, rows, work[TRANSITION], d, d, d)
    for i in range(flats):
        for j in range(d):
            product[i, j] = clean_dot(rows, i, A, j, d)
    if noiseless:
        measure(vectors, SPARE, rows, flats, d)
        combine_squares(vectors, TERMS, SPARE, work[TRANSITION], d)
        drop_round_off(product, vectors, flats, d)
    copy(rows, product, d, padded(d))
    for i in range(d, d + r):
        clear_row(rows, i, width)
    copy(rows[d:], G, r, d)
    for pivot in range(flats):
        set_row(vectors, WEIGHTS, 1.0, rows, pivot, d)
        column = heaviest(vectors, 0, d)
        if rows[pivot, column] == 0:
            return -math.inf
        for i in range(d + r):
            vectors[WEIGHTS, i] = rows[i, column]
        logdet += 2 * eliminate(rows, vectors, pivot, d + r, width)
    triangularise(rows, vectors, flats, d + r, d, width)
    return logdet


@inlined
def has_settled(new: Values, old: Values, d: int) -> bool:
    """Compare two factors, column by column."""
    for j in range(d):
        size = change = 0.0
        for i in range(d):
            size += abs(new[i, j])
            change += abs(new[i, j] - old[i, j])
        if not change <= SETTLED * size:
            return False
    return True


@subroutine
def _largest_miss(
    system: System, y: Values, t: int, sensors: Sensors, count: int, vectors: Values, d: int
) -> float:
    """Return how far the entries known in advance are from their values, beside their terms."""
    order, _, loading, _ = sensors.noise
    A, largest = at_step(system.transition, max(t - 1, 0)), 0.0
    for k in range(count):
        if sensors.precision[k] == math.inf and sensors.innovation[k] != 0:
            terms = abs(y[t, order[k]])
            for i in range(d):
                size = vectors[_LARGEST_MEAN, i]
                for j in range(d if t else 0):  # the mean itself may be what cancelling left
                    size = max(size, abs(A[i, j]) * vectors[_LARGEST_MEAN, j])
                terms += abs(sensors.rows[k, i]) * size
            for earlier in range(k if system.correlated else 0):
                terms += abs(loading[earlier, order[k]] * y[t, order[earlier]])
            if not abs(sensors.innovation[k]) <= CONSISTENT * terms < math.inf:
                return math.inf
            largest = max(largest, abs(sensors.innovation[k]) / terms)
    return largest


@subroutine
def _correct_drift(work: Values, sensors: Sensors, count: int, d: int) -> bool:
    """Use the entries that were known in advance to take round-off out of the filtered mean.

    The other entries' gains are exact but need not be stable. So a second Kalman filter follows
    the mean's error, as if each state and sensor had a vanishing noise in proportion to its size.
    Return False if that error swamps an innovation.
    """
    vectors, errors, c, gain = work[VECTORS], work[_DRIFT], sensors.rows, sensors.gain
    clear_row(vectors, _SHIFT, d)
    for i in range(d):
        errors[i, i] += vectors[MEAN, i] ** 2
    for k in range(count):
        combine(vectors, SPARE, c, k, errors, 0, d, d)
        variance, miss = dot(c, k, vectors, SPARE, d), -dot(c, k, vectors, _SHIFT, d)
        for i in range(d):
            variance += (c[k, i] * vectors[MEAN, i]) ** 2
        if sensors.precision[k] < math.inf:
            if RESOLVED**2 * variance * sensors.precision[k] > 1:
                return False
            set_row(vectors, _GAIN, 1.0, gain, k, d)
        elif TINY < variance < math.inf:
            set_row(vectors, _GAIN, 1 / variance, vectors, SPARE, d)
            miss += sensors.innovation[k]
        else:
            continue
        add_row(vectors, _SHIFT, miss, vectors, _GAIN, d)
        for i in range(d):  # Joseph's form, which holds for any gain
            add_row(errors, i, variance * vectors[_GAIN, i] - vectors[SPARE, i], vectors, _GAIN, d)
            add_row(errors, i, -vectors[_GAIN, i], vectors, SPARE, d)
    add_row(vectors, MEAN, 1.0, vectors, _SHIFT, d)
    multiply(work[PRODUCT], errors, work[TRANSITION], d, d, d)
    multiply_symmetric(errors, errors, 0.0, work[PRODUCT].T, work[TRANSITION], d, d)
    return True


@inlined
def _track_largest_mean(vectors: Values, d: int) -> None:
    for i in range(d):
        vectors[_LARGEST_MEAN, i] = max(vectors[_LARGEST_MEAN, i], abs(vectors[MEAN, i]))


@subroutine
def _covariance(out: Values, rows: Values, flats: int, d: int) -> None:
    multiply_symmetric(out, out, 0.0, rows[flats:].T, rows[flats:], d - flats, d)
    for i in range(d if flats else 0):
        for j in range(d):
            shared = 0.0
            for k in range(flats):
                shared += rows[k, i] * rows[k, j]
            if shared != 0:
                out[i, j] = math.copysign(math.inf, shared)


@kernel
def filter_forward(
    system: System, y: Values, start: int, stop: int, state: Values, flats: int,
    keep: int, record: Record, sensors: Sensors, work: Values,
) -> tuple[int, int, int, float]:  # fmt: skip
    """Filter from `start` up to `stop`, advancing `state`: d sources, then the mean.

    Return how it ended; the step that failed, or else the last that began with a flat source;
    how many of those are left; and the log-likelihood.
    """
    d = len(state) - 1
    vectors, rows, root, filtered = work[VECTORS], work[ROWS], work[ROOT], work[OTHERS]
    copy(rows, state, d, d)
    copy(vectors[MEAN:], state[d:], 1, d)
    deviance, logdet, source, last_flat, settled = 0.0, 0.0, start, -1, False
    miss = 0.0
    for t in range(start, stop):
        count, changed = select(system, y, t, sensors, t == start)
        if t == start or dynamics_vary(system):
            stage_transition(work[TRANSITION], system, t)
            changed = True
        fresh = changed or not settled
        if keep == PREDICTED:
            source = t if fresh else source
            record.source[t], record.flats[t] = source, flats
            for i in range(d):
                record.mean[t, i] = vectors[MEAN, i]
        if fresh:
            last_flat = t if flats else last_flat
            copy(root, rows, d, padded(d))
            if keep == PREDICTED:
                copy(record.covariance[t], root, d, d)
            flats, logdet = observe(work, sensors, count, flats, d, padded(d))
            if keep == FILTERED:
                _covariance(filtered, rows, flats, d)
            A, G = at_step(system.transition, t), at_step(system.noise_root, t)
            logdet += advance(work, A, G, system.noiseless, flats, padded(d))
            if logdet == -math.inf:
                return FORGOTTEN, t, flats, 0.0
            settled = last_flat < t and has_settled(rows, root, d)
        if system.noiseless:
            _track_largest_mean(vectors, d)
        deviance += logdet + absorb(system, y, t, sensors, count, vectors, MEAN, d)
        if not deviance < math.inf:
            return OVERFLOWED, t, flats, 0.0
        if system.noiseless:
            _track_largest_mean(vectors, d)
            miss = max(miss, _largest_miss(system, y, t, sensors, count, vectors, d))
            if miss > CONSISTENT:
                return IMPOSSIBLE, t, flats, 0.0
            # Following round-off costs d³, so a settled recursion waits until some shows.
            at_risk = miss > DRIFTED or (fresh and y.shape[1] > 1)
            if at_risk and not _correct_drift(work, sensors, count, d):
                return SWAMPED, t, flats, 0.0
        if keep == FILTERED:
            keep_filtered(record, t - len(y), filtered, vectors[MEAN:])
        combine(vectors, SPARE, vectors, MEAN, work[TRANSITION], 0, d, d)
        set_row(vectors, MEAN, 1.0, vectors, SPARE, d)
    copy(state, rows, d, d)
    copy(state[d:], vectors[MEAN:], 1, d)
    return DONE, last_flat, flats, -deviance / 2

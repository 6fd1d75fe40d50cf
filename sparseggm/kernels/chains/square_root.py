"""The Kalman filter on sources: the careful form, which covers every model.

A step rotates the state's d sources and the new noise into innovations, the next state's d sources,
and a remainder that nothing later depends on. No matrix is inverted, so any covariance may be
singular, and a diffuse start is just d flat sources. About 6d³ flops a step.
"""

import math

from sparseggm.kernels.chains.panels import (
    clear_row,
    combine_squares,
    copy,
    dot,
    dot_squares,
    list_nonzeros,
    multiply,
    multiply_sparse,
    multiply_symmetric,
    new_panels,
    padded,
    set_row,
    transform,
)
from sparseggm.kernels.chains.round_off import blur_sensors, blur_states, is_harmless
from sparseggm.kernels.chains.sensors import Sensors, absorb, select
from sparseggm.kernels.chains.sources import (
    MEAN,
    PROBE,
    SMOOTHED,
    SPARE,
    TERMS,
    WEIGHTS,
    clean_dot,
    drop_round_off,
    eliminate,
    heaviest,
    make_room,
    measure,
    reflect,
    triangularise,
)
from sparseggm.kernels.chains.statespace import (
    CANCELLED,
    FILTERED,
    LOG_2PI,
    PREDICTED,
    SETTLED,
    Record,
    System,
    at_step,
    dynamics_vary,
    has_spare_sensors,
    keep_filtered,
    stage_transition,
)
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, kernel, subroutine

# How a forward pass ends.
DONE, DOUBTFUL, FORGOTTEN, OVERFLOWED = range(4)

# Panels of the workspace.
VECTORS, ROWS, ROOT, TRANSITION, _PRODUCT, _NOISE, _NONZEROS, OTHERS = range(8)
# Only triangular factors can be seen to settle, so two steps in this many always get one.
TIDY_PERIOD = 64


def workspace(system: System) -> Values:
    _, r, d = system.noise_root.shape
    return new_panels(OTHERS + 6, max(d + r + 1, SMOOTHED + 1), max(2 * padded(d), d + r + 1))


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
            measure(vectors, TERMS, rows[flats:d], d)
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
def advance(system: System, t: int, work: Values, flats: int, width: int) -> float:
    """Turn the filtered sources into the next step's, with the remainder in the rows below.

    Return twice the log of the flat sources' stretch, which is -inf if A has lost one.
    """
    vectors, rows, G = work[VECTORS], work[ROWS], at_step(system.noise_root, t)
    (r, d), logdet = G.shape, 0.0
    if system.blur:
        G = work[_NOISE]
        blur_states(system, t, vectors, rows[flats:d], G)
    # Spare sensors are judged by what cancels, which takes the graded rows of a triangle.
    may_skip = system.noiseless and not has_spare_sensors(system) and t % TIDY_PERIOD > 1
    has_room = may_skip and not flats and make_room(rows, d, r, width)
    first_noise = d - r if has_room else d
    if has_room:
        copy(rows[d:], rows[first_noise:], r, width)
    is_replay = width > padded(d)  # which needs the state only to choose the rotations
    if not (has_room and is_replay):
        _transition(system, t, work, flats)
    for i in range(first_noise, first_noise + r):
        clear_row(rows, i, width)
    copy(rows[first_noise:], G, r, d)
    for pivot in range(flats):
        set_row(vectors, WEIGHTS, 1.0, rows, pivot, d)
        column = heaviest(vectors, 0, d)
        if rows[pivot, column] == 0:
            return -math.inf
        for i in range(d + r):
            vectors[WEIGHTS, i] = rows[i, column]
        logdet += 2 * eliminate(rows, vectors, pivot, d + r, width)
    if not has_room:
        triangularise(rows, vectors, flats, d + r, d, width)
    return logdet


@inlined
def _transition(system: System, t: int, work: Values, flats: int) -> None:
    """Multiply each source by A, and make exact the zeros that later steps will look for."""
    vectors, rows, product = work[VECTORS], work[ROWS], work[_PRODUCT]
    A = at_step(system.transition, t)
    d = len(A)
    if system.sparse:
        multiply_sparse(product, rows, work[TRANSITION], work[_NONZEROS], d)
    else:
        multiply(product, rows, work[TRANSITION], d, d, d)
    for i in range(flats):
        for j in range(d):
            product[i, j] = clean_dot(rows, i, A, j, d)
    if system.noiseless:
        measure(vectors, SPARE, rows[flats:d], d)
        combine_squares(vectors, TERMS, SPARE, work[TRANSITION], d)
        drop_round_off(product, vectors, flats, d)
    copy(rows, product, d, padded(d))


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
def _covariance(out: Values, rows: Values, flats: int, d: int) -> None:
    multiply_symmetric(out, out, 0.0, rows[flats:].T, rows[flats:], d - flats, d)
    for i in range(d if flats else 0):
        for j in range(d):
            shared = 0.0
            for k in range(flats):
                shared += rows[k, i] * rows[k, j]
            if shared != 0:
                out[i, j] = math.copysign(math.inf, shared)


@subroutine
def _keep_innovations(out: Values, t: int, sensors: Sensors, count: int) -> None:
    for k in range(count):
        j = sensors.noise.order[k]
        out[0, t, j], out[1, t, j] = sensors.innovation[k], sensors.precision[k]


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
    for t in range(start, stop):
        count, changed = select(system, y, t, sensors, t == start or system.blur > 0)
        if t == start or dynamics_vary(system):
            stage_transition(work[TRANSITION], system, t)
            changed = True
            if system.sparse:  # the backward pass uses this list too
                list_nonzeros(work[_NONZEROS], work[TRANSITION], d)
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
            if system.blur:
                blur_sensors(system, y, t, sensors, count, vectors, rows[flats:d])
            flats, logdet = observe(work, sensors, count, flats, d, padded(d))
            if keep == FILTERED:
                _covariance(filtered, rows, flats, d)
        deviance += absorb(system, y, t, sensors, count, vectors, MEAN, d)
        if fresh:
            logdet += advance(system, t, work, flats, padded(d))
            settled = last_flat < t and has_settled(rows, root, d)
        deviance += logdet
        if not abs(deviance) < math.inf:
            return FORGOTTEN if logdet == -math.inf else OVERFLOWED, t, flats, 0.0
        if keep == FILTERED:
            keep_filtered(record, t - len(y), filtered, vectors[MEAN:])
        if record.innovations.size:
            _keep_innovations(record.innovations, t, sensors, count)
        elif system.noiseless:
            if not is_harmless(system, y, t, sensors, count, vectors):
                return DOUBTFUL, t, flats, 0.0
            transform(vectors, PROBE, SPARE, work[TRANSITION], d)
        transform(vectors, MEAN, SPARE, work[TRANSITION], d)
    copy(state, rows, d, d)
    copy(state[d:], vectors[MEAN:], 1, d)
    return DONE, last_flat, flats, -deviance / 2

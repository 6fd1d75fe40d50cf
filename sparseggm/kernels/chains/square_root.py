"""The Kalman filter on covariance factors: the careful form, which covers every model.

It is the array algorithm of Morf and Kailath, "Square-root algorithms for least-squares estimation"
(1975). A step rotates the factor's d rows and the new noise into innovations, the next state's d
rows, and a remainder that nothing later depends on. No matrix is inverted, so any covariance may be
singular. About 6d³ flops a step.

The k rows of a diffuse start come first, so a step has n = k + d rows. See `diffuse`.
"""

import math

from sparseggm.kernels.chains.diffuse import (
    assimilate,
    collapse,
    mark_undetermined,
    pack,
    rebase,
    sensor_unit,
    size_of,
    unpack,
)
from sparseggm.kernels.chains.factors import (
    MEAN,
    PROBE,
    SPARE,
    TERMS,
    VECTOR_COUNT,
    WEIGHTS,
    clean_dot,
    drop_round_off,
    heaviest,
    make_room,
    measure,
    reflect,
    triangularise,
)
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
from sparseggm.kernels.chains.round_off import (
    has_overshot,
    is_harmless,
    regularise_sensors,
    regularise_states,
)
from sparseggm.kernels.chains.sensors import Sensors, absorb, read, select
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
    has_spare_sensors,
    is_finite,
    keep_filtered,
    keep_forecast_means,
    nanoseconds,
    stage_transition,
)
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.tolerances import CANCELLED, ROW_ERROR

# How a forward pass ends.
DONE, DOUBTFUL, UNDETERMINED, OVERFLOWED, OVERSHOT = range(5)

# Panels of the workspace.
VECTORS, ROWS, ROOT, TRANSITION, EQUATIONS, _PRODUCT, _NOISE, _NONZEROS, OTHERS = range(9)
_COPY = OTHERS + 1  # of VECTORS and ROWS, and then of EQUATIONS
# Only triangular factors show a steady state, so two steps in this many always get one.
TIDY_PERIOD = 64


def workspace(system: System, k: int) -> Values:
    """Allocate the panels for a start with k diffuse directions."""
    _, r, d = system.noise_root.shape
    rows = k + d + r + 1
    return new_panels(OTHERS + 6, max(rows, VECTOR_COUNT), max(padded(d) + d + k, rows))


@inlined
def _condition(
    work: Values, sensors: Sensors, s: int, floor: float, k: int, n: int, d: int, width: int
) -> float:
    """Condition rows k to n on sensor s. Find its gain and precision; return a log-determinant.

    A noiseless sensor is fixed if its weights cancel, or are all below `floor`.
    """
    vectors, rows, c, noise = work[VECTORS], work[ROWS], sensors.rows, sensors.noise.variance[s]
    clear_row(rows, n, width)  # the sensor's noise is one more row
    vectors[WEIGHTS, n] = math.sqrt(noise)
    for i in range(k, n):
        vectors[WEIGHTS, i] = dot(c, s, rows, i, d)
    sensors.precision[s] = math.inf
    if noise == 0:
        measure(vectors, TERMS, rows[k:n], d)
        largest = vectors[WEIGHTS, heaviest(vectors, k, n + 1)]
        if largest**2 < CANCELLED**2 * dot_squares(c, s, vectors, TERMS, d) + floor**2:
            return 0.0
    deviation = reflect(rows, vectors, k, n + 1, n, width)
    if noise == 0:
        drop_round_off(rows, vectors, k, n, d)
    if deviation == 0:
        return 0.0
    set_row(sensors.gain, s, 1 / deviation, rows, n, width)
    sensors.precision[s] = 1 / (deviation * deviation)
    return LOG_2PI + 2 * math.log(deviation)


@inlined
def observe(work: Values, sensors: Sensors, count: int, d: int, width: int) -> float:
    """Find the gains, and leave the filtered factor. Return a log-determinant."""
    logdet = 0.0
    for s in range(count):
        logdet += _condition(work, sensors, s, 0.0, 0, d, d, width)
    return logdet


@subroutine
def observe_diffuse(
    system: System, y: Values, t: int, work: Values,
    sensors: Sensors, count: int, k: int, width: int,
) -> tuple[int, float, float]:  # fmt: skip
    """Do the work of `observe` and `absorb`, with k diffuse rows.

    Return how many are left; a log-determinant, which is -inf if one of them can never be seen;
    and the weighted squares.
    """
    vectors, rows, equations = work[VECTORS], work[ROWS], work[EQUATIONS]
    d, scales = system.transition.shape[1], at_step(system.scales, t)
    final = at_step(system.scales, len(y))
    n, logdet, squares, size = k + d, 0.0, 0.0, 0.0
    for s in range(count):
        for i in range(k, n if system.noiseless else k):
            size = max(size, size_of(rows, i, scales, d))
        floor = ROW_ERROR * size * scales[d + sensors.noise.order[s]]
        logdet += _condition(work, sensors, s, floor, k, n, d, width)
        predicted = dot(sensors.rows, s, vectors, MEAN, d)
        sensors.innovation[s] = error = read(system, y, t, sensors, s) - predicted
        k, pivots, residual = assimilate(
            rows, vectors, equations, scales, final, sensors, s, k, d, width
        )
        logdet, squares = logdet + pivots, squares + residual
        if not system.regularisation:  # the checks on round-off need what moved the mean
            sensors.innovation[s] = error
    if t == len(y) - 1:  # there are no more data to wait for
        k, pivots = collapse(rows, vectors, equations, scales, scales, 0.0, k, d, width)
        logdet += pivots
    elif n == k + d:  # or else the noise stays, since an equation without any cannot wait for QR
        logdet += rebase(rows, vectors, final, k, n, d, width)
    return k, logdet, squares


@inlined
def advance(system: System, t: int, work: Values, k: int, n: int, width: int) -> None:
    """Turn the n filtered rows into the next step's k + d, with the remainder in the rows below."""
    vectors, rows, G = work[VECTORS], work[ROWS], at_step(system.noise_root, t)
    r, d = G.shape
    if system.regularisation:
        G = work[_NOISE]
        regularise_states(system, t, vectors, rows[k:n], G)
    # Spare sensors are judged by what cancels, which takes the graded rows of a triangle.
    may_skip = system.noiseless and not has_spare_sensors(system) and t % TIDY_PERIOD > 1
    has_room = may_skip and n == d and make_room(rows, d, r, width)
    first_noise = d - r if has_room else n
    if has_room:
        copy(rows[d:], rows[first_noise:], r, width)
    is_replay = width > padded(d)  # which needs the state only to choose the rotations
    if not (has_room and is_replay):
        _transition(system, t, work, k, n)
    for i in range(first_noise, first_noise + r):
        clear_row(rows, i, width)
    copy(rows[first_noise:], G, r, d)
    if not has_room:
        triangularise(rows, vectors, k, n + r, d, width)


@inlined
def _transition(system: System, t: int, work: Values, k: int, n: int) -> None:
    """Multiply each row by A, and make exact the zeros that later steps will look for."""
    vectors, rows, product = work[VECTORS], work[ROWS], work[_PRODUCT]
    A = at_step(system.transition, t)
    d = len(A)
    if system.sparse:
        multiply_sparse(product, rows, work[TRANSITION], work[_NONZEROS], n, d)
    else:
        multiply(product, rows, work[TRANSITION], n, d, d)
    for i in range(k):
        for j in range(d):
            if product[i, j]:
                product[i, j] = clean_dot(rows, i, A, j, d)
    if system.noiseless:
        measure(vectors, SPARE, rows[k:n], d)
        combine_squares(vectors, TERMS, SPARE, work[TRANSITION], d)
        drop_round_off(product, vectors, k, n, d)
    copy(rows, product, n, padded(d))


@inlined
def is_steady(new: Values, old: Values, d: int) -> bool:
    """Compare two factors, column by column."""
    for j in range(d):
        size = change = 0.0
        for i in range(d):
            size += abs(new[i, j])
            change += abs(new[i, j] - old[i, j])
        if not change <= STEADY * size:
            return False
    return True


@subroutine
def _collapse_copy(system: System, t: int, work: Values, k: int, n: int) -> int:
    """Collapse, in a copy, all that the data so far determine. Return how many rows stay flat."""
    d, scales = system.transition.shape[1], at_step(system.scales, t)
    vectors, rows, equations = work[_COPY + VECTORS], work[_COPY + ROWS], work[_COPY + 2]
    copy(vectors, work[VECTORS], VECTOR_COUNT, d + 1)
    copy(rows, work[ROWS], n, d)
    copy(equations, work[EQUATIONS], k + 1, d + 2)
    return collapse(rows, vectors, equations, scales, scales, 0.0, k, d, padded(d))[0]


@subroutine
def _keep_diffuse(
    system: System, t: int, record: Record, from_end: int, work: Values, k: int, n: int
) -> None:
    """Store the filtered law of a step that began with diffuse rows."""
    if len(record.mean) + from_end < 0:
        return
    d, covariance, rows = record.mean.shape[1], work[OTHERS], work[_COPY + ROWS]
    k = _collapse_copy(system, t, work, k, n)
    multiply_symmetric(covariance, covariance, 0.0, rows[k:].T, rows[k:], n - k, d)
    mark_undetermined(covariance, rows, at_step(system.scales, t), k, d)
    keep_filtered(record, from_end, covariance, work[_COPY + VECTORS][MEAN:])


@subroutine
def _keep_forecasts(
    system: System, t: int, record: Record, step: int, work: Values, k: int, n: int
) -> None:
    """Store the law of y[t] from the predicted rows, since the terms of C·P·Cᵀ may cancel."""
    C, d, panels = at_step(system.observation, t), n - k, _COPY if k else 0
    if k:
        k = _collapse_copy(system, t, work, k, n)
    vectors, rows = work[panels + VECTORS], work[panels + ROWS]
    keep_forecast_means(record, step, system, t, vectors[MEAN])
    clear_row(vectors, SPARE, d)
    for j in range(len(C)):
        copy(vectors[SPARE:], C[j:], 1, d)
        variance = abs(at_step(system.observation_cov, t)[j, j])
        for p in range(k, n):
            variance += dot(vectors, SPARE, rows, p, d) ** 2
        for p in range(k):
            scales = at_step(system.scales, t)
            possible = sensor_unit(C, j, j, scales, d) * size_of(rows, p, scales, d)
            if abs(dot(vectors, SPARE, rows, p, d)) > CANCELLED * possible:
                variance = math.inf
        record.forecasts[1, step, j] = variance


@subroutine
def _keep_innovations(out: Values, t: int, sensors: Sensors, count: int) -> None:
    for k in range(count):
        j = sensors.noise.order[k]
        out[0, t, j], out[1, t, j] = sensors.innovation[k], sensors.precision[k]


@kernel
def filter_forward(
    system: System, y: Values, start: int, stop: int, state: Values, diffuse: Values,
    keep: int, record: Record, history: Values, sensors: Sensors, work: Values,
) -> tuple[int, int, int, int, float]:  # fmt: skip
    """Filter from `start` up to `stop`, advancing `state` and the packed `diffuse` directions.

    `state` is a factor and then the mean. If predictions are kept, each step's `diffuse` is added
    to `history`. Return how it ended; the step that failed, or else the last that began diffuse;
    how many directions are left; the rows of `history` used; and the log-likelihood.
    """
    d, k = len(state) - 1, len(diffuse)
    vectors, rows, root, filtered = work[VECTORS], work[ROWS], work[ROOT], work[OTHERS]
    unpack(diffuse, rows, vectors, work[EQUATIONS], k, d)
    copy(rows[k:], state, d, d)
    copy(vectors[MEAN:], state[d:], 1, d)
    deviance, logdet, computed_at, steady = 0.0, 0.0, start, False
    status, step, used = DONE, -1, 0
    first_kept = len(y) - record.forecasts.shape[1]
    (means, covariances), elapsed = nanoseconds(system), 0
    for t in range(start, stop):
        elapsed = pace(elapsed, means)
        count, changed = select(system, y, t, sensors, t == start or system.regularisation > 0)
        if t == start or dynamics_vary(system):
            stage_transition(work[TRANSITION], system, t)
            changed = True
            if system.sparse:  # the backward pass uses this list too
                list_nonzeros(work[_NONZEROS], work[TRANSITION], d)
        fresh, n = changed or not steady, k + d
        if keep == PREDICTED:
            computed_at = t if fresh else computed_at
            record.computed_at[t], record.diffuse[t] = computed_at, k
            for i in range(d):
                record.mean[t, i] = vectors[MEAN, i]
        elif t > first_kept and not fresh:
            keep_forecast_means(record, t - first_kept, system, t, vectors[MEAN])
        elif t >= first_kept:
            _keep_forecasts(system, t, record, t - first_kept, work, k, n)
        if fresh:
            elapsed += covariances
            copy(root, rows[k:], d, padded(d))
            if keep == PREDICTED:
                copy(record.covariance[t], root, d, d)
            if system.regularisation:
                regularise_sensors(system, y, t, sensors, count, vectors, rows[k:n])
        if k:
            elapsed += covariances
            if keep == PREDICTED:
                pack(history[used:], rows, vectors, work[EQUATIONS], k, d)
                used += k
            k, logdet, squares = observe_diffuse(system, y, t, work, sensors, count, k, padded(d))
            step, deviance = t, deviance + squares
            if keep == FILTERED:
                _keep_diffuse(system, t, record, t - len(y), work, k, n)
        else:
            if fresh:
                logdet = observe(work, sensors, count, d, padded(d))
            if fresh and keep == FILTERED:
                multiply_symmetric(filtered, filtered, 0.0, rows.T, rows, d, d)
            deviance += absorb(system, y, t, sensors, count, vectors, MEAN, d)
            if keep == FILTERED:
                keep_filtered(record, t - len(y), filtered, vectors[MEAN:])
        if fresh:
            advance(system, t, work, k, n, padded(d))
            steady = n == d and is_steady(rows, root, d)
        deviance += logdet
        if not abs(deviance) < math.inf:
            status, step = UNDETERMINED if logdet == -math.inf else OVERFLOWED, t
            break
        if fresh and has_overshot(system, y, t, sensors, count):
            status, step = OVERSHOT, t
            break
        if record.innovations.size:
            _keep_innovations(record.innovations, t, sensors, count)
        elif system.noiseless:
            if not is_harmless(system, y, t, sensors, count, vectors):
                status, step = DOUBTFUL, t
                break
            transform(vectors, PROBE, SPARE, work[TRANSITION], d)
        transform(vectors, MEAN, SPARE, work[TRANSITION], d)
        add_offset(vectors, MEAN, system, t)
    pack(diffuse, rows, vectors, work[EQUATIONS], k, d)
    copy(state, rows[k:], d, d)
    copy(state[d:], vectors[MEAN:], 1, d)
    if status == DONE and not is_finite(state):
        status, step = OVERFLOWED, stop - 1
    return status, step, k, used, -deviance / 2

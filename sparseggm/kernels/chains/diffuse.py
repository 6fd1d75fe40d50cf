"""A diffuse start, by the augmented filter: de Jong, "The diffuse Kalman filter" (1991).

The state is x = mean + Σⱼ δⱼ·rows[j] + noise, where the k coefficients δ have a flat density. The
filter runs as if δ were known, so each innovation is one equation of a regression on δ, and QR
accumulates these as R·δ = z + e, with e standard normal. Once they determine a coefficient well, it
is collapsed: its row becomes a row of the covariance factor. Collapsing sooner would send the mean
far away, and bringing it back would cancel its digits. So round-off is judged by the `scales` of
the step, but "well" by the `final` ones too, which allow for all the data that are to come.

The `equations` panel has R in its first k rows and columns, z in column d, and the derivative of z
in the latest innovation in column d + 1. Row k is where an equation enters or leaves.
"""

import math

from sparseggm.kernels.chains.factors import (
    ERRORS,
    GAIN,
    MEAN,
    NEW_ERRORS,
    SPARE,
    TERMS,
    TINY,
    WEIGHTS,
    eliminate,
    measure,
    reflect,
    subtract_row,
    triangularise,
)
from sparseggm.kernels.chains.panels import add_row, clear_row, dot, set_row
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import LOG_2PI
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, subroutine
from sparseggm.tolerances import CANCELLED

# A coefficient is well determined once its column of R is this share of what one equation could
# give it. Collapsing it then costs the mean two digits at most.
WELL_DETERMINED = 1e-2


@inlined
def size_of(rows: Values, j: int, scales: Values, d: int) -> float:
    """Return the largest entry of rows[j], in natural units. See `scales`."""
    size = 0.0
    for i in range(d):
        size = max(size, abs(rows[j, i]) * scales[i])
    return size


@inlined
def sensor_unit(rows: Values, s: int, sensor: int, scales: Values, d: int) -> float:
    """Return the weight that a direction of unit size could have in a sensor, which is rows[s]."""
    unit = scales[d + sensor]
    for i in range(d):  # decorrelation may have added stronger sensors
        if scales[i]:
            unit = max(unit, abs(rows[s, i]) / scales[i])
    return unit


@subroutine
def _reach(rows: Values, j: int, scales: Values, final: Values, d: int) -> float:
    """Return the size of rows[j] now or in the end, whichever is larger."""
    return max(size_of(rows, j, scales, d), size_of(rows, j, final, d))


@inlined
def packed_width(d: int) -> int:
    """Return the length of a direction's record: its row, its equation and two ERRORS."""
    return 2 * d + 3


@subroutine
def pack(out: Values, rows: Values, vectors: Values, equations: Values, k: int, d: int) -> None:
    for j in range(k):
        for i in range(d):
            out[j, i], out[j, d + i] = rows[j, i], equations[j, i]
        out[j, 2 * d] = equations[j, d]
        out[j, 2 * d + 1], out[j, 2 * d + 2] = vectors[ERRORS, j], vectors[ERRORS, d]


@subroutine
def unpack(kept: Values, rows: Values, vectors: Values, equations: Values, k: int, d: int) -> None:
    clear_row(equations, k, d + 2)
    for j in range(k):
        for i in range(d):
            rows[j, i], equations[j, i] = kept[j, i], kept[j, d + i]
        equations[j, d] = kept[j, 2 * d]
        vectors[ERRORS, j], vectors[ERRORS, d] = kept[j, 2 * d + 1], kept[j, 2 * d + 2]


@subroutine
def assimilate(
    rows: Values, vectors: Values, equations: Values, scales: Values, final: Values,
    sensors: Sensors, s: int, k: int, d: int, width: int,
) -> tuple[int, float, float]:  # fmt: skip
    """Take in sensor s, given the innovation, gain and precision that it has if δ = 0.

    Leave those of its recursive residual, whose precision is 0 if the regression absorbs it all.
    Return the new k, and what -2·log-likelihood gains in log-determinant and in squares.
    """
    is_exact, error, logdet = sensors.precision[s] == math.inf, sensors.innovation[s], 0.0
    slope = 1.0 if is_exact else math.sqrt(sensors.precision[s])
    unit = sensor_unit(sensors.rows, s, sensors.noise.order[s], scales, d)
    clear_row(vectors, GAIN, width)
    if not is_exact:
        set_row(vectors, GAIN, 1.0, sensors.gain, s, width)
        add_row(vectors, MEAN, error, vectors, GAIN, width)
    clear_row(vectors, NEW_ERRORS, d + 1)
    pivot, best = -1, 0.0
    for j in range(k):
        weight = dot(sensors.rows, s, rows, j, d)
        if weight:
            equations[k, j], possible = slope * weight, unit * size_of(rows, j, scales, d)
            vectors[NEW_ERRORS, j], vectors[NEW_ERRORS, d] = possible, unit
            subtract_row(rows, j, weight, vectors, GAIN, width)
            if is_exact and abs(weight) > CANCELLED * possible:
                strength = abs(weight) / _reach(rows, j, scales, final, d)
                if strength > best:
                    pivot, best = j, strength
    equations[k, d], equations[k, d + 1] = slope * error, slope
    if is_exact and pivot < 0:  # the earlier data fix this entry
        clear_row(equations, k, d + 2)
        return k, 0.0, 0.0
    if is_exact:
        for i in range(k + 1):
            vectors[WEIGHTS, i] = equations[i, pivot]
        logdet = 2 * eliminate(equations, vectors, k, k + 1, d + 2)
        _substitute(rows, vectors, equations, pivot, k, d, width)
        k -= 1
        clear_row(rows, k, width)
    k, collapsed = collapse(rows, vectors, equations, scales, final, WELL_DETERMINED, k, d, width)
    set_row(sensors.gain, s, 1.0, vectors, GAIN, width)
    return k, logdet + collapsed, _take_residual(vectors, equations, sensors, s, k, d)


@subroutine
def collapse(
    rows: Values, vectors: Values, equations: Values, scales: Values, final: Values,
    strength: float, k: int, d: int, width: int,
) -> tuple[int, float]:  # fmt: skip
    """Collapse each coefficient that is determined with this strength, the strongest first.

    Return the new k and a log-determinant. Round-off determines nothing, however low `strength`.
    """
    logdet = 0.0
    while True:
        measure(vectors, TERMS, equations[: k + 1], d + 2)
        slope = math.sqrt(vectors[TERMS, d + 1])
        pivot, best = -1, strength * max(vectors[ERRORS, d], slope * vectors[NEW_ERRORS, d])
        for j in range(k):
            norm, size = math.sqrt(vectors[TERMS, j]), _reach(rows, j, scales, final, d)
            if norm > TINY + CANCELLED * _errors(vectors, j, slope) and norm / size > best:
                pivot, best = j, norm / size
        if pivot < 0:
            return k, logdet
        for i in range(k + 1):
            vectors[WEIGHTS, i] = equations[i, pivot]
        reflect(equations, vectors, 0, k + 1, k, d + 2)
        logdet += 2 * _substitute(rows, vectors, equations, pivot, k, d, width) - LOG_2PI
        k -= 1


@inlined
def _errors(vectors: Values, j: int, slope: float) -> float:
    """Return the round-off in column j over eps, with what is left of the latest equation's."""
    return math.hypot(vectors[ERRORS, j], slope * vectors[NEW_ERRORS, j])


@subroutine
def _substitute(
    rows: Values, vectors: Values, equations: Values, pivot: int, k: int, d: int, width: int
) -> float:
    """Solve equation k, the only one to hold δ[pivot], and put its noise in rows[k - 1].

    Return the log of the pivot.
    """
    last = k - 1
    for j in range(k):
        vectors[WEIGHTS, j] = equations[k, j]
        if j != pivot:
            inherited = vectors[ERRORS, pivot] * equations[k, j] / equations[k, pivot]
            vectors[ERRORS, j] = math.hypot(vectors[ERRORS, j], inherited)
    log_pivot = eliminate(rows, vectors, pivot, k, width)
    add_row(vectors, MEAN, equations[k, d], rows, pivot, width)
    add_row(vectors, GAIN, equations[k, d + 1], rows, pivot, width)
    clear_row(equations, k, d + 2)
    set_row(vectors, SPARE, 1.0, rows, pivot, width)
    set_row(rows, pivot, 1.0, rows, last, width)
    set_row(rows, last, 1.0, vectors, SPARE, width)
    for i in range(k):
        equations[i, pivot] = equations[i, last]
        equations[i, last] = 0.0
    for errors in (ERRORS, NEW_ERRORS):
        vectors[errors, pivot] = vectors[errors, last]
    return log_pivot


@subroutine
def _take_residual(
    vectors: Values, equations: Values, sensors: Sensors, s: int, k: int, d: int
) -> float:
    """Triangularise the equations, and return the square of the one that is left without δ.

    That is a recursive residual (Brown, Durbin and Evans, 1975). TERMS is as `collapse` left it.
    """
    slope = math.sqrt(vectors[TERMS, d + 1])
    for j in range(k):
        vectors[ERRORS, j] = _errors(vectors, j, slope) if vectors[TERMS, j] else 0.0
    rank = triangularise(equations, vectors, 0, k + 1, k, d + 2)
    heaviest = max(vectors[ERRORS, d], slope * vectors[NEW_ERRORS, d])
    vectors[ERRORS, d] = heaviest if rank else 0.0
    squares = precision = product = 0.0
    for i in range(rank, k + 1):
        squares += equations[i, d] ** 2
        precision += equations[i, d + 1] ** 2
        product += equations[i, d] * equations[i, d + 1]
        equations[i, d] = 0.0
    for i in range(k + 1):
        equations[i, d + 1] = 0.0
    sensors.precision[s] = precision
    if precision:
        sensors.innovation[s] = product / precision
    return squares


@subroutine
def rebase(
    rows: Values, vectors: Values, scales: Values, k: int, n: int, d: int, width: int
) -> float:
    """Let each direction that no equation holds absorb its share of the mean and the other rows.

    Over a long gap that keeps the directions apart, and the moments from growing along them.
    Return twice the log of their stretch, which is -inf if the transition has erased one of them.
    """
    logdet = 0.0
    for j in range(k):
        if vectors[ERRORS, j]:
            continue
        column, largest, is_seen = 0, 0.0, size_of(rows, j, scales, d) > 0
        for i in range(d):
            size = abs(rows[j, i]) * (scales[i] if is_seen else 1.0)
            if size > largest:
                column, largest = i, size
        if not largest:
            return -math.inf
        for i in range(n):
            vectors[WEIGHTS, i] = rows[i, column]
        logdet += 2 * eliminate(rows, vectors, j, n, width)
        add_row(vectors, MEAN, -vectors[MEAN, column], rows, j, width)
    return logdet


@subroutine
def mark_undetermined(covariance: Values, rows: Values, scales: Values, k: int, d: int) -> None:
    """Make infinite the entries that the first k rows reach. Round-off in these rows is cleared."""
    for p in range(k):
        least = CANCELLED * size_of(rows, p, scales, d)
        for i in range(d):
            if 0 < abs(rows[p, i]) * scales[i] < least:
                rows[p, i] = 0.0
    for i in range(d):
        for j in range(d):
            shared = 0.0
            for p in range(k):
                shared += rows[p, i] * rows[p, j]
            if shared:
                covariance[i, j] = math.copysign(math.inf, shared)

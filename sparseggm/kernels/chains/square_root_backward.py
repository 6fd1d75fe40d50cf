"""Smoothing and posterior draws, backward through the square-root filter's rotations.

Each step is replayed with an identity matrix beside its rows. That matrix then shows the rows'
coefficients u in terms of what they became: u = shift + u_next·back + z·remainder, where the shift
comes from the innovations and no datum says anything about z. Replays match to the bit, as they
must: where a factor is singular, round-off chooses the rotation.
"""

from sparseggm.kernels.chains.diffuse import unpack
from sparseggm.kernels.chains.factors import MEAN, SMOOTHED, SPARE, are_empty, triangularise
from sparseggm.kernels.chains.panels import (
    add_row,
    clear_row,
    combine,
    copy,
    multiply,
    multiply_symmetric,
    padded,
    set_row,
)
from sparseggm.kernels.chains.round_off import regularise_sensors
from sparseggm.kernels.chains.sensors import Sensors, absorb, select
from sparseggm.kernels.chains.square_root import (
    EQUATIONS,
    OTHERS,
    ROOT,
    ROWS,
    TRANSITION,
    VECTORS,
    advance,
    is_steady,
    observe,
    observe_diffuse,
)
from sparseggm.kernels.chains.statespace import (
    Record,
    System,
    dynamics_vary,
    nanoseconds,
    stage_transition,
)
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.lanes import trailing

_STACK, _POSTERIOR, _STATE, _EARLIER, _COVARIANCE, _LAG = range(OTHERS, OTHERS + 6)


@inlined
def _replay(
    system: System, y: Values, t: int, first: bool,
    record: Record, diffuse: Values, sensors: Sensors, work: Values,
) -> bool:  # fmt: skip
    """Find step t's rows in ROOT, its back and remainder, and put its shift in SPARE.

    Return whether the matrices differ from those of step t + 1.
    """
    d, k = system.transition.shape[1], len(diffuse)
    n, w, vectors, rows, root = k + d, padded(d), work[VECTORS], work[ROWS], work[ROOT]
    width, computed_at = w + padded(n), record.computed_at[t] + 0  # as int64, to compile once
    count, _ = select(system, y, t, sensors, first or system.regularisation > 0)
    if first or dynamics_vary(system):
        stage_transition(work[TRANSITION], system, t)
    fresh = first or computed_at != record.computed_at[t + 1]
    clear_row(vectors, MEAN, width)
    copy(vectors[MEAN:], record.mean[t:], 1, d)
    if k:
        unpack(diffuse, root, vectors, work[EQUATIONS], k, d)
    if fresh:
        copy(root[k:], record.covariance[computed_at], d, d)
        for i in range(n):
            clear_row(rows, i, width)
            set_row(rows, i, 1.0, root, i, w)
            rows[i, w + i] = 1.0
        if system.regularisation:
            regularise_sensors(system, y, t, sensors, count, vectors, rows[k:n])
    if k:
        k, _, _ = observe_diffuse(system, y, t, work, sensors, count, k, width)
    else:
        if fresh:
            observe(work, sensors, count, d, width)
        absorb(system, y, t, sensors, count, vectors, MEAN, width)
    if fresh:
        advance(system, computed_at, work, k, n, width)
    for i in range(n):
        vectors[SPARE, i] = vectors[MEAN, w + i]
    return fresh


@kernel
def smooth_backward(
    system: System, y: Values, stop: int, root: Values, posterior: Values,
    record: Record, history: Values, sensors: Sensors, work: Values,
) -> None:  # fmt: skip
    """Smooth the steps before `stop`, whose own covariance factor is `root`.

    `posterior` is the law of its coefficients given all the data: a factor Z, then the mean.
    """
    _, r, d = system.noise_root.shape
    vectors, stack, Z = work[VECTORS], work[_STACK], work[_POSTERIOR]
    back = trailing(work[ROWS], padded(d))  # with the remainder in the rows below
    X, earlier, covariance, lag = work[_STATE], work[_EARLIER], work[_COVARIANCE], work[_LAG]
    copy(Z, posterior, d, d)
    copy(vectors[SMOOTHED:], posterior[d:], 1, d)
    copy(work[ROOT], root, d, d)
    multiply(X, Z, work[ROOT], d, d, d)  # the state's covariance is XᵀX
    steady, n, end = False, d, len(history)
    (means, covariances), elapsed = nanoseconds(system), 0
    for t in range(stop - 1, -1, -1):
        elapsed = pace(elapsed, 2 * means)
        following, n = n, d + record.diffuse[t]
        diffuse, end = history[end - (n - d) : end], end - (n - d)
        fresh = _replay(system, y, t, t == stop - 1, record, diffuse, sensors, work)
        if fresh or not steady:
            elapsed += 2 * covariances
            multiply(stack, Z, back, following, following, n)
            multiply(earlier, stack, work[ROOT], following, n, d)
            multiply(lag, X.T, earlier, d, following, d)
            copy(stack[following:], back[following:], n + r - following, padded(n))
            if fresh and n == following and are_empty(stack, n, n + r, n):
                X, earlier = earlier, X
            else:
                triangularise(stack, vectors, 0, n + r, n, n)
                multiply(X, stack, work[ROOT], n, n, d)
            steady = not fresh and is_steady(stack, Z, d)
            Z, stack = stack, Z
            multiply_symmetric(covariance, covariance, 0.0, X.T, X, n, d)
        copy(record.covariance[t], covariance, d, d)
        copy(record.lag_covariance[t], lag, d, d)
        combine(vectors, MEAN, vectors, SMOOTHED, back, 0, following, n)
        add_row(vectors, MEAN, 1.0, vectors, SPARE, n)
        set_row(vectors, SMOOTHED, 1.0, vectors, MEAN, n)
        combine(vectors, MEAN, vectors, SMOOTHED, work[ROOT], 0, n, d)
        for i in range(d):
            record.mean[t, i] += vectors[MEAN, i]


@kernel
def sample_backward(
    system: System, y: Values, coefficients: Values, draws: Values, spare_draws: Values,
    record: Record, history: Values, sensors: Sensors, work: Values,
) -> None:  # fmt: skip
    """Turn standard normal `draws` (size, steps, d) into paths given the data.

    The noise must have d rows at most. Each path takes d more draws from its row of the panel
    `coefficients`, and one for each diffuse direction from its row of `spare_draws`.
    """
    _, r, d = system.noise_root.shape
    vectors, back = work[VECTORS], trailing(work[ROWS], padded(d))
    n, end, (means, covariances), elapsed = d, len(history), nanoseconds(system), 0
    for t in range(len(y) - 1, -1, -1):
        following, n = n, d + record.diffuse[t]
        diffuse, end = history[end - (n - d) : end], end - (n - d)
        fresh = _replay(system, y, t, t == len(y) - 1, record, diffuse, sensors, work)
        elapsed = pace(elapsed, (1 + len(draws)) * means + fresh * 2 * covariances)
        for path in range(len(draws)):
            combine(vectors, MEAN, coefficients, path, back, 0, following, n)
            add_row(vectors, MEAN, 1.0, vectors, SPARE, n)
            for i in range(following, n):
                add_row(vectors, MEAN, spare_draws[path, i - d], back, i, n)
            for i in range(r):
                add_row(vectors, MEAN, draws[path, t, i], back, n + i, n)
            set_row(coefficients, path, 1.0, vectors, MEAN, n)
            combine(vectors, MEAN, coefficients, path, work[ROOT], 0, n, d)
            for i in range(d):
                draws[path, t, i] = record.mean[t, i] + vectors[MEAN, i]

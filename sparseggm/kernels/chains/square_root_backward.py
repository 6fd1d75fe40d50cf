"""Smoothing and posterior draws, backward through the square-root filter's rotations.

Each step is replayed with an identity matrix beside the state. That matrix then shows the step's
sources u in terms of what they became: u = shift + u_next·back + z·remainder, where the shift comes
from the innovations and no datum says anything about z. Replays match to the bit, as they must:
where a factor is singular, round-off chooses the rotation.
"""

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
from sparseggm.kernels.chains.round_off import blur_sensors
from sparseggm.kernels.chains.sensors import Sensors, absorb, select
from sparseggm.kernels.chains.sources import MEAN, SMOOTHED, SPARE, are_empty, triangularise
from sparseggm.kernels.chains.square_root import (
    OTHERS,
    ROOT,
    ROWS,
    TRANSITION,
    VECTORS,
    advance,
    has_settled,
    observe,
)
from sparseggm.kernels.chains.statespace import Record, System, dynamics_vary, stage_transition
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.lanes import trailing

_STACK, _SOURCES, _STATE, _EARLIER, _COVARIANCE, _LAG = range(OTHERS, OTHERS + 6)


@inlined
def _replay(
    system: System, y: Values, t: int, first: bool, record: Record, sensors: Sensors, work: Values
) -> bool:
    """Find step t's root, back and remainder, and put its shift in SPARE.

    Return whether the matrices differ from those of step t + 1.
    """
    d = system.transition.shape[1]
    w, vectors, rows, root = padded(d), work[VECTORS], work[ROWS], work[ROOT]
    count, _ = select(system, y, t, sensors, first or system.blur > 0)
    if first or dynamics_vary(system):
        stage_transition(work[TRANSITION], system, t)
    fresh = first or record.source[t] != record.source[t + 1]
    clear_row(vectors, MEAN, 2 * w)
    copy(vectors[MEAN:], record.mean[t:], 1, d)
    flats = record.flats[t] + 0  # as int64, or `observe` would compile again
    if fresh:
        copy(root, record.covariance[record.source[t]], d, d)
        for i in range(d):
            clear_row(rows, i, 2 * w)
            set_row(rows, i, 1.0, root, i, w)
            rows[i, w + i] = 1.0
        if system.blur:
            blur_sensors(system, y, t, sensors, count, vectors, rows[flats:d])
        flats, _ = observe(work, sensors, count, flats, d, 2 * w)
    absorb(system, y, t, sensors, count, vectors, MEAN, 2 * w)
    if fresh:
        advance(system, record.source[t] + 0, work, flats, 2 * w)
    for i in range(d):
        vectors[SPARE, i] = vectors[MEAN, w + i]
    return fresh


@kernel
def smooth_backward(
    system: System, y: Values, stop: int, root: Values, sources: Values,
    record: Record, sensors: Sensors, work: Values,
) -> None:  # fmt: skip
    """Smooth the steps before `stop`, whose own sources are `root`.

    `sources` is their law given all the data: d rows Z with covariance ZᵀZ, then the mean.
    """
    _, r, d = system.noise_root.shape
    vectors, stack, Z = work[VECTORS], work[_STACK], work[_SOURCES]
    back = trailing(work[ROWS], padded(d))  # with the remainder in the rows below
    X, earlier, covariance, lag = work[_STATE], work[_EARLIER], work[_COVARIANCE], work[_LAG]
    copy(Z, sources, d, d)
    copy(vectors[SMOOTHED:], sources[d:], 1, d)
    copy(work[ROOT], root, d, d)
    multiply(X, Z, work[ROOT], d, d, d)  # the state's covariance is XᵀX
    settled = False
    for t in range(stop - 1, -1, -1):
        fresh = _replay(system, y, t, t == stop - 1, record, sensors, work)
        if fresh or not settled:
            multiply(stack, Z, back, d, d, d)
            multiply(earlier, stack, work[ROOT], d, d, d)
            multiply(lag, X.T, earlier, d, d, d)
            copy(stack[d:], back[d:], r, padded(d))
            if fresh and are_empty(stack, d, d + r, d):
                X, earlier = earlier, X
            else:
                triangularise(stack, vectors, 0, d + r, d, d)
                multiply(X, stack, work[ROOT], d, d, d)
            settled = not fresh and has_settled(stack, Z, d)
            Z, stack = stack, Z
            multiply_symmetric(covariance, covariance, 0.0, X.T, X, d, d)
        copy(record.covariance[t], covariance, d, d)
        copy(record.lag_covariance[t], lag, d, d)
        combine(vectors, MEAN, vectors, SMOOTHED, back, 0, d, d)
        add_row(vectors, MEAN, 1.0, vectors, SPARE, d)
        set_row(vectors, SMOOTHED, 1.0, vectors, MEAN, d)
        combine(vectors, MEAN, vectors, SMOOTHED, work[ROOT], 0, d, d)
        for i in range(d):
            record.mean[t, i] += vectors[MEAN, i]


@kernel
def sample_backward(
    system: System, y: Values, sources: Values, draws: Values,
    record: Record, sensors: Sensors, work: Values,
) -> None:  # fmt: skip
    """Turn standard normal `draws` (size, steps, d) into paths given the data.

    `sources` is a panel with a standard normal row for each path.
    """
    _, r, d = system.noise_root.shape
    vectors, stack, back = work[VECTORS], work[_STACK], trailing(work[ROWS], padded(d))
    for t in range(len(y) - 1, -1, -1):
        if _replay(system, y, t, t == len(y) - 1, record, sensors, work):
            copy(stack[d:], back[d:], r, padded(d))
            triangularise(stack, vectors, d, d + r, d, d)  # so that d draws are enough
        for path in range(len(draws)):
            combine(vectors, MEAN, sources, path, back, 0, d, d)
            add_row(vectors, MEAN, 1.0, vectors, SPARE, d)
            for i in range(min(r, d)):
                add_row(vectors, MEAN, draws[path, t, i], stack, d + i, d)
            set_row(sources, path, 1.0, vectors, MEAN, d)
            combine(vectors, MEAN, sources, path, work[ROOT], 0, d, d)
            for i in range(d):
                draws[path, t, i] = record.mean[t, i] + vectors[MEAN, i]

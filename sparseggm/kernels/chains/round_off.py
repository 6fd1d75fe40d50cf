"""Round-off in the mean: noticing when it matters, and modelling it as noise.

A noisy sensor's gain damps the mean's error. A noiseless one's is exact, but may multiply that
error at every step, as in solving y[t] = v[t] + 3v[t-1] for v. See `statespace.noiseless`.
"""

import math

from sparseggm.kernels.chains.factors import MEAN, PROBE, SIZES, SPARE, measure
from sparseggm.kernels.chains.panels import add_row, clear_row, copy, dot
from sparseggm.kernels.chains.sensors import Sensors, decorrelation_error
from sparseggm.kernels.chains.statespace import (
    System,
    at_step,
    has_spare_sensors,
    offset_at,
    random_sign,
)
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, subroutine
from sparseggm.tolerances import CONSISTENT, INNOVATION_RESOLVED, MOST_OVERSHOOT, SPARE_RESOLVED

# The gains may multiply the data's round-off by this much, which leaves twelve digits.
MOST_GROWTH = 1e4


@inlined
def is_harmless(
    system: System, y: Values, t: int, sensors: Sensors, count: int, vectors: Values
) -> bool:
    """Say whether round-off is still too small to matter, once step t has been absorbed.

    The probe is a sample of the mean's error over eps, so it obeys the mean's own recursion.
    """
    harmless, (_, m, d) = True, system.observation.shape
    # A lone sensor falls so low only beside an offset.
    resolved = INNOVATION_RESOLVED if m > 1 else 0.0
    if has_spare_sensors(system):
        resolved = SPARE_RESOLVED
    for k in range(count):
        precision, innovation = sensors.precision[k], sensors.innovation[k]
        size = abs(y[t, sensors.noise.order[k]]) + abs(innovation)
        terms = size
        for i in range(d if precision == math.inf or resolved else 0):
            terms += abs(sensors.rows[k, i] * vectors[MEAN, i])
        if precision == math.inf:
            allowed = max(CONSISTENT, system.data_error) * terms
            if system.correlated and abs(innovation) > allowed:
                allowed = decorrelation_error(system, y, t, sensors, k)
            harmless &= abs(innovation) <= allowed
            continue
        error = dot(sensors.rows, k, vectors, PROBE, d)
        add_row(vectors, PROBE, random_sign(t, k) * size - error, sensors.gain, k, d)
        harmless &= not ((error / MOST_GROWTH) ** 2 - terms**2) * precision > 1
        harmless &= not (resolved * terms) ** 2 * precision > 1
    return harmless


@inlined
def has_overshot(system: System, y: Values, t: int, sensors: Sensors, count: int) -> bool:
    """Say whether a gap let the mean grow so far that bringing it back has cancelled its digits.

    The error is eps times the miss, and is judged beside the noise of one step.
    """
    for k in range(count):
        j, miss = sensors.noise.order[k], abs(sensors.innovation[k])
        # A miss of the datum's own size loses only what rounding the datum did.
        if t > 0 and math.isnan(y[t - 1, j]) and miss > 2 * abs(y[t, j]):
            G, variance = at_step(system.noise_root, t - 1), sensors.noise.variance[k]
            for p in range(len(G)):
                for i in range(G.shape[1]):
                    variance += (G[p, i] * sensors.rows[k, i]) ** 2
            # Only if the variance has grown too does the update take the mean back to the data.
            if 0 < MOST_OVERSHOOT**2 * variance < miss**2 < MOST_OVERSHOOT / sensors.precision[k]:
                return True
    return False


@subroutine
def regularise_sensors(
    system: System, y: Values, t: int, sensors: Sensors, count: int, vectors: Values, rows: Values
) -> None:
    """Give each sensor more noise, in proportion to the terms of its innovation.

    The first pass to come by finds the terms, so that all passes add noise in one proportion.
    """
    C, R = at_step(system.observation, t), at_step(system.observation_cov, t)
    d, terms = C.shape[1], system.terms[t]
    clear_row(vectors, SIZES, d)
    _add_sizes(vectors, rows, d)
    for k in range(count):
        j = sensors.noise.order[k]
        if math.isnan(terms[d + j]):
            terms[d + j] = y[t, j] ** 2 + abs(R[j, j])
            for i in range(d):
                terms[d + j] += (C[j, i] ** 2 + sensors.rows[k, i] ** 2) * vectors[SIZES, i]
        sensors.noise.variance[k] += system.regularisation**2 * terms[d + j]


@subroutine
def regularise_states(system: System, t: int, vectors: Values, rows: Values, out: Values) -> None:
    """Write step t's noise root, whose last d rows do the same for each state."""
    A, G = at_step(system.transition, t), at_step(system.noise_root, t)
    (r, d), terms = G.shape, system.terms[t]
    _add_sizes(vectors, rows, d)
    copy(out, G, r, d)
    for j in range(d):
        if math.isnan(terms[j]):
            terms[j] = offset_at(system.transition_offset, t, j) ** 2
            for i in range(d):
                terms[j] += A[j, i] ** 2 * vectors[SIZES, i]
            for i in range(r):
                terms[j] += G[i, j] ** 2
        out[r - d + j, j] = system.regularisation * math.sqrt(terms[j])


@subroutine
def _add_sizes(vectors: Values, normal_rows: Values, d: int) -> None:
    """Add each state's mean square to SIZES."""
    measure(vectors, SPARE, normal_rows, d)
    for i in range(d):
        vectors[SIZES, i] += vectors[SPARE, i] + vectors[MEAN, i] ** 2

"""One step's observed entries, made independent and then taken one at a time.

Durbin and Koopman, "Time Series Analysis by State Space Methods" (2012), section 6.4.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.chains.panels import add_row, combine, dot, new_panels, padded
from sparseggm.kernels.chains.semidefinite import Regressions, regress, restore_order
from sparseggm.kernels.chains.statespace import System, at_step, offset_at, sensors_vary
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.tolerances import CANCELLED, DETERMINED


class Sensors(NamedTuple):
    """One step's observed entries. The k-th is rows[k]·x plus independent noise."""

    seen: NDArray[np.bool_]
    noise: Regressions
    rows: Values
    gain: Values
    precision: Values  # of each innovation; 0 if it is diffuse, infinite if it must be zero
    innovation: Values
    values: Values

    @classmethod
    def empty(cls, system: System) -> "Sensors":
        _, m, d = system.observation.shape
        rows, gain = new_panels(2, m, padded(d) + 2 * d)
        if system.correlated:
            noise = Regressions.empty(m)
        else:
            noise = Regressions(np.zeros(m, np.int64), np.zeros(m), rows, rows)
        values = np.zeros((1, padded(m)))
        return cls(np.zeros(m, np.bool_), noise, rows, gain, np.zeros(m), np.zeros(m), values)


@inlined
def select(system: System, y: Values, t: int, sensors: Sensors, fresh: bool) -> tuple[int, bool]:
    """Prepare step t's sensors. Return how many there are, and whether they have changed."""
    seen, order, variance, rows = (
        sensors.seen,
        sensors.noise.order,
        sensors.noise.variance,
        sensors.rows,
    )
    count, changed = 0, fresh or sensors_vary(system)
    for j in range(len(seen)):
        present = not math.isnan(y[t, j])
        changed |= present != seen[j]
        seen[j] = present
        count += present
    if changed and count:
        C, R = at_step(system.observation, t), at_step(system.observation_cov, t)
        if system.correlated:
            _decorrelate(C, R, system.covariance_error, count, sensors)
        else:
            k = 0
            for j in range(len(seen)):
                if seen[j]:
                    order[k], variance[k] = j, max(R[j, j], 0.0)
                    for i in range(C.shape[1]):
                        rows[k, i] = C[j, i]
                    k += 1
    return count, changed


@subroutine
def _decorrelate(C: Values, R: Values, round_off: float, count: int, sensors: Sensors) -> None:
    """Take from each sensor the multiples of the earlier ones that share its noise."""
    regress(R, sensors.seen, DETERMINED, sensors.noise)
    restore_order(R, sensors.seen, sensors.noise)
    order, variance, loading, _ = sensors.noise
    rows, weights, d = sensors.rows, sensors.values, C.shape[1]
    for k in range(count):
        p = order[k]
        for earlier in range(k):
            weights[0, earlier] = loading[earlier, p]
        combine(rows, k, weights, 0, rows, 0, k, d)
        for i in range(d):
            rows[k, i] = C[p, i] - rows[k, i]
        if variance[k] == 0:
            error = round_off * _bound_loadings(R, sensors, k)
            for i in range(d):
                terms = 0.0
                for earlier in range(k):
                    terms += abs(weights[0, earlier] * rows[earlier, i])
                if abs(rows[k, i]) <= max(CANCELLED, error) * terms:
                    rows[k, i] = 0.0


@subroutine
def _bound_loadings(R: Values, sensors: Sensors, k: int) -> float:
    """Put in `values` the terms of the k-th sensor's loadings, and return their error over R's."""
    (order, variance, loading, _), inflation = sensors.noise, 0.0
    for earlier in range(k):
        j, p, terms = order[earlier], order[k], 0.0
        if variance[earlier] > 0:
            inflation += R[j, j] / variance[earlier]
        if loading[earlier, p]:
            terms = abs(loading[earlier, p]) + math.sqrt(abs(R[p, p]) / R[j, j])
        sensors.values[0, earlier] = terms
    return inflation


@subroutine
def decorrelation_error(system: System, y: Values, t: int, sensors: Sensors, k: int) -> float:
    """Bound the error that round-off in R and y leaves in the k-th sensor's value, once read."""
    inflation, terms = _bound_loadings(at_step(system.observation_cov, t), sensors, k), 0.0
    for earlier in range(k):
        terms += sensors.values[0, earlier] * abs(y[t, sensors.noise.order[earlier]])
    return (system.covariance_error * inflation + system.data_error) * terms


@inlined
def read(system: System, y: Values, t: int, sensors: Sensors, k: int) -> float:
    """Return the k-th sensor's value at step t, less its offset. Ask for each k in turn."""
    p, shared = sensors.noise.order[k], sensors.values
    value = y[t, p] - offset_at(system.observation_offset, t, p)
    if not system.correlated:
        return value
    if k == 0:
        for j in range(shared.shape[1]):
            shared[0, j] = 0.0
    value -= shared[0, p]
    add_row(shared, 0, value, sensors.noise.loading, k, shared.shape[1])
    return value


@inlined
def absorb(
    system: System, y: Values, t: int, sensors: Sensors, count: int,
    vectors: Values, mean: int, width: int,
) -> float:  # fmt: skip
    """Move vectors[mean] by each gain times its innovation; return their weighted squares."""
    d, squares = system.observation.shape[2], 0.0
    for k in range(count):
        error = read(system, y, t, sensors, k) - dot(sensors.rows, k, vectors, mean, d)
        sensors.innovation[k] = error
        if sensors.precision[k] < math.inf:
            squares += error * error * sensors.precision[k]
            add_row(vectors, mean, error, sensors.gain, k, width)
    return squares


@kernel
def separate(
    system: System, y: Values, sensors: Sensors, rows: Values, variances: Values, values: Values
) -> None:
    """Restate each observed y[t, j] as values[t, j] = rows[t, j]·x plus independent noise."""
    for t in range(len(y)):
        count, _ = select(system, y, t, sensors, t == 0)
        for k in range(count):
            j = sensors.noise.order[k]
            variances[t, j], values[t, j] = (
                sensors.noise.variance[k],
                read(system, y, t, sensors, k),
            )
            for i in range(rows.shape[2]):
                rows[t, j, i] = sensors.rows[k, i]

"""What both forms of the Kalman recursion share: the model, the sensors, and the mean's update.

Each step's observed entries are made independent and then taken one at a time, as in Durbin and
Koopman, "Time Series Analysis by State Space Methods" (2012), section 6.4.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from sparseggm.kernels.chains.panels import add_row, combine, copy, dot, new_panels, padded
from sparseggm.kernels.chains.semidefinite import Regressions, regress
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import inlined, intrinsic, kernel, subroutine

# A sum this small beside its terms is zero. Only flat and noiseless directions are judged so.
CANCELLED = 1e-11
# A recursion that moves less than this has only its own round-off left to add.
SETTLED = 1e-14

LOG_2PI = math.log(2 * math.pi)

# What a forward pass leaves in its Record.
NOTHING, FILTERED, PREDICTED = range(3)


class System(NamedTuple):
    """Stacks of matrices, one per step. The last one serves every later step."""

    transition: Values  # A
    noise_root: Values  # G, with GᵀG = BQBᵀ
    observation: Values  # C
    observation_cov: Values  # R
    correlated: bool  # some R is not diagonal
    noiseless: bool  # some R is singular, and there is no blur
    blur: float = 0.0  # noise that stands for round-off, as a share of each sum's terms
    terms: Values = np.zeros((0, 0))  # [t] has those of each state, then of each sensor, squared


class Record(NamedTuple):
    """A smoother's results. Until the backward pass reaches a step, they hold its prediction."""

    mean: Values
    covariance: Values
    lag_covariance: Values
    source: Indices  # the step that holds this step's matrices, once they have settled
    flats: Indices  # how many directions are still diffuse
    innovations: Values  # [0, t, j] is that of y[t, j] and [1, t, j] its precision, if wanted


_NO_STEPS, _NO_STACK = np.zeros(0, np.int32), np.zeros((0, 0, 0))
NO_RECORD = Record(np.zeros((0, 0)), _NO_STACK, _NO_STACK, _NO_STEPS, _NO_STEPS, _NO_STACK)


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
        rows, gain = new_panels(2, m, 2 * padded(d))
        if system.correlated:
            noise = Regressions.empty(m)
        else:
            noise = Regressions(np.zeros(m, np.int64), np.zeros(m), rows, rows)
        values = np.zeros((1, padded(m)))
        return cls(np.zeros(m, np.bool_), noise, rows, gain, np.zeros(m), np.zeros(m), values)


@intrinsic
def at_step(typing: Any, stack: Any, t: Any) -> Any:
    """Return stack[min(t, len(stack) - 1)], a view that no subroutine may return."""
    getitem = typing.resolve_function_type(operator.getitem, (stack, types.int64), {})

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        length = builder.extract_value(
            context.make_array(stack)(context, builder, args[0]).shape, 0
        )
        last = builder.sub(length, length.type(1))
        index = builder.select(builder.icmp_signed("<", args[1], last), args[1], last)
        return context.get_function(operator.getitem, getitem)(builder, (args[0], index))

    return getitem, generate


@inlined
def dynamics_vary(system: System) -> bool:
    return len(system.transition) + len(system.noise_root) > 2


@inlined
def sensors_vary(system: System) -> bool:
    return len(system.observation) + len(system.observation_cov) > 2


@inlined
def has_spare_sensors(system: System) -> bool:
    return system.observation.shape[1] > system.noise_root.shape[1]


@inlined
def random_sign(t: int, i: int) -> float:
    """Return ±1, from the top bit of a multiplicative hash."""
    return math.copysign(1.0, (t * t + 1) * 0x2545F4914F6CDD1D * (2 * i * i + 0x5851F42D4C957F2D))


@inlined
def stage_transition(out: Values, system: System, t: int) -> None:
    """Put step t's Aᵀ in a panel."""
    A = at_step(system.transition, t)
    for i in range(len(A)):
        for j in range(len(A)):
            out[j, i] = A[i, j]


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
            _decorrelate(C, R, count, sensors)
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
def _decorrelate(C: Values, R: Values, count: int, sensors: Sensors) -> None:
    """Take from each sensor the multiples of the earlier ones that share its noise."""
    regress(R, sensors.seen, sensors.noise)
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
            for i in range(d):
                terms = 0.0
                for earlier in range(k):
                    terms += abs(weights[0, earlier] * rows[earlier, i])
                if abs(rows[k, i]) <= CANCELLED * terms:
                    rows[k, i] = 0.0


@inlined
def read(system: System, y: Values, t: int, sensors: Sensors, k: int) -> float:
    """Return the k-th sensor's value at step t. Ask for each k in turn."""
    p, shared = sensors.noise.order[k], sensors.values
    if not system.correlated:
        return y[t, p]
    if k == 0:
        for j in range(shared.shape[1]):
            shared[0, j] = 0.0
    value = y[t, p] - shared[0, p]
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


@inlined
def keep_filtered(record: Record, from_end: int, covariance: Values, mean: Values) -> None:
    """Store a step's law, if the record reaches that far back from the end."""
    steps, d = record.mean.shape
    if steps + from_end >= 0:
        copy(record.covariance[steps + from_end], covariance, d, d)
        copy(record.mean[steps + from_end :], mean, 1, d)


@kernel
def propagate(transition: Values, states: Values) -> None:
    """Turn each step's shock into its state, in place: states[t + 1] += A·states[t]."""
    steps, d = states.shape
    for t in range(steps - 1):
        A = at_step(transition, t)
        for i in range(d):
            for j in range(d):
                states[t + 1, i] += A[i, j] * states[t, j]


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

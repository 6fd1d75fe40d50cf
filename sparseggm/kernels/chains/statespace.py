"""What both forms of the Kalman recursion share: the model, and the record of results."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from sparseggm.kernels.chains.panels import copy
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, intrinsic, kernel, subroutine
from sparseggm.tolerances import COVARIANCE_ERROR

# A recursion that moves less than this has only its own round-off left to add.
STEADY = 1e-14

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
    noiseless: bool  # some R is singular, and there is no regularisation
    sparse: bool = False  # A is constant and mostly zeros
    scales: Values = np.zeros((0, 0))  # for a diffuse start: see `scales`
    covariance_error: float = COVARIANCE_ERROR  # the relative round-off in R
    data_error: float = 0.0  # and in y, where R is singular
    regularisation: float = 0.0  # noise that stands for round-off, as a share of each sum's terms
    terms: Values = np.zeros((0, 0))  # [t] has those of each state, then of each sensor, squared
    transition_offset: Values = np.zeros((0, 0))  # a row for each step, and none if it is zero
    observation_offset: Values = np.zeros((0, 0))


class Record(NamedTuple):
    """A smoother's results. Until the backward pass reaches a step, they hold its prediction."""

    mean: Values
    covariance: Values
    lag_covariance: Values
    computed_at: Indices  # the step that holds this step's matrices, in the steady state
    diffuse: Indices  # how many directions are still diffuse
    innovations: Values  # [0, t, j] is that of y[t, j] and [1, t, j] its precision, if wanted
    forecasts: Values  # of the last steps' y, given the earlier: [0] has means and [1] variances


NO_STEPS, _NO_ROWS, _NO_STACK = np.zeros(0, np.int32), np.zeros((0, 0)), np.zeros((0, 0, 0))
NO_RECORD = Record(_NO_ROWS, _NO_STACK, _NO_STACK, NO_STEPS, NO_STEPS, _NO_STACK, _NO_STACK)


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
def nanoseconds(system: System) -> tuple[int, int]:
    """Estimate, for `pace`, the time of a step's means and the time of its covariances."""
    (_, m, d), r = system.observation.shape, system.noise_root.shape[1]
    coupled = m * m * system.correlated
    return 20 + (d + 10) * (d + m) + coupled, 50 + (d + 4) ** 2 * (d + r + m) + coupled * (m + d)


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
def offset_at(offsets: Values, t: int, i: int) -> float:
    return offsets[min(t, len(offsets) - 1), i] if len(offsets) else 0.0


@inlined
def add_offset(vectors: Values, mean: int, system: System, t: int) -> None:
    """Add step t's transition offset to vectors[mean]."""
    for i in range(system.transition_offset.shape[1]):
        vectors[mean, i] += offset_at(system.transition_offset, t, i)


@inlined
def keep_forecast_means(record: Record, step: int, system: System, t: int, mean: Values) -> None:
    """Store the means of y[t], from the state's. The variances are those of the step before."""
    C, forecasts = at_step(system.observation, t), record.forecasts
    for j in range(len(C)):
        value = offset_at(system.observation_offset, t, j)
        for i in range(C.shape[1]):
            value += C[j, i] * mean[i]
        forecasts[0, step, j], forecasts[1, step, j] = value, forecasts[1, max(step - 1, 0), j]


@inlined
def keep_filtered(record: Record, from_end: int, covariance: Values, mean: Values) -> None:
    """Store a step's law, if the record reaches that far back from the end."""
    steps, d = record.mean.shape
    if steps + from_end >= 0:
        copy(record.covariance[steps + from_end], covariance, d, d)
        copy(record.mean[steps + from_end :], mean, 1, d)


@subroutine
def is_finite(state: Values) -> bool:
    total = 0.0
    for i in range(len(state)):
        for j in range(state.shape[1]):
            total += state[i, j]
    return math.isfinite(total)


@kernel
def propagate(transition: Values, states: Values) -> None:
    """Turn each step's shock into its state, in place: states[t + 1] += A·states[t]."""
    (steps, d), elapsed = states.shape, 0
    for t in range(steps - 1):
        elapsed = pace(elapsed, 5 + d * d)
        A = at_step(transition, t)
        for i in range(d):
            for j in range(d):
                states[t + 1, i] += A[i, j] * states[t, j]

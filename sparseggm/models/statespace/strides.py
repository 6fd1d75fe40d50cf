"""The log-likelihood of a large state with few sensors, several steps at a time.

A step costs d³ however little it observes. So append a stride's signals Cx to the state that
follows it: that is a slightly larger model, with the same likelihood and far fewer steps.
"""

from itertools import accumulate

import numpy as np

from sparseggm.kernels.chains import kalman
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import (
    NO_RECORD,
    NOTHING,
    System,
    dynamics_vary,
    sensors_vary,
)
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.stationary import MODERATE

# A stride may add one signal for this many states, and gains little under this many steps.
STATES_PER_SIGNAL, SHORTEST = 3, 4
# Longer strides gain little more, and their powers of A lose digits.
LONGEST = 16
# Setting up takes as long as about this many strides.
SET_UP = 16


def log_likelihood(system: System, y: Values, state: Values) -> float | None:
    """Return log p(y) from x[0]'s covariance and mean, or None where strides are slow or unsafe."""
    _, m, d = system.observation.shape
    stride = min(d // (STATES_PER_SIGNAL * m), len(y) // SET_UP, LONGEST)
    if stride < SHORTEST or dynamics_vary(system) or sensors_vary(system):
        return None
    if len(system.transition_offset) or len(system.observation_offset):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        strided = _strided(system, stride)
    if strided is None:
        return None
    state, odd = state.copy(), len(y) % stride
    first = _filtered(system, y[:odd], state)
    F, G = strided.transition[0, :, :d], strided.noise_root[0]
    covariance = F @ state[:-1] @ F.T + G.T @ G
    state = np.vstack([(covariance + covariance.T) / 2, F @ state[-1]])
    total = first + _filtered(strided, y[odd:].reshape(-1, stride * m), state)
    return total if np.isfinite(total + state.sum()) else None


def _strided(system: System, stride: int) -> System | None:
    """Return the model of (x after a stride, the stride's signals), unless A's powers are large."""
    A, G = system.transition[0], system.noise_root[0]
    C, R = system.observation[0], system.observation_cov[0]
    (r, d), m = G.shape, len(C)
    signals, powers = (
        stride * m,
        np.array(list(accumulate([A] * stride, np.dot, initial=np.eye(d)))),
    )
    if not np.abs(powers).max() <= MODERATE:
        return None
    transition = np.zeros((d + signals, d + signals))
    transition[:d, :d], transition[d:, :d] = powers[-1], (C @ powers[:-1]).reshape(signals, d)
    # What each step's noise adds to the state and to the signals, for each delay.
    to_state = G @ powers[:-1].mT
    to_signals = np.hstack(to_state @ C.T)
    root = np.zeros((stride, r, d + signals))
    root[:, :, :d] = to_state[::-1]
    for step in range(1, stride):
        root[step - 1, :, d + step * m :] = to_signals[:, : signals - step * m]
    return System(
        transition=transition[None],
        noise_root=root.reshape(1, stride * r, d + signals),
        observation=np.eye(signals, d + signals, d)[None],
        observation_cov=np.kron(np.eye(stride), R)[None],
        correlated=system.correlated,
        noiseless=False,
    )


def _filtered(system: System, y: Values, state: Values) -> float:
    """Advance `state` through y. Return the log-likelihood, or NaN if too many digits cancel."""
    obstacle, likelihood = kalman.filter_forward(
        system, y, 0, state, NOTHING, NO_RECORD, Sensors.empty(system), kalman.workspace(system)
    )
    return likelihood if obstacle < 0 else np.nan

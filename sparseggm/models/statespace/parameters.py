"""A state-space model's matrices and data, checked and put in the form that the kernels take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains.scales import find_scales
from sparseggm.kernels.chains.semidefinite import ASYMMETRIC, Regressions, take_roots
from sparseggm.kernels.chains.statespace import System
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values, read_only
from sparseggm.linalg.round_off import epsilon_of
from sparseggm.models.statespace.labels import ChainLabels
from sparseggm.models.statespace.stationary import careful_root, plain_covariance, require_stable
from sparseggm.tolerances import DATA_ULPS, EPS, SINGLE_COVARIANCE_ERROR

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike
    from sparseggm.models.distribution import Distribution

# A transition with this share of nonzeros, as in ARMA models, is quicker without its zeros.
SPARSE_SHARE = 1 / 8

_ONE_DATUM = read_only(np.zeros((1, 1)))
_STARTS = 'initial must be a Gaussian, "stationary" or "diffuse"'


class Roots(NamedTuple):
    """Each matrix of a stack as rootᵀ·root."""

    stack: Values
    least_rank: int
    greatest_rank: int
    correlated: bool
    epsilon: float  # of the type that the matrices came in


class Start(NamedTuple):
    """x[0] = mean + u·root + δ·diffuse, where u is standard normal and δ is flat with density 1."""

    mean: Values
    root: Values  # d × d
    diffuse: Values  # a row for each diffuse direction, and there may be none


class Parameters:
    """Every matrix as a stack over time, and the law of x[0].

    `lengths` has the number of matrices in each parameter that varies.
    """

    def __init__(
        self, matrices: Mapping[str, MatrixLike | None], initial: Distribution | str
    ) -> None:
        self.lengths: dict[str, int] = {}
        self.labels = ChainLabels(matrices)
        noise_gain, observation = matrices["noise_gain"], matrices["observation"]
        A = self._numbers(matrices["transition"], "transition")
        self.scalar = A.ndim == 0
        A = A.reshape(1, 1) if A.shape in ((), (1,)) else A
        if A.ndim < 2 or A.shape[-1] != A.shape[-2] or not A.shape[-1]:
            raise ValueError(
                f"transition must be a square matrix, but has shape {A.shape}. "
                "To vary it in time, pass an array of shape (steps, d, d)."
            )
        self.d = d = A.shape[-1]
        B = None if noise_gain is None else self._map(noise_gain, "noise_gain", -2)
        C = np.eye(d)[None] if observation is None else self._map(observation, "observation", -1)
        self.m = C.shape[1]

        r, because = (d, "state") if B is None else (B.shape[2], "column of noise_gain")
        _, noise = self._covariance(matrices["transition_cov"], "transition_cov", r, because)
        G = noise.stack[:, : noise.greatest_rank]
        if B is not None:
            shared = min(len(G), len(B)) if min(len(G), len(B)) > 1 else None
            G = G[:shared] @ B[:shared].mT
            G = np.linalg.qr(G).R if G.shape[1] > d else G
        R, sensors = self._covariance(
            0.0 if matrices["observation_cov"] is None else matrices["observation_cov"],
            "observation_cov",
            self.m,
            "state" if observation is None else "row of observation",
        )
        self.sensor_roots = sensors.stack
        noiseless = sensors.least_rank < self.m
        A = _stack(A)
        sparse = len(A) == 1 and np.count_nonzero(A) <= SPARSE_SHARE * d * d
        self.diffuse = isinstance(initial, str) and initial == "diffuse"
        G = np.ascontiguousarray(G)
        self.system = System(A, G, C, R, sensors.correlated, noiseless, bool(sparse))
        if sensors.epsilon > EPS:
            self.system = self.system._replace(covariance_error=SINGLE_COVARIANCE_ERROR)
        self.start = self._start(initial)
        # A lone sensor with constant matrices has the same scales for all data.
        self._scales_vary = self.diffuse and (self.m > 1 or bool(self.lengths))
        if self.diffuse and not self._scales_vary:
            self.system = self._scaled(_ONE_DATUM)

    def system_for(self, y: Data, values: Values) -> System:
        """Return the system, with what depends on the data. `values` is `data(y)`."""
        system = self._scaled(values) if self._scales_vary else self.system
        if system.noiseless and (epsilon := epsilon_of(y)) > EPS:
            return system._replace(data_error=DATA_ULPS * epsilon)
        return system

    def data(self, y: Data) -> Values:
        """Return y as a read-only (steps, m) array."""
        if type(y) is np.ndarray and y.dtype == np.float64 and y.flags.c_contiguous:
            values = y.view() if y.flags.aligned else y.copy()
        else:
            values = self.labels.data(y)
        if values.ndim == 1 and (self.m == 1 or not len(values)):
            values = values.reshape(-1, self.m)
        if values.ndim != 2 or values.shape[1] != self.m:
            raise ValueError(
                f"y must have shape (steps, {self.m}), a column for each row of observation, "
                f"but has shape {values.shape}."
            )
        self.require_steps(len(values))
        values.flags.writeable = False
        return values

    def dynamics(self, steps: int) -> tuple[Values, Values]:
        """Return the stacks of A and of the noise's root for the first `steps` transitions."""
        return _window(self.system.transition, 0, steps), _window(self.system.noise_root, 0, steps)

    def sensors(self, start: int, steps: int) -> tuple[Values, Values]:
        """Return the stacks of C and R for these steps."""
        C, R = self.system.observation, self.system.observation_cov
        return _window(C, start, steps), _window(R, start, steps)

    def require_steps(self, steps: int, *, observed: bool = True) -> None:
        """Refuse a job that outlasts a matrix that varies in time."""
        for name, length in self.lengths.items():
            needed = steps * observed if name.startswith("observation") else steps - 1
            if length < needed:
                raise ValueError(
                    f"{name} varies in time and holds {length} matrices, "
                    f"but {steps} steps need {needed}."
                )

    def _scaled(self, y: Values) -> System:
        d, m, steps = self.d, self.m, min(len(y), len(self.system.observation))
        scales = np.empty((max(steps, 1), d + m))
        used = find_scales(self.system, y, scales, np.zeros((d + 2 + 2 * m, d + 1)))
        return self.system._replace(scales=scales[:used])

    def _numbers(self, value: MatrixLike, name: str) -> Values:
        array = self.labels.parameter(value, name)
        if array.ndim > 3:
            raise ValueError(f"{name} must have at most 3 axes, but has shape {array.shape}.")
        if not np.isfinite(array).all():
            where = np.argwhere(~np.isfinite(array))[0].tolist() if array.ndim else []
            raise ValueError(
                f"{name} must be finite, but {name}{where or ''} is {array[tuple(where)]}."
            )
        if array.ndim == 3:
            self.lengths[name] = len(array)
        return array

    def _map(self, value: MatrixLike, name: str, state_axis: int) -> Values:
        """Return B or C. A vector runs along the state."""
        given = self._numbers(value, name)
        matrix = (
            given.reshape((1, -1) if state_axis == -1 else (-1, 1)) if given.ndim < 2 else given
        )
        if matrix.shape[state_axis] != self.d or (state_axis == -1 and not matrix.shape[-2]):
            raise ValueError(
                f"{name} must have {self.d} {'column' if state_axis == -1 else 'row'}(s), one for "
                f"each state of transition, but has shape {given.shape}."
            )
        return _stack(matrix)

    def _covariance(
        self, value: MatrixLike, name: str, size: int, because: str
    ) -> tuple[Values, Roots]:
        """Return Q or R, and its roots. A scalar or a vector is the diagonal."""
        matrix = self._numbers(value, name)
        if matrix.shape in ((), (size,)):
            matrix = np.eye(size) * matrix
        if matrix.shape[-2:] != (size, size):
            raise ValueError(
                f"{name} must be {size} × {size}, a row for each {because}, but has shape "
                f"{matrix.shape}. To vary it in time, pass shape (steps, {size}, {size})."
            )
        stack = _stack(matrix)
        epsilon = epsilon_of(value) if size > 1 else EPS
        found = roots(stack, name + "[{}]" if matrix.ndim == 3 else name, epsilon)
        if epsilon > EPS and found.least_rank < size:  # the kernels factor R again, as doubles
            stack = found.stack.mT @ found.stack
        return stack, found

    def _start(self, initial: Distribution | str) -> Start:
        d = self.d
        start = Start(np.zeros(d), np.zeros((d, d)), np.zeros((0, d)))
        if not isinstance(initial, str):
            from sparseggm.models.distribution import Distribution

            if not isinstance(initial, Distribution):
                raise TypeError(f"{_STARTS}, not a {type(initial).__name__}.")
            if len(initial) != self.d:
                raise ValueError(
                    f"initial has {len(initial)} nodes, but transition has {self.d} states."
                )
            states = self.labels.initial_order(initial)
            start.root[:] = _root(initial._law.covariance(states, states))
            start.mean[:] = initial.mean()[states]
        elif initial == "stationary":
            start.root[:] = self._stationary_root()
        elif initial == "diffuse":
            start = start._replace(diffuse=np.eye(d))
        else:
            raise ValueError(f"{_STARTS}, not {initial!r}.")
        return start

    def _stationary_root(self) -> Values:
        A, G = self.system.transition, self.system.noise_root
        if (A[0] != A).any() or (G[0] != G).any():
            raise ValueError(
                'initial="stationary" needs transition, noise_gain and transition_cov that do not '
                "vary in time. Pass a Gaussian."
            )
        require_stable(A[0])
        P = plain_covariance(A[0], G[0])
        return careful_root(A[0], G[0]) if P is None else _root(P)


def _root(covariance: Values) -> Values:
    return roots(np.ascontiguousarray(covariance)[None], "The covariance of x[0]").stack[0]


def roots(stack: Values, name: str, epsilon: float = EPS) -> Roots:
    """Symmetrise covariance matrices and factor them. `name` may have a {} for the index."""
    size, out = stack.shape[1], np.zeros(stack.shape)
    fault, *found = take_roots(
        stack, epsilon, out, np.ones(size, np.bool_), Regressions.empty(size)
    )
    if not fault:
        return Roots(out, found[0], found[1], bool(found[2]), epsilon)
    t, i, j = found
    if fault == ASYMMETRIC:
        raise ValueError(
            f"{name.format(t)} is not symmetric: [{i}, {j}] is {stack[t, i, j]} but [{j}, {i}] is "
            f"{stack[t, j, i]}. Pass both triangles."
        )
    raise NotPositiveDefiniteError(
        f"{name.format(t)} is not positive semi-definite, so it is no covariance: its least "
        f"eigenvalue is {np.linalg.eigvalsh(stack[t])[0]:.6g}. Check row {j}."
    )


def _window(stack: Values, start: int, steps: int) -> Values:
    """Return the matrices of these steps, or the one matrix that serves them all."""
    return stack[start : start + steps] if steps and len(stack) > 1 else stack[:1]


def _stack(matrices: Values) -> Values:
    """Return a 3-D array that is never empty, since the last step predicts one more state."""
    if matrices.ndim == 2:
        return matrices[None]
    return matrices if len(matrices) else np.zeros((1, *matrices.shape[1:]))

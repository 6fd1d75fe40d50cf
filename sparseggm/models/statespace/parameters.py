"""A state-space model's matrices and data, checked and put in the form that the kernels take."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from sparseggm import memory
from sparseggm.kernels.chains.scales import find_scales
from sparseggm.kernels.chains.statespace import System
from sparseggm.labels.values import Data
from sparseggm.linalg.arrays import Values, read_only
from sparseggm.linalg.round_off import epsilon_of
from sparseggm.models.statespace.arguments import OFFSETS, read_numbers, read_offset
from sparseggm.models.statespace.labels import ROLES, SENSORS, ChainLabels
from sparseggm.models.statespace.roots import Roots, roots
from sparseggm.models.statespace.start import Initial, Start, read_start
from sparseggm.tolerances import DATA_ULPS, EPS, SINGLE_COVARIANCE_ERROR

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike

# A transition with this share of nonzeros, as in ARMA models, is quicker without its zeros.
SPARSE_SHARE = 1 / 8

_STACKS = "transition", "noise_root", "observation", "observation_cov", *OFFSETS
_NO_OFFSET = np.zeros((0, 0))


class Parameters:
    """Every matrix as a stack over time, and the law of x[0].

    `matrices` has the arguments that were given, as full arrays in the order of `labels`, and
    `lengths` the number of steps in each that varies. `kind` names a ready-made series.
    """

    def __init__(
        self,
        matrices: Mapping[str, MatrixLike | None],
        initial: Initial | Start,
        labels: ChainLabels | None = None,
        *,
        kind: str = "",
        terms: tuple[Parameters, ...] = (),
    ) -> None:
        self.matrices: dict[str, Values | None] = dict.fromkeys(ROLES)
        self.lengths: dict[str, int] = {}
        self.labels = ChainLabels(matrices) if labels is None else labels
        self.kind, self._terms = kind, terms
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
        self.matrices["transition"] = A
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
        c, e = (self._offset(matrices.get(name), name) for name in OFFSETS)
        self.system = System(
            A, np.ascontiguousarray(G), C, R, sensors.correlated, noiseless, bool(sparse),
            transition_offset=c, observation_offset=e,
        )  # fmt: skip
        if sensors.epsilon > EPS:
            self.system = self.system._replace(covariance_error=SINGLE_COVARIANCE_ERROR)
        self.start = read_start(initial, self.system, self.labels)
        self.diffuse = len(self.start.diffuse) > 0
        self.matrices_vary = any(len(ROLES[name]) == 2 for name in self.lengths)
        # A lone sensor with constant matrices has the same scales for all data.
        self.scales_vary = self.diffuse and (self.m > 1 or self.matrices_vary)
        if self.diffuse and not self.scales_vary:
            self.system = scaled(self.system)

    @property
    def terms(self) -> tuple[Parameters, ...]:
        """The series that this is the sum of."""
        return self._terms or (self,)

    @property
    def size(self) -> int:
        """The number of states that this adds to a sum."""
        return sum(term.d for term in self.terms if term.kind != "noise")

    @property
    def has_components(self) -> bool:
        """Whether results have components. A ready-made series is a sum of one."""
        return bool(self._terms or self.kind)

    @property
    def allows_any_spacing(self) -> bool:
        """Whether the matrices account for uneven times, in every term whose states move."""
        return self.matrices_vary and all(
            term.matrices_vary or not term.size or _is_static(term.system) for term in self.terms
        )

    def at_step(self, name: str, step: int) -> Values | None:
        """Return one step's part of one of `matrices`, or else the last."""
        matrix = self.matrices[name]
        if matrix is None or name not in self.lengths:
            return matrix
        return matrix[min(step, len(matrix) - 1)] if len(matrix) else np.zeros(matrix.shape[1:])

    def matrix_or_default(self, name: str) -> Values:
        """Return one of `matrices`, or its default."""
        if (matrix := self.matrices[name]) is not None:
            return matrix
        if len(ROLES[name]) == 2:
            return np.eye(self.d)
        return np.zeros(self.m if ROLES[name] == (SENSORS,) else self.d)

    def system_for(self, y: Data, values: Values) -> System:
        """Return the system, with what depends on the data. `values` is `data(y)`."""
        is_scaled = self.scales_vary and values.ndim == 2  # a batch scales each series
        system = scaled(self.system, values) if is_scaled else self.system
        if system.noiseless and (epsilon := epsilon_of(y)) > EPS:
            return system._replace(data_error=DATA_ULPS * epsilon)
        return system

    def data(self, y: Data, *, many: bool = False) -> Values:
        """Return y as a read-only (steps, m) array, or (N, steps, m) if there may be `many`."""
        if type(y) is np.ndarray and y.dtype == np.float64 and y.flags.c_contiguous:
            values = y.view() if y.flags.aligned else y.copy()
        else:
            values = self.labels.data(y, any_spacing=self.allows_any_spacing)
        if values.ndim == 1 and (self.m == 1 or not len(values)):
            values = values.reshape(-1, self.m)
        if values.ndim not in (2, 2 + many) or values.shape[-1] != self.m:
            advice = f" For many series, pass shape (N, steps, {self.m})." if many else ""
            raise ValueError(
                f"y must have shape (steps, {self.m}), a column for each row of observation, "
                f"but has shape {values.shape}.{advice}"
            )
        self.require_steps(values.shape[-2])
        values.flags.writeable = False
        return values

    def missing_steps(self, steps: int, many: tuple[int, ...] = ()) -> Values:
        """Return the data of steps that are to be forecast."""
        size = 8 * math.prod(many) * steps * self.m * (self.d + 3)
        memory.require(size, f"A forecast of {steps:,} steps")
        return read_only(np.full((*many, steps, self.m), np.nan))

    def window(self, start: int, steps: int) -> System:
        """Return the system of these steps."""
        stacks = {name: stack for name in _STACKS if len(stack := getattr(self.system, name)) > 1}
        for name, stack in stacks.items():
            stacks[name] = stack[min(start, len(stack) - 1) : start + max(steps, 1)]
        return self.system._replace(**stacks)

    def require_steps(
        self, steps: int, *, observed: bool = True, supplied: Collection[str] = ()
    ) -> None:
        """Refuse a job that outlasts a parameter that varies in time, unless it is `supplied`."""
        for name, length in self.lengths.items():
            needed = steps * observed if SENSORS in ROLES[name] else steps - 1
            if length < needed and name not in supplied:
                held = f"{name} varies in time and holds {length} "
                held += "matrices" if len(ROLES[name]) == 2 else "rows"
                kinds = {term.kind for term in self.terms if term.lengths.get(name) == length}
                if "regression" in kinds:
                    held = f"The regressors X have {length} rows"
                raise ValueError(f"{held}, but {steps} steps need {needed}.")

    def _numbers(self, value: MatrixLike, name: str) -> Values:
        array = read_numbers(value, name, self.labels)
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
        self.matrices[name] = matrix
        return _stack(matrix)

    def _offset(self, value: MatrixLike | None, name: str) -> Values:
        if value is None:
            return _NO_OFFSET
        offset = read_offset(value, name, self.labels, self.d, self.m)
        if offset.ndim == 2:
            self.lengths[name] = len(offset)
        self.matrices[name] = offset
        return _stack(offset[..., None, :])[:, 0]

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
        self.matrices[name] = matrix.astype(np.float32) if epsilon > EPS else matrix
        found = roots(stack, name + "[{}]" if matrix.ndim == 3 else name, epsilon)
        if epsilon > EPS and found.least_rank < size:  # the kernels factor R again, as doubles
            stack = found.stack.mT @ found.stack
        return stack, found


def offsets_of(system: System) -> tuple[Values, Values]:
    """Return the rows of the transition's offset and the observation's, or one row of zeros."""
    c, e, (_, m, d) = system.transition_offset, system.observation_offset, system.observation.shape
    return c if len(c) else np.zeros((1, d)), e if len(e) else np.zeros((1, m))


def scaled(system: System, y: Values | None = None) -> System:
    """Return the system with the natural units of a diffuse start under y, or with no gaps."""
    y = read_only(np.zeros((1, system.observation.shape[1]))) if y is None else y
    scales, work = room_for_scales(system, len(y))
    return system._replace(scales=scales[: find_scales(system, y, scales, work)])


def room_for_scales(system: System, steps: int) -> tuple[Values, Values]:
    length, m, d = system.observation.shape
    return np.empty((max(min(steps, length), 1), d + m)), np.empty((d + 2 + 2 * m, d + 1))


def _is_static(system: System) -> bool:
    A = system.transition
    moved = system.noise_root.any() or system.transition_offset.any()
    return not moved and bool((np.eye(A.shape[1]) == A).all())


def _stack(matrices: Values) -> Values:
    """Return a 3-D array that is never empty, since the last step predicts one more state."""
    if matrices.ndim == 2:
        return matrices[None]
    return matrices if len(matrices) else np.zeros((1, *matrices.shape[1:]))

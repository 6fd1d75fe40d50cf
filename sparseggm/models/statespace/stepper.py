"""One step of a stream: its data, its matrices, and the call of the kernel.

The kernel filters whole series, and looks at the steps on either side. So it is given this step as
the middle of a series of three, or as the end of a series of two if no data are to follow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias

import numpy as np

from sparseggm.kernels.chains import square_root, stream
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import NO_STEPS, System
from sparseggm.labels.arrays import node_columns
from sparseggm.labels.values import Data, as_floats
from sparseggm.linalg.arrays import Indices, Mask, Values, read_only
from sparseggm.models.statespace.arguments import OFFSETS, read_offset
from sparseggm.models.statespace.failures import fail, refuse_infinite
from sparseggm.models.statespace.labels import ROLES, ChainLabels
from sparseggm.models.statespace.parameters import Parameters, scaled

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike

THIS_STEP = 1
# A diffuse coefficient joins the state once it is precise on its final scale. If its weight in C
# varies, that scale is unknown, and this factor stands for infinity.
UNFORESEEN = 1e30


# The data's window, and the kernel's last arguments.
Workspace: TypeAlias = tuple[Values, tuple[tuple, tuple, Values, Indices, Values, Values]]


class FilterState(NamedTuple):
    """Where the square-root form stands after a step."""

    packed: Values  # see `kernels.chains.stream.parts`
    diffuse: Values
    log_likelihood: float


class DiffusePhase(NamedTuple):
    """The diffuse phase: a position that waits for better data, and the largest matrices so far."""

    position: FilterState
    largest: System | None


class Stepper:
    """Each call borrows a workspace, so threads may share this."""

    def __init__(self, given: Parameters) -> None:
        self.given = given
        self._spare: defaultdict[tuple[int, bool, bool], list[Workspace]] = defaultdict(list)

    def __reduce__(self) -> tuple[type, tuple[Parameters]]:
        return Stepper, (self.given,)

    def reading(self, y: Data | None) -> Values | float:
        """Return one step's data, in the order of the sensors."""
        m, sensors = self.given.m, self.given.labels.sensors
        if type(y) is np.ndarray and y.shape == (m,) and y.dtype == np.float64:
            return y
        if y is None or (isinstance(y, float) and m == 1):
            return np.nan if y is None else y
        values = as_floats(y, "y") if sensors is None else node_columns(y, sensors, "y")
        if values.shape != (m,) and (values.ndim or not (m == 1 or np.isnan(values))):
            raise ValueError(
                f"y must have shape ({m},), an entry for each row of observation, but has shape "
                f"{values.shape}. update takes one step."
            )
        return values

    def system_at(self, step: int, changes: Mapping[str, MatrixLike]) -> System:
        """Return a step's system. Offsets alone, as known inputs are, need no new factors."""
        given, (d, m) = self.given, (self.given.d, self.given.m)
        labels = ChainLabels(given.matrices, given.labels.known)
        if changes.keys() <= set(OFFSETS):
            rows = {name: read_offset(c, name, labels, d, m) for name, c in changes.items()}
            system = given.window(step, 1) if given.lengths else given.system
            c, e = (np.atleast_2d(rows.get(name, getattr(system, name))) for name in OFFSETS)
            system = system._replace(transition_offset=c, observation_offset=e)
            fits = all(row.ndim == 1 or len(row) == 1 for row in rows.values())
        else:
            matrices = {name: given.at_step(name, step) for name in ROLES} | dict(changes)
            changed = Parameters(matrices, given.start, labels)
            system = changed.system
            fits = (changed.d, changed.m) == (d, m) and set(changed.lengths.values()) <= {1}
        if not fits:
            raise ValueError(
                f"update takes one step's matrices and offsets, for {d} states and {m} sensors. "
                f"Check the shape of {' and '.join(changes)}."
            )
        return system

    def advance(
        self,
        system: System,
        position: FilterState,
        y: Values | float,
        step: int,
        is_last: bool = False,
    ) -> FilterState:
        spare = self._spare[system.noise_root.shape[1], system.correlated, is_last]
        try:
            workspace = spare.pop()
        except IndexError:
            workspace = self._workspace(system, is_last)
        packed, diffuse, log_likelihood = position
        packed, diffuse = packed.copy(), diffuse.copy() if len(diffuse) else diffuse
        window, arguments = workspace
        window[THIS_STEP] = y
        status, k, gain = stream.update(packed, diffuse, tuple(system), *arguments)
        if status != square_root.DONE:
            self._fail(system, status, step, window[THIS_STEP], diffuse[:k])
        spare.append(workspace)
        return FilterState(packed, diffuse[:k] if len(diffuse) else diffuse, log_likelihood + gain)

    def advance_diffuse(
        self, system: System, pending: DiffusePhase, y: Values | float, step: int
    ) -> tuple[FilterState, DiffusePhase | None]:
        """Take the step twice: as the last, for the answers so far; and with more data to come."""
        largest, final = _largest_and_final_scales(
            pending.largest, system, np.isnan(y).reshape(-1, 1)
        )
        foreseen = np.vstack([largest.scales, largest.scales, final])  # for the three steps
        waiting = self.advance(system._replace(scales=foreseen), pending.position, y, step)
        if not len(waiting.diffuse):
            return waiting, None
        system = system._replace(scales=largest.scales)
        return self.advance(system, pending.position, y, step, True), DiffusePhase(waiting, largest)

    def _workspace(self, system: System, is_last: bool) -> Workspace:
        window = np.zeros((2 if is_last else 3, self.given.m))
        seen, noise, *others = Sensors.empty(system)
        work = square_root.workspace(system, len(self.given.start.diffuse))
        view = read_only(window.view())
        return window, ((seen, *others), tuple(noise), work, NO_STEPS, window, view)

    def _fail(self, system: System, status: int, step: int, y: Values, diffuse: Values) -> NoReturn:
        refuse_infinite(y)
        if status == square_root.DOUBTFUL:
            raise ValueError(
                f"At step {step}, y = {y} is impossible under zero noise, or round-off has grown "
                "too large to tell. Give observation_cov some variance, or use filter, which can "
                "go back over the data."
            )
        fail(self.given, system, status, step, diffuse)


def _largest_and_final_scales(
    before: System | None, system: System, missing: Mask
) -> tuple[System, Values]:
    """Return each matrix's largest entries so far, with their scales; and the final scales."""
    noise = np.abs(system.noise_root).max(axis=1, keepdims=True, initial=0)
    C, R = np.where(missing, 0, system.observation), system.observation_cov
    matrices, varies = [system.transition, noise, C, R], np.ones(C.shape[2], bool)
    if before is not None:
        varies = ((system.observation != before.observation) & ~missing).any(axis=(0, 1))
        pairs = zip(matrices, before[:4], strict=True)
        matrices = [np.where(abs(a) > abs(b), a, b) for a, b in pairs]
    A, G, C, R = matrices
    largest = scaled(System(A, G, C, R, False, False))
    final = largest.scales.copy()
    final[:, varies.nonzero()[0]] *= UNFORESEEN
    return largest, final

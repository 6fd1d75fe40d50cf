"""The labels of a chain's states, noises and sensors, which its parameters bring.

The first parameter to label one of these sets fixes its order, and the rest are matched to that by
the rule of `labels.matching`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels import Labels, Node, as_labels
from sparseggm.labels.arrays import MatrixLike, model_labels, node_columns, row_labels, square_axes
from sparseggm.labels.matching import match_nodes, pick, refuse_unlabelled
from sparseggm.labels.values import Axis, Data, as_floats, axes_of, first_axis, numbers_of
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.times import (
    as_dates,
    continued,
    require_same_steps,
    require_steps_in_order,
)

if TYPE_CHECKING:
    import pandas as pd

STATES, NOISES, SENSORS = range(3)
# What the rows and the columns of each parameter run along, at one step.
ROLES: dict[str, tuple[int, ...]] = {
    "transition": (STATES, STATES),
    "observation": (SENSORS, STATES),
    "noise_gain": (STATES, NOISES),
    "transition_cov": (NOISES, NOISES),
    "observation_cov": (SENSORS, SENSORS),
    "transition_offset": (STATES,),
    "observation_offset": (SENSORS,),
}


class ChainLabels:
    """Reads a chain's parameters and then its data, putting each labelled axis in one order.

    Read `transition` first, and each map before its noise. With no `noise_gain` the noises are
    the states, and with no `observation` so are the sensors.
    """

    def __init__(
        self,
        matrices: Mapping[str, MatrixLike | None],
        known: Mapping[int, Labels] | None = None,
        times: Mapping[str, Axis] | None = None,
    ) -> None:
        self.known = dict(known or {})  # by role
        self.times = dict(times or {})  # of each parameter that varies
        self._roles = {
            STATES: STATES,
            NOISES: STATES if matrices["noise_gain"] is None else NOISES,
            SENSORS: STATES if matrices["observation"] is None else SENSORS,
        }
        self._transition_is_labelled = STATES in self.known

    @classmethod
    def of_sum(
        cls,
        matrices: Mapping[str, MatrixLike | None],
        terms: list[ChainLabels],
        with_states: list[tuple[ChainLabels, int]],
    ) -> ChainLabels:
        """Share the terms' sensors and times. A state with no label of its own gets its number."""
        out, states = cls(matrices), list[Node]()
        for term in terms:
            if term.sensors and out.known.setdefault(SENSORS, term.sensors) != term.sensors:
                raise ValueError(
                    f"Series with the sensors {out.sensors!r} and {term.sensors!r} cannot be "
                    "added. Give them the same sensors, in one order."
                )
            for name, steps in term.times.items():
                out._require_times(steps, f"those of the next term's {name} are")
                both = out.times.get(name, steps), steps
                out.times[name] = max(both, key=lambda axis: (_is_chosen(axis), len(axis)))
        for term, d in with_states:
            states += term.states or range(len(states), len(states) + d)
        if any(term.states for term, _ in with_states) and len(set(states)) == len(states):
            out.known[STATES] = as_labels(states)
        return out

    @property
    def states(self) -> Labels | None:
        return self.known.get(STATES)

    @property
    def sensors(self) -> Labels | None:
        return self.known.get(self._roles[SENSORS])

    def state(self, index: int) -> str:
        """Name a state in a message."""
        return str(index) if self.states is None else repr(self.states[int(index)])

    def parameter(self, value: MatrixLike, name: str, along_time: bool = False) -> Values:
        """Return a parameter's numbers, in a new array. A vector may run `along_time`."""
        value = value.toarray() if hasattr(value, "toarray") else value
        if not (axes := axes_of(value)):
            return as_floats(value, name)
        numbers, roles = numbers_of(value, name), ROLES[name]
        if (along_time or len(axes) > len(roles)) and axes[0] is not None:
            self.times[name] = axes[0]
        if len(roles) == 1:
            order = None if along_time else self._match(axes[-1], roles[0], name)
            return pick(numbers, order, -1, absent=0.0)
        is_square = roles[0] == roles[1]
        if is_square and len(axes) > 1:
            axes = square_axes(*axes[-2:])
        if len(axes) == 1 and not is_square:  # one row or column
            return pick(numbers, self._match(axes[0], STATES, name), absent=0.0)
        self._transition_is_labelled |= name == "transition" and any(map(_is_chosen, axes))
        for place, axis, role in zip((-1, -2), axes[::-1], roles[::-1], strict=False):
            numbers = pick(numbers, self._match(axis, role, name), place)
        return numbers

    def initial_order(self, axis: Axis | None, d: int) -> NDArray[np.integer]:
        """Return the index in `initial`, whose labels these are, of each state."""
        order = None if axis is None else self._match(axis, STATES, "initial")
        return np.arange(d) if order is None else order

    def data(self, y: Data, *, any_spacing: bool) -> Values:
        """Return y's numbers in a new array, with its columns in the order of the sensors."""
        if isinstance(y, Mapping):
            raise TypeError("y must have a row for each step, and cannot be a dict. Pass a Series.")
        if (index := self.index(y)) is not None:
            require_steps_in_order(index, any_spacing)
            self._require_times(Axis(index), "the rows of y are")
        if self.sensors is None or len(axes_of(y)) == 1:
            return as_floats(y, "y")
        values = node_columns(y, self.sensors, "y")
        if axes_of(y) and values.shape[-1] != len(self.sensors):
            raise ValueError(
                f"y must have a column for each of the sensors {self.sensors!r}, but has "
                f"{values.shape[-1]}. Give a sensor with no readings a column of NaN."
            )
        return values

    def index(self, y: Data) -> pd.Index | None:
        """Return the labels of y's steps."""
        rows = self._rows(y)
        return None if rows is None or isinstance(rows.labels, list) else rows.labels

    def index_after(self, y: Data, steps: int) -> pd.Index | None:
        """Return the labels of the steps after y: a parameter's, or else y's own continued."""
        if (index := self.index(y)) is None:
            return None
        for times in self.times.values():
            if _is_chosen(Axis(index)) and _is_chosen(times) and len(times) >= len(index) + steps:
                return times.labels[len(index) : len(index) + steps]
        return continued(index, steps)

    def _rows(self, y: Data) -> Axis | None:
        if len(axes := axes_of(y)) == 2 and self.sensors is not None:
            return row_labels(y, self.sensors, "y")
        if len(axes) < 3:
            return first_axis(y)
        if _is_dated(axes[0]) and not _is_dated(axes[1]):
            raise ValueError(
                "Many series have the axes (series, steps, sensors), but the dates of y run along "
                "its first. Transpose it."
            )
        return axes[1]

    def _match(self, axis: Axis | None, role: int, name: str) -> NDArray[np.integer] | None:
        role = self._roles[role]
        if role not in self.known:
            if (labels := model_labels(None, axis)) is not None:
                self.known[role] = labels
            return None
        order = match_nodes(axis, self.known[role], name, table=True)
        if role == STATES and not self._transition_is_labelled:
            refuse_unlabelled("transition", name, order)
        return order

    def _require_times(self, times: Axis, whose: str) -> None:
        for name, steps in self.times.items():
            require_same_steps(steps, name, times, whose)


def _is_dated(axis: Axis | None) -> bool:
    return axis is not None and as_dates(axis.labels) is not None


def _is_chosen(axis: Axis | None) -> TypeGuard[Axis]:
    return axis is not None and not axis.is_default

"""The labels of a chain's states, noises and sensors, which its parameters bring.

The first parameter to label one of these sets fixes its order, and the rest are matched to that by
the rule of `labels.matching`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels import Labels
from sparseggm.labels.arrays import MatrixLike, model_labels, node_columns, row_labels, square_axes
from sparseggm.labels.matching import BY_POSITION, match_nodes, pick, refuse_unlabelled
from sparseggm.labels.values import Axis, Data, as_floats, axes_of, first_axis, numbers_of
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from sparseggm.models.distribution import Distribution

STATES, NOISES, SENSORS = range(3)
# What the rows and the columns of each matrix run along.
ROLES = {
    "transition": (STATES, STATES),
    "observation": (SENSORS, STATES),
    "noise_gain": (STATES, NOISES),
    "transition_cov": (NOISES, NOISES),
    "observation_cov": (SENSORS, SENSORS),
}


class ChainLabels:
    """Reads a chain's parameters and then its data, putting each labelled axis in one order.

    Read `transition` first, and each map before its noise. With no `noise_gain` the noises are
    the states, and with no `observation` so are the sensors.
    """

    def __init__(self, matrices: Mapping[str, MatrixLike | None]) -> None:
        self._labels: dict[int, Labels] = {}
        self._times: dict[str, Axis] = {}  # of each parameter that varies
        self._roles = {
            STATES: STATES,
            NOISES: STATES if matrices["noise_gain"] is None else NOISES,
            SENSORS: STATES if matrices["observation"] is None else SENSORS,
        }
        self._transition_is_labelled = False

    @property
    def states(self) -> Labels | None:
        return self._labels.get(STATES)

    def parameter(self, value: MatrixLike, name: str) -> Values:
        """Return a parameter's numbers, in a new array."""
        value = value.toarray() if hasattr(value, "toarray") else value
        if not (axes := axes_of(value)):
            return as_floats(value, name)
        numbers, roles = numbers_of(value, name), ROLES[name]
        is_square = roles[0] == roles[1]
        if len(axes) == 3 and _is_chosen(axes[0]):
            self._times[name] = axes[0]
        if is_square and len(axes) > 1:
            axes = square_axes(*axes[-2:])
        if len(axes) == 1 and not is_square:  # one row or column
            return pick(numbers, self._match(axes[0], STATES, name), absent=0.0)
        self._transition_is_labelled |= name == "transition" and any(map(_is_chosen, axes))
        for place, axis, role in zip((-1, -2), axes[::-1], roles[::-1], strict=False):
            numbers = pick(numbers, self._match(axis, role, name), place)
        return numbers

    def initial_order(self, initial: Distribution) -> NDArray[np.int32]:
        """Return the index in `initial` of each state."""
        order = None
        if not initial.nodes.is_numbered:
            order = self._match(Axis(list(initial.nodes)), STATES, "initial")
        return np.asarray(np.arange(len(initial)) if order is None else order, np.int32)

    def data(self, y: Data) -> Values:
        """Return y's numbers in a new array, with its columns in the order of the sensors."""
        axes, sensors = axes_of(y), self._labels.get(self._roles[SENSORS])
        if sensors is None or len(axes) == 1:
            self._check_times(first_axis(y))
            return as_floats(y, "y")
        self._check_times(row_labels(y, sensors, "y"))
        return node_columns(y, sensors, "y")

    def _match(self, axis: Axis | None, role: int, name: str) -> NDArray[np.integer] | None:
        role = self._roles[role]
        if role not in self._labels:
            if (labels := model_labels(None, axis)) is not None:
                self._labels[role] = labels
            return None
        order = match_nodes(axis, self._labels[role], name, table=True)
        if role == STATES and not self._transition_is_labelled:
            refuse_unlabelled("transition", name, order)
        return order

    def _check_times(self, times: Axis | None) -> None:
        """Refuse rows that their own labels, or a parameter's, would put in another order."""
        if not _is_chosen(times) or isinstance(times.labels, list):
            return
        if times.direction <= 0 and _tells_time(times):
            raise ValueError(
                "The rows of y are steps in time, but its index does not ascend, or repeats. "
                f"Sort it by that index, with one row for each time. {BY_POSITION}"
            )
        for name, steps in self._times.items():
            shared = min(len(steps), len(times))
            if not Axis(steps.labels[:shared]).equals(Axis(times.labels[:shared])):
                raise ValueError(
                    f"{name} varies in time, and its steps are not labelled as the rows of y are. "
                    f"Give them one index. {BY_POSITION}"
                )


def _tells_time(rows: Axis) -> bool:
    """Say whether an index is one of times, and not the row numbers that sorting a table leaves."""
    if rows.is_coordinate:
        return True
    if rows.is_integer:  # years are too large to be row numbers
        return bool(np.asarray(rows.labels).min() >= len(rows))
    return bool(re.match(r"\d{4}-\d\d", str(rows.labels[0])))  # ISO dates as text


def _is_chosen(axis: Axis | None) -> TypeGuard[Axis]:
    return axis is not None and not axis.is_default

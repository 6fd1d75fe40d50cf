"""The labels of a chain whose steps are times: numbers, dates or durations."""

from __future__ import annotations

import numbers
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.base import Labels
from sparseggm.labels.forms import Listed
from sparseggm.labels.layout import Layout
from sparseggm.labels.places import Placed, fractional_indices
from sparseggm.labels.values import as_floats
from sparseggm.linalg.arrays import Values


class Times(Placed):
    """Ascending times, which repeat with a `period` unless that is 0.

    Numbers are their own positions. Those of dates and durations are in days from the first.
    """

    def __init__(self, labels: Labels, positions: Values, period: float = 0.0) -> None:
        super().__init__(labels, positions)
        self.period = period

    def _parts(self) -> tuple[object, ...]:
        return self.labels, self.positions, self.period

    @property
    def layout(self) -> Layout:
        return Layout((self,), (bool(self.period),))

    @property
    def is_dated(self) -> bool:
        return len(self) > 0 and not _is_number(self[0])

    def instants(self) -> NDArray[np.datetime64] | Values:
        """Return dates as NumPy's, durations as days, and numbers as they are."""
        if not self.is_dated:
            return self.positions
        if isinstance(_instant(self[0]), np.timedelta64):
            return positions_of(list(self), timedelta(0), "The times")
        return np.array(list(map(_instant, self)), "datetime64")

    def direction_of(self, coordinate: Listed, name: str) -> int:
        """Times are their own labels, which must match exactly."""
        return 0

    def fractional_indices(self, points: Values) -> Values:
        if not self.period:
            return super().fractional_indices(points)
        first = self.positions[0]
        with np.errstate(invalid="ignore"):  # infinity becomes NaN, which is outside
            wrapped = first + (points - first) % self.period
        return fractional_indices(wrapped, np.append(self.positions, first + self.period))


def positions_of(times: object, first: object, name: str) -> Values:
    """Return where times stand on a chain that starts at the label `first`."""
    if _is_number(first):
        return as_floats(times, name)
    given = np.asarray(times)
    try:
        if given.dtype.kind not in "mM":
            given = np.array([_instant(time) for time in given.flat]).reshape(given.shape)
        start = _instant(first) + np.timedelta64(0, "s")  # months have no length in days
        if given.size and given.dtype.kind != start.dtype.kind:
            raise TypeError("dates and durations are mixed")
        return (given - start) / np.timedelta64(1, "D") if given.size else np.empty(given.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be times like the first, {first!r}: {error}") from None


def _is_number(time: object) -> bool:
    """NumPy counts its durations among the integers."""
    return isinstance(time, numbers.Number) and not isinstance(time, np.timedelta64)


def _instant(time: object) -> np.datetime64 | np.timedelta64:
    time = time.to_timestamp() if hasattr(time, "to_timestamp") else time  # a pandas Period
    time = time.to_numpy() if hasattr(time, "to_numpy") else time
    if isinstance(time, timedelta | np.timedelta64):
        return np.timedelta64(time)
    if isinstance(time, numbers.Number):
        raise TypeError(f"{time!r} is a number")
    if isinstance(time, datetime) and time.tzinfo is not None:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(time)  # type: ignore[call-overload]

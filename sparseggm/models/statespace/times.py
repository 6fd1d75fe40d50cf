"""The index of a series: whether its rows are evenly spaced steps, and what comes after them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseggm.labels.values import Axis

if TYPE_CHECKING:
    import pandas as pd


def tells_time(rows: Axis) -> bool:
    """Say whether an index is one of times, and not the row numbers that sorting a table leaves."""
    if rows.is_coordinate or not len(rows):
        return bool(len(rows))
    if rows.is_integer:  # years are too large to be row numbers
        return bool(np.asarray(rows.labels).min() >= len(rows))
    return bool(re.match(r"\d{4}-\d\d", str(rows.labels[0])))  # ISO dates as text


def is_regular(index: pd.Index) -> bool:
    """Say whether ascending times have no gap."""
    if len(index) < 3:
        return True
    if index.dtype.kind in "iuf":
        return _has_no_gap(index)
    return (dates := _as_dates(index)) is None or _step(dates) is not None


def continued(index: pd.Index, steps: int) -> pd.Index | None:
    """Return the labels of the next steps, if the index has one step throughout."""
    import pandas as pd

    if index.dtype.kind in "iuf":
        if not (len(index) and index.is_monotonic_increasing and _has_no_gap(index)):
            return None
        span, gaps = index[-1] - index[0], len(index) - 1
        step = 1 if not gaps else span / gaps if span % gaps else span // gaps
        return pd.Index(index[-1] + step * np.arange(1, steps + 1), name=index.name)
    if (dates := _as_dates(index)) is None or (step := _step(dates)) is None:
        return None
    if isinstance(dates, pd.PeriodIndex):
        return pd.period_range(dates[-1], periods=step * steps + 1, name=index.name)[step::step]
    spaced = pd.timedelta_range if dates.dtype.kind == "m" else pd.date_range
    return spaced(dates[-1], periods=steps + 1, freq=step, name=index.name, unit=dates.unit)[1:]


def _has_no_gap(numbers: pd.Index) -> bool:
    """They may be rounded, as decimal years are. With a name, `Axis` takes them for times."""
    return Axis(numbers.rename("time")).is_regular


def _as_dates(index: pd.Index) -> Any:
    """Return dates, periods or durations in pandas' own types, or None for any other index."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index if len(index) else None
    try:
        return pd.DatetimeIndex(index) if tells_time(Axis(index)) else None
    except (TypeError, ValueError):
        return None


def _step(dates: Any) -> Any:
    """Return the frequency of dates or durations, or the number of periods in a step."""
    import pandas as pd

    if isinstance(dates, pd.PeriodIndex):
        gaps = np.unique(np.diff(dates.asi8)) // dates.freq.n if len(dates) > 1 else [1]
        return gaps[0] if len(gaps) == 1 else None
    if known := dates.freq or type(dates)(dates, freq="infer").freq:
        return known
    if dates.dtype.kind == "M" and len(dates) > 1:  # pandas infers no months but at their ends
        months = pd.DateOffset(months=int(np.diff(12 * dates.year[:2] + dates.month[:2])[0]))
        if (dates[:-1] + months).equals(dates[1:]):
            return months
    return None

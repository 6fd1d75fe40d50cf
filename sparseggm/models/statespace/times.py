"""The index of a series: whether its rows are evenly spaced steps, and what comes after them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sparseggm.labels.matching import BY_POSITION
from sparseggm.labels.values import Axis

if TYPE_CHECKING:
    import pandas as pd

    Dates: TypeAlias = pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex


def tells_time(rows: Axis) -> bool:
    """Say whether an index is one of times, and not the row numbers that sorting a table leaves."""
    if rows.is_coordinate or not len(rows):
        return bool(len(rows))
    if rows.is_integer:  # years are too large to be row numbers
        return bool(np.asarray(rows.labels).min() >= len(rows))
    return bool(re.match(r"\d{4}(-\d\d|-?Q\d)", str(rows.labels[0])))  # ISO dates, or quarters


def require_steps_in_order(index: pd.Index, any_spacing: bool) -> None:
    """Refuse an index of y which shows that its rows are not one step after another."""
    rows = Axis(index)
    if index.nlevels > 1:  # a year repeats beside its months, so only the order can be judged
        table = index.to_frame(allow_duplicates=True)
        timed = [k for k in range(index.nlevels) if tells_time(Axis(index.get_level_values(k)))]
        ascends = not timed or index.from_frame(table.iloc[:, timed]).is_monotonic_increasing
    else:
        ascends = rows.direction > 0 or not tells_time(rows)
    if not ascends:
        raise ValueError(
            "The rows of y are steps in time, but its index does not ascend, or repeats. "
            f"Sort it by that index, with one row for each time. {BY_POSITION}"
        )
    if not (any_spacing or rows.direction <= 0 or _is_regular(index)):
        raise ValueError(
            "The index of y has no regular frequency, so its steps are ambiguous. If rows are "
            "missing, as after dropna(), put them back as NaN with .asfreq(...) or "
            ".reindex(...). If each row is one step, pass its .to_numpy()."
        )


def require_same_steps(own: Axis, name: str, other: Axis, whose: str) -> None:
    """Refuse a parameter whose steps would be paired differently by label and by position."""
    shared = min(len(own), len(other))
    mine, theirs = Axis(own.labels[:shared]), Axis(other.labels[:shared])
    if own.is_default or other.is_default:  # row numbers count if the other could be some of them
        numbers, labels = (own, theirs) if own.is_default else (other, mine)
        picks = np.asarray(labels.labels)
        if not (labels.is_integer and ((picks >= 0) & (picks < len(numbers))).all()):
            return
    if not mine.equals(theirs):
        pairs = enumerate(zip(mine.labels, theirs.labels, strict=True))
        where = next((f": row {k} is {a!r} against {b!r}" for k, (a, b) in pairs if a != b), "")
        raise ValueError(
            f"{name} varies in time, and its steps are not labelled as {whose}{where}. Select the "
            "same rows of both, as .loc does. If they match by position, pass its .to_numpy()."
        )


def _is_regular(index: pd.Index) -> bool:
    """Say whether an ascending index has no gap. One in row numbers is what dropna() leaves."""
    if len(index) < 3 or index.nlevels > 1:
        return True
    if index.dtype.kind in "iuf":
        return _has_no_gap(index)
    return (dates := as_dates(index)) is None or _step(dates) is not None


def continued(index: pd.Index, steps: int) -> pd.Index | None:
    """Return the labels of the next steps, if the index has one step throughout."""
    import pandas as pd

    if index.dtype.kind in "iuf":
        if not (len(index) and index.is_monotonic_increasing and _has_no_gap(index)):
            return None
        span, gaps = index[-1] - index[0], len(index) - 1
        step = 1 if not gaps else span / gaps if span % gaps else span // gaps
        return pd.Index(index[-1] + step * np.arange(1, steps + 1), name=index.name)
    if (dates := as_dates(index)) is None or (step := _step(dates)) is None:
        return None
    if isinstance(dates, pd.PeriodIndex):
        return pd.period_range(dates[-1], periods=step * steps + 1, name=index.name)[step::step]
    spaced = pd.timedelta_range if dates.dtype.kind == "m" else pd.date_range
    return spaced(dates[-1], periods=steps + 1, freq=step, name=index.name, unit=dates.unit)[1:]


def _has_no_gap(numbers: pd.Index) -> bool:
    """They may be rounded, as decimal years are. With a name, `Axis` takes them for times."""
    return Axis(numbers.rename("time")).is_regular


def as_dates(index: pd.Index) -> Dates | None:
    """Return dates, periods or durations in pandas' own types, or None for any other index."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index if len(index) else None
    if index.nlevels > 1 or index.dtype.kind != "O" or not tells_time(Axis(index)):
        return None
    try:
        return pd.PeriodIndex(index, freq="Q") if "Q" in str(index[0]) else pd.DatetimeIndex(index)
    except (TypeError, ValueError):
        return None


def _step(dates: Dates) -> pd.DateOffset | int | None:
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

"""The rule for labelled data, which every call follows and docs/labels.md states.

Objects that share one index are paired by row. Other labels are matched. Position counts only where
there are no labels to match, or the index is the default 0..n-1. If two readings are possible and
differ, or none is, that is an error.

Each `match_` function looks at labels alone, and returns an `Order` for `pick` to apply.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.forms import collect, plain
from sparseggm.labels.values import MEASURES, Axes, Axis
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from sparseggm.labels.base import Labels

# For each place to fill, the entry that goes there, or -1 if none does. None is by position.
Order: TypeAlias = NDArray[np.integer] | None

BY_POSITION = "To go by position, pass its .to_numpy()."


def match_nodes(
    axis: Axis | None, nodes: Labels, name: str, *, table: bool = False, grid: bool = False
) -> Order:
    """Match an axis to a model's nodes. It is a vector's, unless it is a `table`'s or `grid`'s."""
    if axis is None:
        return None
    fits = len(axis) == len(nodes)
    numbered = fits and nodes.is_numbered
    if numbered and axis.is_numbered:
        return None
    labels = collect(axis.labels)
    found = nodes.find_all(labels)
    is_position = found.min(initial=0) < 0 and axis.is_coordinate
    if is_position and (way := nodes.direction_of(labels, name)):
        return None if way > 0 else np.arange(len(nodes))[::-1]  # as in a north-up raster
    if found.min(initial=0) >= 0:
        nodes.refuse_repeats(found)
        if fits and axis.is_default:
            raise ValueError(
                f"{name} is ambiguous: its labels are the default 0..{len(axis) - 1}, and the "
                f"nodes are the same numbers in another order, {nodes!r}. {BY_POSITION} To go by "
                'label, give that axis a name, as .rename_axis("node") does.'
            )
        if numbered and axis.kind == "floating" and axis.direction < 0:
            raise ValueError(
                f"{name} is ambiguous: its float labels, {len(axis) - 1} down to 0, may be a "
                f"coordinate or the numbers of nodes. {BY_POSITION} To go by number, sort it."
            )
        return _inverse(found, len(nodes))
    if (fits and axis.is_default) or (numbered and _stands_for_numbers(axis, found, table, grid)):
        return None
    raise nodes.unknown(labels[found.argmin()], _remedy(axis, name))


def _stands_for_numbers(axis: Axis, found: NDArray[np.integer], table: bool, grid: bool) -> bool:
    """Say whether labels go by position on numbered nodes, which have nothing to match them to.

    A regular coordinate does, and so do a table's names for its columns.
    """
    if axis.kind in MEASURES or (axis.is_integer and not table):
        return _is_foreign(axis, found) and axis.is_regular and (grid or axis.direction > 0)
    return (table or grid) and found.max() < 0 and not _spells_other_order(axis)


def _is_foreign(axis: Axis, found: NDArray[np.integer]) -> bool:
    """Say whether labels are a coordinate, and no attempt at the numbers of nodes."""
    if axis.kind == "floating" and found.max(initial=-1) >= 0:  # some are whole by chance
        return found.min() < 0 and not np.array_equal(
            np.sort(np.asarray(axis.labels)) - 1, range(len(axis))
        )
    return axis.is_coordinate and found.max(initial=-1) < 0


def match_rows(axis: Axis | None, rows: Axis | None, name: str, other: str) -> Order:
    """Match an axis to the `rows` of the argument beside it, which is called `other`."""
    if axis is None:
        return None
    if axis.equals(rows):
        return np.arange(len(axis))
    if rows is None or ((axis.tentative or rows.tentative) and not axis.rearranges(rows)):
        if isinstance(axis.labels, list):
            raise ValueError(
                f"{name} is a mapping, but {other} has no labels for its keys to match."
            )
        return None
    readings = _row_readings(axis, rows)
    if not readings and (axis.is_default or (rows.is_default and len(axis) == len(rows))):
        return match_rows(axis, None, name, other)
    if not readings:
        known = set(rows.labels)
        strangers = (label for label in axis.labels if label not in known)
        fault = next((f"{other} has no {plain(k)!r}" for k in strangers), "some are repeated")
        raise ValueError(
            f"The labels of {name} do not match those of {other}: {fault}. Give them one index. "
            + BY_POSITION
        )
    remedy = f"To go by row label, put it and {other} in one order"
    order = _agreed(readings, name, f"{remedy}: .sort_index() restores the default.")
    if (axis.remembered or rows.remembered) and moves(order):
        raise ValueError(
            f"{name} is ambiguous: its labels are not in the order of those of {other}, and a "
            f"sparse matrix goes by position. {remedy}: .reindex(table.index), for the table that "
            f"the matrix was built from. {BY_POSITION}"
        )
    return order


def match_listed(
    axis: Axis | None, rows: Axis | None, listed: NDArray[np.integer], nodes: Labels, name: str
) -> Order:
    """Match an axis to the nodes at the indices `listed`, which came in a column with these `rows`.

    Its labels may name the nodes, or the rows, or be mere positions.
    """
    if axis is None or axis.equals(rows):
        return match_rows(axis, rows, name, "nodes")
    labels = collect(axis.labels)
    found, fits = nodes.find_all(labels), len(axis) == len(listed)
    readings = {} if rows is None else _row_readings(axis, rows)
    if np.array_equal(found, listed):  # even if they repeat
        readings["node"] = np.arange(len(listed))
    elif found.min(initial=0) >= 0 and np.bincount(found).max(initial=0) <= 1:
        order = _inverse(found, len(nodes))[listed]
        # Row numbers name integer nodes by chance, but hardly the very nodes that are listed.
        if not axis.is_integer or np.isin(found, listed).all() or (not fits and -1 not in order):
            readings["node"] = order
    if fits and (
        axis.is_numbered or (rows is None and _is_foreign(axis, found) and nodes.is_numbered)
    ):
        readings["position"] = np.arange(len(listed))
    remedy = "To go by row, pass it and nodes as columns of one table; by node, pass a dict."
    if readings:
        return _agreed(readings, name, remedy)
    if found.min(initial=0) < 0:
        raise nodes.unknown(labels[found.argmin()], _remedy(axis, name))
    raise ValueError(
        f"The labels of {name} repeat, or are not the nodes listed. {remedy} {BY_POSITION}"
    )


def pick(values: Values, order: Order, axis: int = 0, absent: float = np.nan) -> Values:
    """Put one axis of `values` in `order`, with `absent` where there is no entry."""
    if order is None or (len(order) == values.shape[axis] and not moves(order)):
        return values
    if order.min(initial=0) < 0:
        values = np.insert(values, values.shape[axis], absent, axis)  # which -1 then takes
    return values.take(order, axis)


def turned(values: Values, axes: Axes, dims: Sequence[Hashable]) -> tuple[Values, Axes]:
    """Transpose an array so that each axis that is named in `dims` stands where its name does."""
    names = [None if axis is None else axis.name for axis in axes]
    shared = [dim for dim in dims if dim is not None and dims.count(dim) == names.count(dim) == 1]
    others = (k for k, name in enumerate(names) if name not in shared)
    order = [names.index(dim) if dim in shared else next(others) for dim in dims]
    return values.transpose(order), tuple(axes[k] for k in order)


def names_nodes(axis: Axis, nodes: Labels) -> bool:
    """Say whether every label of `axis` is a node."""
    return bool(nodes.find_all(collect(axis.labels)).min(initial=0) >= 0)


def moves(order: Order) -> bool:
    """Say whether `order` differs from reading by position."""
    return order is not None and not np.array_equal(order, np.arange(len(order)))


def refuse_unlabelled(
    name: str, other: str, moved: Order | Values, unmoved: Values | None = None
) -> None:
    """Refuse an argument with no labels, if it matters whether it moves with `other`.

    `moved` is the order of `other`. Or it and `unmoved` are the argument's numbers, read each way.
    """
    if moved is None:
        return
    fixed = np.arange(len(moved)) if unmoved is None else unmoved
    if np.count_nonzero((moved < fixed) | (moved > fixed)):  # NaN is neither
        raise ValueError(
            f"{name} is ambiguous: it has no labels, and {other} is reordered by its own. "
            f"Give both the same labels, or put {other} in order first."
        )


def _row_readings(axis: Axis, rows: Axis) -> dict[str, NDArray[np.integer]]:
    """Return the ways to read an axis whose labels are all among `rows`, and otherwise none."""
    if isinstance(rows.labels, list) or not rows.labels.is_unique:
        return {}
    if axis.is_default and len(axis) != len(rows):  # too short by mistake, more likely than not
        return {}
    found = rows.labels.get_indexer(axis.like(rows).labels)
    if found.min(initial=0) < 0 or np.bincount(found).max(initial=0) > 1:
        return {}
    readings = {"row label": _inverse(found, len(rows))}
    if len(axis) == len(rows) and axis.is_integer and (axis.is_default or rows.is_default):
        readings["position"] = np.arange(len(rows))
    return readings


def _agreed(readings: dict[str, NDArray[np.integer]], name: str, remedy: str) -> Order:
    (first, order), *others = readings.items()
    for second, other in others:
        if not np.array_equal(order, other):
            raise ValueError(
                f"{name} is ambiguous: it can be read by {first} or by {second}, and the two "
                f"differ. {remedy} {BY_POSITION}"
            )
    return order if set(readings) != {"position"} else None


def _spells_other_order(axis: Axis) -> bool:
    """Say whether the labels are 0..n-1 as text, as CSV files and polars give them, shuffled."""
    if not isinstance(axis.labels[0], str):
        return False
    words = [str(label).removeprefix("column_") for label in axis.labels]
    numerals = list(map(str, range(len(axis))))
    return words != numerals and set(words) == set(numerals)


def _remedy(axis: Axis, name: str) -> str:
    advice = "" if isinstance(axis.labels, list) else f" {BY_POSITION}"
    return f" The labels of {name} are matched to them.{advice}"


def _inverse(found: NDArray[np.integer], n: int) -> NDArray[np.integer]:
    order = np.full(n, -1, np.int32)
    order[found] = np.arange(len(found), dtype=np.int32)
    return order

"""Noisy linear observations, as the user gives them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, SupportsIndex

import numpy as np

from sparseggm.labels import Labels, Nodes
from sparseggm.labels.arrays import MatrixLike, as_rows, on_axes, row_labels, row_name
from sparseggm.labels.forms import listed_rows, refuse_set
from sparseggm.labels.matching import (
    Order,
    match_listed,
    match_rows,
    names_nodes,
    pick,
    refuse_unlabelled,
)
from sparseggm.labels.places import MeshLabels
from sparseggm.labels.values import (
    Axis,
    Container,
    Data,
    as_column,
    axes_of,
    first_axis,
    is_data_array,
    numbers_of,
    shape_of,
)
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.arrays import NO_INDICES, Indices, Integers, Mask, Values
from sparseggm.linalg.equations.rows import Rows, choose_storage
from sparseggm.tolerances import LEAST_NOISE

NOISE = "noise_variance"


class ObservedRows(NamedTuple):
    """The values of y that are not missing, with their rows of H or their nodes' `indices`.

    `columns` go with them: each is one number, or one per row. `kept` holds the rows' places among
    the `total` that were given, and `axis` the labels of those.
    """

    y: Values
    columns: dict[str, Values]
    indices: Indices
    H: Rows | None
    nodes: Labels
    kept: Indices
    axis: Axis | None
    total: int

    def place(self, k: SupportsIndex) -> str:
        """Say where a row is, in the user's labels."""
        if self.H is None:
            return f"at node {self.nodes[self.indices[k]]!r}"
        return f"in row {row_name(self.kept[k], self.axis)}"

    def refuse(self, bad: Mask, given: Values, rule: str) -> None:
        """Raise for the first of the `given` numbers that breaks a rule."""
        if np.count_nonzero(bad):
            k = bad.argmax()
            where = f" {self.place(k)}" if given.ndim else ""
            raise ValueError(f"{rule}, but is {given.flat[k]}{where}.")

    def with_noise(self, variances: Values | float) -> Observations:
        noise = np.full(len(self.y), variances)
        return Observations(self.y, noise, self.indices, self.H, len(self.nodes))


def checked_noise(rows: ObservedRows, variances: Values) -> Values:
    valid = (variances >= 0) & (variances < np.inf)
    rows.refuse(~valid, variances, "noise_variance must be finite and not negative")
    overflows = (variances > 0) & (variances < LEAST_NOISE * np.abs(rows.y).max(initial=1))
    rows.refuse(overflows, variances, "noise_variance must be 0 or large enough to divide y by")
    return variances


def read_rows(
    labels: Labels, y: Data, H: MatrixLike | None, nodes: Nodes, columns: Mapping[str, Data]
) -> ObservedRows:
    """Match y, and the named columns beside it, to the rows of H or to the nodes."""
    if H is not None and nodes is not None:
        raise ValueError("Pass H or nodes, not both.")
    if axes_of(y) and (H is not None or nodes is not None or shape_of(y) != labels.layout.shape):
        y, columns = as_column(y), {name: as_column(each) for name, each in columns.items()}
    indices, index = NO_INDICES, None
    if H is not None:
        index = row_labels(H, labels, "H")
        H = choose_storage(as_rows(H, labels, "H")[0])
        read = partial(_for_rows, rows=index, count=H.shape[0])
    elif nodes is not None:
        indices, _ = labels.locate(nodes, ordered=False)
        read = partial(_for_listed, nodes=nodes, indices=indices, labels=labels)
    else:
        _refuse_rows_as_vertices(first_axis(y), labels)
        read = partial(_for_all, labels=labels)
    matched = {name: read(y, each, name) for name, each in columns.items()}
    values = (next(iter(matched.values()), None) or read(y, 0.0, ""))[0]
    beside = {name: each for name, (_, each) in matched.items()}

    total = len(values)
    kept = (~np.isnan(values)).nonzero()[0].astype(np.int32)
    if len(kept) < len(values):
        values, H = values[kept], None if H is None else H[kept]
        beside = {name: each[kept] if each.ndim else each for name, each in beside.items()}
    if H is None:
        indices = kept if nodes is None else indices[kept]
    rows = ObservedRows(values, beside, indices, H, labels, kept, index, total)
    rows.refuse(np.isinf(values), values, "y must be finite, or NaN where it is missing")
    return rows


def _refuse_rows_as_vertices(index: Axis | None, labels: Labels) -> None:
    """Raise for a column of scattered data, whose row numbers would pass for a mesh's vertices."""
    if index is None or not index.is_integer or index.name is not None:
        return
    if len(index) != len(labels) and [*map(type, labels.layout.axes)] == [MeshLabels]:
        raise ValueError(
            f"y does not have a row for each of the mesh's {len(labels):,} vertices. For data at "
            "points, pass H=sg.interpolation(model, points). For data at vertices, pass nodes=."
        )


def read_with_places(
    labels: Labels, y: Data, H: MatrixLike | None, nodes: Nodes, columns: Mapping[str, Data]
) -> tuple[ObservedRows, Integers]:
    """Like `read_rows`, and also return each row's flat position in y as it was given."""
    numbers = numbers_of(y, "y")
    places = np.where(np.isfinite(numbers), np.arange(numbers.size).reshape(numbers.shape), numbers)
    rows = read_rows(labels, _labelled_as(y, places), H, nodes, columns)
    return rows._replace(y=numbers.take(found := rows.y.astype(np.intp))), found


def _labelled_as(y: Container, numbers: Values) -> Data:
    """Return other numbers in a container with y's labels."""
    if not axes_of(y):
        return numbers
    if isinstance(y, Mapping):
        return dict(zip(y, numbers.tolist(), strict=True))
    if is_data_array(y):
        return y.copy(deep=False, data=numbers)
    is_pandas = hasattr(type(y), "iloc")
    return type(y)(numbers, *y.axes) if is_pandas else type(y)(numbers, y.columns, orient="row")


def _for_rows(
    y: Data, column: Data, name: str, rows: Axis | None, count: int
) -> tuple[Values, Values]:
    """Return y and the column for each row of H. If H has no row labels, y's stand in."""
    own = first_axis(y)
    order = match_rows(own, rows, "y", "H")
    if rows is None or (own and not own.is_default and (order is None or own.equals(rows))):
        rows = own
    column_order = match_rows(first_axis(column), rows, name, "H" if own is None else "y")
    return _picked(y, order, column, name, column_order, count, "row of H")


def _for_listed(
    y: Data, column: Data, name: str, nodes: Nodes, indices: Indices, labels: Labels
) -> tuple[Values, Values]:
    """Return y and the column for each of the listed nodes."""
    own, other, rows = first_axis(y), first_axis(column), listed_rows(nodes)
    column_order = order = match_listed(own, rows, indices, labels, "y")
    if other is None or not other.equals(own):
        rows = own if rows is None and order is None else rows
        column_order = match_listed(other, rows, indices, labels, name)
    if order is None or (column_order is None and shape_of(column)):
        refuse_set(nodes)
    return _picked(y, order, column, name, column_order, len(indices), "node in nodes")


def _for_all(y: Data, column: Data, name: str, labels: Labels) -> tuple[Values, Values]:
    """Return y and the column for each node."""
    values = labels.align(y, "y", missing=True, scalar=len(labels) == 1)
    numbers = numbers_of(column, name)
    if not numbers.ndim:
        return values, numbers
    own, other = axes_of(y), axes_of(column)
    if own and other and (matched := _on_coordinates(y, column, name, labels)) is not None:
        return values, matched
    aligned = labels.arranged(numbers, other, name)
    by_position = all(axis is None or (axis.is_default and 0 not in labels) for axis in other)
    if own and by_position and numbers_of(y, "y").shape == numbers.shape:
        refuse_unlabelled(name, "y", labels.arranged(numbers, own, name), aligned)
    return values, aligned


def _on_coordinates(y: Container, column: Container, name: str, labels: Labels) -> Values | None:
    """Return the column at each node, if it is on coordinates that only y may know."""
    if is_data_array(y) and is_data_array(column) and set(y.dims) == set(column.dims):
        column = column.transpose(*y.dims)
    first, *rest = own = labels.shaped(numbers_of(y, "y"), axes_of(y))[1]
    numbers, other = labels.shaped(numbers_of(column, name), axes_of(column))
    on_coordinates = rest or (first and first.is_coordinate and not names_nodes(first, labels))
    if not on_coordinates or len(other) != len(own):
        return None
    return labels.arranged(*on_axes(numbers, other, own, name, "y"), name)


def _picked(
    y: Data, order: Order, column: Data, name: str, column_order: Order, count: int, each: str
) -> tuple[Values, Values]:
    """Return `count` values of y, and as many of the column or one, each put in its order."""
    given, numbers = numbers_of(y, "y"), numbers_of(column, name)
    values = pick(given[None] if given.ndim == 0 and count == 1 else given, order)
    numbers = pick(numbers, column_order)
    for title, part, may_be_one in (("y", values, False), (name, numbers, True)):
        if part.shape != (count,) and (part.ndim or not may_be_one):
            raise ValueError(
                f"{title} has shape {part.shape}, but needs one value per {each}: {count}."
            )
    if order is not None and column_order is None and given.shape == numbers.shape:
        refuse_unlabelled(name, "y", pick(numbers, order), numbers)
    return values, numbers

"""Matrices and batches of points as users pass them, checked against a model's nodes."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.labels import Labels, Nodes, as_labels
from sparseggm.labels.forms import listed_rows, plain
from sparseggm.labels.matching import match_nodes, match_rows, names_nodes, pick, turned
from sparseggm.labels.values import (
    UNLABELLED,
    Axes,
    Axis,
    Container,
    Data,
    as_floats,
    axes_of,
    first_axis,
    is_data_array,
    numbers_of,
    shape_of,
)
from sparseggm.linalg.arrays import Indices, Sparse, Values, real_array, real_rows
from sparseggm.linalg.equations.rows import SMALL, dense
from sparseggm.linalg.equations.rows import sparse as as_sparse
from sparseggm.linalg.scalars import Whole

Matrix: TypeAlias = Values | sparse.csr_array  # 2-D, and canonical if sparse
MatrixLike: TypeAlias = Data | Sparse
D = TypeVar("D", bound=Data | None)


def as_rows(A: MatrixLike, nodes: Labels, name: str) -> tuple[Matrix, bool]:
    """Return a finite copy of A, which has a column per node, and whether it was a single row.

    A labelled vector is one row, which is zero at the nodes that it leaves out.
    """
    if sparse.issparse(A):
        rows, shape = real_rows(A, name), shape_of(A)
    else:
        rows = node_columns(A, nodes, name, absent=0.0)
        shape = rows.shape
    if len(shape) not in (1, 2) or shape[-1] != len(nodes):
        raise ValueError(
            f"{name} has shape {shape}, but must have one column per node: {len(nodes)}. "
            "For a joined model, design() puts each block's terms in its columns."
        )
    if rows.ndim == 1:
        rows = rows[None]
    if np.count_nonzero(~np.isfinite(rows.data if sparse.issparse(rows) else rows)):
        entries = sparse.coo_array(rows)
        bad = np.isfinite(entries.data).argmin()
        raise ValueError(
            f"{name} must be finite, but is {entries.data[bad]} in row {entries.row[bad]}, "
            f"at node {nodes[entries.col[bad]]!r}."
        )
    return rows, len(shape) == 1


def row_labels(A: MatrixLike, nodes: Labels, name: str) -> Axis | None:
    """Return the labels of the rows that `as_rows` reads."""
    return first_axis(nodes_last(A, nodes, name)) if len(axes_of(A)) == 2 else None


def as_points(x: Data, nodes: Labels, name: str) -> tuple[Values, bool]:
    """Return finite points as rows with a value per node, and whether there was a single one."""
    if not axes_of(x):
        x = node_columns(x, nodes, name)
    elif shape_of(x) != nodes.layout.shape:
        x = nodes_last(x, nodes, name)
    if len(shape := shape_of(x)) != 2 or shape[1] != len(nodes):
        return nodes.align(x, name, scalar=len(nodes) == 1)[None], True
    points = x if type(x) is np.ndarray else node_columns(x, nodes, name)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        nodes.align(points[finite.argmin()], f"Row {finite.argmin()} of {name}")
    return points, False


def node_columns(values: Data, nodes: Labels, name: str, absent: float = np.nan) -> Values:
    """Return a new array whose last axis, if it has labels, is in the order of the nodes.

    A vector is `absent` at the nodes that it leaves out. The caller checks the shape.
    """
    if not (axes := axes_of(values)):
        if isinstance(values, list | tuple) and _has_labelled_rows(values):
            values = [node_columns(row, nodes, name, absent) for row in values]
        return as_floats(values, name)
    if len(axes) > 1:
        return sort_axis(nodes_last(values, nodes, name), nodes, name, -1)
    return pick(numbers_of(values, name), match_nodes(axes[0], nodes, name), absent=absent)


def sort_axis(table: Data, nodes: Labels, name: str, axis: int) -> Values:
    """Return a new array with one axis of a table sorted by node, if it has that many entries."""
    numbers, axes = as_floats(table, name), axes_of(table)
    if not axes or numbers.shape[axis] != len(nodes):
        return numbers
    return pick(numbers, match_nodes(axes[axis], nodes, name, table=True), axis)


def _has_labelled_rows(rows: Sequence[object]) -> bool:
    return not set(map(type, rows)) <= UNLABELLED and any(map(axes_of, rows))


def nodes_last(table: Container, nodes: Labels, name: str) -> Container:
    """Transpose a 2-D DataArray whose first dimension, and not its last, has the nodes' labels."""
    if not is_data_array(table) or len(axes := axes_of(table)) != 2:
        return table
    first, last = (_lists_nodes(axis, nodes) for axis in axes)
    if last or not first:
        return table
    if table.shape[1] == len(nodes) and (axes[1] is None or nodes.is_numbered):
        raise ValueError(
            f"{name} is ambiguous: its first dimension, {table.dims[0]!r}, has the labels of the "
            "nodes, but its last could stand for them too. Label the nodes' dimension and put it "
            "last, or pass its .to_numpy()."
        )
    return table.T


def _lists_nodes(axis: Axis | None, nodes: Labels) -> bool:
    return axis is not None and len(axis) == len(nodes) and names_nodes(axis, nodes)


def on_axes(
    numbers: Values, axes: Axes, targets: Axes, name: str, other: str
) -> tuple[Values, Axes]:
    """Arrange `numbers` as `other`, which has the axes `targets`. Return their labels too."""
    numbers, axes = turned(numbers, axes, [None if axis is None else axis.name for axis in targets])
    pairs = list(zip(axes, targets, strict=True))
    for k, (axis, target) in enumerate(pairs):
        numbers = pick(numbers, match_rows(axis, target, name, other), k)
    return numbers, tuple(axis if target is None else target for axis, target in pairs)


def square_labels(matrix: MatrixLike) -> Axis | None:
    """Return the labels of a square table: those of its columns, or failing those of its rows."""
    if len(axes := axes_of(matrix)) != 2 or sparse.issparse(matrix):
        return None
    return square_axes(*axes)[1]


def square_axes(rows: Axis | None, columns: Axis | None) -> tuple[Axis | None, Axis | None]:
    """Return the axes of a square table, where one with no chosen labels follows the other."""

    def chosen(own: Axis | None, other: Axis | None) -> Axis | None:
        return other if own is None or (own.is_default and other is not None) else own

    return chosen(rows, columns), chosen(columns, rows)


def square_in_node_order(matrix: MatrixLike, nodes: Labels, name: str) -> MatrixLike:
    """Sort both axes of a square table by node. An axis with no labels follows the other."""
    if (labels := square_labels(matrix)) is None:
        return matrix
    numbers = real_array(matrix, name)
    if numbers.shape != (len(nodes), len(nodes)):
        return numbers
    for k, (axis, other) in enumerate(zip(axes_of(matrix), ("columns", "rows"), strict=True)):
        numbers = pick(numbers, match_rows(axis, labels, name, f"its own {other}"), k)
    order = match_nodes(labels, nodes, name, table=True)
    return pick(pick(numbers, order), order, 1)


def model_labels(nodes: Nodes, axis: Axis | None, *vectors: Data | None) -> Labels | None:
    """Return a new model's labels: `nodes`, else its matrix's `axis`, else a vector's, else None.

    A vector that is labelled by the numbers of the matrix's rows is matched to those instead.
    """
    if nodes is not None:
        return as_labels(nodes)
    if axis is not None and not axis.is_default:
        return as_labels(axis.labels)
    for vector in vectors:
        if (axis := first_axis(vector)) is None or isinstance(vector, Mapping):
            continue
        if not _lists_nodes(axis, as_labels(None, len(axis))):
            return as_labels(axis.labels)
    return None


def linear_map(
    A: Matrix, rows: Axis | None, b: Data | None, nodes: Nodes
) -> tuple[Matrix, Values, Labels]:
    """Return A, b and the labels of Ax + b, given the labels of A's `rows`."""
    count, b = A.shape[0], 0.0 if b is None else b
    if nodes is None and (rows is not None or not axes_of(b)):
        shift = per_row(b, count, "b", rows)
        names = first_axis(b) if rows and (rows.is_default or rows.remembered) else rows
        labels = model_labels(None, names) if names and names.is_unique else None
        return A, shift, as_labels(labels, count)
    labels = as_labels(model_labels(nodes, None, b), count)
    if rows is not None and not rows.remembered and not rows.equals(listed_rows(nodes)):
        order = match_nodes(rows, labels, "A", table=True)
        A = A if order is None else A[order]
    return A, labels.align(paired(b, nodes, "b"), "b", scalar=True), labels


def paired(values: D, nodes: Nodes, name: str) -> D | Values:
    """Return a new model's parameter, without its index if it shares that with `nodes`."""
    axis = None if nodes is None else first_axis(values)
    return as_floats(values, name) if axis and axis.equals(listed_rows(nodes)) else values


def per_row(values: Data, count: int, name: str, rows: Axis | None = None) -> Values:
    """Return `count` finite numbers, from as many or from one, matched to the `rows` of A."""
    given = pick(numbers_of(values, name), match_rows(first_axis(values), rows, name, "A"))
    if given.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {given.shape}, but needs one value per row: {count}.")
    if not np.isfinite(given).all():
        row = np.isfinite(given).argmin()
        raise ValueError(f"{name} must be finite, but is not in row {row_name(row, rows)}.")
    return np.full(count, given)


def row_name(row: Whole, rows: Axis | None) -> str:
    """Name a row for a message, by its label if it has one."""
    return str(row) if rows is None else repr(plain(rows.labels[row]))


def spread_columns(A: Matrix, places: Indices, n: int) -> Matrix:
    """Return A widened to n columns, with its own at `places`."""
    if A.shape[0] * n <= SMALL:
        wide = np.zeros((A.shape[0], n))
        wide[:, places] = dense(A)
        return wide
    A = as_sparse(A)
    return sparse.csr_array((A.data, places[A.indices], A.indptr), (A.shape[0], n)).sorted_indices()


def drop_axes(values: Values, *single: bool) -> float | Values:
    """Drop each axis that stands for a single label or row: one label in, a scalar out."""
    kept = values[tuple(0 if one else slice(None) for one in single)]
    return float(kept) if all(single) else kept


def complement(indices: NDArray[np.integer], n: int) -> Indices:
    """Return the other indices below n, ascending."""
    others = np.ones(n, bool)
    others[indices] = False
    return np.flatnonzero(others).astype(np.int32)

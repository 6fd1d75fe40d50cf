"""Matrices and batches of points as users pass them, checked against a model's nodes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.linalg.arrays import Indices, Values, real_rows
from sparseggm.linalg.equations.rows import SMALL, dense
from sparseggm.linalg.equations.rows import sparse as as_sparse
from sparseggm.models.labels import Labels, as_labels
from sparseggm.models.values import as_floats, is_keyed

Matrix: TypeAlias = Any  # a 2-D float64 array, or a canonical csr_array


def as_rows(A: Any, nodes: Labels, name: str) -> tuple[Matrix, bool]:
    """Return a finite copy of A, which has a column per node, and whether it was a single row.

    A Series or a mapping is one row, which is zero at the nodes that it leaves out.
    """
    if is_keyed(A) and not sparse.issparse(A):
        row = np.zeros((1, len(nodes)))
        indices, values = nodes.assignment(A)
        row[0, indices] = values
        return row, True
    A = in_node_order(A, nodes)
    rows = real_rows(A, name) if sparse.issparse(A) else as_floats(A, name)
    shape = A.shape if sparse.issparse(A) else rows.shape
    if len(shape) not in (1, 2) or shape[-1] != len(nodes):
        raise ValueError(
            f"{name} has shape {shape}, but must have one column per node: {len(nodes)}."
        )
    if rows.ndim == 1:
        rows = rows[None]
    if not np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
        entries = sparse.coo_array(rows)
        bad = np.isfinite(entries.data).argmin()
        raise ValueError(
            f"{name} must be finite, but is {entries.data[bad]} in row {entries.row[bad]}, "
            f"at node {nodes[entries.col[bad]]!r}."
        )
    return rows, len(shape) == 1


def as_points(x: Any, nodes: Labels, name: str) -> tuple[Values, bool]:
    """Return finite points as rows with a value per node, and whether there was a single one."""
    if is_keyed(x):
        return nodes.align(x, name)[None], True
    points = as_floats(in_node_order(x, nodes), name)
    if points.ndim != 2 or points.shape[1] != len(nodes):
        return nodes.align(points, name, scalar=len(nodes) == 1)[None], True
    if not (finite := np.isfinite(points).all(axis=1)).all():
        nodes.align(points[finite.argmin()], f"Row {finite.argmin()} of {name}")
    return points, False


def in_node_order(table: Any, nodes: Labels, axis: int = 1) -> Any:
    """Sort a DataFrame's axis by node, unless either side has only default labels to go by."""
    if not hasattr(table, "columns") or len(names := list(table.axes[axis])) != len(nodes):
        return table
    default = range(len(nodes))
    if nodes.find_all(names).min(initial=0) < 0 and (nodes == default or names == [*default]):
        return table
    return table.take(np.argsort(nodes.permutation(names, "The table")), axis)


def square_in_node_order(table: Any, nodes: Labels) -> Any:
    """Sort both axes of a square DataFrame. Rows with no labels of their own follow the columns."""
    if not hasattr(table, "columns") or table.shape != (len(nodes), len(nodes)):
        return table
    table = in_node_order(table, as_labels(table.columns), 0).set_axis(table.columns)
    return in_node_order(in_node_order(table, nodes), nodes, 0)


def per_row(values: Any, count: int, name: str) -> Values:
    """Return `count` finite numbers, from as many or from one."""
    given = as_floats(values, name)
    if given.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {given.shape}, but needs one value per row: {count}.")
    if not np.isfinite(given).all():
        raise ValueError(f"{name} must be finite, but is not in row {np.isfinite(given).argmin()}.")
    return np.full(count, given)


def spread_columns(A: Matrix, places: Indices, n: int) -> Matrix:
    """Return A widened to n columns, with its own at `places`."""
    if A.shape[0] * n <= SMALL:
        wide = np.zeros((A.shape[0], n))
        wide[:, places] = dense(A)
        return wide
    A = as_sparse(A)
    return sparse.csr_array((A.data, places[A.indices], A.indptr), (A.shape[0], n)).sorted_indices()


def drop_axes(values: Values, *single: bool) -> Any:
    """Drop each axis that stands for a single label or row: one label in, a scalar out."""
    kept = values[tuple(0 if one else slice(None) for one in single)]
    return float(kept) if all(single) else kept


def complement(indices: NDArray[np.integer], n: int) -> Indices:
    """Return the other indices below n, ascending."""
    others = np.ones(n, bool)
    others[indices] = False
    return np.flatnonzero(others).astype(np.int32)

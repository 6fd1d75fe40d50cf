"""Observation matrices for points between the nodes of a grid, a chain or a mesh."""

import math
from functools import reduce
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.geometry.mesh import Mesh, column_names
from sparseggm.kernels.matrices.interpolation import OUTSIDE, multilinear_rows
from sparseggm.labels.arrays import row_name
from sparseggm.labels.base import Labels, Subset
from sparseggm.labels.forms import plain
from sparseggm.labels.grid import Coordinate
from sparseggm.labels.layout import Layout
from sparseggm.labels.places import MeshLabels, Placed
from sparseggm.labels.times import Times, positions_of
from sparseggm.labels.values import Axis, Data, as_floats, first_axis, remember_rows
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.matrix import allocate
from sparseggm.linalg.scalars import Whole
from sparseggm.models.distribution import Distribution
from sparseggm.tolerances import ON_BOUNDARY


def interpolation(model: Distribution | Mesh, points: Data) -> sparse.csr_array:
    """Return the sparse H for which Hx interpolates a grid, a chain or a mesh at `points`.

    It is linear along each axis of a grid, and in each cell of a mesh. Where a mask removes some
    corners of a point's cell, the weights of the others are scaled to sum to 1. A periodic axis
    wraps round, so any coordinate on it is inside. On a curved mesh a point stands for the nearest
    point of the cells, which it may miss by a third of a cell.

    Parameters
    ----------
    model : GraphicalModel, ConstrainedModel or Mesh
        A grid, a chain, a field on a mesh or a product of those, or a model derived from one.
    points : array_like
        A row of coordinates for each point, in the model's own units: a mesh's coordinates, those
        that `matern` gave a grid, or a chain's times. Other axes count their cells from 0. A
        table's columns go by name if the mesh's points or the grid's mask had the same names.

    Returns
    -------
    scipy.sparse.csr_array
        A row for each point and a column for each node.

    Raises
    ------
    ValueError
        If a point is outside the domain, or depends on a node that was conditioned on or
        marginalised out.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.interpolation(sg.grid((2, 2)), [[0.25, 1.0]]).toarray()
    array([[0.  , 0.75, 0.  , 0.25]])
    >>> triangle = sg.Mesh([[0, 0], [100, 0], [0, 100]], [[0, 1, 2]])
    >>> sg.interpolation(triangle, [[25, 50]]).toarray()
    array([[0.25, 0.25, 0.5 ]])
    """
    layout = _layout(model)
    given = _Points(points, layout.axes)
    if any(isinstance(axis, MeshLabels) for axis in layout.axes):
        parts = zip(
            layout.axes, layout.periodic, np.hsplit(given.coordinates, given.cuts), strict=True
        )
        H = reduce(_row_products, [_on_axis(*part, given) for part in parts])
        layout = layout._replace(domain=None)
    else:
        H = _on_grid(layout, given.coordinates, given)
    if layout.cells is not layout.domain:
        H = _on_nodes(H, layout, given)
    H.sum_duplicates()  # which sorts the rows
    remember_rows(H, given.rows)
    return H


class _Points:
    """The user's points: their coordinates, the `cuts` between each axis's columns, and names."""

    def __init__(self, points: Data, axes: tuple[Labels, ...]) -> None:
        widths = [a.mesh.vertices.shape[1] if isinstance(a, MeshLabels) else 1 for a in axes]
        *cuts, width = accumulate(widths)
        is_dated = any(isinstance(axis, Times) and axis.is_dated for axis in axes)
        given = (
            np.asarray(points, object if cuts else None)
            if is_dated
            else as_floats(points, "points")
        )
        flat = given.ndim < 2 and (width == 1 or given.size in (0, width))
        self.table = given.reshape(-1, width) if flat else given
        if self.table.shape[1:] != (width,):
            raise ValueError(
                f"points has shape {given.shape}, but needs a row of {width} coordinates for "
                "each point."
            )
        self.table = self.coordinates = self.table[:, _by_name(column_names(points), axes)]
        if is_dated:
            starts = [axis[0] if isinstance(axis, Times) else 0 for axis in axes]
            parts = zip(np.split(self.table, cuts, axis=1), starts, strict=True)
            self.coordinates = np.hstack([positions_of(*part, "points") for part in parts])
        self.cuts, rows = cuts, first_axis(points)
        self.rows: Axis | None = rows if rows and len(rows) == len(self.table) else None
        for k in np.flatnonzero(np.isnan(self.coordinates))[:1] // width:
            raise ValueError(f"{self.name(k)} is outside any domain: a coordinate is missing.")

    def name(self, k: Whole) -> str:
        return f"Point {row_name(k, self.rows)}, at {plain(self.table[k])},"


def _by_name(names: list[str], axes: tuple[Labels, ...]) -> list[int] | slice:
    """Return the order of a table's columns: by name, if they are the axes' names in any order."""
    known: list[object] = []
    for axis in axes:
        known += axis.mesh._names if isinstance(axis, MeshLabels) else [getattr(axis, "dim", None)]
    if not names or len(set(names)) != len(known) or set(names) != set(known):
        return slice(None)
    return [names.index(str(name)) for name in known]


def _layout(model: Distribution | Mesh) -> Layout:
    nodes = MeshLabels(model) if isinstance(model, Mesh) else getattr(model, "nodes", None)
    if isinstance(nodes, Subset) and _is_axis(nodes.parent):  # some nodes of a chain
        return nodes.parent.layout.take(nodes.indices)
    if not isinstance(nodes, Labels) or not all(map(_is_axis, nodes.layout.axes)):
        raise TypeError(
            "interpolation needs a Mesh, or a model whose nodes are the cells of a grid or chain, "
            "or a mesh's vertices. For a joined model, pass that block and give H to design()."
        )
    return nodes.layout


def _is_axis(labels: Labels) -> bool:
    return isinstance(labels, Coordinate | Placed) or labels.is_numbered


def _on_axis(axis: Labels, periodic: bool, coordinates: Values, given: _Points) -> sparse.csr_array:
    """Return the weights on one axis of a product, which may be a whole mesh."""
    if not isinstance(axis, MeshLabels):
        return _on_grid(Layout((axis,), (periodic,)), coordinates, given)
    corners, weights = axis.mesh._tree.locate(coordinates)
    for k in np.flatnonzero(corners[:, 0] < 0)[:1]:
        low, high = (tuple(bound(axis.mesh.vertices, 0).tolist()) for bound in (np.min, np.max))
        raise ValueError(
            f"{given.name(k)} is outside the mesh, whose cells lie between {low} and {high}. "
            "Check the order and the units of its coordinates. Otherwise build the mesh from all "
            "the points, those to predict too, or pad it."
        )
    starts = np.arange(0, corners.size + 1, corners.shape[1], dtype=np.int32)
    H = sparse.csr_array((weights.ravel(), corners.ravel(), starts), (len(corners), len(axis)))
    H.eliminate_zeros()
    return H


def _row_products(A: sparse.csr_array, B: sparse.csr_array) -> sparse.csr_array:
    """Return the Kronecker product of each row of A with that row of B."""
    copies = B[A.tocoo().row]
    counts, width = np.diff(copies.indptr), B.shape[1]
    data, indices = copies.data * A.data.repeat(counts), A.indices.repeat(counts) * width
    entries = data, indices + copies.indices, copies.indptr[A.indptr]
    return sparse.csr_array(entries, (A.shape[0], A.shape[1] * width))


def _on_grid(layout: Layout, coordinates: Values, given: _Points) -> sparse.csr_array:
    """Return the weights, with a column for each cell that the mask kept."""
    count, shape, domain = len(coordinates), layout.shape, layout.domain
    placed = {k: axis for k, axis in enumerate(layout.axes) if isinstance(axis, Placed)}
    places = coordinates.copy() if placed else np.ascontiguousarray(coordinates)
    for k, axis in placed.items():
        places[:, k] = axis.fractional_indices(coordinates[:, k])
    indptr, indices, data = allocate(count, count * 2 ** len(shape))
    rank = np.empty(0, np.int32) if domain is None else _ranks(domain, shape)
    k, fault = multilinear_rows(
        places, np.array(shape), np.array(layout.periodic), rank, indptr, indices, data
    )
    if k < count:
        first, last = zip(*map(_ends, layout.axes), strict=True)
        raise ValueError(
            f"{given.name(k)} is outside the grid, whose coordinates run from {first} to {last}."
            if fault == OUTSIDE
            else f"{given.name(k)} is outside the grid's mask: no cell round it is a node."
        )
    width = math.prod(shape) if domain is None else len(domain)
    return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), (count, width))


def _ends(axis: Labels) -> list[object]:
    if isinstance(axis, Times):
        return [axis[0], axis[-1]]
    if isinstance(axis, Placed) and len(axis):
        return axis.positions[[0, -1]].tolist()
    return [0, len(axis) - 1]


def _on_nodes(H: sparse.csr_array, layout: Layout, given: _Points) -> sparse.csr_array:
    """Keep the columns of the cells that are still nodes. The others must have no weight."""
    assert layout.cells is not None
    cells = H.indices if layout.domain is None else layout.domain[H.indices]
    columns = _ranks(layout.cells, layout.shape)[cells] - 1
    if (lost := (columns < 0) & (H.data > ON_BOUNDARY * max(layout.shape))).any():
        first = lost.argmax()
        k = int(H.indptr.searchsorted(first, "right")) - 1
        cell = tuple(map(int, np.unravel_index(cells[first], layout.shape)))
        raise ValueError(
            f"{given.name(k)} depends on cell {cell if len(cell) > 1 else cell[0]}, which "
            "is no longer a node of this model. Interpolate on the model that has it: "
            "observe(y, nodes=..., noise_variance=0) fixes a cell and keeps it."
        )
    entries = np.where(columns < 0, 0.0, H.data), columns.clip(0), H.indptr
    H = sparse.csr_array(entries, (H.shape[0], len(layout.cells)))
    H.eliminate_zeros()
    return H


def _ranks(cells: NDArray[np.integer], shape: tuple[int, ...]) -> Indices:
    """Return each cell's place among these, counted from 1, or 0 if it is not among them."""
    rank = np.zeros(math.prod(shape) + 1, np.int32)  # never empty, which would mean no mask
    rank[cells] = np.arange(1, len(cells) + 1)
    return rank

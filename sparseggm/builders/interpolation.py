"""Observation matrices for points between a grid's cells."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.kernels.matrices.interpolation import OUTSIDE, multilinear_rows
from sparseggm.labels.base import Labels, Layout, Subset
from sparseggm.labels.grid import Coordinate
from sparseggm.labels.values import Data, as_floats, first_axis, remember_rows
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.matrix import allocate
from sparseggm.models.distribution import Distribution
from sparseggm.tolerances import ON_BOUNDARY


def interpolation(model: Distribution, points: Data) -> sparse.csr_array:
    """Return the sparse H for which Hx interpolates a grid or chain, multilinearly, at `points`.

    Where a mask removes some corners of a point's cell, the weights of the others are scaled to
    sum to 1. A periodic axis wraps round, so any coordinate on it is inside the grid.

    Parameters
    ----------
    model : GraphicalModel or ConstrainedModel
        A grid, a chain or a product of those, or a model derived from one.
    points : array_like
        A row of index coordinates for each point.

    Returns
    -------
    scipy.sparse.csr_array
        A row for each point and a column for each node.

    Raises
    ------
    ValueError
        If a point is outside the grid, or depends on a cell that was conditioned on or
        marginalised out.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.interpolation(sg.grid((2, 2)), [[0.25, 1.0]]).toarray()
    array([[0.  , 0.75, 0.  , 0.25]])
    """
    layout = _layout(model)
    coordinates = _coordinates(points, layout.shape)
    H = _on_domain(coordinates, layout)
    if layout.cells is not layout.domain:
        H = _on_nodes(H, coordinates, layout)
    H.sum_duplicates()  # which sorts the rows that wrap round
    if (rows := first_axis(points)) and len(rows.labels) == len(coordinates):
        remember_rows(H, rows)
    return H


def _layout(model: Distribution) -> Layout:
    nodes = getattr(model, "nodes", None)
    if isinstance(nodes, Subset) and nodes.parent.is_numbered:  # some nodes of a chain
        return nodes.parent.layout.take(nodes.indices)
    if not isinstance(nodes, Labels) or not all(
        isinstance(axis, Coordinate) or axis.is_numbered for axis in nodes.layout.axes
    ):
        raise TypeError(
            "interpolation needs a model whose nodes are the cells of a grid or chain. "
            "For a joined model, pass the grid block and give the result to design()."
        )
    return nodes.layout


def _on_domain(coordinates: Values, layout: Layout) -> sparse.csr_array:
    """Return the weights, with a column for each cell that the mask kept."""
    count, shape, domain = len(coordinates), layout.shape, layout.domain
    indptr, indices, data = allocate(count, count * 2 ** len(shape))
    rank = np.empty(0, np.int32) if domain is None else _ranks(domain, shape)
    k, fault = multilinear_rows(
        coordinates, np.array(shape), np.array(layout.periodic), rank, indptr, indices, data
    )
    if k < count:
        where, last = _where(coordinates, k), tuple(size - 1 for size in shape)
        raise ValueError(
            f"{where} is outside the grid, whose index coordinates run from 0 to {last}."
            if fault == OUTSIDE
            else f"{where} is outside the grid's mask: none of the cells round it is a node."
        )
    width = math.prod(shape) if domain is None else len(domain)
    return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), (count, width))


def _on_nodes(H: sparse.csr_array, coordinates: Values, layout: Layout) -> sparse.csr_array:
    """Keep the columns of the cells that are still nodes. The others must have no weight."""
    assert layout.cells is not None
    cells = H.indices if layout.domain is None else layout.domain[H.indices]
    columns = _ranks(layout.cells, layout.shape)[cells] - 1
    if (lost := (columns < 0) & (H.data > ON_BOUNDARY * max(layout.shape))).any():
        first = lost.argmax()
        k = int(H.indptr.searchsorted(first, "right")) - 1
        cell = tuple(map(int, np.unravel_index(cells[first], layout.shape)))
        raise ValueError(
            f"{_where(coordinates, k)} depends on cell {cell if len(cell) > 1 else cell[0]}, which "
            "is no longer a node of this model. Interpolate on the model that has it: "
            "observe(y, nodes=..., noise_variance=0) fixes a cell and keeps it."
        )
    entries = np.where(columns < 0, 0.0, H.data), columns.clip(0), H.indptr
    H = sparse.csr_array(entries, (len(coordinates), len(layout.cells)))
    H.eliminate_zeros()
    return H


def _ranks(cells: NDArray[np.integer], shape: tuple[int, ...]) -> Indices:
    """Return each cell's place among these, counted from 1, or 0 if it is not among them."""
    rank = np.zeros(math.prod(shape) + 1, np.int32)  # never empty, which would mean no mask
    rank[cells] = np.arange(1, len(cells) + 1)
    return rank


def _where(coordinates: Values, k: int) -> str:
    return f"Point {k}, at {tuple(coordinates[k].tolist())},"


def _coordinates(points: Data, shape: tuple[int, ...]) -> Values:
    given = as_floats(points, "points")
    flat = given.ndim < 2 and (len(shape) == 1 or given.size in (0, len(shape)))
    coordinates = given.reshape(-1, len(shape)) if flat else given
    if coordinates.shape[1:] != (len(shape),):
        raise ValueError(
            f"points has shape {given.shape}, but needs a row of {len(shape)} coordinates for "
            "each point."
        )
    return coordinates

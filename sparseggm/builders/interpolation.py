"""Observation matrices for points between a grid's cells."""

from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.kernels.matrices.interpolation import OUTSIDE, multilinear_rows
from sparseggm.linalg.matrix import allocate
from sparseggm.models.distribution import Distribution
from sparseggm.models.labels import GridLabels
from sparseggm.models.labels.base import Subset
from sparseggm.models.labels.simple import RangeLabels
from sparseggm.models.values import as_floats


def interpolation(model: Distribution, points: Any) -> sparse.csr_array:
    """Return the sparse H for which Hx interpolates a grid or chain, multilinearly, at `points`.

    `points` has a row of index coordinates for each point. Where a mask removes some corners of a
    point's cell, the weights of the others are scaled to sum to 1. A periodic axis wraps round,
    so any coordinate on it is inside the grid.

    Examples
    --------
    >>> import sparseggm as sg
    >>> interpolation(sg.grid((2, 2)), [[0.25, 1.0]]).toarray()
    array([[0.  , 0.75, 0.  , 0.25]])
    """
    nodes = getattr(model, "nodes", None)
    if not isinstance(nodes, GridLabels | RangeLabels):
        raise TypeError(
            "interpolation needs a model whose nodes are the cells of a grid or chain. "
            "For a joined model, pass the grid block and give the result to design()."
        )
    grid = nodes if isinstance(nodes, GridLabels) else GridLabels([len(nodes)])
    coordinates = _coordinates(points, grid.shape)
    count, corners = len(coordinates), 2 ** len(grid.shape)
    indptr, indices, data = allocate(count, count * corners)
    rank = grid.rank if isinstance(grid, Subset) else np.empty(0, np.int32)
    k, fault = multilinear_rows(
        coordinates, np.array(grid.shape), np.array(grid.periodic), rank, indptr, indices, data
    )
    if k < count:
        where = f"Point {k}, at {tuple(coordinates[k].tolist())}, is outside the grid"
        last = tuple(size - 1 for size in grid.shape)
        raise ValueError(
            f"{where}, whose index coordinates run from 0 to {last}."
            if fault == OUTSIDE
            else f"{where}'s mask: none of the cells round it is a node."
        )
    H = sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), (count, len(nodes)))
    H.sum_duplicates()  # which sorts the rows that wrap round
    return H


def _coordinates(points: Any, shape: tuple[int, ...]) -> np.ndarray:
    given = as_floats(points, "points")
    flat = given.ndim < 2 and (len(shape) == 1 or given.size in (0, len(shape)))
    coordinates = given.reshape(-1, len(shape)) if flat else given
    if coordinates.shape[1:] != (len(shape),):
        raise ValueError(
            f"points has shape {given.shape}, but needs a row of {len(shape)} coordinates for "
            "each point."
        )
    return coordinates

"""Observation matrices for points between a grid's cells."""

from typing import Any

import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.models.distribution import Distribution
from sparseggm.models.labels import GridLabels, Labels
from sparseggm.models.labels.simple import RangeLabels
from sparseggm.models.values import as_floats

# Index coordinates are usually computed, so a point on the boundary may miss it by this share.
ROUND_OFF = 1e-12


def interpolation(model: Distribution, points: Any) -> sparse.csr_array:
    """Return the sparse H for which Hx interpolates a grid or chain, multilinearly, at `points`.

    `points` has a row of index coordinates for each point. Where a mask removes some corners of a
    point's cell, the weights of the others are scaled to sum to 1.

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
    shape = nodes.shape if isinstance(nodes, GridLabels) else (len(nodes),)
    coordinates = _coordinates(points, shape)
    count = len(coordinates)
    memory.require(48 * count << len(shape), f"Interpolating at {count:,} points")
    cells, weights = np.zeros((count, 1), np.int64), np.ones((count, 1))
    for size, x in zip(shape, coordinates.T, strict=True):
        below = x.astype(np.int64)[:, None]
        above, share = np.minimum(below + 1, size - 1), x[:, None] - below
        cells = np.hstack([cells * size + below, cells * size + above])
        weights = np.hstack([weights * (1 - share), weights * share])
    columns = _nodes_at(nodes, cells, shape)
    weights[columns < 0] = 0
    totals = weights.sum(axis=1)
    for k in np.flatnonzero(totals == 0)[:1]:
        raise ValueError(
            f"Point {k}, at {tuple(coordinates[k].tolist())}, is outside the grid's mask: "
            "none of the cells round it is a node."
        )
    used = weights > 0
    indptr = np.append(0, np.cumsum(used.sum(axis=1)))
    data = (weights / totals[:, None])[used]
    H = sparse.csr_array((data, columns[used], indptr), shape=(count, len(nodes)))
    H.sort_indices()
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
    last = np.subtract(shape, 1)
    inside = (coordinates >= -ROUND_OFF * last) & (coordinates <= (1 + ROUND_OFF) * last)
    for k in np.flatnonzero(~inside.all(axis=1))[:1]:
        raise ValueError(
            f"Point {k}, at {tuple(coordinates[k].tolist())}, is outside the grid, whose index "
            f"coordinates run from 0 to {tuple(last.tolist())}."
        )
    return np.clip(coordinates, 0, last)


def _nodes_at(nodes: Labels, cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the index of the node at each flat position, or -1."""
    if type(nodes) in (GridLabels, RangeLabels):
        return cells
    indices = np.column_stack(np.unravel_index(cells.ravel(), shape))
    return nodes.find_all(indices).reshape(cells.shape)

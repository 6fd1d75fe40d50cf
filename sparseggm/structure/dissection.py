"""Nested dissection for lattices, by distances from landmarks."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels import landmarks
from sparseggm.structure.pattern import Pattern

# Parts this small become one dense front, whatever their order.
LEAF = 8
# As many landmarks as a square has corners, or a cube.
FLAT, SOLID = 4, 8
# A flat lattice's widest level, squared, is at most about this many times its size.
FLAT_WIDTH = 6
# Threads take parts of at most this many nodes, which also fit their caches.
SHARE = 2**15


def breadth_first(graph: Pattern) -> tuple[NDArray[np.int32], int]:
    """Return the nodes in breadth-first order, and the size of the widest level."""
    distance, queue = np.full((2, graph.n), -1, np.int32)
    landmarks.measure(*graph, _first_landmarks(graph), distance, queue)
    return queue, _widest(distance)


def dissection_order(graph: Pattern) -> NDArray[np.int32]:
    """Order a graph with at least one node."""
    coordinates = _coordinates(graph)
    levels = int(coordinates.max()) + 1
    order, sizes = np.arange(graph.n, dtype=np.int32), np.empty(graph.n, np.int32)

    def dissect(part: slice, smallest: int) -> None:
        spare, histogram = np.empty_like(order[part]), np.zeros(levels, np.int32)
        landmarks.dissect(coordinates, order[part], sizes[part], spare, histogram, smallest)

    sizes[0] = graph.n
    if graph.n <= SHARE:
        dissect(slice(None), LEAF)
        return order
    for smallest in (graph.n - 1, SHARE, LEAF):  # one cut makes work for a second thread
        threads.each(dissect, list(_parts(sizes)), repeat(smallest))
    return order


def _parts(sizes: NDArray[np.int32]) -> Iterator[slice]:
    start = 0
    while start < len(sizes):
        size = int(sizes[start])
        if size > 0:
            yield slice(start, start + size)
        start += abs(size)


POWER=3.0
def _coordinates(graph: Pattern) -> NDArray[np.int32]:
    """Return a row of distances for each landmark, each far from those before."""
    sources = _first_landmarks(graph)
    coordinates, rows = np.empty((SOLID, graph.n), np.int32), 0
    nearest, queue = np.full(graph.n, graph.n, np.int32), np.empty(graph.n, np.int32)
    peaks = 0
    for count in range(1, SOLID + 1):
        if peaks == 1 and sources[0] == queue[-1]:
            # Every node climbs to this landmark, so its levels are those of the last one.
            distance, peaks = distance[sources[0]] - distance, 0
        else:
            distance, rows = coordinates[rows], rows + 1
            distance.fill(-1)
            components, peaks = landmarks.measure(*graph, sources, distance, queue)
            sources = sources[:components]
        if count == SOLID or (count == FLAT and _widest(distance) ** 2 < FLAT_WIDTH * graph.n):
            break
        origin = distance[sources]
        if count == 1:
            component = np.repeat(np.arange(components, dtype=np.int32), np.diff(origin, append=distance[queue[-1]] + 1)).take(distance)
        best = np.full(components, -1.0)
        landmarks.move_landmarks(graph.indptr, distance, component, origin, nearest, best, sources, POWER)
    return coordinates[:rows]


def _first_landmarks(graph: Pattern) -> NDArray[np.int32]:
    """List corners first, then every node, so that each component has a start."""
    degree = np.diff(graph.indptr)
    corners = np.flatnonzero(degree == degree.min())
    return np.concatenate([corners, np.arange(graph.n, dtype=np.int32)], dtype=np.int32)


def _widest(distance: NDArray[np.int32]) -> int:
    return int(np.bincount(distance).max())

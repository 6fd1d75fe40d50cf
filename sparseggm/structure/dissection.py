"""Nested dissection for lattices, by distances from landmarks."""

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
SHARE = 2**16


def breadth_first(graph: Pattern) -> tuple[NDArray[np.int32], int]:
    """Return the nodes in breadth-first order, and the size of the widest level."""
    distance, nearest, queue = np.full((3, graph.n), -1, np.int32)
    landmarks.measure(*graph, _first_landmarks(graph), distance, nearest, queue)
    return queue, _widest(distance)


def dissection_order(graph: Pattern) -> NDArray[np.int32]:
    """Order a graph with at least one node."""
    coordinates = _coordinates(graph)
    levels = int(coordinates.max()) + 1
    order, sizes = np.arange(graph.n, dtype=np.int32), np.empty(graph.n, np.int32)

    def dissect(part: slice, smallest: int = LEAF) -> None:
        spare, histogram = np.empty_like(order[part]), np.zeros(levels, np.int32)
        landmarks.dissect(coordinates, order[part], sizes[part], spare, histogram, smallest)

    sizes[0] = graph.n
    dissect(slice(graph.n), SHARE)
    parts = [slice(abs(sizes[0]))]
    while (start := parts[-1].stop) < graph.n:
        parts.append(slice(start, start + abs(sizes[start])))
    if len(parts) == 1:
        dissect(parts[0])
    else:
        threads.each(dissect, parts)
    return order


def _coordinates(graph: Pattern) -> NDArray[np.int32]:
    """Return a row of distances for each landmark, each as far as can be from those before."""
    sources = _first_landmarks(graph)
    coordinates = np.empty((SOLID, graph.n), np.int32)
    nearest, queue = np.full(graph.n, graph.n, np.int32), np.empty(graph.n, np.int32)
    for count, distance in enumerate(coordinates):
        if count == FLAT and _widest(coordinates[0]) ** 2 < FLAT_WIDTH * graph.n:
            return coordinates[:FLAT]
        distance.fill(-1)
        sources = sources[: landmarks.measure(*graph, sources, distance, nearest, queue)]
    return coordinates


def _first_landmarks(graph: Pattern) -> NDArray[np.int32]:
    """List corners first, then every node, so that each component has a start."""
    degree = np.diff(graph.indptr)
    corners = np.flatnonzero(degree == degree.min())
    return np.concatenate([corners, np.arange(graph.n, dtype=np.int32)], dtype=np.int32)


def _widest(distance: NDArray[np.int32]) -> int:
    return int(np.bincount(distance).max())

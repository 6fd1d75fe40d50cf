"""Nested dissection for lattices, by distances from landmarks."""

from itertools import repeat
from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.ordering import landmarks
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern

# Parts this small become one dense front, whatever their order.
LEAF = 8
# As many landmarks as a square has corners, or a cube.
FLAT, SOLID = 4, 8
# A flat lattice's widest level, squared, is under this many times its size.
FLAT_WIDTH = 6
# Threads take parts of at most this many nodes, which also fit their caches.
SHARE = 2**15


class Dissection(NamedTuple):
    """An order, with two signs of how well landmarks suit the graph."""

    order: Indices
    parts: list[slice]  # ranges of it that separators keep apart
    blind: float  # the share of nodes in large parts that no coordinate can split
    is_box: bool  # whether all nodes lie on shortest paths between some two landmarks


def dissect(graph: Pattern) -> Dissection:
    """Order a graph with at least one node."""
    coordinates, is_box = _coordinates(graph)
    levels = int(coordinates.max()) + 1
    order, sizes = np.arange(graph.n, dtype=np.int32), np.zeros(graph.n, np.int32)

    def split(part: slice, smallest: int) -> None:
        spare, histogram = np.empty_like(order[part]), np.zeros(levels, np.int32)
        landmarks.dissect(coordinates, order[part], sizes[part], spare, histogram, smallest)

    sizes[0], parts = graph.n, []
    if graph.n <= SHARE:
        split(slice(None), LEAF)
    else:
        for smallest in (graph.n - 1, SHARE, LEAF):  # the first cut makes work for a second thread
            parts = [slice(start, start + sizes[start]) for start in np.flatnonzero(sizes > 0)]
            threads.each(split, parts, repeat(smallest))
    large = max(4 * LEAF, 2 * len(graph.indices) // graph.n)  # a stencil's span is never split
    return Dissection(order, parts, sizes[sizes > large].sum() / graph.n, is_box)


def breadth_first(graph: Pattern) -> tuple[Indices, int]:
    """Return the nodes in breadth-first order, and the size of the widest level."""
    distance, queue = np.full((2, graph.n), -1, np.int32)
    return queue, landmarks.measure(*graph, _corners_first(graph), distance, queue)[2]


def _coordinates(graph: Pattern) -> tuple[Indices, bool]:
    """Return distances from each round of landmarks, one per component; and if any was mirrored."""
    coordinates, queue = np.empty((SOLID, graph.n), np.int32), np.empty(graph.n, np.int32)
    distance, rows, sources = coordinates[0], 1, _corners_first(graph)
    distance.fill(-1)
    components, peaks, widest = landmarks.measure(*graph, sources, distance, queue)
    sources = sources[:components]
    component = np.zeros(graph.n, np.int32)
    if components > 1:
        component += np.searchsorted(distance[sources[1:]], distance, side="right")
    nearest = np.full(graph.n, graph.n, np.int32)
    rounds = FLAT if widest**2 < FLAT_WIDTH * graph.n else SOLID
    for _ in range(1, rounds):
        origin, best = distance[sources], np.full(components, -1.0)
        landmarks.move_landmarks(graph.indptr, distance, component, origin, nearest, best, sources)
        if peaks == 1 and sources[0] == queue[-1]:
            # Every node climbs to this landmark, so its levels are the last one's, mirrored.
            distance, peaks = distance[sources[0]] - distance, 0
        else:
            distance, rows = coordinates[rows], rows + 1
            distance.fill(-1)
            _, peaks, _ = landmarks.measure(*graph, sources, distance, queue)
    return coordinates[:rows], rows < rounds


def _corners_first(graph: Pattern) -> Indices:
    """List the nodes of least degree, then every node, so that each component has a start."""
    degree = np.diff(graph.indptr)
    corners = np.flatnonzero(degree == degree.min())
    return np.concatenate([corners, np.arange(graph.n, dtype=np.int32)], dtype=np.int32)

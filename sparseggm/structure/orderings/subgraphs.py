"""Parts of a graph, as graphs of their own."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.ordering import subgraphs
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern

# A hub has over this many times the mean degree, which no node of a mesh has.
HUB = 6


def subgraph(
    graph: Pattern, nodes: NDArray[np.integer], *, with_halo: bool = False
) -> tuple[Pattern, Indices]:
    """Return the graph among `nodes`, and its nodes: those, then with a halo their neighbours.

    The result has no loops, and its lists are not sorted.
    """
    names = np.empty(graph.n, np.int32)
    names[: len(nodes)] = nodes
    position = np.full(graph.n, -1, np.int32)
    indptr, indices = np.empty_like(graph.indptr), np.empty_like(graph.indices)
    n = subgraphs.induce(*graph, names, len(nodes), with_halo, position, indptr, indices)
    return Pattern(indptr[: n + 1], indices[: indptr[n]]), names[:n]


def without_loops(graph: Pattern) -> Pattern:
    """Return a copy with no diagonal entries."""
    return subgraph(graph, np.arange(graph.n, dtype=np.int32))[0]


def find_hubs(graph: Pattern) -> NDArray[np.bool_]:
    """Mark the nodes with far more neighbours than most, such as an intercept or a group effect."""
    return np.diff(graph.indptr) > HUB * len(graph.indices) / graph.n

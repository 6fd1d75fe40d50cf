"""Parts of a graph, as graphs of their own."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels import subgraphs
from sparseggm.structure.pattern import Pattern


def subgraph(
    graph: Pattern, nodes: NDArray[np.integer], *, with_halo: bool = False
) -> tuple[Pattern, NDArray[np.int32]]:
    """Return the graph among `nodes`, and its nodes: those, then with a halo their neighbours.

    The result has no loops, and its lists are not sorted.
    """
    names = np.empty(graph.n, np.int32)
    names[: len(nodes)] = nodes
    position = np.full(graph.n, -1, np.int32)
    indptr, indices = np.empty_like(graph.indptr), np.empty_like(graph.indices)
    n = subgraphs.induce(*graph, names, len(nodes), with_halo, position, indptr, indices)
    return Pattern(indptr[: n + 1], indices[: indptr[n]]), names[:n]


def peel(graph: Pattern) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Strip leaves until none is left. Return them in turn, and each node's last neighbour."""
    degree, neighbour, order = np.empty((3, graph.n), np.int32)
    return order[: subgraphs.peel(*graph, degree, neighbour, order)], neighbour

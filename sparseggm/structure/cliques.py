"""The maximal cliques of a chordal graph."""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.ordering.buckets import LINKS
from sparseggm.kernels.ordering.cardinality import search
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import elimination_tree


class Cliques(NamedTuple):
    """Cliques of one size, a row each, whose first `shared` nodes lie in an earlier clique."""

    members: Indices
    shared: int


def chordal_cliques(graph: Pattern) -> list[Cliques] | None:
    """Return the cliques, grouped by shape; None unless the graph, with its diagonal, is chordal.

    Every node is unshared in exactly one clique. Blair and Peyton, "An introduction to chordal
    graphs and clique trees" (1993), section 4.2.
    """
    n = graph.n
    order, seen, turn = np.empty((3, n), np.int32)
    search(*graph, np.full(n + 1, -1, np.int32), np.empty(n, LINKS), order, seen)
    if elimination_tree(graph, order[::-1]).nnz > n + seen.sum(dtype=np.int64):
        return None
    turn[order] = np.arange(n)
    firsts = np.flatnonzero(np.diff(seen, prepend=0) <= 0)
    lasts = np.append(firsts[1:], n) - 1
    # Each node's earlier neighbours and itself, as turns, in rising order.
    rows, columns = turn.repeat(np.diff(graph.indptr)).astype(np.int64), turn[graph.indices]
    earlier = order[np.sort((rows * n + columns)[columns <= rows]) % n]
    ends = np.cumsum(seen + 1, dtype=np.int64)[lasts]
    shapes = (seen[lasts] + 1).astype(np.int64) * n + seen[firsts]
    groups = []
    for shape in np.unique(shapes).tolist():
        size, shared = divmod(shape, n)
        groups.append(Cliques(earlier[ends[shapes == shape, None] + np.arange(-size, 0)], shared))
    return groups

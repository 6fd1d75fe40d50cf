"""Take the nodes of low degree first. On roads, networks and ragged grids they are most of all."""

from collections.abc import Callable

import numpy as np

from sparseggm.kernels.ordering import thinning
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, postordered

# A graph is thin if this share of its nodes have under three neighbours, as half a forest's do.
THIN = 1 / 6
# Past this degree, the order that separators or minimum fill give is worth their time.
LOW_DEGREE = 4
# That is not so for this few nodes.
FEW = 256
# The lists may move about this many entries per node; the work stops early if they need more.
ROOM = 8


def is_thin(graph: Pattern) -> bool:
    return bool(np.count_nonzero(graph.degrees() < 3) >= THIN * graph.n)


def thin_out(
    graph: Pattern, order_core: Callable[[Pattern], EliminationTree], *, only_leaves: bool
) -> EliminationTree:
    """Eliminate the leaves, then other nodes of low degree, then the core by `order_core`."""
    n = graph.n
    nodes = np.empty(n, thinning.NODE)
    size = len(graph.indices) + ROOM * n + FEW * thinning.MOST_WRITTEN
    pool = np.empty(min(size, 2**32), np.int32)
    order, parent, counts, spare = np.empty((4, n), np.int32)
    work, method = (nodes, pool, spare, order), "leaves first"
    done, free = thinning.eliminate(*work, 0, thinning.start_lists(*graph, nodes, pool), 1, 1)
    # What the leaves hung on may be a lattice, whose own order is better.
    if not only_leaves and 0 < THIN * (n - done) <= np.count_nonzero(nodes["degree"] == 2):
        done, free = thinning.eliminate(*work, done, free, 2, LOW_DEGREE)
        method = "minimum_degree"
    if not only_leaves and 0 < n - done <= FEW:
        done, free = thinning.eliminate(*work, done, free, 2, thinning.HIGHEST_DEGREE)
        method = "minimum_degree"
    if done < n:
        names, indptr = np.empty(n - done, np.int32), np.empty(n - done + 1, np.int32)
        indices = np.empty(nodes["degree"].sum() + done, np.int32)
        thinning.list_core(nodes, pool, spare, names, indptr, indices)
        core = order_core(Pattern(indptr, indices))
        order[done:], counts[done:], method = names[core.order], core.counts, core.method
        parent[done:] = np.where(core.parent < 0, -1, core.parent + done)
    thinning.find_parents(nodes, pool, order, spare, parent[:done], counts)
    return postordered(order, parent, counts, method)

"""The automatic ordering: try the quickest method that may suit, and stop at a good count."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.structure.bisection import bisect
from sparseggm.structure.dissection import LEAF, breadth_first, dissect
from sparseggm.structure.greedy import greedy_order
from sparseggm.structure.multilevel import SMALLEST_PART, costly_cut, multilevel_order
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.subgraphs import subgraph, without_loops
from sparseggm.structure.tree import EliminationTree, elimination_tree

# A graph may be a lattice if this share of its nodes have one degree, as with 10% of holes.
REGULAR = 0.6
# A flat lattice takes between these many flops per entry^1.5, whatever its stencil.
FLAT = (0.25, 2.0)
# Below that range, and this many flops per entry, it is a thin strip: greedy orders do better.
THIN = 60
# Landmarks have failed if this share of nodes are in large leaves that they cannot split.
BLIND = 1 / 16
# No order takes much under s³ flops, for the best separator s. This many times s³ is a good one.
NEAR_BOUND = 15
# Landmarks cannot come near that bound if their levels are this many times wider than s.
WIDE_LEVELS = 1.5
# From this many flops per entry, one more ordering costs little beside the factorisation.
SECOND_OPINION = 10_000


def automatic(graph: Pattern) -> EliminationTree:
    """Return the tree of a good order, for a graph without hubs."""
    found = []
    if _is_regular(graph):
        order, sizes = dissect(graph)
        found.append(elimination_tree(graph, order))
        if _is_flat_lattice(graph, sizes, found[0].flops):
            return found[0]
    order, widest = breadth_first(graph)
    graph, names = subgraph(graph, order)  # neighbours now share the cache
    entries = len(graph.indices)

    def consider(order: NDArray[np.int32]) -> None:
        tree = elimination_tree(graph, order)
        found.append(tree._replace(order=names[tree.order]))

    is_wide = graph.n > SMALLEST_PART and widest > costly_cut(entries)
    if is_wide and (bisection := bisect(graph, graph.n)):
        cut = len(bisection.separator)
        if not found and widest <= WIDE_LEVELS * cut:
            consider(dissect(graph).order)
        if found and found[0].flops <= NEAR_BOUND * cut**3:
            return found[0]
        consider(multilevel_order(graph, bisection))
        if found[-1].flops > SECOND_OPINION * entries:
            consider(greedy_order(graph, graph.n))
    else:
        consider(greedy_order(graph, graph.n, by_fill=True))
    return min(found, key=lambda tree: tree.flops)


def _is_regular(graph: Pattern) -> bool:
    """Whether most nodes have one degree, and it is at least 4: chains and webs are not lattices."""
    loop = 0 in graph.indices[: graph.indptr[1]]
    return bool(np.bincount(np.diff(graph.indptr))[4 + loop :].max(initial=0) >= REGULAR * graph.n)


def _is_flat_lattice(graph: Pattern, leaf_sizes: NDArray[np.int32], flops: int) -> bool:
    """Whether landmarks gave what they give on a two-dimensional lattice, where they are best."""
    entries = len(graph.indices)
    least, most = (factor * entries**1.5 for factor in FLAT)
    blind = leaf_sizes[leaf_sizes > max(4 * LEAF, 2 * entries // graph.n)].sum()
    return bool(min(least, THIN * entries) <= flops <= most and blind <= BLIND * graph.n)

"""Choose the order of elimination."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.structure.metis import metis_order
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.subgraphs import peel, subgraph, without_loops
from sparseggm.structure.tree import EliminationTree, elimination_tree, forest_tree

ORDERINGS = ("auto", "dissection", "minimum_degree", "metis", "natural")

# A hub has over this many times the mean degree, and over √n / 2 neighbours. Left in, it would
# shorten every distance, and cost minimum degree its own degree squared.
HUB = 10


def choose(pattern: Pattern, method: str = "auto") -> EliminationTree:
    """Order a graph by one of `ORDERINGS`, and return its elimination tree.

    Our own methods put leaves first, which costs no fill, and hubs last; they order what remains.
    """
    if method == "natural" or pattern.n == 0:
        return elimination_tree(pattern, np.arange(pattern.n, dtype=np.int32))
    if method == "metis":
        return elimination_tree(pattern, metis_order(pattern))
    leaves, neighbour = peel(pattern)
    if len(leaves) == pattern.n:
        return forest_tree(leaves, neighbour)
    if len(leaves) == 0 and not _hubs(pattern).any():
        return _order_core(pattern, method)
    return elimination_tree(pattern, _in_stages(pattern, leaves, method))


def _in_stages(graph: Pattern, leaves: NDArray[np.int32], method: str) -> NDArray[np.int32]:
    """Order the leaves and then the rest; without leaves, the rest and then the hubs."""
    if len(leaves):
        is_left = np.ones(graph.n, bool)
        is_left[leaves] = False
        stages = [is_left]
    elif (is_hub := _hubs(graph)).any():
        stages = [~is_hub, is_hub]
    else:
        return _order_core(graph, method).order
    orders = [leaves]
    for stage in filter(np.any, stages):
        part, names = subgraph(graph, np.flatnonzero(stage))
        orders.append(names[_in_stages(part, peel(part)[0], method)])
    return np.concatenate(orders)


def _order_core(graph: Pattern, method: str) -> EliminationTree:
    # Imported here, since bands and forests never get this far.
    from sparseggm.structure.automatic import automatic
    from sparseggm.structure.dissection import dissect
    from sparseggm.structure.greedy import greedy_order

    if method == "dissection":
        return elimination_tree(graph, dissect(graph).order)
    if method == "minimum_degree":
        return elimination_tree(graph, greedy_order(without_loops(graph), graph.n))
    return automatic(graph)


def _hubs(graph: Pattern) -> NDArray[np.bool_]:
    return np.diff(graph.indptr) > max(HUB * len(graph.indices) / graph.n, graph.n**0.5 / 2)

"""Choose the order of elimination.

Our own methods put nodes of low degree first and hubs last; they order what remains.
Their modules are imported where needed, since bands and forests use none.
"""

import numpy as np
from numpy.typing import NDArray

from sparseggm.structure.orderings.metis import metis_order
from sparseggm.structure.orderings.subgraphs import find_hubs, subgraph, without_loops
from sparseggm.structure.orderings.thinning import is_thin, thin_out
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, cheapest, elimination_tree

ORDERINGS = ("auto", "dissection", "minimum_degree", "metis", "natural")

# A hub of this degree always goes last: left in, it costs minimum degree its degree squared.
GREAT = 1000
# If one breadth-first level holds this share of the nodes, the hubs join far-apart places.
SMALL_WORLD = 1 / 8
# Hubs that multiply the flops by this much should have a say in the order of the other nodes.
HUBS_MATTER = 8
# When their own columns take this share of the flops, lesser hubs may be better left in.
HUBS_DOMINATE = 2 / 3


def choose(pattern: Pattern, method: str = "auto") -> EliminationTree:
    """Order a graph by one of `ORDERINGS`, and return its elimination tree."""
    if method == "natural" or pattern.n == 0:
        return elimination_tree(pattern, np.arange(pattern.n, dtype=np.int32), "natural")
    if method == "metis":
        return elimination_tree(pattern, metis_order(pattern), method)
    if is_thin(pattern):
        return thin_out(pattern, lambda core: _core(core, method), only_leaves=method != "auto")
    return _core(pattern, method)


def _core(graph: Pattern, method: str) -> EliminationTree:
    is_hub = find_hubs(graph)
    return _with_hubs(graph, is_hub, method) if is_hub.any() else _plain(graph, method)


def _with_hubs(graph: Pattern, is_hub: NDArray[np.bool_], method: str) -> EliminationTree:
    """Put the hubs last, unless they are so many and so local that this would join them all."""
    from sparseggm.structure.orderings.dissection import breadth_first

    if int(is_hub.sum()) ** 3 <= graph.n:
        return _hubs_last(graph, is_hub, method)
    if (is_great := is_hub & (np.diff(graph.indptr) >= GREAT)).any():
        return _hubs_last(graph, is_great, method)
    if breadth_first(graph)[1] <= SMALL_WORLD * graph.n:
        return _plain(graph, method)
    tree = _hubs_last(graph, is_hub, method)
    if np.square(tree.counts[is_hub[tree.order]], dtype=float).sum() < HUBS_DOMINATE * tree.flops:
        return tree
    return cheapest(tree, _plain(graph, method))


def _plain(graph: Pattern, method: str) -> EliminationTree:
    from sparseggm.structure.orderings.automatic import automatic
    from sparseggm.structure.orderings.dissection import dissect
    from sparseggm.structure.orderings.greedy import greedy_order

    if method == "dissection":
        dissection = dissect(graph)
        return elimination_tree(graph, dissection.order, method, dissection.parts)
    if method == "minimum_degree":
        return elimination_tree(graph, greedy_order(without_loops(graph), graph.n), method)
    return automatic(graph)


def _hubs_last(graph: Pattern, is_hub: NDArray[np.bool_], method: str) -> EliminationTree:
    from sparseggm.structure.orderings.greedy import greedy_order

    rest, others = subgraph(graph, np.flatnonzero(~is_hub))
    among_hubs, hubs = subgraph(graph, np.flatnonzero(is_hub))
    alone, last = choose(rest, method), hubs[choose(among_hubs, method).order]
    tree = elimination_tree(graph, np.append(others[alone.order], last), alone.method)
    if tree.flops <= HUBS_MATTER * alone.flops:
        return tree
    # A chain eliminated from its end, say, would carry every hub that it has met all the way.
    both, names = subgraph(graph, np.append(others, last))
    order = greedy_order(both, rest.n, hubs=True)
    return cheapest(tree, elimination_tree(graph, np.append(names[order], last), "minimum_degree"))

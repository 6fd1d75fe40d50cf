"""Choose the order of elimination."""

from collections.abc import Callable

import numpy as np

from sparseggm.structure.dissection import breadth_first, dissection_order
from sparseggm.structure.greedy import greedy_order
from sparseggm.structure.metis import metis_order
from sparseggm.structure.multilevel import SEPARATOR, SMALLEST_PART, bisect, multilevel_order
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.subgraphs import peel, subgraph
from sparseggm.structure.tree import EliminationTree, elimination_tree

ORDERINGS = ("auto", "dissection", "minimum_degree", "metis", "natural")

Method = Callable[[Pattern], EliminationTree]


def choose(pattern: Pattern, method: str = "auto") -> EliminationTree:
    """Order a graph by one of `ORDERINGS`, and return its elimination tree."""
    if method == "natural" or pattern.n == 0:
        return elimination_tree(pattern, np.arange(pattern.n, dtype=np.int32))
    if method == "metis":
        return elimination_tree(pattern, metis_order(pattern))
    core = {"auto": _automatic, "dissection": _dissection, "minimum_degree": _minimum_degree}[
        method
    ]
    stages = _stages(pattern)
    if stages is None:
        return core(pattern)
    return elimination_tree(pattern, _in_stages(pattern, stages, core))


def _stages(graph):
    degree = np.diff(graph.indptr)
    if 8 * np.count_nonzero(degree <= 3) > graph.n:
        leaves, _ = peel(graph)
        if len(leaves):
            rest = np.ones(graph.n, bool)
            rest[leaves] = False
            return leaves, np.flatnonzero(rest)
    is_hub = degree > max(10 * len(graph.indices) / graph.n, graph.n**0.5 / 2)
    if is_hub.any():
        return np.empty(0, np.int32), np.flatnonzero(~is_hub), np.flatnonzero(is_hub)
    return None


def _in_stages(graph, stages, core):
    orders = [stages[0]]
    for nodes in filter(len, stages[1:]):
        part, names = subgraph(graph, nodes)
        inner = _stages(part)
        orders.append(names[core(part).order if inner is None else _in_stages(part, inner, core)])
    return np.concatenate(orders)


def _dissection(graph):
    return elimination_tree(graph, dissection_order(graph))


def _minimum_degree(graph, by_fill=False):
    graph, _ = subgraph(graph, np.arange(graph.n))
    return elimination_tree(graph, greedy_order(graph, by_fill=by_fill))


def _automatic(graph):
    regular = np.bincount(np.diff(graph.indptr)).max() >= 0.75 * graph.n
    flat = 2 * len(graph.indices) ** 1.5
    trees = []
    if regular:
        trees.append(_dissection(graph))
        if trees[0].flops <= flat:
            return trees[0]
    if graph.n <= SMALLEST_PART:
        trees.append(_minimum_degree(graph, True))
        return min(trees, key=lambda t: t.flops)
    order, widest = breadth_first(graph)
    local, names = subgraph(graph, order)

    def add(order):
        tree = elimination_tree(local, order)
        trees.append(tree._replace(order=names[tree.order]))

    side = bisect(local, local.n)
    cut = 0 if side is None else np.count_nonzero(side == SEPARATOR)
    if not regular and widest <= 2.5 * cut and widest < graph.n / 5:
        add(dissection_order(local))
    if trees and trees[0].flops <= 15 * float(cut) ** 3:
        return trees[0]
    add(multilevel_order(local, side))
    if trees[-1].flops > 1e4 * len(graph.indices):
        add(greedy_order(local))
    return min(trees, key=lambda t: t.flops)

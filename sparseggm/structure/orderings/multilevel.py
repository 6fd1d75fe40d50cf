"""Nested dissection for irregular graphs: multilevel separators above, minimum fill below.

Only the few separators that decide the cost are worth searching for. The parts under them are
ordered greedily, each with its halo of separator nodes (Pellegrini, Roman and Amestoy, 2000).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.orderings.bisection import Bisection, Stars, bisect
from sparseggm.structure.orderings.greedy import greedy_order
from sparseggm.structure.orderings.subgraphs import subgraph
from sparseggm.structure.pattern import Pattern

# A greedy order is as good as dissection on parts this small.
SMALLEST_PART = 1000
# Dissection pays while a separator's size cubed is this many flops per entry of its graph.
COSTLY = 10
# A separator under this share of a square mesh's is a bottleneck: it says nothing of its sides.
BOTTLENECK = 0.6


class _Part(NamedTuple):
    graph: Pattern  # the graph that it was cut from
    names: Indices  # that graph's nodes, in the whole
    stars: Stars  # that graph's
    nodes: NDArray[np.intp]  # its own, in that graph
    start: int  # of its range in the order
    cut: int  # the size of the separator that cut it off


def multilevel_order(graph: Pattern, bisection: Bisection) -> tuple[Indices, list[slice]]:
    """Order a graph without loops from its bisection, and list the ranges left unsplit."""
    order, leaves = np.empty(graph.n, np.int32), []

    def advance(part: _Part) -> list[_Part]:
        graph, nodes = subgraph(part.graph, part.nodes, with_halo=True)
        names, inner = part.names[nodes], len(part.nodes)
        if bisection := _worthy_bisection(part, graph):
            return _split(graph, names, bisection, order, part.start)
        leaves.append(span := slice(part.start, part.start + inner))
        order[span] = names[greedy_order(graph, inner, by_fill=True)]
        return []

    halves = _split(graph, np.arange(graph.n, dtype=np.int32), bisection, order, 0)
    threads.drain(advance, halves, lambda part: len(part.nodes))  # so that threads end together
    return order, sorted(leaves, key=lambda leaf: leaf.start)


def costly_cut(entries: int) -> float:
    """Return the size from which a separator repays the search for it."""
    return float((COSTLY * entries) ** (1 / 3))


def _worthy_bisection(part: _Part, graph: Pattern) -> Bisection | None:
    """Split a part, given as a graph with its halo, unless a greedy order is as good."""
    inner = len(part.nodes)
    costly = costly_cut(2 * int(graph.indptr[inner]))  # as judged in the graph it was cut from
    promising = part.cut > costly or part.cut < BOTTLENECK * (2 * inner) ** 0.5
    if not promising or inner <= SMALLEST_PART:
        return None
    if bisection := bisect(graph, inner, part.stars.among(part.nodes)):
        cut = len(bisection.separator)
        # Two thin cuts in a row mean a strip or a tree, which is best eliminated from its ends.
        if cut == 0 or max(cut, part.cut) > costly:
            return bisection
    return None


def _split(
    graph: Pattern, names: Indices, bisection: Bisection, order: Indices, start: int
) -> list[_Part]:
    left, right, separator, stars = bisection
    order[start + len(left) + len(right) :][: len(separator)] = names[separator]
    return [
        _Part(graph, names, stars, left, start, len(separator)),
        _Part(graph, names, stars, right, start + len(left), len(separator)),
    ]

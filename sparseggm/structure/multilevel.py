"""Nested dissection for irregular graphs: multilevel separators above, minimum fill below.

Separators are found as by Karypis and Kumar, SIAM J. Sci. Comput. 20 (1998). Only the few that
decide the cost are worth that. The parts under them are ordered greedily, each with its halo of
separator nodes, as by Pellegrini, Roman and Amestoy (2000).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels import coarsening, separators
from sparseggm.kernels.coarsening import Level
from sparseggm.kernels.separators import HALO, LEFT, RIGHT, SEPARATOR, Sides, Workspace
from sparseggm.structure.greedy import greedy_order
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.subgraphs import subgraph

# A greedy order is as good as dissection on parts this small.
SMALLEST_PART = 1000
# Dissection goes on while a separator's size cubed passes this many times its graph's entries.
WORTHWHILE = 20
# On a graph this small, one greedy pass from a single node finds a good separator.
COARSEST = 100
# The first level is most of the work and has no strengths to go by, so it shrinks faster.
FIRST_GROUP, LATER_GROUP = 4, 2
# A pass may shift the whole separator by about this many layers in search of a better one.
REACH = 3
MOST_PASSES = 6


class _Part(NamedTuple):
    graph: Pattern  # holds the part
    names: NDArray[np.int32]  # the nodes of that graph, in the whole
    nodes: NDArray[np.intp]  # of the part, in that graph
    order: NDArray[np.int32]  # the part's share of the result
    worth_splitting: bool


def multilevel_order(graph: Pattern, side: Sides | None) -> NDArray[np.int32]:
    """Order a graph without loops, starting from its bisection."""
    order = np.empty(graph.n, np.int32)
    parts = _split(graph, np.arange(graph.n, dtype=np.int32), side, order)
    while parts:
        parts.sort(key=lambda part: -len(part.nodes))
        parts = [half for halves in threads.each(_advance, parts) for half in halves]
    return order


def _advance(part: _Part) -> list[_Part]:
    """Order a part or only its separator, and return what is left to do."""
    graph, nodes = subgraph(part.graph, part.nodes, with_halo=True)
    side = bisect(graph, len(part.nodes)) if part.worth_splitting else None
    return _split(graph, part.names[nodes], side, part.order)


def _split(
    graph: Pattern, names: NDArray[np.int32], side: Sides | None, order: NDArray[np.int32]
) -> list[_Part]:
    if side is None:
        order[:] = names[greedy_order(graph, len(order), by_fill=True)]
        return []
    left, right, cut = (np.flatnonzero(side == which) for which in (LEFT, RIGHT, SEPARATOR))
    *shares, last = np.split(order, [len(left), len(left) + len(right)])
    last[:] = names[cut]
    # An empty separator says nothing about the components on either side.
    go_on = len(cut) == 0 or len(cut) ** 3 > WORTHWHILE * int(graph.indptr[len(order)])
    return [
        _Part(graph, names, left, shares[0], go_on),
        _Part(graph, names, right, shares[1], go_on),
    ]


def bisect(graph: Pattern, inner: int) -> Sides | None:
    """Put the first `inner` nodes LEFT, RIGHT or in the SEPARATOR; None if too few or too dense."""
    if inner <= SMALLEST_PART:
        return None
    work = Workspace(
        totals=np.array([0, inner, 0], np.int32),
        moves=np.empty(inner, separators.MOVE),
        head=np.empty(separators.KEYS, np.int32),
        log=np.empty(2 * inner, np.int32),
    )
    level, finer = Level(*graph, np.empty(0, np.int32), np.ones(inner, np.int32)), []
    while len(level.weight) > COARSEST:
        coarse, group = _coarsen(level, LATER_GROUP if finer else FIRST_GROUP, inner)
        finer.append((level, group))
        level = coarse
        if 10 * len(level.weight) > 9 * len(finer[-1][0].weight):  # stars and islands stall
            break
    side = np.full(len(level.weight), RIGHT, np.int8)
    if separators.advance(level, side, np.empty(0, np.intp), LEFT, inner, work) == np.inf:
        return None
    for level, group in reversed(finer):
        side = np.append(side, np.int8(HALO)).take(group)
        _refine(level, side, work)
    return side


def _coarsen(fine: Level, size: int, total: int) -> tuple[Level, NDArray[np.int32]]:
    group = np.full(len(fine.indptr) - 1, -1, np.int32)
    members, weight = np.empty((2, len(fine.weight)), np.int32)
    n = coarsening.cluster(fine, size, 3 * total // COARSEST, group, members, weight)
    indices, strength = np.empty((2, fine.indptr[-1]), np.int32)
    coarse = Level(np.empty(n + 1, np.int32), indices, strength, weight[:n])
    coarsening.contract(fine, group, members, np.full(n, -1, np.int32), coarse)
    return coarse, group


def _refine(level: Level, side: Sides, work: Workspace) -> None:
    """Push the separator to and fro, away from the lighter side first, while that helps."""
    target, best = LEFT if work.totals[LEFT] <= work.totals[RIGHT] else RIGHT, np.inf
    for _ in range(MOST_PASSES):
        (cut,) = (side == SEPARATOR).nonzero()
        cost = separators.advance(level, side, cut, target, REACH * len(cut), work)
        if cost >= best:
            return
        target, best = 1 - target, cost

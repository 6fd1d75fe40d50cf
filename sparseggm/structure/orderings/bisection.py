"""Multilevel vertex separators, after Karypis and Kumar, SIAM J. Sci. Comput. 20 (1998).

Merge neighbours until the graph is small, separate that, and thin the separator on the way back.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels.ordering import coarsening, separators
from sparseggm.kernels.ordering.coarsening import Level
from sparseggm.kernels.ordering.separators import HALO, LEFT, RIGHT, SEPARATOR, Sides, Workspace
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern

# On a graph near this size, one greedy pass from a single node finds a good separator.
COARSEST = 40
# Where that fails it runs again on finer levels, up to this size: an expander is not worth more.
LAST_TRY = 1000
# No merged node is heavier than this share of the graph, so that sides can still be balanced.
HEAVIEST = 1 / 16
# Merging stops when it leaves this share of the nodes, as it does on stars and islands.
STALLED = 0.9
# A pass may shift the whole separator by about this many layers in search of a better one.
REACH = 6
MOST_PASSES = 6
# From this depth, where the work is small, a large graph is merged in several ways and the best
# separator is kept. A prime stride visits the nodes in a scrambled but repeatable order.
TRIAL_DEPTH, TRIALS_FROM = 4, 10_000
STRIDES = (1, 2_246_822_519, 2_654_435_761, 3_266_489_917)


class Bisection(NamedTuple):
    """Two sets of nodes with no edge between them, and the rest."""

    left: NDArray[np.intp]
    right: NDArray[np.intp]
    separator: NDArray[np.intp]


class _Trial(NamedTuple):
    cost: float
    side: Sides
    totals: Indices  # the weights of LEFT, RIGHT and SEPARATOR


def bisect(graph: Pattern, inner: int) -> Bisection | None:
    """Split the first `inner` nodes of a graph without loops, unless it is too dense to split."""
    work = Workspace(
        moves=np.empty(inner, separators.MOVE),
        head=np.empty(separators.KEYS, np.int32),
        log=np.empty(2 * inner, np.int32),
    )
    finest = Level(*graph, np.empty(0, np.int32), np.ones(inner, np.int32))
    cost, side, _ = _separate(finest, inner, 0, 1, work)
    if cost == np.inf:
        return None
    return Bisection(*(np.flatnonzero(side == which) for which in (LEFT, RIGHT, SEPARATOR)))


def _separate(level: Level, total: int, depth: int, stride: int, work: Workspace) -> _Trial:
    trials, n = [], len(level.weight)
    for step in STRIDES if depth == TRIAL_DEPTH and total >= TRIALS_FROM else [stride]:
        threads.checkpoint()
        coarse, group = _coarsen(level, step, int(HEAVIEST * total))
        if COARSEST < len(coarse.weight) < STALLED * n:
            cost, side, totals = _separate(coarse, total, depth + 1, step, work)
            side = np.append(side, np.int8(HALO)).take(group)
            if cost == np.inf and n > LAST_TRY:
                return _Trial(cost, side, totals)
        else:
            side = np.where(group < 0, np.int8(HALO), np.int8(RIGHT))
            totals = np.array([0, total, 0], np.int32)
        trials.append(_refine(level, side, totals, work))
    return min(trials, key=lambda trial: trial.cost)


def _coarsen(fine: Level, stride: int, heaviest: int) -> tuple[Level, Indices]:
    """Return the next level, and each node's place in it; -1 for the halo."""
    group = np.full(len(fine.indptr) - 1, -1, np.int32)
    members, weight = np.empty((2, len(fine.weight)), np.int32)
    n = coarsening.match(fine, stride, heaviest, group, members, weight)
    indices, strength = np.empty((2, fine.indptr[-1]), np.int32)
    coarse = Level(np.empty(n + 1, np.int32), indices, strength, weight[:n])
    coarsening.contract(fine, group, members, np.full(n, -1, np.int32), coarse)
    return coarse, group


def _refine(level: Level, side: Sides, totals: Indices, work: Workspace) -> _Trial:
    """Push the separator to and fro, growing the lighter side first, while that helps.

    If there is none yet, the first pass grows LEFT from nothing and through the whole graph.
    """
    n = len(level.weight)
    target, best = LEFT if totals[LEFT] <= totals[RIGHT] else RIGHT, np.inf
    for _ in range(MOST_PASSES):
        (cut,) = (side == SEPARATOR).nonzero()
        patience = n if totals[LEFT] == 0 else REACH * len(cut)
        cost = separators.advance(level, side, totals, cut, target, patience, work)
        if cost >= best:
            break
        target, best = 1 - target, cost
    return _Trial(best, side, totals)

"""Multilevel vertex separators, after Karypis and Kumar, SIAM J. Sci. Comput. 20 (1998).

Merge neighbours until the graph is small, separate that, and thin the separator on the way back:
by moving nodes on the merged levels, and by a maximum flow on the graph itself.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels.ordering import coarsening, flow, separators
from sparseggm.kernels.ordering.coarsening import Level
from sparseggm.kernels.ordering.separators import HALO, LEFT, RIGHT, SEPARATOR, Sides, Workspace
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.orderings.subgraphs import subgraph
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
REACH = 3
MOST_PASSES = 3
# On the graph itself, the smallest separator is found within this many times the last one's nodes
# on each side, and this share of what that side can spare.
BAND, BAND_SHARE = 4, 1 / 2
# From this depth, where the work is small, a large graph is merged in several ways and the best
# separator is kept. A prime stride visits the nodes in a scrambled but repeatable order.
TRIAL_DEPTH, TRIALS_FROM = 3, 10_000
STRIDES = (1, 2_246_822_519, 2_654_435_761, 3_266_489_917)


class Stars(NamedTuple):
    """The first level of merging. It costs more than all the others, so parts inherit it."""

    level: Level
    group: Indices  # each node's place in that level

    def among(self, nodes: NDArray[np.intp]) -> "Stars":
        """Return what some nodes hold of the stars. Those keep their edges, if needlessly."""
        group = self.group.take(nodes)
        weight = np.bincount(group, minlength=len(self.level.weight)).astype(np.int32)
        kept = np.flatnonzero(weight).astype(np.int32)
        rank = np.full(len(weight), -1, np.int32)
        rank[kept] = np.arange(len(kept))
        return Stars(_contract(self.level, rank, kept, weight[kept]), rank.take(group))


class Bisection(NamedTuple):
    """Two sets of nodes with no edge between them, and the rest."""

    left: NDArray[np.intp]
    right: NDArray[np.intp]
    separator: NDArray[np.intp]
    stars: Stars


class _Trial(NamedTuple):
    cost: float
    side: Sides
    totals: Indices  # the weights of LEFT, RIGHT and SEPARATOR


def bisect(graph: Pattern, inner: int, stars: Stars | None = None) -> Bisection | None:
    """Split the first `inner` nodes of a graph without loops, unless it is too dense to split."""
    finest = Level(*graph, np.empty(0, np.int32), np.ones(inner, np.int32))
    stars = stars or _find_stars(finest)
    trial = _project(finest, *stars, 1, 1)
    if trial and trial.cost == np.inf:
        trial = _refine(finest, trial)
    if not trial or trial.cost == np.inf:
        return None
    side = _straighten(graph, trial)
    left, right, separator = (np.flatnonzero(side == which) for which in (LEFT, RIGHT, SEPARATOR))
    return Bisection(left, right, separator, stars)


def _project(level: Level, coarse: Level, group: Indices, depth: int, stride: int) -> _Trial | None:
    """Separate a level as the next one is separated. Return None if it is not worth trying more."""
    threads.checkpoint()
    n, total = len(level.weight), int(coarse.weight.sum())
    side = np.full(len(level.indptr) - 1, HALO, np.int8)
    if not COARSEST < len(coarse.weight) < STALLED * n:
        side[:n] = RIGHT
        return _Trial(np.inf, side, np.array([0, total, 0], np.int32))

    def separate(step: int) -> _Trial | None:
        trial = _project(coarse, *_pair(coarse, step, total), depth + 1, step)
        return trial and _refine(coarse, trial)

    steps = STRIDES if depth == TRIAL_DEPTH and total >= TRIALS_FROM else [stride]
    trials = [trial for trial in threads.each(separate, steps) if trial]
    best = min(trials, key=lambda trial: trial.cost, default=None)
    if not best or (best.cost == np.inf and n > LAST_TRY):
        return None
    side[:n] = best.side.take(group[:n])
    return best._replace(side=side)


def _find_stars(fine: Level) -> Stars:
    n = len(fine.weight)
    group = np.full(len(fine.indptr) - 1, -1, np.int32)
    members, weight = np.empty((2, n), np.int32)
    weight = weight[: coarsening.gather_stars(fine, int(HEAVIEST * n), group, weight)]
    coarsening.list_members(group, weight.cumsum(dtype=np.int32), members)
    return Stars(_contract(fine, group, members, weight), group)


def _pair(fine: Level, stride: int, total: int) -> tuple[Level, Indices]:
    """Return the next level, and each node's place in it."""
    group = np.full(len(fine.weight), -1, np.int32)
    members, weight = np.empty((2, len(fine.weight)), np.int32)
    n = coarsening.match(fine, stride, int(HEAVIEST * total), group, members, weight)
    return _contract(fine, group, members, weight[:n]), group


def _contract(fine: Level, group: Indices, members: Indices, weight: Indices) -> Level:
    indices, strength = np.empty((2, fine.indptr[-1]), np.int32)
    coarse = Level(np.empty(len(weight) + 1, np.int32), indices, strength, weight)
    coarsening.contract(fine, group, members, np.full(len(weight), -1, np.int32), coarse)
    return coarse


def _refine(level: Level, trial: _Trial) -> _Trial:
    """Push the separator to and fro, growing the lighter side first, while that helps.

    If there is none yet, the first pass grows LEFT from nothing and through the whole graph.
    """
    n, (_, side, totals) = len(level.weight), trial
    work = Workspace(
        np.empty(n, separators.MOVE), np.empty(separators.KEYS, np.int32), np.empty(2 * n, np.int32)
    )
    target, best = LEFT if totals[LEFT] <= totals[RIGHT] else RIGHT, np.inf
    for _ in range(MOST_PASSES):
        (cut,) = (side == SEPARATOR).nonzero()
        patience = n if totals[LEFT] == 0 else REACH * len(cut)
        cost = separators.advance(level, side, totals, cut, target, patience, work)
        if cost >= best:
            break
        target, best = 1 - target, cost
    return _Trial(best, side, totals)


def _straighten(graph: Pattern, trial: _Trial) -> Sides:
    """Move the separator to the smallest near it, which single moves seldom reach."""
    _, side, totals = trial
    spare = totals[:SEPARATOR] - separators.LIGHTEST_SIDE * totals.sum()
    room = np.minimum(BAND * totals[SEPARATOR], BAND_SHARE * spare).astype(np.int32)
    band = np.append(np.flatnonzero(side == SEPARATOR), np.empty(room.sum(), int)).astype(np.int32)
    size = flow.widen(*graph, side, room, band, int(totals[SEPARATOR]))
    strip, names = subgraph(graph, band[:size], with_halo=True)
    sides = side.take(names)
    flow.cut_band(*strip, sides, np.empty(size, flow.NODE), np.empty(size, np.int32))
    side[names] = sides
    return side

"""Thinning a vertex separator by moving its nodes to one side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.ordering.buckets import LINKS, dequeue, enqueue
from sparseggm.kernels.ordering.coarsening import Level
from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.jit import kernel, subroutine

Sides = NDArray[np.int8]
LEFT, RIGHT, SEPARATOR, HALO = 0, 1, 2, 3

# A move's loss is the weight that the separator gains by it. Losses are rounded to a few keys,
# in steps of an eighth of the mean weight of a node.
MOVE = np.dtype([("loss", np.int32), *LINKS], align=True)
KEYS, KEYS_PER_NODE = 256, 8
# Each side holds more than this share of the weight, so that dissection stays shallow.
LIGHTEST_SIDE = 1 / 8


class Workspace(NamedTuple):
    moves: Table  # one MOVE per node
    head: Indices  # one per key
    log: Indices  # the nodes that changed side, each twice at most


@subroutine
def _cost(totals: Indices) -> float:
    """Small for a thin separator between heavy sides; infinite if either is too light."""
    least = LIGHTEST_SIDE * (totals[LEFT] + totals[RIGHT] + totals[SEPARATOR])
    balance = max(totals[LEFT] - least, 0.0) * max(totals[RIGHT] - least, 0.0)
    return (totals[SEPARATOR] + 1.0) / balance


@subroutine
def _assign(graph: Level, side: Sides, totals: Indices, i: int, new: int) -> None:
    totals[side[i]] -= graph.weight[i]
    totals[new] += graph.weight[i]
    side[i] = new


@subroutine
def _offer(moves: Table, head: Indices, i: int, loss: int, scale: float) -> int:
    """Queue the move of separator node i, and return its key."""
    key = min(max(int(loss * scale + KEYS / 2), 0), KEYS - 1)
    moves[i].loss = loss
    enqueue(head, moves, i, key)
    return key


@subroutine
def _pull(graph: Level, side: Sides, totals: Indices, work: Workspace, i: int, scale: float) -> int:
    """Bring i into the separator, and return the lowest key that this gives to any move."""
    source, loss, lowest = side[i], -graph.weight[i], KEYS
    for entry in range(graph.indptr[i], graph.indptr[i + 1]):
        j = graph.indices[entry]
        if side[j] == source:
            loss += graph.weight[j]
        elif side[j] == SEPARATOR:
            dequeue(work.head, work.moves, j)
            relief = work.moves[j].loss - graph.weight[i]
            lowest = min(lowest, _offer(work.moves, work.head, j, relief, scale))
    _assign(graph, side, totals, i, SEPARATOR)
    return min(lowest, _offer(work.moves, work.head, i, loss, scale))


@kernel
def advance(
    graph: Level,
    side: Sides,
    totals: Indices,
    cut: NDArray[np.intp],
    target: int,
    patience: int,
    work: Workspace,
) -> float:
    """Grow the `target` side across the separator `cut`, to the cheapest state that it meets.

    Fiduccia and Mattheyses's pass, in one direction: move the node that thickens the separator
    least, until `patience` moves in a row bring no better cost. Returns that cost.
    `totals` holds the weights of LEFT, RIGHT and SEPARATOR, and is kept up to date.
    """
    moves, head, log = work
    n, source = len(graph.weight), 1 - target
    scale = min(1.0, KEYS_PER_NODE * n / (totals[LEFT] + totals[RIGHT] + totals[SEPARATOR]))
    for key in range(KEYS):
        head[key] = -1
    for i in cut:
        loss = -graph.weight[i]
        for entry in range(graph.indptr[i], graph.indptr[i + 1]):
            if side[graph.indices[entry]] == source:
                loss += graph.weight[graph.indices[entry]]
        _offer(moves, head, i, loss, scale)
    best = _cost(totals)
    logged = kept = lowest = idle = fresh = 0
    while idle < patience and totals[source] > 0:
        while lowest < KEYS and head[lowest] < 0:
            lowest += 1
        if lowest == KEYS:  # a component is used up: start on another
            while side[fresh] != source:
                fresh += 1
            lowest = _pull(graph, side, totals, work, fresh, scale)
            log[logged] = fresh
            logged += 1
        i = log[logged] = head[lowest]
        logged += 1
        dequeue(head, moves, i)
        _assign(graph, side, totals, i, target)
        for entry in range(graph.indptr[i], graph.indptr[i + 1]):
            j = graph.indices[entry]
            if side[j] == source:
                lowest = min(lowest, _pull(graph, side, totals, work, j, scale))
                log[logged] = j
                logged += 1
        idle += 1
        if _cost(totals) < best:
            best, kept, idle = _cost(totals), logged, 0
    for k in range(logged - 1, kept - 1, -1):
        _assign(graph, side, totals, log[k], SEPARATOR if side[log[k]] == target else source)
    return best

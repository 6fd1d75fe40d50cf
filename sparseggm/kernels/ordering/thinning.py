"""Eliminate nodes of low degree on the graph itself, where a quotient graph would cost more.

Each node's neighbours are listed in one pool. A list that grows moves to the pool's end. A long
list is never rewritten, so it may hold eliminated nodes, and no fill may touch its node.
"""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import Pointer, at

NODE = np.dtype(
    [
        ("start", np.uint32),
        ("length", np.int32),
        ("degree", np.int32),  # -1 once eliminated
        ("bit", np.uint16),  # its own among the pivot's neighbours, or 0
        ("waiting", np.bool_),  # it is on the stack
    ],
    align=True,
)
LONG = 32
HIGHEST_DEGREE = 16  # of a pivot, whose neighbours have a bit each
MOST_WRITTEN = HIGHEST_DEGREE * (LONG + HIGHEST_DEGREE)  # by one pivot


@kernel
def start_lists(indptr: Indices, indices: Indices, nodes: Table, pool: Indices) -> int:
    """Copy the graph without its loops, and return where the pool's free space starts."""
    free, columns, lists = 0, at(indices, 0), at(pool, 0)
    for i in range(len(nodes)):
        node, start = nodes[i], free
        for entry in range(indptr[i], indptr[i + 1]):
            lists[free] = columns[entry]
            free += columns[entry] != i
        node.start, node.length, node.degree = start, free - start, free - start
        node.bit, node.waiting = 0, False
    return free


@inlined
def _tidy(nodes: Table, pool: Indices, i: int) -> int:
    """Drop eliminated nodes from i's list, and return the bits of the rest."""
    node, kept, bits = nodes[np.uint32(i)], 0, 0
    own = at(pool, node.start)
    for k in range(node.length):
        other = nodes[np.uint32(own[k])]
        own[kept] = own[k]
        kept += other.degree >= 0
        bits |= other.bit
    node.length = node.degree = kept
    return bits


@inlined
def _would_fill_a_hub(nodes: Table, pool: Indices, around: Pointer, count: int) -> bool:
    hubs = 0
    for k in range(count):
        hubs |= (nodes[np.uint32(around[k])].length > LONG) << k
    if hubs & (hubs - 1):  # neither list can tell whether two hubs are joined
        return True
    for k in range(count if hubs else 0):
        if 1 << k != hubs and not _tidy(nodes, pool, around[k]) & hubs:
            return True
    return False


@inlined
def _join(nodes: Table, pool: Indices, i: int, around: Pointer, count: int, free: int) -> int:
    """Join i to the other neighbours of a pivot that has gone. Return the new `free`."""
    node = nodes[np.uint32(i)]
    if node.length > LONG or count == 1:
        node.degree -= 1
        return free
    missing = ((1 << count) - 1) & ~(_tidy(nodes, pool, i) | node.bit)
    if missing & (missing - 1):  # the pivot has left room for only one
        old, new = at(pool, node.start), at(pool, free)
        for k in range(node.length):
            new[k] = old[k]
        node.start, free = free, free + node.length + count
    own, length = at(pool, node.start), node.length + 0
    for k in range(count):
        if missing >> k & 1:
            own[length] = around[k]
            length += 1
    node.length = node.degree = length
    return free


@kernel
def eliminate(
    nodes: Table, pool: Indices, stack: Indices, order: Indices, done: int, free: int,
    lowest: int, highest: int,
) -> tuple[int, int]:  # fmt: skip
    """Extend `order[:done]` by the nodes of each degree in turn. Return `done` and `free`."""
    elapsed = 0
    for limit in range(lowest, highest + 1):
        for first in range(len(nodes)):
            stack[0], height = first, int(0 <= nodes[first].degree <= limit)
            while height and free + MOST_WRITTEN <= len(pool):
                height -= 1
                p = stack[np.uint64(height)]
                pivot = nodes[np.uint32(p)]
                pivot.waiting = False
                if pivot.degree > limit:
                    continue
                if pivot.length > pivot.degree:
                    _tidy(nodes, pool, p)
                around, count = at(pool, pivot.start), pivot.degree + 0
                elapsed = pace(elapsed, 100 * count)
                for k in range(count):
                    nodes[np.uint32(around[k])].bit = 1 << k
                if count < 2 or not _would_fill_a_hub(nodes, pool, around, count):
                    order[done], pivot.degree = p, -1
                    done += 1
                    for k in range(count):
                        free = _join(nodes, pool, around[k], around, count, free)
                for k in range(count):
                    node = nodes[np.uint32(around[k])]
                    node.bit = 0
                    if pivot.degree < 0 and node.degree <= limit and not node.waiting:
                        stack[np.uint64(height)], node.waiting = around[k], True
                        height += 1
    return done, free


@kernel
def list_core(
    nodes: Table, pool: Indices, rank: Indices, names: Indices, indptr: Indices, indices: Indices
) -> None:
    """Write the graph among the nodes that are left, and their `names`."""
    n = end = indptr[0] = 0
    for i in range(len(nodes)):
        rank[i] = -1
        if nodes[i].degree >= 0:
            rank[i], names[n] = n, i
            n += 1
    for k in range(n):
        node = nodes[names[k]]
        for entry in range(node.start, node.start + node.length):
            if rank[pool[entry]] >= 0:
                indices[end] = rank[pool[entry]]
                end += 1
        indptr[k + 1] = end


@kernel
def find_parents(
    nodes: Table, pool: Indices, order: Indices, position: Indices, parent: Indices, counts: Indices
) -> None:
    """Give the first `len(parent)` columns of a whole order their parents and counts."""
    for k in range(len(order)):
        position[np.uint32(order[k])] = k
    for k in range(len(parent)):
        node, first = nodes[np.uint32(order[k])], len(order)
        around = at(pool, node.start)
        for a in range(node.length):
            first = min(first, position[np.uint32(around[a])])
        parent[k], counts[k] = first if node.length else -1, node.length + 1

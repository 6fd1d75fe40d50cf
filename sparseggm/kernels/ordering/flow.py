"""The smallest separator within a band around a given one, by a maximum flow.

Sanders and Schulz, "Advanced multilevel node separator algorithms" (2016). By Menger's theorem, it
has a node on each of the most disjoint paths that can cross the band.
"""

import numpy as np

from sparseggm.kernels.ordering.separators import LEFT, RIGHT, SEPARATOR, Sides
from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.kernels.support.pointers import at

NODE = np.dtype(
    [
        ("before", np.int32),  # the node before it on its path, or SOURCE, or itself if on none
        ("search", np.int32),  # the last search to enter it...
        ("came", np.int32),  # ...from this node, or SOURCE...
        ("root", np.int32),  # ...having started at this one
        ("crossed", np.int32),  # the last search in which a path from it crossed the band
    ]
)
SOURCE = -1


@kernel
def widen(
    indptr: Indices, indices: Indices, side: Sides, room: Indices, band: Indices, size: int
) -> int:
    """Grow the separator `band[:size]` breadth first, by `room` nodes a side. Return its size."""
    k = 0
    while k < size:
        for entry in range(indptr[band[k]], indptr[band[k] + 1]):
            j = np.uint32(indices[entry])
            if side[j] <= RIGHT and room[side[j]] > 0:
                room[side[j]] -= 1
                band[size], side[j] = j, SEPARATOR
                size += 1
        k += 1
    return size


@subroutine
def _augment(nodes: Table, i: int) -> None:
    """Reroute the paths along the way that the search took to i."""
    node = nodes[i]
    while node.came != SOURCE:
        node.before = nodes[node.came].before
        node = nodes[node.came]
    node.before = SOURCE


@kernel
def cut_band(indptr: Indices, indices: Indices, side: Sides, nodes: Table, queue: Indices) -> None:
    """Give sides to a graph's first `len(nodes)` nodes. The others have theirs already.

    An augmenting path that enters a node leaves from the one `before` it, and that one now leads
    elsewhere. Each search grows a tree from every free start, until that tree has crossed.
    """
    n, neighbours = len(nodes), at(indices, 0)
    for i in range(n):
        node, side[i] = nodes[i], RIGHT
        node.before, node.search, node.crossed = i, 0, 0
    starts = 0
    for i in range(n):
        is_start = False
        for entry in range(indptr[i], indptr[i + 1]):
            is_start |= side[neighbours[entry]] == LEFT
        queue[starts] = i
        starts += is_start
    search, found, tail, elapsed = 0, True, 0, 0
    while found:
        search, found, head, tail = search + 1, False, 0, starts
        for k in range(starts):
            node = nodes[queue[k]]
            node.search, node.came, node.root = search, SOURCE, queue[k]
        while head < tail:
            i = queue[np.uint64(head)]
            head += 1
            u, root = nodes[np.uint32(i)].before, nodes[np.uint32(i)].root
            if u == SOURCE or nodes[np.uint32(root)].crossed == search:
                continue
            first, end = indptr[np.uint32(u)], indptr[np.uint32(u) + 1]
            elapsed = pace(elapsed, 10 * (end - first))
            for entry in range(first, end + 1):  # the last turn takes u off its path
                j = np.uint32(neighbours[entry] if entry < end else u)
                if j < n:
                    node = nodes[j]
                    if node.search != search:
                        node.search, node.came, node.root = search, i, root
                        queue[np.uint64(tail)] = j
                        tail += 1
                elif side[j] == RIGHT:
                    nodes[root].crossed, found = search, True
                    _augment(nodes, i)
                    break
    # The last search entered the separator's nodes, but left from none of them.
    for k in range(tail):
        side[queue[k]] = SEPARATOR
    for k in range(tail):
        if nodes[queue[k]].before != SOURCE:
            side[nodes[queue[k]].before] = LEFT

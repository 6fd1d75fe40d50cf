"""Searches that cost what they touch, on undirected graphs and on DAGs.

Row v < n of (indptr, indices) lists the parents of v, and row n + v its children. An undirected
graph has only the first n rows: when every neighbour acts as a parent, no node is a collider, and
d-separation becomes ordinary separation. `marks` is all zero before and after each kernel.
"""

import numpy as np
from numba import uint32
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.kernels.support.prefetch import prefetch

Marks = NDArray[np.uint8]

# A node's marks. Side 0 of a search may leave it UP to its parents or DOWN to its children;
# side 1 has the same two marks, shifted by 2.
UP, DOWN = 1, 2
GIVEN = 16
OPEN = 32  # as a collider, it lets a trail through

# When any walk will do, a search finishes each aligned run of this many nodes before moving on.
# That reads memory in order, which strict levels on a large grid do not.
ANY_WALK = -1
RUN = 64

# What `search` finds.
SEPARATED, CONNECTED, OVERLAP = 0, 1, 2

# Each side's row of `state`: its queue's ends, the entries in all rows that it has queued, and
# the row at which it met the other side.
HEAD, TAIL, COST, MET = 0, 1, 2, 3


@kernel
def search(
    indptr: Indices,
    indices: Indices,
    marks: Marks,
    work: Indices,
    state: NDArray[np.int64],
    nodes: Indices,
    a_stop: int,
    b_stop: int,
    given_stop: int,
    visible: int,
) -> int:
    """Look for an active walk between two sets, from both ends, the cheaper side first.

    Bayes-Ball (Shachter 1998), which scans each row at most once per side. `nodes` holds a, b, the
    given nodes, and then any further nodes that are open as colliders. Side s queues its rows in
    work[s]; if b is empty, side 0 queues all that it can reach.

    Unless `visible` is ANY_WALK, the walk has the fewest nodes below `visible`, and work[2 + s]
    maps each queued row to the row that led there, or to -1.
    """
    for side in range(2):
        state[side, HEAD] = state[side, TAIL] = state[side, COST] = 0
    found = SEPARATED
    for k in range(len(nodes)):
        v = nodes[k]
        if k >= given_stop:
            marks[v] |= OPEN
            continue
        side = 0 if k < a_stop else 1
        mark = (UP | DOWN) << 2 * side if k < b_stop else GIVEN | OPEN
        if marks[v] & ~mark:
            found = OVERLAP
        elif k < b_stop and not marks[v]:
            for row in range(v, len(indptr) - 1, len(marks)):
                work[side, state[side, TAIL]] = row
                if visible != ANY_WALK:
                    work[2 + side, row] = -1
                state[side, TAIL] += 1
                state[side, COST] += indptr[row + 1] - indptr[row]
        marks[v] |= mark
    while found == SEPARATED:
        side = 1 if a_stop < b_stop and state[1, COST] < state[0, COST] else 0
        found = advance(indptr, indices, marks, work, state, side, visible)
        if state[side, HEAD] == state[side, TAIL]:
            break
    unmark(marks, nodes, len(nodes))
    for side in range(2):
        unmark(marks, work[side], state[side, TAIL])
    return found


@subroutine
def advance(
    indptr: Indices,
    indices: Indices,
    marks: Marks,
    work: Indices,
    state: NDArray[np.int64],
    side: int,
    visible: int,
) -> int:
    """Scan one level of a side's queue, or stop on meeting the other side.

    A node reached from a child passes the ball both ways, unless it is given. One reached from a
    parent passes it down unless it is given, and up if it is open.
    """
    n, shift = len(marks), 2 * side
    up, down = UP << shift, DOWN << shift if len(indptr) > n + 1 else 0
    head, tail, cost = state[side, HEAD], state[side, TAIL], state[side, COST]
    queue, before = work[side], work[2 + side]
    level_stop = tail
    while head < level_stop:
        row = uint32(queue[uint32(head)])
        head += 1
        upward = row < n
        node = row if upward else uint32(row - n)
        done = GIVEN | up if upward else down
        back = (DOWN if upward and down else UP) << (2 - shift)  # lets the other side come this way
        for p in range(uint32(indptr[row]), uint32(indptr[uint32(row + 1)])):
            v = uint32(indices[p])
            mark = marks[v]
            if mark & done:
                continue
            if mark & back:
                state[side, TAIL], state[side, MET] = tail, row
                state[1 - side, MET] = v + n if upward and down else v
                return CONNECTED
            ways = ((up if upward or mark & OPEN else 0) | (0 if mark & GIVEN else down)) & ~mark
            marks[v] = mark | ways
            now = v ^ node < RUN if visible == ANY_WALK else v >= visible
            for way, new in ((up, v), (down, uint32(v + n))):
                if ways & way:
                    cost += enqueue(indptr, indices, queue, new, head, level_stop, tail, now)
                    tail, level_stop = tail + 1, level_stop + now
                    if visible != ANY_WALK:
                        before[new] = row
    state[side, HEAD], state[side, TAIL], state[side, COST] = head, tail, cost
    return SEPARATED


@subroutine
def enqueue(
    indptr: Indices,
    indices: Indices,
    queue: Indices,
    row: int,
    head: int,
    level_stop: int,
    tail: int,
    now: bool,
) -> int:
    """Put `row` last in the queue or, if `now`, first in the current level. Return its length."""
    prefetch(indices, indptr[row])
    queue[uint32(tail)] = row
    if now:
        queue[uint32(tail)] = queue[uint32(level_stop)]
        queue[uint32(level_stop)] = queue[uint32(head)]
        queue[uint32(head)] = row
    return indptr[uint32(row + 1)] - indptr[row]


@subroutine
def unmark(marks: Marks, rows: Indices, count: int) -> None:
    """Clear the marks of the nodes of rows[:count]."""
    n = len(marks)
    if 32 * count > n:  # a sweep clears about 32 marks in the time of one scattered write
        for v in range(n):
            marks[v] = 0
    else:
        for k in range(count):
            marks[rows[k] if rows[k] < n else rows[k] - n] = 0


@kernel
def gather(
    indptr: Indices, indices: Indices, marks: Marks, rows: Indices, closed: bool, out: Indices
) -> int:
    """List the distinct entries of `rows`, and if `closed` of their rows in turn; count them."""
    count = k = 0
    while k < len(rows) + (count if closed else 0):
        row = rows[k] if k < len(rows) else out[k - len(rows)]
        for p in range(indptr[row], indptr[row + 1]):
            v = indices[p]
            if not marks[v]:
                marks[v] = 1
                out[count] = v
                count += 1
        k += 1
    unmark(marks, out, count)
    return count


@kernel
def number_components(indptr: Indices, indices: Indices, component: Indices) -> int:
    """Number the components of an undirected graph by their first nodes, and return the count.

    Nodes that enter with component -1 are left out. Union-find with path halving, in which every
    link points to a lower node, so that both passes read the graph in storage order.
    """
    n = len(component)
    for v in range(n):
        if component[v] < 0:
            continue
        component[v] = root = v
        for p in range(indptr[v], indptr[v + 1]):
            w = int(indices[p])
            if w >= v or component[w] < 0:
                continue
            while component[w] != w:
                component[w] = component[component[w]]
                w = int(component[w])
            if w < root:
                root, w = w, root
            component[w] = root
    count = 0
    for v in range(n):
        if component[v] == v:
            component[v] = count
            count += 1
        elif component[v] >= 0:
            component[v] = component[component[v]]
    return count

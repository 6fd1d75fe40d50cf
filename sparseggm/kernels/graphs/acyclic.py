"""Recursions along the arcs of a DAG, for x = Bᵀx + e.

`parents` holds Bᵀ by rows. `order` lists parents before children, and `position` is its inverse.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import inlined, kernel, subroutine


class Rows(NamedTuple):
    """A sparse matrix in compressed rows."""

    indptr: Indices
    indices: Indices
    data: Values


@kernel
def compress(A: Values, out: Rows) -> None:
    """Copy the nonzeros of a dense matrix."""
    out.indptr[0] = count = 0
    for i in range(len(A)):
        for j in range(A.shape[1]):
            if A[i, j] != 0:
                out.indices[count], out.data[count] = j, A[i, j]
                count += 1
        out.indptr[i + 1] = count


@kernel
def transpose(A: Rows, out: Rows, counts: Indices) -> None:
    """Transpose a square matrix. `counts` enters as zeros, and gets the new rows' lengths."""
    for column in A.indices:
        counts[column] += 1
    out.indptr[0] = start = 0
    for v in range(len(counts)):
        out.indptr[v + 1] = start  # filling the row moves this to its end
        start += counts[v]
    for v in range(len(counts)):
        for p in range(A.indptr[v], A.indptr[v + 1]):
            place = out.indptr[A.indices[p] + 1]
            out.indptr[A.indices[p] + 1] = place + 1
            out.indices[place], out.data[place] = v, A.data[p]


@kernel
def is_upper_triangular(A: Rows) -> bool:
    """Say whether every entry lies above the diagonal."""
    for v in range(len(A.indptr) - 1):
        for p in range(A.indptr[v], A.indptr[v + 1]):
            if A.indices[p] <= v:
                return False
    return True


@kernel
def sort_topologically(arcs: Rows, waiting: Indices, order: Indices) -> int:
    """Order the nodes by Kahn's method, and return how many no cycle holds back.

    `waiting` enters as each node's number of parents. The order is breadth first, and takes a root
    only once all other nodes have to wait, so that few nodes await a child at any time.
    """
    head = count = 0
    for root in range(len(order)):
        if waiting[root] == 0:
            order[count] = root
            count += 1
        while head < count:
            for p in range(arcs.indptr[order[head]], arcs.indptr[order[head] + 1]):
                child = arcs.indices[p]
                waiting[child] -= 1
                if waiting[child] == 0:
                    order[count], waiting[child] = child, -1
                    count += 1
            head += 1
    return count


@kernel
def is_polytree(parents: Rows, link: Indices) -> bool:
    """Say whether the arcs close no loop even with their directions ignored, by union-find."""
    for v in range(len(link)):
        link[v] = v
    for v in range(len(link)):
        for p in range(parents.indptr[v], parents.indptr[v + 1]):
            a, b = _root(link, v), _root(link, parents.indices[p])
            if a == b:
                return False
            link[max(a, b)] = min(a, b)
    return True


@inlined
def _root(link: Indices, v: int) -> int:
    while link[v] != v:
        link[v] = link[link[v]]
        v = link[v]
    return v


@kernel
def push_down(parents: Rows, order: Indices, X: Values) -> None:
    """Replace each column e of X by the solution of x = Bᵀx + e."""
    indptr, indices, weights = parents
    for v in order:
        for p in range(indptr[v], indptr[v + 1]):
            _add_row(X, v, weights[p], indices[p])


@kernel
def push_up(parents: Rows, order: Indices, X: Values) -> None:
    """Replace each column a of X by the u = Bu + a, for which aᵀx = uᵀe."""
    indptr, indices, weights = parents
    for k in range(len(order) - 1, -1, -1):
        v, reached = order[k], False
        for j in range(X.shape[1]):
            reached |= X[v, j] != 0
        if reached:
            for p in range(indptr[v], indptr[v + 1]):
                _add_row(X, indices[p], weights[p], v)


@inlined
def _add_row(X: Values, target: int, weight: float, source: int) -> None:
    for j in range(np.uint64(X.shape[1])):
        X[np.uint32(target), j] += weight * X[np.uint32(source), j]


@kernel
def subtract_reversed(A: Rows, position: Indices, out: Values) -> None:
    """Subtract A from a dense matrix whose rows and columns count positions from the end."""
    last = len(position) - 1
    for v in range(len(position)):
        row = out[last - position[v]]
        for p in range(A.indptr[v], A.indptr[v + 1]):
            row[last - position[A.indices[p]]] -= A.data[p]


@kernel
def gather_symmetric(lower: Values, rows: Indices, columns: Indices, out: Values) -> None:
    """Pick a block out of the symmetric matrix that has this lower triangle."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = lower[
                np.uint32(max(rows[i], columns[j])), np.uint32(min(rows[i], columns[j]))
            ]


@kernel
def symmetrise(C: Values) -> None:
    """Copy the lower triangle into the upper."""
    for i in range(len(C)):
        for j in range(i):
            C[j, i] = C[i, j]


@kernel
def sum_over_ancestors(
    parents: Rows,
    order: Indices,
    position: Indices,
    noise: Values,
    A: Rows,
    rows: Indices,
    budget: float,
    u: Values,
    queued: NDArray[np.bool_],
    heap: Indices,
    out: Values,
) -> bool:
    """Find Var(aᵀx) = Σ u² Var(e) for these rows a of A, from its ancestors alone.

    Gives up, and returns False, after `budget` steps. `u` and `queued` enter as zeros.
    """
    for row in rows:
        size = scatter(A, row, 1.0, position, u, queued, heap, 0)
        total = 0.0
        while size:
            v = order[pop_largest(heap, size)]
            total += u[v] * u[v] * noise[v]
            size = scatter(parents, v, u[v], position, u, queued, heap, size - 1)
            u[v], queued[v] = 0.0, False
            budget -= 1 + parents.indptr[v + 1] - parents.indptr[v]
        out[row] = total
        if budget < 0:
            return False
    return True


@subroutine
def scatter(
    A: Rows,
    row: int,
    factor: float,
    position: Indices,
    u: Values,
    queued: NDArray[np.bool_],
    heap: Indices,
    size: int,
) -> int:
    """Add a multiple of a row to u, push its new nodes' positions, and return the heap's size."""
    for p in range(A.indptr[row], A.indptr[row + 1]):
        v = A.indices[p]
        u[v] += factor * A.data[p]
        if not queued[v]:
            queued[v] = True
            hole = size
            while hole and heap[(hole - 1) // 2] < position[v]:
                heap[hole] = heap[(hole - 1) // 2]
                hole = (hole - 1) // 2
            heap[hole] = position[v]
            size += 1
    return size


@subroutine
def pop_largest(heap: Indices, size: int) -> int:
    """Remove and return the top of a binary heap of `size` entries."""
    largest, last = heap[0], heap[size - 1]
    hole, child = 0, 1
    while child < size - 1:
        if heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= last:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = last
    return largest


@kernel
def assign_slots(
    parents: Rows, order: Indices, waiting: Indices, free: Indices, slot: Indices
) -> int:
    """Give each node a slot that is its own until its last child is placed. Count the slots.

    `waiting` enters as each node's number of children.
    """
    width = spare = 0
    for v in order:
        if spare:
            spare -= 1
            slot[v] = free[spare]
        else:
            slot[v] = width
            width += 1
        for p in range(parents.indptr[v], parents.indptr[v + 1]):
            parent = parents.indices[p]
            waiting[parent] -= 1
            if waiting[parent] == 0:
                free[spare] = slot[parent]
                spare += 1
        if waiting[v] == 0:
            free[spare] = slot[v]
            spare += 1
    return width


@kernel
def sweep_variances(
    parents: Rows, order: Indices, noise: Values, slot: Indices, C: Values, out: Values
) -> None:
    """Find every variance in one pass, holding in C the covariances of the nodes in slots."""
    indptr, indices, weights = parents
    for v in order:
        mine = C[slot[v]]
        for j in range(len(C)):
            mine[j] = 0.0
        for p in range(indptr[v], indptr[v + 1]):
            _add_row(C, slot[v], weights[p], slot[indices[p]])
        explained = 0.0
        for p in range(indptr[v], indptr[v + 1]):
            explained += weights[p] * mine[slot[indices[p]]]
        out[v] = mine[slot[v]] = noise[v] + (0.0 if explained < 0 else explained)
        for j in range(len(C)):
            C[j, slot[v]] = mine[j]

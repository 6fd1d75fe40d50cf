"""Recursions along the arcs of a DAG, for x = Bᵀx + e.

`parents` holds Bᵀ by rows. `order` lists parents before children, and `position` is its inverse.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel, subroutine


class Rows(NamedTuple):
    """A sparse matrix in compressed rows."""

    indptr: Indices
    indices: Indices
    data: Values


@kernel
def sort_topologically(indptr: Indices, children: Indices, waiting: Indices, order: Indices) -> int:
    """Order the nodes by Kahn's method, and return how many no cycle holds back.

    `waiting` enters as each node's number of parents. Ready nodes are stacked at the end of
    `order`, and childless ones leave at once, so that few nodes wait for a child at any time.
    """
    n = len(order)
    count, top = 0, n
    for v in range(n - 1, -1, -1):
        if waiting[v] == 0:
            top -= 1
            order[top] = v
    while top < n:
        v = order[count] = order[top]
        count += 1
        top += 1
        for p in range(indptr[v + 1] - 1, indptr[v] - 1, -1):
            child = children[p]
            waiting[child] -= 1
            if waiting[child] == 0 and indptr[child] == indptr[child + 1]:
                order[count] = child
                count += 1
            elif waiting[child] == 0:
                top -= 1
                order[top] = child
    return count


@kernel
def push_down(parents: Rows, order: Indices, X: Values, start: int, stop: int) -> None:
    """Replace each row e of X[start:stop] by the solution of x = Bᵀx + e."""
    indptr, indices, weights = parents
    for row in range(start, stop):
        for v in order:
            total = X[row, v]
            for p in range(indptr[v], indptr[v + 1]):
                total += weights[p] * X[row, indices[p]]
            X[row, v] = total


@kernel
def push_up(parents: Rows, order: Indices, X: Values, start: int, stop: int) -> None:
    """Replace each row a of X[start:stop] by the u = Bu + a, for which aᵀx = uᵀe."""
    indptr, indices, weights = parents
    for row in range(start, stop):
        for k in range(len(order) - 1, -1, -1):
            v = order[k]
            if X[row, v] != 0:
                for p in range(indptr[v], indptr[v + 1]):
                    X[row, indices[p]] += weights[p] * X[row, v]


@kernel
def sum_over_ancestors(
    parents: Rows,
    order: Indices,
    position: Indices,
    noise: Values,
    A: Rows,
    budget: float,
    u: Values,
    queued: NDArray[np.bool_],
    heap: Indices,
    out: Values,
) -> bool:
    """Find Var(aᵀx) = Σ u² Var(e) for each row a of A, as `push_up` on its ancestors alone.

    Gives up, and returns False, after `budget` steps. `u` and `queued` enter as zeros.
    """
    for row in range(len(out)):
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
            theirs, weight = C[slot[indices[p]]], weights[p]
            for j in range(len(C)):
                mine[j] += weight * theirs[j]
        explained = 0.0
        for p in range(indptr[v], indptr[v + 1]):
            explained += weights[p] * mine[slot[indices[p]]]
        out[v] = mine[slot[v]] = noise[v] + (0.0 if explained < 0 else explained)
        for j in range(len(C)):
            C[j, slot[v]] = mine[j]

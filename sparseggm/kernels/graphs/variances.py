"""Variances in a DAG; see `linalg.acyclic_variances`. Arguments are as in `graphs.acyclic`."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.graphs.acyclic import add_row
from sparseggm.kernels.graphs.compressed import Compressed
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.tolerances import LEAST_SHARE


@kernel
def is_polytree(parents: Compressed, link: Indices) -> bool:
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
def sum_over_ancestors(
    parents: Compressed,
    order: Indices,
    position: Indices,
    noise: Values,
    A: Compressed,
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
    elapsed = 0
    for row in rows:
        size = _scatter(A, row, 1.0, position, u, queued, heap, 0)
        total = 0.0
        while size:
            v = order[_pop_largest(heap, size)]
            total += u[v] * u[v] * noise[v]
            size = _scatter(parents, v, u[v], position, u, queued, heap, size - 1)
            u[v], queued[v] = 0.0, False
            steps = 1 + parents.indptr[v + 1] - parents.indptr[v]
            budget, elapsed = budget - steps, pace(elapsed, 20 * steps)
        out[row] = total
        if budget < 0:
            return False
    return True


@subroutine
def _scatter(
    A: Compressed,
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
def _pop_largest(heap: Indices, size: int) -> int:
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
    parents: Compressed, order: Indices, waiting: Indices, free: Indices, slot: Indices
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
    parents: Compressed, order: Indices, noise: Values, slot: Indices, C: Values, out: Values
) -> bool:
    """Find every variance in one pass, holding in C the covariances of the nodes in slots.

    Gives up, and returns False, if the parents of a node all but cancel.
    """
    indptr, indices, weights = parents
    elapsed = 0
    for v in order:
        elapsed = pace(elapsed, len(C) * (2 + indptr[v + 1] - indptr[v]))
        mine = C[slot[v]]
        for j in range(len(C)):
            mine[j] = 0.0
        for p in range(indptr[v], indptr[v + 1]):
            add_row(C, slot[v], weights[p], slot[indices[p]])
        variance = terms = noise[v]
        for p in range(indptr[v], indptr[v + 1]):
            variance += weights[p] * mine[slot[indices[p]]]
            terms += weights[p] ** 2 * out[indices[p]]
        if variance < LEAST_SHARE * terms:
            return False
        out[v] = mine[slot[v]] = variance
        for j in range(len(C)):
            C[j, slot[v]] = mine[j]
    return True

"""Recursions along the arcs of a DAG, for x = Bᵀx + e.

`parents` holds Bᵀ by rows. `order` lists parents before children, and `position` is its inverse.
"""

import numpy as np

from sparseggm.kernels.graphs.compressed import Compressed
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel


@kernel
def sort_topologically(arcs: Compressed, waiting: Indices, order: Indices) -> int:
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
def push_down(parents: Compressed, order: Indices, X: Values) -> None:
    """Replace each column e of X by the solution of x = Bᵀx + e."""
    indptr, indices, weights = parents
    elapsed = 0
    for v in order:
        elapsed = pace(elapsed, X.shape[1] * (indptr[v + 1] - indptr[v]))
        for p in range(indptr[v], indptr[v + 1]):
            add_row(X, v, weights[p], indices[p])


@kernel
def push_up(parents: Compressed, order: Indices, X: Values) -> None:
    """Replace each column a of X by the u = Bu + a, for which aᵀx = uᵀe."""
    indptr, indices, weights = parents
    elapsed = 0
    for k in range(len(order) - 1, -1, -1):
        v, reached = order[k], False
        for j in range(X.shape[1]):
            reached |= X[v, j] != 0
        if reached:
            elapsed = pace(elapsed, X.shape[1] * (indptr[v + 1] - indptr[v]))
            for p in range(indptr[v], indptr[v + 1]):
                add_row(X, indices[p], weights[p], v)


@inlined
def add_row(X: Values, target: int, weight: float, source: int) -> None:
    """Add a multiple of one row to another."""
    for j in range(np.uint64(X.shape[1])):
        X[np.uint32(target), j] += weight * X[np.uint32(source), j]


@kernel
def subtract_reversed(A: Compressed, position: Indices, out: Values) -> None:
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

"""The elimination tree of an ordered graph, its postorder, and the column counts of L."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.jit import kernel, subroutine

Indices = NDArray[np.int32]


@kernel
def invert(order: Indices, position: Indices) -> None:
    """Write the inverse of a permutation."""
    for k in range(len(order)):
        position[order[k]] = k


@kernel
def find_parents(
    indptr: Indices,
    indices: Indices,
    order: Indices,
    position: Indices,
    ancestor: Indices,
    parent: Indices,
) -> None:
    """Liu (1986): column k adopts the root of each subtree that it touches. O(nnz log n)."""
    for k in range(len(order)):
        parent[k] = -1
        ancestor[k] = k
        for entry in range(indptr[order[k]], indptr[order[k] + 1]):
            j = position[indices[entry]]
            while j < k:
                above = ancestor[j]
                ancestor[j] = k
                if above == j:
                    parent[j] = k
                    break
                j = above


@kernel
def postorder(parent: Indices, size: Indices, heaviest: Indices, rank: Indices) -> None:
    """Rank the columns so that each subtree is a range, with its heaviest child first."""
    n = len(parent)
    for k in range(n):
        size[k] = 1
        heaviest[k] = k
    for k in range(n):
        above = parent[k]
        if above >= 0:
            size[above] += size[k]
            if heaviest[above] == above or size[k] > size[heaviest[above]]:
                heaviest[above] = k
    # Top down: light children take ranges from the end, which leaves the start to the heaviest.
    end = n
    for k in range(n - 1, -1, -1):
        above = parent[k]
        if above < 0:
            rank[k] = end - 1
            end -= size[k]
        elif heaviest[above] != k:
            rank[k] = size[above] - 1
            size[above] -= size[k]
        if heaviest[k] != k:
            rank[heaviest[k]] = rank[k] - size[k] + size[heaviest[k]]
        size[k] = rank[k]  # from now on, the end of the room left for k's children


@kernel
def renumber(
    rank: Indices, order: Indices, parent: Indices, new_order: Indices, new_parent: Indices
) -> None:
    """Move column k of a tree to `rank[k]`."""
    for k in range(len(rank)):
        new_order[rank[k]] = order[k]
        new_parent[rank[k]] = rank[parent[k]] if parent[k] >= 0 else -1


@subroutine
def _find(ancestor: Indices, j: int) -> int:
    while ancestor[j] != j:
        ancestor[j] = ancestor[ancestor[j]]
        j = ancestor[j]
    return j


@kernel
def count_columns(
    indptr: Indices,
    indices: Indices,
    order: Indices,
    position: Indices,
    parent: Indices,
    ancestor: Indices,
    latest: Indices,
    counts: Indices,
) -> None:
    """Gilbert, Ng and Peyton (1994), on a postordered tree. O(nnz log n).

    Row i of L is the union of the tree paths from i's earlier neighbours up to i. Put +1 on each
    such neighbour, and -1 where its path meets that of the one before, or past i for the first:
    a column's count is then the sum over its subtree.
    """
    n = len(order)
    for k in range(n):
        ancestor[k] = k
        latest[k] = -1
        counts[k] = 0
    for k in range(n):
        weight = 1 if latest[k] < 0 else 0  # a leaf's own row
        for entry in range(indptr[order[k]], indptr[order[k] + 1]):
            i = position[indices[entry]]
            if i > k:
                weight += 1
                if latest[i] >= 0:
                    counts[_find(ancestor, latest[i])] -= 1
                latest[i] = k
        counts[k] += weight
        if parent[k] >= 0:
            ancestor[k] = parent[k]
            counts[parent[k]] += counts[k] - 1

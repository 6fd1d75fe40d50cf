"""The elimination tree of an ordered graph, its postorder, and the pattern of L.

Indices in inner loops are cast to unsigned, which spares Numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Offsets
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.prefetch import prefetch_row


class Permuted(NamedTuple):
    """A graph numbered by position. Each list holds the earlier neighbours, then the rest."""

    starts: Indices
    middles: Indices
    lists: Indices


@kernel
def lay_out(indptr: Indices, order: Indices, position: Indices, starts: Indices) -> None:
    """Invert `order`, and make room for each node's list at its position."""
    end = starts[0] = 0
    for k in range(len(order)):
        node = np.uint32(order[k])
        position[node] = k
        end += indptr[node + 1] - indptr[node]
        starts[k + 1] = end


@kernel
def permute(
    indptr: Indices,
    indices: Indices,
    order: Indices,
    position: Indices,
    graph: Permuted,
    start: int,
    stop: int,
) -> None:
    """Fill a range of lists. Threads share this, so that the serial passes read in sequence."""
    for k in range(start, stop):
        prefetch_row(indptr, indices, order, k, stop)
        node = np.uint32(order[k])
        low, high = graph.starts[k], graph.starts[k + 1] - 1
        for entry in range(np.uint32(indptr[node]), np.uint32(indptr[node + 1])):
            j = position[np.uint32(indices[entry])]
            # Writing at both ends avoids a branch that cannot be predicted.
            graph.lists[np.uint64(low)] = graph.lists[np.uint64(high)] = j
            low += j < k
            high -= j >= k
        graph.middles[k] = low


@kernel
def find_parents(graph: Permuted, ancestor: Indices, parent: Indices) -> None:
    """Liu (1986): column k adopts the root of each subtree that it touches. O(nnz log n)."""
    elapsed = 0
    for k in range(len(parent)):
        elapsed = pace(elapsed, 20 * (graph.middles[k] - graph.starts[k]))
        parent[k] = -1
        ancestor[k] = k
        for entry in range(np.uint32(graph.starts[k]), np.uint32(graph.middles[k])):
            j = np.uint32(graph.lists[entry])
            while j < k:
                above = np.uint32(ancestor[j])
                ancestor[j] = k
                if above == j:
                    parent[j] = k
                    break
                j = above


@kernel
def postorder(parent: Indices, size: Indices, heaviest: Indices, rank: Indices) -> None:
    """Rank the columns so that each subtree is a range, with its heaviest child first.

    `size` comes in as the number of ranks that each column takes, of which it is given the last.
    """
    n, end = len(parent), 0
    for k in range(n):
        heaviest[k] = k
        end += size[k]
    for k in range(n):
        above = parent[k]
        if above >= 0:
            size[above] += size[k]
            if heaviest[above] == above or size[k] > size[heaviest[above]]:
                heaviest[above] = k
    # Top down: light children take ranges from the end, which leaves the start to the heaviest.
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
def rearrange(
    rank: Indices, order: Indices, parent: Indices, counts: Indices,
    out: tuple[Indices, Indices, Indices],
) -> None:  # fmt: skip
    """Move each column's node, parent and count to its rank."""
    new_order, new_parent, new_counts = out
    for k in range(len(rank)):
        place = np.uint32(rank[k])
        new_order[place], new_counts[place] = order[k], counts[k]
        new_parent[place] = rank[np.uint32(parent[k])] if parent[k] >= 0 else -1


@kernel
def count_columns(
    graph: Permuted,
    parent: Indices,
    rank: Indices,
    in_postorder: Indices,
    ancestor: Indices,
    latest: Indices,
    counts: Indices,
) -> None:
    """Gilbert, Ng and Peyton (1994). O(nnz log n). There may be more rows than columns.

    The last three arrays have a slot for each row, and a spare one that is above every root.
    Row i of L is the union of the tree paths from i's earlier neighbours up to i. Put +1 on each
    such neighbour, and -1 where its path meets that of the one before, or past i for the first:
    a column's count is then the sum over its subtree.
    """
    n = len(latest) - 1
    for column in range(len(rank)):
        in_postorder[np.uint32(rank[column])] = column
    for slot in range(n + 1):
        ancestor[slot], latest[slot], counts[slot] = slot, n, 0
    elapsed = 0
    for step in range(len(rank)):
        k = np.uint32(in_postorder[step])
        elapsed = pace(elapsed, 20 * (graph.starts[k + 1] - graph.middles[k]))
        for entry in range(np.uint32(graph.middles[k]), np.uint32(graph.starts[k + 1])):
            i = np.uint32(graph.lists[entry])
            previous = np.uint32(latest[i])
            meeting = np.uint32(ancestor[np.uint32(ancestor[previous])])
            while ancestor[meeting] != meeting:
                ancestor[meeting] = ancestor[np.uint32(ancestor[meeting])]
                meeting = np.uint32(ancestor[meeting])
            ancestor[previous], latest[i] = meeting, k
            counts[meeting] -= 1
        is_bare_leaf = latest[k] == n  # not even a diagonal entry has started its row
        counts[k] += graph.starts[k + 1] - graph.middles[k] + is_bare_leaf
        ancestor[k] = parent[k] if parent[k] >= 0 else n
        if parent[k] >= 0:
            counts[np.uint32(parent[k])] += counts[k] - 1


@kernel
def list_columns(
    indptr: Indices, indices: Indices, order: Indices, parent: Indices, counts: Indices,
    position: Indices, latest: Indices, starts: Offsets, rows: Indices,
) -> None:  # fmt: skip
    """List the rows of each column of L below its diagonal, and invert `order`. O(nnz(L)).

    Taking the rows in turn appends to each column in order. Until it is full, `starts[j + 1]`
    is the end of column j so far.
    """
    end = starts[0] = 0
    for k in range(len(order)):
        position[np.uint32(order[k])], starts[k + 1] = k, end
        end += counts[k] - 1
    for i in range(len(order)):
        node, latest[i] = np.uint32(order[i]), i
        for entry in range(np.uint32(indptr[node]), np.uint32(indptr[node + 1])):
            j = np.uint32(position[np.uint32(indices[entry])])
            while j < i and latest[j] != i:
                rows[np.uint64(starts[j + 1])] = latest[j] = i
                starts[j + 1] += 1
                j = np.uint32(parent[j])


@kernel
def longest_path(parent: Indices, counts: Indices, above: Offsets) -> int:
    """Return the most entries that the columns on a path to a root have. `above` is n + 1 zeros."""
    longest = 0
    for k in range(len(parent) - 1, -1, -1):
        above[k] = above[parent[k]] + counts[k]
        longest = max(longest, above[k])
    return longest

"""The elimination tree: what an order costs, known before any arithmetic."""

from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.ordering import etree
from sparseggm.kernels.support.arrays import Indices, Offsets
from sparseggm.structure.pattern import Pattern


class EliminationTree(NamedTuple):
    """A postordered forest on the columns of L, in which each heaviest child comes first."""

    order: Indices  # column k eliminates node order[k]
    parent: Indices  # the first row below column k's diagonal, or -1
    counts: Indices  # the entries of column k, with its diagonal
    method: str = "given"  # how the order was found

    @property
    def nnz(self) -> int:
        """The number of entries in L."""
        return int(self.counts.sum(dtype=np.int64))

    @property
    def flops(self) -> int:
        """The sum of the squared column counts, rounded where it passes 2**53."""
        return int(np.einsum("i,i", self.counts, self.counts, dtype=np.float64))

    @property
    def width(self) -> int:
        """The most neighbours that a node has when it is eliminated: a bound on the treewidth."""
        return int(self.counts.max(initial=1)) - 1

    def longest_path(self) -> int:
        """Return the most entries of L that a solve from one node visits."""
        return etree.longest_path(self.parent, self.counts, np.zeros(len(self.order) + 1, np.int64))


class Fill(NamedTuple):
    """The entries of L below its diagonal, as compressed columns."""

    position: Indices  # the inverse of the tree's order
    starts: Offsets
    rows: Indices


def list_fill(pattern: Pattern, tree: EliminationTree) -> Fill:
    n = pattern.n
    fill = Fill(np.empty(n, np.int32), np.empty(n + 1, np.int64), np.empty(tree.nnz - n, np.int32))
    etree.list_columns(*pattern, *tree[:3], fill.position, np.empty(n, np.int32), *fill[1:])
    return fill


def cheapest(*trees: EliminationTree) -> EliminationTree:
    """Return the first tree with the fewest flops."""
    return min(trees, key=lambda tree: tree.flops)


def elimination_tree(pattern: Pattern, order: Indices, method: str = "given") -> EliminationTree:
    """Return the tree of a permutation, rearranged into a postorder with the same fill."""
    order, n = np.require(order, np.int32, ["C", "W"]), pattern.n
    position, starts, middles, parent, first, second, counts = np.empty((7, n + 1), np.int32)
    graph = etree.Permuted(starts, middles, np.empty_like(pattern.indices))
    etree.lay_out(pattern.indptr, order, position, starts)
    threads.over_ranges(etree.permute, n, *pattern, order, position, graph, work=len(graph.lists))
    etree.find_parents(graph, first, parent[:n])
    sequence, new_parent = _postorder(parent[:n])
    etree.count_columns(graph, parent[:n], sequence, first, second, counts)
    return EliminationTree(order.take(sequence), new_parent, counts.take(sequence), method)


def postordered(order: Indices, parent: Indices, counts: Indices, method: str) -> EliminationTree:
    """Return a tree whose columns come after their children, rearranged into a postorder."""
    sequence, new_parent = _postorder(parent)
    return EliminationTree(order.take(sequence), new_parent, counts.take(sequence), method)


def _postorder(parent: Indices) -> tuple[Indices, Indices]:
    """Return the columns in postorder, and their parents' places in it."""
    new_parent, sequence, rank = (np.empty_like(parent) for _ in range(3))
    etree.postorder(parent, new_parent, sequence, rank)
    return sequence, new_parent

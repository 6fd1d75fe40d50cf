"""The elimination tree: what an order costs, known before any arithmetic."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm import threads
from sparseggm.kernels.ordering import etree
from sparseggm.kernels.support.arrays import Indices, Offsets
from sparseggm.structure.pattern import Pattern, entries_of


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


class _Columns(NamedTuple):
    """A forest whose columns come after their children, with their ranks in a postorder."""

    rank: Indices
    nodes: Indices
    parent: Indices
    counts: Indices


def elimination_tree(
    pattern: Pattern, order: Indices, method: str = "given", parts: Sequence[slice] = ()
) -> EliminationTree:
    """Return the tree of a permutation, rearranged into a postorder with the same fill.

    Threads share any `parts`: ranges of the order whose other neighbours are later and in no part.
    """
    order = np.require(order, np.int32, ["C", "W"])
    if len(parts) > 1:
        return _by_parts(pattern, order, method, parts)
    return _rearranged(_columns(pattern, order, np.empty_like(order), pattern.n), method)


def postordered(order: Indices, parent: Indices, counts: Indices, method: str) -> EliminationTree:
    """Return a tree whose columns come after their children, rearranged into a postorder."""
    rank = _postorder(parent, np.ones_like(parent))
    return _rearranged(_Columns(rank, order, parent, counts), method)


def _columns(pattern: Pattern, nodes: Indices, position: Indices, rows: int) -> _Columns:
    """Eliminate some nodes. Their other neighbours have later positions already, under `rows`."""
    n = len(nodes)
    starts, middles, parent, sequence, first, second, counts = np.empty((7, rows + 1), np.int32)
    etree.lay_out(pattern.indptr, nodes, position, starts)
    graph = etree.Permuted(starts, middles, np.empty(starts[n], np.int32))
    threads.over_ranges(etree.permute, n, *pattern, nodes, position, graph, work=len(graph.lists))
    etree.find_parents(graph, first, parent[:n])
    rank = _postorder(parent[:n], np.ones(n, np.int32))
    etree.count_columns(graph, parent, rank, sequence, first, second, counts)
    return _Columns(rank, nodes, parent[:n].copy(), counts[:n].copy())


def _by_parts(
    pattern: Pattern, order: Indices, method: str, parts: Sequence[slice]
) -> EliminationTree:
    """Find each part's forest, then the separators' tree with a leaf for each of those roots."""
    in_top = np.ones(pattern.n, np.bool_)
    for part in parts:
        in_top[part] = False
    top, largest = order[in_top], max(len(order[part]) for part in parts)
    position, tree_of = np.empty((2, pattern.n), np.int32)
    position[top] = largest + np.arange(len(top))

    def forest(part: slice) -> tuple[_Columns, Indices, Indices]:
        columns = _columns(pattern, order[part], position, largest + len(top))
        roots = np.flatnonzero(columns.parent < 0).astype(np.int32)  # their ranks increase too
        sizes = np.diff(columns.rank[roots], prepend=np.int32(-1))
        tree_of[columns.nodes] = columns.nodes[roots].repeat(sizes).take(columns.rank)
        return columns, roots, sizes

    forests, roots, sizes = zip(*threads.each(forest, parts), strict=True)
    names = np.concatenate([*(f.nodes[own] for f, own in zip(forests, roots, strict=True)), top])
    tree_of[top], position[names] = top, np.arange(len(names))
    quotient = _quotient(pattern, top, lambda nodes: position[tree_of[nodes]], len(names))
    numbers = np.arange(len(names), dtype=np.int32)
    _, _, parent, counts = _columns(quotient, numbers, numbers.copy(), len(names))
    rank = _postorder(parent, np.concatenate([*sizes, np.ones_like(top)]))
    out = np.empty_like(order), np.empty_like(order), np.empty_like(order)

    def place(columns: _Columns, roots: Indices, sizes: Indices) -> None:
        shifts = rank[position[columns.nodes[roots]]] - columns.rank[roots]
        etree.rearrange(columns.rank + shifts.repeat(sizes).take(columns.rank), *columns[1:], out)

    threads.each(place, forests, roots, sizes)
    etree.rearrange(rank, names, parent, counts, out)
    return EliminationTree(*out, method)


def _quotient(
    pattern: Pattern, nodes: Indices, label: Callable[[Indices], Indices], n: int
) -> Pattern:
    """Return the graph that the edges at some nodes make among n labels."""
    starts, entries = entries_of(pattern.indptr, nodes)
    ends = label(nodes).repeat(np.diff(starts)), label(pattern.indices[entries])
    arcs = sp.csr_array((np.ones(len(entries), np.bool_), ends), shape=(n, n))
    edges = arcs + arcs.T
    return Pattern(edges.indptr.astype(np.int32), edges.indices.astype(np.int32))


def _postorder(parent: Indices, sizes: Indices) -> Indices:
    """Return each column's rank, if each stands for so many. Overwrites the sizes."""
    rank = np.empty_like(parent)
    etree.postorder(parent, sizes, np.empty_like(parent), rank)
    return rank


def _rearranged(columns: _Columns, method: str) -> EliminationTree:
    out = np.empty_like(columns.rank), np.empty_like(columns.rank), np.empty_like(columns.rank)
    etree.rearrange(*columns, out)
    return EliminationTree(*out, method)

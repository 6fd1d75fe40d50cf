"""Separation in undirected graphs, some of whose nodes may be hidden."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.kernels import separation as kernels
from sparseggm.structure.pattern import Pattern

Ints: TypeAlias = NDArray[np.int32]
Group: TypeAlias = list[int] | Ints  # lists are quicker for a few nodes


class Workspace(NamedTuple):
    marks: NDArray[np.uint8]
    work: Ints
    state: NDArray[np.int64]


class Search(ABC):
    """The queries that undirected and directed graphs share; see `kernels.separation`.

    Each query borrows a workspace, so threads never share one and none is set up twice.
    """

    def __init__(self, indptr: Ints, indices: Ints, size: int, n: int) -> None:
        self.indptr, self.indices = indptr, indices
        self.size, self.n = size, n  # all nodes, and those that are not hidden
        self._spare: list[Workspace] = []

    def is_separated(self, a: Group, b: Group, given: Group) -> bool:
        """Say whether `given` blocks every path between a and b."""
        space = self._borrow()
        separated = self._run(space, a, b, given, [], kernels.ANY_WALK)
        self._spare.append(space)
        return separated

    def path(self, a: Group, b: Group, given: Group) -> list[int] | None:
        """Return a shortest path from a to b that `given` does not block, or None."""
        space = self._borrow()
        path = None
        if not self._run(space, a, b, given, self._open_colliders(given), self.n):
            rows = _walk_back(space, 0)[::-1] + _walk_back(space, 1)
            path = [v for row in rows if (v := row % self.size) < self.n]
        self._spare.append(space)
        return path

    @abstractmethod
    def separator(self, a: Group, b: Group) -> Ints | None:
        """Return nodes that separate a from b, none of them needless, or None if none do."""

    @abstractmethod
    def blanket(self, nodes: Group) -> Ints:
        """Return the other nodes that shield `nodes` from all the rest."""

    def _open_colliders(self, given: Group) -> Group:
        return []

    def _borrow(self) -> Workspace:
        try:
            return self._spare.pop()
        except IndexError:  # pages that no query touches are never mapped
            work = np.empty((4, len(self.indptr)), np.int32)
            return Workspace(np.zeros(self.size, np.uint8), work, np.empty((2, 4), np.int64))

    def _run(
        self, space: Workspace, a: Group, b: Group, given: Group, opened: Group, visible: int
    ) -> bool:
        if type(a) is type(b) is type(given) is type(opened) is list:
            nodes = np.array(a + b + given + opened, np.int32)
        else:
            nodes = joined(a, b, given, opened)
        a_stop = len(a)
        b_stop = a_stop + len(b)
        given_stop = b_stop + len(given)
        marks, work, state = space
        found = kernels.search(
            self.indptr,
            self.indices,
            marks,
            work,
            state,
            nodes,
            a_stop,
            b_stop,
            given_stop,
            visible,
        )
        if found == kernels.OVERLAP:
            raise ValueError("The sets overlap.")
        return found == kernels.SEPARATED

    def _entries(self, rows: Group, *, closed: bool = False) -> Ints:
        """Return the distinct entries of `rows`, and if `closed` all that they lead to."""
        space = self._borrow()
        out, rows = space.work[0], np.array(rows, np.int32)
        count = kernels.gather(self.indptr, self.indices, space.marks, rows, closed, out)
        entries = out[:count].copy()
        self._spare.append(space)
        return entries


class UndirectedSearch(Search):
    """Separation among the first `n` nodes of `pattern` (all, by default).

    The other nodes are hidden, and no two of them are adjacent. Each stands for a clique on its
    neighbours, and every answer is that of the graph with those cliques filled in.

    >>> chain = UndirectedSearch(Pattern(np.int32([0, 1, 3, 4]), np.int32([1, 0, 2, 1])))
    >>> chain.path([0], [2], []), chain.marginal(np.array([0, 2])).path([0], [1], [])
    ([0, 1, 2], [0, 1])
    """

    def __init__(self, pattern: Pattern, n: int | None = None) -> None:
        super().__init__(pattern.indptr, pattern.indices, pattern.n, pattern.n if n is None else n)

    def marginal(self, keep: NDArray[np.integer]) -> UndirectedSearch:
        """Return the search among `keep`, numbered in that order, in linear time and memory.

        Each connected piece of the rest becomes one hidden node.
        """
        merged, pieces = self._components(keep)
        merged += len(keep)
        merged[keep] = np.arange(len(keep))
        edges = self._adjacency()[keep].tocoo()
        return _from_edges(edges.row, merged[edges.col], len(keep) + pieces, len(keep))

    def coupled(self, H: Any) -> UndirectedSearch:
        """Return the search in which the nonzeros of each row of H (k × n) form a clique."""
        rows, columns = H.nonzero()
        edges = self._adjacency().tocoo()
        tails, heads = joined(edges.row, self.size + rows), joined(edges.col, columns)
        return _from_edges(tails, heads, self.size + H.shape[0], self.n)

    def components(self, given: Group) -> Ints:
        """Number the pieces that `given` leaves by their first nodes; `given` gets -1."""
        return self._components(given)[0][: self.n]

    def blanket(self, nodes: Group) -> Ints:
        near = self._entries(nodes)
        if self.n < self.size:
            near = self._entries(joined(nodes, near[near >= self.n]))
            near = near[near < self.n]
        return without(near, nodes)

    def separator(self, a: Group, b: Group) -> Ints | None:
        """Return a smallest separator, the one nearest to a.

        By Menger's theorem it is a minimum cut, once each node is split into an entrance v and an
        exit size + v, joined by an arc of capacity 1.
        """
        if self.is_separated(a, b, []):
            return np.empty(0, np.int32)
        if len(without(self.blanket(a), b)) < len(self.blanket(a)):
            return None
        from scipy.sparse import csgraph

        size, unlimited = self.size, self.n + 1
        source, sink = 2 * size, 2 * size + 1
        a, b = np.unique(a), np.unique(b)
        edges, nodes = self._adjacency().tocoo(), np.arange(size)
        tails = joined(nodes, size + edges.row, np.full(len(a), source), b)
        heads = joined(size + nodes, edges.col, size + a, np.full(len(b), sink))
        capacity = np.full(len(tails), unlimited, np.int32)
        capacity[: self.n] = 1
        network = sparse.csr_array((capacity, (tails, heads)), shape=(sink + 1, sink + 1))
        residual = network - csgraph.maximum_flow(network, source, sink).flow
        reached = np.zeros(sink + 1, bool)
        reached[csgraph.breadth_first_order(residual, source, return_predecessors=False)] = True
        return np.flatnonzero(reached[:size] & ~reached[size:source]).astype(np.int32)

    def _components(self, removed: Any) -> tuple[Ints, int]:
        component = np.zeros(self.size, np.int32)
        component[removed] = -1
        return component, kernels.number_components(self.indptr, self.indices, component)

    def _adjacency(self) -> sparse.csr_array:
        ones = np.ones(len(self.indices), bool)
        return sparse.csr_array((ones, self.indices, self.indptr), shape=(self.size, self.size))


def joined(*groups: Any) -> Ints:
    """Concatenate lists and arrays of nodes."""
    return np.concatenate(groups, dtype=np.int32, casting="unsafe")


def without(nodes: Ints, others: Group) -> Ints:
    """Return the nodes that are not among `others`."""
    return nodes[nodes != others[0] if len(others) == 1 else ~np.isin(nodes, others)]


def _from_edges(tails: Any, heads: Any, size: int, n: int) -> UndirectedSearch:
    both_ways = joined(tails, heads), joined(heads, tails)
    graph = sparse.csr_array((np.ones(2 * len(tails), bool), both_ways), shape=(size, size))
    return UndirectedSearch(Pattern(joined(graph.indptr), joined(graph.indices)), n)


def _walk_back(space: Workspace, side: int) -> list[int]:
    """Return a side's rows from where it met the other back to where it began."""
    rows, before = [space.state.item(side, kernels.MET)], space.work[2 + side]
    while (row := before.item(rows[-1])) >= 0:
        rows.append(row)
    return rows

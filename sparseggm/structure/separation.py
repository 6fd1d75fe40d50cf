"""Separation in undirected graphs, some of whose nodes may be hidden."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.kernels.graphs.separation import (
    ANY_WALK,
    MET,
    OVERLAP,
    SEPARATED,
    gather,
    number_components,
    search,
)
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern, entries_of

Group: TypeAlias = list[int] | NDArray[np.integer]  # lists are quicker for a few nodes


# The marks, work and state of `kernels.search`; a plain tuple, because those unpack fastest.
Workspace: TypeAlias = tuple[NDArray[np.uint8], Indices, NDArray[np.int64]]
Reader: TypeAlias = Callable[[bool, Indices, NDArray[np.int64]], object]

# Nodes this close are cheap to join by more paths, and this many often settle their separator.
SHORT_PATH, MOST_PATHS = 32, 16
# A separator is otherwise sought within this many double steps of a path, then this many more, ...
SURROUNDINGS = (2, 6)
# ... while that is at most one part in this many of the graph.
SMALL_PART = 8
# Python reads this many rows before a kernel would have started.
FEW_ROWS = 16
# Comparing this many pairs is quicker than setting up `np.isin`.
FEW_PAIRS = 4096


class Search(ABC):
    """The queries that undirected and directed graphs share; see `kernels.separation`.

    Each query borrows a workspace, so threads never share one and none is set up twice.
    """

    def __init__(self, indptr: Indices, indices: Indices, size: int, n: int) -> None:
        self.indptr, self.indices = indptr, indices
        self.size, self.n = size, n  # all nodes, and those that are not hidden
        self._views = indptr.data, indices.data  # memoryviews are quicker to slice than arrays
        self._spare: list[Workspace] = []

    def is_separated(self, a: Group, b: Group, given: Group) -> bool:
        """Say whether `given` blocks every path between a and b."""
        return self._run(a, b, given, [], ANY_WALK, None)

    def path(self, a: Group, b: Group, given: Group) -> list[int] | None:
        """Return a shortest path from a to b that `given` does not block, or None."""
        rows = self._run(a, b, given, self._open_colliders(given), self.n, _walk)
        return None if rows is None else [v for row in rows if (v := row % self.size) < self.n]

    @abstractmethod
    def separator(self, a: Group, b: Group) -> Indices | None:
        """Return a smallest set that separates a from b, or None if none does."""

    def separator_avoiding(self, a: Group, b: Group, excluded: Group) -> Indices | None:
        """Return a smallest separator of those that hold no excluded node."""
        if not len(excluded):
            return self.separator(a, b)
        allowed = np.ones(self.n, bool)
        allowed[excluded] = False
        allowed[joined(a, b)] = True
        keep = joined(np.flatnonzero(allowed))
        cut = self.marginal(keep).separator(keep.searchsorted(a), keep.searchsorted(b))
        return None if cut is None else keep[cut]

    @abstractmethod
    def marginal(self, keep: NDArray[np.integer]) -> Search:
        """Return the search among `keep`, numbered in that order, with the other nodes hidden."""

    @abstractmethod
    def components(self, given: Group) -> Indices:
        """Number the pieces that `given` leaves by their first nodes; `given` gets -1."""

    @abstractmethod
    def blanket(self, nodes: Group) -> set[int]:
        """Return the other nodes that shield `nodes` from all the rest."""

    def _open_colliders(self, given: Group) -> Group:
        return []

    def _borrow(self) -> Workspace:
        try:
            return self._spare.pop()
        except IndexError:  # pages that no query touches are never mapped
            work = np.empty((4, len(self.indptr)), np.int32)
            return np.zeros(self.size, np.uint8), work, np.empty((2, 4), np.int64)

    def _run(
        self, a: Group, b: Group, given: Group, opened: Group, visible: int, read: Reader | None
    ) -> Any:
        """Search, and return whether a and b are separated, or `read(that, work, state)`."""
        if type(a) is type(b) is type(given) is type(opened) is list:
            nodes = np.array([*a, *b, *given, *opened], np.int32)
        else:
            nodes = joined(a, b, given, opened)
        i = len(a)
        j = i + len(b)
        marks, work, state = space = self._borrow()
        found = search(
            self.indptr, self.indices, marks, work, state, nodes, i, j, j + len(given), visible
        )
        if found == OVERLAP:
            raise ValueError("The sets overlap.")
        result = found == SEPARATED if read is None else read(found == SEPARATED, work, state)
        self._spare.append(space)
        return result

    def _neighbours(self, rows: Group) -> set[int]:
        """Return the entries of `rows`."""
        if len(rows) > FEW_ROWS:
            return set(self._entries(rows).tolist())
        indptr, indices = self._views
        found: set[int] = set()
        for row in rows:
            found.update(indices[indptr[row] : indptr[row + 1]])
        return found

    def _entries(self, rows: Group, *, closed: bool = False) -> Indices:
        """Return the distinct entries of `rows`, and if `closed` all that they lead to."""
        marks, work, _ = space = self._borrow()
        count = gather(self.indptr, self.indices, marks, np.array(rows, np.int32), closed, work[0])
        entries = work[0, :count].copy()
        self._spare.append(space)
        return entries


class UndirectedSearch(Search):
    """Separation among the first `n` nodes of `pattern` (all, by default).

    The other nodes are hidden. Each connected piece of them stands for a clique on its neighbours,
    and every answer is that of the graph with those cliques filled in. Neighbourhoods need each
    piece to be one node, as it is after `marginal`.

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
        return from_edges(edges.row, merged[edges.col], len(keep) + pieces, len(keep))

    def subgraph(self, region: Indices) -> UndirectedSearch:
        """Return the search on these ascending nodes alone, numbered in that order."""
        rows, columns = self._edges_within(region)
        starts = rows.searchsorted(np.arange(len(region) + 1))
        pattern = Pattern(joined(starts), joined(columns))
        return UndirectedSearch(pattern, int(region.searchsorted(self.n)))

    def closed_neighbourhoods(self) -> sparse.csr_array:
        """Return the boolean n × n adjacency matrix, with the cliques and the diagonal."""
        rows = self._adjacency()[: self.n]
        hidden = rows[:, self.n :]
        return rows[:, : self.n] + hidden @ hidden.T + sparse.eye_array(self.n, dtype=bool)

    def coupled(self, H: NDArray[np.float64] | sparse.csr_array) -> UndirectedSearch:
        """Return the search in which the nonzeros of each row of H (k × n) form a clique."""
        rows, columns = H.nonzero()
        edges = self._adjacency().tocoo()
        tails, heads = joined(edges.row, self.size + rows), joined(edges.col, columns)
        return from_edges(tails, heads, self.size + H.shape[0], self.n)

    def components(self, given: Group) -> Indices:
        return self._components(given)[0][: self.n]

    def blanket(self, nodes: Group) -> set[int]:
        near = self._neighbours(nodes)
        if self.n < self.size:
            hidden = [v for v in near if v >= self.n]
            near = near.union(self._neighbours(hidden)).difference(hidden)
        return near.difference(listed(nodes))

    def separator(self, a: Group, b: Group) -> Indices | None:
        """Return a smallest separator.

        A part of the graph needs no larger one than the whole does. So try the surroundings of one
        path first: if their smallest separator holds in the whole graph, it is the answer.
        """
        path = self.path(a, b, [])
        if path is None:
            return np.empty(0, np.int32)
        if len(path) == 2:
            return None
        if len(path) <= SHORT_PATH and (ends := self._ends_of_paths(a, b, path)) is not None:
            return ends
        region = joined(a, b, path)
        for steps in SURROUNDINGS:
            for _ in range(steps):  # two steps lead back to every node that has a neighbour
                region = self._entries(self._entries(region))
            if SMALL_PART * len(region) > self.size:
                break
            cut = self._cut(np.unique(joined(a, b, region, self._entries(region))), a, b)
            if self.is_separated(a, b, cut):
                return cut
        return self._cut(np.arange(self.size, dtype=np.int32), a, b)

    def _ends_of_paths(self, a: Group, b: Group, path: list[int] | None) -> Indices | None:
        """Follow disjoint paths, and return their nodes next to a, or to b, if those separate.

        A separator needs a node from each path, so none is smaller.
        """
        paths: list[list[int]] = []
        while path is not None and len(paths) < MOST_PATHS:
            paths.append(path[1:-1])
            path = self.path(a, b, [v for inner in paths for v in inner])
        for end in (0, -1):
            if self.is_separated(a, b, ends := [inner[end] for inner in paths]):
                return np.array(sorted(ends), np.int32)
        return None

    def _cut(self, region: Indices, a: Group, b: Group) -> Indices:
        """Return a smallest separator in the subgraph on the ascending nodes `region`.

        By Menger's theorem it is a minimum cut, once each node is split into an entrance v and an
        exit size + v, joined by an arc of capacity 1.
        """
        from scipy.sparse import csgraph

        size, unlimited = len(region), self.n + 1
        source, sink = 2 * size, 2 * size + 1
        a, b = region.searchsorted(np.unique(a)), region.searchsorted(np.unique(b))
        (rows, columns), nodes = self._edges_within(region), np.arange(size)
        tails = joined(nodes, size + rows, np.full(len(a), source), b)
        heads = joined(size + nodes, columns, size + a, np.full(len(b), sink))
        capacity = np.full(len(tails), unlimited, np.int32)
        capacity[: region.searchsorted(self.n)] = 1
        network = sparse.csr_array((capacity, (tails, heads)), shape=(sink + 1, sink + 1))
        residual = network - csgraph.maximum_flow(network, source, sink).flow
        reached = np.zeros(sink + 1, bool)
        reached[csgraph.breadth_first_order(residual, source, return_predecessors=False)] = True
        return region[reached[:size] & ~reached[size:source]]

    def _edges_within(self, region: Indices) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Return the ends of the edges among ascending nodes, as positions in `region`."""
        if len(region) == self.size:
            return self._adjacency().tocoo().coords
        starts, entries = entries_of(self.indptr, region)
        rows = np.arange(len(region), dtype=np.int32).repeat(np.diff(starts))
        heads = self.indices[entries]
        columns = region.searchsorted(heads).clip(max=len(region) - 1)
        inside = region[columns] == heads
        return rows[inside], columns[inside]

    def _components(self, removed: Group) -> tuple[Indices, int]:
        component = np.zeros(self.size, np.int32)
        component[removed] = -1
        return component, number_components(self.indptr, self.indices, component)

    def _adjacency(self) -> sparse.csr_array:
        ones = np.ones(len(self.indices), bool)
        return sparse.csr_array((ones, self.indices, self.indptr), shape=(self.size, self.size))


def joined(*groups: Group) -> Indices:
    """Concatenate lists and arrays of nodes."""
    return np.concatenate(groups, dtype=np.int32, casting="unsafe")


def listed(nodes: Group) -> list[int]:
    """Return the nodes as Python's own integers."""
    return nodes if isinstance(nodes, list) else nodes.tolist()


def among(nodes: Indices, others: Group) -> NDArray[np.bool_]:
    """Mark the nodes that are among `others`."""
    if len(others) == 1:
        return nodes == others[0]
    if len(nodes) * len(others) <= FEW_PAIRS:
        return np.equal.outer(nodes, others).any(axis=1)  # type: ignore[return-value]
    return np.isin(nodes, others)


def without(nodes: Indices, others: Group) -> Indices:
    """Return the nodes that are not among `others`."""
    return nodes[~among(nodes, others)]


def lists(rows: Group, entries: Group, size: int) -> tuple[Indices, Indices]:
    """Return (indptr, indices) with each row's distinct entries, ascending."""
    matrix = sparse.csr_array((np.ones(len(rows), bool), (rows, entries)), shape=(size, size))
    return joined(matrix.indptr), joined(matrix.indices)


def from_edges(tails: Group, heads: Group, size: int, n: int) -> UndirectedSearch:
    """Return the search on `size` nodes with these edges, of which the first `n` are not hidden."""
    return UndirectedSearch(Pattern(*lists(joined(tails, heads), joined(heads, tails), size)), n)


def _walk(separated: bool, work: Indices, state: NDArray[np.int64]) -> list[int] | None:
    """Return the rows of the walk, by following each side back from where they met."""
    if separated:
        return None
    rows: list[int] = []
    for side in (0, 1):
        rows.reverse()
        row = state.item(side, MET)
        while row >= 0:
            rows.append(row)
            row = work.item(2 + side, row)
    return rows

"""D-separation in directed acyclic graphs, some of whose nodes may be hidden or always given."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices
from sparseggm.lazy import cached_property
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.separation import (
    Group,
    Search,
    UndirectedSearch,
    from_edges,
    joined,
    listed,
    lists,
    without,
)

# A search starts sooner from a list of this many nodes than from an array.
SHORT_LIST = 64
NONE = np.empty(0, np.int32)


class DirectedSearch(Search):
    """D-separation in the DAG with these lists of parents and of children, as (indptr, indices)."""

    def __init__(self, parents: tuple[Indices, Indices], children: tuple[Indices, Indices]) -> None:
        n = len(parents[0]) - 1
        indptr = joined(parents[0], parents[0][-1] + children[0][1:])
        super().__init__(indptr, joined(parents[1], children[1]), n, n)
        self.selected: list[int] = []  # hidden nodes that are always given

    @classmethod
    def from_arcs(cls, tails: Group, heads: Group, size: int) -> Self:
        return cls(lists(heads, tails, size), lists(tails, heads, size))

    def arcs(self) -> tuple[Indices, Indices]:
        """Return the tails and the heads."""
        heads = Pattern(self.indptr[: self.size + 1], self.indices).entry_rows()
        return self.indices[: len(heads)], heads

    def ancestors(self, nodes: Group) -> Indices:
        """Return these nodes and their ancestors, ascending."""
        return np.unique(joined(nodes, self._entries(nodes, closed=True)))

    def descendants(self, nodes: Group) -> Indices:
        """Return these nodes and their descendants, ascending."""
        tails, heads = self.arcs()
        return DirectedSearch.from_arcs(heads, tails, self.size).ancestors(nodes)

    def blanket(self, nodes: Group) -> set[int]:
        """Return the parents, the children and the children's other parents."""
        nodes = listed(nodes)
        children = self._neighbours([v + self.n for v in nodes])
        return (children | self._neighbours([*nodes, *children])).difference(nodes)

    def components(self, given: Group) -> Indices:
        return self.moral.components(given)

    def separator(self, a: Group, b: Group) -> Indices | None:
        """Return a smallest separator.

        Tian, Paz and Pearl (1998): it is one in the moral graph of a, b and their ancestors.
        """
        if self.is_separated(a, b, []):
            return NONE
        region = self._ancestral_region(joined(a, b))
        ends = (region.searchsorted(group).tolist() for group in (a, b))
        cut = self._families.subgraph(region).separator(*ends)
        return None if cut is None else region[cut]

    def marginal(self, keep: NDArray[np.integer], selected: Group = NONE) -> LatentSearch:
        """Return the search among `keep`, given the `selected` nodes, which are not among them."""
        place = np.empty(self.size, np.int32)
        place[joined(keep, np.delete(np.arange(self.size), keep))] = np.arange(self.size)
        tails, heads = self.arcs()
        search = LatentSearch.from_arcs(place[tails], place[heads], self.size)
        search.n, search.selected = len(keep), place[joined(self.selected, selected)].tolist()
        return search

    @cached_property
    def _families(self) -> UndirectedSearch:
        """The moral graph, in linear size: the hidden node size + v joins v and its parents."""
        (tails, heads), nodes = self.arcs(), np.arange(self.size)
        families = self.size + joined(heads, nodes)
        return from_edges(families, joined(tails, nodes), 2 * self.size, self.n)

    def _ancestral_region(self, nodes: Group) -> Indices:
        """Return the part of `_families` that the law of these nodes depends on."""
        ancestors = self.ancestors(joined(nodes, self.selected))
        return joined(without(ancestors, self.selected), self.size + ancestors)

    @cached_property
    def moral(self) -> UndirectedSearch:
        """The graph of the precision matrix of the nodes that are not hidden."""
        visible = np.arange(self.n)
        return self._families.subgraph(self._ancestral_region(visible)).marginal(visible)

    def _open_colliders(self, given: Group) -> Group:
        # Else the walk would go down from a collider to its given descendant and come back up.
        if not len(given):
            return []
        ancestors = self._entries(given, closed=True)
        return ancestors.tolist() if len(ancestors) < SHORT_LIST else ancestors


class LatentSearch(DirectedSearch):
    """D-separation among the first `n` nodes of a DAG. Paths leave out the others."""

    def is_separated(self, a: Group, b: Group, given: Group) -> bool:
        return super().is_separated(a, b, joined(given, self.selected))

    def path(self, a: Group, b: Group, given: Group) -> list[int] | None:
        return super().path(a, b, joined(given, self.selected))

    def blanket(self, nodes: Group) -> set[int]:
        return self.moral.blanket(nodes)

"""D-separation in directed acyclic graphs."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.graphs.separation import TAIL
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.separation import Group, Search, among, joined, listed, without

# A search starts sooner from a list of this many nodes than from an array.
SHORT_LIST = 64


class DirectedSearch(Search):
    """D-separation in the DAG with these lists of parents and of children, as (indptr, indices).

    Every query takes time linear in the part of the graph that it touches.
    """

    def __init__(self, parents: tuple[Indices, Indices], children: tuple[Indices, Indices]) -> None:
        n = len(parents[0]) - 1
        indptr = joined(parents[0], parents[0][-1] + children[0][1:])
        super().__init__(indptr, joined(parents[1], children[1]), n, n)

    def blanket(self, nodes: Group) -> set[int]:
        """Return the parents, the children and the children's other parents."""
        nodes = listed(nodes)
        children = self._neighbours([v + self.n for v in nodes])
        return (children | self._neighbours([*nodes, *children])).difference(nodes)

    def separator(self, a: Group, b: Group) -> Indices | None:
        """Return a separator from which no node can be dropped.

        Tian, Paz and Pearl (1998): only the moral graph of the ancestors of a and b matters. There,
        take a's neighbours, and keep those that b reaches without passing another.
        """
        if self.is_separated(a, b, []):
            return np.empty(0, np.int32)
        ancestral = joined(a, b, self._entries(joined(a, b), closed=True))
        children = self._entries(np.add(a, self.n))
        children = children[among(children, ancestral)]
        near = without(joined(children, self._entries(joined(a, children))), a)
        if among(near, b).any():
            return None
        rows = self._run(b, [], near, ancestral, self.n, _rows_reached)
        reached = self._entries(rows)
        return reached[among(reached, near)]

    def _open_colliders(self, given: Group) -> Group:
        # Else the walk would go down from a collider to its given descendant and come back up.
        if not len(given):
            return []
        ancestors = self._entries(given, closed=True)
        return ancestors.tolist() if len(ancestors) < SHORT_LIST else ancestors


def _rows_reached(_: bool, work: Indices, state: NDArray[np.int64]) -> Indices:
    return work[0, : state[0, TAIL]].copy()

"""Independence queries in the user's labels, answered from the graph alone.

Labels come back typed as Any: they are of the user's own class, and a Hashable cannot be sorted.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sparseggm.labels import Labels, Node, Nodes
from sparseggm.labels.base import FEW
from sparseggm.linalg.arrays import Indices

if TYPE_CHECKING:
    from sparseggm.structure.separation import Search, UndirectedSearch

T = TypeVar("T")


class GraphQueries:
    """Gives the structural queries to any class that has `_nodes` and a `_search`."""

    _nodes: Labels

    if TYPE_CHECKING:

        @property
        def _search(self) -> Search: ...

    def is_separated(self, a: Nodes, b: Nodes, *, given: Nodes = ()) -> bool:
        """Say whether `given` blocks every path between a and b (in a DAG: d-separates them).

        Parameters
        ----------
        a, b : label or collection of labels
            Two sets of nodes that do not overlap.
        given : label or collection of labels, optional
            The known nodes, which are in neither.

        Returns
        -------
        bool
            True proves that a and b are independent given those nodes. False does not prove that
            they are dependent, since the effects of several paths can cancel.

        References
        ----------
        .. [1] S. L. Lauritzen, Graphical Models, Oxford University Press, 1996.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], nodes=["a", "b", "c"])
        >>> chain.is_separated("a", "c"), chain.is_separated("a", "c", given="b")
        (False, True)
        """
        return self._ask(self._search.is_separated, a, b, given)

    def find_path(self, a: Nodes, b: Nodes, *, given: Nodes = ()) -> list[Any] | None:
        """Return a shortest path from a to b that `given` does not block, or None if separated.

        In a DAG it is an active trail, which may follow arcs in either direction.

        Parameters
        ----------
        a, b : label or collection of labels
            Two sets of nodes that do not overlap.
        given : label or collection of labels, optional
            The known nodes, which are in neither.

        Returns
        -------
        list or None
            The labels along it, from a node of a to a node of b.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], nodes=["a", "b", "c"])
        >>> chain.find_path("a", "c")
        ['a', 'b', 'c']
        """
        path = self._ask(self._search.path, a, b, given)
        return None if path is None else self._labels(path)

    def find_separator(self, a: Nodes, b: Nodes) -> set[Any] | None:
        """Return a set that separates a from b, or None where none does.

        Parameters
        ----------
        a, b : label or collection of labels
            Two sets of nodes that do not overlap.

        Returns
        -------
        set or None
            In an undirected model no smaller set exists. In a DAG no node can be dropped from it.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], nodes=["a", "b", "c"])
        >>> chain.find_separator("a", "c"), chain.find_separator("a", "b")
        ({'b'}, None)
        """
        separator = self._ask(lambda a, b, _: self._search.separator(a, b), a, b, ())
        return None if separator is None else set(self._nodes.at(separator))

    def markov_blanket(self, nodes: Nodes) -> set[Any]:
        """Return the nodes that separate `nodes` from all others.

        Parameters
        ----------
        nodes : label or collection of labels
            The nodes to shield.

        Returns
        -------
        set
            Their neighbours; in a DAG, their parents, children and children's other parents.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).markov_blanket(1)
        {0, 2}
        """
        return set(self._labels(self._search.blanket(self._nodes.group(nodes))))

    def _labels(self, indices: Collection[int]) -> list[Node]:
        if len(indices) <= FEW:
            return list(map(self._nodes.label, indices))
        return self._nodes.at(np.fromiter(indices, np.int32, len(indices)))

    def _ask(self, query: Callable[..., T], a: Nodes, b: Nodes, given: Nodes) -> T:
        """Put a query about three disjoint sets of labels to the search."""
        group = self._nodes.group
        first, second, third = group(a), group(b), group(given)
        try:
            return query(first, second, third)
        except ValueError:  # the search notices an overlap at no cost; name it here
            named = {"a": first, "b": second, "given": third}
            for (one, these), (other, those) in combinations(named.items(), 2):
                if len(shared := np.intersect1d(these, those)):
                    raise ValueError(
                        f"Node {self._nodes[int(shared[0])]!r} is in both {one} and {other}. "
                        "The sets must not overlap."
                    ) from None
            raise


class Separation(GraphQueries):
    """The structural queries of an undirected model."""

    if TYPE_CHECKING:

        @property
        def _search(self) -> UndirectedSearch: ...

    def components(self, *, given: Nodes = ()) -> Indices:
        """Number the pieces that `given` cuts the graph into.

        Parameters
        ----------
        given : label or collection of labels, optional
            The nodes to take out.

        Returns
        -------
        numpy.ndarray
            An integer for each node, and -1 for `given`. Two other nodes are separated exactly when
            their numbers differ.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).components(given=1).tolist()
        [0, -1, 1]
        """
        return self._search.components(self._nodes.group(given))

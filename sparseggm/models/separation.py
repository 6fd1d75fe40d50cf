"""Independence queries in the user's labels, answered from the graph alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.labels import Labels, Node, Nodes
from sparseggm.labels.arrays import complement
from sparseggm.labels.base import FEW
from sparseggm.labels.values import UserLabel
from sparseggm.linalg.arrays import Indices

if TYPE_CHECKING:
    import pandas as pd

    from sparseggm.structure.separation import Search

T = TypeVar("T")
NAMES = ("a", "b", "given")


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

    def find_path(self, a: Nodes, b: Nodes, *, given: Nodes = ()) -> list[UserLabel] | None:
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

    def find_separator(self, a: Nodes, b: Nodes, *, exclude: Nodes = ()) -> set[UserLabel] | None:
        """Return a smallest set that separates a from b, or None where none does.

        Parameters
        ----------
        a, b : label or collection of labels
            Two sets of nodes that do not overlap.
        exclude : label or collection of labels, optional
            Nodes that the set must not hold, such as those that cannot be observed.

        Returns
        -------
        set or None
            An empty set says that a and b are separated as they are.

        References
        ----------
        .. [1] J. Tian, A. Paz and J. Pearl, "Finding minimal d-separators", UCLA technical report
           R-254, 1998.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.chain(4)
        >>> chain.find_separator(0, 3, exclude=1), chain.find_separator(0, 1)
        ({2}, None)
        """
        return self._smallest(self._search.separator_avoiding, a, b, exclude)

    def independences(
        self, *, exclude: Nodes = ()
    ) -> Iterator[tuple[UserLabel, UserLabel, set[UserLabel]]]:
        """List, one at a time, an independence for each pair of nodes that some set separates.

        Parameters
        ----------
        exclude : label or collection of labels, optional
            Unobserved nodes, which appear in no pair and in no separator.

        Returns
        -------
        iterator of tuple
            Each is (a, b, a smallest separator), with the pairs in the order of the nodes.

        Examples
        --------
        >>> import sparseggm as sg
        >>> list(sg.chain(4).independences(exclude=1))
        [(0, 3, {2})]
        """
        keep = self._observed(exclude)
        nodes = self._nodes.take(keep)
        return ((nodes[a], nodes[b], set(nodes.at(s))) for a, b, s in self._separators(keep))

    def check_independences(self, data: ArrayLike, *, exclude: Nodes = ()) -> pd.DataFrame:
        """Test each of the `independences` against data, by the t-test of a partial correlation.

        The tests are exact for independent samples of a Gaussian, if the graph was not chosen from
        those same samples.

        Parameters
        ----------
        data : array_like, DataFrame or DataArray
            A row for each sample. Named columns are matched to the nodes, and any others ignored.
            Columns with no names follow `nodes`, with or without those that are excluded.
        exclude : label or collection of labels, optional
            Unobserved nodes, which need no column.

        Returns
        -------
        pandas.DataFrame
            A row for each test: `a`, `b`, `given`, `correlation`, `p_value` and `adjusted_p_value`.
            The last is Holm's [1]_: if the graph is right, the chance that any is under α is at
            most α.

        Raises
        ------
        ValueError
            If a node has no column, a column is incomplete, constant or text, the columns of one
            test are collinear, or samples are too few.

        References
        ----------
        .. [1] S. Holm, "A simple sequentially rejective multiple test procedure", Scandinavian
           Journal of Statistics 6, 1979.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.chain(3, diagonal=1)
        >>> tests = chain.check_independences(chain.sample(500, rng=0))
        >>> tests[["a", "b", "given"]].values.tolist(), bool(tests.p_value[0] > 0.01)
        ([[0, 2, {1}]], True)
        """
        from sparseggm.models.implications import check, observed_columns

        self._check_column_order(data)
        keep = self._observed(exclude)
        samples = observed_columns(data, self._nodes, keep)
        return check(self._separators(keep), samples, self._nodes.take(keep))

    def markov_blanket(self, nodes: Nodes) -> set[UserLabel]:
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

    def _smallest(
        self,
        query: Callable[..., Indices | None],
        a: Nodes,
        b: Nodes,
        exclude: Nodes,
        names: tuple[str, ...] = NAMES,
    ) -> set[UserLabel] | None:
        """Put a query for a set that avoids `exclude`, which may overlap a and b."""
        excluded = self._nodes.group(exclude)
        found = self._ask(lambda a, b, _: query(a, b, excluded), a, b, (), names)
        return None if found is None else set(self._nodes.at(found))

    def _check_column_order(self, data: ArrayLike) -> None:
        """Refuse data whose columns may not follow the nodes. A model's samples always do."""

    def _observed(self, exclude: Nodes) -> Indices:
        return complement(self._nodes.locate(exclude, ordered=False)[0], len(self._nodes))

    def _separators(self, keep: Indices) -> Iterator[tuple[int, int, Indices]]:
        """Yield each pair that the other nodes of `keep` can separate, by places in `keep`."""
        search = self._search if len(keep) == len(self._nodes) else self._search.marginal(keep)
        for a, b in combinations(range(len(keep)), 2):
            if (separator := search.separator([a], [b])) is not None:
                yield a, b, separator

    def _ask(
        self,
        query: Callable[..., T],
        a: Nodes,
        b: Nodes,
        given: Nodes,
        names: tuple[str, ...] = NAMES,
    ) -> T:
        """Put a query about three disjoint sets of labels to the search."""
        group = self._nodes.group
        first, second, third = group(a), group(b), group(given)
        try:
            return query(first, second, third)
        except ValueError:  # the search notices an overlap at no cost; name it here
            named = zip(names, (first, second, third), strict=False)
            for (one, these), (other, those) in combinations(named, 2):
                if len(shared := np.intersect1d(these, those)):
                    raise ValueError(
                        f"Node {self._nodes[int(shared[0])]!r} is in both {one} and {other}. "
                        "The sets must not overlap."
                    ) from None
            raise


class Separation(GraphQueries):
    """The structural queries of an undirected model."""

    def components(self, *, given: Nodes = ()) -> Indices:
        """Number the pieces that `given` cuts the graph into.

        Parameters
        ----------
        given : label or collection of labels, optional
            The nodes to take out.

        Returns
        -------
        numpy.ndarray
            An integer for each node, and -1 for `given`. Nodes with different numbers are
            separated. Those with the same number are not, unless arcs underlie the graph: then the
            pieces are those of its moral graph, and d-separation may also hold within one.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).components(given=1).tolist()
        [0, -1, 1]
        """
        return self._search.components(self._nodes.group(given))


class DirectedQueries(GraphQueries):
    """The structural queries of a DAG."""

    def adjustment_set(
        self, cause: Nodes, effect: Nodes, *, exclude: Nodes = ()
    ) -> set[UserLabel] | None:
        """Return a smallest set to adjust for, so as to estimate a total causal effect.

        In a regression of the effect on the cause and this set, the cause's coefficient is what
        intervening on it would do. Only a directed graph has such sets.

        Parameters
        ----------
        cause, effect : label or collection of labels
            Two sets of nodes that do not overlap.
        exclude : label or collection of labels, optional
            Nodes that the set must not hold, such as those that cannot be observed.

        Returns
        -------
        set or None
            An empty set says that no adjustment is needed, and None that no set is valid.

        References
        ----------
        .. [1] B. van der Zander, M. Liśkiewicz and J. Textor, "Separators and adjustment sets in
           causal graphs", Artificial Intelligence 270, 2019.

        Examples
        --------
        >>> import networkx as nx
        >>> import sparseggm as sg
        >>> graph = sg.IndependenceGraph(nx.DiGraph([("z", "x"), ("z", "y"), ("x", "y")]))
        >>> graph.adjustment_set("x", "y"), graph.adjustment_set("x", "y", exclude="z")
        ({'z'}, None)
        """
        from sparseggm.structure.adjustment import adjustment_set
        from sparseggm.structure.d_separation import DirectedSearch

        if not isinstance(self._search, DirectedSearch):
            raise ValueError("This graph is undirected, so it has no causes. Pass an nx.DiGraph.")
        query = partial(adjustment_set, self._search)
        return self._smallest(query, cause, effect, exclude, ("cause", "effect"))

"""A graph with no numbers, which answers the structural queries."""

from __future__ import annotations

from itertools import repeat

import networkx as nx
from numpy.typing import ArrayLike
from scipy import sparse

from sparseggm.labels import Labels
from sparseggm.labels.values import axes_of
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.acyclic.arcs import Arcs
from sparseggm.linalg.compressed import compressed
from sparseggm.models.graphs import fill_graph, read_adjacency
from sparseggm.models.separation import DirectedQueries, Separation
from sparseggm.structure.d_separation import DirectedSearch
from sparseggm.structure.separation import Search, from_edges


class IndependenceGraph(Lazy, Separation, DirectedQueries):
    """A diagram of independences: an undirected graph, or a DAG, with no numbers.

    It has the separation queries of `GraphicalModel` and `GaussianDAG`.

    Parameters
    ----------
    G : networkx.Graph or networkx.DiGraph
        It is copied. Every edge counts, whatever its attributes.

    Raises
    ------
    ValueError
        If the arcs form a cycle.

    Examples
    --------
    >>> import networkx as nx
    >>> import sparseggm as sg
    >>> graph = sg.IndependenceGraph(nx.DiGraph([("rain", "wet"), ("hose", "wet")]))
    >>> graph.is_separated("rain", "hose"), graph.is_separated("rain", "hose", given="wet")
    (True, False)
    """

    def __init__(self, G: nx.Graph) -> None:
        if not isinstance(G, nx.Graph):
            raise TypeError(
                f"G must be a networkx Graph or DiGraph, not a {type(G).__name__}. For a list of "
                "pairs, pass nx.Graph(edges) or nx.DiGraph(arcs); for a model, its .graph."
            )
        self._directed = G.is_directed()
        if G.is_multigraph():
            G = nx.DiGraph(G) if self._directed else nx.Graph(G)
        self._nodes, links = read_adjacency(G, None)
        if self._directed:
            Arcs(compressed(links), self._nodes.label)  # refuses a cycle
        self._links = links if self._directed else sparse.triu(links, 1, "csr")

    @property
    def nodes(self) -> Labels:
        """The labels, in the order that G had them: a read-only sequence with a quick `index`.

        Examples
        --------
        >>> import networkx as nx
        >>> import sparseggm as sg
        >>> sg.IndependenceGraph(nx.Graph([("b", "a")])).nodes
        ['b', 'a']
        """
        return self._nodes

    @property
    def graph(self) -> nx.Graph:
        """A new networkx Graph or DiGraph, with no attributes.

        Examples
        --------
        >>> import networkx as nx
        >>> import sparseggm as sg
        >>> list(sg.IndependenceGraph(nx.path_graph(3)).graph.edges)
        [(0, 1), (1, 2)]
        """
        G, (tails, heads) = nx.DiGraph() if self._directed else nx.Graph(), self._links.nonzero()
        return fill_graph(G, self._nodes, (), tails, heads, repeat({}, len(tails)))

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        links = "arcs" if self._directed else "edges"
        return f"<IndependenceGraph: {len(self):,} nodes, {self._links.nnz:,} {links}>"

    @once
    def _search(self) -> Search:
        (tails, heads), n = self._links.nonzero(), len(self)
        if self._directed:
            return DirectedSearch.from_arcs(tails, heads, n)
        return from_edges(tails, heads, n, n)

    def _check_column_order(self, data: ArrayLike) -> None:
        """networkx orders nodes as it meets them, which says nothing of an array's columns."""
        nodes, is_named = self._nodes, any(axes_of(data)[1:])
        if not (is_named or nodes.is_numbered) and set(nodes) == set(range(len(nodes))):
            raise ValueError(
                "data is ambiguous: its columns have no names, and the nodes are their numbers in "
                f"another order, {nodes!r}. To go by that order, pass pd.DataFrame(data, "
                'columns=graph.nodes); by number, pd.DataFrame(data).rename_axis(columns="node").'
            )

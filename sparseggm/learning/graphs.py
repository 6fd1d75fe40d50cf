"""The ways to give `fit` a graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from sparseggm.errors import UnknownNodeError
from sparseggm.labels import Labels, Node, as_labels
from sparseggm.labels.arrays import (
    Matrix,
    MatrixLike,
    as_rows,
    model_labels,
    square_in_node_order,
    square_labels,
)
from sparseggm.labels.values import Container, axes_of
from sparseggm.models.dag import GaussianDAG
from sparseggm.models.graphical import GraphicalModel

if TYPE_CHECKING:
    import networkx as nx

GraphLike: TypeAlias = "nx.Graph | Iterable[Iterable[Node]] | MatrixLike | GraphicalModel"


class GivenGraph(NamedTuple):
    """A graph's own nodes, if it names them, and its adjacency matrix."""

    nodes: Labels | None
    adjacency: Matrix
    is_directed: bool = False

    def on(self, nodes: Labels) -> sparse.csr_array:
        """Return a matrix on the data's `nodes`, with a one for each link."""
        n, own = len(nodes), nodes if self.nodes is None else self.nodes
        if self.adjacency.shape != (len(own), len(own)):
            raise ValueError(
                f"An adjacency matrix must be {n} × {n}, a row for each column of data, but has "
                f"shape {self.adjacency.shape}. Pass edges as a list."
            )
        place, (i, j) = nodes.find_all(list(own)), self.adjacency.nonzero()
        for k in np.flatnonzero(place < 0)[:1]:
            message = f"The graph has a node {own[k]!r}, but data's columns are {nodes!r}."
            raise UnknownNodeError(message, own[k])
        return sparse.csr_array((np.ones(len(i)), (place[i], place[j])), shape=(n, n))


def read_given_graph(graph: Container) -> GivenGraph:
    """Read any `GraphLike`, an IndependenceGraph, or a directed graph or model."""
    if sparse.issparse(graph) or type(graph) is np.ndarray:
        return GivenGraph(None, graph)
    if isinstance(graph, GraphicalModel):
        return GivenGraph(graph.nodes, graph.J)
    if isinstance(graph, GaussianDAG):
        return GivenGraph(graph.nodes, graph.weights, is_directed=True)
    if isinstance(graph, np.ndarray) or len(axes_of(graph)) == 2:  # masked, or labelled
        own = model_labels(None, square_labels(graph))
        columns = own or as_labels(None, graph.shape[-1])
        adjacency, _ = as_rows(square_in_node_order(graph, columns, "graph"), columns, "graph")
        return GivenGraph(own, adjacency)
    from sparseggm.models.graphs import read_adjacency
    from sparseggm.models.independence_graph import IndependenceGraph

    G = _as_graph(graph.graph if isinstance(graph, IndependenceGraph) else graph)
    return GivenGraph(*read_adjacency(G, None), G.is_directed())


def _as_graph(edges: Iterable[Iterable[Node]]) -> nx.Graph:
    import networkx as nx

    if isinstance(edges, nx.Graph):
        simple = nx.DiGraph if edges.is_directed() else nx.Graph
        return edges if type(edges) is simple else simple(edges)
    try:
        return nx.Graph([*map(_pair, edges)])
    except (TypeError, ValueError, nx.NetworkXError):
        raise TypeError(
            "graph must be a networkx graph, a list of pairs of nodes, a model, or an adjacency "
            f"matrix as an array, but it is a {type(edges).__name__} that is none of those."
        ) from None


def _pair(edge: Iterable[Node]) -> tuple[Node, Node]:
    a, b = edge
    return a, b

"""Models' numbers to and from networkx graphs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain

import networkx as nx
import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.labels import Labels, as_labels
from sparseggm.labels.values import as_floats
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.compressed import Compressed, entries, entry_rows, from_arrays, to_scipy

# What networkx's dictionaries take for each node and each edge, with attributes.
BYTES_PER_ITEM = 400

Attributes = Mapping[str, object]


def read_undirected(G: nx.Graph) -> tuple[Labels, sparse.csr_array, Values]:
    """Return the nodes, J and h."""
    nodes = _nodes(G, directed=False)
    edges = _edges(G, nodes, "J")
    if len(loops := edges.indices[(edges.indices == entry_rows(edges)) & (edges.data != 0)]):
        raise ValueError(
            f"Node {nodes[loops[0]]!r} has an edge to itself. "
            'Remove it: the diagonal of J is the node attribute "J".'
        )
    starts, everything = edges.indptr[:-1], np.arange(len(nodes) + 1, dtype=np.int32)
    J = Compressed(
        edges.indptr + everything,
        np.insert(edges.indices, starts, everything[:-1]),
        np.insert(edges.data, starts, _node_values(G, nodes, "J")),
    )
    return nodes, to_scipy(J), _node_values(G, nodes, "h", 0.0)


def read_directed(G: nx.DiGraph) -> tuple[Labels, Compressed, Values, Values]:
    """Return the nodes, weights, noise variances and intercepts."""
    nodes = _nodes(G, directed=True)
    noise = _node_values(G, nodes, "noise_variance")
    B = _edges(G, nodes, "weight")
    if not (finite := np.isfinite(B.data)).all():
        first = finite.argmin()
        edge = nodes[entry_rows(B)[first]], nodes[B.indices[first]]
        raise ValueError(f"weights must be finite, but is {B.data[first]} on edge {edge!r}.")
    B = B if B.data.all() else entries(B, B.data != 0)
    return nodes, B, noise, _node_values(G, nodes, "intercept", 0.0)


def read_adjacency(G: nx.Graph, weight: str | None) -> tuple[Labels, sparse.csr_array]:
    """Return the nodes and the matrix of an edge attribute, or of ones. Arcs stay one-way."""
    nodes = _nodes(G, G.is_directed())
    return nodes, to_scipy(_edges(G, nodes, weight))


def undirected_graph(nodes: Labels, J: sparse.csc_array, h: Values) -> nx.Graph:
    """Return the graph that `read_undirected` reads."""
    rows = Compressed(J.indptr, J.indices, J.data)
    upper = entries(rows, rows.indices > entry_rows(rows))
    pairs = zip(J.diagonal().tolist(), h.tolist(), strict=True)
    on_nodes = ({"J": d, "h": v} for d, v in pairs)
    on_edges = ({"J": value} for value in upper.data.tolist())
    return fill_graph(nx.Graph(), nodes, on_nodes, entry_rows(upper), upper.indices, on_edges)


def directed_graph(nodes: Labels, B: Compressed, noise: Values, intercept: Values) -> nx.DiGraph:
    """Return the graph that `read_directed` reads."""
    pairs = zip(noise.tolist(), intercept.tolist(), strict=True)
    on_nodes = ({"noise_variance": d, "intercept": c} for d, c in pairs)
    on_edges = ({"weight": value} for value in B.data.tolist())
    return fill_graph(nx.DiGraph(), nodes, on_nodes, entry_rows(B), B.indices, on_edges)


@memory.collection_paused()
def fill_graph(
    G: nx.Graph,
    nodes: Sequence[Hashable],
    node_attributes: Iterable[Attributes],
    tails: np.ndarray,
    heads: np.ndarray,
    edge_attributes: Iterable[Attributes],
) -> nx.Graph:
    """Add nodes to G, and edges between those at the positions `tails` and `heads`.

    Any nodes past the end of `node_attributes` have none.
    """
    memory.require(BYTES_PER_ITEM * (len(nodes) + len(tails)), "This networkx graph")
    labels = np.fromiter(nodes, object, len(nodes))
    G.add_nodes_from(labels)
    for label, attributes in zip(labels, node_attributes, strict=False):
        G.nodes[label].update(attributes)
    G.add_edges_from(zip(labels[tails], labels[heads], edge_attributes, strict=True))
    return G


def _nodes(G: object, directed: bool) -> Labels:
    wanted = "DiGraph" if directed else "Graph"
    if not isinstance(G, nx.Graph):
        raise TypeError(f"Expected a networkx {wanted}, not {type(G).__name__}.")
    if G.is_multigraph():
        raise ValueError(
            f"A multigraph may hold several values for one edge. Merge them into an nx.{wanted}."
        )
    if G.is_directed() and not directed:
        raise ValueError("This graph is directed. Use GaussianDAG.from_networkx, or an nx.Graph.")
    if directed and not G.is_directed():
        raise ValueError("This graph is undirected. A GaussianDAG needs an nx.DiGraph.")
    return as_labels(list(G))


def _node_values(G: nx.Graph, nodes: Labels, name: str, default: float | None = None) -> Values:
    values = [given.get(name, default) for _, given in G.nodes(data=True)]
    if default is None and type(None) in set(map(type, values)):
        node = next(node for node, value in zip(nodes, values, strict=True) if value is None)
        raise ValueError(f'Node {node!r} has no attribute "{name}". Every node needs one.')
    return nodes.align(values, f'The node attribute "{name}"')


def _edges(G: nx.Graph, nodes: Labels, name: str | None) -> Compressed:
    """Return the matrix of an edge attribute, or of ones."""
    rows = [row for _, row in G.adjacency()]
    indptr = np.cumsum([0, *map(len, rows)])
    indices = nodes.find_all(list(chain.from_iterable(rows)))
    values = np.ones(len(indices)) if name is None else _attribute(G, rows, name)
    return from_arrays(indptr, indices, values)


def _attribute(G: nx.Graph, rows: list[Mapping[Hashable, Attributes]], name: str) -> Values:
    try:
        listed = [given[name] for row in rows for given in row.values()]
    except KeyError:
        edge = next((u, v) for u, v, given in G.edges(data=True) if name not in given)
        raise ValueError(
            f'Edge {edge!r} has no attribute "{name}". Every edge needs one.'
        ) from None
    values = as_floats(listed, f'The edge attribute "{name}"')
    if values.ndim != 1:
        raise ValueError(f'The edge attribute "{name}" must be one number for each edge.')
    return values

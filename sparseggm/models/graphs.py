"""Models' numbers to and from networkx graphs."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.compressed import Compressed, entries, from_arrays, row_numbers, to_scipy
from sparseggm.models.labels import Labels, as_labels
from sparseggm.models.values import as_floats

# What networkx's dictionaries take for each node and each edge, with attributes.
BYTES_PER_ITEM = 400


def read_undirected(G: nx.Graph) -> tuple[Labels, sparse.csr_array, Values]:
    """Return the nodes, J and h."""
    nodes = _nodes(G, directed=False)
    edges = _edges(G, nodes, "J")
    if len(loops := edges.indices[(edges.indices == row_numbers(edges)) & (edges.data != 0)]):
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
        edge = nodes[row_numbers(B)[first]], nodes[B.indices[first]]
        raise ValueError(f"weights must be finite, but is {B.data[first]} on edge {edge!r}.")
    B = B if B.data.all() else entries(B, B.data != 0)
    return nodes, B, noise, _node_values(G, nodes, "intercept", 0.0)


def read_adjacency(G: nx.Graph, weight: str | None) -> tuple[Labels, sparse.csr_array]:
    """Return the nodes and the matrix of an edge attribute, or of ones. Arcs stay one-way."""
    nodes = _nodes(G, G.is_directed())
    return nodes, to_scipy(_edges(G, nodes, weight))


def undirected_graph(nodes: Labels, J: Any, h: Values) -> nx.Graph:
    """Return the graph that `read_undirected` reads."""
    attributes = ({"J": d, "h": v} for d, v in zip(J.diagonal().tolist(), h.tolist(), strict=True))
    rows = Compressed(J.indptr, J.indices, J.data)
    upper = entries(rows, rows.indices > row_numbers(rows))
    return _filled(nx.Graph(), nodes, attributes, upper, "J")


def directed_graph(nodes: Labels, B: Compressed, noise: Values, intercept: Values) -> nx.DiGraph:
    """Return the graph that `read_directed` reads."""
    pairs = zip(noise.tolist(), intercept.tolist(), strict=True)
    attributes = ({"noise_variance": d, "intercept": c} for d, c in pairs)
    return _filled(nx.DiGraph(), nodes, attributes, B, "weight")


def _filled(G: Any, nodes: Labels, attributes: Iterable[Any], edges: Compressed, name: str) -> Any:
    """Add nodes and edges to an empty graph."""
    memory.require(BYTES_PER_ITEM * (len(nodes) + len(edges.data)), "This networkx graph")
    labels = list(nodes)
    G.add_nodes_from(labels)
    G._node.update(zip(labels, attributes, strict=True))
    # Straight into the dictionaries: networkx's own methods check and copy each edge.
    after, before = list(G._adj.values()), list((G._pred if G.is_directed() else G._adj).values())
    tails, heads, values = row_numbers(edges).tolist(), edges.indices.tolist(), edges.data.tolist()
    for tail, head, value in zip(tails, heads, values, strict=True):
        after[tail][labels[head]] = before[head][labels[tail]] = {name: value}
    return G


def _nodes(G: Any, directed: bool) -> Labels:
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


def _node_values(G: Any, nodes: Labels, name: str, default: float | None = None) -> Values:
    values = [given.get(name, default) for _, given in G.nodes(data=True)]
    if default is None and type(None) in set(map(type, values)):
        node = next(node for node, value in zip(nodes, values, strict=True) if value is None)
        raise ValueError(f'Node {node!r} has no attribute "{name}". Every node needs one.')
    return nodes.align(values, f'The node attribute "{name}"')


def _edges(G: Any, nodes: Labels, name: str | None) -> Compressed:
    """Return the matrix of an edge attribute, or of ones."""
    rows = [row for _, row in G.adjacency()]
    indptr = np.cumsum([0, *map(len, rows)])
    indices = nodes.find_all(list(chain.from_iterable(rows)))
    values = np.ones(len(indices)) if name is None else _attribute(G, rows, name)
    return from_arrays(indptr, indices, values)


def _attribute(G: Any, rows: list[Any], name: str) -> Values:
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

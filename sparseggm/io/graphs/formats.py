"""Reading a bare graph, in any of the formats."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from sparseggm import memory
from sparseggm.io import matrix_market
from sparseggm.io.graphs.arcs import Arcs, as_ids, undirected
from sparseggm.io.graphs.edge_lists import read_edge_list
from sparseggm.io.graphs.neighbours import INLA_BINARY, read_gal, read_gwt, read_inla
from sparseggm.io.names import Names
from sparseggm.io.source import PathLike, Source, collection_paused
from sparseggm.models.labels import as_labels

if TYPE_CHECKING:
    import networkx as nx

SUFFIXES = {
    ".graph": "inla",
    ".adj": "inla",
    ".gal": "gal",
    ".gwt": "gwt",
    ".kwt": "gwt",
    ".edges": "edges",
    ".edgelist": "edges",
    ".graphml": "graphml",
}
LONE_COUNT = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*[\r\n])*[0-9]+[ \t]*[\r\n#]")
BYTES_PER_NODE = 400  # of a networkx graph


@collection_paused()
def read_graph(
    path: PathLike,
    *,
    format: str | None = None,
    symmetrise: bool = False,
    nodes: Iterable[Hashable] | None = None,
    encoding: str = "utf-8",
) -> nx.Graph:
    """Read an undirected graph, with its nodes in the file's order and its islands kept.

    Ids are integers if all are written as such, and text otherwise; a matrix's are 0..n-1.
    Weights become the edge attribute "weight".

    Parameters
    ----------
    format : "inla", "gal", "gwt", "edges", "mtx" or "graphml"
        By default the suffix decides, or failing that the first line.
    symmetrise
        Make an edge of each one-way link, and average unequal weights.
    nodes
        Every node, in the order wanted, such as the id column of a table. It may add islands,
        which GWT files and edge lists leave out.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "map.graph")
    ...     _ = path.write_text("3\\n1 1 2\\n2 1 1\\n3 0\\n")
    ...     G = read_graph(path)
    >>> list(G.nodes), list(G.edges)
    ([1, 2, 3], [(1, 2)])
    """
    source = Source(path, encoding)
    edges = undirected(source, read_arcs(source, format, nodes is not None), symmetrise)
    labels = list(edges.nodes)
    if nodes is not None:
        names = Names(as_labels(nodes))
        with source.blamed(KeyError, note="nodes= must name each node of the file."):
            labels = list(as_labels([names.label(str(label)) for label in labels]))
    G = _graph(labels if nodes is None else list(names.nodes), labels, edges)
    for node, attributes in edges.node_attributes:
        G.nodes[labels[node]].update(attributes)
    for a, b, attributes in edges.edge_attributes:
        G.edges[labels[a], labels[b]].update(attributes)
    return G


def _graph(nodes: list[Hashable], labels: list[Hashable], edges: Arcs) -> nx.Graph:
    """Fill a graph's dictionaries as `add_edges_from` does, without its checks on each edge."""
    import networkx as nx

    G, m = nx.Graph(), len(edges.tails)
    G._node.update({node: {} for node in nodes})
    G._adj.update({node: {} for node in nodes})
    weights = [] if edges.weights is None else edges.weights.tolist()
    attributes = [{"weight": weight} for weight in weights] or [{} for _ in range(m)]
    # Edge k has ends 2k and 2k + 1. Taking them node by node spares the cache.
    ends = np.column_stack([edges.tails, edges.heads]).ravel()
    own = np.sort(ends << 32 | np.arange(2 * m)) & 0xFFFFFFFF  # a stable argsort, but quicker
    rows = _objects(map(G._adj.get, labels))[ends[own]]
    neighbours, shared = _objects(labels)[ends[own ^ 1]], _objects(attributes)[own // 2]
    for row, neighbour, data in zip(rows, neighbours, shared, strict=True):
        row[neighbour] = data
    return G


def _objects(items: Iterable[object]) -> np.ndarray:
    return np.fromiter(items, object)


def read_arcs(source: Source, format: str | None = None, islands_named: bool = False) -> Arcs:
    """Read a graph's links as arrays."""
    readers: dict[str, Callable[[Source], Arcs]] = {
        "inla": read_inla,
        "gal": read_gal,
        "gwt": partial(read_gwt, islands_named=islands_named),
        "edges": read_edge_list,
        "mtx": _read_adjacency,
        "graphml": _read_graphml,
    }
    if format is not None and format not in readers:
        raise ValueError(f"Unknown format {format!r}. Choose from {', '.join(readers)}.")
    return readers[format or _format(source)](source)


def _format(source: Source) -> str:
    """Name the format of a graph file."""
    if matrix_market.is_matrix_market(source):
        return "mtx"
    if source.suffix in SUFFIXES:
        return SUFFIXES[source.suffix]
    if source.suffix in (".json", ".npz"):
        raise source.error("this is not a graph file. If it holds a model, use load(path).graph.")
    if source.suffix in (".gml", ".gexf", ".net", ".dot", ".adjlist"):  # may pass for an edge list
        raise source.error(f"{source.suffix} files are not supported. Read this with networkx.")
    if source.data.startswith(INLA_BINARY) or LONE_COUNT.match(source.data):
        return "inla"
    return "graphml" if b"<graphml" in source.data else "edges"


def _read_adjacency(source: Source) -> Arcs:
    header = matrix_market.read_square_header(source)
    with source.blamed(MemoryError, line=header.line):
        memory.require(BYTES_PER_NODE * header.shape[0], "A graph of the declared size")
    W = matrix_market.read_matrix(source, header)
    W.sum_duplicates()
    W.eliminate_zeros()
    return Arcs(range(W.shape[0]), W.row, W.col, None if header.pattern else W.data)


def _read_graphml(source: Source) -> Arcs:
    import networkx as nx

    with source.blamed(SyntaxError, LookupError, TypeError, AttributeError, nx.NetworkXError):
        G = nx.read_graphml(BytesIO(source.data))
        index = {node: k for k, node in enumerate(G)}
        links = [(index[a], index[b], data) for a, b, data in G.edges(data=True) if a != b]
        weights = np.array([data.pop("weight", np.nan) for _, _, data in links], float)
    ids = as_ids(list(G))
    tails, heads = np.array([link[:2] for link in links], int).reshape(-1, 2).T
    return Arcs(
        ids if len(set(ids)) == len(G) else list(G),
        tails,
        heads,
        None if np.isnan(weights).all() else np.nan_to_num(weights, nan=1.0),  # networkx's default
        mutual=G.is_directed(),
        node_attributes=list(enumerate(G.nodes.values())),
        edge_attributes=links,
    )

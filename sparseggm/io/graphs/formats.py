"""Reading a bare graph, in any of the formats."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparseggm import memory
from sparseggm.io import matrix_market
from sparseggm.io.graphs.arcs import Arcs, simple_graph
from sparseggm.io.graphs.edge_lists import read_edge_list
from sparseggm.io.graphs.graphml import read_graphml
from sparseggm.io.graphs.neighbours import INLA_BINARY, read_gal, read_gwt, read_inla
from sparseggm.io.names import Names
from sparseggm.io.source import PathLike, Source
from sparseggm.labels import as_labels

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


@memory.collection_paused()
def read_graph(
    path: PathLike,
    *,
    format: str | None = None,
    directed: bool | None = False,
    symmetrise: bool = False,
    nodes: Iterable[Hashable] | None = None,
    encoding: str = "utf-8",
) -> nx.Graph:
    """Read a graph, with its islands kept.

    Ids are integers if all are written as such, and text otherwise; a matrix's are 0..n-1.
    Weights become the edge attribute "weight".

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped.
    format : {"inla", "gal", "gwt", "edges", "mtx", "graphml"}, optional
        By default the suffix decides, or failing that the first line.
    directed : bool or None, default False
        True reads each link as an arc, from its first end to its second. None does so if the file
        says that it is directed, as GraphML or the header ``parent,child`` can.
    symmetrise : bool
        Make an edge of each one-way link or arc, and average unequal weights.
    nodes : iterable, optional
        Every node, in the order wanted, such as the id column of a table. It may add islands,
        which GWT files and edge lists leave out.
    encoding : str
        Of the text.

    Returns
    -------
    networkx.Graph
        A DiGraph if directed. Nodes are in the file's order, or for R-INLA in that of their ids.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or has one-way links that no option accounts for.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import sparseggm as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "map.graph")
    ...     _ = path.write_text("3\\n1 1 2\\n2 1 1\\n3 0\\n")
    ...     G = sg.read_graph(path)
    >>> list(G.nodes), list(G.edges)
    ([1, 2, 3], [(1, 2)])
    """
    import networkx as nx

    from sparseggm.models.graphs import fill_graph

    source = Source(path, encoding)
    edges = simple_graph(source, read_arcs(source, format, nodes is not None), directed, symmetrise)
    G, labels = nx.DiGraph() if edges.kind == "arc" else nx.Graph(), edges.nodes
    if nodes is not None:
        names = Names(as_labels(nodes))
        with source.blamed(KeyError, note="nodes= must name each node of the file."):
            labels = as_labels([names.label(str(label)) for label in labels])
        G.add_nodes_from(names.nodes)
    return fill_graph(
        G, labels, edges.node_attributes, edges.tails, edges.heads, _edge_attributes(edges)
    )


def _edge_attributes(edges: Arcs) -> Iterable[dict]:
    weights = np.full(len(edges.tails), np.nan) if edges.weights is None else edges.weights
    weighted = ({} if math.isnan(w) else {"weight": w} for w in weights.tolist())
    return map(operator.or_, edges.link_attributes, weighted) if edges.link_attributes else weighted


def read_arcs(source: Source, format: str | None = None, nodes_named: bool = False) -> Arcs:
    """Read a graph's links as arrays. With `nodes_named`, the caller will check the ids."""
    readers: dict[str, Callable[[Source], Arcs]] = {
        "inla": read_inla,
        "gal": read_gal,
        "gwt": partial(read_gwt, islands_named=nodes_named),
        "edges": partial(read_edge_list, nodes_named=nodes_named),
        "mtx": _read_adjacency,
        "graphml": read_graphml,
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

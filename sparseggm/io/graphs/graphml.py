"""GraphML, which networkx reads once the file's types are ones that it knows."""

from xml.etree.ElementTree import Element, fromstring, tostring

import numpy as np

from sparseggm.io.graphs.arcs import Arcs, as_ids
from sparseggm.io.source import Source

TYPES = {
    "boolean": "boolean",
    **dict.fromkeys(["short", "int", "integer", "long"], "long"),
    **dict.fromkeys(["float", "double"], "double"),
}


def read_graphml(source: Source) -> Arcs:
    """Read the graph with the attributes of its nodes and edges, and their defaults."""
    import networkx as nx

    faults = SyntaxError, LookupError, TypeError, AttributeError, OverflowError, RecursionError
    with source.blamed(*faults, nx.NetworkXError, note="(This file was read as GraphML.)"):
        root = fromstring(source.data)
        _refuse_other_graphs(source, root)
        _spell_out_defaults(root)
        _standardise(root)
        G = nx.parse_graphml(tostring(root, "unicode"))
        index = {node: k for k, node in enumerate(G)}
        links = [(index[a], index[b], data) for a, b, data in G.edges(data=True)]
        weights = np.array([data.pop("weight", np.nan) for _, _, data in links], float)
    for k in np.flatnonzero(np.isinf(weights))[:1]:
        raise source.error(f"the weight of edge {list(G.edges())[k]} is not a finite number.")
    ids = as_ids(list(G))
    tails, heads = np.array([link[:2] for link in links], int).reshape(-1, 2).T
    return Arcs(
        ids if len(set(ids)) == len(G) else list(G),
        tails,
        heads,
        weights,
        kind="arc" if G.is_directed() else "edge",
        node_attributes=list(G.nodes.values()),
        link_attributes=[data for _, _, data in links],
        incidental=("id", "key"),
        marked_undirected=not G.is_directed(),
    )


def _refuse_other_graphs(source: Source, root: Element) -> None:
    """networkx reads the first graph and yEd's groups in it, and passes over any others."""
    groups = root.findall(".//{*}node[@yfiles.foldertype='group']/{*}graph")
    if (count := len(root.findall(".//{*}graph")) - len(groups)) != 1:
        raise source.error(f"expected one graph, with none nested in it, but found {count}.")


def _standardise(root: Element) -> None:
    """Put graph-tool's short integers, hexadecimal floats and vectors in standard terms.

    Vectors stay text.
    """
    reals = set()
    for key in root.iterfind("{*}key"):
        kind, name = key.get("attr.type", "string"), key.get("id", "")
        key.set("attr.type", TYPES.get(kind, "string"))
        key.set("attr.name", key.get("attr.name", name))
        if TYPES.get(kind) == "double":
            reals.add(name)
    for data in root.iterfind(".//{*}data"):
        if data.get("key") in reals and data.text and "0x" in data.text:
            data.text = repr(float.fromhex(data.text))


def _spell_out_defaults(root: Element) -> None:
    """Move each key's default to the front of every node or edge, where later data override it."""
    for key in root.iterfind("{*}key"):
        if (default := key.find("{*}default")) is None:
            continue
        key.remove(default)
        default.tag = default.tag.removesuffix("default") + "data"
        default.set("key", key.get("id", ""))
        for owner in ("node", "edge"):
            if default.text and key.get("for", "all") in (owner, "all"):
                for item in root.findall(".//{*}" + owner):
                    item.insert(0, default)

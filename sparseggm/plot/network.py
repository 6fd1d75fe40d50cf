"""A model's graph, with a separation query marked on it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseggm.models.labels import GridLabels, Node, Nodes
from sparseggm.plot.canvas import GREY, LITERAL, ORANGE, SKY, VERMILION, axes, legend
from sparseggm.plot.layout import least_stress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 60  # more would overlap
MOST_ARROWS = 300  # nodes; matplotlib draws arrows one by one
MOST_LAID_OUT = 2000  # a layout takes quadratic time
MOST_DRAWN = 100_000
SPAN = 330  # points across the drawing
PALE, SHADED = "#ECECEC", "#A8A8A8"


def graph(
    model: Any,
    a: Nodes = (),
    b: Nodes = (),
    *,
    given: Nodes = (),
    positions: Mapping[Node, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the graph of a model, or a networkx graph.

    With `a` and `b`, it marks them and `given`, and a shortest path that `given` leaves open. The
    title says whether they are separated. `positions` maps each node to its (x, y).

    Examples
    --------
    >>> import sparseggm as sg
    >>> graph(sg.chain(4), 0, 3, given=1).get_title()
    'Separated'
    """
    import networkx as nx

    model = _structural(model)
    placed = positions is not None or _is_plane(model.nodes)
    if len(model) > (most := MOST_DRAWN if placed else MOST_LAID_OUT):
        raise ValueError(
            f"The graph has {len(model):,} nodes, too many to draw (the limit is {most:,}). "
            "Draw its sparsity, or a part of it."
        )
    sets = {"a": (a, SKY), "b": (b, ORANGE), "given": (given, SHADED)}
    colours, marked = np.full(len(model), PALE), {}
    for name, (nodes, colour) in sets.items():
        if len(indices := model.nodes.locate(nodes, ordered=False)[0]):
            colours[indices] = marked[name] = colour
    asked = "a" in marked and "b" in marked
    path = model.find_path(a, b, given=given) if asked else None
    G = model.graph
    where = _layout(G, model.nodes) if positions is None else positions
    for node in (node for node in G if node not in where):
        raise ValueError(f"positions has no place for node {node!r}.")
    ax = axes(ax, size=(7, 6))
    x, y = np.array([where[node] for node in G], float).reshape(-1, 2).T
    size = min(1600, 15_000 / max(len(G), 1))  # a marker's area, in square points
    lengths = [math.dist(where[u], where[v]) for u, v in G.edges]
    if any(lengths):  # markers must leave most edges in sight
        size = min(size, (SPAN * np.median(lengths) / max(np.ptp(x), np.ptp(y)) / 2) ** 2)
    steps = [(u, v) if G.has_edge(u, v) else (v, u) for u, v in pairwise(path or [])]
    style = {"ax": ax, "node_size": size, "arrows": G.is_directed() and len(G) <= MOST_ARROWS}
    nx.draw_networkx_edges(G, where, edge_color=GREY, width=min(1, size / 30), **style)
    nx.draw_networkx_edges(G, where, steps, edge_color=VERMILION, width=2.5, **style)
    ax.scatter(x, y, np.where(colours == PALE, size, max(size, 40)), colours.tolist(), zorder=2)
    for node in G if len(G) <= MOST_LABELS else ():
        ax.text(*where[node], str(node), ha="center", va="center", fontsize=8, **LITERAL)
    if asked:
        ax.set_title("Not separated" if path else "Separated")
    if marked:
        legend(ax, marked | ({"open path": VERMILION} if path else {}))
    if placed:
        ax.set_aspect("equal", "datalim")
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def _structural(model: Any) -> Any:
    """Return a model that has this graph and answers its queries."""
    import networkx as nx

    import sparseggm as sg

    if isinstance(model, nx.Graph):
        nodes = list(model)
        W = nx.to_scipy_sparse_array(model, weight=None) if nodes else np.zeros((0, 0))
        if model.is_directed():
            return sg.GaussianDAG(W, noise_variance=1.0, nodes=nodes)
        return sg.GraphicalModel(W, nodes=nodes)
    if not hasattr(model, "find_path"):
        raise TypeError(f"A {type(model).__name__} has no graph to draw.")
    return model


def _is_plane(nodes: Any) -> bool:
    return isinstance(nodes, GridLabels) and len(nodes.shape) == 2


def _layout(G: Any, nodes: Any) -> Mapping[Node, Any]:
    import networkx as nx

    if _is_plane(nodes):
        return {(row, column): (column, -row) for row, column in G}
    links = nx.to_scipy_sparse_array(G, weight=None) if G else np.zeros((0, 0))
    return dict(zip(G, least_stress(links), strict=True))

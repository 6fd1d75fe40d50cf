"""A model's graph, with a separation query marked on it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import sparseggm as sg
from sparseggm.labels import Labels, Nodes
from sparseggm.labels.arrays import sort_axis
from sparseggm.labels.values import UserLabel
from sparseggm.plot.canvas import GREY, LITERAL, ORANGE, SKY, VERMILION, axes, legend
from sparseggm.plot.layout import least_stress

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes

MOST_LABELS = 60  # more would overlap
MOST_ARROWS = 300  # nodes; matplotlib draws arrows one by one
MOST_LAID_OUT = 2000  # a layout takes quadratic time
MOST_DRAWN = 100_000
EDGES_PER_LINE = 1000  # matplotlib is slow with many lines, and refuses a very long one
SPAN = 330  # points across the drawing
PALE, SHADED = "#ECECEC", "#A8A8A8"


def graph(
    model: sg.GraphicalModel | sg.GaussianDAG | sg.IndependenceGraph | nx.Graph,
    a: Nodes = (),
    b: Nodes = (),
    *,
    given: Nodes = (),
    positions: Mapping[UserLabel, ArrayLike] | ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a graph, with a separation query marked on it.

    Parameters
    ----------
    model : GraphicalModel, GaussianDAG, IndependenceGraph or networkx graph
        What to draw.
    a, b : label or collection of labels, optional
        Two sets to mark, with a shortest open path. The title says whether they are separated.
    given : label or collection of labels, optional
        The known nodes, which are shaded.
    positions : mapping or array_like, optional
        Each node's (x, y), by label or as a row per node. By default a 2-D grid keeps its shape,
        and other graphs are laid out by stress majorization [1]_.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    ValueError
        If there are over 2,000 nodes to lay out, or over 100,000 to draw.

    References
    ----------
    .. [1] E. R. Gansner, Y. Koren and S. North, "Graph drawing by stress majorization", Graph
       Drawing, 2004.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.plot.graph(sg.chain(4), 0, 3, given=1).get_title()
    'Separated'
    """
    model = _structural(model)
    nodes, directed = model.nodes, isinstance(model, sg.GaussianDAG)
    placed = positions is not None or len(nodes.layout.axes) == 2
    if len(model) > (most := MOST_DRAWN if placed else MOST_LAID_OUT):
        raise ValueError(
            f"The graph has {len(model):,} nodes, too many to draw (the limit is {most:,}). "
            "Draw its sparsity, or a part of it."
        )
    sets = {"a": (a, SKY), "b": (b, ORANGE), "given": (given, SHADED)}
    members = {name: nodes.locate(chosen, ordered=False)[0] for name, (chosen, _) in sets.items()}
    marked = {name: colour for name, (_, colour) in sets.items() if len(members[name])}
    asked = "a" in marked and "b" in marked
    path = model.find_path(a, b, given=given) if asked else None
    links = sparse.csr_array(
        model.weights if isinstance(model, sg.GaussianDAG) else sparse.triu(model.J, 1)
    )
    places = _places(nodes, links, positions)
    edges = places[np.column_stack(links.nonzero())]
    size, arrows = _marker_area(places, edges), directed and len(model) <= MOST_ARROWS

    ax = axes(ax, size=(7, 6))
    draw = partial(_draw_arrows, radius=size**0.5 / 2) if arrows else _draw_lines
    draw(ax, edges, color=GREY, linewidth=min(1, size / 30))
    if path:
        draw(ax, places[_steps(nodes.locate(path)[0], links)], color=VERMILION, linewidth=2.5)
    ax.scatter(*places.T, size, PALE, zorder=2, clip_on=False)
    for name, colour in marked.items():
        ax.scatter(*places[members[name]].T, max(size, 40), colour, zorder=2, clip_on=False)
    for node, (x, y) in zip(nodes, places, strict=True) if len(nodes) <= MOST_LABELS else ():
        text = "\n".join(sorted(map(str, node))) if isinstance(node, frozenset) else str(node)
        ax.text(x, y, text, ha="center", va="center", fontsize=8, **LITERAL)
    if asked:
        ax.set_title("Not separated" if path else "Separated")
    if marked:
        legend(ax, marked | ({"open path": VERMILION} if path else {}))
    ax.set_aspect("equal", "datalim")
    ax.margins(0.1)
    ax.set_axis_off()
    return ax


def _structural(
    model: sg.GraphicalModel | sg.GaussianDAG | sg.IndependenceGraph | nx.Graph,
) -> sg.GraphicalModel | sg.GaussianDAG:
    """Return a model that has this graph and answers its queries."""
    model = model.graph if isinstance(model, sg.IndependenceGraph) else model
    if hasattr(model, "is_directed"):
        import networkx as nx

        nodes = list(model.nodes)
        W = nx.to_scipy_sparse_array(model, weight=None) if nodes else np.zeros((0, 0))
        if model.is_directed():
            return sg.GaussianDAG(W, noise_variance=1.0, nodes=nodes)
        return sg.GraphicalModel(W, nodes=nodes)
    if not hasattr(model, "find_path"):
        raise TypeError(f"A {type(model).__name__} has no graph to draw.")
    return model


def _places(
    nodes: Labels,
    links: sparse.csr_array,
    positions: Mapping[UserLabel, ArrayLike] | ArrayLike | None,
) -> np.ndarray:
    """Return a row (x, y) for each node."""
    if isinstance(positions, Mapping):
        for node in (node for node in nodes if node not in positions):
            raise ValueError(f"positions has no place for node {node!r}.")
        return np.array([positions[node] for node in nodes], float).reshape(len(nodes), 2)
    if positions is not None:
        places = sort_axis(positions, nodes, "positions", 0)
        if places.shape != (len(nodes), 2):
            raise ValueError(f"positions has shape {places.shape}, but needs (x, y) for each node.")
        return places
    if len(nodes.layout.axes) == 2:
        rows, columns = nodes.layout.places
        return np.column_stack([columns, -rows])
    return least_stress(links)


def _marker_area(places: np.ndarray, edges: np.ndarray) -> float:
    """Return an area in square points that leaves most edges in sight."""
    area = min(1600, 15_000 / max(len(places), 1))
    lengths = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1)
    if not lengths.any():
        return area
    return min(area, (SPAN * np.median(lengths) / np.ptp(places, axis=0).max() / 2) ** 2)


def _steps(path: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """Return a path's pairs of nodes, each turned to follow its arc."""
    steps = np.column_stack([path[:-1], path[1:]])
    return np.where(links[path[:-1], path[1:]][:, None] != 0, steps, steps[:, ::-1])


def _draw_lines(ax: Axes, edges: np.ndarray, **style: Any) -> None:
    from matplotlib.collections import LineCollection

    broken = np.concatenate([edges, np.full((len(edges), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    lines = np.array_split(broken, range(0, len(broken), 3 * EDGES_PER_LINE))[1:]
    ax.add_collection(LineCollection(lines, zorder=1, **style), autolim=False)


def _draw_arrows(ax: Axes, edges: np.ndarray, radius: float, **style: Any) -> None:
    from matplotlib.patches import FancyArrowPatch

    style |= {"arrowstyle": "-|>", "mutation_scale": 10, "shrinkA": radius, "shrinkB": radius}
    for tail, head in edges:
        ax.add_artist(FancyArrowPatch(tail, head, zorder=1, **style))

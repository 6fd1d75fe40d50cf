"""Where J and its Cholesky factor have entries."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparseggm.kernels.cholesky.occupancy import EMPTY, ENTRY, FILL, mark_blocks
from sparseggm.models.graphical import GraphicalModel, NodeOrdering
from sparseggm.models.information import InformationModel
from sparseggm.plot.canvas import BLUE, LITERAL, ORANGE, axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fewer than the pixels of a default Axes, so that no square is lost on the screen.
MOST_SQUARES = 400
MOST_LABELS = 40  # more would overlap


def sparsity(
    model: InformationModel, *, ordering: NodeOrdering | None = None, ax: Axes | None = None
) -> Axes:
    """Draw J above the diagonal and its factor L below, both in elimination order.

    Nothing is factorised. Up to 40 nodes are labelled. In a large model each square stands for a
    block, and is coloured if the block holds any entry.

    Parameters
    ----------
    model : GraphicalModel or ConstrainedModel
        The model whose J to draw.
    ordering : str or sequence of labels, optional
        Replaces the model's own; see `GraphicalModel`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.plot.sparsity(sg.grid((10, 10)), ordering="natural").get_title()
    'J: 460 entries.  L: 1,009 entries.'
    """
    if not isinstance(model, InformationModel):
        raise TypeError(f"sparsity draws a model with a sparse J, not a {type(model).__name__}.")
    if ordering is not None:
        model = GraphicalModel(model.J, nodes=model.nodes, ordering=ordering)
    J, tree, n = model._precision.J, model._precision.structure.analysis.tree, len(model)
    block = max(-(-n // MOST_SQUARES), 1)
    image = np.full((max(-(-n // block), 1),) * 2, EMPTY, np.uint8)
    position, visitor = np.empty(n, np.int32), np.full(n, -1, np.int32)
    position[tree.order] = np.arange(n)
    mark_blocks(J.indptr, J.indices, tree.order, position, tree.parent, block, visitor, image)
    image[image.T == ENTRY] = ENTRY

    ax = axes(ax, size=(6, 6.2))
    from matplotlib.colors import ListedColormap

    colours = {EMPTY: "white", FILL: ORANGE, ENTRY: BLUE}
    edge = len(image) * block - 0.5
    ax.imshow(
        image,
        ListedColormap(list(colours.values())),
        vmin=EMPTY,
        vmax=ENTRY,
        interpolation="nearest",
        extent=(-0.5, edge, edge, -0.5),
    )
    if n <= MOST_LABELS:
        names = list(map(str, model.nodes.at(tree.order)))
        ax.set_yticks(range(n), names, fontsize=8, **LITERAL)
        ax.set_xticks(range(n), names, fontsize=8, rotation=90, **LITERAL)
        ax.xaxis.tick_top()  # the legend is below
    else:
        ax.set_xticks([])
        ax.locator_params("y", integer=True)
        ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set_title(f"J: {len(J.data):,} entries.  L: {tree.nnz:,} entries.")
    legend(ax, {"entries of J": BLUE, "fill in L": ORANGE})
    return ax

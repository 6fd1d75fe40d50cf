"""Means and their uncertainty, over a grid or a mesh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.layout import Layout
from sparseggm.labels.places import MeshLabels
from sparseggm.labels.values import Data
from sparseggm.models.distribution import Distribution
from sparseggm.plot.canvas import axes
from sparseggm.plot.domains import draw_grid, draw_mesh

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def field(
    model: Distribution,
    values: Data | None = None,
    *,
    ax: Axes | Sequence[Axes] | NDArray[np.object_] | None = None,
) -> Axes:
    """Draw the mean and the standard deviation of a field on a 2-D grid or a mesh, side by side.

    Parameters
    ----------
    model : GraphicalModel, ConstrainedModel, Gaussian or GaussianDAG
        Its nodes are cells of a 2-D grid or vertices of a mesh. The others are left blank.
    values : {"mean", "std"} or array_like, optional
        Draw one panel instead: that moment, or a value for each node.
    ax : matplotlib.axes.Axes or a pair of them, optional
        Where to draw. By default, on a new figure. A single Axes gets the mean, or `values`.

    Returns
    -------
    matplotlib.axes.Axes
        The first panel.

    Examples
    --------
    >>> import sparseggm as sg
    >>> posterior = sg.grid((20, 30)).condition({(2, 3): 1.0, (15, 20): -1.0})
    >>> sg.plot.field(posterior, "std").get_title()
    'Standard deviation'
    """
    layout = model.nodes.layout if isinstance(model, Distribution) else Layout((), ())
    meshes = [axis.mesh for axis in layout.axes if isinstance(axis, MeshLabels)]
    if len(layout.axes) != (1 if meshes else 2):
        raise ValueError(
            "field draws a model whose nodes are the cells of a 2-D grid, or a mesh's vertices. Of "
            "a joined model, pass model.block(name). For a slice of a product or a larger grid, "
            "pass the 2-D model and the slice, such as field(space, model.to_array(x)[t])."
        )
    if isinstance(values, str) and values not in ("mean", "std"):
        raise ValueError(f'values must be "mean", "std" or an array, not {values!r}.')
    both = values is None and (ax is None or np.asarray(ax).size > 1)
    shown = ["mean", "std"] if both else ["mean" if values is None else values]
    layers = [_layer(model, what) for what in shown]  # any error comes before a figure does
    in_space = any(mesh.vertices.shape[1] == 3 for mesh in meshes)
    size, projection = (5.2 * len(layers), 4.2), "3d" if in_space else None
    panels = np.ravel(axes(ax, len(layers), size, projection))
    for panel, (per_node, title, colours) in zip(panels, layers, strict=False):
        if meshes:
            drawn = draw_mesh(panel, meshes[0], layout.scatter(per_node), colours)
        else:
            drawn = draw_grid(panel, layout.axes, layout.scatter(per_node), colours)
        panel.figure.colorbar(drawn, cax=panel.inset_axes((1.03 + 0.1 * in_space, 0, 0.04, 1)))
        panel.set_title(title)
    return panels[0]


def _layer(model: Distribution, what: Data) -> tuple[np.ndarray, str, str]:
    if not isinstance(what, str):
        return model.nodes.align(what, "values", missing=True), "", "viridis"
    if what == "mean":
        return model.mean(), "Mean", "viridis"
    return model.std(), "Standard deviation", "magma"

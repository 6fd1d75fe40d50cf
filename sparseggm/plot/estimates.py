"""Means and their uncertainty, over a grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.values import Data
from sparseggm.models.distribution import Distribution
from sparseggm.plot.canvas import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def field(
    model: Distribution,
    values: Data | None = None,
    *,
    ax: Axes | Sequence[Axes] | NDArray[np.object_] | None = None,
) -> Axes:
    """Draw the mean and the standard deviation of a 2-D grid model, side by side.

    Parameters
    ----------
    model : GraphicalModel, ConstrainedModel, Gaussian or GaussianDAG
        Its nodes are cells of a 2-D grid. Other cells are left blank.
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
    if not isinstance(model, Distribution) or len((layout := model.nodes.layout).axes) != 2:
        raise ValueError(
            "field draws a model whose nodes are the cells of a 2-D grid. For a slice of a larger "
            "one, pass the 2-D model and the slice, such as field(space, model.to_array(x)[t])."
        )
    if isinstance(values, str) and values not in ("mean", "std"):
        raise ValueError(f'values must be "mean", "std" or an array, not {values!r}.')
    both = values is None and (ax is None or np.asarray(ax).size > 1)
    shown = ["mean", "std"] if both else ["mean" if values is None else values]
    layers = [_layer(model, what) for what in shown]  # any error comes before a figure does
    panels = np.ravel(axes(ax, len(layers), (5.2 * len(layers), 4.2)))
    for panel, (per_node, title, colours) in zip(panels, layers, strict=False):
        drawn = panel.imshow(layout.scatter(per_node), cmap=colours)
        panel.figure.colorbar(drawn, cax=panel.inset_axes((1.03, 0, 0.04, 1)))
        panel.locator_params(integer=True)
        panel.set_title(title)
    return panels[0]


def _layer(model: Distribution, what: Data) -> tuple[np.ndarray, str, str]:
    if not isinstance(what, str):
        return model.nodes.align(what, "values", missing=True), "", "viridis"
    if what == "mean":
        return model.mean(), "Mean", "viridis"
    return model.std(), "Standard deviation", "magma"

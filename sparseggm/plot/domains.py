"""Colour a grid or a mesh by a value at each node, or NaN for none."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparseggm.labels import Labels
from sparseggm.labels.places import Placed
from sparseggm.labels.times import Times
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

    from sparseggm.geometry.mesh import Mesh


def draw_grid(ax: Axes, axes: tuple[Labels, ...], values: Values, colours: str) -> ScalarMappable:
    """Draw an image with its first row on top, in the grid's units if it has any."""
    (top, bottom), (left, right) = map(_edges, axes)
    has_units = any(isinstance(axis, Placed) for axis in axes)
    ax.locator_params(integer=not has_units, nbins=4 if has_units else "auto")
    return ax.imshow(values, cmap=colours, extent=(left, right, bottom, top))


def _edges(axis: Labels) -> tuple[float, float]:
    if not isinstance(axis, Placed) or isinstance(axis, Times) or len(axis) < 2:
        return -0.5, len(axis) - 0.5
    half = (axis.positions[1] - axis.positions[0]) / 2
    return axis.positions[0] - half, axis.positions[-1] + half


def draw_mesh(ax: Axes, mesh: Mesh, values: Values, colours: str) -> ScalarMappable:
    """Draw the cells whose corners all have values. On a line, the value is also the height."""
    from matplotlib.collections import LineCollection
    from mpl_toolkits.mplot3d import Axes3D, art3d

    cells, vertices = mesh.cells[~np.isnan(values[mesh.cells]).any(axis=1)], mesh.vertices
    style = {"array": values[cells].mean(axis=1), "cmap": colours}
    if vertices.shape[1] == 3:
        if not isinstance(ax, Axes3D):
            raise ValueError('A mesh in space needs Axes made with projection="3d".')
        kind = art3d.Poly3DCollection if cells.shape[1] == 3 else art3d.Line3DCollection
        ax.add_collection3d(drawn := kind(vertices[cells], antialiased=False, **style))
        ax.auto_scale_xyz(*vertices.T)
    elif cells.shape[1] == 3:
        x, y = vertices.T
        drawn = ax.tripcolor(x, y, values, triangles=cells, shading="gouraud", cmap=colours)
    else:
        drawn = LineCollection(list(np.c_[vertices, values][cells, :2]), **style)
        ax.add_collection(drawn)
        ax.autoscale_view()
    ax.locator_params(nbins=4)  # coordinates such as UTM's are long
    ax.set_aspect("equal" if vertices.shape[1] > 1 else "auto")
    return drawn

"""Meshes that cover scattered points."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, QhullError

from sparseggm import memory
from sparseggm.geometry.mesh import Mesh, column_names, read_points
from sparseggm.geometry.triangulation import GROWTH, ROW_HEIGHT, margin, triangulate
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.scalars import not_negative, positive
from sparseggm.tolerances import COORDINATE_ERROR

# The usual edge, as a share of the longest. The slack spares most cells at the rim from being cut.
USUAL_EDGE = 0.9
# The hull is rounded to these digits, so that the mesh does not depend on units or origin.
DIGITS = 8
# The most memory that building takes: for any vertex, and for one that Qhull sees.
VERTEX_BYTES, RIM_BYTES = 500, 2000


def mesh(points: ArrayLike, *, max_edge: float, pad: float = 0.0) -> Mesh:
    """Return a mesh of well-shaped cells that covers the points' convex hull.

    Its vertices are spread evenly, and are not the points: `interpolation` ties the two together.
    So its size follows from the area and `max_edge`, however many points there are.

    Parameters
    ----------
    points : array_like
        A row of two coordinates for each point, or one number for each point of a line. They may
        repeat.
    max_edge : float
        The longest edge within the hull. For a Matérn field, take a sixth of its range or less.
    pad : float, default 0
        How far the mesh reaches beyond the hull, in cells that grow coarser. In the plane it
        reaches about half a cell in any case, which rounds off its corners.

    Returns
    -------
    Mesh
        Triangles, or segments for points of a line.

    Raises
    ------
    ValueError
        If points of the plane are collinear.
    MemoryError
        If `max_edge` is too small for the mesh to fit.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.mesh([0.0, 0.7, 2.0], max_edge=0.5).vertices.ravel()
    array([0. , 0.5, 1. , 1.5, 2. ])
    """
    rows = read_points(points, "points", "Point")
    max_edge, pad = positive(max_edge, "max_edge"), not_negative(pad, "pad")
    if rows.shape[1] == 3:
        raise ValueError("mesh covers a line or the plane. For a surface, pass its cells to Mesh.")
    if not len(rows) or (rows == rows[0]).all():
        raise ValueError("A mesh needs points in more than one place.")
    if rows.shape[1] == 1:
        return _of_line(rows.min().item(), rows.max().item(), max_edge, pad)
    result = _of_plane(rows, max_edge, pad)
    result._names = column_names(points)
    return result


def _of_line(low: float, high: float, max_edge: float, pad: float) -> Mesh:
    edges = (high - low) / max_edge
    _require_room(edges, 0, max_edge)
    inner, step = np.linspace(low, high, max(math.ceil(round(edges, DIGITS)), 1) + 1, retstep=True)
    count = math.ceil(math.log1p(GROWTH * pad / step) / math.log1p(GROWTH))
    outer = np.cumsum((1 + GROWTH) ** np.arange(count))
    outer *= max(pad, step / 2) / outer.max(initial=1)
    vertices = np.concatenate([low - outer[::-1], inner, high + outer])
    return Mesh(vertices, np.arange(len(vertices) - 1)[:, None] + [0, 1])


def _of_plane(points: Values, max_edge: float, pad: float) -> Mesh:
    low, high = np.array([(x.min(), x.max()) for x in points.T]).T
    centre, extent = (low + high) / 2, float((high - low).max())
    try:
        hull = ConvexHull(((points - centre) / extent).round(DIGITS))
    except QhullError:
        hull = None
    resolution = 4 * 10.0**-DIGITS + COORDINATE_ERROR * np.abs([low, high]).max() / extent
    if hull is None or hull.volume <= resolution:
        raise ValueError(
            "The points are collinear, so they span no area. For a mesh of their line, pass each "
            "one's distance along it."
        )
    edge = USUAL_EDGE * min(max_edge, extent)
    scale, reach = round(extent / edge, DIGITS), round(pad / edge, DIGITS)
    rim = hull.area * scale * (2 + (1 / margin(reach)[1]).sum())
    _require_room(hull.volume * scale * scale / ROW_HEIGHT, rim, max_edge)
    polygon = hull.points[hull.vertices] @ [scale, scale * 1j]
    polygon = np.roll(polygon, -polygon.argmin())  # whatever the order of the points
    vertices, cells = triangulate(polygon, 1 / USUAL_EDGE, reach)
    return Mesh(centre + edge * np.column_stack([vertices.real, vertices.imag]), cells)


def _require_room(vertices: float, rim: float, max_edge: float) -> None:
    memory.require(
        VERTEX_BYTES * vertices + RIM_BYTES * rim,
        f"With max_edge = {max_edge:g}, a mesh of about {vertices + rim:.2g} vertices",
        "Raise max_edge, which is in the units of the points.",
    )

"""The mesh that users hold, and the checks on it."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.geometry.elements import Elements, on_segments, on_triangles
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices, Values, read_only, real_array
from sparseggm.tolerances import COORDINATE_ERROR, OFF_SURFACE, ON_BOUNDARY

if TYPE_CHECKING:
    from sparseggm.geometry.location import BoxTree


class Mesh(Lazy):
    """Segments of a line, or triangles in the plane or on a surface. It is immutable.

    A field on it has a node for each vertex, and is linear in each cell. To cover scattered points
    with one, use `mesh`.

    Parameters
    ----------
    vertices : array_like
        A row of one, two or three coordinates for each vertex.
    cells : array_like of int
        A row of two or three vertices' numbers, from 0, for each segment or triangle.

    Raises
    ------
    ValueError
        If a cell is degenerate, repeated or out of range, or a vertex is in no cell.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]])
    Mesh(4 vertices in 2-D, 2 triangles)
    """

    def __init__(self, vertices: ArrayLike, cells: ArrayLike) -> None:
        self._vertices = read_points(vertices, "vertices", "Vertex")
        self._cells = _read_cells(cells, self._vertices)
        self._sizes, self._diameters = _measure(self._vertices, self._cells)
        self._refuse_faults()
        self._names = column_names(vertices)

    @property
    def vertices(self) -> Values:
        """The coordinates, with a row for each vertex.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.mesh([0, 2], max_edge=1).vertices.tolist()
        [[0.0], [1.0], [2.0]]
        """
        return read_only(self._vertices)

    @property
    def cells(self) -> Indices:
        """The numbers of the vertices, with a row for each segment or triangle.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.mesh([0, 2], max_edge=1).cells.tolist()
        [[0, 1], [1, 2]]
        """
        return read_only(self._cells)

    def __repr__(self) -> str:
        (n, axes), kind = self._vertices.shape, ("segments", "triangles")[self._dimension - 1]
        return f"Mesh({n:,} vertices in {axes}-D, {len(self._cells):,} {kind})"

    @property
    def _dimension(self) -> int:
        return self._cells.shape[1] - 1

    @once
    def _elements(self) -> Elements:
        if self._dimension == 1:
            return on_segments(self._cells, self._sizes, len(self._vertices))
        return on_triangles(self._vertices, self._cells, self._sizes, self._diameters.min())

    @once
    def _tree(self) -> BoxTree:
        from sparseggm.geometry.location import BoxTree

        is_curved = self._dimension < self._vertices.shape[1]
        slack = ON_BOUNDARY * np.ptp(self._vertices, axis=0).max()
        slack += COORDINATE_ERROR * np.abs(self._vertices).max()
        reach = slack + is_curved * OFF_SURFACE * self._diameters
        return BoxTree(self._vertices, self._cells, reach)

    def _refuse_faults(self) -> None:
        cells, n = self._cells, len(self._vertices)
        magnitudes = reduce(np.maximum, np.abs(self._vertices).max(axis=1)[cells.T])
        least = COORDINATE_ERROR * magnitudes * self._diameters ** (self._dimension - 1)
        for k in np.flatnonzero(~(self._sizes > least))[:1]:
            raise ValueError(
                f"Cell {k} is degenerate: its vertices {cells[k].tolist()}, at "
                f"{self._vertices[cells[k]].tolist()}, span no "
                f"{('length', 'area')[self._dimension - 1]}. Leave it out."
            )
        corners = np.sort(cells)
        order = np.lexsort(corners.T[::-1])
        for k in np.flatnonzero(~np.diff(corners[order], axis=0).any(axis=1))[:1]:
            raise ValueError(f"Cells {order[k]} and {order[k + 1]} are the same. List each once.")
        for k in np.flatnonzero(np.bincount(cells.ravel(), minlength=n) == 0)[:1]:
            raise ValueError(
                f"Vertex {k}, at {tuple(self._vertices[k].tolist())}, is in no cell. Leave it out. "
                "For scattered points, which may repeat, use sg.mesh."
            )


def column_names(points: object) -> list[str]:
    """Return a table's names for its coordinates, or [] if they have none."""
    names = list(getattr(points, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def read_points(points: ArrayLike, name: str, each: str) -> Values:
    """Return a copy with a row of finite coordinates for each point. A vector lies on a line."""
    if hasattr(type(points), "get_coordinates"):  # GeoPandas
        raise TypeError(f"{name} holds geometries. Pass its .get_coordinates().")
    given = np.array(real_array(points, name), order="C")
    rows = given[:, None] if given.ndim == 1 else given
    if rows.ndim != 2 or not 1 <= rows.shape[1] <= 3:
        raise ValueError(
            f"{name} has shape {given.shape}, but needs a row of 1, 2 or 3 coordinates for each."
        )
    for k in np.flatnonzero(~np.isfinite(rows))[:1] // rows.shape[1]:
        raise ValueError(f"{each} {k} must be finite, but is at {tuple(rows[k].tolist())}.")
    return rows


def _read_cells(cells: ArrayLike, vertices: Values) -> Indices:
    given, (n, axes) = np.asarray(cells), vertices.shape
    if given.ndim != 2 or not len(given) or not 2 <= given.shape[1] <= min(axes + 1, 3):
        raise ValueError(
            f"cells has shape {given.shape}, but needs a row of 2 vertices for each segment"
            f"{', or of 3 for each triangle' if axes > 1 else ' of a line'}."
        )
    if given.dtype.kind not in "iuf" or (
        given.dtype.kind == "f" and (given != given.round()).any()
    ):
        raise ValueError("cells must hold whole numbers: those of the vertices.")
    for k in np.flatnonzero((given < 0) | (given >= n))[:1] // given.shape[1]:
        raise ValueError(
            f"Cell {k} is out of range: it lists {given[k].tolist()}, but the vertices are "
            f"numbered 0 to {n - 1}."
        )
    return np.array(given, np.int32, order="C")


def _measure(vertices: Values, cells: Indices) -> tuple[Values, Values]:
    """Return each cell's length or area, and its longest edge. Only differences enter them."""
    u, v = (np.array([x[cells[:, k]] - x[cells[:, 0]] for x in vertices.T]) for k in (1, -1))
    diameters = np.sqrt(reduce(np.maximum, [np.square(side).sum(axis=0) for side in (u, v, u - v)]))
    if cells.shape[1] == 2:
        return diameters, diameters
    minors = (u[i] * v[j] - u[j] * v[i] for i in range(len(u)) for j in range(i))
    return np.sqrt(sum(map(np.square, minors))) / 2, diameters

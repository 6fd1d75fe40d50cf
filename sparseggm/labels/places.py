"""Labels that know where their nodes are, in the user's units."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.base import Labels, Node
from sparseggm.labels.forms import Listed
from sparseggm.labels.layout import Layout
from sparseggm.labels.matching import BY_POSITION
from sparseggm.labels.simple import RangeLabels
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.tolerances import COORDINATE_ERROR, SAME_CELL

if TYPE_CHECKING:
    from sparseggm.geometry.mesh import Mesh


class MeshLabels(RangeLabels):
    """The numbers of a mesh's vertices."""

    def __init__(self, mesh: Mesh) -> None:
        super().__init__(len(mesh.vertices))
        self.mesh = mesh

    def _parts(self) -> tuple[object, ...]:
        return (self.mesh,)

    def _layout_of(self, indices: Indices) -> Layout | None:
        return self.layout.take(indices)


class Placed(Labels):
    """A coordinate axis: any `labels`, with `positions` that ascend or descend."""

    def __init__(self, labels: Labels, positions: Values) -> None:
        self.labels, self.positions = labels, positions
        self.dim = getattr(labels, "dim", None)

    def _parts(self) -> tuple[object, ...]:
        return self.labels, self.positions

    def fractional_indices(self, points: Values) -> Values:
        return fractional_indices(points, self.positions)

    def direction_of(self, coordinate: Listed, name: str) -> int:
        given = np.asarray(coordinate)
        if len(self) < 2 or given.shape != (len(self),) or given.dtype.kind not in "iuf":
            return 0
        origin, spacing = self.positions.min(), np.abs(np.diff(self.positions)).min()
        for way in (1, -1):
            if np.abs(given[::way] - self.positions).max() <= SAME_CELL * spacing:
                return way
        # A grid from 0 may stand for any raster. But one that it nearly fits would be mirrored.
        overlaps = given.max() > origin and given.min() < self.positions.max()
        if origin != 0 or (spacing != 1 and overlaps and given[0] > given[-1]):
            raise ValueError(
                f"The coordinates of {name} run from {given[0]} to {given[-1]}, but the grid's "
                f"cells from {origin} to {self.positions.max()}. On that axis they need "
                f"origin={given.min()}, which is the centre of a cell, and "
                f"spacing={np.ptp(given) / (len(given) - 1):.12g}. {BY_POSITION}"
            )
        return 0

    @property
    def is_numbered(self) -> bool:
        return self.labels.is_numbered

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, label: object) -> int:
        return self.labels.find(label)

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        return self.labels.find_all(labels)

    def label(self, index: int) -> Node:
        return self.labels.label(index)

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        return self.labels.at(indices)


def fractional_indices(points: Values, positions: Values) -> Values:
    """Return k + s for a point that is a share s of the way on from node k, or NaN outside."""
    if not len(positions):
        return np.full(len(points), np.nan)
    sign = np.copysign(1, positions[-1] - positions[0])
    indices = np.interp(sign * points, sign * positions, np.arange(len(positions)))
    nearest = np.nan_to_num(indices).round().astype(np.intp)
    # A computed coordinate may miss a node, and so the line's end, by its round-off.
    is_node = np.abs(points - positions[nearest]) <= COORDINATE_ERROR * np.abs(positions).max()
    is_inside = (positions.min() <= points) & (points <= positions.max())
    return np.where(is_node, nearest, np.where(is_inside, indices, np.nan))

"""Where nodes stand in an array, such as a grid's cells."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from sparseggm.labels.base import Labels


class Layout(NamedTuple):
    """Where nodes stand in an array, which has the labels `axes` along its axes."""

    axes: tuple[Labels, ...]
    periodic: tuple[bool, ...]
    cells: NDArray[np.integer] | None = None
    """Each node's flat position in the array, or None if the nodes fill it in C order."""
    domain: NDArray[np.integer] | None = None
    """The cells that a mask kept, or None for all. Those that are not nodes have been left out."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def dims(self) -> list[Hashable]:
        """The names of the axes, which only a labelled mask gives."""
        return [getattr(axis, "dim", None) for axis in self.axes]

    @property
    def places(self) -> tuple[NDArray[np.intp], ...]:
        """Each node's position along each axis."""
        cells = np.arange(math.prod(self.shape)) if self.cells is None else self.cells
        return np.unravel_index(cells, self.shape)

    def take(self, indices: NDArray[np.integer]) -> Layout:
        return self._replace(cells=indices if self.cells is None else self.cells[indices])

    def refuse_mirrored_mask(self, k: int, name: str) -> None:
        """Raise if it matters whether a mask with no labels is reversed on axis k, as data are."""
        if self.domain is not None and self.axes[k].is_numbered:
            kept = np.bincount(self.domain, minlength=math.prod(self.shape)).reshape(self.shape)
            if not np.array_equal(kept, np.flip(kept, k)):
                raise ValueError(
                    f"The grid's mask is ambiguous: it has no labels, and {name} is reversed by "
                    "its coordinates, as a north-up raster is. Pass the mask as a DataArray too."
                )

    def gather(self, array: Values) -> Values:
        """Return each node's entry of an array of this shape."""
        return array.ravel() if self.cells is None else array.ravel()[self.cells]

    def scatter(self, values: Values) -> Values:
        """Lay out a last axis with a value per node, with NaN where there is no node."""
        if self.cells is not None:
            filled = np.full((*values.shape[:-1], math.prod(self.shape)), np.nan)
            filled[..., self.cells] = values
            values = filled
        return values.reshape(values.shape[:-1] + self.shape)

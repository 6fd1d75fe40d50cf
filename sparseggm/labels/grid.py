"""The labels of grid cells, computed from their positions."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparseggm.labels.base import Labels, Node, Subset
from sparseggm.labels.forms import Listed, as_integer_rows, as_list, as_whole, plain
from sparseggm.labels.layout import Layout
from sparseggm.labels.simple import ListedLabels, RangeLabels
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices


class Coordinate(ListedLabels):
    """The labels that a mask had along its dimension `dim`. Times are text, which can be saved."""

    def __init__(self, labels: Iterable[object], dim: Hashable) -> None:
        super().__init__(list(map(_number_or_text, labels)))
        self.dim = dim

    def _parts(self) -> tuple[object, ...]:
        return self._labels, self.dim

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        return super().find_all(list(map(_number_or_text, as_list(labels))))


def _number_or_text(label: object) -> Node:
    label = plain(label)
    return label if isinstance(label, int | float) and math.isfinite(label) else str(label)


class GridLabels(Labels):
    """The index tuples of an array of `shape`, in C order.

    `cells` holds each node's flat position in that array, also after `take`. `periodic` says
    whether each axis wraps round. Data are matched to `axes`, which by default number the cells.
    """

    def __init__(
        self, shape: Iterable[int], periodic: Iterable[bool] = (), axes: Iterable[Labels] = ()
    ) -> None:
        self.shape = tuple(map(int, shape))
        self.periodic = tuple(map(bool, periodic)) or (False,) * len(self.shape)
        self.axes = tuple(axes) or tuple(map(RangeLabels, self.shape))
        self._plane = self.shape if len(self.shape) == 2 else (0, 0)

    @property
    def cells(self) -> Indices:
        return np.arange(len(self), dtype=np.int32)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __iter__(self) -> Iterator[Node]:
        return product(*map(range, self.shape))

    def _parts(self) -> tuple[object, ...]:
        return self.shape, self.periodic, self.axes

    def find(self, label: object) -> int:
        match label:
            case (i, j) if type(label) is tuple and type(i) is int is type(j):
                height, width = self._plane  # the usual case, at a third of the loop's cost
                if 0 <= i < height and 0 <= j < width:
                    return i * width + j
        if not isinstance(label, tuple) or len(label) != len(self.shape):
            return -1
        cell = 0
        for axis, size in enumerate(self.shape):
            if type(index := label[axis]) is not int:
                index = as_whole(index)
            if not 0 <= index < size:
                return -1
            cell = cell * size + index
        return cell

    def label(self, index: int) -> Node:
        label: tuple[int, ...] = ()
        for size in reversed(self.shape):
            index, position = divmod(index, size)
            label = (position, *label)
        return label

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        rows = as_integer_rows(labels, len(self.shape))
        if rows is None:
            return super().find_all(labels)
        cells, inside = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
        for index, size in zip(rows.T, self.shape, strict=True):
            inside &= (index >= 0) & (index < size)
            cells = cells * size + index
        return np.where(inside, cells, -1)

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        return list(zip(*(a.tolist() for a in np.unravel_index(indices, self.shape)), strict=True))

    def take(self, indices: ArrayLike) -> Labels:
        return GridSubset(self, np.array(indices, np.int32))

    def masked(self, cells: ArrayLike) -> Labels:
        """Return these cells as a grid of their own, for which the others do not exist."""
        domain = np.array(cells, np.int32)
        return GridSubset(self, domain, domain)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.axes, self.periodic)

    def _layout_of(self, indices: Indices) -> Layout | None:
        return self.layout.take(indices)


class GridSubset(Subset, GridLabels):
    """Some cells of a grid. `domain` holds those that its mask kept, if it has one."""

    parent: GridLabels
    __iter__ = Labels.__iter__

    def __init__(self, parent: GridLabels, indices: Indices, domain: Indices | None = None) -> None:
        super().__init__(parent, indices)
        self.shape, self.periodic, self.domain = parent.shape, parent.periodic, domain

    @property
    def cells(self) -> Indices:
        return self.indices

    @cached_property
    def layout(self) -> Layout:
        return self.parent.layout._replace(cells=self.indices, domain=self.domain)

    def take(self, indices: ArrayLike) -> Labels:
        return GridSubset(self.parent, self.indices[np.asarray(indices, np.intp)], self.domain)

    def _parts(self) -> tuple[object, ...]:
        return self.parent, self.indices, self.domain

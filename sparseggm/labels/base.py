"""What every kind of label shares: selecting nodes, and reading a value for each."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date
from enum import Enum
from typing import SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparseggm.errors import UnknownNodeError
from sparseggm.labels.forms import (
    Listed,
    as_list,
    collect,
    is_mask,
    is_one,
    listed_rows,
    plain,
    refuse_set,
)
from sparseggm.labels.layout import Layout
from sparseggm.labels.matching import match_listed, match_nodes, moves, names_nodes, pick, turned
from sparseggm.labels.values import (
    Axes,
    Axis,
    Container,
    Data,
    UserLabel,
    axes_of,
    first_axis,
    numbers_of,
)
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Values

Node: TypeAlias = Hashable
Nodes: TypeAlias = Node | Iterable[Node]
# The labels that a type checker can tell from collections of them, which may be hashable too.
OneNode: TypeAlias = str | bytes | tuple[Node, ...] | float | np.generic | date | Enum

# Up to this many labels, a Python loop beats setting up array operations.
FEW = 16
# Iteration makes this many labels at a time, to hold few Python objects.
BATCH = 4096


class Labels(Sequence[UserLabel]):
    """The labels of a model's nodes, in order: an immutable sequence with fast look-up.

    Examples
    --------
    >>> import sparseggm as sg
    >>> nodes = sg.iid(["a", "b", "c"]).nodes
    >>> nodes[0], nodes[1:], "c" in nodes
    ('a', ['b', 'c'], True)
    """

    @abstractmethod
    def find(self, label: object) -> int:
        """Return the index of `label`, or -1."""

    @abstractmethod
    def label(self, index: int) -> Node:
        """Return the label at a Python int in `range(len(self))`."""

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        """Apply `find` to each label. The rows of a 2-D array stand for tuples."""
        return np.fromiter(map(self.find, as_list(labels)), np.int32, len(labels))

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        """Return the labels at `indices`, as a list."""
        return list(map(self.label, indices.tolist()))

    def take(self, indices: ArrayLike) -> Labels:
        """Return the labels at `indices`, with no object for each. Look-ups need them distinct."""
        return Subset(self, np.array(indices, np.int32))

    @property
    def is_numbered(self) -> bool:
        """Whether these are the default labels, 0..n-1."""
        return self == range(len(self))

    @property
    def layout(self) -> Layout:
        """The array that the nodes fill. Unless they are cells of a grid, it has one axis."""
        return Layout((self,), (False,))

    def direction_of(self, coordinate: Listed, name: str) -> int:
        """Return 1 if these are the nodes' positions, and -1 if they are those in reverse.

        Return 0 if they say nothing of the positions, and raise if they contradict them.
        """
        return 0

    def _layout_of(self, indices: Indices) -> Layout | None:
        """Return where some of the nodes stand, if they keep their places in a grid."""
        return None

    def index(self, label: object) -> int:  # type: ignore[override]
        """Return the position of a label, without a search.

        Parameters
        ----------
        label : hashable
            A node's label.

        Returns
        -------
        int
            Its place in results, and its row of J.

        Raises
        ------
        UnknownNodeError
            If no node has it.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.grid((2, 3)).nodes.index((1, 0))
        3
        """
        if (index := self.find(label)) < 0:
            raise self.unknown(label)
        return index

    def locate(self, nodes: Nodes | Data, *, ordered: bool = True) -> tuple[Indices, bool]:
        """Return the indices of `nodes`, and whether that was a single label.

        A string, a tuple or a non-iterable is one node, `()` is none, a boolean array is a mask,
        and any other iterable is several nodes. A set is refused if `ordered`.
        """
        if is_one(nodes):
            return np.array([self.index(nodes)], np.int32), True
        if ordered:
            refuse_set(nodes)
        if nodes is self:
            return np.arange(len(self), dtype=np.int32), False
        if isinstance(nodes, Subset) and (indices := self._find_subset(nodes)) is not None:
            return indices, False
        labels = collect(nodes)
        if isinstance(labels, np.ndarray) and labels.ndim == 0:
            return self.locate(labels[()])
        if isinstance(labels, np.ndarray) and labels.dtype == bool:
            mask = labels
            if (axes := axes_of(nodes)) or labels.shape != (len(self),):
                mask = self.arranged(labels.astype(float), axes, "The mask")
                self._refuse_values(np.isnan(mask), mask, "The mask")
            return np.flatnonzero(mask).astype(np.int32), False
        return self._indices_of(labels), False

    def _find_subset(self, nodes: Subset) -> Indices | None:
        """Return the indices of labels taken from these, if that needs no look-up."""
        return nodes.indices.copy() if nodes.parent is self else None

    def _indices_of(self, labels: Listed) -> Indices:
        if isinstance(labels, list) and len(labels) <= FEW:
            return np.array([self.index(label) for label in labels], np.int32)
        indices = self.find_all(labels)
        if len(indices) and indices.min() < 0:
            raise self.unknown(labels[indices.argmin()])
        return indices.astype(np.int32, copy=False)

    def group(self, nodes: Container) -> list[int] | Indices:
        """Like `locate` for an unordered set, but a few nodes give a list, which is quicker."""
        kind = type(nodes)
        if kind is str or kind is int or kind is tuple:
            if (index := self.find(nodes)) >= 0:
                return [index]
            if nodes == ():
                return []
        elif (kind is set or (kind is list and not is_mask(nodes))) and len(nodes) <= FEW:
            indices = []
            for label in nodes:  # quicker than a comprehension, which is a call in Python 3.11
                indices.append(self.find(label))
            if -1 not in indices:
                return indices
        return self.locate(nodes, ordered=False)[0]

    def refuse_repeats(self, indices: NDArray[np.integer]) -> None:
        """Raise ValueError if an index occurs twice."""
        if not np.count_nonzero(indices[1:] <= indices[:-1]):
            return
        ascending = np.sort(indices)
        if len(repeats := ascending[1:][ascending[1:] == ascending[:-1]]):
            raise ValueError(f"Node {self[repeats[0]]!r} is listed twice. List each node once.")

    def permutation(self, nodes: Nodes, name: str) -> Indices:
        """Return the indices of a sequence that must list every node once."""
        order, _ = self.locate(list(nodes) if isinstance(nodes, tuple) else nodes)
        self.refuse_repeats(order)
        if len(order) < len(self):
            missing = self[int(np.bincount(order, minlength=len(self)).argmin())]
            raise ValueError(f"{name} must list every node, but leaves out {missing!r}.")
        return order

    def align(
        self, values: Data, name: str, *, scalar: bool = False, missing: bool = False
    ) -> Values:
        """Return a new array of one finite value per node, from a vector, a mapping or a grid.

        With `scalar`, one number serves every node. With `missing`, NaN is allowed, and stands
        for masked entries and for labels that are left out.
        """
        numbers = numbers_of(values, name)
        if scalar and numbers.ndim == 0:
            numbers = np.full(len(self), numbers)
        aligned = self.arranged(numbers, axes_of(values), name)
        self._refuse_values(np.isinf(aligned) if missing else ~np.isfinite(aligned), aligned, name)
        return aligned

    def arranged(self, numbers: Values, axes: Axes, name: str) -> Values:
        """Return a value for each node, from numbers that have these labels along their axes."""
        if axes:
            numbers, axes = self.shaped(numbers, axes)
        if len(axes) == 1 and not self._is_along_grid(axes[0]):
            numbers, axes = pick(numbers, match_nodes(axes[0], self, name)), ()
        if not axes and numbers.shape == (len(self),):
            return numbers
        layout, shape = self.layout, numbers.shape
        if len(axes) == len(layout.axes):
            numbers, axes = turned(numbers, axes, layout.dims)
        if numbers.shape != layout.shape:
            grid = f", or the grid's shape {layout.shape}" if len(layout.axes) > 1 else ""
            raise ValueError(
                f"{name} has shape {shape}, but must have length {len(self)}: "
                f"one value per node{grid}."
            )
        for k, axis in enumerate(axes):
            order = match_nodes(axis, layout.axes[k], name, grid=True)
            if axis is not None and moves(order) and not names_nodes(axis, layout.axes[k]):
                layout.refuse_mirrored_mask(k, name)
            numbers = pick(numbers, order, k)
        return layout.gather(numbers)

    def shaped(self, numbers: Values, axes: Axes) -> tuple[Values, Axes]:
        """Return a single row as a vector, and a grid that was stacked as a grid."""
        if axes and axes[0] is None and numbers.shape == (1, len(self)) != self.layout.shape:
            return numbers[0], axes[1:]  # polars gives a table's means as one row
        if len(axes) == 1 and axes[0] is not None and (levels := axes[0].unstacked()):
            shape = tuple(map(len, levels))
            has_floats = any(level.kind == "floating" for level in levels)
            if sorted(shape) == sorted(self.layout.shape) and (
                has_floats or not names_nodes(axes[0], self)
            ):
                return numbers.reshape(shape), levels
        return numbers, axes

    def _is_along_grid(self, axis: Axis | None) -> bool:
        """Say whether a vector's labels are the coordinate of a grid that has one axis."""
        if axis is None or not axis.is_coordinate:
            return False
        cells, *others = self.layout.axes
        return cells is not self and not others and len(axis) == len(cells)

    def assignment(self, nodes: Nodes | Data, values: Data | None = None) -> tuple[Indices, Values]:
        """Return distinct indices and their finite values, from a mapping or `nodes, values`."""
        if nodes is None or values is None:
            axes = axes_of(mapping := nodes if values is None else values)
            if len(axes) != 1 or axes[0] is None:
                raise TypeError("Pass a mapping from nodes to values, or nodes and then values.")
            indices, given = (
                self._indices_of(collect(axes[0].labels)),
                numbers_of(mapping, "values"),
            )
        else:
            indices, _ = self.locate(nodes, ordered=False)
            given = numbers_of(values, "values")
            order = match_listed(first_axis(values), listed_rows(nodes), indices, self, "values")
            if order is None and given.ndim:
                refuse_set(nodes)
            given = pick(given, order)
        self.refuse_repeats(indices)
        return indices, self.take(indices).align(given, "values", scalar=True)

    def _refuse_values(self, bad: NDArray[np.bool_], values: Values, name: str) -> None:
        if np.count_nonzero(bad):
            index = int(bad.argmax())
            fault = "missing or NaN" if np.isnan(values[index]) else "infinite"
            raise ValueError(f"{name} must be finite, but is {fault} at node {self[index]!r}.")

    def unknown(self, label: object, remedy: str = "") -> UnknownNodeError:
        """Return the error for a label that is no node."""
        label = plain(label)
        if (twin := _other_type(label)) is not None and twin in self:
            kind = type(twin).__name__
            remedy = f" {twin!r} is one: convert the labels to {kind}, as .astype({kind}) does."
        message = f"{label!r} is not a node. The nodes are {self!r}.{remedy}"
        if isinstance(label, tuple) and all(part in self for part in label):
            message += " A tuple is one label: pass a list for several nodes."
        return UnknownNodeError(message, label)

    @overload
    def __getitem__(self, index: SupportsIndex) -> UserLabel: ...
    @overload
    def __getitem__(self, index: slice) -> Labels: ...
    def __getitem__(self, index: SupportsIndex | slice) -> UserLabel:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        return self.label(range(len(self))[index])

    def __iter__(self) -> Iterator[UserLabel]:
        for start in range(0, len(self), BATCH):
            yield from self.at(np.arange(start, min(start + BATCH, len(self))))

    def __contains__(self, label: object) -> bool:
        return self.find(label) >= 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels | list | tuple | range):
            return NotImplemented
        if type(other) is type(self) and all(map(_same, self._parts(), other._parts())):
            return True
        return len(self) == len(other) and all(map(operator.eq, self, other))

    @abstractmethod
    def _parts(self) -> tuple[object, ...]:
        """Return the constructor's arguments."""

    def __reduce__(self) -> tuple[type[Labels], tuple[object, ...]]:
        return type(self), self._parts()

    def __repr__(self) -> str:
        if len(self) <= 8:
            return repr(list(self))
        return f"[{self[0]!r}, {self[1]!r}, {self[2]!r}, ..., {self[-1]!r}]"


class Subset(Labels):
    """The labels of `parent` at `indices`."""

    def __init__(self, parent: Labels, indices: Indices) -> None:
        self.parent, self.indices = parent, indices
        indices.flags.writeable = False

    def __len__(self) -> int:
        return len(self.indices)

    def _parts(self) -> tuple[object, ...]:
        return self.parent, self.indices

    @cached_property
    def rank(self) -> Indices:
        """Each of the parent's labels' place here, counted from 1, or 0 if it is left out.

        Zeros leave most pages of a small subset's table untouched. The spare last entry answers
        for -1, the parent's "unknown".
        """
        rank = np.zeros(len(self.parent) + 1, np.int32)
        rank[self.indices] = np.arange(1, len(self) + 1, dtype=np.int32)
        return rank

    @property
    def layout(self) -> Layout:
        return self.parent._layout_of(self.indices) or Layout((self,), (False,))

    def find(self, label: object) -> int:
        return self.rank.item(self.parent.find(label)) - 1

    def label(self, index: int) -> Node:
        return self.parent.label(self.indices.item(index))

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        return self.rank[self.parent.find_all(labels)] - 1

    def _find_subset(self, nodes: Subset) -> Indices | None:
        if nodes.parent is not self.parent:
            return None
        indices = self.rank[nodes.indices] - 1
        return indices if indices.min(initial=0) >= 0 else None

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        return self.parent.at(self.indices[indices])

    def take(self, indices: ArrayLike) -> Labels:
        return type(self)(self.parent, self.indices[np.asarray(indices, np.intp)])


def _other_type(label: object) -> int | str | None:
    """Return an integer as text, or a numeral as an integer."""
    if isinstance(label, str):
        return int(label) if label.isdecimal() and len(label) < 20 else None
    return str(label) if type(label) is int else None


def _same(a: Container, b: Container) -> bool:
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b

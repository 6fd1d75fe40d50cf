"""The default labels 0..n-1, and labels that the user lists."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparseggm.models.labels.base import Labels, Node
from sparseggm.models.labels.forms import (
    as_integers,
    as_list,
    as_whole,
    is_one,
    plain,
    refuse_set,
)


def as_labels(nodes: Any, n: int | None = None) -> Labels:
    """Return the labels for `n` nodes (any number, if None). No `nodes` means 0..n-1."""
    if nodes is None and n is not None:
        nodes = range(n)
    if isinstance(nodes, range) and nodes == range(len(nodes)):
        nodes = RangeLabels(len(nodes))
    if not isinstance(nodes, Labels):
        refuse_set(nodes)
        one = is_one(nodes) and not isinstance(nodes, tuple)
        labels = [nodes] if one else as_list(nodes)
        kinds = set(map(type, labels))
        if kinds == {tuple}:
            kinds = set(map(type, chain.from_iterable(labels)))
        if not kinds <= {int, str}:
            labels = list(map(plain, labels))
        nodes = ListedLabels(labels)
    if n is not None and len(nodes) != n:
        raise ValueError(f"nodes has length {len(nodes)}, but the model has {n} nodes.")
    return nodes


class RangeLabels(Labels):
    """The labels 0..n-1."""

    def __init__(self, n: int) -> None:
        self._n = int(n)

    def __len__(self) -> int:
        return self._n

    def _parts(self) -> tuple[Any, ...]:
        return (self._n,)

    def find(self, label: Any) -> int:
        index = label if type(label) is int else as_whole(label)
        return index if 0 <= index < self._n else -1

    def label(self, index: int) -> int:
        return index

    def find_all(self, labels: list[Any] | NDArray[Any]) -> NDArray[np.integer]:
        whole = as_integers(labels)
        if whole is None or whole.ndim != 1:
            return super().find_all(labels)
        return np.where((whole >= 0) & (whole < self._n), whole, -1)

    def at(self, indices: NDArray[np.integer]) -> list[Any]:
        return indices.tolist()


class ListedLabels(Labels):
    """Any hashable labels, looked up in a dictionary."""

    def __init__(self, labels: list[Node]) -> None:
        self._labels = labels
        try:
            self._index = dict(zip(labels, range(len(labels)), strict=True))
        except TypeError as error:
            raise TypeError(f"Node labels must be hashable ({error}).") from None
        if len(self._index) < len(labels):
            repeated = next(label for i, label in enumerate(labels) if self._index[label] != i)
            raise ValueError(f"Duplicate label {repeated!r}: each node needs its own.")
        if () in self._index:
            raise ValueError("() cannot label a node, because it stands for no nodes.")

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels)

    def _parts(self) -> tuple[Any, ...]:
        return (self._labels,)

    def find(self, label: Any) -> int:
        try:
            return self._index.get(label, -1)
        except TypeError:  # unhashable
            return -1

    def label(self, index: int) -> Any:
        return self._labels[index]

    def find_all(self, labels: list[Any] | NDArray[Any]) -> NDArray[np.integer]:
        with suppress(TypeError):
            found = map(self._index.get, as_list(labels), repeat(-1))
            return np.fromiter(found, np.int32, len(labels))
        return super().find_all(labels)

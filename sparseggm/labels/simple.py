"""The default labels 0..n-1, and labels that the user lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.base import Labels, Node
from sparseggm.labels.forms import (
    Listed,
    as_integers,
    as_list,
    as_whole,
    collect,
    is_one,
    plain,
    refuse_set,
)
from sparseggm.labels.values import Container
from sparseggm.lazy import cached_property

# From this many labels on, array operations repay their setting up.
MANY = 2000
# Integer labels are looked up in an array, if that has at most this many places for each.
SPARSEST = 32


def as_labels(nodes: Container, n: int | None = None) -> Labels:
    """Return the labels for `n` nodes (any number, if None). No `nodes` means 0..n-1."""
    if nodes is None and n is not None:
        return RangeLabels(n)
    if isinstance(nodes, range) and nodes == range(len(nodes)):
        nodes = RangeLabels(len(nodes))
    if not isinstance(nodes, Labels):
        refuse_set(nodes)
        one = is_one(nodes) and not isinstance(nodes, tuple)
        nodes = _read([nodes] if one else nodes)
    if n is not None and len(nodes) != n:
        raise ValueError(f"nodes has length {len(nodes)}, but the model has {n} nodes.")
    return nodes


def _read(nodes: Iterable[Node]) -> Labels:
    is_array = getattr(nodes, "ndim", 0) == 1 and np.asarray(nodes).dtype.kind in "iu"
    if is_array and (numbered := _numbered(as_integers(collect(nodes)))):
        return numbered
    labels = as_list(nodes)
    kinds = set(map(type, labels))
    if kinds == {int} and len(labels) >= MANY and (numbered := _numbered(as_integers(labels))):
        return numbered
    if kinds == {tuple}:
        kinds = set(map(type, chain.from_iterable(labels)))
    return ListedLabels(labels if _are_plain(kinds) else list(map(plain, labels)))


def _are_plain(kinds: set[type]) -> bool:
    return not any(issubclass(kind, np.generic | np.ndarray | tuple) for kind in kinds)


def _numbered(labels: NDArray[np.integer] | None) -> Labels | None:
    """Return many distinct natural numbers as a subset of a range, which needs no dictionary."""
    if labels is None or len(labels) < MANY or labels.min() < 0:
        return None
    if (top := int(labels.max())) >= min(SPARSEST * len(labels), np.iinfo(np.int32).max):
        return None
    places = np.arange(len(labels))
    if np.array_equal(labels, places):
        return RangeLabels(len(labels))
    subset = RangeLabels(top + 1).take(labels)
    return subset if np.array_equal(subset.find_all(labels), places) else None  # else some repeat


class RangeLabels(Labels):
    """The labels 0..n-1."""

    def __init__(self, n: int) -> None:
        self._n = int(n)

    def __len__(self) -> int:
        return self._n

    def _parts(self) -> tuple[object, ...]:
        return (self._n,)

    def find(self, label: object) -> int:
        index = label if type(label) is int else as_whole(label)
        return index if 0 <= index < self._n else -1

    def label(self, index: int) -> int:
        return index

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        whole = as_integers(labels)
        if whole is None or whole.ndim != 1:
            return super().find_all(labels)
        return np.where((whole >= 0) & (whole < self._n), whole, -1)

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        return indices.tolist()

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._n))

    def __eq__(self, other: object) -> bool:
        other = range(len(other)) if isinstance(other, RangeLabels) else other
        return other == range(self._n) if isinstance(other, range) else super().__eq__(other)


class ListedLabels(Labels):
    """Any hashable labels, looked up in a dictionary."""

    def __init__(self, labels: list[Node]) -> None:
        self._labels = labels
        try:
            # Distinct hashes prove the labels distinct, in a fraction of a dictionary's time.
            if len(labels) < MANY or _share_a_hash([*labels, ()]):
                self._refuse_clashes()
        except TypeError as error:
            raise TypeError(f"Node labels must be hashable ({error}).") from None

    @cached_property
    def _index(self) -> dict[Node, int]:
        return dict(zip(self._labels, range(len(self)), strict=True))

    def _refuse_clashes(self) -> None:
        if len(self._index) < len(self):
            repeated = next(label for i, label in enumerate(self) if self._index[label] != i)
            raise ValueError(f"Duplicate label {repeated!r}: each node needs its own.")
        if () in self._index:
            raise ValueError("() cannot label a node, because it stands for no nodes.")

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[Node]:
        return iter(self._labels)

    def _parts(self) -> tuple[object, ...]:
        return (self._labels,)

    def find(self, label: object) -> int:
        try:
            return self._index.get(label, -1)
        except TypeError:  # unhashable
            return -1

    def label(self, index: int) -> Node:
        return self._labels[index]

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        labels = labels if isinstance(labels, list) else as_list(labels)
        with suppress(KeyError, TypeError, ValueError):  # some label is not a node
            if labels == self._labels:
                return np.arange(len(self), dtype=np.int32)
            if len(labels) > 1:  # this tight loop waits least for memory
                return np.fromiter(itemgetter(*labels)(self._index), np.int32, len(labels))
        return super().find_all(labels)

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        return list(map(self._labels.__getitem__, indices.tolist()))


def _share_a_hash(labels: list[Node]) -> bool:
    hashes = np.sort(np.fromiter(map(hash, labels), np.int64, len(labels)))
    return bool((hashes[1:] == hashes[:-1]).any())

"""The labels of composed models: pairs, made only when someone asks for them."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain, repeat
from typing import TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparseggm.errors import UnknownNodeError
from sparseggm.labels.base import Labels, Node, Subset
from sparseggm.labels.forms import Listed, as_list
from sparseggm.labels.layout import Layout
from sparseggm.labels.simple import ListedLabels
from sparseggm.labels.values import UserLabel
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices

Name = TypeVar("Name", bound=Node)  # of a block. A Mapping[str, …] is no Mapping[Node, …]


class JoinedLabels(Labels):
    """The pairs (name, label), block after block. Block k starts at `starts[k]`.

    >>> from sparseggm.labels import as_labels
    >>> JoinedLabels({"beta": as_labels(["slope"]), "u": as_labels(None, 2)})
    [('beta', 'slope'), ('u', 0), ('u', 1)]
    """

    def __init__(self, blocks: Mapping[Node, Labels] | Iterable[tuple[Node, Labels]]) -> None:
        self.blocks = dict(blocks)
        self.names = ListedLabels(list(self.blocks))
        self.starts = list(accumulate(map(len, self.blocks.values()), initial=0))

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[tuple[Node, UserLabel]]:
        return chain.from_iterable(zip(repeat(name), block) for name, block in self.blocks.items())

    def _parts(self) -> tuple[object, ...]:
        return (tuple(self.blocks.items()),)

    def find(self, label: object) -> int:
        if not _is_pair(label) or (block := self.names.find(label[0])) < 0:
            return -1
        index = self.blocks[label[0]].find(label[1])
        return self.starts[block] + index if index >= 0 else -1

    def label(self, index: int) -> tuple[Node, UserLabel]:
        block = bisect_right(self.starts, index) - 1
        name = self.names.label(block)
        return name, self.blocks[name].label(index - self.starts[block])

    def block(self, name: Node) -> Labels:
        """Return the labels of the block of this name."""
        if name not in self.names:
            raise UnknownNodeError(f"No block is named {name!r}. They are {self.names!r}.", name)
        return self.blocks[name]

    def _layout_of(self, indices: Indices) -> Layout | None:
        """Nodes that all lie in one block stand as they do there."""
        if not len(indices):
            return None
        k = bisect_right(self.starts, indices.min()) - 1
        if indices.max() >= self.starts[k + 1]:
            return None
        block, within = self.blocks[self.names.label(k)], indices - self.starts[k]
        is_whole = np.array_equal(within, np.arange(len(block)))
        return (block if is_whole else block.take(within)).layout


class ProductLabels(Labels):
    """The pairs (label of `first`, label of `second`), in the order of a Kronecker product.

    >>> from sparseggm.labels import as_labels
    >>> ProductLabels(as_labels(["a", "b"]), as_labels(None, 2))
    [('a', 0), ('a', 1), ('b', 0), ('b', 1)]
    """

    def __init__(self, first: Labels, second: Labels) -> None:
        self.first, self.second = first, second
        self._stride = len(second)

    def __len__(self) -> int:
        return len(self.first) * self._stride

    def _parts(self) -> tuple[object, ...]:
        return self.first, self.second

    def find(self, label: object) -> int:
        if not _is_pair(label):
            return -1
        i, j = self.first.find(label[0]), self.second.find(label[1])
        return i * self._stride + j if i >= 0 and j >= 0 else -1

    def label(self, index: int) -> Node:
        i, j = divmod(index, self._stride)
        return self.first.label(i), self.second.label(j)

    def find_all(self, labels: Listed) -> NDArray[np.integer]:
        if isinstance(labels, np.ndarray) and labels.shape[1:] == (2,):
            i, j = self.first.find_all(labels[:, 0]), self.second.find_all(labels[:, 1])
        elif all(map(_is_pair, pairs := as_list(labels))):
            i = self.first.find_all([pair[0] for pair in pairs])
            j = self.second.find_all([pair[1] for pair in pairs])
        else:
            return super().find_all(labels)
        return np.where((i >= 0) & (j >= 0), i * self._stride + j, -1)

    def at(self, indices: NDArray[np.integer]) -> list[Node]:
        i, j = np.divmod(indices, max(self._stride, 1))
        return list(zip(self.first.at(i), self.second.at(j), strict=True))

    @cached_property
    def layout(self) -> Layout:
        """The axes of the first factor, and then those of the second."""
        a, b = self.first.layout, self.second.layout
        height, width = math.prod(a.shape), math.prod(b.shape)

        def pairs(
            i: NDArray[np.integer] | None, j: NDArray[np.integer] | None
        ) -> NDArray[np.integer] | None:
            if i is None and j is None:
                return None
            i = np.arange(height) if i is None else i.astype(np.int64)
            return np.add.outer(i * width, np.arange(width) if j is None else j).ravel()

        cells, domain = pairs(a.cells, b.cells), pairs(a.domain, b.domain)
        return Layout(a.axes + b.axes, a.periodic + b.periodic, cells, domain)

    def _layout_of(self, indices: Indices) -> Layout | None:
        return self.layout.take(indices)


def find_block(nodes: Labels, name: Node) -> tuple[Indices, Labels]:
    """Return the indices of a block's nodes among those left of a join, and their own labels."""
    joined = nodes.parent if isinstance(nodes, Subset) else nodes
    if not isinstance(joined, JoinedLabels):
        raise ValueError("block needs a model that sg.join made, or one derived from it.")
    block, start = joined.block(name), joined.starts[joined.names.find(name)]
    indices = np.arange(start, start + len(block), dtype=np.int32)
    if not isinstance(nodes, Subset):
        return indices, block
    indices = nodes.rank[indices] - 1
    left = indices >= 0
    return indices[left], block if left.all() else block.take(np.flatnonzero(left))


def describe_blocks(nodes: Labels) -> str:
    """Return the end of a model's repr, which names its blocks if it has any."""
    joined = nodes.parent if isinstance(nodes, Subset) else nodes
    return f"; blocks {joined.names!r}" if isinstance(joined, JoinedLabels) else ""


def _is_pair(label: object) -> TypeGuard[tuple[Node, Node]]:
    return isinstance(label, tuple) and len(label) == 2

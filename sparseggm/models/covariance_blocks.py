"""The covariances within many small groups of nodes, such as poses."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from sparseggm import memory
from sparseggm.labels import Labels, Node
from sparseggm.labels.forms import Listed, as_list, collect, is_one, refuse_set
from sparseggm.laws.base import Law
from sparseggm.linalg.arrays import Indices, Values


@memory.collection_paused()
def read_groups(groups: Iterable[Iterable[Node]], nodes: Labels) -> Indices:
    """Return a row of indices for each group."""
    refuse_set(groups)
    if hasattr(groups, "__array__") and (table := np.asanyarray(groups)).ndim > 1:
        count, size, *label = table.shape  # a third axis holds the parts of a tuple
        return _indices(table.reshape(count * size, *label), nodes).reshape(count, size)
    listed = []
    for group in [groups] if is_one(groups) and not isinstance(groups, tuple) else groups:
        if is_one(group) and not isinstance(group, tuple):
            raise ValueError(f"Each group must be a sequence of labels, but one is {group!r}.")
        if isinstance(group, tuple) and group in nodes and group[0] not in nodes:
            raise ValueError(f"{group!r} is one node. Pass a list of groups, even for one group.")
        refuse_set(group)
        listed.append(as_list(group))
    if len(sizes := set(map(len, listed))) > 1:
        raise ValueError(f"The groups must be of one size, but have sizes {sorted(sizes)}.")
    indices = _indices(list(chain.from_iterable(listed)), nodes)
    return indices.reshape(len(listed), max(sizes, default=0))


def _indices(labels: Listed, nodes: Labels) -> Indices:
    """Look labels up, with none of the readings that `locate` has for masks."""
    indices = nodes.find_all(labels := collect(labels))
    if indices.min(initial=0) < 0:
        raise nodes.unknown(labels[indices.argmin()])
    return indices.astype(np.int32, copy=False)


def covariance_blocks(law: Law, groups: Indices) -> Values:
    """Return the covariance within each row of indices."""
    count, size = groups.shape
    memory.require(48 * count * size**2, f"{count:,} covariances of {size:,} × {size:,}")
    if count < size:  # a solve for each node is less work than a variance for each pair
        return np.array([law.covariance(group, group) for group in groups]).reshape(-1, size, size)
    rows, columns = np.triu_indices(size)
    first, second = groups[:, rows].ravel(), groups[:, columns].ravel()
    i, j = np.minimum(first, second), np.maximum(first, second)
    values = law.covariance_of_pairs(i, j)
    blocks = np.empty((count, size, size))
    blocks[:, rows, columns] = blocks[:, columns, rows] = values.reshape(count, len(rows))
    return blocks

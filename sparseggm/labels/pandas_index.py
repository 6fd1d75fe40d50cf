"""Labels as a pandas index, built from their structure and not one by one. It needs pandas."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sparseggm import memory
from sparseggm.labels.base import Labels, Subset
from sparseggm.labels.composite import JoinedLabels, ProductLabels
from sparseggm.labels.grid import GridLabels
from sparseggm.labels.simple import RangeLabels
from sparseggm.linalg.arrays import Integers


@memory.collection_paused()
def as_index(labels: Labels) -> pd.Index:
    """Return an index whose entries equal the labels."""
    if isinstance(labels, RangeLabels):
        return pd.RangeIndex(len(labels))
    return _index_at(labels, np.arange(len(labels)))


def _index_at(labels: Labels, indices: Integers) -> pd.Index:
    codes: Sequence[Integers]
    match labels:
        case Subset():
            return _index_at(labels.parent, labels.indices[indices])
        case RangeLabels():
            return pd.Index(indices, np.int64)
        case GridLabels():
            levels = [pd.RangeIndex(size) for size in labels.shape]
            codes = np.unravel_index(indices, labels.shape)
        case ProductLabels():
            levels = [as_index(labels.first), as_index(labels.second)]
            codes = np.divmod(indices, max(len(labels.second), 1))
        case JoinedLabels():
            blocks = np.searchsorted(labels.starts, indices, "right") - 1
            within, distinct = _within_blocks(labels, indices)
            levels, codes = [as_index(labels.names), distinct], (blocks, within)
        case _:
            listed = labels.at(indices)
            # pandas pads tuples of unequal length.
            is_even = len({len(each) if isinstance(each, tuple) else 0 for each in listed}) == 1
            return pd.Index(listed, tupleize_cols=is_even)
    return pd.MultiIndex([level.to_flat_index() for level in levels], codes, verify_integrity=False)


def _within_blocks(labels: JoinedLabels, indices: Integers) -> tuple[Integers, pd.Index]:
    """Return a code for each node's label within its block, and the labels that they stand for."""
    order = indices.argsort(kind="stable")
    groups = np.split(indices[order], indices[order].searchsorted(labels.starts[1:-1]))
    first, *rest = [
        _index_at(block, group - start).to_flat_index()
        for block, group, start in zip(labels.blocks.values(), groups, labels.starts, strict=False)
        if len(group)
    ] or [pd.Index([])]
    codes = np.empty_like(order)
    codes[order], distinct = first.append(rest).factorize()
    return codes, distinct

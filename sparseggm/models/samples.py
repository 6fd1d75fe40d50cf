"""A table of samples, checked and standardised."""

from typing import Any

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.linalg.arrays import Values, real_array


def standardised(table: Any, nodes: Labels) -> tuple[Values, Values, Values]:
    """Return the centred columns as rows of length one, with their means and former lengths."""
    samples = _numbers(table, nodes)
    if len(samples) < 2:
        raise NotPositiveDefiniteError(
            f"Too few samples: a variance needs 2, but data has {len(samples)}."
        )
    low, high = samples.min(axis=0), samples.max(axis=0)
    for j in np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))[:1]:
        row = np.isfinite(samples[:, j]).argmin()
        raise ValueError(
            f"Column {nodes[j]!r} is {samples[row, j]} in row {row}. "
            "Every value must be finite: drop or fill in incomplete samples."
        )
    for j in np.flatnonzero(low == high)[:1]:
        raise NotPositiveDefiniteError(
            f"Column {nodes[j]!r} is constant, so its precision would be infinite. Leave it out.",
            nodes[j],
        )
    mean = samples.mean(axis=0)
    Z = np.subtract(samples.T, mean[:, None], order="C")
    length = np.sqrt(np.vecdot(Z, Z))
    Z /= length[:, None]
    return Z, mean, length


def _numbers(table: Any, nodes: Labels) -> Values:
    try:
        return real_array(table, "data")
    except ValueError:  # name the column at fault
        for j, node in enumerate(nodes):
            real_array(getattr(table, "iloc", table)[:, j], f"Column {node!r}")
        raise

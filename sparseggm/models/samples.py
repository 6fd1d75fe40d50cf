"""A table of samples, checked and standardised."""

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.linalg.arrays import Integers, Values, real_array


def standardised(table: ArrayLike, nodes: Labels, ddof: int = 0) -> tuple[Values, Values, Values]:
    """Return the centred columns as rows of length one, with their means and deviations."""
    Z = np.array(_numbers(table, nodes).T, order="C")
    if (count := Z.shape[1]) < (least := max(2, ddof + 1)):
        raise NotPositiveDefiniteError(
            f"Too few samples: a variance with ddof={ddof} needs {least}, but data has {count}."
        )
    low, high = Z.min(axis=1), Z.max(axis=1)
    if len(bad := np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))):
        row = np.isfinite(Z[bad[0]]).argmin()
        raise ValueError(
            f"Column {nodes[bad[0]]!r} is {Z[bad[0], row]} in row {row}. "
            f"Every value must be finite: drop or fill in incomplete samples.{_others(nodes, bad)}"
        )
    if len(bad := np.flatnonzero(low == high)):
        raise NotPositiveDefiniteError(
            f"Column {nodes[bad[0]]!r} is constant, so its precision would be infinite. "
            f"Leave it out.{_others(nodes, bad)}",
            nodes[bad[0]],
        )
    mean = Z.mean(axis=1)
    Z -= mean[:, None]
    length = np.sqrt(np.vecdot(Z, Z))
    Z /= length[:, None]
    return Z, mean, length / np.sqrt(count - ddof)


def _numbers(table: ArrayLike, nodes: Labels) -> Values:
    """Return the table as floats, or name the columns that hold something else."""
    try:
        return real_array(table, "data")
    except ValueError:
        faults = {}
        for j, column in enumerate(np.asarray(table, dtype=object).T):
            try:
                real_array(column, f"Column {nodes[j]!r}")
            except ValueError as error:
                faults[j] = error
        if not faults:
            raise
    bad = np.array(list(faults))
    raise ValueError(f"{faults[bad[0]]}. Leave it out.{_others(nodes, bad)}")


def _others(nodes: Labels, bad: Integers) -> str:
    return f" The same goes for {nodes.take(bad[1:])!r}." if len(bad) > 1 else ""

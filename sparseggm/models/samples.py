"""A table of samples, checked and standardised, and regressions among its columns."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from sparseggm import threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.labels.values import shape_of
from sparseggm.linalg.arrays import Integers, Values, real_array
from sparseggm.tolerances import COLLINEAR

# Columns or correlations are gathered about this many numbers at a time, which the cache holds.
CHUNK = 2**17


def table_width(data: ArrayLike) -> int:
    """Return the number of columns, or refuse what is no table."""
    if len(shape := shape_of(data)) != 2 or not shape[1]:
        fault = f"has shape {shape}" if shape else f"is a {type(data).__name__} with no rows"
        raise ValueError(
            f"data must have a row per sample and a column per node, but {fault}. Pass a DataFrame "
            "or a 2-D array."
        )
    return shape[1]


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
    if len(Z) == count > 2 and all(map(_are_same, Z, Z.T)):
        raise ValueError(
            "data is square and symmetric, like a covariance or correlation matrix. Pass the "
            "samples themselves, one in each row."
        )
    mean = Z.mean(axis=1)
    Z -= mean[:, None]
    Z /= (high - low)[:, None]  # so that no square overflows
    length = np.sqrt(np.vecdot(Z, Z))
    Z /= length[:, None]
    return Z, mean, (high - low) * (length / np.sqrt(count - ddof))


def inverse_factors(S: Values, members: Integers, nodes: Labels, advice: str) -> Values:
    """Return L⁻¹ for each LLᵀ of the stack S, the correlations within each row of `members`.

    Row k of L⁻¹ turns those nodes into the k-th one's standardised residual on the ones before it.
    Collinear nodes are named in an error, which `advice` completes.
    """
    with threads.safe_blas(members.shape[1]):
        with suppress(np.linalg.LinAlgError):
            inverses = np.linalg.inv(np.linalg.cholesky(S))
            if np.square(inverses).sum(axis=1).max(initial=0) < 1 / COLLINEAR:
                return inverses
        values, vectors = np.linalg.eigh(S)
    worst = values[:, 0].argmin()
    weights = np.abs(vectors[worst, :, 0])
    involved = np.sort(members[worst, weights > 1e-4 * weights.max()])
    raise NotPositiveDefiniteError(
        f"Columns {nodes.take(involved)!r} are collinear, {advice}", nodes[involved[-1]]
    )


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


def _are_same(a: Values, b: Values) -> bool:
    """Compare to round-off, by the spread of the values and not their level."""
    return bool(np.abs(a - b).max() <= 1e-6 * np.ptp(a))


def _others(nodes: Labels, bad: Integers) -> str:
    return f" The same goes for {nodes.take(bad[1:])!r}." if len(bad) > 1 else ""

"""How far users' matrices can be trusted, which depends on the type that they came in."""

from collections.abc import Callable

import numpy as np

from sparseggm.linalg.arrays import Sparse, Values
from sparseggm.tolerances import ASYMMETRY, EPS, SINGLE_EPS, ZERO_CORRELATION


def epsilon_of(matrix: object) -> float:
    """Return the machine epsilon of an array, a sparse matrix, a table or a list of rows."""
    dtype = getattr(matrix, "dtype", None)
    dtype = dtype if isinstance(dtype, np.dtype) else np.asarray(matrix).dtype
    return SINGLE_EPS if dtype.kind == "f" and dtype.itemsize < 8 else EPS


def require_symmetric(
    matrix: Values | Sparse, epsilon: float, name: str, entry: Callable[[int, int], str]
) -> None:
    """Refuse a dense or sparse matrix whose triangles differ by more than round-off.

    That is judged on the correlation scale. An inverse or a long product loses about three digits.
    """
    gap = matrix / 2 - matrix.T / 2
    rows, columns = gap.nonzero()
    if not len(rows):
        return
    scale: Values = np.sqrt(np.abs(matrix.diagonal()))
    allowed = max(ZERO_CORRELATION, ASYMMETRY * epsilon) / 2 * scale[rows] * scale[columns]
    if (too_far := np.abs(gap[rows, columns]) > allowed).any():
        i, j = int(rows[too_far.argmax()]), int(columns[too_far.argmax()])
        upper, lower = matrix[i, j], matrix[j, i]
        raise ValueError(
            f"{name} is not symmetric: {entry(i, j)} = {upper} but {entry(j, i)} = {lower}."
            + (" Pass both triangles." if upper == 0 or lower == 0 else "")
        )


def checked_tolerance(tolerance: float | None) -> float | None:
    if tolerance is not None and not 0 <= tolerance < 1:
        raise ValueError(f"tolerance is a correlation, from 0 to below 1, not {tolerance!r}.")
    return tolerance

"""Passes over a compressed-row matrix. Each takes a range of rows, so threads can share it."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.jit import kernel, subroutine
from sparseggm.kernels.pointers import Pointer, at

Indices = NDArray[np.int32]
Values = NDArray[np.float64]

CANONICAL, UNTIDY, NOT_FINITE, CORRUPT = range(4)


@kernel
def inspect_rows(indptr: Indices, indices: Indices, data: Values, start: int, stop: int) -> int:
    """Return the worst thing about these rows. This alone is safe on arrays of any content."""
    n = len(indptr) - 1
    untidy = infinite = outside = False
    columns, values = at(indices, 0), at(data, 0)
    for row in range(start, stop):
        first, end = indptr[row], indptr[row + 1]
        if not 0 <= first <= end <= len(indices):
            return CORRUPT
        previous = -1
        for entry in range(first, end):
            column, value = columns[entry], values[entry]
            outside |= (column < 0) | (column >= n)
            infinite |= not abs(value) < np.inf
            untidy |= (column <= previous) | (value == 0)
            previous = column
    return CORRUPT if outside else NOT_FINITE if infinite else UNTIDY if untidy else CANONICAL


@subroutine
def _find(rows: Pointer, columns: Pointer, row: int, column: int) -> int:
    """Return where an entry is stored, or -1."""
    low, end = rows[row] + 0, rows[row + 1] + 0
    high = end
    while high - low > 8:  # bisect a hub's row; scan a short one
        middle = (low + high) >> 1
        low, high = (middle, high) if columns[middle] <= column else (low, middle)
    while low < end and columns[low] < column:
        low += 1
    return low if low < end and columns[low] == column else -1


@kernel
def compare_triangles(
    indptr: Indices, indices: Indices, data: Values, start: int, stop: int
) -> tuple[bool, int]:
    """Return whether each upper entry equals its mirror, and the count of upper less lower ones."""
    rows, columns, values = at(indptr, 0), at(indices, 0), at(data, 0)
    excess = 0
    for row in range(start, stop):
        for entry in range(rows[row], rows[row + 1]):
            column = columns[entry]
            if column > row:
                mirror = _find(rows, columns, column, row)
                if mirror < 0 or values[mirror] != values[entry]:
                    return False, 0
            excess += (column > row) - (column < row)
    return True, excess


@kernel
def read_diagonal(
    indptr: Indices, indices: Indices, data: Values, diagonal: Values, start: int, stop: int
) -> float:
    """Fill in the diagonal, unless it is empty, and return the least 1 - Σ|Jᵢⱼ| / Jᵢᵢ over j ≠ i."""
    rows, columns, values = at(indptr, 0), at(indices, 0), at(data, 0)
    margin = 1.0
    for row in range(start, stop):
        own = total = 0.0
        for entry in range(rows[row], rows[row + 1]):
            total += abs(values[entry])
            own = values[entry] if columns[entry] == row else own
        margin = min(margin, 2.0 - total / own) if own > 0 else -np.inf
        if len(diagonal):
            diagonal[row] = own
    return margin


@kernel
def sum_pairs(
    indptr: Indices, indices: Indices, data: Values, A: tuple[Indices, Indices, Values],
    sums: Values, sizes: Values, start: int, stop: int,
) -> None:  # fmt: skip
    """Find aᵀMa for these rows a of A, and the sum of its terms' sizes. M stores every pair."""
    rows, columns = at(indptr, 0), at(indices, 0)
    starts, nodes, weights = A
    for row in range(start, stop):
        total = size = 0.0
        for a in range(starts[row], starts[row + 1]):
            for b in range(a, starts[row + 1]):
                term = weights[a] * weights[b] * data[_find(rows, columns, nodes[a], nodes[b])]
                total += term if a == b else 2 * term
                size += abs(term)
        sums[row], sizes[row] = total, size

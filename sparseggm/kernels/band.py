"""Cholesky, solves and the selected inverse of chains, bands and forests, column by column.

Column j of L holds the `width` rows from j's parent on: j + 1 in a band, where `parent` is empty,
or `parent[j]` in a forest, whose width is 1. L is stored as (I + unit)·diag(1 / scale), which keeps
square roots and divisions out of the chain of dependent steps. Each kernel costs O(n·width²).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.jit import kernel, subroutine
from sparseggm.kernels.pointers import at

Indices = NDArray[np.int32]
Values = NDArray[np.float64]


class Band(NamedTuple):
    width: int
    parent: Indices
    scale: Values
    unit: Values  # n × width, flat


@subroutine
def _rows_below(band: Band, j: int) -> tuple[int, int]:
    """Return the first row below column j's diagonal, and how many there are."""
    if len(band.parent):
        return np.int64(band.parent[j]), np.int64(band.parent[j] >= 0)  # type: ignore[return-value]
    return j + 1, min(band.width, len(band.scale) - 1 - j)


@kernel
def measure_width(indptr: Indices, indices: Indices, enough: int, start: int, stop: int) -> int:
    """Return the bandwidth of these rows, or stop early with a number over `enough`."""
    width = 0
    for row in range(start, stop):
        if indptr[row] < indptr[row + 1]:
            width = max(width, row - indices[indptr[row]])
            if width > enough:
                break
    return width


@kernel
def load_band(
    indptr: Indices, indices: Indices, data: Values, order: Indices, band: Band,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Copy these columns of J's lower triangle into the band. Only a forest has an `order`."""
    rows, columns, values = at(indptr, 0), at(indices, 0), at(data, 0)
    for j in range(start, stop):
        first, reach = _rows_below(band, j)
        node = order[j] if len(order) else j
        first = order[first] if len(order) else first
        unit, own = at(band.unit, j * band.width), 0.0
        for a in range(band.width):
            unit[a] = 0.0
        for entry in range(rows[node], rows[node + 1]):
            if columns[entry] == node:
                own = values[entry]
            elif 0 <= columns[entry] - first < reach:
                unit[columns[entry] - first] = values[entry]
        band.scale[j] = own


@kernel
def factor_band(band: Band) -> int:
    """Factorise in place. Return the first column without a positive pivot, or -1."""
    scale = at(band.scale, 0)
    for j in range(len(band.scale)):
        pivot = scale[j]
        if not pivot > 0:
            return j
        first, reach = _rows_below(band, j)
        column = at(band.unit, j * band.width)
        for a in range(reach):
            ratio = column[a] / pivot
            scale[first + a] -= ratio * column[a]
            below, target = at(column, a + 1), at(band.unit, (first + a) * band.width)
            for b in range(reach - a - 1):
                target[b] -= ratio * below[b]
            column[a] = ratio
        scale[j] = 1.0 / np.sqrt(pivot)
    return -1


@kernel
def forward_band(band: Band, x: Values, k: int) -> None:
    """Overwrite the n × k rows of x with L⁻¹x."""
    for j in range(len(band.scale)):
        first, reach = _rows_below(band, j)
        column, own = at(band.unit, j * band.width), at(x, j * k)
        for a in range(reach):
            target = at(x, (first + a) * k)
            for r in range(k):
                target[r] -= column[a] * own[r]
        for r in range(k):
            own[r] *= band.scale[j]


@kernel
def backward_band(band: Band, x: Values, k: int) -> None:
    """Overwrite the n × k rows of x with L⁻ᵀx."""
    for j in range(len(band.scale) - 1, -1, -1):
        first, reach = _rows_below(band, j)
        column, own = at(band.unit, j * band.width), at(x, j * k)
        for r in range(k):
            own[r] *= band.scale[j]
        for a in range(reach):
            source = at(x, (first + a) * k)
            for r in range(k):
                own[r] -= column[a] * source[r]


@kernel
def invert_band(band: Band, variances: Values, covariances: Values) -> None:
    """Fill in J⁻¹ on the band, laid out as `scale` and `unit` (Takahashi, Fagan and Chen 1973)."""
    for j in range(len(band.scale) - 1, -1, -1):
        first, reach = _rows_below(band, j)
        column, own = at(band.unit, j * band.width), at(covariances, j * band.width)
        for a in range(band.width):
            own[a] = 0.0
        variance = band.scale[j] * band.scale[j]
        for a in range(reach):
            known, ratio = at(covariances, (first + a) * band.width), column[a]
            later, below = at(own, a + 1), at(column, a + 1)
            total = own[a] - variances[first + a] * ratio
            for b in range(reach - a - 1):
                later[b] -= known[b] * ratio
                total -= known[b] * below[b]
            own[a] = total
            variance -= total * ratio
        variances[j] = variance

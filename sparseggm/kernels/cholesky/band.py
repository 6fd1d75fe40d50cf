"""Cholesky, solves and the selected inverse of chains, bands and forests, column by column.

Column j of L holds the `width` rows from j's parent on: j + 1 in a band, where `parent` is empty,
or `parent[j]` in a forest, whose width is 1. L is stored as (I + unit)·diag(1 / scale), which keeps
square roots and divisions out of the chain of dependent steps. Each kernel costs O(n·width²).

A chain runs the same column steps with constant bounds, which lets the compiler drop their loops
and carry each result in a register: three times the speed.
"""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import at


class Band(NamedTuple):
    width: int
    parent: Indices
    scale: Values
    unit: Values  # n × width, flat


Column = tuple[int, int, int, int]  # its number, its first row below, how many, and the width


@inlined
def _column(band: Band, j: int) -> Column:
    if len(band.parent):
        return j, band.parent[j] + 0, 1 if band.parent[j] >= 0 else 0, 1
    return j, j + 1, min(band.width, len(band.scale) - 1 - j), band.width


@inlined
def _link(j: int) -> Column:
    return j, j + 1, 1, 1


@inlined
def _links(band: Band, k: int) -> int:
    """Return how many leading columns are a chain's links, with k right-hand sides."""
    is_chain = band.width == 1 and len(band.parent) == 0 and k == 1
    return max(len(band.scale) - 1, 0) if is_chain else 0


@kernel
def load_band(
    indptr: Indices, indices: Indices, data: Values, order: Indices, position: Indices, band: Band,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Copy these columns of J into the zeroed band. An empty `order` is the natural one."""
    rows, columns, values = at(indptr, 0), at(indices, 0), at(data, 0)
    for j in range(start, stop):
        _, first, reach, _ = _column(band, j)
        node = order[j] if len(order) else j
        unit, own = at(band.unit, j * band.width), 0.0
        for entry in range(rows[node], rows[node + 1]):
            i = position[columns[entry]] if len(order) else columns[entry]
            if i == j:
                own = values[entry]
            elif 0 <= i - first < reach:
                unit[i - first] = values[entry]
        band.scale[j] = own


@kernel
def factor_band(band: Band) -> int:
    """Factorise in place. Return the first column without a positive pivot, or -1."""
    links = _links(band, 1)
    for j in range(links):
        _eliminate(band, _link(j))
    for j in range(links, len(band.scale)):
        _eliminate(band, _column(band, j))
    for j in range(len(band.scale)):  # a bad pivot spoils only the columns after it
        if not 0 < band.scale[j] < np.inf:
            return j
    return -1


@inlined
def _eliminate(band: Band, column: Column) -> None:
    j, first, reach, width = column
    scale, unit = at(band.scale, 0), at(band.unit, j * width)
    pivot = scale[j]
    for a in range(reach):
        entry = unit[a]
        ratio = entry / pivot
        scale[first + a] -= ratio * entry
        below, target = at(unit, a + 1), at(band.unit, (first + a) * width)
        for b in range(reach - a - 1):
            target[b] -= ratio * below[b]
        unit[a] = ratio
    scale[j] = 1.0 / np.sqrt(pivot)


@kernel
def forward_band(band: Band, x: Values, k: int) -> None:
    """Overwrite the n × k rows of x with L⁻¹x."""
    links = _links(band, k)
    for j in range(links):
        _forward(band, _link(j), x, 1)
    for j in range(links, len(band.scale)):
        _forward(band, _column(band, j), x, k)


@inlined
def _forward(band: Band, column: Column, x: Values, k: int) -> None:
    j, first, reach, width = column
    unit, own = at(band.unit, j * width), at(x, j * k)
    for a in range(reach):
        target, ratio = at(x, (first + a) * k), unit[a]
        for r in range(k):
            target[r] -= ratio * own[r]
    for r in range(k):
        own[r] *= band.scale[j]


@kernel
def backward_band(band: Band, x: Values, k: int) -> None:
    """Overwrite the n × k rows of x with L⁻ᵀx."""
    links = _links(band, k)
    for j in range(len(band.scale) - 1, links - 1, -1):
        _backward(band, _column(band, j), x, k)
    for j in range(links - 1, -1, -1):
        _backward(band, _link(j), x, 1)


@inlined
def _backward(band: Band, column: Column, x: Values, k: int) -> None:
    j, first, reach, width = column
    unit, own = at(band.unit, j * width), at(x, j * k)
    for r in range(k):
        own[r] *= band.scale[j]
    for a in range(reach):
        source, ratio = at(x, (first + a) * k), unit[a]
        for r in range(k):
            own[r] -= ratio * source[r]


@kernel
def invert_band(band: Band, variances: Values, covariances: Values) -> None:
    """Fill in J⁻¹ on the band, laid out as `scale` and `unit` (Takahashi, Fagan and Chen 1973)."""
    links = _links(band, 1)
    for j in range(len(band.scale) - 1, links - 1, -1):
        _invert(band, _column(band, j), variances, covariances)
    for j in range(links - 1, -1, -1):
        _invert(band, _link(j), variances, covariances)


@inlined
def _invert(band: Band, column: Column, variances: Values, covariances: Values) -> None:
    j, first, reach, width = column
    unit, own, known = at(band.unit, j * width), at(covariances, j * width), at(variances, 0)
    for a in range(width):
        own[a] = 0.0
    variance = band.scale[j] * band.scale[j]
    for a in range(reach):
        beside, ratio = at(covariances, (first + a) * width), unit[a]
        later, below = at(own, a + 1), at(unit, a + 1)
        total = own[a] - known[first + a] * ratio
        for b in range(reach - a - 1):
            later[b] -= beside[b] * ratio
            total -= beside[b] * below[b]
        own[a] = total
        variance -= total * ratio
    known[j] = variance

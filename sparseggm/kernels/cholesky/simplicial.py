"""Cholesky, solves and the selected inverse, one column at a time: for factors with little fill.

The factorisation is right-looking (Davis, "Direct methods for sparse linear systems", 2006).
L is stored as (I + unit)·diag(1 / scale), which keeps square roots and divisions out of the chain
of dependent steps. Each column lists its rows, unless L is a band.

A chain runs the same column steps with constant bounds, which lets the compiler drop their loops
and carry each result in a register: three times the speed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, Offsets, Values
from sparseggm.kernels.support.interrupts import INTERVAL, checkpoint
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import at

SKIP = 8  # a search through a long column takes steps of this size first
LONG_COLUMN = 16  # few factors that are stored here have longer ones


class Columns(NamedTuple):
    """A lower triangle. A band has a `width` and no lists; any other has lists and width 0."""

    width: int
    starts: Offsets
    rows: Indices  # ascending, below the diagonal
    scale: Values
    unit: Values


Column = tuple[int, int, int, int]  # its number, its start, its length, and the band's width


@inlined
def _column(L: Columns, j: int) -> Column:
    if len(L.starts):
        return j, L.starts[j], L.starts[j + 1] - L.starts[j], 0
    return j, j * L.width, min(L.width, len(L.scale) - 1 - j), L.width


@inlined
def _batch(L: Columns, k: int) -> int:
    """Return how many columns go between checkpoints, at k multiplications for each entry."""
    return 1 + INTERVAL // ((len(L.unit) // max(len(L.scale), 1) + 1) * (k + 4))


@inlined
def _link(j: int) -> Column:
    return j, j, 1, 1


@inlined
def _links(L: Columns, k: int) -> int:
    """Return how many leading columns are a chain's links, with k right-hand sides."""
    return max(len(L.scale) - 1, 0) if L.width == 1 and k == 1 else 0


@inlined
def _entry(L: Columns, column: Column, a: int) -> tuple[int, int]:
    """Return the row of a column's entry, and where the column with that number starts."""
    j, start, _, width = column
    if width:
        return j + 1 + a, (j + 1 + a) * width
    row = at(L.rows, start)[a] + 0
    return row, at(L.starts, 0)[row]


@inlined
def _lines_up(L: Columns, column: Column, slot: int, count: int) -> bool:
    """Whether the column's last `count` rows are those from `slot` on, which include them."""
    _, start, length, width = column
    rows = at(L.rows, 0)
    return width > 0 or count == 0 or rows[slot + count - 1] == rows[start + length - 1]


@inlined
def _seek(L: Columns, j: int, slot: int, row: int) -> int:
    """Return where column j stores `row`, which is at `slot` or later."""
    if L.width:
        return j * L.width + row - j - 1
    rows, end = at(L.rows, 0), at(L.starts, 1)[j]
    while slot + SKIP < end and rows[slot + SKIP] <= row:
        slot += SKIP
    while rows[slot] < row:
        slot += 1
    return slot


@kernel
def load(
    indptr: Indices, indices: Indices, data: Values, order: Indices, position: Indices, L: Columns,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Copy these columns of J into a zeroed L. An empty `order` is the natural one."""
    rows, columns, values = at(indptr, 0), at(indices, 0), at(data, 0)
    for j in range(start, stop):
        node, first, own = order[j] if len(order) else j, _column(L, j)[1], 0.0
        for entry in range(rows[node], rows[node + 1]):
            i = at(position, 0)[columns[entry]] if len(order) else columns[entry]
            if i == j:
                own = values[entry]
            elif i > j:
                at(L.unit, 0)[_seek(L, j, first, i)] = values[entry]
        L.scale[j] = own


@kernel
def read(
    indptr: Indices, indices: Indices, data: Values, position: Indices, L: Columns,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Fill in these rows of a symmetric matrix from its permuted lower triangle."""
    for node in range(start, stop):
        for entry in range(indptr[node], indptr[node + 1]):
            a = position[node] if len(position) else node
            b = position[indices[entry]] if len(position) else indices[entry]
            i, j = max(a, b), min(a, b)
            data[entry] = L.scale[j] if i == j else L.unit[_seek(L, j, _column(L, j)[1], i)]


@kernel
def factor(L: Columns) -> int:
    """Factorise in place. Return the first column without a positive pivot, or -1."""
    links = _links(L, 1)
    for j in range(links):
        _eliminate(L, _link(j))
    n, batch = len(L.scale), _batch(L, LONG_COLUMN)
    for first in range(links, n, batch):
        if first > links:
            checkpoint()
        for j in range(first, min(first + batch, n)):
            _eliminate(L, _column(L, j))
    for j in range(len(L.scale)):  # a bad pivot spoils only the columns after it
        if not 0 < L.scale[j] < np.inf:
            return j
    return -1


@inlined
def _eliminate(L: Columns, column: Column) -> None:
    j, start, length, _ = column
    scale, unit = at(L.scale, 0), at(L.unit, start)
    pivot = scale[j]
    for a in range(length):
        (i, slot), entry = _entry(L, column, a), unit[a]
        ratio = entry / pivot
        scale[i] -= ratio * entry
        below, count = at(unit, a + 1), length - a - 1
        if _lines_up(L, column, slot, count):
            target = at(L.unit, slot)
            for b in range(count):
                target[b] -= ratio * below[b]
        else:
            for b in range(count):
                slot = _seek(L, i, slot, at(L.rows, start + a + 1)[b])
                at(L.unit, 0)[slot] -= ratio * below[b]
        unit[a] = ratio
    scale[j] = 1.0 / np.sqrt(pivot)


@kernel
def forward(L: Columns, x: Values, k: int) -> None:
    """Overwrite the n × k rows of x with L⁻¹x."""
    links = _links(L, k)
    for j in range(links):
        _forward(L, _link(j), x, 1)
    n, batch = len(L.scale), _batch(L, k)
    for first in range(links, n, batch):
        if first > links:
            checkpoint()
        for j in range(first, min(first + batch, n)):
            _forward(L, _column(L, j), x, 1) if k == 1 else _forward(L, _column(L, j), x, k)


@inlined
def _forward(L: Columns, column: Column, x: Values, k: int) -> None:
    j, start, length, _ = column
    unit, own = at(L.unit, start), at(x, j * k)
    for a in range(length):
        target, ratio = at(x, _entry(L, column, a)[0] * k), unit[a]
        for r in range(k):
            target[r] -= ratio * own[r]
    for r in range(k):
        own[r] *= L.scale[j]


@kernel
def backward(L: Columns, x: Values, k: int) -> None:
    """Overwrite the n × k rows of x with L⁻ᵀx."""
    links = _links(L, k)
    n, batch = len(L.scale), _batch(L, k)
    for end in range(n, links, -batch):
        if end < n:
            checkpoint()
        for j in range(end - 1, max(end - batch, links) - 1, -1):
            _backward(L, _column(L, j), x, 1) if k == 1 else _backward(L, _column(L, j), x, k)
    for j in range(links - 1, -1, -1):
        _backward(L, _link(j), x, 1)


@inlined
def _backward(L: Columns, column: Column, x: Values, k: int) -> None:
    j, start, length, _ = column
    unit, own = at(L.unit, start), at(x, j * k)
    for r in range(k):
        own[r] *= L.scale[j]
    for a in range(length):
        source, ratio = at(x, _entry(L, column, a)[0] * k), unit[a]
        for r in range(k):
            own[r] -= ratio * source[r]


@kernel
def invert(L: Columns, variances: Values, covariances: Values) -> None:
    """Fill in J⁻¹, laid out as `scale` and `unit` (Takahashi, Fagan and Chen 1973)."""
    links = _links(L, 1)
    n, batch = len(L.scale), _batch(L, LONG_COLUMN)
    for end in range(n, links, -batch):
        if end < n:
            checkpoint()
        for j in range(end - 1, max(end - batch, links) - 1, -1):
            _invert(L, _column(L, j), variances, covariances)
    for j in range(links - 1, -1, -1):
        _invert(L, _link(j), variances, covariances)


@inlined
def _invert(L: Columns, column: Column, variances: Values, covariances: Values) -> None:
    j, start, length, _ = column
    unit, own, known = at(L.unit, start), at(covariances, start), at(variances, 0)
    for a in range(length):
        own[a] = 0.0
    variance = L.scale[j] * L.scale[j]
    for a in range(length):
        (i, slot), ratio = _entry(L, column, a), unit[a]
        later, below, count = at(own, a + 1), at(unit, a + 1), length - a - 1
        total = own[a] - known[i] * ratio
        if _lines_up(L, column, slot, count):
            beside = at(covariances, slot)
            for b in range(count):
                later[b] -= beside[b] * ratio
                total -= beside[b] * below[b]
        else:
            for b in range(count):
                slot = _seek(L, i, slot, at(L.rows, start + a + 1)[b])
                later[b] -= at(covariances, 0)[slot] * ratio
                total -= at(covariances, 0)[slot] * below[b]
        own[a] = total
        variance -= total * ratio
    known[j] = variance


@kernel
def mark_paths(starts: Offsets, rows: Indices, columns: Indices, marked: NDArray[np.bool_]) -> None:
    """Mark these columns and their ancestors. A column's first row is its parent."""
    for j in columns:
        while not marked[j]:
            marked[j] = True
            if starts[j] < starts[j + 1]:
                j = rows[starts[j]]

"""Dense algebra on panels: small row-major matrices whose rows are padded with zeros.

Padding to whole registers leaves the loops no edge cases, which would take most of the time at
the sizes of a state vector. A vector is a row of a panel, and is passed as the panel and an index.
Products here do not use `support.tiles`, whose ragged edges and longer tiles are slower on panels.
"""

from typing import Any

import numpy as np

from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, subroutine
from sparseggm.kernels.support.lanes import (
    LANES,
    fma,
    load,
    spread,
    spread_entry,
    store,
    times,
    total,
    transpose,
)


@inlined
def padded(size: int) -> int:
    """Round up to whole registers. Python calls this too."""
    return (size + LANES - 1) & -LANES


def new_panels(count: int, rows: int, columns: int) -> Values:
    """Allocate aligned panels of zeros."""
    rows, stride = padded(rows), padded(columns)
    if stride % 32 == 0:
        stride += LANES  # or a column would fall into a few cache sets
    size = count * rows * stride
    slab = np.zeros(size + LANES)
    skip = -slab.ctypes.data // 8 % LANES
    return slab[skip : skip + size].reshape(count, rows, stride)


@inlined
def clear_row(out: Values, o: int, width: int) -> None:
    for j in range(0, width, LANES):
        store(out, o, j, spread(0.0))


@inlined
def set_row(out: Values, o: int, scale: float, source: Values, s: int, width: int) -> None:
    """Set out[o] to scale·source[s]."""
    for j in range(0, width, LANES):
        store(out, o, j, times(spread(scale), load(source, s, j)))


@inlined
def add_row(out: Values, o: int, scale: float, source: Values, s: int, width: int) -> None:
    """Add scale·source[s] to out[o]."""
    for j in range(0, width, LANES):
        store(out, o, j, fma(spread(scale), load(source, s, j), load(out, o, j)))


@inlined
def dot(left: Values, i: int, right: Values, k: int, width: int) -> float:
    """Return left[i] · right[k]."""
    sums = spread(0.0)
    for j in range(0, width, LANES):
        sums = fma(load(left, i, j), load(right, k, j), sums)
    return total(sums)


@inlined
def combine(
    out: Values, o: int, weights: Values, v: int, rows: Values, first: int, last: int, width: int
) -> None:
    """Set out[o] to the sum of weights[v, i]·rows[i], for i from `first` up to `last`."""
    wide = width & -(4 * LANES)
    for j in range(0, wide, 4 * LANES):
        a = b = c = d = spread(0.0)
        for i in range(first, last):
            weight = spread_entry(weights, v, i)
            a = fma(weight, load(rows, i, j), a)
            b = fma(weight, load(rows, i, j + LANES), b)
            c = fma(weight, load(rows, i, j + 2 * LANES), c)
            d = fma(weight, load(rows, i, j + 3 * LANES), d)
        store(out, o, j, a)
        store(out, o, j + LANES, b)
        store(out, o, j + 2 * LANES, c)
        store(out, o, j + 3 * LANES, d)
    for j in range(wide, width, LANES):
        a = spread(0.0)
        for i in range(first, last):
            a = fma(spread_entry(weights, v, i), load(rows, i, j), a)
        store(out, o, j, a)


@inlined
def transform(vectors: Values, v: int, spare: int, matrix: Values, size: int) -> None:
    """Replace vectors[v] by its product with a square matrix."""
    combine(vectors, spare, vectors, v, matrix, 0, size, size)
    set_row(vectors, v, 1.0, vectors, spare, size)


@inlined
def combine_squares(vectors: Values, out: int, weights: int, rows: Values, size: int) -> None:
    """Set vectors[out] to the sum of vectors[weights, i]·rows[i]², for a square matrix."""
    for j in range(0, size, LANES):
        sums = spread(0.0)
        for i in range(size):
            entries = load(rows, i, j)
            sums = fma(times(spread_entry(vectors, weights, i), entries), entries, sums)
        store(vectors, out, j, sums)


@inlined
def dot_squares(left: Values, i: int, weights: Values, k: int, width: int) -> float:
    """Return left[i]² · weights[k]."""
    sums = spread(0.0)
    for j in range(0, width, LANES):
        sums = fma(times(load(left, i, j), load(weights, k, j)), load(left, i, j), sums)
    return total(sums)


@inlined
def subtract_outer(
    out: Values, base: Values, first: int, last: int,
    vectors: Values, weights: int, v: int, width: int,
) -> None:  # fmt: skip
    """Set out[i] to base[i] - vectors[weights, i]·vectors[v], for i from `first` up to `last`."""
    wide, minus = width & -(4 * LANES), spread(-1.0)
    for j in range(0, wide, 4 * LANES):
        a, b = times(minus, load(vectors, v, j)), times(minus, load(vectors, v, j + LANES))
        c = times(minus, load(vectors, v, j + 2 * LANES))
        d = times(minus, load(vectors, v, j + 3 * LANES))
        for i in range(first, last):
            weight = spread_entry(vectors, weights, i)
            store(out, i, j, fma(weight, a, load(base, i, j)))
            store(out, i, j + LANES, fma(weight, b, load(base, i, j + LANES)))
            store(out, i, j + 2 * LANES, fma(weight, c, load(base, i, j + 2 * LANES)))
            store(out, i, j + 3 * LANES, fma(weight, d, load(base, i, j + 3 * LANES)))
    for j in range(wide, width, LANES):
        a = times(minus, load(vectors, v, j))
        for i in range(first, last):
            store(out, i, j, fma(spread_entry(vectors, weights, i), a, load(base, i, j)))


@inlined
def copy(out: Values, source: Values, rows: int, columns: int) -> None:
    """Copy the leading block. Either array may lack padding."""
    whole = columns & -LANES
    for i in range(rows):
        for j in range(0, whole, LANES):
            store(out, i, j, load(source, i, j))
        for j in range(whole, min(columns, whole + LANES - 1)):
            out[i, j] = source[i, j]


@inlined
def _finish(out: Values, base: Values, sign: float, i: int, j: int, sums: tuple) -> None:
    for k, value in enumerate(sums):
        if sign != 0.0:
            value = fma(spread(sign), value, load(base, i + k, j))
        store(out, i + k, j, value)


@inlined
def _add_terms(sums: tuple, left: Values, i: int, k: int, lanes: Any) -> tuple:
    """Add left[i : i + 4, k] times a register to four sums."""
    return (
        fma(spread_entry(left, i, k), lanes, sums[0]),
        fma(spread_entry(left, i + 1, k), lanes, sums[1]),
        fma(spread_entry(left, i + 2, k), lanes, sums[2]),
        fma(spread_entry(left, i + 3, k), lanes, sums[3]),
    )


@inlined
def _no_sums() -> tuple:
    return spread(0.0), spread(0.0), spread(0.0), spread(0.0)


@inlined
def _narrow_tile(left: Values, right: Values, i: int, j: int, inner: int) -> tuple:
    sums = _no_sums()
    for k in range(inner):
        sums = _add_terms(sums, left, i, k, load(right, k, j))
    return sums


@subroutine
def _tiles(
    out: Values, base: Values, sign: float, left: Values, right: Values,
    rows: int, inner: int, columns: int, lower: bool,
) -> None:  # fmt: skip
    """Multiply in tiles of four rows by two registers, which keeps every FMA unit busy."""
    for i in range(0, rows, 4):
        width = i + 4 if lower else padded(columns)
        wide = width & -(2 * LANES)
        for j in range(0, wide, 2 * LANES):
            a = b = _no_sums()
            for k in range(inner):
                a = _add_terms(a, left, i, k, load(right, k, j))
                b = _add_terms(b, left, i, k, load(right, k, j + LANES))
            _finish(out, base, sign, i, j, a)
            _finish(out, base, sign, i, j + LANES, b)
        if wide < width:
            _finish(out, base, sign, i, wide, _narrow_tile(left, right, i, wide, inner))


@inlined
def multiply(out: Values, left: Values, right: Values, rows: int, inner: int, columns: int) -> None:
    """Set `out` to left·right, in whole tiles. `left` may be a transposed view."""
    if max(rows, columns) <= LANES:
        _finish(out, out, 0.0, 0, 0, _narrow_tile(left, right, 0, 0, inner))
    else:
        _tiles(out, out, 0.0, left, right, rows, inner, columns, False)


@subroutine
def list_nonzeros(out: Values, matrix: Values, size: int) -> None:
    """List in out[j] the rows with a nonzero register at column j. Count them in out[j + 1]."""
    for j in range(0, size, LANES):
        count = 0
        for k in range(size):
            if matrix[k, j] or matrix[k, j + 1] or matrix[k, j + 2] or matrix[k, j + 3]:
                out[j, count] = k
                count += 1
        out[j + 1, 0] = count


@subroutine
def multiply_sparse(
    out: Values, left: Values, right: Values, listed: Values, rows: int, size: int
) -> None:
    """Set `out` to left·right, given `list_nonzeros` of the right one, which is square."""
    for j in range(0, size, LANES):
        for i in range(0, rows, 4):
            sums = _no_sums()
            for p in range(int(listed[j + 1, 0])):
                k = int(listed[j, p])
                sums = _add_terms(sums, left, i, k, load(right, k, j))
            _finish(out, out, 0.0, i, j, sums)


@inlined
def multiply_symmetric(
    out: Values, base: Values, sign: float, left: Values, right: Values, inner: int, size: int
) -> None:
    """Set `out` to base + sign·left·right from its lower half. A sign of 0 means left·right."""
    if size <= LANES:
        _finish(out, base, sign, 0, 0, _narrow_tile(left, right, 0, 0, inner))
        _mirror_corner(out, 0, size)
    else:
        _tiles(out, base, sign, left, right, size, inner, size, True)
        _mirror(out, size)


@inlined
def _mirror_corner(matrix: Values, first: int, last: int) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        for j in range(np.uint64(first), i):
            matrix[j, i] = matrix[i, j]


@subroutine
def _mirror(matrix: Values, size: int) -> None:
    """Copy the lower triangle into the upper."""
    for i in range(0, size, LANES):
        _mirror_corner(matrix, i, min(i + LANES, size))
        for j in range(0, i, LANES):
            a, b = load(matrix, i, j), load(matrix, i + 1, j)
            columns = transpose(a, b, load(matrix, i + 2, j), load(matrix, i + 3, j))
            _finish(matrix, matrix, 0.0, j, i, columns)

"""Passes over a compressed-row matrix. Each takes a range of rows, so threads can share it."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, SparseRows, Values
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.kernels.support.pointers import Pointer, at

CANONICAL, UNTIDY, NOT_FINITE, CORRUPT = range(4)


@kernel
def inspect_rows(indptr: Indices, indices: Indices, data: Values, start: int, stop: int) -> int:
    """Return the worst thing about these rows. This alone is safe on arrays of any content."""
    first, end = indptr[start], indptr[stop]
    if not 0 <= first <= end <= len(indices):
        return CORRUPT
    columns, values = at(indices, first), at(data, first)
    zero = infinite = False
    for entry in range(end - first):  # flat loops, so that they vectorise
        zero |= values[entry] == 0
        infinite |= not abs(values[entry]) < np.inf
    highest, descents = np.uint32(0), 0
    for entry in range(end - first):
        highest = max(highest, np.uint32(columns[entry]))
    for entry in range(1, end - first):
        descents += columns[entry] <= columns[entry - 1]
    bounds = at(indptr, start)
    for row in range(stop - start):  # sorted rows descend only where one ends
        entry = bounds[row] - first
        if not bounds[row] <= bounds[row + 1] <= end:
            return CORRUPT
        if entry > 0 and bounds[row] < bounds[row + 1]:
            descents -= columns[entry] <= columns[entry - 1]
    if end > first and highest >= len(indptr) - 1:
        return CORRUPT
    return NOT_FINITE if infinite else UNTIDY if zero or descents else CANONICAL


@subroutine
def _find(rows: Pointer, columns: Pointer, row: int, column: int) -> int:
    """Return where an entry that exists is stored."""
    low, high = rows[row] + 0, rows[row + 1] + 0
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if columns[middle] <= column else (low, middle)
    return low


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits one to one, as SplitMix64 does (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def hash_asymmetry(
    indptr: Indices, indices: Indices, bits: NDArray[np.uint64], key: int, start: int, stop: int
) -> np.uint64:
    """Sum a hash of each upper entry, less that of each lower entry's mirror image.

    Over a symmetric matrix the sum is 0 modulo 2⁶⁴; over any other, it is so for one key in 2⁶⁴.
    Looking up the mirror images instead would cost a cache miss each.
    """
    rows, columns, values = at(indptr, 0), at(indices, 0), at(bits, 0)
    total = np.uint64(0)
    for row in range(start, stop):
        for entry in range(rows[row], rows[row + 1]):
            column = columns[entry]
            if column != row:
                place = np.uint64(((min(row, column) << 32) | max(row, column)) ^ key)
                term = _mix(_mix(place) ^ values[entry])
                total = total + term if column > row else total - term
    return total


@kernel
def read_diagonal(
    indptr: Indices, indices: Indices, data: Values, diagonal: Values, start: int, stop: int
) -> float:
    """Fill in the diagonal unless it is empty; return the least 1 - Σ|Jᵢⱼ| / Jᵢᵢ over j ≠ i."""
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
    indptr: Indices, indices: Indices, data: Values, A: SparseRows,
    sums: Values, sizes: Values, start: int, stop: int,
) -> None:  # fmt: skip
    """Find aᵀMa for these rows a of A, and the sum of its terms' sizes. M stores every pair."""
    rows, columns = at(indptr, 0), at(indices, 0)
    starts, nodes, weights = A
    for row in range(start, stop):
        total = size = 0.0
        for a in range(starts[row], starts[row + 1]):
            for b in range(a, starts[row + 1]):
                i, j = nodes[a], nodes[b]
                if rows[i + 1] - rows[i] > rows[j + 1] - rows[j]:  # a hub's row is slow to search
                    i, j = j, i
                term = weights[a] * weights[b] * data[_find(rows, columns, i, j)]
                total += term if a == b else 2 * term
                size += abs(term)
        sums[row], sizes[row] = total, size


@kernel
def centred_trace(
    indptr: Indices, indices: Indices, data: Values, covariances: Values, std: Values,
    start: int, stop: int,
) -> float:  # fmt: skip
    """Return Σ Mᵢⱼ(Σᵢⱼ − σᵢσⱼ) over these rows of M, given Σ at M's entries."""
    total = 0.0
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            total += data[entry] * (covariances[entry] - std[row] * std[indices[entry]])
    return total


@kernel
def sample_product(
    U: Values, V: Values, width: int, rows: Indices, columns: Indices, out: Values,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Find these entries of UVᵀ, where U and V are flattened and have `width` columns."""
    for entry in range(start, stop):
        u, v, total = at(U, rows[entry] * width), at(V, columns[entry] * width), 0.0
        for k in range(width):
            total += u[k] * v[k]
        out[entry] = total


@kernel
def fill_mirrors(indptr: Indices, indices: Indices, data: Values, start: int, stop: int) -> None:
    """Give each zero entry its mirror image's value."""
    rows, columns = at(indptr, 0), at(indices, 0)
    for row in range(start, stop):
        for entry in range(rows[row], rows[row + 1]):
            if data[entry] == 0:
                data[entry] = data[_find(rows, columns, columns[entry], row)]


@kernel
def count_kept(
    indptr: Indices, indices: Indices, keep: Indices, rank: Indices, counts: Indices,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Count the entries of rows keep[i] in the columns that have a rank, which is -1 otherwise."""
    columns, ranks = at(indices, 0), at(rank, 0)
    for i in range(start, stop):
        count = 0
        for entry in range(indptr[keep[i]], indptr[keep[i] + 1]):
            count += ranks[columns[entry]] >= 0
        counts[i] = count


@kernel
def copy_kept(
    indptr: Indices, indices: Indices, data: Values, keep: Indices, rank: Indices,
    out: tuple[Indices, Indices, Values], start: int, stop: int,
) -> None:  # fmt: skip
    """Copy what `count_kept` counted, numbering the columns by rank."""
    columns, ranks, values = at(indices, 0), at(rank, 0), at(data, 0)
    slot = out[0][start] + 0
    for i in range(start, stop):
        for entry in range(indptr[keep[i]], indptr[keep[i] + 1]):
            if ranks[columns[entry]] >= 0:
                out[1][slot], out[2][slot] = ranks[columns[entry]], values[entry]
                slot += 1

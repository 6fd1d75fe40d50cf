"""Convert between the fronts' dense panels and SciPy's sparse formats."""

from sparseggm.kernels.support.arrays import Indices, Offsets, Record, Table, Values
from sparseggm.kernels.support.jit import kernel, subroutine


@subroutine
def _row(front: Record, rows: Indices, i: int) -> int:
    return front["column"] + i if i < front["pivots"] else rows[front["link"] + i - front["pivots"]]


@kernel
def pack_panels(
    fronts: Table, rows: Indices, L: Values, indptr: Offsets, indices: Indices, data: Values
) -> None:
    """Write these fronts' columns, from the diagonal down."""
    for front in fronts:
        for j in range(front["pivots"]):
            start = indptr[front["column"] + j] - j
            for i in range(j, front["size"]):
                indices[start + i] = _row(front, rows, i)
                data[start + i] = L[front["panel"] + j * front["size"] + i]


@kernel
def unpack_columns(
    fronts: Table, rows: Indices, L: Values, indptr: Offsets, indices: Indices, data: Values
) -> bool:
    """Fill zeroed panels from sorted columns. Return whether every nonzero had a place."""
    for front in fronts:
        for j in range(front["pivots"]):
            i, column = j, front["column"] + j
            for entry in range(indptr[column], indptr[column + 1]):
                if data[entry] != 0:
                    while i < front["size"] and _row(front, rows, i) < indices[entry]:
                        i += 1
                    if i == front["size"] or _row(front, rows, i) != indices[entry]:
                        return False
                    L[front["panel"] + j * front["size"] + i] = data[entry]
    return True


@kernel
def list_leftovers(
    roots: Table, relative: Indices, blocks: Values, rows: Indices, columns: Indices, data: Values
) -> int:
    """Write the lower triangles of the roots' consecutive blocks as triplets; return how many."""
    count = start = 0
    for root in roots:
        q, places = root["size"] - root["pivots"], relative[root["link"] :]
        for j in range(q):
            for i in range(j, q):
                rows[count], columns[count] = places[i], places[j]
                data[count] = blocks[start + j * q + i]
                count += 1
        start += q * q
    return count


@kernel
def mirror_columns(
    indptr: Indices, indices: Indices, data: Values, order: Indices,
    out: tuple[Indices, Indices, Values],
) -> None:  # fmt: skip
    """Write both triangles from the lower, whose columns start on the diagonal, renumbered.

    `ends` comes in as n + 2 zeros, and leaves as the index pointer and a spare entry.
    """
    ends, rows, values = out
    for j in range(len(order)):
        ends[order[j] + 2] += indptr[j + 1] - indptr[j]
        for entry in range(indptr[j] + 1, indptr[j + 1]):
            ends[order[indices[entry]] + 2] += 1
    for node in range(len(order)):
        ends[node + 2] += ends[node + 1]
    for j in range(len(order)):
        for entry in range(indptr[j], indptr[j + 1]):
            a, b = order[j], order[indices[entry]]
            rows[ends[a + 1]], values[ends[a + 1]] = b, data[entry]
            ends[a + 1] += 1
            if a != b:
                rows[ends[b + 1]], values[ends[b + 1]] = a, data[entry]
                ends[b + 1] += 1

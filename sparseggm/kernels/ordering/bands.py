"""Measuring a band, and finding one. Both give up at once on a graph that is not thin."""

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import kernel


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
def number_by_levels(
    indptr: Indices, indices: Indices, enough: int, starts: Indices, seen: Indices, order: Indices
) -> int:
    """Number each component breadth first from the first of its `starts` (Cuthill and McKee 1969).

    Returns the bandwidth in that order, or stops early with a number over `enough`.
    """
    width = head = tail = 0
    for start in starts:
        if not seen[start]:
            order[tail], seen[start] = start, 1
            tail += 1
        while head < tail:
            for entry in range(indptr[order[head]], indptr[order[head] + 1]):
                if not seen[indices[entry]]:
                    order[tail], seen[indices[entry]] = indices[entry], 1
                    tail += 1
            head += 1
            width = max(width, tail - head)
            if width > enough:
                return width
    return width

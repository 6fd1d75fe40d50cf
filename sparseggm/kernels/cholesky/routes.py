"""The way that each row a of a sparse matrix takes up the tree, until one front holds all of it.

Eliminating a front's pivots from a leaves a vector on its other rows. The row's *home* is the
lowest front that then holds what is left, with the rest of its entries. A *stop* is a row's visit
to a front below its home. A row that spans several trees has its home past the last front.
"""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Offsets, SparseRows, Table
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import at

# An entry of a row, in the front where it joins.
TERM = np.dtype([("front", np.int32), ("place", np.int32), ("value", np.float64)])
# The same, once the front's own list has it.
LOAD = np.dtype([("stop", np.int64), ("place", np.int64), ("value", np.float64)])


class Stops(NamedTuple):
    """Front by front, the rows that stop there, in order of their homes."""

    starts: Offsets
    rows: Indices
    onward: Offsets  # the row's stop in the parent, or else its column at home, from -1 down
    load_starts: Offsets
    loads: Table


class Homes(NamedTuple):
    """Rows in order of their homes. At each, those with stops come first."""

    starts: Offsets  # two for each front: of its rows with stops, and of those without
    block_starts: Offsets  # of the columns that the former bring to it
    indptr: Indices
    terms: Table  # those that join before their home are zero


@inlined
def _place(fronts: Table, below: Indices, s: int, row: int) -> int:
    """Return the place in front s of a row of J, or a negative number if it has none."""
    front = fronts[s]
    if row < front["column"] + front["pivots"]:
        return row - front["column"]
    rows, low, count = at(below, front["link"]), 0, front["size"] - front["pivots"]
    while count > 1:
        half = count >> 1
        low, count = low + half * (rows[low + half] <= row), count - half
    return front["pivots"] + low if count and rows[low] == row else -1


@kernel
def find_homes(
    fronts: Table, below: Indices, owner: Indices, A: SparseRows,
    keys: Offsets, terms: Table, start: int, stop: int,
) -> None:  # fmt: skip
    """Place each row's terms, and give it a key: twice its home, plus 1 if it has no stops.

    A's indices are positions. `below` lists the fronts' rows past their pivots.
    """
    (indptr, positions, data), past, elapsed = A, len(fronts), 0
    for row in range(start, stop):
        home = past
        for entry in range(indptr[row], indptr[row + 1]):
            terms[entry].front = owner[positions[entry]]
            home = min(home, terms[entry].front)
        lowest = home
        for entry in range(indptr[row], indptr[row + 1]):
            s = terms[entry].front + 0
            while s != home and (s < home or _place(fronts, below, home, positions[entry]) < 0):
                elapsed = pace(elapsed, 50)
                up = fronts[min(s, home)]["parent"] % (past + 1)  # above a root is `past`
                s, home = (up, home) if s < home else (s, up)
        for entry in range(indptr[row], indptr[row + 1]):
            term = terms[entry]
            term.front, term.value = min(term.front, home), data[entry]
            term.place = _place(fronts, below, term.front, positions[entry])
        keys[row] = 2 * home + (home == lowest < past)


@kernel
def list_stops(
    parent: Indices, keys: Offsets, indptr: Indices, terms: Table, latest: Indices, out: Stops
) -> None:
    """Follow rows that are sorted by key. Until `out` has room for them, only count.

    Entry s + 1 of both its starts is the end of front s's list so far. `latest` is -1 on entry.
    """
    is_counting, first, elapsed = len(out.rows) == 0, 0, 0
    for row in range(len(keys)):
        first, home = first if keys[row] == keys[first] else row, keys[row] >> 1
        for entry in range(indptr[row], indptr[row + 1]):
            term = terms[entry]
            if term.front == home:
                continue
            s = term.front + 0
            while s >= 0 and s != home and latest[s] != row:
                elapsed = pace(elapsed, 20)
                latest[s], slot, up = row, out.starts[s + 1], parent[s]
                out.starts[s + 1] += 1
                if not is_counting:
                    out.rows[slot] = row
                    out.onward[slot] = first - row - 1
                    if up != home and up >= 0:
                        out.onward[slot] = out.starts[up + 1] - (latest[up] == row)
                s = up
            if not is_counting:
                load = out.loads[out.load_starts[term.front + 1]]
                load.stop = out.starts[term.front + 1] - 1
                load.place, load.value = term.place, term.value
                term.place, term.value = 0, 0.0
            out.load_starts[term.front + 1] += 1

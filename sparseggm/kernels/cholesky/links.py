"""Where each entry of J lands in a subtree's panels, and each row of a front in its parent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at
from sparseggm.kernels.support.prefetch import prefetch_row

# A front, while its rows are being listed.
GROWING = np.dtype(
    [
        ("slot", np.int64),  # where `relative` would hold its row 0, if pivots were listed
        ("parent", np.int32),
        ("row", np.int32),  # its last row so far...
        ("place", np.int32),  # ...and that row's place in it
    ],
    align=True,
)


class Entries(NamedTuple):
    """The entries of J's permuted lower triangle in a subtree's columns."""

    source: Indices  # each one's index in J.data...
    target: NDArray[np.integer]  # ...and in the subtree's panels
    rows: Indices
    owners: Indices  # the front of its column


@kernel
def detach(
    fronts: Table, start: int, indptr: Indices, order: Indices
) -> tuple[int, int, int, int, int]:
    """Make a copy of the fronts from `start` on count from itself.

    Returns the ranges of its columns and of its links, and the entries in J's rows for its nodes.
    """
    column, link, entries = fronts[0]["column"] + 0, fronts[0]["link"] + 0, 0
    last = fronts[len(fronts) - 1]
    stop, end = last["column"] + last["pivots"], last["link"] + last["size"] - last["pivots"]
    last["parent"] = -1
    for front in fronts:
        front["parent"] = max(front["parent"] - start, -1)
        front["column"] -= column
        front["link"] -= link
    for k in range(column, stop):
        entries += indptr[np.uint32(order[k]) + 1] - indptr[np.uint32(order[k])]
    return column, stop, link, end, entries


@kernel
def list_entries(
    indptr: Indices, indices: Indices, nodes: Indices, position: Indices, fronts: Table,
    out: Entries,
) -> int:  # fmt: skip
    """List the entries of these nodes' columns, and count them. A target is its column's start."""
    columns, places = at(indices, 0), at(position, 0)
    source, target, rows, owners = out
    end = elapsed = 0
    for s in range(len(fronts)):
        front = fronts[s]
        front["entry"] = end
        for j in range(front["pivots"]):
            prefetch_row(indptr, indices, nodes, front["column"] + j, len(nodes))
            node = np.uint32(nodes[np.uint32(front["column"] + j)])
            own, start = places[node], front["panel"] + j * front["size"]
            elapsed = pace(elapsed, 10 * (indptr[node + 1] - indptr[node]))
            for entry in range(indptr[node], indptr[node + 1]):
                # Writing the upper triangle too, to be overwritten, avoids a branch.
                e, i = np.uint64(end), places[columns[entry]]
                source[e], target[e], rows[e], owners[e] = entry, start, i, s
                end += i >= own
        front["entry_end"] = end
    return end


@kernel
def link_fronts(
    fronts: Table, entries: Entries, exits: Indices, growing: Table, head: Indices,
    following: Indices, relative: Indices,
) -> None:  # fmt: skip
    """Fill in `relative` and finish the targets, with no sorting, in time linear in their number.

    Row i belongs to the fronts on the paths from its entries up to its own (Liu 1990), so taking
    the rows in order appends to each front in order. Rows count from the subtree's first pivot.
    Those past its last have their places above a root in `exits`. Entries past the last target
    are the ghosts' rows. `head` is -1 on entry, for each row.
    """
    _, target, rows, owners = entries
    for e in range(len(rows)):
        following[e], head[np.uint32(rows[e])] = head[np.uint32(rows[e])], e
    for s in range(len(fronts)):
        front, own = fronts[s], growing[s]
        own.slot, own.parent = front["link"] - front["pivots"], front["parent"]
        own.row = own.place = -1
    width, home, places, elapsed = len(head) - len(exits), 0, at(relative, 0), 0
    for i in range(len(head)):
        if i < width:
            while fronts[home]["column"] + fronts[home]["pivots"] <= i:
                home += 1
            growing[home].row = i
            growing[home].place += 1
        e = head[i]
        while e >= 0:
            own = step = growing[np.uint32(owners[np.uint32(e)])]
            elapsed = pace(elapsed, 20)
            while step.row != i:
                step.row, step.place = i, step.place + 1
                slot = step.slot + step.place
                if step.parent < 0:
                    places[slot] = exits[i - width]
                    break
                step = growing[np.uint32(step.parent)]
                places[slot] = step.place + (step.row != i)
            if e < len(target):
                target[np.uint32(e)] += own.place
            e = following[np.uint32(e)]
    for s in range(len(fronts)):
        fronts[s]["size"] = growing[s].place + 1  # was only a bound for a front without pivots

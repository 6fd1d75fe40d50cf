"""The symbolic factorisation, a subtree at a time and on every thread.

A subtree needs from those below it only their boundaries: the rows past their own columns that
they or their descendants touch.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels.cholesky import links as kernels
from sparseggm.kernels.cholesky.links import GROWING, Entries
from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.structure.subtrees import Subtree, front_work, take_fronts

if TYPE_CHECKING:
    from sparseggm.structure.fronts import Plan

T = TypeVar("T")


# With fewer entries in J, the threads would spend longer passing the GIL than they save.
SHARED_ENTRIES = 1_000_000


class Links(NamedTuple):
    subtrees: list[Subtree]  # children first
    relative: Indices  # for each row that a front passes up, its place in the parent
    source: Indices  # for each entry of J's lower triangle, its index in J.data


class _Part(NamedTuple):
    fronts: Table
    columns: slice
    links: slice
    entries: Entries
    touched: Indices  # the rows past its own columns, with repeats


def link(plan: "Plan") -> Links:
    """Place each entry of J and each front's rows, and set the sizes of fronts without pivots."""
    each = threads.each if len(plan.pattern.indices) > SHARED_ENTRIES else _in_turn
    spans = list(map(slice, plan.bounds[:-1].tolist(), plan.bounds[1:].tolist()))
    parts = each(partial(_list_entries, plan), spans, plan.panel_sizes.tolist())
    above = plan.fronts["parent"][plan.bounds[1:] - 1]
    parents = (plan.bounds.searchsorted(above, "right") - 1).tolist()
    children: list[list[int]] = [[] for _ in range(len(parts) + 1)]  # the roots come last
    for index in above.argsort().tolist():
        children[parents[index]].append(index)
    boundaries: list[Indices] = []
    for part, below in zip(parts, children, strict=False):
        rows = np.concatenate([part.touched, *(boundaries[child] for child in below)])
        boundaries.append(_distinct(rows[rows >= part.columns.stop]))
    ends = np.cumsum([0, *(len(part.entries.source) for part in parts)]).tolist()
    relative, source = np.empty(plan.link_count, np.int32), np.empty(ends[-1], np.int32)

    def finish(index: int) -> Subtree:
        part, span, below = parts[index], spans[index], children[index]
        entries, ghosts = slice(*ends[index : index + 2]), (above[below] - span.start).tolist()
        # A ghost has just the boundary's rows. Above a root are the nodes that are not eliminated.
        boundary, is_root = boundaries[index], parents[index] < 0
        exits = boundary - plan.eliminated if is_root else np.arange(len(boundary), dtype=np.int32)
        ghost_rows = {ghost: boundaries[child] for ghost, child in zip(ghosts, below, strict=True)}
        _link_fronts(part, ghost_rows, boundary, exits, relative[part.links])
        source[entries], plan.fronts["size"][span] = part.entries.source, part.fronts["size"]
        return Subtree(
            part.fronts, relative[part.links], part.entries.target.copy(), ghosts, below,
            parents[index], span, part.columns, entries, int(plan.panel_sizes[index]),
            float(front_work(part.fronts).sum()),
        )  # fmt: skip

    return Links(each(finish, range(len(parts))), relative, source)


def _in_turn(function: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
    return list(map(function, *arguments))


def _list_entries(plan: "Plan", span: slice, panel_size: int) -> _Part:
    fronts = take_fronts(plan.fronts, np.arange(span.start, span.stop))
    start, stop, *links, room = kernels.detach(fronts, span.start, plan.pattern.indptr, plan.order)
    source, rows, owners = np.empty((3, room), np.int32)
    target: NDArray[np.integer] = np.empty(room, np.uint32 if panel_size < 2**32 else np.int64)
    out = Entries(source, target, rows, owners)
    count = kernels.list_entries(*plan.pattern, plan.order[start:stop], plan.position, fronts, out)
    out = Entries(source[:count], target[:count], rows[:count], owners[:count])
    return _Part(fronts, slice(start, stop), slice(*links), out, out.rows[out.rows >= stop])


def _link_fronts(
    part: _Part, ghost_rows: dict[int, Indices], boundary: Indices, exits: Indices, out: Indices
) -> None:
    entries, start, stop = part.entries, part.columns.start, part.columns.stop
    ghosts = [np.full(len(rows), ghost, np.int32) for ghost, rows in ghost_rows.items()]
    rows = np.concatenate([entries.rows, *ghost_rows.values()])
    outside = (rows >= stop).nonzero()
    rows[outside] = stop + boundary.searchsorted(rows[outside])
    rows -= start
    entries = entries._replace(rows=rows, owners=np.concatenate([entries.owners, *ghosts]))
    growing, head = (
        np.empty(len(part.fronts), GROWING),
        np.full(stop - start + len(exits), -1, np.int32),
    )
    kernels.link_fronts(part.fronts, entries, exits, growing, head, np.empty_like(rows), out)


def _distinct(rows: Indices) -> Indices:
    """Like `np.unique`, which hashes and takes ten times as long."""
    rows = np.sort(rows)
    return np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])

"""The symbolic factorisation, a subtree at a time and on every thread.

A subtree needs from those below it only their boundaries: the rows past their own columns that
they or their descendants touch.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.cholesky import links as kernels
from sparseggm.kernels.cholesky.links import GROWING, Entries
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.subtrees import Subtree, front_work, take_fronts

if TYPE_CHECKING:
    from sparseggm.structure.fronts import Plan


class _Unlinked(NamedTuple):
    subtree: Subtree
    rows: Indices  # of its entries
    owners: Indices
    touched: Indices  # the rows past its own columns


def list_subtrees(plan: "Plan", relative: Indices) -> list[Subtree]:
    """Return the plan's subtrees, children first. Each fills in its range of `relative`."""
    above = plan.fronts["parent"][plan.bounds[1:] - 1].tolist()
    child_of = {ghost: index for index, ghost in enumerate(above)}
    parts = threads.each(lambda k: _unlinked(plan, relative, child_of, k), range(len(above)))
    boundaries: list[Indices] = []
    for subtree, _, _, touched in parts:
        rows = np.concatenate([touched, *(boundaries[child] for child in subtree.children)])
        boundaries.append(_distinct(rows[rows >= subtree.columns.stop]))
    return threads.each(lambda k: _link(plan, parts[k], boundaries, k), range(len(parts)))


def _unlinked(plan: "Plan", relative: Indices, child_of: dict[int, int], index: int) -> _Unlinked:
    start, stop = plan.bounds[index : index + 2].tolist()
    fronts = take_fronts(plan.fronts, np.arange(start, stop))
    first, last = fronts[0], fronts[-1]
    parent = int(plan.bounds.searchsorted(last["parent"], "right")) - 1
    columns = slice(int(first["column"]), int(last["column"] + last["pivots"]))
    links = slice(int(first["link"]), int(last["link"] + last["size"] - last["pivots"]))
    fronts["parent"] = np.maximum(fronts["parent"] - start, -1)
    fronts["parent"][-1] = -1
    fronts["column"] -= columns.start
    fronts["link"] -= links.start
    ghosts = fronts["is_ghost"].nonzero()[0].tolist()

    nodes, indptr, panel_size = plan.order[columns], plan.pattern.indptr, plan.panel_sizes[index]
    room = int((indptr[1:].take(nodes) - indptr.take(nodes)).sum())
    source, rows, owners = np.empty((3, room), np.int32)
    listed = Entries(source, np.empty(room, np.uint32 if panel_size < 2**32 else int), rows, owners)
    count = kernels.list_entries(*plan.pattern, nodes, plan.position, fronts, listed)
    source, rows, owners = (array[:count].copy() for array in (source, rows, owners))
    target = listed.target[:count].copy()
    subtree = Subtree(
        fronts, relative[links], source, target, ghosts, [child_of[start + g] for g in ghosts],
        parent, slice(start, stop), columns, int(panel_size), 0.0,
    )  # fmt: skip
    return _Unlinked(subtree, rows, owners, _distinct(rows[rows >= columns.stop]))


def _link(plan: "Plan", part: _Unlinked, boundaries: list[Indices], index: int) -> Subtree:
    subtree, boundary = part.subtree, boundaries[index]
    fronts, start, stop = subtree.fronts, subtree.columns.start, subtree.columns.stop
    below = [boundaries[child] for child in subtree.children]
    ghosts = np.array(subtree.ghosts, np.int32).repeat([len(rows) for rows in below])
    rows, owners = np.concatenate([part.rows, *below]), np.concatenate([part.owners, ghosts])
    outside = np.flatnonzero(rows >= stop)
    rows[outside] = stop + boundary.searchsorted(rows[outside])
    rows -= start
    # A ghost has just the boundary's rows. Above a root are the nodes that are not eliminated.
    is_root = subtree.parent < 0
    exits = boundary - plan.eliminated if is_root else np.arange(len(boundary), dtype=np.int32)
    kernels.link_fronts(
        fronts, Entries(subtree.source, subtree.target, rows, owners), exits,
        np.empty(len(fronts), GROWING), np.full(stop - start + len(boundary), -1, np.int32),
        np.empty_like(rows), subtree.relative,
    )  # fmt: skip
    plan.fronts["size"][subtree.span] = fronts["size"]
    return subtree._replace(work=float(front_work(fronts).sum()))


def _distinct(rows: Indices) -> Indices:
    """Like `np.unique`, which hashes and takes ten times as long."""
    rows = np.sort(rows)
    return np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])

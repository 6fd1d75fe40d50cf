"""Cutting a tree of fronts into subtree tasks, with arrays in and out, for a thread or a worker.

Subtrees are the unit of parallel work as in Geist and Ng, "Task scheduling for parallel sparse
Cholesky factorization" (1989). Here the top of the tree is cut likewise, so a subtree's leaves
may have other subtrees below them.

A subtree hands the contribution block of its top front to the one above, where a ghost front
without pivots stands in for it. Siblings that share a task first add themselves into a sink, which
has no pivots either.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparseggm.kernels.cholesky import fronts as kernels
from sparseggm.kernels.cholesky.fronts import FRONT, Links
from sparseggm.kernels.support.arrays import Indices, Table, Values

# Work is counted in flops; a front's bookkeeping and memory traffic are worth this many.
WORK_PER_FRONT, WORK_PER_ENTRY = 5000.0, 25.0
TASKS_PER_WORKER = 16  # enough for uneven tasks to even out
SMALLEST_TASK = 3e7  # about a millisecond, against a tenth of that to hand a task over


class Subtree(NamedTuple):
    """Fronts in postorder. Their parents and offsets count from the start of the subtree."""

    fronts: Table
    relative: Indices
    target: NDArray[np.integer]
    ghosts: list[int]
    children: list[int]  # the subtree that each ghost stands for
    parent: int  # the subtree above, or -1
    span: slice  # of the plan's fronts...
    columns: slice  # ...of the positions...
    entries: slice  # ...and of J's lower triangle
    panel_size: int
    work: float


def partition(fronts: Table, workers: int) -> tuple[Table, Indices, Indices]:
    """Return the fronts by subtree with ghosts and sinks, their subtrees, and where each went."""
    count, work = len(fronts), _work(fronts)
    grain = max(work.sum() / (TASKS_PER_WORKER * workers), SMALLEST_TASK)
    cuts, subtree = np.zeros(count, np.int32), np.zeros(count, np.int32)
    if work.sum() < 2 * grain:
        return fronts, subtree, np.arange(count, dtype=np.int32)
    kernels.cut_tree(fronts, work, grain, np.zeros((3, count + 1)), cuts)
    kernels.number_subtrees(
        fronts, cuts, int(np.count_nonzero(cuts)), np.empty(count + 1, np.int32), subtree
    )

    parent = fronts["parent"].copy()
    tops = np.flatnonzero((cuts != kernels.JOINED) & (parent >= 0))
    bundled = cuts[tops] == kernels.ENDS_BUNDLE
    below = fronts["size"][tops] - fronts["pivots"][tops]
    sizes = np.where(bundled, fronts["size"][parent[tops]], below)
    ghosts = without_pivots(parent[tops], sizes)
    ghosts["is_ghost"] = True
    sinks = without_pivots(count + np.flatnonzero(bundled), sizes[bundled])
    exits = np.zeros(subtree.max() + 1, np.int32)  # what each subtree's roots add themselves into
    exits[subtree[tops]] = count + np.where(
        bundled, len(tops) + bundled.cumsum() - 1, range(len(tops))
    )
    leaving = (parent >= 0) & (subtree != subtree[parent])
    fronts["parent"][leaving] = exits[subtree[leaving]]

    # A ghost takes the place of the fronts that it stands for; a sink follows its last child.
    subtree = np.concatenate([subtree, subtree[parent[tops]], subtree[tops[bundled]]])
    place = np.concatenate([np.arange(count), tops, tops[bundled]])
    sequence = np.argsort(subtree.astype(np.int64) * count + place, kind="stable")
    moved = np.full(len(sequence) + 1, -1, np.int32)  # the spare entry maps -1 to itself
    moved[sequence] = np.arange(len(sequence))
    fronts = _take(np.concatenate([_raw(fronts), _raw(ghosts), _raw(sinks)]), sequence)
    fronts["parent"] = moved[fronts["parent"]]
    return fronts, subtree[sequence], moved[:count]


def list_subtrees(
    fronts: Table, links: Links, bounds: NDArray[np.intp], panel_sizes: NDArray[np.int64]
) -> list[Subtree]:
    """Return the subtrees that start at `bounds`, children first."""
    above = fronts["parent"][bounds[1:] - 1]
    child_of = {ghost: index for index, ghost in enumerate(above.tolist())}
    parents = (bounds.searchsorted(above, "right") - 1).tolist()
    spans = zip(
        bounds[:-1].tolist(), bounds[1:].tolist(), parents, panel_sizes.tolist(), strict=True
    )
    return [_subtree(fronts, links, child_of, *span) for span in spans]


def _subtree(
    whole: Table, links: Links, child_of: dict[int, int], start: int, stop: int, parent: int,
    panel_size: int,
) -> Subtree:  # fmt: skip
    fronts = _take(whole, np.arange(start, stop))
    first, last = fronts[0], fronts[-1]
    columns = slice(int(first["column"]), int(last["column"] + last["pivots"]))
    entries = slice(int(first["entry"]), int(last["entry_end"]))
    rows = slice(int(first["link"]), int(last["link"] + last["size"] - last["pivots"]))
    fronts["parent"] = np.maximum(fronts["parent"] - start, -1)
    fronts["parent"][-1] = -1
    fronts["column"] -= columns.start
    fronts["entry"] -= entries.start
    fronts["entry_end"] -= entries.start
    fronts["link"] -= rows.start
    ghosts = fronts["is_ghost"].nonzero()[0].tolist()
    return Subtree(
        fronts,
        links.relative[rows],
        links.target[entries],
        ghosts,
        [child_of[start + ghost] for ghost in ghosts],
        parent,
        slice(start, stop),
        columns,
        entries,
        panel_size,
        float(_work(fronts).sum()),
    )


def pruned(subtrees: list[Subtree], kept: list[int]) -> list[Subtree]:
    """Return some subtrees, which include the parent of each, as a tree of their own."""
    rank = {index: k for k, index in enumerate(kept)}
    return [
        subtree._replace(
            parent=rank.get(subtree.parent, -1),
            children=[rank[child] for child in subtree.children if child in rank],
        )
        for subtree in map(subtrees.__getitem__, kept)
    ]


def without_pivots(parents: ArrayLike, sizes: ArrayLike) -> Table:
    """Return fronts that only gather and pass on contribution blocks."""
    fronts = np.zeros(np.size(parents), FRONT)
    fronts["parent"], fronts["size"] = parents, sizes
    return fronts


def _raw(fronts: Table) -> NDArray[np.void]:
    """View records as plain bytes, which NumPy copies whole rather than field by field."""
    return fronts.view(f"V{FRONT.itemsize}")


def _take(fronts: Table, indices: NDArray[np.intp]) -> Table:
    return _raw(fronts).take(indices).view(FRONT)


def _work(fronts: Table) -> Values:
    m = fronts["size"].astype(np.float64)
    q = m - fronts["pivots"]
    return (m * m * m - q * q * q) / 3 + WORK_PER_ENTRY * m * m + WORK_PER_FRONT

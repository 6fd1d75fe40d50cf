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
from sparseggm.kernels.cholesky.fronts import FRONT
from sparseggm.kernels.support.arrays import Indices, Table, Values

# Work is counted in flops; a front's bookkeeping and memory traffic are worth this many.
WORK_PER_FRONT, WORK_PER_ENTRY = 5000.0, 25.0
TASKS_PER_WORKER = 16  # enough for uneven tasks to even out
SMALLEST_TASK = 3e7  # about a millisecond, against a tenth of that to hand a task over


class Subtree(NamedTuple):
    """Fronts in postorder. Their parents and offsets count from the start of the subtree."""

    fronts: Table
    relative: Indices
    target: NDArray[np.integer]  # for each of its entries of J, the index in its panels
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
    count, work = len(fronts), front_work(fronts)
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
    fronts = take_fronts(np.concatenate([_raw(fronts), _raw(ghosts), _raw(sinks)]), sequence)
    fronts["parent"] = moved[fronts["parent"]]
    return fronts, subtree[sequence], moved[:count]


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


def take_fronts(fronts: Table, indices: NDArray[np.intp]) -> Table:
    """Return a copy of these fronts."""
    return _raw(fronts).take(indices).view(FRONT)


def front_work(fronts: Table) -> Values:
    """Return what each front costs, in flops."""
    m = fronts["size"].astype(np.float64)
    q = m - fronts["pivots"]
    return (m * m * m - q * q * q) / 3 + WORK_PER_ENTRY * m * m + WORK_PER_FRONT

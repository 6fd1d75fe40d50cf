"""Cutting a tree of fronts into parts: tasks with arrays in and out, for a thread or a worker.

A part hands the block of its top front to the part above, where a ghost front without pivots stands
in for it. Siblings that share a part first add themselves into a sink, which has no pivots either.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.cholesky import fronts as kernels
from sparseggm.kernels.cholesky.fronts import FRONT, Links
from sparseggm.kernels.support.arrays import Indices, Table, Values

# Work is counted in flops; a front's bookkeeping and memory traffic are worth this many.
WORK_PER_FRONT, WORK_PER_ENTRY = 5000.0, 25.0
PARTS_PER_WORKER = 16  # enough for uneven parts to even out
SMALLEST_PART = 3e7  # about a millisecond, against a tenth of that to hand a part over


class Part(NamedTuple):
    """Fronts in postorder. Their parents and offsets count from the start of the part."""

    fronts: Table
    relative: Indices
    target: NDArray[np.integer]
    ghosts: list[int]
    children: list[int]  # the part that each ghost stands for
    parent: int  # the part above, or -1
    span: slice  # of the plan's fronts...
    columns: slice  # ...of the positions...
    entries: slice  # ...and of J's lower triangle
    panel_size: int
    work: float


def partition(fronts: Table, workers: int) -> tuple[Table, Indices, Indices]:
    """Return the fronts part by part with ghosts and sinks, their parts, and where each went."""
    count, work = len(fronts), _work(fronts)
    grain = max(work.sum() / (PARTS_PER_WORKER * workers), SMALLEST_PART)
    cuts, part = np.zeros(count, np.int32), np.zeros(count, np.int32)
    if work.sum() < 2 * grain:
        return fronts, part, np.arange(count, dtype=np.int32)
    kernels.cut_tree(fronts, work, grain, np.zeros((3, count + 1)), cuts)
    kernels.number_parts(
        fronts, cuts, int(np.count_nonzero(cuts)), np.empty(count + 1, np.int32), part
    )

    parent = fronts["parent"].copy()
    tops = np.flatnonzero((cuts != kernels.JOINED) & (parent >= 0))
    bundled = cuts[tops] == kernels.ENDS_BUNDLE
    below = fronts["size"][tops] - fronts["pivots"][tops]
    sizes = np.where(bundled, fronts["size"][parent[tops]], below)
    ghosts = without_pivots(parent[tops], sizes)
    ghosts["is_ghost"] = True
    sinks = without_pivots(count + np.flatnonzero(bundled), sizes[bundled])
    exits = np.zeros(part.max() + 1, np.int32)  # what the roots of each part add themselves into
    exits[part[tops]] = count + np.where(
        bundled, len(tops) + bundled.cumsum() - 1, range(len(tops))
    )
    leaving = (parent >= 0) & (part != part[parent])
    fronts["parent"][leaving] = exits[part[leaving]]

    # A ghost takes the place of the subtree that it stands for; a sink follows its last child.
    part = np.concatenate([part, part[parent[tops]], part[tops[bundled]]])
    place = np.concatenate([np.arange(count), tops, tops[bundled]])
    sequence = np.argsort(part.astype(np.int64) * count + place, kind="stable")
    moved = np.full(len(sequence) + 1, -1, np.int32)  # the spare entry maps -1 to itself
    moved[sequence] = np.arange(len(sequence))
    fronts = _take(np.concatenate([_raw(fronts), _raw(ghosts), _raw(sinks)]), sequence)
    fronts["parent"] = moved[fronts["parent"]]
    return fronts, part[sequence], moved[:count]


def list_parts(
    fronts: Table, links: Links, bounds: NDArray[np.intp], panel_sizes: NDArray[np.int64]
) -> list[Part]:
    """Return the parts that start at `bounds`, children first."""
    above = fronts["parent"][bounds[1:] - 1]
    child_of = {ghost: index for index, ghost in enumerate(above.tolist())}
    parents = (bounds.searchsorted(above, "right") - 1).tolist()
    spans = zip(
        bounds[:-1].tolist(), bounds[1:].tolist(), parents, panel_sizes.tolist(), strict=True
    )
    return [_part(fronts, links, child_of, *span) for span in spans]


def _part(
    whole: Table, links: Links, child_of: dict[int, int], start: int, stop: int, parent: int,
    panel_size: int,
) -> Part:  # fmt: skip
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
    return Part(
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


def pruned(parts: list[Part], kept: list[int]) -> list[Part]:
    """Return some parts, which include the parent of each, as a tree of their own."""
    rank = {index: k for k, index in enumerate(kept)}
    return [
        part._replace(
            parent=rank.get(part.parent, -1),
            children=[rank[child] for child in part.children if child in rank],
        )
        for part in map(parts.__getitem__, kept)
    ]


def without_pivots(parents: Any, sizes: Any) -> Table:
    fronts = np.zeros(len(parents), FRONT)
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

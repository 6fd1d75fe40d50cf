"""The plan of a multifrontal factorisation: a tree of dense fronts, cut into parts.

A part is a task with arrays in and arrays out, for a thread or a remote worker. It hands the block
of its top front to the part above, where a ghost front without pivots stands in for it. Siblings
that share a part first add themselves into a sink, another front without pivots.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm import threads
from sparseggm.kernels.cholesky import fronts as kernels
from sparseggm.kernels.cholesky.fronts import FRONT, Links
from sparseggm.kernels.support.arrays import Indices, Table, Values
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree

# Work is counted in flops; a front's bookkeeping and memory traffic are worth this many.
WORK_PER_FRONT, WORK_PER_ENTRY = 5000.0, 25.0
PARTS_PER_WORKER = 16  # enough for uneven parts to even out
SMALLEST_PART = 3e7  # about a millisecond, against a tenth of that to hand a part over

NOTHING_KEPT: Indices = np.empty(0, np.int32)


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


class Plan:
    """Fronts for every column of `tree` but the nodes in `keep`, which it must eliminate last.

    Making a plan costs O(n) and gives its sizes. `links` and `parts` grow with the factor, so they
    are made on first use.
    """

    def __init__(
        self, pattern: Pattern, tree: EliminationTree, workers: int, keep: Indices = NOTHING_KEPT
    ) -> None:
        self.pattern = pattern
        fronts, owner = _merge(tree, keep)
        fronts, part, moved = _partition(fronts, workers)
        self.bounds = np.flatnonzero(np.diff(part, prepend=-1, append=-1))
        pivots, sizes = fronts["pivots"].astype(np.int64), fronts["size"].astype(np.int64)
        panels = _starts(pivots * sizes)
        fronts["column"] = _starts(pivots)[:-1]
        fronts["link"] = _starts(sizes - pivots)[:-1]
        fronts["panel"] = panels[:-1] - panels[self.bounds[:-1]].repeat(np.diff(self.bounds))
        self.fronts = fronts
        self.panel_sizes = np.diff(panels[self.bounds])
        self.link_count = int((sizes - pivots).sum())
        # Each worker holds a front and its parent, and the parts in waiting about as much.
        self.workspace_bytes = 8 * _sum_of_largest(sizes * sizes, 2 * workers)
        self.update_bytes = 8 * _sum_of_largest((sizes - pivots) ** 2, 2 * workers)
        self.link_bytes = 4 * self.link_count + 10 * len(pattern.indices)
        self.bytes = 8 * int(panels[-1]) + self.link_bytes
        # One task holds its panels, its largest front, and the letters that pass through that.
        largest = np.maximum.reduceat(sizes * sizes, self.bounds[:-1])
        self.task_bytes = 8 * int((self.panel_sizes + 2 * largest).max())

        self.eliminated = pattern.n - len(keep)
        self.order, self.position = np.empty(pattern.n, np.int32), np.empty(pattern.n, np.int32)
        self.order[self.eliminated :] = keep
        self.position[keep] = np.arange(self.eliminated, pattern.n)
        kernels.place_columns(tree.order, owner, fronts["column"][moved], self.order, self.position)

    @cached_property
    def owner(self) -> Indices:
        """The front of each eliminated position."""
        return np.arange(len(self.fronts), dtype=np.int32).repeat(self.fronts["pivots"])

    @cached_property
    def links(self) -> Links:
        fronts, n = self.fronts, self.pattern.n
        counts = np.empty(n, np.int32)
        threads.over_ranges(kernels.count_entries, n, *self.pattern, self.position, counts)
        starts = _starts(counts)
        fronts["entry"] = starts[fronts["column"]]
        fronts["entry_end"] = starts[fronts["column"] + fronts["pivots"]]
        total = starts[self.eliminated]
        links = Links(
            np.empty(self.link_count, np.int32),
            np.empty(total, np.int32),
            np.empty(total, np.uint32 if self.panel_sizes.max() < 2**32 else np.int64),
        )
        state = np.full((len(fronts), 3), -1, np.int32)
        state[:, 2] = fronts["entry"]
        kernels.link_fronts(
            *self.pattern, self.order, self.position, self.owner, fronts, state.ravel(), links
        )
        fronts["size"] = state[:, 1] + 1  # until now, only a bound for a front without pivots
        return links

    @cached_property
    def parts(self) -> list[Part]:
        """The parts, children first."""
        above = self.fronts["parent"][self.bounds[1:] - 1]
        child_of = {int(ghost): index for index, ghost in enumerate(above)}
        parents = self.bounds.searchsorted(above, "right") - 1
        return [self._part(index, int(parent), child_of) for index, parent in enumerate(parents)]

    def _part(self, index: int, parent: int, child_of: dict[int, int]) -> Part:
        links = self.links
        start, stop = self.bounds[index : index + 2].tolist()
        fronts = _take(self.fronts, np.arange(start, stop))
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
            int(self.panel_sizes[index]),
            float(_work(fronts).sum()),
        )

    def rows_below(self) -> Indices:
        """Return the position of each row that `links.relative` places."""
        rows = np.empty(self.link_count, np.int32)
        kernels.list_rows(self.fronts, self.links.relative, rows)
        return rows

    def reach(self, positions: Indices) -> NDArray[np.bool_]:
        """Mark the fronts that own these positions, and all above them."""
        marked = np.zeros(len(self.fronts), np.bool_)
        marked[self.owner[positions]] = True
        kernels.mark_ancestors(self.fronts["parent"].copy(), marked)
        return marked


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


def _merge(tree: EliminationTree, keep: Indices) -> tuple[Table, Indices]:
    """Return the fronts in postorder, and the front of each of the tree's columns."""
    n = len(tree.order)
    pivots, owner = np.ones(n, np.int32), np.empty(n, np.int32)
    if len(keep):
        pivots[keep] = 0
        pivots = pivots[tree.order]
    count = kernels.merge_columns(tree.parent, tree.counts, pivots, np.zeros(n), np.zeros(n, bool))
    fronts = np.zeros(count, FRONT)
    kernels.list_fronts(tree.parent, tree.counts, pivots, fronts, owner)
    if len(keep) and len(keep) ** 2 < leftover_entries(fronts):
        # The roots' cliques overlap so much that one sink over all kept nodes is smaller.
        fronts["parent"][fronts["parent"] < 0] = len(fronts)
        fronts = np.append(fronts, _without_pivots([-1], [len(keep)]))
    return fronts, owner


def leftover_entries(fronts: Table) -> int:
    """Return the size of the blocks that the roots leave on the kept nodes."""
    rows = (fronts["size"] - fronts["pivots"])[fronts["parent"] < 0]
    return int(np.square(rows, dtype=np.float64).sum())


def _partition(fronts: Table, workers: int) -> tuple[Table, Indices, Indices]:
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
    ghosts = _without_pivots(parent[tops], sizes)
    ghosts["is_ghost"] = True
    sinks = _without_pivots(count + np.flatnonzero(bundled), sizes[bundled])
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


def _without_pivots(parents: Any, sizes: Any) -> Table:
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


def _starts(lengths: NDArray[Any]) -> NDArray[np.int64]:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _sum_of_largest(values: NDArray[np.int64], count: int) -> int:
    return int((np.partition(values, -count)[-count:] if len(values) > count else values).sum())

"""The plan of a multifrontal factorisation: a tree of dense fronts, cut into subtrees."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.cholesky import fronts as kernels
from sparseggm.kernels.cholesky.fronts import FRONT
from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.lazy import Lazy, once
from sparseggm.structure.links import Links, link
from sparseggm.structure.pattern import Pattern, starts_of
from sparseggm.structure.subtrees import Subtree, partition, without_pivots
from sparseggm.structure.tree import EliminationTree

NOTHING_KEPT: Indices = np.empty(0, np.int32)


class Plan(Lazy):
    """Fronts for every column of `tree` but the nodes in `keep`, which it must eliminate last.

    Making a plan costs O(n) and gives its sizes. Its `links` grow with the factor, so they are
    made on first use. Until then, the size of a front without pivots is only a bound.
    """

    def __init__(
        self, pattern: Pattern, tree: EliminationTree, workers: int, keep: Indices = NOTHING_KEPT
    ) -> None:
        self.pattern = pattern
        fronts, owner = _merge(tree, keep)
        fronts, subtree, moved = partition(fronts, workers)
        self.bounds = np.flatnonzero(np.diff(subtree, prepend=-1, append=-1))
        pivots, sizes = fronts["pivots"].astype(np.int64), fronts["size"].astype(np.int64)
        panels = starts_of(pivots * sizes)
        fronts["column"] = starts_of(pivots)[:-1]
        fronts["link"] = starts_of(sizes - pivots)[:-1]
        fronts["panel"] = panels[:-1] - panels[self.bounds[:-1]].repeat(np.diff(self.bounds))
        self.fronts = fronts
        self.panel_sizes = np.diff(panels[self.bounds])
        self.link_count = int((sizes - pivots).sum())
        # Each worker holds a front and its parent, and the subtrees in waiting about as much.
        self.workspace_bytes = 8 * _sum_of_largest(sizes * sizes, 2 * workers)
        self.update_bytes = 8 * _sum_of_largest((sizes - pivots) ** 2, 2 * workers)
        self.link_bytes = 4 * self.link_count + 10 * len(pattern.indices)
        self.bytes = 8 * int(panels[-1]) + self.link_bytes
        # One task holds its panels, its largest front, and the blocks that pass through that.
        largest = np.maximum.reduceat(sizes * sizes, self.bounds[:-1])
        self.task_bytes = 8 * int((self.panel_sizes + 2 * largest).max())

        self.eliminated = pattern.n - len(keep)
        self.order, self.position = np.empty(pattern.n, np.int32), np.empty(pattern.n, np.int32)
        self.order[self.eliminated :] = keep
        self.position[keep] = np.arange(self.eliminated, pattern.n)
        kernels.place_columns(tree.order, owner, fronts["column"][moved], self.order, self.position)

    @once
    def owner(self) -> Indices:
        """The front of each eliminated position."""
        return np.arange(len(self.fronts), dtype=np.int32).repeat(self.fronts["pivots"])

    @once
    def links(self) -> Links:
        return link(self)

    @property
    def subtrees(self) -> list[Subtree]:
        """The subtrees, children first."""
        return self.links.subtrees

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
        fronts = np.append(fronts, without_pivots([-1], [len(keep)]))
    return fronts, owner


def leftover_entries(fronts: Table) -> int:
    """Return the size of the blocks that the roots leave on the kept nodes."""
    rows = (fronts["size"] - fronts["pivots"])[fronts["parent"] < 0]
    return int(np.square(rows, dtype=np.float64).sum())


def _sum_of_largest(values: NDArray[np.int64], count: int) -> int:
    return int((np.partition(values, -count)[-count:] if len(values) > count else values).sum())

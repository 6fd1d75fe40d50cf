"""The elimination tree: what an order costs, known before any arithmetic."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels import etree
from sparseggm.structure.pattern import Pattern


class EliminationTree(NamedTuple):
    """A postordered forest on the columns of L, in which each heaviest child comes first."""

    order: NDArray[np.int32]  # column k eliminates node order[k]
    parent: NDArray[np.int32]  # the first row below column k's diagonal, or -1
    counts: NDArray[np.int32]  # the entries of column k, with its diagonal

    @property
    def nnz(self) -> int:
        """The number of entries in L."""
        return int(self.counts.sum(dtype=np.int64))

    @property
    def flops(self) -> int:
        """The sum of the squared column counts, rounded where it passes 2**53."""
        return int(np.einsum("i,i", self.counts, self.counts, dtype=np.float64))

    @property
    def width(self) -> int:
        """The most neighbours that a node has when it is eliminated: a bound on the treewidth."""
        return int(self.counts.max(initial=1)) - 1


def elimination_tree(pattern: Pattern, order: NDArray[np.integer]) -> EliminationTree:
    """Return the tree of a permutation, rearranged into a postorder with the same fill."""
    order = np.require(order, np.int32, "CW")
    position, parent, first, second = np.empty((4, pattern.n), np.int32)
    tree = EliminationTree(*(np.empty(pattern.n, np.int32) for _ in range(3)))
    etree.invert(order, position)
    etree.find_parents(*pattern, order, position, first, parent)
    etree.postorder(parent, first, second, position)
    etree.renumber(position, order, parent, tree.order, tree.parent)
    etree.invert(tree.order, position)
    etree.count_columns(*pattern, tree.order, position, tree.parent, first, second, tree.counts)
    return tree

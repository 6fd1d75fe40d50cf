"""The chordal graph that elimination leaves: its new edges, and the tree of its cliques."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Offsets
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, list_fill


def fill_edges(pattern: Pattern, tree: EliminationTree) -> tuple[Indices, Indices]:
    """Return the ends of the edges that L has and the pattern lacks, the first eliminated first."""
    fill, n = list_fill(pattern, tree), np.int64(pattern.n)
    tails, heads = tree.order.repeat(np.diff(fill.starts)), tree.order[fill.rows]
    new = ~np.isin(tails * n + heads, pattern.entry_rows() * n + pattern.indices)
    return tails[new], heads[new]


def clique_tree(pattern: Pattern, tree: EliminationTree) -> tuple[list[Indices], Offsets, Offsets]:
    """Return the maximal cliques, and the ends of the edges of a junction tree on them.

    Each column of L is a clique, which is maximal unless a child's column holds it whole. Blair and
    Peyton, "An introduction to chordal graphs and clique trees" (1993).
    """
    fill, children = list_fill(pattern, tree), np.flatnonzero(tree.parent >= 0)
    parents = tree.parent[children]
    holds = tree.counts[children] == tree.counts[parents] + 1
    holder = np.arange(pattern.n, dtype=np.int32)
    for child, parent in zip(children[holds].tolist(), parents[holds].tolist(), strict=True):
        holder[parent] = holder[child]  # children come first
    columns, clique = np.unique(holder, return_inverse=True)
    members = tree.order[np.insert(fill.rows, fill.starts[:-1], np.arange(pattern.n))]
    starts = fill.starts[columns] + columns
    cliques = [
        members[a:b]
        for a, b in zip(starts.tolist(), (starts + tree.counts[columns]).tolist(), strict=True)
    ]
    apart = clique[children] != clique[parents]
    return cliques, clique[children[apart]], clique[parents[apart]]

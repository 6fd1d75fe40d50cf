"""The automatic ordering: try the quickest method that may suit, and stop at a good count.

Landmarks are the best and the quickest on lattices, and poor elsewhere. Minimum fill is the best on
thin graphs and networks. Meshes need multilevel separators.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sparseggm import memory
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.orderings.bisection import bisect
from sparseggm.structure.orderings.dissection import Dissection, breadth_first, dissect
from sparseggm.structure.orderings.greedy import greedy_order
from sparseggm.structure.orderings.multilevel import costly_cut, multilevel_order
from sparseggm.structure.orderings.subgraphs import find_hubs, subgraph
from sparseggm.structure.pattern import Pattern
from sparseggm.structure.tree import EliminationTree, cheapest, elimination_tree

# A graph may be a lattice if this share of its nodes have one degree, as with 10% of holes.
REGULAR = 0.6
# This many rows are enough to show a stencil.
SAMPLE = 100
# A flat lattice takes between these many flops per entry^1.5, whatever its stencil.
FLAT = (0.4, 2.0)
# Below that range, and this many flops per entry, it is a thin strip.
THIN = 60
# Past this share of nodes that landmarks cannot tell apart, they cost twice the best flops.
BLIND = 1 / 16
# Up to this size minimum fill goes first, and stands if it takes under so many flops per entry.
SMALL, CHEAP = 60_000, 1000
# It does at any size up to this mean degree, as on road maps and on grids riddled with holes.
SPARSE = 3.1
# No order takes much under s³ flops, for the best separator s. This many times s³ is a good one.
NEAR_BOUND = 12
# Landmarks cannot come near that bound if their levels are this many times wider than s.
WIDE_LEVELS = 1.5
# From this many flops per entry, one more ordering costs little beside the factorisation.
SECOND_OPINION = 10_000


def automatic(graph: Pattern) -> EliminationTree:
    """Return the tree of a good order, for a graph without far-reaching hubs."""
    if not _is_regular(graph):
        return cheapest(*_candidates(graph, None))
    dissection = dissect(graph)
    tree = elimination_tree(graph, dissection.order, "dissection", dissection.parts)
    if _is_lattice(dissection, tree.flops, len(graph.indices)):
        return tree
    return cheapest(tree, *_candidates(graph, tree.flops))


def _is_regular(graph: Pattern) -> bool:
    """Whether most nodes have four neighbours or more, and one degree or one stencil."""
    degrees = graph.degrees()
    if np.count_nonzero(degrees >= 4) < REGULAR * graph.n:
        return False
    median = np.sort(degrees)[graph.n // 2]  # a degree that most nodes have is the median
    if np.count_nonzero(degrees == median) >= REGULAR * graph.n:
        return True
    # Observations between a grid's cells vary its degrees, but its entries stay on a few diagonals.
    rows = np.arange(graph.n // 2, min(graph.n // 2 + SAMPLE, graph.n))
    columns = graph.indices[graph.indptr[rows[0]] : graph.indptr[rows[-1] + 1]]
    lengths = graph.indptr[rows + 1] - graph.indptr[rows]
    return len(np.unique(columns - rows.repeat(lengths))) <= 2 * len(columns) / len(rows)


def _is_lattice(dissection: Dissection, flops: int, entries: int) -> bool:
    """Whether a regular graph has turned out to be a flat lattice, or a box of any dimension."""
    least, most = (factor * entries**1.5 for factor in FLAT)
    is_thin = flops < min(least, THIN * entries)
    return not is_thin and dissection.blind <= BLIND and (flops <= most or dissection.is_box)


def _candidates(graph: Pattern, landmark_flops: int | None) -> Iterator[EliminationTree]:
    """Yield a tree for each method that is worth its time."""
    memory.require(80 * graph.n + 40 * len(graph.indices), "Ordering this model")
    order, widest = breadth_first(graph)
    graph, names = subgraph(graph, order)  # neighbours now share the cache
    n, entries = graph.n, len(graph.indices)

    def tree_of(method: str, order: Indices, parts: Sequence[slice] = ()) -> EliminationTree:
        tree = elimination_tree(graph, order, method, parts)
        return tree._replace(order=names[tree.order])

    is_narrow = widest <= costly_cut(entries)
    if greedy_first := is_narrow or n <= SMALL or entries <= SPARSE * n:
        yield (tree := tree_of("minimum fill", greedy_order(graph, n, by_fill=True)))
        if is_narrow or tree.flops <= CHEAP * entries:
            return
    if bisection := bisect(graph, n):
        cut = len(bisection.separator)
        if landmark_flops is None and widest <= WIDE_LEVELS * cut:
            yield (tree := tree_of("dissection", *dissect(graph)[:2]))
            landmark_flops = tree.flops
        if landmark_flops is not None and landmark_flops <= NEAR_BOUND * cut**3:
            return
        yield (tree := tree_of("multilevel dissection", *multilevel_order(graph, bisection)))
        # Local hubs hinder coarsening, and with it the separators.
        if tree.flops <= SECOND_OPINION * entries and not find_hubs(graph).any():
            return
    if not greedy_first:
        yield tree_of("minimum fill", greedy_order(graph, n, by_fill=True))

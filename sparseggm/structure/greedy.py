"""Greedy orderings: eliminate next the node that looks cheapest."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels import quotient
from sparseggm.structure.pattern import Pattern

# Slots for finding variables with equal lists: a power of two that stays in the fastest cache.
TABLE_SIZE = 2048
# The kernel returns whenever it has written this many entries at most, which lets Ctrl-C in.
LARGEST_ROUND = 2**23


def greedy_order(
    graph: Pattern, inner: int | None = None, *, by_fill: bool = False
) -> NDArray[np.int32]:
    """Order the first `inner` nodes of a graph without loops, given that the rest come later."""
    order = np.empty(graph.n if inner is None else inner, np.int32)
    free = len(graph.indices)
    size = free + graph.n + min(free, LARGEST_ROUND) + 1
    nodes, pool = np.empty(graph.n, quotient.NODE), np.empty(size, np.uint32)
    head, table = np.full(graph.n, -1, np.int32), np.full(TABLE_SIZE, -1, np.int32)
    quotient.start_lists(*graph, len(order), nodes, pool, head)
    done = 0
    while True:
        done = quotient.eliminate(nodes, pool, head, table, order, done, free, by_fill)
        if done == len(order):
            return order
        full, pool = pool, np.empty(size, np.uint32)
        free = quotient.compact(nodes, full, pool)

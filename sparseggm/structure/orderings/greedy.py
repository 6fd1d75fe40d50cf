"""Greedy orderings: eliminate next the node that looks cheapest."""

import numpy as np

from sparseggm import threads
from sparseggm.kernels.ordering import quotient
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern

# The kernel returns each time that it has written this many entries, which lets Ctrl-C in.
ROUND = 2**20
# Cliques this long per eliminated node arise only in an expander's core, where no order helps
# and choosing one would take minutes. A mesh's cliques shrink to a few merged nodes.
DENSE = 2000


def greedy_order(
    graph: Pattern, inner: int, *, by_fill: bool = False, hubs: bool = False
) -> Indices:
    """Order the first `inner` nodes of a graph without loops, given that the rest come later.

    Goes by approximate degree, or `by_fill`, which on meshes saves about a fifth of the flops.
    If the rest are `hubs`, their long lists are ignored, for looser degrees in much less time.
    """
    n, free = graph.n, len(graph.indices)
    room = n + min(free, ROUND)
    nodes, pool = np.empty(n, quotient.NODE), np.empty(2 * free + n, np.uint32)
    head, table = np.full(n, -1, np.int32), np.empty(4 * n + 16, np.int32)
    quotient.start_lists(*graph, inner, nodes, pool, head)
    if hubs:
        nodes["length"][inner:] = 0
    order, done = np.empty(inner, np.int32), 0
    while done < inner:
        threads.checkpoint()
        if free + room > len(pool):
            full, pool = pool, np.empty_like(pool)
            free = quotient.compact(nodes, full, pool)
        count, end = quotient.eliminate(
            nodes, pool[: free + room], head, table, order, done, free, by_fill
        )
        if end - free > DENSE * (count - done):
            order[count:] = np.delete(np.arange(inner), order[:count])
            break
        done, free = count, end
    return order

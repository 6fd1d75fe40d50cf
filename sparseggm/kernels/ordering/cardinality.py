"""Maximum cardinality search: Tarjan and Yannakakis, "Simple linear-time algorithms to test
chordality of graphs" (1984). The reverse of its order has no fill, if any order has none.
"""

from sparseggm.kernels.ordering.buckets import dequeue, enqueue
from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.jit import kernel


@kernel
def search(
    indptr: Indices, indices: Indices, head: Indices, nodes: Table, order: Indices, seen: Indices
) -> None:
    """Always visit a node with the most visited neighbours; `seen` has that number at each turn.

    `head` starts as -1, and `nodes` has the fields of `buckets.LINKS`.
    """
    for i in range(len(order)):
        enqueue(head, nodes, i, 0)
    most = 0
    for turn in range(len(order)):
        while head[most] < 0:
            most -= 1
        i = head[most]
        dequeue(head, nodes, i)
        order[turn], seen[turn], nodes[i].key = i, most, -1
        for j in indices[indptr[i] : indptr[i + 1]]:
            if nodes[j].key >= 0:
                dequeue(head, nodes, j)
                enqueue(head, nodes, j, nodes[j].key + 1)
        most += 1

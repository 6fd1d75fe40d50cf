"""A priority queue for small integer keys: one doubly linked list per key, last in first out.

`head[key]` is the first node with that key, or -1. The links are fields of the nodes' records.
"""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.jit import subroutine

LINKS = [("key", np.int32), ("next", np.int32), ("previous", np.int32)]


@subroutine
def enqueue(head: Indices, nodes: Table, i: int, key: int) -> None:
    node, first = nodes[i], head[key]
    node.key, node.next, node.previous = key, first, -1
    if first >= 0:
        nodes[first].previous = i
    head[key] = i


@subroutine
def dequeue(head: Indices, nodes: Table, i: int) -> None:
    node = nodes[i]
    if node.next >= 0:
        nodes[node.next].previous = node.previous
    if node.previous >= 0:
        nodes[node.previous].next = node.next
    else:
        head[node.key] = node.next

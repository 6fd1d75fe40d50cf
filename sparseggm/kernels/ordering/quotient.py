"""Approximate minimum degree: Amestoy, Davis and Duff, SIAM J. Matrix Anal. Appl. 17 (1996).

Elimination runs on a quotient graph, which never outgrows the original. A *variable* is a node
still to be eliminated; its list holds its elements, then its neighbouring variables. An *element*
is an eliminated node; its list holds the clique that it left. All lists live in one pool.
Variables from `inner` on are a halo: they count toward degrees but are never eliminated.
One that is given no list costs nothing to update, but counts once for each element that holds it.
"""

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.ordering.buckets import LINKS, dequeue, enqueue
from sparseggm.kernels.support.arrays import Indices, Table
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import Pointer, at

Pool = NDArray[np.uint32]  # unsigned, which spares Numba's test for a negative index

NODE = np.dtype(
    [
        ("start", np.int64),  # of its list in the pool
        ("length", np.int32),  # of its list; 0 once absorbed or merged
        ("elements", np.int32),  # how many of a variable's list are elements
        ("weight", np.int32),  # how many nodes a variable stands for; otherwise 0
        ("degree", np.int32),  # a variable's bound on its external degree; an element's weight
        ("visitor", np.int32),  # the last pivot to reach it
        ("outside", np.int32),  # an element's weight outside that pivot's clique
        ("twin", np.int32),  # the ring of nodes that a variable stands for
        ("marked", np.bool_),  # only while two lists are compared
        *LINKS,
    ],
    align=True,
)


@kernel
def start_lists(
    indptr: Indices, indices: Indices, inner: int, nodes: Table, pool: Pool, head: Indices
) -> None:
    """Make each node a variable of weight 1, queued by its degree. The graph has no loops."""
    for entry in range(len(indices)):
        pool[entry] = indices[entry]
    for i in range(len(nodes)):
        node = nodes[i]
        node.start = indptr[i]
        node.length = node.degree = indptr[i + 1] - indptr[i]
        node.elements, node.weight, node.twin = 0, 1, i
        node.visitor, node.marked = -1, False
        if i < inner:
            enqueue(head, nodes, i, node.degree)


@kernel
def compact(nodes: Table, pool: Pool, fresh: Pool) -> int:
    """Move the live lists to a fresh pool, and return where its free space starts."""
    free = 0
    for i in range(len(nodes)):
        node = nodes[i]
        for k in range(node.length):
            fresh[free + k] = pool[node.start + k]
        node.start = free
        free += node.length
    return free


@inlined
def _form_element(nodes: Table, pool: Pointer, p: int, free: int) -> int:
    """Write at `free` the union of p's variables and its elements, which it absorbs."""
    pivot = nodes[p]
    pivot.visitor = p
    end = free
    for k in range(pivot.elements + 1):
        if k < pivot.elements:
            element = nodes[pool[pivot.start + k]]
            start, stop = element.start, element.start + element.length
            element.length = 0
        else:
            start, stop = pivot.start + k, pivot.start + pivot.length
        for entry in range(start, stop):
            node = nodes[pool[entry]]
            is_new = (node.weight > 0) & (node.visitor != p)  # no branch could predict this
            node.visitor = p if is_new else node.visitor
            pool[end] = pool[entry]  # there is room for n, and a clique has fewer
            end += is_new
    return end


@inlined
def _discount(nodes: Table, pool: Pointer, i: int, p: int) -> None:
    """Take variable i of p's clique off the outside weight of each of its elements."""
    node = nodes[i]
    for entry in range(node.start, node.start + node.elements):
        element = nodes[pool[entry]]
        outside = element.outside if element.visitor == p else element.degree
        element.outside = outside - node.weight
        element.visitor = p


@inlined
def _prune(nodes: Table, pool: Pointer, i: int, p: int) -> int:
    """Replace all that p's clique covers in i's list by p, and return a checksum of the rest.

    The degree of i becomes a bound on the weight of its neighbours outside the clique.
    """
    node = nodes[i]
    end, degree, checksum = node.start, 0, 0
    for entry in range(node.start, node.start + node.elements):
        e = pool[end] = pool[entry]
        element = nodes[e]
        element.length *= element.outside != 0  # aggressive absorption
        stays = element.length > 0
        degree, checksum, end = degree + stays * element.outside, checksum + stays * e, end + stays
    boundary = end
    for entry in range(node.start + node.elements, node.start + node.length):
        j = pool[end] = pool[entry]
        other = nodes[j]
        stays = (other.weight > 0) & (other.visitor != p)
        degree, checksum, end = degree + stays * other.weight, checksum + stays * j, end + stays
    # There is room, since i has lost p itself or an element that p absorbed.
    pool[end] = pool[boundary]
    pool[boundary] = p
    node.elements = boundary + 1 - node.start
    node.length = end + 1 - node.start
    node.degree = min(node.degree, degree)
    return checksum


@inlined
def _merge(nodes: Table, i: int, j: int) -> None:
    """Let variable i stand for j too."""
    kept, merged = nodes[i], nodes[j]
    kept.twin, merged.twin = merged.twin, kept.twin
    kept.weight += merged.weight
    merged.weight = merged.length = 0


@inlined
def _have_same_list(nodes: Table, pool: Pointer, i: int, j: int) -> bool:
    if nodes[i].key != nodes[j].key or nodes[i].length != nodes[j].length:
        return False
    for k in range(nodes[i].length):
        nodes[pool[nodes[i].start + k]].marked = True
    same = True
    for k in range(nodes[j].length):
        same &= nodes[pool[nodes[j].start + k]].marked
    for k in range(nodes[i].length):
        nodes[pool[nodes[i].start + k]].marked = False
    return same


@inlined
def _merge_or_file(nodes: Table, pool: Pointer, table: Indices, i: int, inner: int) -> None:
    """Merge i into a filed variable with the same list, or else file it under its checksum.

    While a variable is out of the queue, its `key` holds the checksum and `next` links the file.
    """
    slot = nodes[i].key & (len(table) - 1)
    j = table[slot]
    while j >= 0:
        if (i < inner) == (j < inner) and _have_same_list(nodes, pool, i, j):
            _merge(nodes, j, i)
            return
        j = nodes[j].next
    nodes[i].next = table[slot]
    table[slot] = i


@inlined
def _update_clique(
    nodes: Table,
    pool: Pointer,
    head: Indices,
    table: Indices,
    p: int,
    start: int,
    stop: int,
    inner: int,
) -> int:
    """Dequeue, prune and merge the variables of p's clique, and return the weight that is left."""
    for entry in range(start, stop):
        _discount(nodes, pool, pool[entry], p)
    slots = 16
    while slots < 2 * (stop - start):  # as little of the table as will do, to stay in the cache
        slots *= 2
    for slot in range(slots):
        table[slot] = -1
    clique = 0
    for entry in range(start, stop):
        i = pool[entry]
        if i < inner:
            dequeue(head, nodes, i)
        elif nodes[i].length == 0:
            clique += 1
            continue
        nodes[i].key = _prune(nodes, pool, i, p)
        if nodes[i].length == 1 and i < inner:
            _merge(nodes, p, i)  # mass elimination: i would add no fill
        else:
            clique += nodes[i].weight
            _merge_or_file(nodes, pool, table[:slots], i, inner)
    return clique


@inlined
def _priority(degree: int, clique: int, weight: int, by_fill: bool) -> int:
    """The degree, or Rothberg and Eisenstat's (1998) approximate mean fill.

    The `clique` neighbours are joined already. The square root keeps the keys below n.
    """
    if not by_fill:
        return degree
    return int(np.sqrt((degree * (degree - 1) - clique * (clique - 1)) / weight)) + 1


@kernel
def eliminate(
    nodes: Table,
    pool: Pool,
    head: Indices,
    table: Indices,
    order: Indices,
    done: int,
    free: int,
    by_fill: bool,
) -> tuple[int, int]:
    """Extend `order[:done]` until it or the pool is full, and return `done` and `free`."""
    n, inner, lowest, elapsed = len(nodes), len(order), 0, 0
    lists = at(pool, 0)
    while done < inner and free + n <= len(pool):
        while head[lowest] < 0:
            lowest += 1
        p = head[lowest]
        pivot = nodes[p]
        dequeue(head, nodes, p)
        end = _form_element(nodes, lists, p, free)
        clique = _update_clique(nodes, lists, head, table, p, free, end, inner)
        for _ in range(pivot.weight):
            order[done] = p
            p = nodes[p].twin
            done += 1
        pivot.start, pivot.weight, pivot.degree = free, 0, clique
        for entry in range(free, end):
            i = lists[entry]
            node = nodes[i]
            elapsed = pace(elapsed, 50 + 10 * node.length)
            if node.weight > 0:
                node.degree = min(node.degree + clique, n - done) - node.weight
                lists[free] = i
                free += 1
                if i < inner:
                    key = _priority(node.degree, clique - node.weight, node.weight, by_fill)
                    enqueue(head, nodes, i, key)
                    lowest = min(lowest, key)
        pivot.length = free - pivot.start
    return done, free

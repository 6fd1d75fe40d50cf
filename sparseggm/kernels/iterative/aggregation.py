"""Merge nodes that move together, for a coarser level of multigrid.

A node depends strongly on each neighbour whose −Jᵢⱼ is near its largest. The relation is one-sided,
so a hub gathers its leaves, but a weak node does not glue two stiff ones together.
"""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel

FREE, LEFT_OUT = -1, -2
STRONG = 0.45  # just under a half, so that rounding does not decide among a lattice's exact ratios
DOMINANT = 5  # smoothing alone solves for a node whose diagonal outweighs its row so many times


@kernel
def find_thresholds(
    indptr: Indices, indices: Indices, data: Values, thresholds: Values, aggregates: Indices,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Find each node's threshold for a strong connection, and leave out those that have none."""
    for i in range(start, stop):
        own = others = strongest = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] == i:
                own = data[k]
            else:
                others, strongest = others + abs(data[k]), max(strongest, -data[k])
        thresholds[i] = STRONG * strongest
        aggregates[i] = FREE if strongest > 0 and own < DOMINANT * others else LEFT_OUT


@kernel
def gather_dependents(
    indptr: Indices, indices: Indices, data: Values, thresholds: Values, aggregates: Indices
) -> int:
    """Make an aggregate of each node and its dependents, if all are free. Return their number."""
    count = elapsed = 0
    for i in range(len(aggregates)):
        elapsed = pace(elapsed, 4 * (indptr[i + 1] - indptr[i]))
        if aggregates[i] != FREE:
            continue
        dependents = 0
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            if aggregates[j] != LEFT_OUT and -data[k] >= thresholds[j]:
                if aggregates[j] != FREE:
                    dependents = 0
                    break
                dependents += 1
        if dependents:
            for k in range(indptr[i], indptr[i + 1]):
                if aggregates[indices[k]] == FREE and -data[k] >= thresholds[indices[k]]:
                    aggregates[indices[k]] = count
            aggregates[i] = count
            count += 1
    return count


@kernel
def attach_the_rest(
    indptr: Indices, indices: Indices, data: Values, thresholds: Values, gathered: Indices,
    aggregates: Indices, count: int,
) -> int:  # fmt: skip
    """Put each free node with one that it depends on, and return the new number of aggregates.

    Those `gathered` before go first, which keeps the aggregates compact.
    """
    elapsed = 0
    for i in range(len(aggregates)):
        elapsed = pace(elapsed, 4 * (indptr[i + 1] - indptr[i]))
        if aggregates[i] != FREE:
            continue
        leader, best = -1, 0.0
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            if aggregates[j] != LEFT_OUT and -data[k] >= thresholds[i]:
                strength = -data[k] * (1.0 if gathered[j] >= 0 else STRONG / 2)
                if strength > best:
                    leader, best = j, strength
        if leader >= 0:
            if aggregates[leader] == FREE:
                aggregates[leader] = count
                count += 1
            aggregates[i] = aggregates[leader]
    return count

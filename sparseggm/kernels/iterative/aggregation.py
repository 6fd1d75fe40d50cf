"""Merge nodes that move together, for a coarser level of multigrid.

A node follows each neighbour whose pull, −Jᵢⱼ, is near its strongest. The relation is one-sided, so
a hub gathers its leaves, but a weak node does not glue two stiff ones together.
"""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel

FREE, LEFT_OUT = -1, -2
STRONG = 0.45  # just under a half, so that rounding does not decide among a lattice's exact ratios
DOMINANT = 5  # smoothing alone solves for a node whose diagonal outweighs its row so many times


@kernel
def measure_pulls(
    indptr: Indices, indices: Indices, data: Values, least: Values, aggregates: Indices,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Find the `least` pull that each node follows, and leave out those that follow nothing."""
    for i in range(start, stop):
        own = others = strongest = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] == i:
                own = data[k]
            else:
                others, strongest = others + abs(data[k]), max(strongest, -data[k])
        least[i] = STRONG * strongest
        aggregates[i] = FREE if strongest > 0 and own < DOMINANT * others else LEFT_OUT


@kernel
def gather_followers(
    indptr: Indices, indices: Indices, data: Values, least: Values, aggregates: Indices
) -> int:
    """Make an aggregate of each node and its followers, if all are free. Return their number."""
    count = elapsed = 0
    for i in range(len(aggregates)):
        elapsed = pace(elapsed, 4 * (indptr[i + 1] - indptr[i]))
        if aggregates[i] != FREE:
            continue
        followers = 0
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            if aggregates[j] != LEFT_OUT and -data[k] >= least[j]:
                if aggregates[j] != FREE:
                    followers = 0
                    break
                followers += 1
        if followers:
            for k in range(indptr[i], indptr[i + 1]):
                if aggregates[indices[k]] == FREE and -data[k] >= least[indices[k]]:
                    aggregates[indices[k]] = count
            aggregates[i] = count
            count += 1
    return count


@kernel
def attach_the_rest(
    indptr: Indices, indices: Indices, data: Values, least: Values, gathered: Indices,
    aggregates: Indices, count: int,
) -> int:  # fmt: skip
    """Put each free node with one that it follows, and return the new number of aggregates.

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
            if aggregates[j] != LEFT_OUT and -data[k] >= least[i]:
                pull = -data[k] * (1.0 if gathered[j] >= 0 else STRONG / 2)
                if pull > best:
                    leader, best = j, pull
        if leader >= 0:
            if aggregates[leader] == FREE:
                aggregates[leader] = count
                count += 1
            aggregates[i] = aggregates[leader]
    return count

"""Shrinking a graph by merging neighbours."""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.buckets import Indices
from sparseggm.kernels.jit import kernel, subroutine


class Level(NamedTuple):
    """A graph without loops, whose nodes and edges stand for several of a finer graph's."""

    indptr: Indices
    indices: Indices
    strength: Indices  # of each edge; empty if all are 1
    weight: Indices  # of each node; nodes past its end are a halo, which is left out


@subroutine
def _partner(fine: Level, group: Indices, i: int, room: int) -> int:
    """Return the ungrouped neighbour most strongly tied to i for its weight, or -1."""
    partner, best = -1, 0.0
    for entry in range(np.uint32(fine.indptr[i]), np.uint32(fine.indptr[i + 1])):
        j = np.uint32(fine.indices[entry])
        if j < len(fine.weight) and group[j] < 0 and fine.weight[j] <= room:
            if len(fine.strength) == 0:
                return int(j)
            if fine.strength[entry] > best * fine.weight[j]:
                partner, best = int(j), fine.strength[entry] / fine.weight[j]
    return partner


@kernel
def cluster(
    fine: Level, size: int, heaviest: int, group: Indices, members: Indices, weight: Indices
) -> int:
    """Form groups of up to `size` nodes, list their members in turn, and count the groups.

    `group` is -1 on entry, and stays so for the halo.
    """
    groups = listed = 0
    for seed in range(len(fine.weight)):
        if group[seed] >= 0:
            continue
        i, full, total = seed, listed + size, 0
        while i >= 0:
            group[i], members[listed] = groups, i
            listed += 1
            total += fine.weight[i]
            i = _partner(fine, group, seed, heaviest - total) if listed < full else -1
        weight[groups] = total
        groups += 1
    return groups


@kernel
def contract(fine: Level, group: Indices, members: Indices, slot: Indices, coarse: Level) -> None:
    """Write the graph of the groups. `slot`, where each was last listed, is -1 on entry."""
    end = coarse.indptr[0] = 0
    for i in members:
        own = group[i]
        start = coarse.indptr[own]
        for entry in range(np.uint32(fine.indptr[i]), np.uint32(fine.indptr[i + 1])):
            other = group[np.uint32(fine.indices[entry])]
            if other < 0 or other == own:
                continue
            strength = fine.strength[entry] if len(fine.strength) else 1
            if slot[other] >= start:
                coarse.strength[np.uint32(slot[other])] += strength
            else:
                slot[other] = end
                coarse.indices[np.uint32(end)], coarse.strength[np.uint32(end)] = other, strength
                end += 1
        coarse.indptr[own + 1] = end

"""Shrinking a graph by merging neighbours."""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import kernel


class Level(NamedTuple):
    """A graph without loops, whose nodes and edges stand for several of a finer graph's."""

    indptr: Indices
    indices: Indices
    strength: Indices  # of each edge; empty if all are 1
    weight: Indices  # of each node; nodes past its end are a halo, which is left out


@kernel
def match(
    fine: Level, stride: int, heaviest: int, group: Indices, members: Indices, weight: Indices
) -> int:
    """Pair each node with the free neighbour most strongly tied to it for its weight, if any.

    Visits the nodes in steps of `stride`, lists the groups' members in turn, and counts the groups.
    `group` is -1 on entry, and stays so for the halo.
    """
    n = len(fine.weight)
    groups = listed = 0
    for step in range(n):
        i = np.uint32(step * stride % n)
        if group[i] >= 0:
            continue
        partner, best, room = i, 0.0, heaviest - fine.weight[i]
        for entry in range(np.uint32(fine.indptr[i]), np.uint32(fine.indptr[i + 1])):
            j = np.uint32(fine.indices[entry])
            if j >= n or group[j] >= 0 or fine.weight[j] > room:
                continue
            if len(fine.strength) == 0:
                partner = j
                break
            if fine.strength[entry] > best * fine.weight[j]:
                partner, best = j, fine.strength[entry] / fine.weight[j]
        group[i] = group[partner] = groups
        members[listed], weight[groups] = i, fine.weight[i]
        listed += 1
        if partner != i:
            members[listed] = partner
            listed += 1
            weight[groups] += fine.weight[partner]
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

"""Shrinking a graph by merging neighbours."""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at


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
    `group` is -1 on entry. The level has strengths, and no halo.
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
            is_free = (group[j] < 0) & (fine.weight[j] <= room)
            tie = is_free * fine.strength[entry] / fine.weight[j]
            partner, best = j if tie > best else partner, max(tie, best)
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
def gather_stars(fine: Level, heaviest: int, group: Indices, weight: Indices) -> int:
    """Group each node whose neighbours are all free with them, and the others with a neighbour.

    Vaněk, Mandel and Brezina (1996), for nodes of weight 1. Counts the groups. `group` is -1 on
    entry, and stays so for the halo.
    """
    n, groups, indptr, neighbours = len(fine.weight), 0, fine.indptr, at(fine.indices, 0)
    for i in range(n):
        is_free = group[i] < 0 and indptr[i + 1] - indptr[i] < heaviest
        for entry in range(indptr[i], indptr[i + 1] if is_free else 0):
            is_free &= group[np.uint32(neighbours[entry])] < 0
        if is_free:
            group[i], weight[groups] = groups, 1
            for entry in range(indptr[i], indptr[i + 1]):
                if neighbours[entry] < n:
                    group[np.uint32(neighbours[entry])] = groups
                    weight[groups] += 1
            groups += 1
    for i in range(n):  # late joiners are marked below -1, so that none joins through another
        if group[i] < 0:
            best, least = groups, heaviest
            for entry in range(indptr[i], indptr[i + 1]):
                other = group[np.uint32(neighbours[entry])]
                load = weight[np.uint32(max(other, 0))] if other >= 0 else heaviest
                best, least = (other, load) if load < least else (best, least)
            group[i], weight[best] = -2 - best, 1 if best == groups else least + 1
            groups += best == groups
    for i in range(n):
        group[i] = max(group[i], -2 - group[i])
    return groups


@kernel
def list_members(group: Indices, ends: Indices, members: Indices) -> None:
    """Sort the nodes by group. `ends` comes in as where each group ends in `members`."""
    for i in range(len(members) - 1, -1, -1):
        own = np.uint32(group[i])
        ends[own] -= 1
        members[np.uint32(ends[own])] = i


@kernel
def contract(fine: Level, group: Indices, members: Indices, slot: Indices, coarse: Level) -> None:
    """Write the graph of the groups. `slot`, where each was last listed, is -1 on entry."""
    neighbours, strengths = at(coarse.indices, 0), at(coarse.strength, 0)
    end = coarse.indptr[0] = 0
    for i in members:
        own = group[np.uint32(i)]
        start = coarse.indptr[np.uint32(own)]
        for entry in range(np.uint32(fine.indptr[i]), np.uint32(fine.indptr[i + 1])):
            # No branch could predict these cases, so an edge that is left out adds 0 to the end.
            # There is room, since `end` counts at most the fine entries before this one.
            other = group[np.uint32(fine.indices[entry])]
            counts = (other >= 0) & (other != own)
            key = np.uint32(other if counts else own)
            is_new = slot[key] < start
            place = max(slot[key], is_new * end)
            neighbours[end], strengths[end] = other, 0
            strengths[place] += counts * (fine.strength[entry] if len(fine.strength) else 1)
            slot[key] = place if counts else -1
            end += is_new & counts
        coarse.indptr[own + 1] = end

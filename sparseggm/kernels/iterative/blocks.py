"""Cut a graph into compact cores, and surround each with a halo.

A node's cost is its number of entries, which bounds the work for a block even among hubs.
"""

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import kernel


@kernel
def grow_core(
    indptr: Indices, indices: Indices, budget: int, block: int, owners: Indices, nodes: Indices,
    seed: int,
) -> tuple[int, int]:  # fmt: skip
    """List `nodes` that have no owner, breadth first from the first such seed, and then the next.

    Return their number and the next seed.
    """
    done = count = 0
    while budget > 0:
        if done == count:
            while seed < len(owners) and owners[seed] >= 0:
                seed += 1
            if seed == len(owners):
                break
            owners[seed], nodes[count], count = block, seed, count + 1
            budget -= indptr[seed + 1] - indptr[seed]
        for k in range(indptr[nodes[done]], indptr[nodes[done] + 1]):
            j = indices[k]
            if owners[j] < 0 and budget > 0:
                owners[j], nodes[count], count = block, j, count + 1
                budget -= indptr[j + 1] - indptr[j]
        done += 1
    return count, seed


@kernel
def grow_halo(
    indptr: Indices, indices: Indices, budget: int, block: int, seen: Indices, nodes: Indices,
    count: int,
) -> int:  # fmt: skip
    """Extend the first `count` nodes by their nearest others, and return the new count."""
    for k in range(count):
        seen[nodes[k]] = block
    done = 0
    while done < count:
        for k in range(indptr[nodes[done]], indptr[nodes[done] + 1]):
            j = indices[k]
            if seen[j] != block and indptr[j + 1] - indptr[j] <= budget:
                seen[j], nodes[count], count = block, j, count + 1
                budget -= indptr[j + 1] - indptr[j]
        done += 1
    return count

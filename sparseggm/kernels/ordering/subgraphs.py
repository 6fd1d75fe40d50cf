"""Taking graphs apart."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.prefetch import prefetch_row


@kernel
def induce(
    indptr: Indices,
    indices: Indices,
    nodes: Indices,
    count: int,
    with_halo: bool,
    position: Indices,
    new_indptr: Indices,
    new_indices: Indices,
) -> int:
    """Write the graph among `nodes[:count]` without its loops, and return its size.

    `with_halo` first appends their neighbours to `nodes`. `position` is -1 on entry.
    """
    for k in range(count):
        position[nodes[k]] = k
    inner = count if with_halo else 0
    k = end = new_indptr[0] = 0
    while k < count:
        prefetch_row(indptr, indices, nodes, k, count)
        i = np.uint32(nodes[k])
        for entry in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
            j = np.uint32(indices[entry])
            if position[j] < 0:
                if k >= inner:
                    continue
                position[j], nodes[count] = count, j
                count += 1
            if j != i:
                new_indices[np.uint64(end)] = position[j]
                end += 1
        k += 1
        new_indptr[k] = end
    return count

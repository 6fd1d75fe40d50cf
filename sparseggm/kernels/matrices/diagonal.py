"""Adding to a matrix's diagonal without changing its pattern."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel


@kernel
def add_to_diagonal(
    indptr: Indices,
    indices: Indices,
    data: Values,
    nodes: Indices,
    amounts: Values,
) -> bool:
    """Add amounts[k] at nodes[k]. Return False once an entry appears, cancels or overflows."""
    for k in range(len(nodes)):
        node = nodes[k]
        low, high = np.int64(indptr[node]), np.int64(indptr[node + 1])
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if indices[middle] <= node else (low, middle)
        if low == high or indices[low] != node:
            return False
        data[low] += amounts[k]
        if not 0 < abs(data[low]) < np.inf:
            return False
    return True

"""The sums of squares that the ready-made priors are made of."""

import numpy as np
from scipy import sparse

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.recent import recall
from sparseggm.linalg.terms import Factors, edge_differences


def laplacian_power(L: Symmetric, power: int, weight: float) -> Factors:
    """Return weight·(EᵀE)^power, where E takes the difference across each of L's edges."""

    def build() -> sparse.csr_array:
        D = E = sparse.csr_array(edge_differences(L).D)
        for k in range(1, power):
            D = (E.T.tocsr() if k % 2 else E) @ D
        return D

    return Factors(recall(("differences", L.pattern, power), build, 12 * len(L.data)), weight)


def moving_sums(n: int, stencil: Values, weight: float) -> Factors:
    """Return a weighted square of the stencil at each place where it fits on a line of n nodes."""
    count, offsets = max(n - len(stencil) + 1, 0), np.flatnonzero(stencil).astype(np.int32)
    indices = (np.arange(count, dtype=np.int32)[:, None] + offsets).ravel()
    indptr = np.arange(count + 1, dtype=np.int32) * len(offsets)
    D = sparse.csr_array((np.tile(stencil[offsets], count), indices, indptr), (count, n))
    return Factors(D, weight)


def uniform(value: float, n: int) -> Values | None:
    """Return the diagonal of value·I, or None for zero."""
    return np.broadcast_to(value, n) if value else None

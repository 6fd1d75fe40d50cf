"""Square matrices in compressed rows, as DAGs and the readers of graphs hold them."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm.kernels.graphs.compressed import Compressed, compress
from sparseggm.linalg.arrays import Indices, Values, for_kernels


def compressed(A: Values | sparse.csr_array) -> Compressed:
    """Return the nonzeros of a dense matrix, or of a csr_array that stores only those."""
    if isinstance(A, np.ndarray):
        A, count = for_kernels(A), np.count_nonzero(A != 0)
        out = from_arrays(
            np.empty(len(A) + 1, np.int32), np.empty(count, np.int32), np.empty(count)
        )
        compress(A, out)
        return out
    return from_arrays(A.indptr, A.indices, A.data)


def from_arrays(
    indptr: NDArray[np.integer], indices: NDArray[np.integer], data: Values
) -> Compressed:
    """Return compressed rows in the types that the kernels take."""
    if (size := len(indptr) + len(data)) >= 2**30:
        raise ValueError(f"A graph of {size:,} nodes and edges is too large to index.")
    return Compressed(
        for_kernels(indptr, np.int32), for_kernels(indices, np.int32), for_kernels(data)
    )


def to_scipy(A: Compressed) -> sparse.csr_array:
    """Return a square matrix that shares A's arrays."""
    return sparse.csr_array((A.data, A.indices, A.indptr), shape=(len(A.indptr) - 1,) * 2)


def entry_rows(A: Compressed) -> NDArray[np.intp]:
    """Return the row of each entry."""
    return np.arange(len(A.indptr) - 1).repeat(A.indptr[1:] - A.indptr[:-1])


def entries(A: Compressed, mask: NDArray[np.bool_]) -> Compressed:
    """Return the matrix with only the entries under a mask."""
    before = np.zeros(len(mask) + 1, np.int32)
    mask.cumsum(out=before[1:])
    return Compressed(before[A.indptr], A.indices[mask], A.data[mask])


def without_nodes(
    B: Compressed, free: Indices, fixed: Indices, values: Values
) -> tuple[Compressed, Values]:
    """Return the weights among the `free` nodes, and what the others' values add to each node."""
    n, parents = len(B.indptr) - 1, entry_rows(B)
    x, rank = np.zeros(n), np.full(n, -1, np.int32)
    x[fixed], rank[free] = values, np.arange(len(free))
    renumbered = B._replace(indices=rank[B.indices])
    kept = entries(renumbered, (rank[parents] >= 0) & (renumbered.indices >= 0))
    indptr = np.concatenate([kept.indptr[free], kept.indptr[-1:]])
    shift = np.bincount(B.indices, B.data * x[parents], n).astype(np.float64, copy=False)
    return kept._replace(indptr=indptr), shift

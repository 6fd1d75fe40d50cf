"""Sparse matrices in compressed rows, without the fixed cost of SciPy's."""

from typing import NamedTuple

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel


class Compressed(NamedTuple):
    """A sparse matrix in compressed rows."""

    indptr: Indices
    indices: Indices
    data: Values


@kernel
def compress(A: Values, out: Compressed) -> None:
    """Copy the nonzeros of a dense matrix."""
    out.indptr[0] = count = 0
    for i in range(len(A)):
        for j in range(A.shape[1]):
            if A[i, j] != 0:
                out.indices[count], out.data[count] = j, A[i, j]
                count += 1
        out.indptr[i + 1] = count


@kernel
def transpose(A: Compressed, out: Compressed, counts: Indices) -> None:
    """Transpose a square matrix. `counts` enters as zeros, and gets the new rows' lengths."""
    for column in A.indices:
        counts[column] += 1
    out.indptr[0] = start = 0
    for v in range(len(counts)):
        out.indptr[v + 1] = start  # filling the row moves this to its end
        start += counts[v]
    for v in range(len(counts)):
        for p in range(A.indptr[v], A.indptr[v + 1]):
            place = out.indptr[A.indices[p] + 1]
            out.indptr[A.indices[p] + 1] = place + 1
            out.indices[place], out.data[place] = v, A.data[p]


@kernel
def is_upper_triangular(A: Compressed) -> bool:
    """Say whether every entry lies above the diagonal."""
    for v in range(len(A.indptr) - 1):
        for p in range(A.indptr[v], A.indptr[v + 1]):
            if A.indices[p] <= v:
                return False
    return True

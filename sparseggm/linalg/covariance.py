"""Entries of J⁻¹ that may lie off the factor's pattern."""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.matrices.rows import sum_pairs
from sparseggm.linalg.arrays import Indices, Values, for_kernels
from sparseggm.linalg.engine.triangle import Triangle, gather
from sparseggm.linalg.matrix import Symmetric, check_size

BATCH = 128  # right-hand sides at once: enough for BLAS's full speed...
BATCH_ENTRIES = 2**25  # ...unless they would take more than 256 MB
CANCELLED = 1e-5  # a sum this much smaller than its terms has lost too many digits


def block(L: Triangle, rows: Indices, columns: Indices) -> Values:
    """Return J⁻¹[rows][:, columns]."""
    if len(rows) < len(columns):
        return block(L, columns, rows).T
    memory.require(
        16.0 * len(rows) * len(columns), f"A {len(rows):,} × {len(columns):,} covariance"
    )
    paths, places = L.restrict(L.positions(np.concatenate([columns, rows])))
    out = np.empty((len(rows), len(columns)))
    for batch in _batches(len(columns), paths.n):
        x = np.zeros((paths.n, batch.stop - batch.start))
        x[places[batch], np.arange(x.shape[1])] = 1.0
        paths.forward(x)
        paths.backward(x)
        out[:, batch] = x[places[len(columns) :]]
    return (out + out.T) / 2 if np.array_equal(rows, columns) else out


def with_pairs(matrix: Symmetric, A: sp.csr_array) -> Symmetric:
    """Return J with a stored zero for each pair of nodes that only a row of A joins."""
    memory.require(40 * np.square(np.diff(A.indptr), dtype=float).sum(), "Pairing the rows' nodes")
    joins = sp.csr_array((np.ones(A.nnz, np.bool_), A.indices, A.indptr), shape=A.shape)
    pairs = (joins.T.tocsr() @ joins).tocsc()  # converting sorts it
    marks = matrix._replace(data=np.full(len(matrix.data), 2, np.int8)).to_scipy() + pairs
    if marks.nnz == len(matrix.data):
        return matrix
    data = np.zeros(marks.nnz)
    data[marks.data >= 2] = matrix.data
    return Symmetric(np.require(marks.indptr, np.int32), np.require(marks.indices, np.int32), data)


def forms_by_pairs(L: Triangle, matrix: Symmetric, A: sp.csr_array) -> Values:
    """Return aᵀJ⁻¹a for each row a of A, whose pairs J stores, or NaN where the sum cancels."""
    sums, sizes = np.empty((2, A.shape[0]))
    rows = np.array(A.indptr, np.int32), np.array(A.indices, np.int32), np.array(A.data)
    inverse = matrix._replace(data=L.covariances(matrix))
    threads.over_ranges(sum_pairs, len(sums), *inverse, rows, sums, sizes, work=4 * A.nnz)
    return np.where(sums >= CANCELLED * sizes, sums, np.nan)


def forms_by_solves(L: Triangle, A: sp.csr_array) -> Values:
    """Return ‖L⁻¹a‖² for each row a of A."""
    A = sp.csr_array((A.data, L.positions(A.indices), A.indptr), shape=A.shape)
    # Rows that start near one another share their paths.
    used = np.flatnonzero(np.diff(A.indptr))
    sequence = used[np.argsort(A.indices[A.indptr[used]])]
    out = np.zeros(A.shape[0])
    for start in range(0, len(sequence), BATCH):
        rows = sequence[start : start + BATCH]
        group = A[rows]
        paths, places = L.restrict(group.indices)
        group = sp.csr_array((group.data, places, group.indptr), shape=(len(rows), paths.n))
        for batch in _batches(len(rows), paths.n):
            x = group[batch].T.toarray(order="C")
            paths.forward(x)
            out[rows[batch]] = np.einsum("ij,ij->j", x, x)
    return out


def forms_of_dense(L: Triangle, A: Values) -> Values:
    """Return ‖L⁻¹a‖² for each row a of a dense A."""
    out = np.empty(len(A))
    for batch in _batches(len(A), L.n):
        x = gather(A[batch].T, L.order)
        L.forward(x)
        out[batch] = np.einsum("ij,ij->j", x, x)
    return out


def mirrored(lower: sp.csc_array, order: Indices) -> sp.csc_array:
    """Return the symmetric matrix with this lower triangle, its row k renumbered as order[k]."""
    from sparseggm.kernels.cholesky.conversions import mirror_columns

    n, entries = len(order), 2 * lower.nnz - len(order)
    check_size(n, entries)
    indptr, indices, data = (
        np.zeros(n + 2, np.int32),
        np.empty(entries, np.int32),
        np.empty(entries),
    )
    columns = for_kernels(lower.indptr, np.int32), for_kernels(lower.indices, np.int32), lower.data
    mirror_columns(*columns, order, (indptr, indices, data))
    return sp.csc_array((data, indices, indptr[:-1]), shape=lower.shape)


def _batches(count: int, rows: int) -> list[slice]:
    size = min(BATCH, max(BATCH_ENTRIES // max(rows, 1), 1))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

"""Matrices of linear equations, held as plain arrays if small or dense, and as SciPy's otherwise.

Each SciPy constructor or slice costs more than a whole small model's algebra. The two forms share
their operators, so most code need not know which it has; what they do not share is here.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Integers, Mask, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.tolerances import ROW_ROUND_OFF

if TYPE_CHECKING:
    from typing_extensions import TypeIs

# A 2-D array, or a csr_array with sorted rows and no stored zeros.
Rows: TypeAlias = Values | sp.csr_array

# A matrix is dense if it has no more cells than this many, plus this many for each nonzero.
SMALL, CELLS_PER_NONZERO = 4096, 4
# Dense columns are worked through in batches of about this many entries.
BATCH = 4_000_000


def is_dense(A: Rows) -> "TypeIs[Values]":
    return isinstance(A, np.ndarray)


def dense(A: Rows) -> Values:
    return A if is_dense(A) else A.toarray()


def sparse(A: Rows) -> sp.csr_array:
    if not is_dense(A):
        return A.tocsr()
    stored = A != 0
    index = np.int32 if A.size < 2**31 else np.int64
    indptr = np.zeros(len(A) + 1, index)
    stored.sum(axis=1).cumsum(out=indptr[1:])
    columns = np.broadcast_to(np.arange(A.shape[1], dtype=index), A.shape)[stored]
    return sp.csr_array((A[stored], columns, indptr), shape=A.shape)


def choose_storage(A: Rows) -> Rows:
    """Return A in the form that suits it."""
    return dense(A) if _suits_dense(A.shape[0] * A.shape[1], [A]) else sparse(A)


def in_form_of(other: Rows, A: Rows) -> Rows:
    """Return A, dense if the other matrix is, and else sparse."""
    return dense(A) if is_dense(other) else sparse(A)


def rows_of(J: Symmetric) -> Rows:
    """Return J for products."""
    if J.n**2 <= SMALL:
        return J.to_dense()
    return sp.csr_array((J.data, J.indices, J.indptr), shape=(J.n, J.n))


@lru_cache
def no_rows(n: int) -> Rows:
    return np.empty((0, n))


def pair_sums(first: Indices, second: Indices, scale: Values) -> sp.csr_array:
    """Return a row sᵢeᵢ + sⱼeⱼ for each pair of nodes i < j."""
    indices = np.column_stack([first, second]).ravel()
    indptr = np.arange(0, len(indices) + 1, 2, dtype=indices.dtype)
    return sp.csr_array((scale[indices], indices, indptr), shape=(len(first), len(scale)))


def selection(nodes: Integers, n: int) -> sp.csr_array:
    """Return the rows of the n × n identity at `nodes`."""
    indptr = np.arange(len(nodes) + 1, dtype=np.int32)
    return sp.csr_array((np.ones(len(nodes)), nodes, indptr), shape=(len(nodes), n))


def unit_rows(nodes: Integers, n: int, like: Rows | None = None) -> Rows:
    """Return `selection(nodes, n)` in the form of another matrix, or in the form that suits it."""
    if not (len(nodes) * n <= SMALL if like is None else is_dense(like)):
        return selection(nodes, n)
    rows = np.zeros((len(nodes), n))
    rows[np.arange(len(nodes)), nodes] = 1
    return rows


def stacked(blocks: Sequence[Rows], axis: int = 0) -> Rows:
    """Return the blocks one below another, or side by side for axis 1."""
    blocks = [A for A in blocks if A.shape[axis]] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    if _suits_dense(sum(A.shape[0] * A.shape[1] for A in blocks), blocks):
        return np.concatenate([dense(A) for A in blocks], axis)
    return (sp.hstack if axis else sp.vstack)([sparse(A) for A in blocks], "csr")


def transposed(A: Rows) -> Rows:
    return A.T if is_dense(A) else A.T.tocsr()


def pad_columns(A: Rows, width: int) -> Rows:
    """Return A with zero columns appended, up to `width`."""
    if A.shape[1] == width:
        return A
    if is_dense(A):
        return np.concatenate([A, np.zeros((len(A), width - A.shape[1]))], axis=1)
    return sp.csr_array((A.data, A.indices, A.indptr), shape=(A.shape[0], width))


def select_rows(A: Rows, mask: Mask) -> Rows:
    """Return the rows under a mask."""
    count = np.count_nonzero(mask)
    return A if count == len(mask) else A[mask] if count else no_rows(A.shape[1])


def scaled(A: Rows, factors: Values | Mask, axis: int = 0) -> Rows:
    """Return A with each row multiplied by its factor, or each column for axis 1."""
    if is_dense(A):
        return A * (factors if axis else factors[:, None])
    data = A.data * (factors[A.indices] if axis else factors.repeat(lengths(A)))
    return sp.csr_array((data, A.indices, A.indptr), shape=A.shape)


def lengths(A: Rows) -> Integers:
    """Count the nonzeros of each row."""
    return (A != 0).sum(axis=1) if is_dense(A) else A.indptr[1:] - A.indptr[:-1]


def column_counts(A: Rows) -> Integers:
    """Count the nonzeros of each column."""
    return (A != 0).sum(axis=0) if is_dense(A) else np.bincount(A.indices, minlength=A.shape[1])


def overlap(A: Rows) -> bool:
    """Say whether two rows share a column."""
    return A.shape[0] > 1 and column_counts(A).max(initial=0) > 1


def largest(A: Rows, weights: Values | None = None) -> tuple[Indices, Values]:
    """Return the column and the value of each row's largest weighted entry, or -1 and 0."""
    if not is_dense(A):
        scores = np.abs(A.data) if weights is None else np.abs(A.data) * weights[A.indices]
        best = row_argmax(scores, A.indptr)
        best = best[scores[best] > 0]
        rows = A.indptr.searchsorted(best, "right") - 1
        columns, values = np.full(A.shape[0], -1, np.int32), np.zeros(A.shape[0])
        columns[rows], values[rows] = A.indices[best], A.data[best]
        return columns, values
    if not A.shape[1]:
        return np.full(len(A), -1, np.int32), np.zeros(len(A))
    scores = np.abs(A) if weights is None else np.abs(A) * weights
    cells = np.arange(len(A)), scores.argmax(axis=1)
    found = scores[cells] > 0
    return np.where(found, cells[1], -1).astype(np.int32), A[cells] * found


def row_argmax(scores: Values, indptr: Integers) -> Integers:
    """Return the position of the first best score in each compressed row that has entries."""
    counts = indptr[1:] - indptr[:-1]
    starts = indptr[:-1][counts > 0]
    best = np.maximum.reduceat(scores, starts).repeat(counts[counts > 0])
    ties = np.flatnonzero(scores == best)
    return ties[ties.searchsorted(starts)]


def row_products(A: Rows, B: Rows) -> Values:
    """Return the inner product of each row of A with the same row of B, in the same form."""
    return np.einsum("ij,ij->i", A, B) if is_dense(A) else (A * B) @ np.ones(A.shape[1])


def drop_small(X: Rows, sizes: Rows, tolerance: float = ROW_ROUND_OFF) -> tuple[Rows, Rows]:
    """Drop X's round-off, given the sizes of the terms that made each entry. Return both.

    They come back with the very same pattern.
    """
    if is_dense(X):
        real = np.abs(X) > tolerance * sizes
        return X * real, sizes * real
    paired = (X + 1j * sizes).tocsr()
    paired.data[np.abs(paired.data.real) <= tolerance * paired.data.imag] = 0
    paired.eliminate_zeros()
    paired.sort_indices()
    return paired.real.copy(), paired.imag.copy()


def product(A: Rows, B: Rows) -> tuple[Rows, Rows]:
    """Return AB without the entries that cancel to round-off, and the sizes of the others."""
    return drop_small(A @ B, abs(A) @ abs(B))


def column_batches(count: int, n: int) -> list[slice]:
    """Cut `count` columns of length n into batches."""
    size = BATCH // max(n, 1) + 1
    return [slice(start, start + size) for start in range(0, count, size)]


def _suits_dense(cells: int, blocks: Sequence[Rows]) -> bool:
    if cells <= SMALL:
        return True
    nonzeros = sum(np.count_nonzero(A) if is_dense(A) else A.nnz for A in blocks)
    return bool(cells <= SMALL + CELLS_PER_NONZERO * nonzeros)

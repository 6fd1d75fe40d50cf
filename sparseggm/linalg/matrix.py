"""The symmetric matrix that the engine trusts, and the checks that lead to it."""

import os
from collections.abc import Callable, Hashable
from typing import NamedTuple, NoReturn, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from sparseggm import memory, threads
from sparseggm.kernels.matrices import rows
from sparseggm.linalg.arrays import Indices, Integers, Values, for_kernels, read_only, real_array
from sparseggm.linalg.round_off import epsilon_of, require_symmetric
from sparseggm.structure.pattern import Pattern

T = TypeVar("T")
S = TypeVar("S", bound=np.number)
Label = Callable[[int], Hashable]  # names a row in error messages

_SPARSE = sp.sparray, sp.spmatrix
INDEX_LIMIT = 2**31 - 1
_HASH_KEY = int.from_bytes(os.urandom(8), signed=True)  # so that no input can be built to collide


class Symmetric(NamedTuple):
    """Compressed rows: exactly symmetric, finite, sorted, with no duplicates.

    A model's J also has no stored zeros, which `canonical` removes.
    """

    indptr: Indices
    indices: Indices
    data: Values

    @classmethod
    def trusted(cls, matrix: sp.sparray) -> "Symmetric":
        """Take over a symmetric SciPy matrix of our own making, tidying it in place."""
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        check_size(matrix.shape[0], matrix.nnz)
        taken = cls(
            for_kernels(matrix.indptr, np.int32),
            for_kernels(matrix.indices, np.int32),
            for_kernels(matrix.data, np.float64),
        )
        return taken.canonical()

    @classmethod
    def from_dense(cls, dense: Values) -> "Symmetric":
        """Copy the nonzeros of a square array."""
        row, column = dense.nonzero()
        check_size(len(dense), len(row))
        indptr = row.searchsorted(np.arange(len(dense) + 1)).astype(np.int32)
        return cls(indptr, column.astype(np.int32), dense[row, column])

    def canonical(self) -> "Symmetric":
        """Return rows of our own making, tidied in place."""
        state = self._inspect()
        if state == rows.NOT_FINITE:
            raise ValueError("The matrix overflows: rescale the model's parameters.")
        return self if state == rows.CANONICAL else self._tidied()

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.indptr, self.indices)

    def diagonal(self) -> Values:
        diagonal = np.empty(self.n)
        self._over_rows(rows.read_diagonal, diagonal)
        return diagonal

    def unit_scale(self) -> Values:
        """Return √|Jᵢᵢ|, or 1 where that is zero."""
        scale = np.sqrt(np.abs(self.diagonal()))
        scale[scale == 0] = 1
        return scale

    def dominance(self) -> float:
        """Return Gershgorin's lower bound on the eigenvalues, at unit diagonal."""
        return min(self._over_rows(rows.read_diagonal, np.empty(0)))

    def to_scipy(self) -> sp.csc_array:
        """Return a read-only view."""
        arrays = read_only(self.data), read_only(self.indices), read_only(self.indptr)
        matrix = sp.csc_array(arrays, shape=(self.n, self.n))
        matrix.has_canonical_format = True
        return matrix

    def to_dense(self) -> Values:
        dense = np.zeros((self.n, self.n))
        dense[self.entry_rows(), self.indices] = self.data
        return dense

    def entry_rows(self) -> Indices:
        """Return the row of each stored entry."""
        return self.pattern.entry_rows()

    def submatrix(self, keep: Indices) -> "Symmetric":
        """Return these distinct rows and columns, in this order."""
        keep, n = for_kernels(keep, np.int32), len(keep)
        rank, indptr = self._ranks(keep), np.zeros(n + 1, np.int32)
        threads.over_ranges(rows.count_kept, n, *self.pattern, keep, rank, indptr[1:])
        indptr.cumsum(out=indptr)
        out = indptr, np.empty(indptr[n], np.int32), np.empty(indptr[n])
        threads.over_ranges(rows.copy_kept, n, *self, keep, rank, out)
        matrix = Symmetric(*out)
        return matrix._tidied() if (keep[1:] < keep[:-1]).any() else matrix

    def count_entries(self, within: Indices, columns: Indices) -> Indices:
        """Count the entries that each of the rows `within` has in these columns."""
        within, counts = for_kernels(within, np.int32), np.empty(len(within), np.int32)
        rank = self._ranks(columns)
        threads.over_ranges(rows.count_kept, len(within), *self.pattern, within, rank, counts)
        return counts

    def _ranks(self, listed: Indices) -> Indices:
        rank = np.full(self.n, -1, np.int32)
        rank[listed] = np.arange(len(listed), dtype=np.int32)
        return rank

    def _over_rows(self, kernel: Callable[..., T], *args: object) -> list[T]:
        return threads.over_ranges(kernel, len(self.indptr) - 1, *self, *args, work=len(self.data))

    def _inspect(self) -> int:
        return max(self._over_rows(rows.inspect_rows))

    def _tidied(self) -> "Symmetric":
        matrix = sp.csr_array((self.data, self.indices, self.indptr), shape=(self.n, self.n))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return Symmetric(matrix.indptr, matrix.indices, matrix.data)

    def is_symmetric(self) -> bool:
        args = self.indptr, self.indices, self.data.view(np.uint64), _HASH_KEY
        sums = threads.over_ranges(rows.hash_asymmetry, self.n, *args, work=len(self.data))
        return sum(map(int, sums)) % 2**64 == 0


def allocate(n: int, entries: int) -> Symmetric:
    """Return room for a matrix, which the caller fills."""
    check_size(n, entries)
    return Symmetric(np.empty(n + 1, np.int32), np.empty(entries, np.int32), np.empty(entries))


def checked(J: ArrayLike | sp.sparray, label: Label = int, name: str = "J") -> Symmetric:
    """Copy a user's matrix, sparse or dense, or raise a ValueError that names its fault."""
    by_columns = isinstance(J, _SPARSE) and J.format == "csc"
    matrix = _copy_sparse(J, label, name) if isinstance(J, _SPARSE) else _copy_dense(J, label, name)

    def entry(row: int, column: int) -> str:
        row, column = (column, row) if by_columns else (row, column)
        return f"{name}[{label(int(row))!r}, {label(int(column))!r}]"

    state = matrix._inspect()
    if state == rows.UNTIDY:
        matrix = matrix._tidied()
        state = matrix._inspect()  # duplicates can sum to infinity
    if state == rows.CORRUPT:
        raise ValueError(f"{name} is corrupt: its index arrays point outside the matrix.")
    if state == rows.NOT_FINITE:
        first = np.isfinite(matrix.data).argmin()
        where = entry(matrix.entry_rows()[first], matrix.indices[first])
        raise ValueError(f"{name} must be finite, but {where} = {matrix.data[first]}.")
    return matrix if matrix.is_symmetric() else _averaged(matrix, epsilon_of(J), entry, name)


def stored_zeros(J: object, matrix: Symmetric) -> sp.csr_array | None:
    """Return ones wherever J, checked as `matrix`, or Jᵀ stores a zero off the diagonal."""
    if not isinstance(J, _SPARSE) or J.nnz == len(matrix.data):
        return None
    entries = J.tocoo()
    i, j = (index[(entries.data == 0) & (entries.row != entries.col)] for index in entries.coords)
    marks = sp.csr_array((np.ones(len(i), bool), (i, j)), shape=J.shape)
    return (marks + marks.T).astype(float) if len(i) else None


def _averaged(
    matrix: Symmetric, epsilon: float, entry: Callable[[int, int], str], name: str
) -> Symmetric:
    whole = matrix.to_scipy().T
    require_symmetric(whole, epsilon, name, entry)
    return Symmetric.trusted(whole / 2 + whole.T / 2)


def _copy_dense(J: ArrayLike, label: Label, name: str) -> Symmetric:
    if isinstance(J, np.ndarray) and J.dtype.kind == "c" and J.ndim == 2:
        _refuse_complex(sp.coo_array(J), label, name)
    dense = real_array(J, name)
    n = 0 if dense.shape == (0,) else _side(dense.shape, name)
    return Symmetric.from_dense(dense.reshape(n, n))


def _copy_sparse(J: sp.sparray, label: Label, name: str) -> Symmetric:
    n = _side(J.shape, name)
    check_size(n, J.nnz)
    if J.dtype.kind == "c":
        _refuse_complex(J.tocoo(), label, name)
    if J.format == "coo":  # in float64 first: duplicates overflow a narrow type
        J = sp.coo_array((real_array(J.data, name), J.coords), shape=J.shape)
    elif J.format == "bsr":
        J = J.copy()
        J.check_format()
    J = J if J.format == "csc" else J.tocsr()
    count = J.indptr[-1]
    if len(J.indptr) != n + 1 or J.indptr[0] != 0 or count > min(len(J.indices), len(J.data)):
        raise ValueError(f"{name} is corrupt: its index arrays do not match its shape.")
    data = _copy(J.data[:count], np.float64)
    return Symmetric(_copy_indices(J.indptr), _copy_indices(J.indices[:count]), data)


def _copy_indices(source: Integers) -> Indices:
    """Narrow to int32, leaving whatever does not fit out of range."""
    if source.dtype != np.int32 and not 0 <= np.bitwise_or.reduce(source) <= INDEX_LIMIT:
        source = source.clip(-1, INDEX_LIMIT)
    return _copy(source, np.int32)


def _copy(source: NDArray[np.number], dtype: type[S]) -> NDArray[S]:
    if len(source) < threads.SMALLEST_SHARE:
        return source.astype(dtype)
    copy = np.empty(len(source), dtype)
    threads.over_ranges(lambda a, b: np.copyto(copy[a:b], source[a:b], "unsafe"), len(source))
    return copy


def _side(shape: tuple[int, ...], name: str) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, but its shape is {shape}.")
    return shape[0]


def check_size(n: int, entries: int) -> None:
    if max(n, entries) >= INDEX_LIMIT:
        raise ValueError(
            f"The matrix has {n:,} rows and {entries:,} entries; "
            f"each must be under {INDEX_LIMIT:,}."
        )
    if not memory.fits(size := 12 * (n + entries)):
        memory.require(size, f"A matrix of {n:,} rows and {entries:,} entries")


def _refuse_complex(J: sp.coo_array, label: Label, name: str) -> NoReturn:
    message = f"{name} must be real, but it is complex"
    if J.data.imag.any():
        k = np.flatnonzero(J.data.imag)[0]
        message += f": {name}[{label(int(J.row[k]))!r}, {label(int(J.col[k]))!r}] = {J.data[k]}"
    raise ValueError(f"{message}.")

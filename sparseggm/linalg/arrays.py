"""Users' numbers as float64 arrays."""

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike, NDArray

Indices = NDArray[np.int32]
Values = NDArray[np.float64]
Integers = NDArray[np.integer]
Mask = NDArray[np.bool_]
Sparse: TypeAlias = sp.sparray | sp.spmatrix
Seed: TypeAlias = "int | np.integer | np.random.Generator | np.random.SeedSequence | None"
S = TypeVar("S", bound=np.generic)

NO_INDICES, NO_VALUES = np.empty(0, np.int32), np.empty(0)

_LISTS = (list, tuple)
_PLAIN = {float, int, bool, type(None), np.ndarray}


def real_array(values: object, name: str) -> Values:
    """Return `values` as float64, with NaN where masked or missing. It may share their memory."""
    try:
        return _real(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def _real(values: object) -> Values:
    if isinstance(values, _LISTS) and _may_hold_masks(values):
        values = [_real(part) for part in values]  # NumPy would drop the masks of the parts
    given = np.asanyarray(values)
    if given.dtype.kind not in "biufO":
        raise TypeError("it is complex" if given.dtype.kind == "c" else f"it holds {given.dtype}")
    array = np.asarray(given)
    if array is not given and hasattr(given, "mask"):  # NumPy's masked arrays, and astropy's
        array = np.where(given.mask, np.nan, array)
    if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        array = np.where(pandas.isna(array), np.nan, array)  # pd.NA is no float
    return array.astype(np.float64, copy=False)


def _may_hold_masks(parts: Sequence[Any]) -> bool:
    """Say whether nested lists hold anything but numbers and plain arrays."""
    kinds = set(map(type, parts))
    if kinds <= _PLAIN:
        return False
    if kinds <= set(_LISTS):
        return _may_hold_masks(list(chain.from_iterable(parts)))
    return not all(kind in _PLAIN or issubclass(kind, np.generic) for kind in kinds)


def real_rows(A: Sparse, name: str) -> sp.csr_array:
    """Return a canonical float64 copy of a sparse matrix, or of a sparse vector as one row."""
    if A.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of real numbers: it holds {A.dtype}")
    A = A.astype(np.float64)  # first, because duplicates overflow a narrow type
    if hasattr(A, "check_format"):  # SciPy's own routines trust the indices
        A.check_format(full_check=True)
    rows = sp.csr_array(A if A.ndim == 2 else A.reshape(1, -1))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def read_only(array: NDArray[S]) -> NDArray[S]:
    """Return a view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view


def row_numbers(rows: ArrayLike, n: int, name: str) -> Indices:
    """Check a sequence of distinct rows of an n-row matrix, or a mask over them."""
    if isinstance(rows, set | frozenset):
        raise TypeError(f"{name} must be a sequence: a set has no order.")
    given = np.atleast_1d(rows)
    if given.dtype == np.bool_ and given.shape == (n,):
        return np.flatnonzero(given).astype(np.int32)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a sequence of row numbers, or a mask of length {n}.")
    if (outside := (given < 0) | (given >= n)).any():
        raise ValueError(f"{name} lists row {given[outside][0]}, but the rows are 0 to {n - 1}.")
    numbers = given.astype(np.int32)
    if (counts := np.bincount(numbers)).max(initial=0) > 1:
        raise ValueError(f"{name} lists row {counts.argmax()} more than once.")
    return numbers


def for_kernels(array: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return the array contiguous, aligned and writable: kernels are compiled for no other kind."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.behaved else array.copy()

"""One bounded cache of structural results, keyed by content.

An optimiser's loop builds models that know nothing of one another. Through this cache they share
their orderings, null spaces and row reductions. Keys are never written to once they are here.
"""

import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from sparseggm import forks
from sparseggm.linalg.arrays import Values

T = TypeVar("T")
Key = tuple[object, ...]  # of names, numbers, arrays, csr_arrays, and tuples of those

MOST_RESULTS, MOST_BYTES = 64, 750_000_000
# Pivots are kept until the weights that chose them have moved apart by this factor.
STALE = 32


class _Entry(NamedTuple):
    outline: list[Hashable]
    arrays: list[NDArray[np.generic]]
    size: float
    result: object


_entries: list[_Entry] = []
_lock = threading.Lock()
forks.hold(_lock)


def recall(key: Key, compute: Callable[[], T], size: float = 0) -> T:
    """Return the result kept under an equal key, or compute it.

    `size` is the bytes that it holds, if that is much more than the key does.
    """
    outline: list[Hashable] = []
    arrays: list[NDArray[np.generic]] = []
    _flatten(key, outline, arrays)
    for entry in tuple(_entries):
        if entry.outline == outline and all(map(are_equal, entry.arrays, arrays)):
            break
    else:
        entry = _Entry(outline, arrays, size + 2 * sum([a.nbytes for a in arrays]), compute())
    if entry.size <= MOST_BYTES:
        with _lock:
            _entries[:] = [entry, *[old for old in _entries if old is not entry]][:MOST_RESULTS]
            while sum([old.size for old in _entries]) > MOST_BYTES:
                _entries.pop()
    return cast(T, entry.result)


def recall_pivoted(key: Key, weights: Values, compute: Callable[[], T]) -> T:
    """Recall a row reduction whose pivots these positive weights choose, while it stays stable.

    As in a sparse LU refactorisation, new values reuse the old pivots, which change only rounding.
    """
    slot: list[tuple[Values, T]] = recall(key, list, weights.nbytes)
    for before, result in slot[:1]:
        drift = weights / before
        if drift.max(initial=0) <= STALE * drift.min(initial=np.inf):
            return result
    result = compute()
    slot[:] = [(weights, result)]
    return result


def forget() -> None:
    """Empty the cache."""
    with _lock:
        _entries.clear()


def are_equal(first: NDArray[np.generic], second: NDArray[np.generic]) -> bool:
    return first is second or np.array_equal(first, second)


def _flatten(key: Key, outline: list[Hashable], arrays: list[NDArray[np.generic]]) -> None:
    for part in key:
        if isinstance(part, np.ndarray):
            outline.append(part.shape)
            arrays.append(part)
        elif isinstance(part, tuple):
            _flatten(part, outline, arrays)
        elif isinstance(part, sp.csr_array):
            _flatten((*part.shape, part.indptr, part.indices, part.data), outline, arrays)
        else:
            outline.append(part)

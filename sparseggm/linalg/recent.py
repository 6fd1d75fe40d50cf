"""One bounded cache of structural results, keyed by content.

An optimiser's loop builds models that know nothing of one another. Through this cache they share
their orderings, null spaces and row reductions. Keys are never written to once they are here.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from sparseggm import forks
from sparseggm.linalg.arrays import Values

T = TypeVar("T")
Key = tuple[object, ...]  # of names, numbers, arrays, csr_arrays, and tuples of those

# The bound on all entries, and the least that one counts for.
MOST_BYTES, LEAST_BYTES = 1_000_000_000, 200_000
# Models that share a key, such as a prior and its posterior, may each need a result of their own.
MOST_VARIANTS = 4
# Pivots are kept until the weights that chose them have moved apart by this factor.
STALE = 32
# So many entries of an array tell most keys apart. Of two that they do not, the later is kept.
SAMPLE = 256


class _Entry(NamedTuple):
    arrays: list[NDArray[np.generic]]
    size: float
    result: object


class _Cache:
    """Entries by the outline of their keys, the least recently used first."""

    def __init__(self) -> None:
        self.entries: dict[tuple[Hashable, ...], _Entry] = {}
        self.size, self.lock = 0.0, threading.Lock()

    def keep(self, outline: tuple[Hashable, ...], entry: _Entry) -> None:
        with self.lock:
            if replaced := self.entries.pop(outline, None):
                self.size -= replaced.size
            self.entries[outline], self.size = entry, self.size + entry.size
            while self.size > MOST_BYTES:
                self.size -= self.entries.pop(next(iter(self.entries))).size


_cache = _Cache()
forks.hold(_cache.lock)


def recall(key: Key, compute: Callable[[], T], size: float = 0) -> T:
    """Return the result kept under an equal key, or compute it.

    `size` is the bytes that it holds, if that is much more than the key does.
    """
    arrays: list[NDArray[np.generic]] = []
    entry = _cache.entries.get(outline := _outline(key, arrays))
    if entry is None or not all(map(are_equal, entry.arrays, arrays)):
        key_size = sum([array.nbytes for array in arrays])
        entry = _Entry(arrays, max(key_size + max(size, key_size), LEAST_BYTES), compute())
    if entry.size <= MOST_BYTES:
        _cache.keep(outline, entry)
    return cast(T, entry.result)


def recall_variants(key: Key, size: float) -> deque[T]:
    """Return the few latest results under a key, for a caller who judges which still serves."""
    return recall(key, lambda: deque(maxlen=MOST_VARIANTS), MOST_VARIANTS * size)


def recall_pivoted(key: Key, weights: Values, compute: Callable[[], T]) -> T:
    """Recall a row reduction whose pivots these positive weights choose, while it stays stable.

    As in a sparse LU refactorisation, new values reuse the old pivots, which change only rounding.
    """
    variants: deque[tuple[Values, T]] = recall_variants(key, weights.nbytes)
    for before, result in variants.copy():
        drift = weights / before
        if drift.max(initial=0) <= STALE * drift.min(initial=np.inf):
            return result
    variants.appendleft((weights, result := compute()))
    return result


def forget() -> None:
    """Empty the cache."""
    with _cache.lock:
        _cache.entries, _cache.size = {}, 0.0


def are_equal(first: NDArray[np.generic], second: NDArray[np.generic]) -> bool:
    return first is second or np.array_equal(first, second)


def _outline(key: Key, arrays: list[NDArray[np.generic]]) -> tuple[Hashable, ...]:
    """Return the key with each array's shape and a sample in its place, and list the arrays."""
    outline: list[Hashable] = []
    for part in key:
        if isinstance(part, np.ndarray):
            outline += part.shape, part.flat[:: part.size // SAMPLE + 1].tobytes()
            arrays.append(part)
        elif isinstance(part, tuple):
            outline.append(_outline(part, arrays))
        elif isinstance(part, sp.csr_array):
            outline += part.shape, _outline((part.indptr, part.indices, part.data), arrays)
        else:
            outline.append(part)
    return tuple(outline)

"""Where a symmetric matrix has entries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.support.arrays import Indices, Offsets


class Pattern(NamedTuple):
    """Compressed rows: symmetric, sorted, without duplicates. Diagonal entries are optional."""

    indptr: Indices
    indices: Indices

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

    def entry_rows(self) -> Indices:
        """Return the row of each entry."""
        return np.arange(self.n, dtype=np.int32).repeat(self.indptr[1:] - self.indptr[:-1])

    def equals(self, other: "Pattern") -> bool:
        return all(a is b or np.array_equal(a, b) for a, b in zip(self, other, strict=True))

    def places_in(self, other: "Pattern", start: int = 0) -> Indices:
        """Return where another pattern stores each entry, or -1 if it does not.

        This one is a diagonal block of the other's, from the node `start` on.
        """
        bounds = other.indptr[start : start + self.n + 1]
        rows = Pattern(bounds - bounds[0], other.indices[bounds[0] : bounds[-1]] - np.int32(start))
        own, others = (p.entry_rows() * np.int64(other.n) + p.indices for p in (self, rows))
        places = others.searchsorted(own).astype(np.int32)
        return np.where(np.append(others, -1)[places] == own, places + bounds[0], np.int32(-1))

    def degrees(self) -> Indices:
        """Count each node's neighbours, if all nodes have a loop or none has."""
        return self.indptr[1:] - self.indptr[:-1] - (0 in self.indices[: self.indptr[1]])


def starts_of(lengths: NDArray[np.integer | np.bool_]) -> Offsets:
    """Return where consecutive ranges of these lengths start, and where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def entries_of(indptr: NDArray[np.integer], rows: NDArray[np.integer]) -> tuple[Offsets, Offsets]:
    """Return where some compressed rows start when laid end to end, and their entries' places."""
    lengths = indptr[rows + 1] - indptr[rows]
    starts = starts_of(lengths)
    return starts, np.arange(starts[-1]) + (indptr[rows] - starts[:-1]).repeat(lengths)

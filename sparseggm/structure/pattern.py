"""Where a symmetric matrix has entries."""

from typing import NamedTuple

import numpy as np

from sparseggm.kernels.support.arrays import Indices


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

    def places_in(self, other: "Pattern") -> Indices:
        """Return where another pattern of the same size stores each entry, or -1 if it does not."""
        own, others = (p.entry_rows() * np.int64(self.n) + p.indices for p in (self, other))
        places = others.searchsorted(own).astype(np.int32)
        places[np.append(others, -1)[places] != own] = -1
        return places

    def degrees(self) -> Indices:
        """Count each node's neighbours, if all nodes have a loop or none has."""
        return self.indptr[1:] - self.indptr[:-1] - (0 in self.indices[: self.indptr[1]])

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

    def degrees(self) -> Indices:
        """Count each node's neighbours, if all nodes have a loop or none has."""
        return self.indptr[1:] - self.indptr[:-1] - (0 in self.indices[: self.indptr[1]])

"""Where a symmetric matrix has entries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Pattern(NamedTuple):
    """Compressed rows: symmetric, sorted, without duplicates. Diagonal entries are optional."""

    indptr: NDArray[np.int32]
    indices: NDArray[np.int32]

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

"""The kinds of array that kernels take. All are C-contiguous and writable."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]
Offsets = NDArray[np.int64]
Values = NDArray[np.float64]
Table = NDArray[Any]  # of records
Record = np.void
SparseRows = tuple[Indices, Indices, Values]  # indptr, indices and data

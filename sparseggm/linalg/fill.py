"""The memory guard for sparse products, whose size is known only by forming their pattern."""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.structure.pattern import starts_of

BATCH_PRODUCTS = 2**22  # a batch of rows takes this many multiplications, and so little memory


def require_product(A: sp.csr_array, B: sp.csr_array, bytes_per_entry: int, what: str) -> None:
    """Raise MemoryError unless there is room for each entry of AB.

    The number of multiplications bounds the entries, but where rows overlap, as the windows of a
    moving average do, they are far fewer. They are then counted, a batch of rows at a time.
    """
    products = starts_of(np.diff(B.indptr)[A.indices])[A.indptr]
    if memory.fits(bytes_per_entry * min(int(products[-1]), A.shape[0] * B.shape[1])):
        return
    A, B = A.astype(bool), B.astype(bool)
    starts = np.unique(products[:-1] // BATCH_PRODUCTS, return_index=True)[1]
    entries = 0
    for start, stop in zip(starts, [*starts[1:], A.shape[0]], strict=True):
        entries += (A[start:stop] @ B).nnz
        memory.require(bytes_per_entry * entries, f"{what}, in its first {stop:,} rows alone,")

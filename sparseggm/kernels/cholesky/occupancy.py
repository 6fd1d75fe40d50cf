"""A low-resolution picture of a matrix and its factor, without the factor."""

import numpy as np

from sparseggm.kernels.support.jit import kernel

EMPTY, FILL, ENTRY = 0, 1, 2


@kernel
def mark_blocks(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    position: np.ndarray,
    parent: np.ndarray,
    block: int,
    visitor: np.ndarray,
    image: np.ndarray,
) -> None:
    """Mark each block × block square of the lower triangle that holds an entry of J, or only fill.

    Row i of L is the union of the tree paths from row i of J up to i (Liu, 1990). Rows of one
    block share their marks in `visitor` (-1 at first), so the cost is far below nnz(L).
    """
    for row in range(len(order)):
        band = row // block
        image[band, band] = ENTRY
        for entry in range(indptr[order[row]], indptr[order[row] + 1]):
            column = position[indices[entry]]
            if column < row:
                image[band, column // block] = ENTRY
            while 0 <= column < band * block and visitor[column] != band:
                visitor[column] = band
                image[band, column // block] = max(image[band, column // block], FILL)
                column = parent[column]

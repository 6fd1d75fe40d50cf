"""The rows of a matrix that interpolates a grid multilinearly."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at
from sparseggm.tolerances import ON_BOUNDARY

OUTSIDE, MASKED = range(2)


@kernel
def multilinear_rows(
    points: Values, shape: np.ndarray, periodic: np.ndarray, rank: Indices,
    indptr: Indices, indices: Indices, data: Values,
) -> tuple[int, int]:  # fmt: skip
    """Fill a row for each point. Return how many were filled, and the fault of the next if any.

    `rank` holds each cell's node, counted from 1, or is empty if every cell is a node.
    """
    end = indptr[0] = 0
    for k in range(len(points)):
        cells, weights, corners = at(indices, end), at(data, end), 1
        cells[0], weights[0] = 0, 1.0
        for axis in range(len(shape)):  # each splits every corner in two, which keeps them sorted
            size, x = shape[axis], points[k, axis]
            if periodic[axis] and size > 0 and abs(x) < np.inf:
                x %= size
            elif not -ON_BOUNDARY * (size - 1) <= x <= (1 + ON_BOUNDARY) * (size - 1):
                return k, OUTSIDE
            else:
                x = min(max(x, 0.0), size - 1)
            below = min(int(x), size - 1)
            above, share = below + 1 if below + 1 < size else 0, x - below
            for corner in range(corners - 1, -1, -1):
                cell, weight = cells[corner] * size, weights[corner]
                cells[2 * corner], weights[2 * corner] = cell + below, weight * (1 - share)
                cells[2 * corner + 1], weights[2 * corner + 1] = cell + above, weight * share
            corners *= 2
        kept, total = 0, 0.0
        for corner in range(corners):
            node = rank[cells[corner]] - 1 if len(rank) else cells[corner]
            if node >= 0 and weights[corner] > 0:
                total += weights[corner]
                cells[kept], weights[kept] = node, weights[corner]
                kept += 1
        if kept == 0:
            return k, MASKED
        for corner in range(kept if len(rank) else 0):
            weights[corner] /= total
        end += kept
        indptr[k + 1] = end
    return len(points), 0

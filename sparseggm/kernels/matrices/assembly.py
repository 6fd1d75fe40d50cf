"""Write the compressed rows of structured matrices in one pass."""

import numpy as np

from sparseggm.kernels.support.jit import kernel


@kernel
def repeat_stencils(
    lines: np.ndarray,
    repeats: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Fill a grid's rows, line by line along its last axis.

    A line is `repeats[k]` copies of stencil `lines[line] + k`, for each k. Stencil s holds the
    `offsets` from the diagonal and the `values` between `starts[s]` and `starts[s + 1]`.
    """
    row = 0
    at = np.uint64(0)
    indptr[0] = 0
    for line in range(len(lines)):
        for k in range(len(repeats)):
            first, last = np.uint64(starts[lines[line] + k]), np.uint64(starts[lines[line] + k + 1])
            for _ in range(repeats[k]):
                for entry in range(first, last):
                    indices[at] = row + offsets[entry]
                    data[at] = values[entry]
                    at += np.uint64(1)
                row += 1
                indptr[row] = at


@kernel
def kronecker_rows(
    a_indptr: np.ndarray,
    a_indices: np.ndarray,
    a_data: np.ndarray,
    b_indptr: np.ndarray,
    b_indices: np.ndarray,
    b_data: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Fill the rows of A ⊗ B. They are sorted if those of A and B are."""
    n, at = len(b_indptr) - 1, 0
    indptr[0] = 0
    for i in range(len(a_indptr) - 1):
        for j in range(n):
            for p in range(a_indptr[i], a_indptr[i + 1]):
                for q in range(b_indptr[j], b_indptr[j + 1]):
                    indices[at] = a_indices[p] * n + b_indices[q]
                    data[at] = a_data[p] * b_data[q]
                    at += 1
            indptr[i * n + j + 1] = at


@kernel
def laplacian_rows(
    node: np.ndarray,
    shape: np.ndarray,
    strides: np.ndarray,
    wraps: np.ndarray,
    diagonal: float,
    precision: float,
    index: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Fill the rows of precision·(Laplacian + diagonal·I), which are sorted unless an axis wraps.

    `node` holds each cell's row, or -1. `index`, zero at first, follows the cell's coordinates.
    """
    axes, at, own = len(shape), 0, 0
    indptr[0] = 0
    for cell in range(len(node)):
        row = node[cell]
        if row >= 0:
            for k in range(2 * axes + 1):  # the neighbours before the cell, itself, those after
                axis = min(k, 2 * axes - k, axes - 1)
                step = np.sign(k - axes)
                if step == 0:
                    own = at
                elif not 0 <= index[axis] + step < shape[axis]:
                    if not wraps[axis]:
                        continue
                    step -= step * shape[axis]
                if node[cell + step * strides[axis]] >= 0:
                    indices[at], data[at] = node[cell + step * strides[axis]], -precision
                    at += 1
            data[own] = precision * (at - indptr[row] - 1 + diagonal)
            indptr[row + 1] = at
        for axis in range(axes - 1, -1, -1):
            index[axis] += 1
            if index[axis] < shape[axis]:
                break
            index[axis] = 0

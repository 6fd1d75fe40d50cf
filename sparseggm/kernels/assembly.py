"""Write the compressed rows of structured matrices in one pass."""

import numpy as np

from sparseggm.kernels.jit import kernel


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

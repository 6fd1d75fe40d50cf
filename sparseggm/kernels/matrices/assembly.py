"""Write the compressed rows of structured matrices in one pass."""

import numpy as np

from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at as pointer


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
    width: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill the rows of A ⊗ B that come from these rows of A. B has `width` columns.

    Sorted rows give sorted rows. `indptr[0]` is left to the caller.
    """
    height = len(b_indptr) - 1
    at = np.uint64(a_indptr[start] * b_indptr[height])
    for i in range(start, stop):
        for j in range(height):
            for p in range(np.uint64(a_indptr[i]), np.uint64(a_indptr[i + 1])):
                for q in range(np.uint64(b_indptr[j]), np.uint64(b_indptr[j + 1])):
                    indices[at] = a_indices[p] * width + b_indices[q]
                    data[at] = a_data[p] * b_data[q]
                    at += np.uint64(1)
            indptr[i * height + j + 1] = at


@kernel
def sum_weights(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, sums: np.ndarray) -> int:
    """Sum each row off the diagonal. Return the first negative entry among those, or -1."""
    for row in range(len(sums)):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if indices[entry] != row:
                if data[entry] < 0:
                    return int(np.int64(entry))
                total += data[entry]
        sums[row] = total
    return -1


@kernel
def adjacency_rows(
    w_indptr: np.ndarray,
    w_indices: np.ndarray,
    w_data: np.ndarray,
    scales: np.ndarray,
    diagonal: np.ndarray,
    rho: float,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Fill the sorted rows of diag(scales)·(diag(diagonal) − rho·W), ignoring W's own diagonal."""
    columns, weights = pointer(w_indices, 0), pointer(w_data, 0)
    out_columns, out_values = pointer(indices, 0), pointer(data, 0)
    end = indptr[0] = 0
    for row in range(len(scales)):
        factor, own = -rho * scales[row], end
        for entry in range(w_indptr[row], w_indptr[row + 1]):
            if columns[entry] != row:
                place = end + (columns[entry] > row)  # leaves a gap for the diagonal
                out_columns[place], out_values[place] = columns[entry], factor * weights[entry]
                own, end = own + (columns[entry] < row), end + 1
        out_columns[own], out_values[own] = row, scales[row] * diagonal[row]
        end += 1
        indptr[row + 1] = end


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


@kernel
def edge_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    columns: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Write eᵢ + sign(Jᵢⱼ)·eⱼ and |Jᵢⱼ| for each entry above the diagonal. Return their number."""
    edge = np.uint64(0)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if indices[entry] > row:
                first, second = edge + edge, edge + edge + np.uint64(1)
                columns[first], columns[second] = row, indices[entry]
                signs[first], signs[second] = 1.0, 1.0 if data[entry] > 0 else -1.0
                weights[edge] = abs(data[entry])
                edge += np.uint64(1)
    return int(np.int64(edge))

"""The matrices of lattices, built quickly enough for an optimiser's loop."""

import math

import numpy as np
from scipy import sparse

from sparseggm.kernels.assembly import repeat_stencils
from sparseggm.linalg.matrix import Symmetric, allocate, check_size

Shape = tuple[int, ...]


# `Symmetric.trusted` reports an overflow, so NumPy need not.
@np.errstate(over="ignore")
def shifted_laplacian(
    kept: np.ndarray, periodic: tuple[bool, ...], diagonal: float, precision: float
) -> Symmetric:
    """Return precision·(Laplacian + diagonal·I) on the cells where `kept` is True."""
    n, middle = np.count_nonzero(kept), kept.ndim
    check_size(n, (2 * middle + 1) * kept.size)
    node = np.full(kept.shape, -1, np.int32)
    node[kept] = np.arange(n, dtype=np.int32)
    # A node's neighbours before it, itself, and those after it; -1 where there is none.
    table, degree = np.empty((n, 2 * middle + 1), np.int32), np.zeros(n, np.int32)
    table[:, middle] = node[kept]
    place = np.zeros(n, np.int32)  # of the diagonal within its row
    for axis, wraps in enumerate(periodic):
        for column, step in ((axis, 1), (-1 - axis, -1)):
            moved = np.roll(node, step, axis)
            if not (wraps and kept.shape[axis] > 2):  # two cells are neighbours already
                np.moveaxis(moved, axis, 0)[slice(1) if step == 1 else slice(-1, None)] = -1
            table[:, column] = neighbour = moved[kept]
            degree += neighbour >= 0
            place += (neighbour >= 0) & (step == 1)
    indptr = np.zeros(n + 1, np.int32)
    np.cumsum(degree + 1, out=indptr[1:])
    data = np.full(indptr[-1], -precision)
    data[indptr[:-1] + place] = precision * (degree + diagonal)
    return Symmetric.trusted(Symmetric(indptr, table[table >= 0], data).to_scipy())


@np.errstate(over="ignore")
def power(A: Symmetric, order: int, precision: float) -> Symmetric:
    """Return precision·A^order."""
    J = first = A.to_scipy()
    for _ in range(order - 1):
        J = J @ first
    if order > 2:  # the two triangles are rounded differently
        J = (J + J.T) / 2
    return Symmetric.trusted(precision * J)


@np.errstate(over="ignore")
def shifted_differences(n: int, order: int, diagonal: float, precision: float) -> Symmetric:
    """Return precision·(DᵀD + diagonal·I) for a short chain, D the order-th difference."""
    D = np.diff(np.eye(n), order, axis=0)
    return Symmetric.trusted(sparse.csr_array(precision * (D.T @ D + diagonal * np.eye(n))))


def miniature(shape: Shape, reach: int) -> Shape:
    """Return the smallest grid with every kind of row, for stencils that span `reach` cells."""
    return tuple(min(size, 2 * reach + 1) for size in shape)


def stretched(J: Symmetric, shape: Shape, reach: int) -> Symmetric:
    """Return a grid's matrix from its miniature's, by repeating the middle slice of each axis."""
    small = miniature(shape, reach)
    if small == shape or J.n == 0:
        return J
    check_size(math.prod(shape), 0)
    offsets, entries = np.zeros(len(J.data), np.int64), np.diff(J.indptr).astype(np.int64)
    lines = np.zeros(1, np.int64)
    steps = np.subtract(np.unravel_index(J.indices, small), np.unravel_index(J.entry_rows(), small))
    for axis, (size, few, step) in enumerate(zip(shape, small, steps, strict=True)):
        step += np.sign(step) * (abs(step) > reach) * (size - few)  # round a periodic axis
        offsets = offsets * size + step
        repeats = np.ones(few, np.int64)
        repeats[few // 2] += size - few
        entries = repeats @ entries.reshape(few, -1)
        slices = np.arange(few).repeat(repeats) if axis < len(shape) - 1 else 0
        lines = (lines[:, None] * few + slices).ravel()
    large = allocate(math.prod(shape), entries.item())
    repeat_stencils(lines, repeats, J.indptr, offsets, J.data, *large)
    return large

"""The matrices of lattices, built quickly enough for an optimiser's loop."""

import math
from copy import deepcopy

import numpy as np

from sparseggm.kernels.matrices.assembly import laplacian_rows, repeat_stencils
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.matrix import Symmetric, allocate, check_size
from sparseggm.linalg.normal import power

Shape = tuple[int, ...]


def shifted_laplacian(
    kept: np.ndarray, periodic: np.ndarray, diagonal: float, precision: float
) -> Symmetric:
    """Return precision·(Laplacian + diagonal·I) on the cells where `kept` is True."""
    node, shape = np.cumsum(kept, dtype=np.int32) * kept.ravel() - 1, np.array(kept.shape)
    strides = np.array([math.prod(kept.shape[axis + 1 :]) for axis in range(kept.ndim)])
    wraps = periodic & (shape > 2)  # two cells are neighbours already
    n = int(np.count_nonzero(kept))
    J = allocate(n, (2 * kept.ndim + 1) * n)
    laplacian_rows(node, shape, strides, wraps, diagonal, precision, np.zeros_like(shape), *J)
    return trimmed(J).canonical()


def trimmed(J: Symmetric) -> Symmetric:
    """Drop the room that a kernel left unfilled."""
    return Symmetric(J.indptr, J.indices[: J.indptr[-1]], J.data[: J.indptr[-1]])


def on_shared_pattern(J: Symmetric) -> Symmetric:
    """Check new values. Should one be exactly zero, drop it from a copy of the index arrays."""
    if not J.data.all():
        J = deepcopy(J)
        if not J.diagonal().all():
            raise ValueError("The matrix underflows: rescale the model's parameters.")
    return J.canonical()


# `canonical` reports an overflow, so NumPy need not.
@np.errstate(over="ignore")
def scaled_power(K: Symmetric, weights: Values, order: int, scale: float) -> Symmetric:
    """Return scale·K(WK)^(order−1)."""
    J = power(K, weights, order)
    np.multiply(J.data, scale, out=J.data)
    return on_shared_pattern(J)


@np.errstate(over="ignore")
def shifted_differences(n: int, order: int, diagonal: float, precision: float) -> Symmetric:
    """Return precision·(DᵀD + diagonal·I) for a short chain, D the order-th difference."""
    D = np.diff(np.eye(n), order, axis=0)
    return Symmetric.from_dense(precision * (D.T @ D + diagonal * np.eye(n))).canonical()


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

"""What happens inside one front: elimination, triangular solves and the inverse.

A panel is the front's first p columns, m rows each, column-major. Each routine is the recursive
block algorithm (Gustavson 1997) unrolled into a loop over strips of four columns: after the strip
that ends at column c, the last `c & -c` columns update as many that follow. Nearly all the flops
are then in large products, whatever the front's size.
"""

import numpy as np

from sparseggm.kernels.support.blas import LOWER, PLAIN, TRANSPOSED, dgemm, dsyrk
from sparseggm.kernels.support.interrupts import checkpoint
from sparseggm.kernels.support.jit import subroutine
from sparseggm.kernels.support.pointers import Pointer, at, check_extent
from sparseggm.kernels.support.tiles import TILE_COLUMNS, multiply_small

STRIP = TILE_COLUMNS
SCRATCH = 2 * STRIP * STRIP  # entries of workspace that these routines need

# BLAS wins once the left operand outgrows the L2 cache and is reused enough to repay packing it.
CACHED_ENTRIES = 12_000
FEW_COLUMNS = 16

# A large product goes to BLAS in pieces. Threaded dsyrk crashes on too many columns (see
# `threads.LARGEST_THREADED`), and Ctrl-C has to wait for the end of a call.
MOST_COLUMNS = 2048
MOST_PRODUCTS = 2**32  # multiplications in one call...
LEAST_DEPTH = 256  # ...unless its sums would then be too short to run at full speed
LONG_CALL = 2**28  # multiplications that are worth a checkpoint


@subroutine
def _depth(m: int, n: int) -> int:
    """Return how many terms of the sums of an m × n product one call may add."""
    return LEAST_DEPTH * max(MOST_PRODUCTS // (LEAST_DEPTH * m * n), 1)


@subroutine
def _subtract_product(
    m: int, n: int, k: int, A: Pointer, lda: int, B: Pointer, ldb: int, transposed: bool,
    keep: bool, C: Pointer, ldc: int,
) -> None:  # fmt: skip
    """Set C to C - A·B, or to -A·B unless `keep`. B is given as its transpose if `transposed`."""
    down, across = (ldb, 1) if transposed else (1, ldb)
    if m * k <= CACHED_ENTRIES or n <= FEW_COLUMNS:
        multiply_small(m, n, k, -1.0, A, lda, B, down, across, keep, C, ldc)
    else:
        check_extent(A, m, 1, k, lda)
        check_extent(B, k, down, n, across)
        check_extent(C, m, 1, n, ldc)
        form = TRANSPOSED if transposed else PLAIN
        for j in range(0, n, MOST_COLUMNS):
            width = min(MOST_COLUMNS, n - j)
            depth, c = _depth(m, width), at(C, j * ldc)
            for t in range(0, k, depth):
                terms, beta = min(depth, k - t), 1.0 if keep or t else 0.0
                a, b = at(A, t * lda), at(B, t * down + j * across)
                dgemm(PLAIN, form, m, width, terms, -1.0, a, lda, b, ldb, beta, c, ldc)
                if m * width * terms > LONG_CALL:
                    checkpoint()


@subroutine
def _subtract_gram(m: int, n: int, k: int, A: Pointer, lda: int, C: Pointer, ldc: int) -> None:
    """Subtract A·Aᵀ from the first n columns of C, on and below the diagonal."""
    if m * k <= CACHED_ENTRIES or n <= FEW_COLUMNS:
        for j in range(0, n, STRIP):
            rows, corner = at(A, j), at(C, j * ldc + j)
            multiply_small(
                m - j, min(STRIP, n - j), k, -1.0, rows, lda, rows, lda, 1, True, corner, ldc
            )
    else:
        check_extent(A, m, 1, k, lda)
        check_extent(C, m, 1, n, ldc)
        for j in range(0, n, MOST_COLUMNS):
            width, rows, corner = min(MOST_COLUMNS, n - j), at(A, j), at(C, j * ldc + j)
            depth = _depth(width, width)
            for t in range(0, k, depth):
                terms = min(depth, k - t)
                dsyrk(LOWER, PLAIN, width, terms, -1.0, at(rows, t * lda), lda, 1.0, corner, ldc)
                if width * width * terms > LONG_CALL:
                    checkpoint()
            later, below = at(rows, width), at(corner, width)
            _subtract_product(
                m - j - width, width, k, later, lda, rows, lda, True, True, below, ldc
            )


@subroutine
def _factor_corner(corner: Pointer, m: int, width: int) -> int:
    """Factorise a strip's diagonal block. Return the column whose pivot fails, or -1."""
    for j in range(STRIP):  # constant bounds, so that the compiler unrolls every loop
        if j < width:
            if not corner[j * m + j] > 0:
                return j
            root = np.sqrt(corner[j * m + j])
            corner[j * m + j] = root
            for i in range(j + 1, STRIP):
                if i < width:
                    corner[j * m + i] /= root
                    for c in range(j + 1, i + 1):
                        corner[c * m + i] -= corner[j * m + i] * corner[j * m + c]
    return -1


@subroutine
def _invert_corner(corner: Pointer, m: int, width: int, W: Pointer) -> None:
    """Put the inverse of a strip's diagonal block of L in W, STRIP × STRIP."""
    for i in range(STRIP):
        if i < width:
            reciprocal = 1.0 / corner[i * m + i]
            for j in range(STRIP):
                total = 1.0 if i == j else 0.0
                for c in range(j, i):
                    total -= corner[c * m + i] * W[j * STRIP + c]
                W[j * STRIP + i] = total * reciprocal


@subroutine
def eliminate(panel: Pointer, m: int, p: int, update: Pointer, W: Pointer) -> int:
    """Turn the panel into columns of L, and subtract L₂₁L₂₁ᵀ from the update's lower triangle.

    Returns the first column without a positive pivot, or -1.
    """
    for start in range(0, p, STRIP):
        width = min(STRIP, p - start)
        end, corner = start + width, at(panel, start * m + start)
        failed = _factor_corner(corner, m, width)
        if failed >= 0:
            return start + failed
        _invert_corner(corner, m, width, W)
        below = at(corner, width)
        multiply_small(m - end, width, width, 1.0, below, m, W, STRIP, 1, False, below, m)
        if end < p:
            span = end & -end
            done, pending = at(panel, (end - span) * m + end), at(panel, end * m + end)
            _subtract_gram(m - end, min(span, p - end), span, done, m, pending, m)
    _subtract_gram(m - p, m - p, p, at(panel, p), m, update, m - p)
    return -1


@subroutine
def forward(panel: Pointer, m: int, p: int, k: int, x: Pointer, rest: Pointer, W: Pointer) -> None:
    """Set x to L₁₁⁻¹x and subtract L₂₁x from the rest. Both have rows of k numbers."""
    if k == 1:  # one pass over L, in storage order
        for j in range(p):
            value = x[j] / panel[j * m + j]
            x[j] = value
            column, lower, later = at(panel, j * m + j + 1), at(panel, j * m + p), at(x, j + 1)
            for i in range(p - j - 1):
                later[i] -= column[i] * value
            for i in range(m - p):
                rest[i] -= lower[i] * value
        return
    for start in range(0, p, STRIP):
        width = min(STRIP, p - start)
        end, strip = start + width, at(x, start * k)
        _invert_corner(at(panel, start * m + start), m, width, W)
        multiply_small(k, width, width, 1.0, strip, k, W, STRIP, 1, False, strip, k)
        if end < p:
            span = end & -end
            count, done = min(span, p - end), at(x, (end - span) * k)
            block = at(panel, (end - span) * m + end)
            _subtract_product(k, count, span, done, k, block, m, True, True, at(x, end * k), k)
    _subtract_product(k, m - p, p, x, k, at(panel, p), m, True, True, rest, k)


@subroutine
def backward(panel: Pointer, m: int, p: int, k: int, x: Pointer, rest: Pointer, W: Pointer) -> None:
    """Set x to L₁₁⁻ᵀ(x - L₂₁ᵀ·rest)."""
    if k == 1:
        for j in range(p - 1, -1, -1):
            column, lower, later = at(panel, j * m + j + 1), at(panel, j * m + p), at(x, j + 1)
            total = 0.0
            for i in range(m - p):
                total += lower[i] * rest[i]
            for i in range(p - j - 1):
                total += column[i] * later[i]
            x[j] = (x[j] - total) / panel[j * m + j]
        return
    _subtract_product(k, p, m - p, rest, k, at(panel, p), m, False, True, x, k)
    for start in range((p - 1) // STRIP * STRIP, -1, -STRIP):
        width, strip, span = min(STRIP, p - start), at(x, start * k), start & -start
        _invert_corner(at(panel, start * m + start), m, width, W)
        multiply_small(k, width, width, 1.0, strip, k, W, 1, STRIP, False, strip, k)
        count, block = min(span, p - start), at(panel, (start - span) * m + start)
        pending = at(x, (start - span) * k)
        _subtract_product(k, span, count, strip, k, block, m, False, True, pending, k)


@subroutine
def invert(panel: Pointer, m: int, p: int, S: Pointer, W: Pointer) -> None:
    """Complete the front's m × m block S of J⁻¹, given all but its first p rows and columns.

    S·L is upper triangular with diagonal 1/Lⱼⱼ (Takahashi, Fagan and Chen 1973), which gives each
    column of S from those to its right. Until a column is done, it holds -S·L over those.
    """
    _subtract_product(
        m - p, p, m - p, at(S, p * m + p), m, at(panel, p), m, False, False, at(S, p), m
    )
    for start in range((p - 1) // STRIP * STRIP, -1, -STRIP):
        corner, span = start * m + start, start & -start
        _finish_strip(at(panel, corner), m, m - start, min(STRIP, p - start), at(S, corner), W)
        count, left = min(span, p - start), corner - span * m
        done, block = at(S, corner), at(panel, left)
        lower, pending = at(done, count), at(S, left + count)
        _subtract_product(
            m - start - count, span, count, lower, m, block, m, False, True, pending, m
        )
        _subtract_product(count, span, m - start, done, m, block, m, False, False, at(S, left), m)


@subroutine
def _finish_strip(L: Pointer, m: int, rows: int, width: int, S: Pointer, W: Pointer) -> None:
    """Finish a strip of S and its mirror image; L and S point at the strip's diagonal block."""
    _invert_corner(L, m, width, W)
    below, beside, T = at(S, width), at(S, min(width, rows - 1) * m), at(W, STRIP * STRIP)
    multiply_small(rows - width, width, width, 1.0, below, m, W, 1, STRIP, False, below, m)
    for i in range(rows - width):
        for j in range(STRIP):
            if j < width:
                beside[i * m + j] = below[j * m + i]
    # The diagonal block is (Wᵀ - S₁₂L₂₁)·W.
    multiply_small(width, width, rows - width, -1.0, beside, m, at(L, width), 1, m, False, T, STRIP)
    for j in range(STRIP):
        for i in range(j + 1):
            if j < width:
                total = 0.0
                for c in range(j, STRIP):
                    if c < width:
                        total += (W[i * STRIP + c] + T[c * STRIP + i]) * W[j * STRIP + c]
                S[j * m + i] = S[i * m + j] = total

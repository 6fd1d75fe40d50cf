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
from sparseggm.kernels.support.tiles import HAS_AVX512, TILE_COLUMNS, multiply_tiles

STRIP = TILE_COLUMNS
SCRATCH = 2 * STRIP * STRIP  # entries of workspace that these routines need

# The forms of a product: C counts as zero; the plain one; B is given as its transpose; and that
# transpose is A itself, so that only C's lower triangle is wanted.
REPLACE, UPDATE, TRANSPOSE, GRAM = range(4)

# BLAS repays packing its operands once the left one outgrows the cache and is reused enough.
# With AVX-512 the tiles keep up with it at any size, so it wins only by its threads.
CACHED_ENTRIES = 12_000
FEW_COLUMNS = 16

# Tiles take a product in pieces, for their rows of A to stay in the L1 cache, and B in the L2.
TILED_DEPTH, TILED_COLUMNS = 96, 256

# A large product goes to BLAS in pieces. Threaded dsyrk crashes on too many columns (see
# `threads.LARGEST_THREADED`), and Ctrl-C has to wait for the end of a call.
MOST_COLUMNS = 2048
MOST_PRODUCTS = 2**32  # multiplications in one call...
LEAST_DEPTH = 256  # ...unless its sums would then be too short to run at full speed
LONG_RUN = 2**27  # multiplications that are worth a checkpoint


@subroutine
def _subtract_product(
    m: int, n: int, k: int, A: Pointer, lda: int, B: Pointer, ldb: int, form: int,
    C: Pointer, ldc: int, threaded: bool,
) -> None:  # fmt: skip
    """Subtract A·B from the m × n matrix C, in one of the forms above."""
    down, across = (ldb, 1) if form >= TRANSPOSE else (1, ldb)
    by_blas = (threaded or not HAS_AVX512) and m * k > CACHED_ENTRIES and n > FEW_COLUMNS
    j = products = 0
    while j < n:
        width = min(MOST_COLUMNS if by_blas else TILED_COLUMNS, n - j)
        top = j if form == GRAM else 0
        rows, c, t = m - top, at(C, j * ldc + top), 0
        depth = TILED_DEPTH
        if by_blas:
            depth = LEAST_DEPTH * max(MOST_PRODUCTS // (LEAST_DEPTH * rows * width), 1)
        while t < k or t == 0:
            terms, keep = min(depth, k - t), form != REPLACE or t > 0
            a, b = at(A, t * lda + top), at(B, t * down + j * across)
            if by_blas:
                _by_blas(rows, width, terms, a, lda, b, ldb, form, keep, c, ldc)
            else:
                multiply_tiles(
                    rows, width, terms, -1.0, a, lda, b, down, across, keep, c, ldc, form == GRAM
                )
            products += rows * width * terms
            if products > LONG_RUN:
                products = 0
                checkpoint()
            t += depth
        j += width


@subroutine
def _by_blas(
    m: int, n: int, k: int, A: Pointer, lda: int, B: Pointer, ldb: int, form: int, keep: bool,
    C: Pointer, ldc: int,
) -> None:  # fmt: skip
    down, across = (ldb, 1) if form >= TRANSPOSE else (1, ldb)
    check_extent(A, m, 1, k, lda)
    check_extent(B, k, down, n, across)
    check_extent(C, m, 1, n, ldc)
    top, flag = n if form == GRAM else 0, TRANSPOSED if form >= TRANSPOSE else PLAIN
    if form == GRAM:
        dsyrk(LOWER, PLAIN, n, k, -1.0, A, lda, 1.0, C, ldc)
    beta = 1.0 if keep else 0.0
    dgemm(PLAIN, flag, m - top, n, k, -1.0, at(A, top), lda, B, ldb, beta, at(C, top), ldc)


@subroutine
def _times_corner(m: int, width: int, A: Pointer, lda: int, W: Pointer, transposed: bool) -> None:
    """Multiply a strip by W or its transpose, in place."""
    down, across = (STRIP, 1) if transposed else (1, STRIP)
    multiply_tiles(m, width, width, 1.0, A, lda, W, down, across, False, A, lda, False)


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
def eliminate(panel: Pointer, m: int, p: int, update: Pointer, W: Pointer, threaded: bool) -> int:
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
        _times_corner(m - end, width, at(corner, width), m, W, True)
        if end < p:
            span = end & -end
            done, pending = at(panel, (end - span) * m + end), at(panel, end * m + end)
            count = min(span, p - end)
            _subtract_product(m - end, count, span, done, m, done, m, GRAM, pending, m, threaded)
    q, below = m - p, at(panel, p)
    _subtract_product(q, q, p, below, m, below, m, GRAM, update, q, threaded)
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
        _times_corner(k, width, strip, k, W, True)
        if end < p:
            span = end & -end
            count, done = min(span, p - end), at(x, (end - span) * k)
            block = at(panel, (end - span) * m + end)
            _subtract_product(
                k, count, span, done, k, block, m, TRANSPOSE, at(x, end * k), k, False
            )
    _subtract_product(k, m - p, p, x, k, at(panel, p), m, TRANSPOSE, rest, k, False)


@subroutine
def forward_columns(
    panel: Pointer, m: int, p: int, k: int, X: Pointer, W: Pointer, threaded: bool
) -> None:
    """Like `forward`, on the k columns of an m × k block. It suits a k that is often small."""
    for start in range(0, p, STRIP):
        width = min(STRIP, p - start)
        end, strip = start + width, at(X, start)
        _invert_corner(at(panel, start * m + start), m, width, W)
        multiply_tiles(width, k, width, 1.0, W, STRIP, strip, 1, m, False, strip, m, False)
        if end < p:
            span = end & -end
            block, done = at(panel, (end - span) * m + end), at(X, end - span)
            count = min(span, p - end)
            _subtract_product(count, k, span, block, m, done, m, UPDATE, at(X, end), m, threaded)
    _subtract_product(m - p, k, p, at(panel, p), m, X, m, UPDATE, at(X, p), m, threaded)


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
    _subtract_product(k, p, m - p, rest, k, at(panel, p), m, UPDATE, x, k, False)
    for start in range((p - 1) // STRIP * STRIP, -1, -STRIP):
        width, strip, span = min(STRIP, p - start), at(x, start * k), start & -start
        _invert_corner(at(panel, start * m + start), m, width, W)
        _times_corner(k, width, strip, k, W, False)
        count, block = min(span, p - start), at(panel, (start - span) * m + start)
        pending = at(x, (start - span) * k)
        _subtract_product(k, span, count, strip, k, block, m, UPDATE, pending, k, False)


@subroutine
def invert(panel: Pointer, m: int, p: int, S: Pointer, W: Pointer, threaded: bool) -> None:
    """Complete the front's m × m block S of J⁻¹, given all but its first p rows and columns.

    S·L is upper triangular with diagonal 1/Lⱼⱼ (Takahashi, Fagan and Chen 1973), which gives each
    column of S from those to its right. Until a column is done, it holds -S·L over those.
    """
    _subtract_product(
        m - p, p, m - p, at(S, p * m + p), m, at(panel, p), m, REPLACE, at(S, p), m, threaded
    )
    for start in range((p - 1) // STRIP * STRIP, -1, -STRIP):
        corner, span = start * m + start, start & -start
        _finish_strip(at(panel, corner), m, m - start, min(STRIP, p - start), at(S, corner), W)
        count, left = min(span, p - start), corner - span * m
        done, block = at(S, corner), at(panel, left)
        lower, pending = at(done, count), at(S, left + count)
        _subtract_product(
            m - start - count, span, count, lower, m, block, m, UPDATE, pending, m, threaded
        )
        _subtract_product(
            count, span, m - start, done, m, block, m, REPLACE, at(S, left), m, threaded
        )


@subroutine
def _finish_strip(L: Pointer, m: int, rows: int, width: int, S: Pointer, W: Pointer) -> None:
    """Finish a strip of S and its mirror image; L and S point at the strip's diagonal block."""
    _invert_corner(L, m, width, W)
    below, beside, T = at(S, width), at(S, min(width, rows - 1) * m), at(W, STRIP * STRIP)
    _times_corner(rows - width, width, below, m, W, False)
    for i in range(rows - width):
        for j in range(STRIP):
            if j < width:
                beside[i * m + j] = below[j * m + i]
    # The diagonal block is (Wᵀ - S₁₂L₂₁)·W.
    _subtract_product(
        width, width, rows - width, beside, m, at(L, width), m, REPLACE, T, STRIP, False
    )
    for j in range(STRIP):
        for i in range(j + 1):
            if j < width:
                total = 0.0
                for c in range(j, STRIP):
                    if c < width:
                        total += (W[i * STRIP + c] + T[c * STRIP + i]) * W[j * STRIP + c]
                S[j * m + i] = S[i * m + j] = total


@subroutine
def add_forms(
    S: Pointer, m: int, k: int, V: Pointer, sums: Pointer, sizes: Pointer, T: Pointer,
    threaded: bool,
) -> None:  # fmt: skip
    """Add vᵀSv and Σ |vᵢ|·√Sᵢᵢ for each column v of the m × k block V.

    It reads S on and below its diagonal blocks. T has room for m × (TILED_COLUMNS + 1).
    """
    roots, T = T, at(T, m)
    for i in range(m):
        roots[i] = np.sqrt(S[i * m + i])
    for left in range(0, k, TILED_COLUMNS):
        count = min(TILED_COLUMNS, k - left)
        for j in range(0, m, TILED_DEPTH):
            rows, width, block = m - j, min(TILED_DEPTH, m - j), at(V, left * m + j)
            corner = at(S, j * m + j)
            _subtract_product(rows, count, width, corner, m, block, m, REPLACE, T, rows, threaded)
            for c in range(count):
                v, product, total, size = at(block, c * m), at(T, c * rows), 0.0, 0.0
                for i in range(rows):
                    total -= (1.0 if i < width else 2.0) * v[i] * product[i]
                for i in range(width):
                    size += abs(v[i]) * roots[j + i]
                sums[left + c] += total
                sizes[left + c] += size

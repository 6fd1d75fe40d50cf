"""Sums that keep a symmetric matrix sparse, and the rows that would not."""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.matrices.diagonal import add_to_diagonal
from sparseggm.linalg.arrays import Indices, Integers, Mask, Values, for_kernels
from sparseggm.linalg.equations.rows import (
    SMALL,
    Rows,
    column_counts,
    dense,
    is_dense,
    lengths,
    sparse,
)
from sparseggm.linalg.fill import require_product
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.recent import recall
from sparseggm.structure.pattern import Pattern

BYTES_PER_ENTRY = 36  # of a sum, over its copies
# The bytes that a row in the border takes for each node, with its workspace.
BORDER_BYTES = 48
# Above this share of nonzeros, a product is quicker through dense BLAS.
DENSE_SHARE = 0.1
# A row of r entries adds r² to J, while the Woodbury identity keeps n numbers for it. Rows shorter
# than this join J all the same, since that has a fixed cost.
SHORTEST_DENSE_ROW = 32


def plus_diagonal(J: Symmetric, nodes: Indices, amounts: Values) -> Symmetric:
    """Return J with `amounts` added to its diagonal at `nodes`, which may repeat."""
    if not len(nodes):
        return J
    data = J.data.copy()
    if add_to_diagonal(J.indptr, J.indices, data, nodes.astype(np.int32), amounts):
        return Symmetric(J.indptr, J.indices, data)
    added = totals(nodes, amounts, J.n)  # J lacks some of these entries, or loses some
    if J.n**2 <= SMALL:
        return Symmetric.from_dense(J.to_dense() + np.diag(added)).canonical()
    return Symmetric.trusted(J.to_scipy() + sp.diags_array(added))


def totals(nodes: Indices, amounts: Values, n: int) -> Values:
    """Return the sum of the amounts at each of n nodes."""
    return np.bincount(nodes, amounts, n).astype(float, copy=False)


def plus_gram(J: Symmetric, G: Rows) -> Symmetric:
    """Return J + GᵀG."""
    if J.n**2 > SMALL or not is_dense(G):
        length = lengths(G)
        what = f"A precision matrix that couples up to {length.max(initial=0):,} nodes in each row"
        pairs = np.square(length, dtype=float).sum()
        if length.sum() <= DENSE_SHARE * len(length) * J.n or pairs < J.n**2:
            G = sparse(G)
            transpose = G.T.tocsr()
            if not memory.fits(BYTES_PER_ENTRY * pairs):
                require_product(transpose, G, BYTES_PER_ENTRY, what)
            # Converting the product sorts it, and sorted matrices add much faster.
            return Symmetric.trusted(J.to_scipy() + (transpose @ G).tocsc())
        memory.require(BYTES_PER_ENTRY * J.n**2, what)
    G = dense(G)
    with threads.safe_blas(J.n):
        return Symmetric.from_dense(J.to_dense() + G.T @ G).canonical()


def combined(A: Symmetric, sign: float, B: Symmetric) -> Symmetric:
    """Return A + sign·B on the union of their patterns, with any zeros that result."""
    if A.pattern.equals(B.pattern):
        return A._replace(data=A.data + sign * B.data)
    key = "union", A.pattern, B.pattern
    union, first, second = recall(key, lambda: _union(A.pattern, B.pattern))
    data = np.zeros(len(union.indices))
    data[second] = sign * B.data
    data[first] += A.data
    return Symmetric(*union, data)


def with_zeros(J: Symmetric, pairs: Pattern) -> Symmetric:
    """Return J with a stored zero wherever only `pairs` has an entry, or J itself if nowhere."""
    union, own, _ = _union(J.pattern, pairs)
    if len(own) == len(union.indices):
        return J
    data = np.zeros(len(union.indices))
    data[own] = J.data
    return Symmetric(*union, data)


def _union(first: Pattern, second: Pattern) -> tuple[Pattern, Integers, Integers]:
    """Return the union, and the places in it of each one's entries."""
    A, B = (
        sp.csr_array((np.full(len(p.indices), bit, np.int8), p.indices, p.indptr), (p.n, p.n))
        for p, bit in ((first, 1), (second, 2))
    )
    both = A + B
    check_size(first.n, both.nnz)
    return pattern_of(both), np.flatnonzero(both.data & 1), np.flatnonzero(both.data & 2)


def pattern_of(A: Symmetric | sp.csr_array | sp.csc_array) -> Pattern:
    return Pattern(for_kernels(A.indptr, np.int32), for_kernels(A.indices, np.int32))


def too_long(G: Rows) -> Mask:
    """Return a mask of the rows that are cheaper through the Woodbury identity than in GᵀG."""
    long = lengths(G) >= max(SHORTEST_DENSE_ROW, G.shape[1] ** 0.5)
    if count := np.count_nonzero(long):
        cells, columns = count * G.shape[1], np.count_nonzero(column_counts(G[long]))
        # Their dense block is better if they all but fill it, or if only it has room.
        if 2 * count >= columns or (columns**2 < cells and not memory.fits(BORDER_BYTES * cells)):
            long[:] = False
    return long

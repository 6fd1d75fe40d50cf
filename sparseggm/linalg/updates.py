"""Sums that keep a symmetric matrix sparse, and the rows that would not."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.matrices.diagonal import add_to_diagonal
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import (
    SMALL,
    Rows,
    column_counts,
    dense,
    is_dense,
    lengths,
    sparse,
)
from sparseggm.linalg.matrix import Symmetric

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
        pairs = np.square(length, dtype=float).sum()
        memory.require(
            36 * min(pairs, float(np.count_nonzero(column_counts(G))) ** 2),
            f"A precision matrix that couples up to {length.max(initial=0):,} nodes in each row",
        )
        if length.sum() <= DENSE_SHARE * len(length) * J.n or pairs < J.n**2:
            G = sparse(G)
            # Converting the product sorts it, and sorted matrices add much faster.
            return Symmetric.trusted(J.to_scipy() + (G.T.tocsr() @ G).tocsc())
    G = dense(G)
    with threads.safe_blas(J.n):
        return Symmetric.from_dense(J.to_dense() + G.T @ G).canonical()


def too_long(G: Rows) -> Any:
    """Return a mask of the rows that are cheaper through the Woodbury identity than in GᵀG."""
    long = lengths(G) >= max(SHORTEST_DENSE_ROW, G.shape[1] ** 0.5)
    if long.any() and 2 * long.sum() >= np.count_nonzero(column_counts(G[long])):
        long[:] = False  # so many rows that their dense block is the smaller
    return long

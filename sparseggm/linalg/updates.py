"""Sums that keep a symmetric matrix sparse, and the rows that are better left out of one."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.kernels.matrices.diagonal import add_to_diagonal
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.basis import Basis
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.rows import (
    SMALL,
    Rows,
    column_counts,
    dense,
    held,
    is_dense,
    lengths,
    product,
    sparse,
)

# Above this share of nonzeros, a product is quicker through dense BLAS.
DENSE_SHARE = 0.1
# A row of r entries adds r² to J, while the inversion lemma keeps n numbers for it. Rows shorter
# than this join J all the same, since the lemma has a fixed cost.
SHORTEST_DENSE_ROW = 32
# Added to J, a row that outweighs a diagonal entry this much rounds the prior away.
OVERWHELMING = 1e5
# Only this few such rows are kept apart, since the lemma solves for each.
MOST_STIFF_ROWS = 64


def plus_diagonal(J: Symmetric, nodes: Indices, amounts: Values) -> Symmetric:
    """Return J with `amounts` added to its diagonal at `nodes`, which may repeat."""
    if not len(nodes):
        return J
    data = J.data.copy()
    if add_to_diagonal(J.indptr, J.indices, data, nodes.astype(np.int32), amounts):
        return Symmetric(J.indptr, J.indices, data)
    added = np.bincount(nodes, amounts, J.n)  # J lacks some of these entries, or loses some
    if J.n**2 <= SMALL:
        return Symmetric.from_dense(J.to_dense() + np.diag(added)).canonical()
    return Symmetric.trusted(J.to_scipy() + sp.diags_array(added))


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
    return Symmetric.from_dense(J.to_dense() + G.T @ G).canonical()


def kept_apart(G: Rows, J: Symmetric, flat: Basis | None) -> Any:
    """Return a mask of the rows, at unit noise, that would ruin J's sparsity or its digits."""
    length, prior = lengths(G), J.diagonal()
    apart = length >= max(SHORTEST_DENSE_ROW, J.n**0.5)
    if apart.any() and 2 * apart.sum() >= np.count_nonzero(column_counts(G[apart])):
        apart[:] = False  # so many rows that their dense block is the smaller
    limit = np.where(prior > 0, np.sqrt(OVERWHELMING * np.abs(prior)), np.inf)
    stiff = np.zeros(len(length), bool)
    if is_dense(G):
        stiff = (np.abs(G) > limit).any(axis=1)
    else:
        swamping = np.flatnonzero(np.abs(G.data) > limit[G.indices])
        stiff[G.indptr.searchsorted(swamping, "right") - 1] = True
    stiff &= length > 1
    if 0 < stiff.sum() <= MOST_STIFF_ROWS and not _replace_the_prior(G[stiff], prior, flat):
        apart |= stiff
    return apart


def _replace_the_prior(G: Rows, prior: Values, flat: Basis | None) -> bool:
    """Say whether stiff rows fix all that is vague beside them, so that its prior is not missed."""
    G = held(G)
    swamped = (G * G).sum(axis=0) > OVERWHELMING * prior.clip(0)
    if swamped.sum() > G.shape[0]:
        return False
    columns = [dense(G[:, swamped])]
    if wide := flat and flat.take(lengths(flat.rows) > 1):
        seen, _ = product(G, wide.rows.T)
        columns.append(dense(seen[:, column_counts(seen) > 0]))
    vague = np.hstack(columns)
    vague /= np.linalg.norm(vague, axis=0)
    if vague.shape[1] > len(vague):
        return False
    return OVERWHELMING * np.linalg.eigvalsh(vague.T @ vague)[0] > 1

"""Sums that keep a symmetric matrix sparse."""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.kernels.matrices.diagonal import add_to_diagonal
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.matrix import Symmetric

# Above this share of nonzeros, a product is quicker through dense BLAS.
DENSE_SHARE = 0.1


def plus_diagonal(J: Symmetric, nodes: Indices, amounts: Values) -> Symmetric:
    """Return J with `amounts` added to its diagonal at `nodes`, which may repeat."""
    if not len(nodes):
        return J
    data = J.data.copy()
    if add_to_diagonal(J.indptr, J.indices, data, nodes.astype(np.int32), amounts):
        return Symmetric(J.indptr, J.indices, data)
    return Symmetric.trusted(J.to_scipy() + sp.diags_array(np.bincount(nodes, amounts, J.n)))


def plus_gram(J: Symmetric, G: sp.csr_array) -> Symmetric:
    """Return J + GᵀG."""
    lengths = np.diff(G.indptr).astype(float)
    touched = int(np.count_nonzero(np.bincount(G.indices)))
    memory.require(
        36 * min(np.square(lengths).sum(), touched**2),
        f"A precision matrix that couples up to {lengths.max(initial=0):,.0f} nodes in each row",
    )
    if G.nnz > DENSE_SHARE * G.shape[0] * J.n and np.square(lengths).sum() >= J.n**2:
        dense = G.toarray()
        return Symmetric.trusted(sp.csr_array(J.to_dense() + dense.T @ dense))
    # Converting the product sorts it, and sorted matrices add much faster.
    return Symmetric.trusted(J.to_scipy() + (G.T.tocsr() @ G).tocsc())

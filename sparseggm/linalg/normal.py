"""Symmetric products for one pattern and many values, as an optimiser or Newton's method needs.

`updates.plus_gram` serves a single product. These find the pattern once, and then only the values.
"""

import numpy as np
import scipy.sparse as sp

from sparseggm.kernels.matrices.product import refill
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values, for_kernels
from sparseggm.linalg.fill import require_product
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.recent import recall
from sparseggm.linalg.updates import BYTES_PER_ENTRY, combined, pattern_of
from sparseggm.structure.pattern import Pattern


class NormalMatrix(Lazy):
    """The matrix of the normal equations. Its pattern is found once, and may hold zeros."""

    def __init__(self, H: sp.csr_array) -> None:
        self.H = H

    def weighted(self, weights: Values) -> Symmetric:
        """Return HᵀWH."""
        if weights.min() == weights.max():
            return Symmetric(*self.pattern, weights[0] * self._unweighted.data)
        return _product(self._transpose, weights, self.H, self.pattern)

    def added_to(self, J: Symmetric, weights: Values) -> Symmetric:
        """Return J + HᵀWH."""
        total = combined(J, 1.0, self.weighted(weights))
        if not total.data.all():  # tidying works in place, and the pattern is shared
            total = Symmetric(total.indptr.copy(), total.indices.copy(), total.data)
        return total.canonical()

    @once
    def _transpose(self) -> sp.csr_array:
        return self.H.T.tocsr()

    @once
    def pattern(self) -> Pattern:
        return product_pattern(self._transpose, self.H, "Coupling the rows' nodes")

    @once
    def _unweighted(self) -> Symmetric:
        return _product(self._transpose, np.ones(self.H.shape[0]), self.H, self.pattern)


def power(K: Symmetric, weights: Values, order: int) -> Symmetric:
    """Return K(WK)^(order−1), on index arrays that it shares with like powers."""
    if order == 1:
        return K._replace(data=K.data.copy())
    J = K if order == 2 else power(K, weights, order - 1)
    pattern = recall(
        ("power", K.pattern, order),
        lambda: product_pattern(J.to_scipy().T, K.to_scipy().T, "This model's J"),
        12 * len(J.data),
    )
    return _product(J, weights, K, pattern)


def product_pattern(A: sp.csr_array, B: sp.csr_array, what: str) -> Pattern:
    """Return the pattern of a symmetric AB, as if nothing cancelled."""
    A, B = (sp.csr_array((np.ones(M.nnz, np.bool_), M.indices, M.indptr), M.shape) for M in (A, B))
    require_product(A, B, BYTES_PER_ENTRY, what)
    product = (A @ B).tocsc()  # which sorts it
    check_size(A.shape[0], product.nnz)
    return pattern_of(product)


def _product(
    A: Symmetric | sp.csr_array, weights: Values, B: Symmetric | sp.csr_array, pattern: Pattern
) -> Symmetric:
    out = *pattern, np.empty(len(pattern.indices))
    left, right = ((*pattern_of(M), for_kernels(M.data)) for M in (A, B))
    workspace = np.empty(pattern.n, np.int32), np.zeros(pattern.n)
    refill(left, for_kernels(weights), right, out, *workspace)
    return Symmetric(*out)

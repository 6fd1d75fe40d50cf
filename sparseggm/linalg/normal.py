"""HᵀWH for one H and many weights, as an optimiser or Newton's method needs it.

`updates.plus_gram` serves a single product. This finds the pattern once, and then only the values.
"""

import numpy as np
import scipy.sparse as sp

from sparseggm import threads
from sparseggm.kernels.matrices.gram import gram_rows
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values, for_kernels
from sparseggm.linalg.equations.rows import lengths, scaled
from sparseggm.linalg.fill import require_product
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.updates import BYTES_PER_ENTRY, combined, pattern_of
from sparseggm.structure.pattern import Pattern


class NormalMatrix(Lazy):
    """The matrix of the normal equations. Its pattern is found once, and may hold zeros."""

    def __init__(self, H: sp.csr_array) -> None:
        self.H = H

    def weighted(self, weights: Values) -> Symmetric:
        """Return HᵀWH."""
        if weights.min() == weights.max():
            return Symmetric(*self.pattern, weights[0] * self._unweighted)
        roots = np.sqrt(weights)
        values = self._product(scaled(self.H, roots), scaled(self._transpose, roots, axis=1))
        return Symmetric(*self.pattern, values)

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
        require_product(self._transpose, self.H, BYTES_PER_ENTRY, "Coupling the rows' nodes")
        return pattern_of((_marks(self._transpose) @ _marks(self.H)).tocsc())  # which sorts it

    @once
    def _unweighted(self) -> Values:
        return self._product(self.H, self._transpose)

    def _product(self, H: sp.csr_array, transpose: sp.csr_array) -> Values:
        n, values = H.shape[1], np.empty(len(self.pattern.indices))
        left, right = ((*pattern_of(A), for_kernels(A.data)) for A in (H, transpose))

        def fill(start: int, stop: int) -> None:
            gram_rows(left, right, (*self.pattern, values), np.zeros(n), start, stop)

        threads.over_ranges(fill, n, work=H.nnz * int(lengths(H).max()))
        return values


def _marks(A: sp.csr_array) -> sp.csr_array:
    return sp.csr_array((np.ones(A.nnz, np.bool_), A.indices, A.indptr), A.shape)

"""HᵀWH for one H and many weights, as an optimiser or Newton's method needs it."""

import numpy as np
import scipy.sparse as sp

from sparseggm import threads
from sparseggm.kernels.matrices.gram import gram_rows
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Integers, Values, for_kernels
from sparseggm.linalg.equations.rows import lengths, scaled
from sparseggm.linalg.fill import require_product
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.recent import recall
from sparseggm.linalg.updates import BYTES_PER_ENTRY
from sparseggm.structure.pattern import Pattern


class NormalMatrix(Lazy):
    """The matrix of the normal equations. Its pattern is found once, and may hold zeros."""

    def __init__(self, H: sp.csr_array) -> None:
        self.H = H

    def weighted(self, weights: Values) -> Symmetric:
        """Return HᵀWH."""
        if weights.min() == weights.max():
            return Symmetric(*self._pattern, weights[0] * self._unweighted)
        roots = np.sqrt(weights)
        values = self._product(scaled(self.H, roots), scaled(self._transpose, roots, axis=1))
        return Symmetric(*self._pattern, values)

    def marks(self) -> Symmetric:
        """Return a 1 for each pair of nodes that a row joins."""
        return Symmetric(*self._pattern, np.broadcast_to(1.0, len(self._pattern.indices)))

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
    def _pattern(self) -> Pattern:
        require_product(self._transpose, self.H, BYTES_PER_ENTRY, "Coupling the rows' nodes")
        return _pattern_of((_marks(self._transpose) @ _marks(self.H)).tocsc())  # which sorts it

    @once
    def _unweighted(self) -> Values:
        return self._product(self.H, self._transpose)

    def _product(self, H: sp.csr_array, transpose: sp.csr_array) -> Values:
        n, values = H.shape[1], np.empty(len(self._pattern.indices))
        left, right = ((*_pattern_of(A), for_kernels(A.data)) for A in (H, transpose))

        def fill(start: int, stop: int) -> None:
            gram_rows(left, right, (*self._pattern, values), np.zeros(n), start, stop)

        threads.over_ranges(fill, n, work=H.nnz * int(lengths(H).max()))
        return values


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


def _union(first: Pattern, second: Pattern) -> tuple[Pattern, Integers, Integers]:
    """Return the union, and the places in it of each one's entries."""
    A, B = (
        sp.csr_array((np.full(len(p.indices), bit, np.int8), p.indices, p.indptr), (p.n, p.n))
        for p, bit in ((first, 1), (second, 2))
    )
    both = A + B
    return _pattern_of(both), np.flatnonzero(both.data & 1), np.flatnonzero(both.data & 2)


def _marks(A: sp.csr_array) -> sp.csr_array:
    return sp.csr_array((np.ones(A.nnz, np.bool_), A.indices, A.indptr), A.shape)


def _pattern_of(A: sp.csr_array | sp.csc_array) -> Pattern:
    return Pattern(for_kernels(A.indptr, np.int32), for_kernels(A.indices, np.int32))

"""A factor's queries, asked of a larger vector that depends linearly on its unknowns."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Values


class MappedFactor:
    """The covariance ZΣZᵀ of x = Zu, where `inner` holds Σ. Z's rows at `free` are the identity."""

    def __init__(self, inner: Any, Z: sp.csr_array, free: Indices) -> None:
        self._inner, self._Z, self._free = inner, Z, free

    def logdet(self) -> float:
        return self._inner.logdet()

    def solve(self, b: Values) -> Values:
        return self._Z @ self._inner.solve(self._Z.T @ b)

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        return (self._Z @ self._inner.sample(size, rng).T).T

    def inverse_diagonal(self) -> Values:
        variance = np.zeros(self._Z.shape[0])
        variance[self._free] = self._inner.inverse_diagonal()
        others = np.diff(self._Z.indptr) > 0
        others[self._free] = False
        if others.any():
            variance[others] = self._inner.quadratic_forms(self._Z[others].sorted_indices())
        return variance

    def quadratic_forms(self, A: Any) -> Values:
        return self._inner.quadratic_forms((sp.csr_array(A) @ self._Z).sorted_indices())

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        left, right = self._Z[rows], self._Z[columns]
        i, j = (np.unique(side.indices).astype(np.int32) for side in (left, right))
        return left[:, i] @ self._inner.inverse_block(i, j) @ right[:, j].T

"""The Cholesky factor of a bare matrix, as its users see it."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sparseggm import memory, threads
from sparseggm.linalg.analysis import Analysis, Backend, analyse
from sparseggm.linalg.arrays import Indices, Sparse, Values, for_kernels, real_array
from sparseggm.linalg.matrix import Label, Symmetric, check_size, checked
from sparseggm.linalg.solvers.cholesky import Cholesky


class Factor:
    """The sparse Cholesky factor of a positive definite matrix J; see `cholesky`."""

    def __init__(
        self, matrix: Symmetric, analysis: Analysis, backend: Backend = "native", label: Label = int
    ) -> None:
        self._solver = Cholesky(matrix, analysis, backend, label)
        self._solver.weakest.check(label)
        self._L = self._solver.L

    def __reduce__(self) -> tuple[type[Factor], tuple[Symmetric, Analysis, Backend]]:
        return Factor, (self._solver.J, self._solver.analysis, self._solver.backend)

    def __repr__(self) -> str:
        return f"<Cholesky factor of a {self._L.n:,} × {self._L.n:,} matrix>"

    def refactor(self, J: ArrayLike | Sparse) -> Factor:
        """Return the factor of new values, reusing the ordering if the pattern is the same."""
        matrix, analysis = checked(J), self._solver.analysis
        if matrix.n != self._L.n:
            raise ValueError(f"J has {matrix.n} rows, but the factor has {self._L.n}.")
        if not analysis.describes(matrix.pattern):
            analysis = analyse(matrix.pattern, analysis.request)
        return Factor(matrix, analysis, self._solver.backend)

    def solve(self, b: ArrayLike | Sparse) -> Values:
        """Return J⁻¹b, for b of shape (n,) or (n, k)."""
        n = self._L.n
        memory.require(16 * math.prod(getattr(b, "shape", ())), "The solution")
        B = real_array(b.toarray() if isinstance(b, sp.sparray | sp.spmatrix) else b, "b")
        if B.ndim not in (1, 2) or len(B) != n:
            raise ValueError(f"b must have shape ({n},) or ({n}, k), not {B.shape}.")
        if not all(threads.over_ranges(lambda i, j: np.isfinite(B[i:j]).all(), n, work=B.size)):
            raise ValueError(
                f"b must be finite, but row {np.argwhere(~np.isfinite(B))[0, 0]} is not."
            )
        return self._L.solve(B)

    def logdet(self) -> float:
        """Return log det J."""
        return self._solver.logdet()

    def inverse_diagonal(self) -> Values:
        """Return the diagonal of J⁻¹, at about twice the cost of the factorisation."""
        return self._solver.inverse_diagonal()

    def selected_inverse(self) -> sp.csc_array:
        """Return J⁻¹ where L + Lᵀ is stored, which includes J's pattern.

        The entries that the result does not store were not computed; they are not zero.
        """
        return _mirrored(self._L.to_scipy(inverse=True), self._L.numbering())

    def triangle(self) -> tuple[Indices, sp.csc_array]:
        """Return `order` and L, with L·Lᵀ = J[order][:, order]."""
        L = self._L.to_scipy()
        L.eliminate_zeros()
        return self._L.numbering(), L


def _mirrored(lower: sp.csc_array, order: Indices) -> sp.csc_array:
    """Return the symmetric matrix with this lower triangle, its row k renumbered as order[k]."""
    from sparseggm.kernels.cholesky.conversions import mirror_columns

    n, entries = len(order), 2 * lower.nnz - len(order)
    check_size(n, entries)
    indptr, indices, data = (
        np.zeros(n + 2, np.int32),
        np.empty(entries, np.int32),
        np.empty(entries),
    )
    columns = for_kernels(lower.indptr, np.int32), for_kernels(lower.indices, np.int32), lower.data
    mirror_columns(*columns, order, (indptr, indices, data))
    return sp.csc_array((data, indices, indptr[:-1]), shape=lower.shape)

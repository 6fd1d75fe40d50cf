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
    """The sparse Cholesky factor of a positive definite matrix J, as `cholesky` returns it.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.linalg.cholesky([[2, -1], [-1, 2]])
    <Cholesky factor of a 2 × 2 matrix>
    """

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
        """Return the factor of new values, reusing the ordering if the pattern is the same.

        Parameters
        ----------
        J : sparse matrix or array_like
            A symmetric positive definite matrix of the same size.

        Returns
        -------
        Factor
            A new factor, on the same backend. This one is unchanged.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite, or singular to working precision.

        Examples
        --------
        >>> import sparseggm as sg
        >>> factor = sg.linalg.cholesky([[2, -1], [-1, 2]])
        >>> factor.refactor([[4, -2], [-2, 4]]).solve([6, 0]).round(12)
        array([2., 1.])
        """
        matrix, analysis = checked(J), self._solver.analysis
        if matrix.n != self._L.n:
            raise ValueError(f"J has {matrix.n} rows, but the factor has {self._L.n}.")
        if not analysis.describes(matrix.pattern):
            analysis = analyse(matrix.pattern, analysis.request)
        return Factor(matrix, analysis, self._solver.backend)

    def solve(self, b: ArrayLike | Sparse) -> Values:
        """Return J⁻¹b.

        Parameters
        ----------
        b : array_like or sparse matrix
            Finite values, of shape (n,) or (n, k).

        Returns
        -------
        numpy.ndarray
            A dense array of b's shape.

        Examples
        --------
        >>> import sparseggm as sg
        >>> factor = sg.linalg.cholesky([[2, -1], [-1, 2]])
        >>> factor.solve([3, 0]).round(12)
        array([2., 1.])
        """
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
        """Return log det J.

        Returns
        -------
        float
            The natural logarithm.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.linalg.cholesky([[2, -1], [-1, 2]]).logdet(), 6)  # log 3
        1.098612
        """
        return self._solver.logdet()

    def inverse_diagonal(self) -> Values:
        """Return the diagonal of J⁻¹, at about twice the cost of the factorisation.

        Returns
        -------
        numpy.ndarray
            An entry for each row of J.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.linalg.cholesky([[2, -1], [-1, 2]]).inverse_diagonal().round(3)
        array([0.667, 0.667])
        """
        return self._solver.inverse_diagonal()

    def selected_inverse(self) -> sp.csc_array:
        """Return J⁻¹ where L + Lᵀ is stored, which includes J's pattern.

        Returns
        -------
        scipy.sparse.csc_array
            Both triangles. The entries that it does not store were not computed; they are not zero.

        References
        ----------
        .. [1] K. Takahashi, J. Fagan and M.-S. Chen, "Formation of a sparse bus impedance matrix
           and its application to short circuit study", 8th PICA Conference, 1973.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.linalg.cholesky([[2, -1], [-1, 2]]).selected_inverse().toarray().round(3)
        array([[0.667, 0.333],
               [0.333, 0.667]])
        """
        return _mirrored(self._L.to_scipy(inverse=True), self._L.numbering())

    def triangle(self) -> tuple[Indices, sp.csc_array]:
        """Return `order` and L, with L·Lᵀ = J[order][:, order].

        Returns
        -------
        order : numpy.ndarray
            J's rows, in their order of elimination.
        L : scipy.sparse.csc_array
            The lower triangular factor.

        Examples
        --------
        >>> import sparseggm as sg
        >>> order, L = sg.linalg.cholesky([[4, 2], [2, 10]], ordering="natural").triangle()
        >>> L.toarray()
        array([[2., 0.],
               [1., 3.]])
        """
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

"""The Cholesky factor as its users see it: in their numbering, whichever way it is stored."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.linalg.analysis import Analysis, analyse
from sparseggm.linalg.arrays import Indices, Values, for_kernels, real_array
from sparseggm.linalg.covariance import Covariances
from sparseggm.linalg.definiteness import Probe, check_not_singular, naming_pivots
from sparseggm.linalg.engine.choice import decompose
from sparseggm.linalg.matrix import Label, Symmetric, check_size, checked

DRAWS_PER_STREAM = 2**20  # fixed, so that a seed gives the same noise on any number of threads


class Factor:
    """The sparse Cholesky factor of a positive definite matrix J; see `cholesky`."""

    def __init__(
        self,
        matrix: Symmetric,
        analysis: Analysis,
        backend: Any = "native",
        label: Label = int,
        probe: Probe | None = None,
    ) -> None:
        self._matrix, self._analysis, self._backend = matrix, analysis, backend
        with naming_pivots(matrix, label):
            self._L = decompose(matrix, analysis, backend)
        check_not_singular(matrix, self._L, label, probe)
        self._covariances = Covariances(matrix, analysis, backend, self._L)

    def __reduce__(self) -> tuple[Any, ...]:
        return Factor, (self._matrix, self._analysis, self._backend)

    def __repr__(self) -> str:
        return f"<Cholesky factor of a {self._L.n:,} × {self._L.n:,} matrix>"

    def refactor(self, J: Any) -> "Factor":
        """Return the factor of new values, reusing the ordering if the pattern is the same."""
        matrix, analysis = checked(J), self._analysis
        if matrix.n != self._L.n:
            raise ValueError(f"J has {matrix.n} rows, but the factor has {self._L.n}.")
        if not analysis.describes(matrix.pattern):
            analysis = analyse(matrix.pattern, analysis.request)
        return Factor(matrix, analysis, self._backend)

    def solve(self, b: Any) -> Values:
        """Return J⁻¹b, for b of shape (n,) or (n, k)."""
        n = self._L.n
        memory.require(16 * math.prod(getattr(b, "shape", ())), "The solution")
        b = real_array(b.toarray() if sp.issparse(b) else b, "b")
        if b.ndim not in (1, 2) or len(b) != n:
            raise ValueError(f"b must have shape ({n},) or ({n}, k), not {b.shape}.")
        if not all(threads.over_ranges(lambda i, j: np.isfinite(b[i:j]).all(), n, work=b.size)):
            raise ValueError(
                f"b must be finite, but row {np.argwhere(~np.isfinite(b))[0, 0]} is not."
            )
        return self._L.solve(b)

    def logdet(self) -> float:
        """Return log det J."""
        return self._L.logdet()

    def inverse_diagonal(self) -> Values:
        """Return the diagonal of J⁻¹, at about twice the cost of the factorisation."""
        return self._L.unpermuted(self._L.variances())

    def selected_inverse(self) -> sp.csc_array:
        """Return J⁻¹ where L + Lᵀ is stored, which includes J's pattern.

        The entries that the result does not store were not computed; they are not zero.
        """
        return _mirrored(self._L.to_scipy(inverse=True), self._L.numbering())

    def inverse_on_pattern(self) -> sp.csc_array:
        """Return J⁻¹ on J's own pattern."""
        return self._matrix._replace(data=self._L.covariances(self._matrix)).to_scipy().copy()

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        """Return J⁻¹[rows][:, columns]."""
        return self._covariances.block(rows, columns)

    def quadratic_forms(self, A: Any) -> Values:
        """Return the diagonal of A·J⁻¹·Aᵀ."""
        if A.shape[1:] != (self._L.n,):
            raise ValueError(f"A must have shape (k, {self._L.n}), not {A.shape}.")
        return self._covariances.forms(A)

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` rows drawn from N(0, J⁻¹)."""
        memory.require(16.0 * size * self._L.n, f"Drawing {size:,} samples")
        x = np.empty((self._L.n, size))
        _fill_normal(x.ravel(), rng)
        self._L.backward(x)
        return self._L.unpermuted(x).T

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


def _fill_normal(out: Values, rng: np.random.Generator) -> None:
    def fill(start: int, seed: Any) -> None:
        stream = np.random.Generator(np.random.SFC64(seed))
        stream.standard_normal(out=out[start : start + DRAWS_PER_STREAM])

    starts = range(0, len(out), DRAWS_PER_STREAM)
    if len(starts) > 1:
        threads.each(fill, starts, rng.integers(2**63, size=(len(starts), 2)))
    else:
        rng.standard_normal(out=out)

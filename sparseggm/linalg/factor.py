"""The Cholesky factor as its users see it: in their numbering, whichever way it is stored."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.linalg import covariance
from sparseggm.linalg.analysis import Analysis, analyse
from sparseggm.linalg.arrays import Indices, Values, real_array
from sparseggm.linalg.definiteness import check_not_singular, naming_pivots
from sparseggm.linalg.engine.simplicial import SimplicialTriangle
from sparseggm.linalg.engine.triangle import Triangle
from sparseggm.linalg.matrix import Label, Symmetric, checked

SHORT_ROW = 32  # a row with more entries has too many pairs to add to the pattern
# Costs are counted in entries of L that a solve visits, each of which takes about a flop's time.
SHORTEST_PATH = 100_000  # a solve's bookkeeping
ANALYSIS_PER_ENTRY = 700  # ordering and planning, per entry of J
INVERSE_SHARE = 1 / 4  # of the cost of starting afresh, when the factor is there already
LONG_BAND, SOLVES_PER_DISSECTION = 20_000, 64  # when dissecting a band repays its cost
DRAWS_PER_STREAM = 2**20  # fixed, so that a seed gives the same noise on any number of threads


class Factor:
    """The sparse Cholesky factor of a positive definite matrix J; see `cholesky`."""

    def __init__(
        self, matrix: Symmetric, analysis: Analysis, backend: Any = "native", label: Label = int
    ) -> None:
        self._matrix, self._analysis, self._backend = matrix, analysis, backend
        with naming_pivots(matrix, label):
            self._L = decompose(matrix, analysis, backend)
        check_not_singular(matrix, self._L, label)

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
        return covariance.mirrored(self._L.to_scipy(inverse=True), self._L.numbering())

    def inverse_on_pattern(self) -> sp.csc_array:
        """Return J⁻¹ on J's own pattern."""
        return self._matrix._replace(data=self._L.covariances(self._matrix)).to_scipy().copy()

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        """Return J⁻¹[rows][:, columns], by solves along the tree's paths from those nodes."""
        return covariance.block(self._for_paths(min(len(rows), len(columns))), rows, columns)

    def quadratic_forms(self, A: Any) -> Values:
        """Return the diagonal of A·J⁻¹·Aᵀ."""
        if not sp.issparse(A) and 2 * np.count_nonzero(A) > A.size:
            return covariance.forms_of_dense(self._L, A)
        A = sp.csr_array(A, dtype=np.float64)
        forms = np.full(A.shape[0], np.nan)
        short = np.diff(A.indptr) <= SHORT_ROW
        if short.sum() > covariance.BATCH:
            forms[short] = self._forms_by_pairs(A if short.all() else A[short])
        if (left := np.isnan(forms)).any():
            forms[left] = covariance.forms_by_solves(self._for_paths(left.sum()), A[left])
        return forms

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

    def _forms_by_pairs(self, A: sp.csr_array) -> Values | float:
        """Read the forms off a selected inverse, or return NaN where solves would be cheaper."""
        own = self._analysis
        if own.band:  # once dissected, a band has short paths
            solves, afresh = 0, 0
        else:
            solves = A.shape[0] * max(own.tree.longest_path(), SHORTEST_PATH)
            afresh = own.flops + ANALYSIS_PER_ENTRY * len(self._matrix.data)
        if solves < INVERSE_SHARE * afresh:
            return np.nan
        padded = covariance.with_pairs(self._matrix, A)
        if padded is self._matrix:
            return covariance.forms_by_pairs(self._L, padded, A)
        if solves < afresh:
            return np.nan
        analysis = analyse(padded.pattern)  # a new one: new edges cross the old separators
        if not analysis.band and (own.band or solves < analysis.flops or not memory.fits(analysis.bytes)):
            return np.nan
        with naming_pivots(padded, int):
            return covariance.forms_by_pairs(decompose(padded, analysis, self._backend), padded, A)

    def _for_paths(self, count: int) -> Triangle:
        """Return a triangle for this many solves from few nodes. A long band's paths are long."""
        long = self._analysis.band and self._L.n > LONG_BAND
        return self._dissected if long and count > SOLVES_PER_DISSECTION else self._L

    @cached_property
    def _dissected(self) -> Triangle:
        from sparseggm.structure.orderings.dissection import dissect

        pattern = self._matrix.pattern
        return decompose(self._matrix, Analysis(pattern, dissect(pattern).order), self._backend)


def decompose(matrix: Symmetric, analysis: Analysis, backend: Any) -> Triangle:
    if (backend == "native" or matrix.n == 0) and analysis.is_simplicial:
        return SimplicialTriangle.factorise(matrix, analysis)
    # Imported here, because small models and chains never need these kernels.
    from sparseggm.linalg.engine.frontal import FrontalTriangle
    from sparseggm.linalg.engine.sweeps import Threads

    runner = Threads() if isinstance(backend, str) else backend
    plan = analysis.plan(runner.workers())
    if backend == "cholmod":
        from sparseggm.linalg.engine.cholmod import cholmod_panels

        return FrontalTriangle(plan, runner, cholmod_panels(matrix, plan))
    return FrontalTriangle.factorise(matrix, plan, runner)


def _fill_normal(out: Values, rng: np.random.Generator) -> None:
    def fill(start: int, seed: Any) -> None:
        stream = np.random.Generator(np.random.SFC64(seed))
        stream.standard_normal(out=out[start : start + DRAWS_PER_STREAM])

    starts = range(0, len(out), DRAWS_PER_STREAM)
    if len(starts) > 1:
        threads.each(fill, starts, rng.integers(2**63, size=(len(starts), 2)))
    else:
        rng.standard_normal(out=out)

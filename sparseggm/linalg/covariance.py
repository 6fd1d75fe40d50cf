"""Entries of J⁻¹ that may lie off the factor's pattern."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.matrices.rows import sum_pairs
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.analysis import NARROW, Analysis, Backend, analyse
from sparseggm.linalg.arrays import Indices, Sparse, Values
from sparseggm.linalg.engine.choice import decompose
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor, gather
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.normal import product_pattern
from sparseggm.linalg.updates import with_zeros
from sparseggm.tolerances import LEAST_SHARE

if TYPE_CHECKING:
    from sparseggm.linalg.engine.multifrontal import MultifrontalFactor

BATCH = 128  # right-hand sides at once: enough for BLAS's full speed...
BATCH_ENTRIES = 2**25  # ...unless they would take more than 256 MB
SHORT_ROW = 32  # a row with more entries has too many pairs to add to the pattern
SMALL = 10_000  # a dense A with this many entries is not worth searching for zeros
REPEATS = 2  # rows with this many times J's entries repeat their pairs, which padding takes once
LONG_BAND, SOLVES_PER_DISSECTION = 20_000, 64  # when dissecting a band repays its cost

# Costs in flops, which is also what a solve spends on an entry of a front.
COLUMN_ENTRY = 8  # an entry of a factor without fronts
SHORTEST_PATH = 100_000  # a solve's bookkeeping
ANALYSIS_PER_ENTRY = 700  # ordering and planning, per entry of J
INVERSE_SHARE = 1 / 4  # the selected inverse's share of the cost of starting afresh


class Covariances(Lazy):
    """The cheapest way to each kind of answer, from J and its factor L.

    Solves with L need almost no memory, so they answer wherever a quicker way would not fit.
    """

    def __init__(
        self, matrix: Symmetric, analysis: Analysis, backend: Backend, L: CholeskyFactor
    ) -> None:
        self._matrix, self._analysis, self._backend, self._L = matrix, analysis, backend, L

    def block(self, rows: Indices, columns: Indices) -> Values:
        """Return J⁻¹[rows][:, columns], by solves along the tree's paths from those nodes."""
        if len(rows) < len(columns):
            return self.block(columns, rows).T
        square = len(rows) == len(columns) and not np.count_nonzero(rows != columns)
        memory.require((16.0 if square else 8.0) * len(rows) * len(columns), "This covariance")
        L = self._for_paths(len(columns))
        paths, places = L.restrict(L.positions(np.concatenate([columns, rows])))
        out = np.empty((len(rows), len(columns)))
        for batch in _batches(len(columns), paths.n):
            x = np.zeros((paths.n, batch.stop - batch.start))
            x[places[batch], np.arange(x.shape[1])] = 1.0
            paths.forward(x)
            paths.backward(x)
            out[:, batch] = x[places[len(columns) :]]
        return (out + out.T) / 2 if square else out

    def forms(self, A: Values | Sparse) -> Values:
        """Return the diagonal of A·J⁻¹·Aᵀ."""
        if not sp.issparse(A) and (A.size <= SMALL or 2 * np.count_nonzero(A) > A.size):
            return _forms_by_whole_solves(self._L, np.asarray(A, np.float64))
        A = sp.csr_array(A, dtype=np.float64)
        forms = np.full(A.shape[0], np.nan)
        short = np.diff(A.indptr) <= SHORT_ROW
        if short.sum() > BATCH:
            forms[short] = self._forms_from_inverse(A if short.all() else A[short])
        if (left := np.isnan(forms)).any():
            forms[left] = _forms_by_paths(self._for_paths(left.sum()), A[left])
        return forms

    def _forms_from_inverse(self, A: sp.csr_array) -> Values | float:
        """Read the forms off a selected inverse, or return NaN where solves would be cheaper."""
        own, solves, afresh = self._analysis, 0, 0
        if not own.band:
            path = own.tree.longest_path() * (COLUMN_ENTRY if own.is_simplicial else 1)
            solves = A.shape[0] * max(path, SHORTEST_PATH)
            afresh = own.flops + ANALYSIS_PER_ENTRY * len(self._matrix.data)
        if solves < INVERSE_SHARE * afresh:
            return np.nan
        ways = [partial(self._by_carrying, A), partial(self._by_padding, A, solves, afresh)]
        for way in reversed(ways) if A.nnz > REPEATS * len(self._matrix.data) else ways:
            with suppress(MemoryError):
                if (forms := way()) is not None:
                    return forms
        return np.nan

    def _by_carrying(self, A: sp.csr_array) -> Values | None:
        """Carry each row up the tree of fronts, if L has one."""
        if self._analysis.is_simplicial:
            return None
        from sparseggm.linalg.engine.forms import carried_forms

        return _unless_cancelled(*carried_forms(cast("MultifrontalFactor", self._L), A))

    def _by_padding(self, A: sp.csr_array, solves: int, afresh: int) -> Values | None:
        """Store a zero in J for each pair of nodes that a row joins, unless solves cost less."""
        own = self._analysis
        if own.band and np.diff(A.indptr).max() > 1 + max(NARROW, own.band.width):
            return None  # such a row's pairs fit no narrow band
        padded = with_zeros(
            self._matrix, product_pattern(A.T.tocsr(), A, "Pairing the rows' nodes")
        )
        if padded is self._matrix:
            return forms_by_pairs(padded._replace(data=self._L.covariances(padded)), A)
        if solves < afresh:
            return None
        new = analyse(padded.pattern)  # new edges cross the old separators
        # A band that stays one is cheap. Any other has short paths once it is dissected.
        if not new.band and (own.band or solves < new.flops):
            return None
        L = decompose(padded, new, self._backend)
        return forms_by_pairs(padded._replace(data=L.covariances(padded)), A)

    def _for_paths(self, count: int) -> CholeskyFactor:
        """Return a factor for this many solves from few nodes. A long band's paths are long."""
        long = self._analysis.band and self._L.n > LONG_BAND
        if long and count > SOLVES_PER_DISSECTION:
            with suppress(MemoryError):
                return self._dissected
        return self._L

    @once
    def _dissected(self) -> CholeskyFactor:
        from sparseggm.structure.orderings.dissection import dissect

        pattern = self._matrix.pattern
        return decompose(self._matrix, Analysis(pattern, dissect(pattern).order), self._backend)


def forms_by_pairs(inverse: Symmetric, A: sp.csr_array) -> Values:
    """Return aᵀJ⁻¹a for each row a of A, whose pairs are stored, or NaN where the sum cancels."""
    sums, sizes = np.empty((2, A.shape[0]))
    rows = np.array(A.indptr, np.int32), np.array(A.indices, np.int32), np.array(A.data)
    threads.over_ranges(sum_pairs, len(sums), *inverse, rows, sums, sizes, work=4 * A.nnz)
    return _unless_cancelled(sums, sizes)


def _unless_cancelled(sums: Values, sizes: Values) -> Values:
    return np.where(sums >= LEAST_SHARE * sizes, sums, np.nan)


def _forms_by_paths(L: CholeskyFactor, A: sp.csr_array) -> Values:
    """Return ‖L⁻¹a‖² for each row a of A."""
    A = sp.csr_array((A.data, L.positions(A.indices), A.indptr), shape=A.shape)
    # Rows that start near one another share their paths.
    used = np.flatnonzero(np.diff(A.indptr))
    sequence = used[np.argsort(A.indices[A.indptr[used]])]
    out = np.zeros(A.shape[0])
    for start in range(0, len(sequence), BATCH):
        rows = sequence[start : start + BATCH]
        group = A[rows]
        paths, places = L.restrict(group.indices)
        group = sp.csr_array((group.data, places, group.indptr), shape=(len(rows), paths.n))
        for batch in _batches(len(rows), paths.n):
            x = group[batch].T.toarray(order="C")
            paths.forward(x)
            out[rows[batch]] = np.einsum("ij,ij->j", x, x)
    return out


def _forms_by_whole_solves(L: CholeskyFactor, A: Values) -> Values:
    """Return ‖L⁻¹a‖² for each row a of a dense A."""
    out = np.empty(len(A))
    for batch in _batches(len(A), L.n):
        x = gather(A[batch].T, L.order)
        L.forward(x)
        out[batch] = np.einsum("ij,ij->j", x, x)
    return out


def _batches(count: int, rows: int) -> list[slice]:
    size = min(BATCH, max(BATCH_ENTRIES // max(rows, 1), 1))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

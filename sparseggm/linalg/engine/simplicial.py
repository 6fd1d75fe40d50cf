"""The factor of a chain, a band, a forest or any graph with little fill: columns, and no fronts.

J⁻¹ on L's pattern comes from the recurrence of Takahashi, Fagan and Chen (1973).
"""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.cholesky import simplicial as kernels
from sparseggm.kernels.cholesky.simplicial import Columns
from sparseggm.lazy import cached_property
from sparseggm.linalg.analysis import Analysis
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor, PivotError, columns_of
from sparseggm.linalg.matrix import Symmetric
from sparseggm.structure.pattern import entries_of, starts_of

_NO_INDICES: Indices = np.empty(0, np.int32)
_NO_LISTS = np.empty(0, np.int64), _NO_INDICES


class SimplicialFactor(CholeskyFactor):
    def __init__(
        self, L: Columns, order: Indices | None = None, position: Indices | None = None
    ) -> None:
        self.L, self.n, self.order, self.position = L, len(L.scale), order, position

    @classmethod
    def factorise(cls, matrix: Symmetric, analysis: Analysis) -> "SimplicialFactor":
        n, band = matrix.n, analysis.band
        memory.require(analysis.bytes / 2, "The Cholesky factor")
        if band:
            L = Columns(band.width, *_NO_LISTS, np.empty(n), np.zeros(n * band.width))
            order, position = band.order, band.position
        else:
            order, (position, starts, rows) = analysis.tree.order, analysis.fill
            L = Columns(0, starts, rows, np.empty(n), np.zeros(len(rows)))
        numbering = (_NO_INDICES, _NO_INDICES) if order is None else (order, position)
        threads.over_ranges(kernels.load, n, *matrix, *numbering, L, work=len(matrix.data))
        if (failed := kernels.factor(L)) >= 0:
            raise PivotError(failed if order is None else order[failed])
        return cls(L, order, position)

    def forward(self, x: Values) -> None:
        kernels.forward(self.L, x.ravel(), columns_of(x))

    def backward(self, x: Values) -> None:
        kernels.backward(self.L, x.ravel(), columns_of(x))

    def restrict(self, positions: Indices) -> tuple[CholeskyFactor, Indices]:
        width, starts, rows, scale, unit = self.L
        if not len(starts):
            first = positions.min(initial=self.n)
            tail = Columns(width, starts, rows, scale[first:], unit[first * width :])
            return SimplicialFactor(tail), positions - first
        marked = np.zeros(self.n, np.bool_)
        kernels.mark_paths(starts, rows, np.array(positions, np.int32), marked)
        kept = marked.nonzero()[0]
        ends, entries = entries_of(starts, kept)
        rank = np.empty(self.n, np.int32)
        rank[kept] = np.arange(len(kept))
        paths = Columns(0, ends, rank[rows[entries]], scale[kept], unit[entries])
        return SimplicialFactor(paths), rank[positions]

    def logdet(self) -> float:
        scale = self.L.scale
        return -2 * float(sum(threads.over_ranges(lambda a, b: np.log(scale[a:b]).sum(), self.n)))

    def variances(self) -> Values:
        # The check for singularity may have left them here; the first caller takes them.
        variances = self.__dict__.pop("_checked_variances", None)
        return self._inverse().scale if variances is None else variances

    @cached_property
    def _checked_variances(self) -> Values:
        return self._inverse().scale

    def scaled_trace(self, diagonal: Values) -> float:
        return float(np.einsum("i,i", diagonal, self._checked_variances))

    def covariances(self, matrix: Symmetric) -> Values:
        values = np.empty(len(matrix.data))
        position = _NO_INDICES if self.position is None else self.position
        args = *matrix.pattern, values, position, self._inverse()
        threads.over_ranges(kernels.read, self.n, *args, work=len(values))
        return values

    def to_scipy(self, inverse: bool = False) -> sp.csc_array:
        n, (width, starts, rows, diagonal, below) = self.n, self._inverse() if inverse else self.L
        memory.require(40 * (n + len(below)), "Exporting the factor")
        if not len(starts):
            rows = np.add.outer(np.arange(1, n + 1), np.arange(width))
            inside = rows < n  # the last columns are shorter
            starts = starts_of(inside.sum(axis=1))
            rows, below = rows[inside], below[inside.ravel()]
        if not inverse:
            diagonal, below = 1 / diagonal, below / diagonal.repeat(np.diff(starts))
        data = np.insert(below, starts[:-1], diagonal)
        indices = np.insert(rows, starts[:-1], np.arange(n))
        return sp.csc_array((data, indices, starts + np.arange(n + 1)), shape=(n, n))

    def _inverse(self) -> Columns:
        """Return J⁻¹ on L's pattern, with its diagonal as `scale`."""
        memory.require(8 * (self.n + len(self.L.unit)), "Computing the variances")
        variances, below = np.empty(self.n), np.empty(len(self.L.unit))
        kernels.invert(self.L, variances, below)
        return Columns(*self.L[:3], variances, below)

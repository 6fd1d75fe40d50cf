"""The factor of a chain, a band or a forest: linear time, and no fronts."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.cholesky import band as kernels
from sparseggm.kernels.cholesky.band import Band
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.engine.triangle import PivotError, Triangle, columns_of
from sparseggm.linalg.matrix import Symmetric

_NONE: Indices = np.empty(0, np.int32)


class BandedTriangle(Triangle):
    def __init__(self, band: Band, order: Indices | None = None) -> None:
        self.band, self.n, self.order = band, len(band.scale), order
        if order is not None:
            self.position = np.empty_like(order)
            self.position[order] = np.arange(self.n, dtype=np.int32)

    @classmethod
    def factorise(
        cls, matrix: Symmetric, width: int, order: Indices | None, parent: Indices = _NONE
    ) -> "BandedTriangle":
        """Factorise a band of this width, or a forest along the tree that `parent` gives."""
        n = matrix.n
        memory.require(8 * n * (width + 1), "The Cholesky factor")
        self = cls(Band(width, parent, np.empty(n), np.zeros(n * width)), order)
        numbering = (_NONE, _NONE) if order is None else (order, self.position)
        threads.over_ranges(kernels.load_band, n, *matrix, *numbering, self.band)
        if (failed := kernels.factor_band(self.band)) >= 0:
            raise PivotError(failed if order is None else order[failed])
        return self

    def forward(self, x: Values) -> None:
        kernels.forward_band(self.band, x.ravel(), columns_of(x))

    def backward(self, x: Values) -> None:
        kernels.backward_band(self.band, x.ravel(), columns_of(x))

    def restrict(self, positions: Indices) -> tuple[Triangle, Indices]:
        width, parent, scale, unit = self.band
        if not len(parent):
            first = positions.min(initial=self.n)
            tail = Band(width, parent, scale[first:], unit[first * width :])
            return BandedTriangle(tail), positions - first
        from sparseggm.kernels.cholesky.fronts import mark_ancestors

        kept = np.zeros(self.n, np.bool_)
        kept[positions] = True
        mark_ancestors(parent, kept)
        rank = np.append(kept.cumsum(dtype=np.int32), np.int32(0)) - 1  # the spare maps -1 to -1
        return BandedTriangle(Band(1, rank[parent[kept]], scale[kept], unit[kept])), rank[positions]

    def logdet(self) -> float:
        scale = self.band.scale
        return -2 * float(sum(threads.over_ranges(lambda a, b: np.log(scale[a:b]).sum(), self.n)))

    def variances(self) -> Values:
        # The check for singularity may have left them here; the first caller takes them.
        variances = self.__dict__.pop("_checked_variances", None)
        return self._inverse()[0] if variances is None else variances

    @cached_property
    def _checked_variances(self) -> Values:
        return self._inverse()[0]

    def scaled_trace(self, diagonal: Values) -> float:
        return float(np.einsum("i,i", diagonal, self._checked_variances))

    def covariances(self, matrix: Symmetric) -> Values:
        variances, below = self._inverse()
        i, j = self.positions(matrix.entry_rows()), self.positions(matrix.indices)
        column, distance = np.minimum(i, j).astype(np.int64), np.abs(i - j)
        if len(self.band.parent):
            distance = np.sign(distance)
        return np.column_stack([variances, self._as_rows(below)])[column, distance]

    def to_scipy(self, inverse: bool = False) -> sp.csc_array:
        n, (width, parent, scale, unit) = self.n, self.band
        if inverse:
            diagonal, below = self._inverse()
        else:
            diagonal, below = 1 / scale, self._as_rows(unit) / scale[:, None]
        columns = np.arange(n)
        first = parent if len(parent) else columns + 1
        rows = np.column_stack([columns, first[:, None] + np.arange(width)])
        stored = (rows >= 0) & (rows < n)
        values = np.column_stack([diagonal, self._as_rows(below)])[stored]
        indptr = np.append(0, stored.sum(axis=1).cumsum())
        return sp.csc_array((values, rows[stored], indptr), shape=(n, n))

    def _inverse(self) -> tuple[Values, Values]:
        memory.require(8 * self.n * (self.band.width + 1), "Computing the variances")
        variances, below = np.empty(self.n), np.empty_like(self.band.unit)
        kernels.invert_band(self.band, variances, below)
        return variances, below

    def _as_rows(self, flat: Values) -> Values:
        return flat.reshape(self.n, self.band.width)

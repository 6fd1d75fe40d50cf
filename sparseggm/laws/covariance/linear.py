"""A Gaussian that is held as x = μ + Fu, and so keeps variances that its covariance would lose."""

from __future__ import annotations

import numpy as np
import scipy

from sparseggm.labels import Labels
from sparseggm.laws.covariance.law import CovarianceLaw
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import row_products
from sparseggm.linalg.pivoted import PivotedCholesky, pivoted_cholesky_of_product
from sparseggm.linalg.products import gram, times
from sparseggm.tolerances import RESOLUTION


class LinearLaw(CovarianceLaw):
    """What `Gaussian.from_linear` returns, and what its maps, marginals and conditionals are.

    `terms` is the size of the terms that made each row of F, beside which its round-off is judged.
    """

    epsilon = RESOLUTION**2

    def __init__(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> None:
        F[row_products(F, F) <= (RESOLUTION * terms) ** 2] = 0
        self._centre, self._F, self._terms, self.nodes = mean, F, terms, nodes

    @cached_property
    def matrix(self) -> Values:  # type: ignore[override]
        return gram(self._F)

    @cached_property
    def root(self) -> PivotedCholesky:
        return pivoted_cholesky_of_product(self._F, self._terms)

    @property
    def _factor(self) -> Values:
        return self._F if self._F.shape[1] <= len(self) else self.root.L

    def _from_factor(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> CovarianceLaw:
        return LinearLaw(mean, F, terms, nodes)

    def plus(self, other: CovarianceLaw) -> CovarianceLaw:
        if not isinstance(other, LinearLaw):
            return super().plus(other)
        F, terms = np.hstack([self._factor, other._factor]), np.hypot(self._terms, other._terms)
        return LinearLaw(self._centre + other._centre, F, terms, self.nodes)

    def variance(self) -> Values:
        return row_products(self._F, self._F)

    def covariance(self, rows: Indices, columns: Indices) -> Values:
        left = self._F[rows]
        return gram(left) if np.array_equal(rows, columns) else times(left, self._F[columns].T)

    def marginal(self, indices: Indices) -> CovarianceLaw:
        nodes = self.nodes.take(indices)
        return LinearLaw(self._centre[indices], self._F[indices], self._terms[indices], nodes)

    def _explained(self, known: Indices, root: PivotedCholesky, others: Indices) -> Values:
        """By QR, since dividing covariances by the root would square its condition number."""
        Q, R = scipy.linalg.qr(self._F[known[root.pivots]].T, mode="economic", check_finite=False)
        return (times(self._F[others], Q) * np.sign(R.diagonal())).T

    def _subtracted(self, free: Indices, explained: Values) -> Values | None:
        return None

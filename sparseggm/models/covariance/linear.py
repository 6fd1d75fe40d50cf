"""A Gaussian that is held as x = μ + Fu, and so keeps variances that its covariance would lose."""

from __future__ import annotations

import numpy as np
from scipy.linalg import qr

from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import row_products
from sparseggm.linalg.pivoted import RESOLUTION, PivotedCholesky, pivoted_cholesky_of_product
from sparseggm.linalg.products import gram, times
from sparseggm.models.covariance.gaussian import Gaussian
from sparseggm.models.labels import Labels


class LinearGaussian(Gaussian):
    """What `Gaussian.from_linear` returns, and what its maps, marginals and conditionals are.

    `terms` is the size of the terms that made each row of F, beside which its round-off is judged.
    """

    _epsilon = RESOLUTION**2

    def __init__(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> None:
        F[row_products(F, F) <= (RESOLUTION * terms) ** 2] = 0
        self._centre, self._F, self._terms, self._nodes = mean, F, terms, nodes

    @cached_property
    def _matrix(self) -> Values:  # type: ignore[override]
        return gram(self._F)

    @cached_property
    def _root(self) -> PivotedCholesky:
        return pivoted_cholesky_of_product(self._F, self._terms)

    @property
    def _factor(self) -> Values:
        return self._F if self._F.shape[1] <= len(self) else self._root.L

    def _from_factor(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> Gaussian:
        return LinearGaussian(mean, F, terms, nodes)

    def _plus(self, other: Gaussian) -> Gaussian:
        if not isinstance(other, LinearGaussian):
            return super()._plus(other)
        F, terms = np.hstack([self._factor, other._factor]), np.hypot(self._terms, other._terms)
        return LinearGaussian(self._centre + other._centre, F, terms, self._nodes)

    def _variance(self) -> Values:
        return row_products(self._F, self._F)

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        left = self._F[rows]
        return gram(left) if np.array_equal(rows, columns) else times(left, self._F[columns].T)

    def _marginal(self, indices: Indices) -> Gaussian:
        nodes = self._nodes.take(indices)
        return LinearGaussian(self._centre[indices], self._F[indices], self._terms[indices], nodes)

    def _explained(self, known: Indices, root: PivotedCholesky, others: Indices) -> Values:
        """By QR, since dividing covariances by the root would square its condition number."""
        Q, R = qr(self._F[known[root.pivots]].T, mode="economic", check_finite=False)
        return (times(self._F[others], Q) * np.sign(R.diagonal())).T

    def _subtracted(self, free: Indices, explained: Values) -> Values | None:
        return None

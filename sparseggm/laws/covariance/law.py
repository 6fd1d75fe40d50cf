"""The covariance form: a dense Gaussian, which may be singular."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy
from scipy import sparse

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.labels.arrays import complement
from sparseggm.laws.base import LOG_2PI, Law, union_of
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Mask, Values
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.pivoted import PivotedCholesky, pivoted_cholesky
from sparseggm.linalg.products import gram, times
from sparseggm.tolerances import EPS, LEVEL_ROUND_OFF, MISS_IN_DEVIATIONS, NEGLIGIBLE

# Conditioning subtracts from the covariance only if every variance keeps this share.
SHARE_KEPT = 1e-2


class CovarianceLaw(Law):
    """N(mean, matrix), as dense arrays. `epsilon` is the relative error of what they came from."""

    form = "covariance"

    def __init__(self, mean: Values, matrix: Values, nodes: Labels, epsilon: float = EPS) -> None:
        self._centre, self.matrix, self.nodes, self.epsilon = mean, matrix, nodes, epsilon

    @classmethod
    def checked(cls, mean: Values, matrix: Values, nodes: Labels, epsilon: float) -> CovarianceLaw:
        """Return the law of a symmetric matrix, or raise if it is not positive semi-definite."""
        root = pivoted_cholesky(matrix, nodes.label, epsilon)
        # The rank is settled here. Derived laws must not meet the round-off beyond it again.
        matrix = gram(root.L) if len(root.dependent) and epsilon > EPS else matrix
        law = cls(mean, matrix, nodes, epsilon)
        law.root = root
        return law

    def transform(self, A: Rows, b: Values, nodes: Labels) -> CovarianceLaw:
        """Return the law of Ax + b."""
        terms = abs(A) @ np.sqrt(self.variance())
        return self._from_factor(A @ self._centre + b, self._times_factor(A), terms, nodes)

    @cached_property
    def root(self) -> PivotedCholesky:
        return pivoted_cholesky(self.matrix, self.nodes.label, self._rank_epsilon)

    @property
    def _rank_epsilon(self) -> float:
        """What round-off leaves of a zero variance: the square of a factor's error, or its own."""
        return max((NEGLIGIBLE * self.epsilon) ** 2, EPS)

    def full_rank_root(self) -> PivotedCholesky:
        if len(self.root.dependent):
            node = self.nodes[self.root.dependent[0]]
            raise NotPositiveDefiniteError(
                f"The covariance is singular, so it has no information form: the other nodes "
                f"determine node {node!r}. Take a marginal without it.",
                node,
            )
        return self.root

    @property
    def _factor(self) -> Values:
        """Any F with FFᵀ = Λ."""
        return self.root.L

    def _times_factor(self, A: Rows) -> Values:
        return A @ self._factor if sparse.issparse(A) else times(A, self._factor)

    def _from_factor(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> CovarianceLaw:
        """Return N(mean, FFᵀ), taking as zero each row that is round-off beside its `terms`."""
        F[np.square(F).sum(axis=1) <= NEGLIGIBLE * self._rank_epsilon * terms**2] = 0
        return CovarianceLaw(mean, gram(F), nodes, self.epsilon)

    def plus(self, other: CovarianceLaw) -> CovarianceLaw:
        mean, covariance = self._centre + other._centre, self.matrix + other.matrix
        epsilon = max(self.epsilon, other.epsilon)
        return CovarianceLaw(mean, covariance, self.nodes, epsilon)

    def _whiten(self, points: Values) -> tuple[Values, Mask]:
        """Return the u with x = μ + Lu for each point, as columns, and where x misses that."""
        root, deviations = self.root, (points - self._centre).T
        u, dependent = root.whiten(deviations), root.dependent
        if not len(dependent):
            return u, np.zeros((0, len(points)), bool)
        size = np.abs(root.whiten((np.abs(points) + np.abs(self._centre)).T))
        size = np.abs(root.below) @ size + np.abs(points.T[dependent])
        neglected = max(MISS_IN_DEVIATIONS, 3 * (NEGLIGIBLE * self.epsilon) ** 0.5)
        allowed = max(LEVEL_ROUND_OFF, self.epsilon) * size
        allowed += neglected * np.sqrt(self.variance()[dependent, None])
        return u, np.abs(deviations[dependent] - root.below @ u) > allowed

    def dimension(self) -> int:
        return len(self.root.pivots)

    def mean(self) -> Values:
        return self._centre

    def variance(self) -> Values:
        return self.matrix.diagonal()

    def covariance_of_pairs(self, i: Indices, j: Indices) -> Values:
        return self.matrix[i, j]

    def covariance(self, rows: Indices, columns: Indices) -> Values:
        return self.matrix.take(rows, axis=0).take(columns, axis=1)

    def quadratic_forms(self, A: Rows) -> Values:
        return np.square(self._times_factor(A)).sum(axis=1)

    def summed_forms(self, A: Rows, weights: Values) -> float:
        if A.shape[0] <= len(self):
            return super().summed_forms(A, weights)
        return float(((A.T * weights) @ A * self.matrix).sum())  # A may have a row for each pair

    def deviations(self, size: int, rng: np.random.Generator) -> Values:
        return rng.standard_normal((size, self.dimension())) @ self.root.L.T

    def logpdf(self, points: Values) -> Values:
        u, missed = self._whiten(points)
        constant = self.dimension() * LOG_2PI + self.root.log_pseudo_determinant
        return np.where(missed.any(axis=0), -np.inf, -(constant + np.square(u).sum(axis=0)) / 2)

    def squares(self) -> tuple[Rows, Values]:
        return self.root.whitener(), np.ones(self.dimension())

    def correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        if len(self.root.dependent):
            return super().correlation_given_rest(rows, columns)
        both, where = np.unique(np.concatenate([rows, columns]), return_inverse=True)
        W = self.root.whiten(np.arange(len(self))[:, None] == both)
        W /= np.linalg.norm(W, axis=0)
        block = 0.0 - W[:, where[: len(rows)]].T @ W[:, where[len(rows) :]]
        return np.where(rows[:, None] == columns, 1.0, block)

    def marginal(self, indices: Indices) -> CovarianceLaw:
        covariance, nodes = self.covariance(indices, indices), self.nodes.take(indices)
        return CovarianceLaw(self._centre[indices], covariance, nodes, self.epsilon)

    def narrowed(self, *groups: Indices) -> tuple[Law, Sequence[Indices]]:
        nodes, places = union_of(groups)
        return self.marginal(nodes), places

    def gain(self, wanted: Indices, known: Indices, conditional: Law) -> Values:
        root = self.marginal(known).root
        gain = np.zeros((len(wanted), len(known)))
        gain[:, root.pivots] = root.solve(self._explained(known, root, wanted), transposed=True).T
        return gain

    def condition(self, indices: Indices, values: Values) -> CovarianceLaw:
        known, free = self.marginal(indices), complement(indices, len(self))
        u, missed = known._whiten(values[None])
        if missed.any():
            index = known.root.dependent[missed.argmax()]
            forced = known._centre[index] + known.root.L[index] @ u[:, 0]
            raise ValueError(
                f"These values are impossible: node {known.nodes[index]!r} must be {forced:.12g} "
                f"under this singular Gaussian, but is given as {values[index]:.12g}."
            )
        explained, nodes = self._explained(indices, known.root, free), self.nodes.take(free)
        mean = self._centre[free] + u[:, 0] @ explained
        if (covariance := self._subtracted(free, explained)) is not None:
            return CovarianceLaw(mean, covariance, nodes, self.epsilon)
        # The same as a projection of the factor, which stays semi-definite.
        F, std = self._factor, np.sqrt(self.variance())
        Q, _ = scipy.linalg.qr(F[indices[known.root.pivots]].T, mode="economic", check_finite=False)
        return self._from_factor(mean, F[free] - times(times(F[free], Q), Q.T), std[free], nodes)

    def _explained(self, known: Indices, root: PivotedCholesky, others: Indices) -> Values:
        """Return the covariances of the whitened `known` nodes, whose root this is, with others."""
        return root.solve(self.covariance(known[root.pivots], others))

    def _subtracted(self, free: Indices, explained: Values) -> Values | None:
        """Return Λ₁₁ − Λ₁₂Λ₂₂⁻¹Λ₂₁, or None if its round-off could pass for a variance."""
        taken = np.square(explained).sum(axis=0)
        if len(self.root.dependent) or (taken > (1 - SHARE_KEPT) * self.variance()[free]).any():
            return None
        covariance = self.covariance(free, free)
        covariance -= gram(explained.T)
        return covariance


def require_dense(n: int) -> None:
    """Refuse a dense Gaussian that cannot fit, with its root and their workspace."""
    memory.require(32 * n * n, f"A dense Gaussian of {n:,} nodes", "Take a marginal first.")

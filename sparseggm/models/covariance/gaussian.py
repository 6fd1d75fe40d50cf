"""The covariance form: a dense Gaussian, which may be singular."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Indices, Values, real_array
from sparseggm.linalg.equations.rows import dense
from sparseggm.linalg.pivoted import NEGLIGIBLE, PivotedCholesky, pivoted_cholesky
from sparseggm.linalg.products import gram, times
from sparseggm.linalg.round_off import DOUBLE, ROUND_OFF, epsilon_of, require_symmetric
from sparseggm.models.arrays import (
    Matrix,
    MatrixLike,
    as_rows,
    complement,
    linear_map,
    model_labels,
    paired,
    row_labels,
    square_in_node_order,
    square_labels,
)
from sparseggm.models.distribution import LOG_2PI, Distribution
from sparseggm.models.labels import Labels, Nodes, as_labels
from sparseggm.models.values import Data, axes_of, first_axis, shape_of

if TYPE_CHECKING:
    from sparseggm.models.directed.dag import GaussianDAG
    from sparseggm.models.information.graphical import GraphicalModel

# A point lies on a singular Gaussian's surface if it misses by no more than the spread that the
# rank neglects, in standard deviations, plus the round-off of its values, relative to their size.
MISS_IN_DEVIATIONS, MISS_IN_SIZE = 1e-6, 1e-12
# Conditioning subtracts from the covariance only if every variance keeps this share.
SHARE_KEPT = 1e-2
# A sparse A is kept as a dense factor unless it has more than this many used columns per node.
WIDEST_FACTOR = 64


class Gaussian(Distribution):
    """N(mean, covariance), held as dense arrays. The covariance may be singular.

    `nodes` defaults to the labels of the covariance or the mean, or else 0..n-1.

    >>> g = Gaussian([0, 0], [[1, 1], [1, 2]], nodes=["signal", "reading"])
    >>> g.condition({"reading": 4.0}).mean()
    array([2.])
    """

    _epsilon = DOUBLE
    """The relative error of the covariances that this Gaussian was made from."""

    def __init__(self, mean: Data, covariance: MatrixLike, *, nodes: Nodes = None) -> None:
        if sparse.issparse(covariance):
            require_dense(max(shape_of(covariance)))
            covariance = dense(covariance)
        C = real_array(covariance, "The covariance")
        C = C.reshape(1, 1) if C.ndim == 0 else C
        if C.ndim != 2 or C.shape[0] != C.shape[1]:
            raise ValueError(f"The covariance must be square, but has shape {C.shape}.")
        self._nodes = as_labels(model_labels(nodes, square_labels(covariance), mean), len(C))
        self._centre = self._nodes.align(paired(mean, nodes, "mean"), "mean", scalar=True)
        if axes_of(covariance):
            C = square_in_node_order(covariance, self._nodes, "The covariance")
        self._epsilon = epsilon_of(covariance)
        C = _symmetrised(as_rows(C, self._nodes, "The covariance")[0], self._nodes, self._epsilon)
        self._root = root = pivoted_cholesky(C, self._nodes.label, self._epsilon)
        # The rank is settled here. Derived Gaussians must not meet the round-off beyond it again.
        self._matrix = gram(root.L) if len(root.dependent) and self._epsilon > DOUBLE else C

    @classmethod
    def _trusted(
        cls, mean: Values, covariance: Values, nodes: Labels, epsilon: float = DOUBLE
    ) -> Gaussian:
        """Wrap arrays that we computed ourselves, with no check and no copy."""
        self = cls.__new__(cls)
        self._centre, self._matrix, self._nodes, self._epsilon = mean, covariance, nodes, epsilon
        return self

    @classmethod
    def from_linear(cls, A: MatrixLike, b: Data | None = None, *, nodes: Nodes = None) -> Gaussian:
        """Return the law of x = Au + b, with u standard normal: N(b, AAᵀ).

        It keeps A, so it resolves conditional variances down to 1e-24 of the prior ones. A
        covariance matrix can hold them only down to about 1e-15.

        >>> Gaussian.from_linear([[1], [2]], [0, 5]).covariance([0, 1])
        array([[1., 2.],
               [2., 4.]])
        """
        if len(shape := shape_of(A)) != 2:
            raise ValueError(f"A must be a matrix with one row per node, but has shape {shape}.")
        require_dense(shape[0])
        numbers = real_array(A, "A") if axes_of(A) and not sparse.issparse(A) else A
        rows, _ = as_rows(numbers, as_labels(None, shape[1]), "A")  # u has no labels to match
        rows, mean, labels = linear_map(rows, first_axis(A), b, nodes)
        if sparse.issparse(rows):
            used = np.unique(rows.indices)
            if len(used) > WIDEST_FACTOR * shape[0]:
                return Gaussian._trusted(mean, (rows @ rows.T).toarray(), labels)
            memory.require(8 * shape[0] * len(used), "A dense copy of A")
            rows = rows[:, used].toarray()
        from sparseggm.models.covariance.linear import LinearGaussian

        return LinearGaussian(mean, rows, np.linalg.norm(rows, axis=1), labels)

    def transform(self, A: MatrixLike, b: Data | None = None, *, nodes: Nodes = None) -> Gaussian:
        """Return the law of Ax + b, which is N(Aμ + b, AΛAᵀ). `nodes` labels A's rows.

        >>> Gaussian([1, 2], [[4, 0], [0, 9]]).transform([[1, 1]], [10]).variance()
        array([13.])
        """
        rows, _ = as_rows(A, self._nodes, "A")
        require_dense(rows.shape[0])
        index = row_labels(A, self._nodes, "A")
        if index is None and nodes is None and not isinstance(b, Mapping):
            index = first_axis(b)
        rows, shift, labels = linear_map(rows, index, b, nodes)
        terms = abs(rows) @ np.sqrt(self._variance())
        return self._from_factor(
            rows @ self._centre + shift, self._times_factor(rows), terms, labels
        )

    def __add__(self, other: Gaussian) -> Gaussian:
        """Return the law of the sum of two independent vectors, matched by label."""
        if not isinstance(other, Gaussian):
            return NotImplemented
        if len(other) != len(self):
            raise ValueError(f"Cannot add Gaussians of {len(self)} and {len(other)} nodes.")
        return self._plus(other if other._nodes == self._nodes else other.marginal(self._nodes))

    def is_independent(self, a: Nodes, b: Nodes, *, tolerance: float | None = None) -> bool:
        """Say whether every correlation between a and b is zero, to within `tolerance`.

        The default allows for round-off: 1e-10, or 1e-6 if the covariance was float32.

        >>> Gaussian(0, [[1, 0], [0, 2]]).is_independent(0, 1)
        True
        """
        rows, columns = (self._nodes.locate(side, ordered=False)[0] for side in (a, b))
        if len(both := np.intersect1d(rows, columns)):
            raise ValueError(f"Node {self._nodes[both[0]]!r} is in a and b. They must not overlap.")
        spread = np.sqrt(self._variance())
        if (tolerance := checked_tolerance(tolerance)) is None:
            tolerance = max(ROUND_OFF, NEGLIGIBLE * self._epsilon)
        limit = tolerance * np.outer(spread[rows], spread[columns])
        return bool((np.abs(self._covariance(rows, columns)) <= limit).all())

    def to_model(self, *, tolerance: float | None = None) -> GraphicalModel:
        """Return the information form. Round-off makes no edge, unless a variance depends on it.

        A `tolerance` asks for an approximation, without the partial correlations up to that size.

        >>> Gaussian(0, [[1, 1, 1], [1, 2, 2], [1, 2, 3]]).to_model().is_separated(0, 2, given=1)
        True
        """
        from sparseggm.linalg.pruning import precision_matrix
        from sparseggm.models.information.graphical import GraphicalModel

        root, tolerance = self._full_rank_root(), checked_tolerance(tolerance)
        J = precision_matrix(root.L, root.whitener(), self._epsilon, tolerance)
        return GraphicalModel(J, mean=self._centre, nodes=self._nodes)

    def to_dag(self, order: Nodes = None, *, tolerance: float | None = None) -> GaussianDAG:
        """Return the directed form; see `GraphicalModel.to_dag`. Λ must not be singular."""
        from sparseggm.models.directed.chain_rule import from_covariance

        return from_covariance(self, order, tolerance)

    def __repr__(self) -> str:
        return f"<Gaussian: {len(self):,} nodes, rank {self._dimension():,}>"

    @cached_property
    def _root(self) -> PivotedCholesky:
        return pivoted_cholesky(self._matrix, self._nodes.label, self._rank_epsilon)

    @property
    def _rank_epsilon(self) -> float:
        """What round-off leaves of a zero variance: the square of a factor's error, or its own."""
        return max((NEGLIGIBLE * self._epsilon) ** 2, DOUBLE)

    def _full_rank_root(self) -> PivotedCholesky:
        if len(self._root.dependent):
            node = self._nodes[self._root.dependent[0]]
            raise NotPositiveDefiniteError(
                f"The covariance is singular, so it has no information form: the other nodes "
                f"determine node {node!r}. Take a marginal without it.",
                node,
            )
        return self._root

    @property
    def _factor(self) -> Values:
        """Any F with FFᵀ = Λ."""
        return self._root.L

    def _times_factor(self, A: Matrix) -> Values:
        return A @ self._factor if sparse.issparse(A) else times(A, self._factor)

    def _from_factor(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> Gaussian:
        """Return N(mean, FFᵀ), taking as zero each row that is round-off beside its `terms`."""
        F[np.square(F).sum(axis=1) <= NEGLIGIBLE * self._rank_epsilon * terms**2] = 0
        return Gaussian._trusted(mean, gram(F), nodes, self._epsilon)

    def _plus(self, other: Gaussian) -> Gaussian:
        mean, covariance = self._centre + other._centre, self._matrix + other._matrix
        epsilon = max(self._epsilon, other._epsilon)
        return Gaussian._trusted(mean, covariance, self._nodes, epsilon)

    def _whiten(self, points: Values) -> tuple[Values, Any]:
        """Return the u with x = μ + Lu for each point, as columns, and where x misses that."""
        root, deviations = self._root, (points - self._centre).T
        u, dependent = root.whiten(deviations), root.dependent
        if not len(dependent):
            return u, np.zeros((0, len(points)), bool)
        size = np.abs(root.whiten((np.abs(points) + np.abs(self._centre)).T))
        size = np.abs(root.below) @ size + np.abs(points.T[dependent])
        neglected = max(MISS_IN_DEVIATIONS, 3 * (NEGLIGIBLE * self._epsilon) ** 0.5)
        allowed = max(MISS_IN_SIZE, self._epsilon) * size
        allowed += neglected * np.sqrt(self._variance()[dependent, None])
        return u, np.abs(deviations[dependent] - root.below @ u) > allowed

    def _dimension(self) -> int:
        return len(self._root.pivots)

    def _mean(self) -> Values:
        return self._centre

    def _variance(self) -> Values:
        return self._matrix.diagonal()

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        return self._matrix.take(rows, axis=0).take(columns, axis=1)

    def _quadratic_forms(self, A: Matrix) -> Values:
        return np.square(self._times_factor(A)).sum(axis=1)

    def _summed_forms(self, A: Matrix, weights: Values) -> float:
        if A.shape[0] <= len(self):
            return super()._summed_forms(A, weights)
        return float(((A.T * weights) @ A * self._matrix).sum())  # A may have a row for each pair

    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        return rng.standard_normal((size, self._dimension())) @ self._root.L.T

    def _logpdf(self, points: Values) -> Values:
        u, missed = self._whiten(points)
        constant = self._dimension() * LOG_2PI + self._root.log_pseudo_determinant
        return np.where(missed.any(axis=0), -np.inf, -(constant + np.square(u).sum(axis=0)) / 2)

    def _squares(self) -> tuple[Matrix, Values]:
        return self._root.whitener(), np.ones(self._dimension())

    def _correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        if len(self._root.dependent):
            return super()._correlation_given_rest(rows, columns)
        both, where = np.unique(np.concatenate([rows, columns]), return_inverse=True)
        W = self._root.whiten(np.arange(len(self))[:, None] == both)
        W /= np.linalg.norm(W, axis=0)
        block = 0.0 - W[:, where[: len(rows)]].T @ W[:, where[len(rows) :]]
        return np.where(rows[:, None] == columns, 1.0, block)

    def _marginal(self, indices: Indices) -> Gaussian:
        covariance, nodes = self._covariance(indices, indices), self._nodes.take(indices)
        return Gaussian._trusted(self._centre[indices], covariance, nodes, self._epsilon)

    def _narrowed(self, *groups: Indices) -> tuple[Distribution, Sequence[Indices]]:
        nodes = np.unique(np.concatenate(groups))
        return self._marginal(nodes), [nodes.searchsorted(i).astype(np.int32) for i in groups]

    def _gain(self, wanted: Indices, known: Indices, conditional: Any) -> Values:
        root = self._marginal(known)._root
        gain = np.zeros((len(wanted), len(known)))
        gain[:, root.pivots] = root.solve(self._explained(known, root, wanted), transposed=True).T
        return gain

    def _condition(self, indices: Indices, values: Values) -> Gaussian:
        known, free = self._marginal(indices), complement(indices, len(self))
        u, missed = known._whiten(values[None])
        if missed.any():
            index = known._root.dependent[missed.argmax()]
            forced = known._centre[index] + known._root.L[index] @ u[:, 0]
            raise ValueError(
                f"These values are impossible: node {known.nodes[index]!r} must be {forced:.12g} "
                f"under this singular Gaussian, but is given as {values[index]:.12g}."
            )
        explained, nodes = self._explained(indices, known._root, free), self._nodes.take(free)
        mean = self._centre[free] + u[:, 0] @ explained
        if (covariance := self._subtracted(free, explained)) is not None:
            return Gaussian._trusted(mean, covariance, nodes, self._epsilon)
        # The same as a projection of the factor, which stays semi-definite.
        F, std = self._factor, np.sqrt(self._variance())
        Q, _ = linalg.qr(F[indices[known._root.pivots]].T, mode="economic", check_finite=False)
        return self._from_factor(mean, F[free] - times(times(F[free], Q), Q.T), std[free], nodes)

    def _explained(self, known: Indices, root: PivotedCholesky, others: Indices) -> Values:
        """Return the covariances of the whitened `known` nodes, whose root this is, with others."""
        return root.solve(self._covariance(known[root.pivots], others))

    def _subtracted(self, free: Indices, explained: Values) -> Values | None:
        """Return Λ₁₁ − Λ₁₂Λ₂₂⁻¹Λ₂₁, or None if its round-off could pass for a variance."""
        taken = np.square(explained).sum(axis=0)
        if len(self._root.dependent) or (taken > (1 - SHARE_KEPT) * self._variance()[free]).any():
            return None
        covariance = self._covariance(free, free)
        covariance -= gram(explained.T)
        return covariance


def require_dense(n: int) -> None:
    """Refuse a dense Gaussian that cannot fit, with its root and their workspace."""
    memory.require(32 * n * n, f"A dense Gaussian of {n:,} nodes", "Take a marginal first.")


def checked_tolerance(tolerance: float | None) -> float | None:
    if tolerance is not None and not 0 <= tolerance < 1:
        raise ValueError(f"tolerance is a correlation, from 0 to below 1, not {tolerance!r}.")
    return tolerance


def _symmetrised(C: Values, nodes: Labels, epsilon: float) -> Values:
    if linalg.issymmetric(C):
        return C
    require_symmetric(C, epsilon, "The covariance", lambda i, j: f"[{nodes[i]!r}, {nodes[j]!r}]")
    return (C + C.T) / 2

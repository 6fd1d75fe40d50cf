"""The covariance form: a dense Gaussian, which may be singular."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Indices, Values, real_array
from sparseggm.linalg.root import NEGLIGIBLE, Root, gram, square_root, times
from sparseggm.models.arrays import (
    Matrix,
    as_rows,
    complement,
    in_node_order,
    per_row,
    square_in_node_order,
)
from sparseggm.models.distribution import LOG_2PI, Distribution
from sparseggm.models.labels import Labels, Nodes, as_labels

if TYPE_CHECKING:
    from sparseggm.models.directed.dag import GaussianDAG
    from sparseggm.models.information.graphical import GraphicalModel

# Asymmetry up to this, on the correlation scale, is round-off.
ASYMMETRY = 1e-10
# A point lies on a singular Gaussian's surface if it misses by no more than the spread that the
# rank neglects, in standard deviations, plus the round-off of its values, relative to their size.
MISS_IN_DEVIATIONS, MISS_IN_SIZE = 1e-6, 1e-12
# Conditioning subtracts from the covariance only if every variance keeps this share.
SHARE_KEPT = 1e-2
# A sparse A is kept as a dense factor unless it has more than this many used columns per node.
WIDEST_FACTOR = 64


class Gaussian(Distribution):
    """N(mean, covariance), held as dense arrays. The covariance may be singular.

    >>> g = Gaussian([0, 0], [[1, 1], [1, 2]], nodes=["signal", "reading"])
    >>> g.condition({"reading": 4.0}).mean()
    array([2.])
    """

    def __init__(self, mean: Any, covariance: Any, *, nodes: Nodes = None) -> None:
        if sparse.issparse(covariance):
            require_dense(max(covariance.shape))
            covariance = covariance.toarray()
        C = real_array(covariance, "The covariance")
        C = C.reshape(1, 1) if C.ndim == 0 else C
        if C.ndim != 2 or C.shape[0] != C.shape[1]:
            raise ValueError(f"The covariance must be square, but has shape {C.shape}.")
        self._nodes = as_labels(nodes, len(C))
        self._centre = self._nodes.align(mean, "mean", scalar=True)
        if hasattr(covariance, "columns"):
            C = square_in_node_order(covariance, self._nodes)
        self._matrix = _symmetrised(as_rows(C, self._nodes, "The covariance")[0], self._nodes)
        self._root  # noqa: B018  (refuses a matrix that is not semi-definite)

    @classmethod
    def _trusted(cls, mean: Values, covariance: Values, nodes: Labels) -> Gaussian:
        """Wrap arrays that we computed ourselves, with no check and no copy."""
        self = cls.__new__(cls)
        self._centre, self._matrix, self._nodes = mean, covariance, nodes
        return self

    @classmethod
    def from_linear(cls, A: Any, b: Any = None, *, nodes: Nodes = None) -> Gaussian:
        """Return the law of x = Au + b, with u standard normal: N(b, AAᵀ).

        It keeps A, so it resolves conditional variances down to 1e-24 of the prior ones. A
        covariance matrix can hold them only down to about 1e-15.

        >>> Gaussian.from_linear([[1], [2]], [0, 5]).covariance([0, 1])
        array([[1., 2.],
               [2., 4.]])
        """
        if len(shape := np.shape(A)) != 2:
            raise ValueError(f"A must be a matrix with one row per node, but has shape {shape}.")
        require_dense(shape[0])
        labels = as_labels(nodes, shape[0])
        rows, _ = as_rows(in_node_order(A, labels, 0), as_labels(None, shape[1]), "A")
        mean = labels.align(0.0 if b is None else b, "b", scalar=True)
        if sparse.issparse(rows):
            used = np.unique(rows.indices)
            if len(used) > WIDEST_FACTOR * shape[0]:
                return Gaussian._trusted(mean, (rows @ rows.T).toarray(), labels)
            memory.require(8 * shape[0] * len(used), "A dense copy of A")
            rows = rows[:, used].toarray()
        from sparseggm.models.covariance.linear import LinearGaussian

        return LinearGaussian(mean, rows, np.linalg.norm(rows, axis=1), labels)

    def transform(self, A: Any, b: Any = None, *, nodes: Nodes = None) -> Gaussian:
        """Return the law of Ax + b, which is N(Aμ + b, AΛAᵀ). `nodes` labels A's rows.

        >>> Gaussian([1, 2], [[4, 0], [0, 9]]).transform([[1, 1]], [10]).variance()
        array([13.])
        """
        labels = None if nodes is None else as_labels(nodes)
        rows, _ = as_rows(A if labels is None else in_node_order(A, labels, 0), self._nodes, "A")
        count, b = rows.shape[0], 0.0 if b is None else b
        require_dense(count)
        labels = as_labels(labels, count)
        shift = per_row(b, count, "b") if nodes is None else labels.align(b, "b", scalar=True)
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

    def is_independent(self, a: Nodes, b: Nodes, *, tolerance: float = 1e-10) -> bool:
        """Say whether every correlation between a and b is zero, to within `tolerance`.

        >>> Gaussian(0, [[1, 0], [0, 2]]).is_independent(0, 1)
        True
        """
        rows, columns = (self._nodes.locate(side, ordered=False)[0] for side in (a, b))
        if len(both := np.intersect1d(rows, columns)):
            raise ValueError(f"Node {self._nodes[both[0]]!r} is in a and b. They must not overlap.")
        spread = np.sqrt(self._variance())
        limit = checked_tolerance(tolerance) * np.outer(spread[rows], spread[columns])
        return bool((np.abs(self._covariance(rows, columns)) <= limit).all())

    def to_model(self, *, tolerance: float = 1e-10) -> GraphicalModel:
        """Return the information form. Partial correlations within `tolerance` make no edge."""
        if len(self._root.dependent):
            node = self._nodes[self._root.dependent[0]]
            raise NotPositiveDefiniteError(
                f"The covariance is singular, so it has no information form: the other nodes "
                f"determine node {node!r}. Take a marginal without it.",
                node,
            )
        from sparseggm.models.information.graphical import GraphicalModel

        J = gram(self._root.whitener().T)
        scale = np.sqrt(J.diagonal())
        J[np.abs(J) <= np.outer(checked_tolerance(tolerance) * scale, scale)] = 0
        return GraphicalModel(J, mean=self._centre, nodes=self._nodes)

    def to_dag(self, order: Nodes = None, *, tolerance: float = 1e-10) -> GaussianDAG:
        """Return the directed form; see `GraphicalModel.to_dag`. Λ must not be singular."""
        return self.to_model(tolerance=tolerance).to_dag(order, tolerance=tolerance)

    def __repr__(self) -> str:
        return f"<Gaussian: {len(self):,} nodes, rank {self._dimension():,}>"

    @cached_property
    def _root(self) -> Root:
        return square_root(self._matrix, self._nodes.label)

    @property
    def _factor(self) -> Values:
        """Any F with FFᵀ = Λ."""
        return self._root.L

    def _times_factor(self, A: Matrix) -> Values:
        return A @ self._factor if sparse.issparse(A) else times(A, self._factor)

    def _from_factor(self, mean: Values, F: Values, terms: Values, nodes: Labels) -> Gaussian:
        """Return N(mean, FFᵀ), taking as zero each row that is round-off beside its `terms`."""
        F[np.square(F).sum(axis=1) <= NEGLIGIBLE * terms**2] = 0
        return Gaussian._trusted(mean, gram(F), nodes)

    def _plus(self, other: Gaussian) -> Gaussian:
        mean, covariance = self._centre + other._centre, self._matrix + other._matrix
        return Gaussian._trusted(mean, covariance, self._nodes)

    def _whiten(self, points: Values) -> tuple[Values, Any]:
        """Return the u with x = μ + Lu for each point, as columns, and where x misses that."""
        root, deviations = self._root, (points - self._centre).T
        u, dependent = root.whiten(deviations), root.dependent
        if not len(dependent):
            return u, np.zeros((0, len(points)), bool)
        size = np.abs(root.whiten((np.abs(points) + np.abs(self._centre)).T))
        allowed = MISS_IN_SIZE * (np.abs(root.below) @ size + np.abs(points.T[dependent]))
        allowed += MISS_IN_DEVIATIONS * np.sqrt(self._variance()[dependent, None])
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
        covariance = self._covariance(indices, indices)
        return Gaussian._trusted(self._centre[indices], covariance, self._nodes.take(indices))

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
            return Gaussian._trusted(mean, covariance, nodes)
        # The same as a projection of the factor, which stays semi-definite.
        F, std = self._factor, np.sqrt(self._variance())
        Q, _ = linalg.qr(F[indices[known._root.pivots]].T, mode="economic", check_finite=False)
        return self._from_factor(mean, F[free] - times(times(F[free], Q), Q.T), std[free], nodes)

    def _explained(self, known: Indices, root: Root, others: Indices) -> Values:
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


def checked_tolerance(tolerance: float) -> float:
    if not 0 <= tolerance < 1:
        raise ValueError(f"tolerance is a correlation, from 0 to below 1, not {tolerance!r}.")
    return tolerance


def _symmetrised(C: Values, nodes: Labels) -> Values:
    if linalg.issymmetric(C):
        return C
    scale = np.sqrt(np.abs(C.diagonal()))
    if len(uneven := np.argwhere(np.abs(C - C.T) > ASYMMETRY * np.outer(scale, scale))):
        i, j = uneven[0]
        a, b = nodes[i], nodes[j]
        raise ValueError(
            f"The covariance is not symmetric: [{a!r}, {b!r}] is {C[i, j]} but [{b!r}, {a!r}] is "
            f"{C[j, i]}. Pass both triangles."
        )
    return (C + C.T) / 2

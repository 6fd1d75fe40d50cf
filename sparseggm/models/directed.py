"""The directed form: each node is a linear function of its parents, plus its own noise."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.acyclic import Arcs
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.basis import Basis
from sparseggm.linalg.cholesky import cholesky
from sparseggm.linalg.matrix import checked
from sparseggm.linalg.rows import selection
from sparseggm.linalg.updates import DENSE_SHARE
from sparseggm.models.arrays import Matrix, as_rows, complement, square_in_node_order
from sparseggm.models.distribution import LOG_2PI, Distribution
from sparseggm.models.labels import Nodes, as_labels
from sparseggm.models.lazy import Lazy, once
from sparseggm.models.separation import GraphQueries
from sparseggm.structure.d_separation import DirectedSearch

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.models.gaussian import Gaussian
    from sparseggm.models.graphical import GraphicalModel

# A sum this small beside the sizes of its terms is round-off.
CANCELLED = 1e-12
# A node without noise may miss its value by this much, beside the sizes of its terms.
OFF_SURFACE = 1e-9
# Variances come from the ancestors of each node unless that takes more steps than this, plus a
# few passes over the arcs.
ANCESTOR_STEPS, ANCESTOR_PASSES = 100_000, 4
# They get one more try, with a step for this many flops of the factorisation that it would save.
FLOPS_PER_STEP = 300
# A family larger than this, and than √n, goes through the inversion lemma like a dense observation,
# if such families would cause most of J's entries and at most this share of the nodes have one.
LARGE_FAMILY, LARGE_SHARE = 64, 1 / 16


class GaussianDAG(Distribution, GraphQueries, Lazy):
    """x[child] = intercept[child] + Σ weights[parent, child]·x[parent] + noise[child].

    `weights` is sparse or dense, and its nonzeros are the arcs, in any order but with no cycle.
    A node whose `noise_variance` is zero is a function of its parents.

    >>> weights = [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    >>> dag = GaussianDAG(weights, noise_variance=1, nodes=["rain", "hose", "wet"])
    >>> dag.variance()
    array([1., 1., 3.])
    >>> dag.is_separated("rain", "hose"), dag.is_separated("rain", "hose", given="wet")
    (True, False)
    """

    def __init__(
        self, weights: Any, *, noise_variance: Any, intercept: Any = 0.0, nodes: Nodes = None
    ) -> None:
        shape = np.shape(weights)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"weights must be square, but has shape {shape}.")
        self._nodes = as_labels(nodes, shape[0])
        weights = square_in_node_order(weights, self._nodes)
        self._B = sparse.csr_array(as_rows(weights, self._nodes, "weights")[0])
        self._intercept = self._nodes.align(intercept, "intercept", scalar=True)
        self._noise = self._nodes.align(noise_variance, "noise_variance", scalar=True)
        if (self._noise < 0).any():
            v = int(self._noise.argmin())
            raise ValueError(
                f"noise_variance must not be negative, but is {self._noise[v]} "
                f"at node {self._nodes[v]!r}."
            )
        self._determined = np.flatnonzero(self._noise == 0)
        self._arcs = Arcs(self._B, self._nodes.label)

    @classmethod
    def from_networkx(cls, G: nx.DiGraph) -> GaussianDAG:
        """Read edge attribute "weight" and node attributes "noise_variance" and "intercept".

        A missing intercept is zero.

        >>> import networkx as nx
        >>> G = nx.DiGraph([("a", "b", {"weight": 3})])
        >>> nx.set_node_attributes(G, 1.0, "noise_variance")
        >>> GaussianDAG.from_networkx(G).variance("b")
        10.0
        """
        from sparseggm.models.graphs import read_directed

        nodes, B, noise, intercept = read_directed(G)
        return cls(B, noise_variance=noise, intercept=intercept, nodes=nodes)

    @property
    def graph(self) -> nx.DiGraph:
        """A new networkx graph with the attributes that `from_networkx` reads."""
        from sparseggm.models.graphs import directed_graph

        return directed_graph(self._nodes, self._B, self._noise, self._intercept)

    @property
    def weights(self) -> sparse.csr_array:
        """A copy of the sparse matrix B[parent, child]."""
        return self._B.copy()

    @property
    def noise_variance(self) -> Values:
        """Each node's variance given its parents."""
        return self._noise.copy()

    @property
    def intercept(self) -> Values:
        """Each node's mean when its parents are zero."""
        return self._intercept.copy()

    def to_model(self) -> GraphicalModel:
        """Return the information form, J = (I − B)D⁻¹(I − B)ᵀ.

        It joins the parents of each node, so it can show fewer independences than the DAG.

        >>> GaussianDAG([[0, 1], [0, 0]], noise_variance=1).to_model().J.toarray()
        array([[ 2., -1.],
               [-1.,  1.]])
        """
        return self._model

    def intervene(self, nodes: Any = None, values: Any = None) -> GaussianDAG:
        """Return the DAG of the other nodes once these are set, by a mapping or `nodes, values`.

        Unlike conditioning, this changes only their descendants.

        >>> chain = GaussianDAG([[0, 2, 0], [0, 0, 2], [0, 0, 0]], noise_variance=1)
        >>> chain.intervene({1: 5.0}).mean()
        array([ 0., 10.])
        """
        indices, settings = self._nodes.assignment(nodes, values)
        free = complement(indices, len(self))
        return GaussianDAG(
            self._B[free][:, free],
            noise_variance=self._noise[free],
            intercept=(self._intercept + settings @ self._B[indices])[free],
            nodes=self._nodes.take(free),
        )

    def to_gaussian(self) -> Gaussian:
        """Return the dense covariance form."""
        return self._dense(np.arange(len(self), dtype=np.int32))

    def __repr__(self) -> str:
        return f"<GaussianDAG: {len(self):,} nodes, {self._B.nnz:,} arcs>"

    @once
    def _search(self) -> DirectedSearch:
        return DirectedSearch(self._arcs.parents[:2], self._arcs.children[:2])

    @once
    def _residuals(self) -> sparse.csr_array:
        """I − Bᵀ, which takes x to intercept + noise."""
        return sparse.eye_array(len(self), format="csr") - self._B.T

    @once
    def _model(self) -> GraphicalModel:
        from sparseggm.models.graphical import GraphicalModel
        from sparseggm.models.potential import Potential
        from sparseggm.models.precision import Options, Precision

        if len(self._determined):
            node = self._nodes[self._determined[0]]
            raise NotPositiveDefiniteError(
                f"Node {node!r} has no noise, so this DAG has no information form. "
                "Give it a positive noise_variance, or use to_gaussian().",
                node,
            )
        A, n, flat, G = self._residuals, len(self), None, None
        pairs = np.square(np.diff(A.indptr), dtype=float)
        large = pairs > max(LARGE_FAMILY**2, n)
        large &= large.sum() <= LARGE_SHARE * n and 2 * pairs[large].sum() > pairs.sum()
        if large.any():
            # Without its own row such a node is flat, and its descendants move with it.
            hubs = np.flatnonzero(large).astype(np.int32)
            memory.require(48 * n * len(hubs), f"Solving for {len(hubs):,} nodes with many parents")
            moved = Arcs(sparse.csr_array(self._B * ~large)).push_down(selection(hubs, n).toarray())
            flat = Basis(sparse.csr_array(moved), hubs)
            G = sparse.csr_array(A[hubs] * self._noise[hubs, None] ** -0.5)
            A = A[~large]
        J = checked(_moralised(A, self._noise[~large]), self._nodes.label)
        precision = Precision(J, self._nodes, Options(), flat, G)
        return GraphicalModel._wrap(Potential.centred(precision, self._mean()))

    def _dense(self, indices: Indices) -> Gaussian:
        from sparseggm.models.gaussian import Gaussian, require_dense

        require_dense(len(indices))
        covariance = self._covariance(indices, indices)
        return Gaussian._trusted(self._mean()[indices], covariance, self._nodes.take(indices))

    @once
    def _means(self) -> Values:
        return self._finite(self._arcs.push_down(self._intercept[None].copy())[0], "mean")

    @once
    def _variances(self) -> Values:
        identity = sparse.eye_array(len(self), format="csr")
        found = self._from_few_ancestors(identity)
        if found is None:
            found = self._arcs.swept_variances(self._noise)
        if found is None:
            found = self._from_model(lambda model: model._variance(), identity)
        return self._finite(found, "variance")

    def _from_few_ancestors(self, A: Matrix) -> Values | None:
        budget = ANCESTOR_STEPS + ANCESTOR_PASSES * (self._arcs.size + A.nnz)
        return self._arcs.quadratic_forms(self._noise, A, budget)

    def _from_model(self, query: Any, A: Matrix) -> Any:
        """Return Var(Ax) by `query`, or from the ancestors where J is costlier or of no use."""
        with suppress(NotPositiveDefiniteError, MemoryError):
            budget = self._model._precision.analysis.flops / FLOPS_PER_STEP
            found = self._arcs.quadratic_forms(self._noise, A, budget)
            return query(self._model) if found is None else found
        return self._arcs.quadratic_forms(self._noise, A, math.inf)

    def _finite(self, values: Values, name: str) -> Values:
        """Return a value per node, or name the first at which they overflow."""
        if len(overflowed := np.flatnonzero(~np.isfinite(values[self._arcs.order]))):
            node = self._nodes[self._arcs.order[overflowed[0]]]
            raise OverflowError(
                f"The {name} of node {node!r} is too large for floating point: "
                "the weights multiply up along the paths that lead to it."
            )
        return values

    def _bounded(self, values: Values) -> Values:
        """Return results that the variances bound, so that those can name any overflow."""
        if not np.isfinite(values).all():
            self._variance()
        return values

    @once
    def _log_volume(self) -> float:
        """The log of the product of the covariance's nonzero eigenvalues."""
        volume = np.log(self._noise[self._noise > 0]).sum()
        if len(self._determined):
            # As det(I − Bᵀ) = 1, the surface stretches the noise as much as its normals do.
            normals = self._residuals[self._determined]
            volume += cholesky(normals @ normals.T).logdet()
        return float(volume)

    def _dimension(self) -> int:
        return len(self) - len(self._determined)

    def _mean(self) -> Values:
        return self._means

    def _variance(self) -> Values:
        return self._variances

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        if len(rows) > len(columns):
            return self._covariance(columns, rows).T
        block = self._bounded(self._arcs.covariance(self._noise, rows, columns))
        return (block + block.T) / 2 if np.array_equal(rows, columns) else block

    def _quadratic_forms(self, A: Matrix) -> Values:
        if not sparse.issparse(A):
            U = self._arcs.push_up(np.array(A, order="C"))
            return self._bounded(np.einsum("ij,ij,j->i", U, U, self._noise))
        if (found := self._from_few_ancestors(A)) is not None:
            return self._bounded(found)
        return self._from_model(lambda model: model._quadratic_forms(A), A)

    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        noise = rng.standard_normal((size, len(self)))
        noise *= np.sqrt(self._noise)
        return self._bounded(self._arcs.push_down(noise))

    def _logpdf(self, points: Values) -> Values:
        noise = (self._residuals @ points.T).T - self._intercept
        precision = np.divide(1, self._noise, out=np.zeros(len(self)), where=self._noise > 0)
        density = -(np.square(noise) @ precision + self._dimension() * LOG_2PI) / 2
        if len(fixed := self._determined):
            terms = (abs(self._residuals[fixed]) @ np.abs(points.T)).T
            density[(np.abs(noise[:, fixed]) > OFF_SURFACE * terms).any(axis=1)] = -np.inf
        return density - self._log_volume / 2

    def _squares(self) -> tuple[Matrix, Values]:
        noisy = np.flatnonzero(self._noise)
        return self._residuals[noisy], 1 / self._noise[noisy]

    def _joint(self) -> Distribution:
        """Return a form that can be conditioned."""
        return self.to_gaussian() if len(self._determined) else self._model

    def _correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        return self._joint()._correlation_given_rest(rows, columns)

    def _gain(self, wanted: Indices, known: Indices, conditional: Any) -> Values:
        return self._joint()._gain(wanted, known, conditional)

    def _marginal(self, indices: Indices) -> Distribution:
        return self._dense(indices) if len(self._determined) else self._model._marginal(indices)

    def _condition(self, indices: Indices, values: Values) -> Distribution:
        return self._joint()._condition(indices, values)


def _moralised(A: Matrix, noise: Values) -> Matrix:
    """Return Aᵀ diag(1 / noise) A, without the entries that cancel."""
    families, n = np.diff(A.indptr).astype(float), A.shape[1]
    memory.require(
        48 * min(families @ families, n**2),
        f"Joining the parents of each node (up to {families.max(initial=1) - 1:,.0f})",
    )
    A = A.toarray() if A.nnz > DENSE_SHARE * n**2 else A
    weighted = A.T * (1 / noise)
    J = weighted @ A
    if (families > 2).any():  # else no entry off the diagonal has two terms
        J = J * (abs(J) > CANCELLED * (abs(weighted) @ abs(A)))
    return J

"""The directed form: each node is a linear function of its parents, plus its own noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.acyclic import variances as acyclic_variances
from sparseggm.linalg.acyclic.arcs import Arcs
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.compressed import Compressed, compressed, to_scipy, without_nodes
from sparseggm.linalg.equations.rows import SMALL, Rows, dense, scaled
from sparseggm.models.arrays import (
    Matrix,
    MatrixLike,
    as_rows,
    complement,
    model_labels,
    paired,
    square_in_node_order,
    square_labels,
)
from sparseggm.models.distribution import LOG_2PI, Distribution, rank_without
from sparseggm.models.labels import Labels, Nodes, as_labels
from sparseggm.models.separation import GraphQueries
from sparseggm.models.values import Data, shape_of
from sparseggm.structure.d_separation import DirectedSearch

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.models.covariance.gaussian import Gaussian
    from sparseggm.models.information.graphical import GraphicalModel

# A node without noise may miss its value by this much, beside the sizes of its terms.
OFF_SURFACE = 1e-9
# In the units of `acyclic_variances`, building and ordering J costs this much, plus this much
# for each pair in a family. A flop of its factor costs this much.
LEAST_COST, PAIR_COST, FLOP_COST = 2**21, 500, 0.3
# The inversion lemma takes this many flops for each node and pair of dense rows.
LEMMA_FLOPS = 6
# Questions about this few nodes go to their dense covariance, if its correlations keep this least
# eigenvalue, and so ten digits.
FEW_NODES, WELL_CONDITIONED = 64, 1e-5


class GaussianDAG(Distribution, GraphQueries, Lazy):
    """x[child] = intercept[child] + Σ weights[parent, child]·x[parent] + noise[child].

    `weights` is sparse or dense, and its nonzeros are the arcs, in any order but with no cycle.
    A node whose `noise_variance` is zero is a function of its parents. `nodes` defaults to the
    labels of the other arguments, or else 0..n-1.

    >>> weights = [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    >>> dag = GaussianDAG(weights, noise_variance=1, nodes=["rain", "hose", "wet"])
    >>> dag.variance()
    array([1., 1., 3.])
    >>> dag.is_separated("rain", "hose"), dag.is_separated("rain", "hose", given="wet")
    (True, False)
    """

    def __init__(
        self,
        weights: MatrixLike,
        *,
        noise_variance: Data,
        intercept: Data = 0.0,
        nodes: Nodes = None,
    ) -> None:
        shape = shape_of(weights)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"weights must be square, but has shape {shape}.")
        noise = paired(noise_variance, nodes, "noise_variance")
        intercept = paired(intercept, nodes, "intercept")
        labels = as_labels(model_labels(nodes, square_labels(weights), noise, intercept), shape[0])
        B, _ = as_rows(square_in_node_order(weights, labels, "weights"), labels, "weights")
        self._set_up(labels, compressed(B), noise, intercept)

    @classmethod
    def _trusted(
        cls, nodes: Labels, children: Compressed, noise: Values, intercept: Values
    ) -> GaussianDAG:
        """Take over compressed rows of finite, nonzero weights."""
        self = cls.__new__(cls)
        self._set_up(nodes, children, noise, intercept)
        return self

    def _set_up(
        self, nodes: Labels, children: Compressed, noise_variance: Data, intercept: Data
    ) -> None:
        self._nodes = nodes
        self._intercept = self._nodes.align(intercept, "intercept", scalar=True)
        self._noise = self._nodes.align(noise_variance, "noise_variance", scalar=True)
        if (self._noise < 0).any():
            v = int(self._noise.argmin())
            raise ValueError(
                f"noise_variance must not be negative, but is {self._noise[v]} "
                f"at node {self._nodes[v]!r}."
            )
        self._determined = (self._noise == 0).nonzero()[0]
        self._arcs = Arcs(children, self._nodes.label)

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

        return cls._trusted(*read_directed(G))

    @property
    def graph(self) -> nx.DiGraph:
        """A new networkx graph with the attributes that `from_networkx` reads."""
        from sparseggm.models.graphs import directed_graph

        return directed_graph(self._nodes, self._arcs.children, self._noise, self._intercept)

    @property
    def weights(self) -> sparse.csr_array:
        """A copy of the sparse matrix B[parent, child]."""
        return to_scipy(self._arcs.children).copy()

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
        if len(self._determined):
            node = self._nodes[self._determined[0]]
            raise NotPositiveDefiniteError(
                f"Node {node!r} has no noise, so this DAG has no information form. "
                "Give it a positive noise_variance, or use to_gaussian().",
                node,
            )
        return self._model

    def intervene(self, nodes: Nodes | Data = None, values: Data | None = None) -> GaussianDAG:
        """Return the DAG of the other nodes once these are set, by a mapping or `nodes, values`.

        Unlike conditioning, this changes only their descendants.

        >>> chain = GaussianDAG([[0, 2, 0], [0, 0, 2], [0, 0, 0]], noise_variance=1)
        >>> chain.intervene({1: 5.0}).mean()
        array([ 0., 10.])
        """
        indices, settings = self._nodes.assignment(nodes, values)
        free = complement(indices, len(self))
        children, pushed = without_nodes(self._arcs.children, free, indices, settings)
        intercept = (self._intercept + pushed)[free]
        return self._trusted(self._nodes.take(free), children, self._noise[free], intercept)

    def to_gaussian(self) -> Gaussian:
        """Return the dense covariance form."""
        return self._dense(np.arange(len(self), dtype=np.int32))

    def __repr__(self) -> str:
        return f"<GaussianDAG: {len(self):,} nodes, {self._arcs.size - len(self):,} arcs>"

    @once
    def _search(self) -> DirectedSearch:
        return DirectedSearch(self._arcs.parents[:2], self._arcs.children[:2])

    @once
    def _residuals(self) -> Rows:
        """I − Bᵀ, which takes x to intercept + noise."""
        return self._arcs.residuals(dense=len(self) ** 2 <= SMALL)

    @once
    def _model(self) -> Any:
        from sparseggm.models.directed.moral import information_form

        return information_form(self)

    def _dense(self, indices: Indices) -> Gaussian:
        from sparseggm.models.covariance.gaussian import Gaussian, require_dense

        require_dense(len(indices))
        covariance = self._covariance(indices, indices)
        return Gaussian._trusted(self._mean()[indices], covariance, self._nodes.take(indices))

    @once
    def _means(self) -> Values:
        return self._finite(self._arcs.push_down(self._intercept[:, None].copy())[:, 0], "mean")

    @once
    def _variances(self) -> Values:
        along_arcs = partial(acyclic_variances.variances, self._arcs, self._noise)
        return self._finite(self._cheapest(along_arcs, lambda model: model._variance()), "variance")

    def _cheapest(
        self, along_arcs: Callable[[float], Any], from_model: Callable[[Any], Any]
    ) -> Any:
        """Answer along the arcs, given a budget, unless J is cheaper and can be factorised."""
        starts = self._arcs.parents.indptr
        pairs = np.square(starts[1:] - starts[:-1] + 1.0)
        building = LEAST_COST + PAIR_COST * np.minimum(pairs, len(self)).sum()  # or a dense row
        if (found := along_arcs(building)) is not None:
            return found
        with suppress(NotPositiveDefiniteError, MemoryError):
            factorising = FLOP_COST * _flops(self._model)
            found = along_arcs(factorising) if factorising > building else None
            return from_model(self._model) if found is None else found
        return along_arcs(math.inf)

    def _finite(self, values: Values, name: str) -> Values:
        """Return a value per node, or name the first at which they overflow."""
        if not (finite := np.isfinite(values)).all():
            node = self._nodes[self._arcs.order[finite[self._arcs.order].argmin()]]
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
            from sparseggm.linalg.equations.volume import log_volume

            # As det(I − Bᵀ) = 1, the surface stretches the noise as much as its normals do.
            volume += log_volume(self._residuals[self._determined])
        return float(volume)

    def _dimension(self) -> int:
        return len(self) - len(self._determined)

    def _mean(self) -> Values:
        return self._means

    def _variance(self) -> Values:
        return self._variances

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        if len(rows) < len(columns):
            return self._covariance(columns, rows).T
        return self._bounded(self._arcs.covariance(self._noise, rows, columns))

    def _quadratic_forms(self, A: Matrix) -> Values:
        along_arcs: Callable[[float], Any] = partial(
            acyclic_variances.quadratic_forms, self._arcs, self._noise, A
        )
        if not sparse.issparse(A):
            return self._bounded(along_arcs(math.inf))
        return self._bounded(self._cheapest(along_arcs, lambda model: model._quadratic_forms(A)))

    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        noise = rng.standard_normal((len(self), size))
        noise *= np.sqrt(self._noise)[:, None]
        return self._bounded(self._arcs.push_down(noise).T)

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

    def _narrowed(self, *groups: Indices) -> tuple[Distribution, Sequence[Indices]]:
        nodes = np.unique(np.concatenate(groups))
        if 0 < len(nodes) <= FEW_NODES:
            few = self._dense(nodes)
            if (std := few.std()).all():
                correlation = few._matrix / std / std[:, None]
                if np.linalg.eigvalsh(correlation)[0] > WELL_CONDITIONED:
                    return few, [nodes.searchsorted(group).astype(np.int32) for group in groups]
        return self, groups

    def _correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        """Only these nodes' own equations and their children's say anything of them."""
        if len(self._determined):
            return self._model._correlation_given_rest(rows, columns)
        left, right = (self._unit_columns(nodes) for nodes in (rows, columns))
        return np.where(rows[:, None] == columns, 1.0, (0.0 - dense(left.T @ right)).clip(-1, 1))

    def _unit_columns(self, nodes: Indices) -> Rows:
        """Return these columns of the whitener D^(−1/2)·(I − Bᵀ), at length one."""
        W = scaled(self._residuals[:, nodes], self._noise**-0.5)
        return scaled(W, (W * W).sum(axis=0) ** -0.5, axis=1)

    def _gain(self, wanted: Indices, known: Indices, conditional: Any) -> Values:
        if (kriging := getattr(conditional, "_kriging", None)) is not None:
            return kriging.W[rank_without(wanted, known)] @ kriging.whitener.T
        return self._model._gain(wanted, known, conditional)

    def _marginal(self, indices: Indices) -> Distribution:
        from sparseggm.models.directed.views import ConstrainedJoint, GraphicalJoint

        kind = ConstrainedJoint if len(self._determined) else GraphicalJoint
        return kind(self)._marginal(indices)

    def _condition(self, indices: Indices, values: Values) -> Distribution:
        if len(self._determined) or not 0 < len(indices) <= FEW_NODES:
            return self._model._condition(indices, values)
        from sparseggm.models.directed.views import Conditional

        return Conditional(self, indices, values)


def _flops(model: Any) -> float:
    """Return about how much work factorising a model takes."""
    precision = model._precision
    dense_rows = 0 if precision.G is None else precision.G.shape[0]
    return precision.analysis.flops + LEMMA_FLOPS * len(model) * dense_rows**2

"""The directed form: each node is a linear function of its parents, plus its own noise."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels, Nodes, as_labels
from sparseggm.labels.arrays import (
    MatrixLike,
    as_rows,
    model_labels,
    paired,
    square_in_node_order,
    square_labels,
)
from sparseggm.labels.values import Data, shape_of
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.compressed import Compressed, compressed, to_scipy
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.separation import GraphQueries

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm import Gaussian, GraphicalModel
    from sparseggm.laws.directed.law import DirectedLaw
    from sparseggm.structure.d_separation import DirectedSearch


class GaussianDAG(Distribution, GraphQueries, form="directed"):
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

    _law: DirectedLaw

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
        self._hold(_read_law(labels, compressed(B), noise, intercept))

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

        return wrap(_read_law(*read_directed(G)))

    @property
    def graph(self) -> nx.DiGraph:
        """A new networkx graph with the attributes that `from_networkx` reads."""
        from sparseggm.models.graphs import directed_graph

        return directed_graph(
            self._nodes, self._law.arcs.children, self._law.noise, self._law.intercept
        )

    @property
    def weights(self) -> sparse.csr_array:
        """A copy of the sparse matrix B[parent, child]."""
        return to_scipy(self._law.arcs.children).copy()

    @property
    def noise_variance(self) -> Values:
        """Each node's variance given its parents."""
        return self._law.noise.copy()

    @property
    def intercept(self) -> Values:
        """Each node's mean when its parents are zero."""
        return self._law.intercept.copy()

    if TYPE_CHECKING:  # these leave the directed form

        def marginal(self, nodes: Nodes) -> GraphicalModel: ...  # type: ignore[override]

        def condition(  # type: ignore[override]
            self, nodes: Nodes | Data = None, values: Data | None = None
        ) -> GraphicalModel: ...

    def to_model(self) -> GraphicalModel:
        """Return the information form, J = (I − B)D⁻¹(I − B)ᵀ.

        It joins the parents of each node, so it can show fewer independences than the DAG.

        >>> GaussianDAG([[0, 1], [0, 0]], noise_variance=1).to_model().J.toarray()
        array([[ 2., -1.],
               [-1.,  1.]])
        """
        if len(self._law.determined):
            node = self._nodes[self._law.determined[0]]
            raise NotPositiveDefiniteError(
                f"Node {node!r} has no noise, so this DAG has no information form. "
                "Give it a positive noise_variance, or use to_gaussian().",
                node,
            )
        return wrap(self._law.moral)

    def intervene(self, nodes: Nodes | Data = None, values: Data | None = None) -> GaussianDAG:
        """Return the DAG of the other nodes once these are set, by a mapping or `nodes, values`.

        Unlike conditioning, this changes only their descendants.

        >>> chain = GaussianDAG([[0, 2, 0], [0, 0, 2], [0, 0, 0]], noise_variance=1)
        >>> chain.intervene({1: 5.0}).mean()
        array([ 0., 10.])
        """
        return wrap(self._law.intervene(*self._nodes.assignment(nodes, values)))

    def to_gaussian(self) -> Gaussian:
        """Return the dense covariance form."""
        return wrap(self._law.to_covariance(np.arange(len(self), dtype=np.int32)))

    def __repr__(self) -> str:
        return f"<GaussianDAG: {len(self):,} nodes, {self._law.arcs.size - len(self):,} arcs>"

    @once
    def _search(self) -> DirectedSearch:
        return self._law.search


def _read_law(nodes: Labels, children: Compressed, noise: Data, intercept: Data) -> DirectedLaw:
    from sparseggm.laws.directed.law import DirectedLaw  # other forms never need its kernels

    intercept = nodes.align(intercept, "intercept", scalar=True)
    noise = nodes.align(noise, "noise_variance", scalar=True)
    if (noise < 0).any():
        v = int(noise.argmin())
        raise ValueError(
            f"noise_variance must not be negative, but is {noise[v]} at node {nodes[v]!r}."
        )
    return DirectedLaw(nodes, children, noise, intercept)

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
from sparseggm.models.separation import DirectedQueries

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.laws.directed.law import DirectedLaw
    from sparseggm.models.gaussian import Gaussian
    from sparseggm.models.graphical import GraphicalModel
    from sparseggm.structure.d_separation import DirectedSearch


class GaussianDAG(Distribution, DirectedQueries, form="directed"):
    """A Gaussian Bayesian network: each node is a linear function of its parents, plus noise.

    x[child] = intercept[child] + Σ weights[parent, child]·x[parent] + noise[child].

    Parameters
    ----------
    weights : sparse matrix or array_like
        A square matrix whose nonzeros are the arcs. The nodes may come in any order.
    noise_variance : float, array_like or mapping
        One for all nodes, or one for each. Where it is zero, the parents determine the node.
    intercept : float, array_like or mapping, default 0
        Each node's mean when its parents are zero.
    nodes : sequence of labels, optional
        By default the labels of the other arguments, or else 0..n-1.

    Raises
    ------
    ValueError
        If the arcs form a cycle, or a noise variance is negative.

    References
    ----------
    .. [1] R. D. Shachter and C. R. Kenley, "Gaussian influence diagrams", Management Science 35,
       1989.

    Examples
    --------
    >>> import sparseggm as sg
    >>> weights = [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    >>> dag = sg.GaussianDAG(weights, noise_variance=1, nodes=["rain", "hose", "wet"])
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
        """Return the DAG whose numbers are a graph's attributes.

        Parameters
        ----------
        G : networkx.DiGraph
            With edge attribute "weight", and node attributes "noise_variance" and "intercept". A
            missing intercept is zero.

        Returns
        -------
        GaussianDAG
            On the graph's nodes, in their order.

        Raises
        ------
        ValueError
            If another attribute is missing, or G is undirected, a multigraph, or has a cycle.

        Examples
        --------
        >>> import networkx as nx
        >>> import sparseggm as sg
        >>> G = nx.DiGraph([("a", "b", {"weight": 3})])
        >>> nx.set_node_attributes(G, 1.0, "noise_variance")
        >>> sg.GaussianDAG.from_networkx(G).variance("b")
        10.0
        """
        from sparseggm.models.graphs import read_directed

        return wrap(_read_law(*read_directed(G)))

    @property
    def graph(self) -> nx.DiGraph:
        """A new networkx graph with the attributes that `from_networkx` reads.

        Examples
        --------
        >>> import sparseggm as sg
        >>> dag = sg.GaussianDAG([[0, 2], [0, 0]], noise_variance=[1, 3], intercept=5)
        >>> list(dag.graph.edges(data="weight"))
        [(0, 1, 2.0)]
        """
        from sparseggm.models.graphs import directed_graph

        return directed_graph(
            self._nodes, self._law.arcs.children, self._law.noise, self._law.intercept
        )

    @property
    def weights(self) -> sparse.csr_array:
        """A copy of the sparse matrix B[parent, child].

        Examples
        --------
        >>> import sparseggm as sg
        >>> dag = sg.GaussianDAG([[0, 2], [0, 0]], noise_variance=[1, 3], intercept=5)
        >>> dag.weights.toarray()
        array([[0., 2.],
               [0., 0.]])
        """
        return to_scipy(self._law.arcs.children).copy()

    @property
    def noise_variance(self) -> Values:
        """Each node's variance given its parents.

        Examples
        --------
        >>> import sparseggm as sg
        >>> dag = sg.GaussianDAG([[0, 2], [0, 0]], noise_variance=[1, 3], intercept=5)
        >>> dag.noise_variance, dag.variance()
        (array([1., 3.]), array([1., 7.]))
        """
        return self._law.noise.copy()

    @property
    def intercept(self) -> Values:
        """Each node's mean when its parents are zero.

        Examples
        --------
        >>> import sparseggm as sg
        >>> dag = sg.GaussianDAG([[0, 2], [0, 0]], noise_variance=[1, 3], intercept=5)
        >>> dag.intercept, dag.mean()
        (array([5., 5.]), array([ 5., 15.]))
        """
        return self._law.intercept.copy()

    if TYPE_CHECKING:  # these leave the directed form

        def marginal(self, nodes: Nodes) -> GraphicalModel: ...  # type: ignore[override]

        def condition(  # type: ignore[override]
            self, nodes: Nodes | Data = None, values: Data | None = None
        ) -> GraphicalModel: ...

    def to_model(self) -> GraphicalModel:
        """Return the information form, J = (I − B)D⁻¹(I − B)ᵀ.

        Returns
        -------
        GraphicalModel
            It joins the parents of each node, so it can show fewer independences than the DAG.

        Raises
        ------
        NotPositiveDefiniteError
            If a node has no noise.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GaussianDAG([[0, 1], [0, 0]], noise_variance=1).to_model().J.toarray()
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
        """Return the DAG of the other nodes once some are set from outside: Pearl's do-operator.

        Unlike conditioning, this changes only their descendants.

        Parameters
        ----------
        nodes : mapping, Series, label or sequence of labels
            A value for each of some labels, or else the labels alone.
        values : float or array_like, optional
            If `nodes` holds labels alone: one value for all, or one for each.

        Returns
        -------
        GaussianDAG
            Without those nodes, whose effects are now in their children's intercepts.

        References
        ----------
        .. [1] J. Pearl, Causality, 2nd edition, Cambridge University Press, 2009.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.GaussianDAG([[0, 2, 0], [0, 0, 2], [0, 0, 0]], noise_variance=1)
        >>> chain.intervene({1: 5.0}).mean()
        array([ 0., 10.])
        """
        return wrap(self._law.intervene(*self._nodes.assignment(nodes, values)))

    def to_gaussian(self) -> Gaussian:
        """Return the dense covariance form.

        Returns
        -------
        Gaussian
            The same distribution. A node without noise makes it singular.

        Raises
        ------
        MemoryError
            If the n × n covariance does not fit.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GaussianDAG([[0, 2], [0, 0]], noise_variance=1).to_gaussian().covariance([0, 1])
        array([[1., 2.],
               [2., 5.]])
        """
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

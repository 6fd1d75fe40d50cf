"""The information form with its graph: the package's main class."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from sparseggm.labels import Labels, Node, Nodes, as_labels
from sparseggm.labels.arrays import MatrixLike, model_labels, paired, square_labels
from sparseggm.labels.values import Data
from sparseggm.lazy import once
from sparseggm.linalg.analysis import Backend, Ordering, check_options
from sparseggm.linalg.matrix import stored_zeros
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.structure import Structure
from sparseggm.models.distribution import wrap
from sparseggm.models.information import InformationModel, read_matrix, with_linear_term
from sparseggm.models.null_space import read_null_space
from sparseggm.models.separation import Separation

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.models.dag import GaussianDAG
    from sparseggm.structure.separation import Search

NodeOrdering: TypeAlias = str | Iterable[Node]  # a method's name, or the nodes in their order


class GraphicalModel(InformationModel, Separation, form="graphical"):
    """The Gaussian p(x) ∝ exp(hᵀx − xᵀJx/2), whose graph has an edge wherever J is nonzero.

    Models are immutable. They factorise J on the first query that needs it, and only once.

    Parameters
    ----------
    J : sparse matrix or array_like
        The symmetric precision matrix, with both triangles.
    h : array_like or mapping, optional
        The potential vector. Zero by default.
    mean : float, array_like or mapping, optional
        The mean J⁻¹h, in place of `h`.
    nodes : sequence of labels, optional
        Labels for J's rows. By default they are those that J, h or mean has, or else 0..n-1.
    null_space : sparse matrix or array_like, optional
        An n × k matrix that declares J's flat directions. The model is then improper until
        data or constraints fix those.
    ordering : str or sequence of labels, default "auto"
        "auto", "dissection", "minimum_degree", "metis", "natural", or all the nodes in their
        order of elimination.
    backend : {"native", "cholmod", "iterative"} or DaskBackend, default "native"
        What computes the factor, or does without one. Derived models inherit it.

    Raises
    ------
    ValueError
        If J is not square, finite and symmetric, or does not send `null_space` to zero. Whether it
        is positive definite shows only at the first numerical query.

    References
    ----------
    .. [1] H. Rue and L. Held, Gaussian Markov Random Fields: Theory and Applications,
       Chapman & Hall/CRC, 2005.

    Examples
    --------
    >>> import sparseggm as sg
    >>> model = sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], nodes=["a", "b", "c"])
    >>> model.variance()
    array([0.75, 1.  , 0.75])
    >>> model.condition({"b": 1.0}).mean()
    array([0.5, 0.5])
    """

    def __init__(
        self,
        J: MatrixLike,
        h: Data | None = None,
        *,
        mean: Data | None = None,
        nodes: Nodes = None,
        null_space: MatrixLike | None = None,
        ordering: NodeOrdering = "auto",
        backend: Backend = "native",
    ) -> None:
        h, mean = paired(h, nodes, "h"), paired(mean, nodes, "mean")
        labels = model_labels(nodes, square_labels(J), h, mean)
        matrix = read_matrix(J, labels)
        labels = as_labels(labels, matrix.n)
        order = _read_ordering(ordering, labels)
        check_options(order, backend)
        flat = None
        if null_space is not None:
            flat = read_null_space(null_space, matrix, labels)
        structure = Structure.of(matrix.pattern, flat, order, stored_zeros(J, matrix))
        precision = Precision.assembled(matrix, structure, labels.label, backend)
        self._hold(with_linear_term(precision, labels, h, mean))

    @classmethod
    def from_networkx(
        cls,
        G: nx.Graph,
        *,
        null_space: MatrixLike | None = None,
        ordering: NodeOrdering = "auto",
        backend: Backend = "native",
    ) -> GraphicalModel:
        """Return the model whose numbers are a graph's attributes.

        Parameters
        ----------
        G : networkx.Graph
            With node attributes "J" (the diagonal) and "h" (optional), and edge attribute "J".
        null_space : sparse matrix or array_like, optional
            An n × k matrix that declares J's flat directions. The model is then improper until
            data or constraints fix those.
        ordering : str or sequence of labels, default "auto"
            "auto", "dissection", "minimum_degree", "metis", "natural", or all the nodes in their
            order of elimination.
        backend : {"native", "cholmod", "iterative"} or DaskBackend, default "native"
            What computes the factor. Derived models inherit it.

        Returns
        -------
        GraphicalModel
            On the graph's nodes, in their order.

        Raises
        ------
        ValueError
            If an attribute "J" is missing, or G is directed, a multigraph, or has a self-loop.

        Examples
        --------
        >>> import sparseggm as sg
        >>> G = sg.GraphicalModel([[2, -1], [-1, 2]], nodes=["a", "b"]).graph
        >>> sg.GraphicalModel.from_networkx(G).J.toarray()
        array([[ 2., -1.],
               [-1.,  2.]])
        """
        from sparseggm.models.graphs import read_undirected

        nodes, J, h = read_undirected(G)
        return GraphicalModel(
            J, h, nodes=nodes, null_space=null_space, ordering=ordering, backend=backend
        )

    @property
    def graph(self) -> nx.Graph:
        """A new networkx graph, with the attributes that `from_networkx` reads.

        Examples
        --------
        >>> import sparseggm as sg
        >>> list(sg.chain(3).graph.edges(data="J"))
        [(0, 1, -1.0), (1, 2, -1.0)]
        """
        from sparseggm.models.graphs import undirected_graph

        return undirected_graph(self._nodes, self.J, self.h)

    def junction_tree(self) -> nx.Graph:
        """Return a tree of the maximal cliques of the graph, once elimination has filled it in.

        The cliques that hold any one node are connected. The model's `ordering` decides the fill.

        Returns
        -------
        networkx.Graph
            Its nodes are frozensets of labels. It has a tree for each component of the graph.

        Raises
        ------
        MemoryError
            If the cliques do not fit.

        References
        ----------
        .. [1] J. R. S. Blair and B. Peyton, "An introduction to chordal graphs and clique trees",
           in Graph Theory and Sparse Matrix Computation, Springer, 1993.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sorted(map(sorted, sg.chain(4).junction_tree()))
        [[0, 1], [1, 2], [2, 3]]
        """
        return self.elimination._junction_tree()

    def to_dag(self, order: Nodes = None, *, tolerance: float | None = None) -> GaussianDAG:
        """Return the chain rule p(x₁)p(x₂ | x₁)… as a DAG on the same nodes.

        Parameters
        ----------
        order : sequence of labels, optional
            All the nodes, with parents before their children. By default, `nodes`.
        tolerance : float, optional
            Asks for an approximation, without the arcs that weak on the correlation scale. By
            default only round-off is dropped, and only where no variance depends on it.

        Returns
        -------
        GaussianDAG
            The same distribution, with its nodes in the same order.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.
        MemoryError
            If the arcs do not fit. The order ``model.elimination.order[::-1]`` needs few.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.GraphicalModel([[2, -1], [-1, 4]]).to_dag().weights.toarray()
        array([[0.  , 0.25],
               [0.  , 0.  ]])
        """
        from sparseggm.laws.conversions import information_to_directed

        sequence = self._nodes.permutation(self._nodes if order is None else order, "order")
        return wrap(information_to_directed(self._law, sequence, tolerance))

    @once
    def _search(self) -> Search:
        return self._law.search


def _read_ordering(ordering: NodeOrdering, labels: Labels) -> Ordering:
    if isinstance(ordering, str):
        return ordering
    if not hasattr(ordering, "__iter__"):
        raise ValueError(f"ordering must be a name or a sequence of nodes, not {ordering!r}.")
    return labels.permutation(ordering, "ordering")

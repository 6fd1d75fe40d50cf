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
from sparseggm.linalg.round_off import epsilon_of
from sparseggm.linalg.structure import Structure
from sparseggm.models.distribution import wrap
from sparseggm.models.information import InformationModel, read_matrix, with_linear_term
from sparseggm.models.null_space import read_null_space
from sparseggm.models.separation import Separation

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm import GaussianDAG
    from sparseggm.structure.separation import UndirectedSearch

NodeOrdering: TypeAlias = str | Iterable[Node]  # a method's name, or the nodes in their order


class GraphicalModel(InformationModel, Separation, form="graphical"):
    """The Gaussian p(x) ∝ exp(hᵀx − xᵀJx/2), whose graph has an edge wherever J is nonzero.

    Models are immutable. They factorise J on the first query that needs it, and only once.

    Parameters
    ----------
    J
        The symmetric precision matrix: any scipy.sparse format, or array-like.
    h, mean
        The potential vector, or the mean J⁻¹h. Neither means zero.
    nodes
        Labels for J's rows. By default they are those that J, h or mean has, or else 0..n-1.
    null_space
        An n × k matrix, sparse or dense, that declares J's flat directions. The model is then
        improper until data or constraints fix those.
    ordering
        "auto", "dissection", "minimum_degree", "metis", "natural", or a sequence of all nodes.
    backend
        "native", "cholmod" or a `DaskBackend`. Derived models inherit it.

    Examples
    --------
    >>> model = GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], nodes=["a", "b", "c"])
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
            flat = read_null_space(null_space, matrix, labels, epsilon_of(J))
        structure = Structure.of(matrix.pattern, flat, order)
        structure.zeros = stored_zeros(J, matrix)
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
        """Read node attributes "J" (the diagonal) and "h" (optional), and edge attribute "J".

        `options` are the constructor's `null_space`, `ordering` and `backend`.

        >>> G = GraphicalModel([[2, -1], [-1, 2]], nodes=["a", "b"]).graph
        >>> GraphicalModel.from_networkx(G).J.toarray()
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
        """A new networkx graph, with the attributes that `from_networkx` reads."""
        from sparseggm.models.graphs import undirected_graph

        return undirected_graph(self._nodes, self.J, self.h)

    def to_dag(self, order: Nodes = None, *, tolerance: float | None = None) -> GaussianDAG:
        """Return the chain rule p(x₁)p(x₂ | x₁)… as a DAG on the same nodes.

        Parents precede their children in `order`, which is `nodes` by default. Round-off makes no
        arcs, unless a variance depends on them. A `tolerance` asks for an approximation, without
        the arcs that weak on the correlation scale.

        >>> GraphicalModel([[2, -1], [-1, 4]]).to_dag().weights.toarray()
        array([[0.  , 0.25],
               [0.  , 0.  ]])
        """
        from sparseggm.laws.conversions import information_to_directed

        sequence = self._nodes.permutation(self._nodes if order is None else order, "order")
        return wrap(information_to_directed(self._law, sequence, tolerance))

    @once
    def _search(self) -> UndirectedSearch:
        return self._law.search


def _read_ordering(ordering: NodeOrdering, labels: Labels) -> Ordering:
    if isinstance(ordering, str):
        return ordering
    if not hasattr(ordering, "__iter__"):
        raise ValueError(f"ordering must be a name or a sequence of nodes, not {ordering!r}.")
    return labels.permutation(ordering, "ordering")

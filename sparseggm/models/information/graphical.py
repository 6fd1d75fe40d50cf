"""The information form with its graph: the package's main class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import once
from sparseggm.linalg.analysis import check_options
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import dense
from sparseggm.linalg.matrix import Symmetric, checked
from sparseggm.models.arrays import model_labels, paired, square_in_node_order, square_labels
from sparseggm.models.distribution import Distribution
from sparseggm.models.information.form import InformationForm
from sparseggm.models.information.null_space import read_null_space, surviving
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Determinant, Options, Precision, pair_sums
from sparseggm.models.labels import Labels, Nodes, as_labels
from sparseggm.models.separation import Separation

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.models.directed.dag import GaussianDAG
    from sparseggm.structure.separation import UndirectedSearch


class Elimination(NamedTuple):
    """What factorising a model will take, from its pattern alone."""

    order: Labels
    """The nodes, in the order of their elimination."""
    nnz: int
    """The entries of the Cholesky factor, with no padding."""
    flops: float
    width: int
    bytes: int
    method: str
    """How the order was found, which tells what "auto" chose."""


class GraphicalModel(InformationForm, Separation):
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
        J: Any,
        h: Any = None,
        *,
        mean: Any = None,
        nodes: Nodes = None,
        null_space: Any = None,
        ordering: Any = "auto",
        backend: Any = "native",
    ) -> None:
        h, mean = paired(h, nodes, "h"), paired(mean, nodes, "mean")
        labels = model_labels(nodes, square_labels(J), h, mean)
        matrix = _checked(J, labels)
        self._nodes = labels = as_labels(labels, matrix.n)
        options = Options(_read_ordering(ordering, labels), backend)
        check_options(*options)
        flat = None if null_space is None else read_null_space(null_space, matrix, labels)
        self._potential = _with_linear_term(Precision(matrix, labels, options, flat), h, mean)

    @classmethod
    def _trusted(
        cls,
        J: Symmetric,
        nodes: Labels,
        flat: Basis | None = None,
        determinant: Determinant | None = None,
    ) -> GraphicalModel:
        """Take over a matrix of our own making and its flat directions, unchecked. h is zero."""
        precision = Precision(J, nodes, Options(), flat, determinant=determinant)
        return GraphicalModel._wrap(Potential(precision))

    @classmethod
    def from_networkx(cls, G: nx.Graph, **options: Any) -> GraphicalModel:
        """Read node attributes "J" (the diagonal) and "h" (optional), and edge attribute "J".

        `options` are the constructor's `null_space`, `ordering` and `backend`.

        >>> G = GraphicalModel([[2, -1], [-1, 2]], nodes=["a", "b"]).graph
        >>> GraphicalModel.from_networkx(G).J.toarray()
        array([[ 2., -1.],
               [-1.,  2.]])
        """
        from sparseggm.models.graphs import read_undirected

        nodes, J, h = read_undirected(G)
        return GraphicalModel(J, h, nodes=nodes, **options)

    @property
    def graph(self) -> nx.Graph:
        """A new networkx graph, with the attributes that `from_networkx` reads."""
        from sparseggm.models.graphs import undirected_graph

        return undirected_graph(self._nodes, self.J, self.h)

    @property
    def elimination(self) -> Elimination:
        """The order, fill, flops, width and memory of the factorisation, without doing it.

        >>> star = [[2, -1, -1], [-1, 2, 0], [-1, 0, 2]]
        >>> GraphicalModel(star, ordering=[0, 1, 2]).elimination.nnz  # the hub first fills in
        6
        """
        cost = self._precision.analysis
        order = self._nodes.take(cost.order)
        return Elimination(order, cost.nnz, cost.flops, cost.width, cost.bytes, cost.method)

    def with_parameters(self, J: Any = None, h: Any = None, *, mean: Any = None) -> GraphicalModel:
        """Return a model on the same nodes, which reuses the analysis, or the factor if J is kept.

        A new J needs h or mean, unless h is zero. It keeps the flat directions that it shares.

        >>> GraphicalModel([[2, -1], [-1, 2]]).with_parameters(h=[3, 0]).mean()
        array([2., 1.])
        """
        precision = self._precision
        if h is None and mean is None:
            if J is None:
                return self
            if self._potential.full_h.any():
                raise ValueError(
                    "A new J needs h or mean, because keeping one would change the other. "
                    "Pass h=model.h or mean=model.mean()."
                )
        if J is not None:
            matrix = _checked(J, self._nodes)
            precision = precision.with_matrix(matrix, surviving(precision.null_space, matrix))
        return GraphicalModel._wrap(_with_linear_term(precision, h, mean))

    def edge_covariance(self) -> sp.csc_array:
        """Return the covariances on J's pattern and the diagonal: the gradient of `logdet`.

        >>> GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).edge_covariance().toarray()
        array([[0.75, 0.5 , 0.  ],
               [0.5 , 1.  , 0.5 ],
               [0.  , 0.5 , 0.75]])
        """
        precision = self._precision
        if precision.is_plain:
            return precision.proper_factor().inverse_on_pattern()
        # The variance of the sum of two standardised nodes is 2 + 2ρ.
        std, edges = self.std(), sp.triu(self.J, 1, "coo")
        correlation = self._quadratic_forms(pair_sums(edges.row, edges.col, 1 / std)) / 2 - 1
        edges.data = correlation * std[edges.row] * std[edges.col]
        return sp.csc_array(edges + edges.T + sp.diags_array(self._variance()))

    def to_dag(self, order: Nodes = None, *, tolerance: float = 1e-10) -> GaussianDAG:
        """Return the chain rule p(x₁)p(x₂ | x₁)… as a DAG on the same nodes.

        Parents precede their children in `order`, which is `nodes` by default. Arcs weaker than
        `tolerance`, on the correlation scale, are dropped.

        >>> GraphicalModel([[2, -1], [-1, 4]]).to_dag().weights.toarray()
        array([[0.  , 0.25],
               [0.  , 0.  ]])
        """
        from sparseggm.models.directed.chain_rule import chain_rule

        return chain_rule(self, order, tolerance)

    @once
    def _search(self) -> UndirectedSearch:
        from sparseggm.structure.separation import UndirectedSearch

        precision = self._precision
        search = UndirectedSearch(precision.J.pattern)
        return search if precision.G is None else search.coupled(precision.G)

    def _narrowed(self, *groups: Indices) -> tuple[Distribution, Sequence[Indices]]:
        nodes = np.unique(np.concatenate(groups))
        small = self._marginal(nodes)._from_covariance
        if small is None:
            return self, groups
        return GraphicalModel._wrap(small), [nodes.searchsorted(g).astype(np.int32) for g in groups]

    def _correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        """Read −Jᵢⱼ / √(JᵢᵢJⱼⱼ) off the matrix."""
        J, G = self._precision.rows, self._precision.G
        if not len(rows) or not len(columns):
            return np.empty((len(rows), len(columns)))
        both = np.concatenate([rows, columns])
        block, diagonal = dense(J[np.ix_(rows, columns)]), J[both, both]
        if G is not None:
            block += (G[:, rows].T @ G[:, columns]).toarray()
            diagonal += G[:, both].power(2).sum(axis=0)
        same = rows[:, None] == columns
        products = np.outer(*np.split(np.sqrt(diagonal.clip(0)), [len(rows)]))
        if (bad := (products == 0) | (~same & (np.abs(block) >= products))).any():
            i, j = np.argwhere(bad)[0]
            a, b = self._nodes[rows[i]], self._nodes[columns[j]]
            raise NotPositiveDefiniteError(
                f"J is not positive definite on nodes {a!r} and {b!r}, so they have no partial "
                "correlation.",
                a,
            )
        return np.where(same, 1.0, 0.0 - block / products)


def _checked(J: Any, labels: Labels | None) -> Symmetric:
    if labels is None:
        return checked(J)
    J = square_in_node_order(J, labels, "J")
    matrix = checked(J, lambda index: labels[index] if index < len(labels) else index)
    if matrix.n != len(labels):
        raise ValueError(f"J is {matrix.n} × {matrix.n}, but nodes has length {len(labels)}.")
    return matrix


def _read_ordering(ordering: Any, labels: Labels) -> Any:
    if isinstance(ordering, str):
        return ordering
    if not hasattr(ordering, "__iter__"):
        raise ValueError(f"ordering must be a name or a sequence of nodes, not {ordering!r}.")
    return labels.permutation(ordering, "ordering")


def _with_linear_term(precision: Precision, h: Any, mean: Any) -> Potential:
    if h is not None and mean is not None:
        raise ValueError("Pass h or mean, not both: h = J @ mean.")
    if mean is not None:
        return Potential.centred(precision, precision.nodes.align(mean, "mean", scalar=True))
    y = np.zeros(0 if precision.G is None else precision.G.shape[0])
    return Potential(precision, None if h is None else precision.nodes.align(h, "h"), y)

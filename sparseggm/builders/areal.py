"""Conditional autoregressions, for areas that a graph makes neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Protocol, TypeGuard, cast

import numpy as np
from scipy import sparse

from sparseggm.builders.null_spaces import levels, piece_numbers, single_nodes
from sparseggm.builders.stencils import trimmed
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.matrices.assembly import adjacency_rows, sum_weights
from sparseggm.labels import Labels, as_labels
from sparseggm.labels.arrays import MatrixLike, model_labels, square_in_node_order, square_labels
from sparseggm.labels.values import axes_of
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.linalg.arrays import Sparse, Values
from sparseggm.linalg.equations.rows import no_rows
from sparseggm.linalg.matrix import Label, Symmetric, allocate, checked
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.recent import recall
from sparseggm.linalg.scalars import positive, real
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Gram, Terms, edge_differences
from sparseggm.models.distribution import wrap
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.models.constrained import ConstrainedModel

# The range of rho is only for a message, so this many Lanczos steps must do.
LANCZOS_STEPS = 300


class Weights(Protocol):
    """libpysal's W, WSP or Graph."""

    @property
    def sparse(self) -> Sparse: ...


def car(
    G: nx.Graph | Weights | MatrixLike,
    rho: float,
    *,
    precision: float = 1.0,
    diagonal: Literal["degree", "identity"] = "degree",
    weight: str | None = None,
) -> GraphicalModel:
    """Return the conditional autoregression with J = precision·(D − rho·W).

    Parameters
    ----------
    G : networkx.Graph, libpysal weights, sparse matrix or array_like
        The map, or its symmetric adjacency matrix W. Self-loops count for nothing.
    rho : float
        The strength of the dependence. Under "degree" any value in (−1, 1) is valid. Under
        "identity" it lies between the reciprocals of W's extreme eigenvalues.
    precision : float, default 1
        A positive factor on J.
    diagonal : {"degree", "identity"}, default "degree"
        Whether D holds the row sums of W, or ones. Under "degree" a node's conditional mean is rho
        times its neighbours' weighted average, and an island is flat until it is observed.
    weight : str, optional
        The edge attribute that holds a graph's weights. By default each edge weighs 1.

    Returns
    -------
    GraphicalModel
        With h = 0, on the graph's nodes in their order.

    Raises
    ------
    NotPositiveDefiniteError
        If rho is outside its valid range, which the message gives.
    ValueError
        If W is not symmetric, as when its rows are standardised, or a weight is negative.

    References
    ----------
    .. [1] J. Besag, "Spatial interaction and the statistical analysis of lattice systems", Journal
       of the Royal Statistical Society B 36, 1974.

    Examples
    --------
    >>> import networkx as nx
    >>> import sparseggm as sg
    >>> sg.car(nx.path_graph("ab"), 0.5).J.toarray()
    array([[ 1. , -0.5],
           [-0.5,  1. ]])
    """
    rho, precision = real(rho, "rho"), positive(precision, "precision")
    if diagonal not in ("degree", "identity"):
        raise ValueError(f'diagonal must be "degree" or "identity", not {diagonal!r}.')
    nodes, W = _adjacency(G, weight)
    degree = _degrees(W, nodes)
    D = degree if diagonal == "degree" else np.ones(len(nodes))
    J = _scaled_difference(np.full(W.n, precision), D, rho, W)
    own = (1 - abs(rho)) * degree if diagonal == "degree" else 1 - abs(rho) * degree
    terms = Terms.of(J.n, Gram(edge_differences, J), diagonal=precision * own)
    model = prior_model(J, nodes, terms, single_nodes(D == 0))
    if ((abs(rho) * degree >= D) & (degree > 0)).any():  # else diagonal dominance settles it
        try:
            model.logdet()  # the model keeps this factor, so a valid rho pays nothing
        except NotPositiveDefiniteError as error:
            low, high = _valid_range(W, D)
            advice = " For rho = 1, use icar." if rho == 1 and diagonal == "degree" else ""
            raise NotPositiveDefiniteError(
                f"rho = {rho} is outside its valid range for this graph, which lies strictly "
                f"between {low:.6g} and {high:.6g}: J is not positive definite.{advice}",
                error.node,
            ) from None
    return model


def icar(
    G: nx.Graph | Weights | MatrixLike,
    *,
    precision: float = 1.0,
    scaled: bool = False,
    weight: str | None = None,
) -> ConstrainedModel:
    """Return the intrinsic CAR, J = precision·(D − W), which sums to zero on each component.

    D holds the row sums of W [1]_. An island is N(0, 1/precision), with no constraint [3]_.

    Parameters
    ----------
    G : networkx.Graph, libpysal weights, sparse matrix or array_like
        The map, or its symmetric adjacency matrix W. Self-loops count for nothing.
    precision : float, default 1
        A positive factor on J.
    scaled : bool, default False
        Give the variances in each component a geometric mean of 1/precision, so that `precision`
        means the same on any map [2]_.
    weight : str, optional
        The edge attribute that holds a graph's weights. By default each edge weighs 1.

    Returns
    -------
    ConstrainedModel
        On the graph's nodes, in their order. A map with no edges needs no constraint, and gives a
        GraphicalModel.

    Raises
    ------
    ValueError
        If W is not symmetric, as when its rows are standardised, or a weight is negative.

    References
    ----------
    .. [1] J. Besag, J. York and A. Mollié, "Bayesian image restoration, with two applications in
       spatial statistics", Annals of the Institute of Statistical Mathematics 43, 1991.
    .. [2] S. H. Sørbye and H. Rue, "Scaling intrinsic Gaussian Markov random field priors in
       spatial modelling", Spatial Statistics 8, 2014.
    .. [3] A. Freni-Sterrantino, M. Ventrucci and H. Rue, "A note on intrinsic conditional
       autoregressive models for disconnected graphs", Spatial and Spatio-temporal Epidemiology 26,
       2018.

    Examples
    --------
    >>> import networkx as nx
    >>> import sparseggm as sg
    >>> (9 * sg.icar(nx.path_graph(3)).variance()).round(6)
    array([5., 2., 5.])
    """
    scale = positive(precision, "precision")
    nodes, W = _adjacency(G, weight)
    degree = _degrees(W, nodes)
    variances = np.ones(W.n)
    if scaled:
        variances = recall(("ICAR scales", W), lambda: _typical_variances(W, degree, nodes))
    return cast("ConstrainedModel", wrap(Explicit(_intrinsic(W, degree, nodes, scale * variances))))


def _intrinsic(W: Symmetric, degree: Values, nodes: Labels, scales: Values) -> CanonicalForm:
    """Return the constrained form. `scales` is constant on each component."""
    J = _scaled_difference(scales, np.where(degree > 0, degree, 1.0), 1.0, W)
    pieces = levels(piece_numbers(J))
    null_space = pieces.take(degree[pieces.pivots] > 0)
    islands = None if degree.all() else scales * (degree == 0)
    terms = Terms.of(J.n, Gram(edge_differences, J), diagonal=islands)
    structure = Structure(J.pattern, "auto", null_space, null_space.rows, no_rows(J.n))
    precision = Precision(J, structure, terms, nodes.label)
    return CanonicalForm(precision, nodes, terms, b=np.zeros(len(null_space.pivots)))


def _typical_variances(W: Symmetric, degree: Values, nodes: Labels) -> Values:
    """Return, at each node, the geometric mean of its component's variances at precision 1."""
    variances, pieces = (
        _intrinsic(W, degree, nodes, np.ones(W.n)).precision.variance,
        piece_numbers(W),
    )
    return np.exp(np.bincount(pieces, np.log(variances)) / np.bincount(pieces))[pieces]


def _adjacency(G: nx.Graph | Weights | MatrixLike, weight: str | None) -> tuple[Labels, Symmetric]:
    """Return the nodes and W. Its diagonal, the self-loops, counts for nothing."""
    if hasattr(G, "is_directed"):
        from sparseggm.models.graphs import read_adjacency

        nodes, given = read_adjacency(G, weight)
        W = _symmetric(given, nodes.label)
    elif weight is None and _is_libpysal(G):
        ids = getattr(G, "unique_ids", getattr(G, "id_order", None))
        nodes = as_labels(ids, G.sparse.shape[0])
        W = _symmetric(G.sparse, nodes.label)
    elif weight is None and (
        sparse.issparse(G) or isinstance(G, np.ndarray | list) or len(axes_of(G)) == 2
    ):
        if (labels := model_labels(None, square_labels(G))) is None:
            W = _symmetric(G, int)
        else:
            W = _symmetric(square_in_node_order(G, labels, "W"), labels.label)
        nodes = as_labels(labels, W.n)
    else:
        raise TypeError(
            "G must be a networkx graph, or libpysal's weights or an adjacency matrix with no "
            f"weight=, but it is a {type(G).__name__}."
        )
    return nodes, W


def _is_libpysal(G: object) -> TypeGuard[Weights]:
    return hasattr(type(G), "id_order") or hasattr(type(G), "unique_ids")


def _symmetric(W: MatrixLike, label: Label) -> Symmetric:
    try:
        return checked(W, label, "W")
    except ValueError as error:
        if not str(error).startswith("W is not symmetric"):
            raise
        raise ValueError(
            f"{error} If its rows are standardised, pass the symmetric weights, since "
            'diagonal="degree" standardises them, as does icar. In libpysal, transform "B" gives '
            "binary weights, and one-way neighbours such as KNN's need symmetrize()."
        ) from None


def _degrees(W: Symmetric, nodes: Labels) -> Values:
    degree = np.empty(W.n)
    if (entry := sum_weights(*W, degree)) >= 0:
        edge = nodes[W.entry_rows()[entry]], nodes[W.indices[entry]]
        raise ValueError(f"Weights must not be negative, but edge {edge!r} has {W.data[entry]}.")
    return degree


def _scaled_difference(scales: Values, D: Values, rho: float, W: Symmetric) -> Symmetric:
    """Return diag(scales)·(D − rho·W)."""
    J = allocate(W.n, W.n + len(W.data))
    adjacency_rows(*W, scales, D, rho, *J)
    return trimmed(J).canonical()


def _valid_range(W: Symmetric, D: np.ndarray) -> tuple[float, float]:
    """Return the reciprocals of the extreme eigenvalues of D^(-1/2) W D^(-1/2), by Lanczos."""
    from scipy.linalg import eigvalsh_tridiagonal

    scale = 1 / np.sqrt(np.where(D > 0, D, 1))
    links = _scaled_difference(np.ones(W.n), np.zeros(W.n), -1.0, W).to_scipy()
    x, before = np.random.default_rng(0).random(len(D)), np.zeros(len(D))
    alphas: list[float] = []
    betas = [np.linalg.norm(x)]
    while len(alphas) < LANCZOS_STEPS and (not alphas or betas[-1] > 1e-8 * max(betas[1:])):
        x /= betas[-1]
        y = scale * (links @ (scale * x)) - betas[-1] * before
        alphas.append(x @ y)
        x, before = y - alphas[-1] * x, x
        betas.append(np.linalg.norm(x))
    spectrum = eigvalsh_tridiagonal(alphas, betas[1:-1])
    return 1 / spectrum[0], 1 / spectrum[-1]

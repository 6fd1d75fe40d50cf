"""The maximum-likelihood model with a given graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sparseggm import memory, threads
from sparseggm.builders.parameters import whole
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels, Node, as_labels
from sparseggm.labels.arrays import (
    Matrix,
    MatrixLike,
    as_rows,
    model_labels,
    nodes_last,
    square_in_node_order,
    square_labels,
)
from sparseggm.labels.values import as_floats, axes_of
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.models.graphical import GraphicalModel
from sparseggm.structure.cliques import Cliques, chordal_cliques
from sparseggm.tolerances import COLLINEAR

if TYPE_CHECKING:
    import networkx as nx

GraphLike: TypeAlias = "nx.Graph | Iterable[Iterable[Node]] | MatrixLike | GraphicalModel"

# Columns are gathered about this many numbers at a time, which the cache holds.
CHUNK = 2**17


def fit(data: ArrayLike, graph: GraphLike | None = None, *, ddof: int = 0) -> GraphicalModel:
    """Return the most likely Gaussian that has no edge outside `graph`.

    It has the sample's means, and the sample's covariances on the diagonal and on every edge [1]_.
    That takes far fewer samples than columns if the graph is sparse.

    Parameters
    ----------
    data : array_like, DataFrame or DataArray
        A row for each sample. Its columns are the nodes.
    graph : networkx.Graph, list of edges, adjacency matrix or GraphicalModel, optional
        By default every pair is joined. A column that the graph leaves out is independent of the
        rest. If the columns have no names and the graph's nodes are not numbers, the columns follow
        the graph's order.
    ddof : int, default 0
        Covariances are divided by the number of samples less this.

    Returns
    -------
    GraphicalModel
        With a node for each column, in their order.

    Raises
    ------
    NotPositiveDefiniteError
        If the likelihood has no maximum: samples are too few, or columns constant or collinear.
    ValueError
        If a value is missing or infinite.

    References
    ----------
    .. [1] A. P. Dempster, "Covariance selection", Biometrics 28, 1972.

    Examples
    --------
    >>> import numpy as np
    >>> import sparseggm as sg
    >>> data = np.random.default_rng(0).normal(size=(50, 3)).cumsum(axis=1)
    >>> model = sg.fit(data, [(0, 1), (1, 2)])
    >>> model.is_separated(0, 2, given=1), np.allclose(model.variance(), data.var(axis=0))
    (True, True)
    """
    own, adjacency = _read_graph(graph)
    data = data if own is None else nodes_last(data, own, "data")
    samples, ddof = as_floats(data, "data"), whole(ddof, "ddof")
    if samples.ndim != 2 or not samples.shape[1]:
        raise ValueError(
            f"data must have a row per sample and a column per node, but has shape {samples.shape}."
        )
    count, n = samples.shape
    named = model_labels(None, axes[-1] if (axes := axes_of(data)) else None)
    if named is None and own and len(own) == n and not any(isinstance(v, Number) for v in own):
        named = own
    nodes = as_labels(named, n)
    links = None if adjacency is None else _links(own, adjacency, nodes)
    if count < (least := max(2, ddof + 1)):
        raise NotPositiveDefiniteError(
            f"Too few samples: a variance with ddof={ddof} needs {least}, but data has {count}."
        )
    Z, mean, length = _standardised(samples, nodes)
    if links is None:
        J = _closed_form(Z, [Cliques(np.arange(n, dtype=np.int32)[None], 0)], nodes)
    elif cliques := chordal_cliques(links.pattern):
        J = _closed_form(Z, cliques, nodes)
    else:
        J = _iterated(Z, links, nodes)
    scale = np.sqrt(count - ddof) / length
    with np.errstate(over="ignore"):  # the model names an entry that overflows
        J = J._replace(data=J.data * (scale[J.entry_rows()] * scale[J.indices]))
    return GraphicalModel(J.to_scipy(), mean=mean, nodes=nodes)


def _read_graph(graph: Any) -> tuple[Labels | None, Matrix | None]:
    """Return the graph's own nodes, if it names them, and its adjacency matrix."""
    if graph is None or sparse.issparse(graph) or type(graph) is np.ndarray:
        return None, graph
    if isinstance(graph, GraphicalModel):
        return graph.nodes, graph.J
    if isinstance(graph, np.ndarray) or len(axes_of(graph)) == 2:  # masked, or labelled
        own = model_labels(None, square_labels(graph))
        columns = own or as_labels(None, graph.shape[-1])
        return own, as_rows(square_in_node_order(graph, columns, "graph"), columns, "graph")[0]
    import networkx as nx

    from sparseggm.models.graphs import read_adjacency

    if isinstance(graph, nx.DiGraph):
        raise ValueError("graph is directed. Pass its moral graph, nx.moral_graph(graph).")
    return read_adjacency(graph if type(graph) is nx.Graph else _as_graph(graph), None)


def _links(own: Labels | None, adjacency: Matrix, nodes: Labels) -> Symmetric:
    """Return a matrix on `nodes` with the graph's pattern and the diagonal."""
    n, own = len(nodes), nodes if own is None else own
    if adjacency.shape != (len(own), len(own)):
        raise ValueError(
            f"An adjacency matrix must be {n} × {n}, a row for each column of data, but has "
            f"shape {adjacency.shape}. Pass edges as a list."
        )
    place, (i, j) = nodes.locate(list(own))[0], adjacency.nonzero()
    half = sparse.csr_array((np.ones(len(i)), (place[i], place[j])), shape=(n, n))
    return Symmetric.trusted(half + half.T + sparse.eye_array(n))


def _as_graph(edges: Iterable[Iterable[Node]]) -> nx.Graph:
    import networkx as nx

    try:
        return nx.Graph(edges) if isinstance(edges, nx.Graph) else nx.Graph([*map(_pair, edges)])
    except (TypeError, ValueError, nx.NetworkXError):
        raise TypeError(
            "graph must be a networkx graph, a list of pairs of nodes, a model, or an adjacency "
            f"matrix as an array, but it is a {type(edges).__name__} that is none of those."
        ) from None


def _pair(edge: Iterable[Node]) -> tuple[Node, Node]:
    a, b = edge
    return a, b


def _standardised(samples: Values, nodes: Labels) -> tuple[Values, Values, Values]:
    """Return the centred columns as rows of length one, with their means and former lengths."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    for j in np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))[:1]:
        row = np.isfinite(samples[:, j]).argmin()
        raise ValueError(
            f"Column {nodes[j]!r} is {samples[row, j]} in row {row}. "
            "Every value must be finite: drop or fill in incomplete samples."
        )
    for j in np.flatnonzero(low == high)[:1]:
        raise NotPositiveDefiniteError(
            f"Column {nodes[j]!r} is constant, so its precision would be infinite. Leave it out.",
            nodes[j],
        )
    mean = samples.mean(axis=0)
    Z = np.subtract(samples.T, mean[:, None], order="C")
    length = np.sqrt(np.vecdot(Z, Z))
    Z /= length[:, None]
    return Z, mean, length


def _correlations(Z: Values, members: Indices) -> Iterator[tuple[Indices, Values]]:
    """Yield some rows of `members` at a time, each with the correlation matrix of its nodes."""
    step = max(CHUNK // (members.shape[1] * Z.shape[1]), 1)
    for start in range(0, len(members), step):
        columns = Z[some := members[start : start + step]]
        with threads.safe_blas(some.shape[1]):
            S = columns @ columns.mT
        yield some, S


def _closed_form(Z: Values, groups: list[Cliques], nodes: Labels) -> Symmetric:
    """Regress each node on the earlier ones of its clique, and add up the residuals' squares."""
    check_size(len(Z), sum(members.size * members.shape[1] for members, _ in groups))
    largest = max((members[0] for members, _ in groups), key=len)
    if len(largest) >= Z.shape[1]:
        raise NotPositiveDefiniteError(
            f"Too few samples for this graph: the clique {nodes.take(np.sort(largest))!r} needs "
            f"{len(largest) + 1}, but data has {Z.shape[1]}. Use a sparser graph.",
            nodes[largest[-1]],
        )
    memory.require(64 * len(largest) ** 2, f"A clique of {len(largest):,} nodes")
    entries = []
    for members, shared in groups:
        for some, S in _correlations(Z, members):
            size = some.shape[1]
            try:
                with threads.safe_blas(size):
                    whitener = np.linalg.inv(np.linalg.cholesky(S))
            except np.linalg.LinAlgError:
                _refuse_collinear(some, S, nodes)
            if not np.square(whitener).sum(axis=1).max() < 1 / COLLINEAR:
                _refuse_collinear(some, S, nodes)
            own = whitener[:, shared:]
            with threads.safe_blas(size):
                J = own.mT @ own
            entries.append((J.ravel(), some.repeat(size), np.tile(some, size).ravel()))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return Symmetric.trusted(sparse.coo_array((values, (rows, columns)), shape=(len(Z), len(Z))))


def _iterated(Z: Values, links: Symmetric, nodes: Labels) -> Symmetric:
    from sparseggm.linalg.covariance_selection import UnboundedLikelihoodError, select_covariance

    edges = np.column_stack(sparse.triu(links.to_scipy(), 1).coords)
    correlations = []
    for some, S in _correlations(Z, edges):
        if not (1 - S[:, 0, 1] ** 2 > COLLINEAR).all() and Z.shape[1] > 2:
            _refuse_collinear(some, S, nodes)
        correlations.append(S[:, 0, 1])
    try:
        return select_covariance(len(Z), edges, np.concatenate(correlations))
    except UnboundedLikelihoodError as error:
        node = nodes[error.args[0]]
        raise NotPositiveDefiniteError(
            f"Too few samples for this graph, or collinear columns: with these {Z.shape[1]} "
            f"samples the likelihood has no maximum that can be found, as the precision of node "
            f"{node!r} keeps growing. Use more samples or a sparser graph.",
            node,
        ) from None


def _refuse_collinear(members: Indices, S: Values, nodes: Labels) -> NoReturn:
    values, vectors = np.linalg.eigh(S)
    worst = values[:, 0].argmin()
    weights = np.abs(vectors[worst, :, 0])
    involved = np.sort(members[worst, weights > 1e-4 * weights.max()])
    raise NotPositiveDefiniteError(
        f"Columns {nodes.take(involved)!r} are collinear, and the graph joins them all, so their "
        "precision would be infinite. Leave one out, or use more samples.",
        nodes[involved[-1]],
    ) from None

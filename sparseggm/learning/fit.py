"""The maximum-likelihood model with a given graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from numpy.typing import ArrayLike

from sparseggm.learning.directed import fit_directed
from sparseggm.learning.graphs import GivenGraph, GraphLike, read_given_graph
from sparseggm.learning.samples import Samples, read_samples
from sparseggm.learning.undirected import fit_complete, fit_undirected
from sparseggm.linalg.scalars import Whole, whole
from sparseggm.models.dag import GaussianDAG
from sparseggm.models.graphical import GraphicalModel

if TYPE_CHECKING:
    import networkx as nx

    from sparseggm.models.independence_graph import IndependenceGraph


@overload
def fit(data: ArrayLike, graph: None = None, *, ddof: Whole = 0) -> GraphicalModel: ...
@overload
def fit(data: ArrayLike, graph: nx.DiGraph | GaussianDAG, *, ddof: Whole = 0) -> GaussianDAG: ...
@overload
def fit(data: ArrayLike, graph: GraphLike, *, ddof: Whole = 0) -> GraphicalModel: ...
@overload
def fit(
    data: ArrayLike, graph: IndependenceGraph, *, ddof: Whole = 0
) -> GraphicalModel | GaussianDAG: ...
def fit(
    data: ArrayLike,
    graph: GraphLike | GaussianDAG | IndependenceGraph | None = None,
    *,
    ddof: Whole = 0,
) -> GraphicalModel | GaussianDAG:
    """Return the most likely Gaussian that has no edge outside `graph`.

    On an undirected graph it has the sample's means, and the sample's covariances on the diagonal
    and on every edge [1]_. On a directed one, each node is regressed on its parents. Either takes
    far fewer samples than columns if the graph is sparse.

    Parameters
    ----------
    data : array_like, DataFrame or DataArray
        A row for each sample. Its columns are the nodes.
    graph : networkx.Graph or DiGraph, edges, adjacency matrix, IndependenceGraph or model, optional
        By default every pair is joined. A column that the graph leaves out is independent of the
        rest. If the columns have no names and the graph's nodes are not numbers, the columns follow
        the graph's order.
    ddof : int, default 0
        Covariances are divided by the number of samples less this.

    Returns
    -------
    GraphicalModel or GaussianDAG
        With a node for each column, in their order. A directed graph gives the latter.

    Raises
    ------
    NotPositiveDefiniteError
        If the likelihood has no maximum: samples are too few, or columns constant or collinear.
    ValueError
        If a value is missing, infinite or text, or the arcs form a cycle.
    ConvergenceError
        If J's relative error stays above 1e-5.

    Warns
    -----
    scipy.linalg.LinAlgWarning
        If it stays above 1e-10.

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
    given = None if graph is None else read_given_graph(graph)
    samples = read_samples(data, given.nodes if given else None, whole(ddof, "ddof"))
    if given is None:
        return samples.model(fit_complete(samples))
    return fit_given_graph(samples, given)


def fit_given_graph(samples: Samples, given: GivenGraph) -> GraphicalModel | GaussianDAG:
    """Return the most likely model on a graph of either kind."""
    links = given.on(samples.nodes)
    if given.is_directed:
        return fit_directed(samples, links)
    for i, j in zip(*(links > links.T).nonzero(), strict=True):
        raise ValueError(
            f"The adjacency matrix links {samples.nodes[i]!r} to {samples.nodes[j]!r}, but not the "
            "reverse. For edges, add its transpose. For arcs, pass an nx.DiGraph."
        )
    return samples.model(fit_undirected(samples, links))

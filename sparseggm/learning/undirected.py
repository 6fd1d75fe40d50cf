"""The maximum-likelihood J of standardised columns, on an undirected graph."""

import warnings

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgWarning

from sparseggm import threads
from sparseggm.errors import ConvergenceError, NotPositiveDefiniteError
from sparseggm.learning.samples import UNBOUNDED, Samples
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.models.samples import inverse_factors
from sparseggm.structure.cliques import Cliques, chordal_cliques
from sparseggm.tolerances import ACCEPTABLE, COLLINEAR, CONVERGED


def fit_complete(samples: Samples) -> Symmetric:
    """Return the inverse of the correlation matrix."""
    return _closed_form(samples, [Cliques(np.arange(len(samples.Z), dtype=np.int32)[None], 0)])


def fit_undirected(samples: Samples, links: sparse.csr_array) -> Symmetric:
    """Return the J that has an edge for each of the symmetric links."""
    graph = Symmetric.trusted(links + sparse.eye_array(len(samples.Z)))
    cliques = chordal_cliques(graph.pattern)
    return _closed_form(samples, cliques) if cliques else _iterated(samples, graph)


def _closed_form(samples: Samples, groups: list[Cliques]) -> Symmetric:
    """Regress each node on the earlier ones of its clique, and add up the residuals' squares."""
    n, entries = len(samples.Z), []
    check_size(n, sum(members.size * members.shape[1] for members, _ in groups))
    largest = max((members[0] for members, _ in groups), key=len)
    if len(largest) >= samples.size:
        raise NotPositiveDefiniteError(
            f"Too few samples for this graph: the clique {samples.nodes.take(np.sort(largest))!r} "
            f"needs {len(largest) + 1}, but data has {samples.size}. Use a sparser graph.",
            samples.nodes[largest[-1]],
        )
    for members, shared in groups:
        for some, whitener in samples.whiteners(members):
            size, own = some.shape[1], whitener[:, shared:]
            with threads.safe_blas(size):
                J = own.mT @ own
            entries.append((J.ravel(), some.repeat(size), np.tile(some, size).ravel()))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return Symmetric.trusted(sparse.coo_array((values, (rows, columns)), shape=(n, n)))


def _iterated(samples: Samples, graph: Symmetric) -> Symmetric:
    from sparseggm.linalg.covariance_selection import UnboundedLikelihoodError, select_covariance

    edges = np.column_stack(sparse.triu(graph.to_scipy(), 1).coords)
    correlations = []
    for some, S in samples.correlations(edges):
        if not (1 - S[:, 0, 1] ** 2 > COLLINEAR).all() and samples.size > 2:
            inverse_factors(S, some, samples.nodes, UNBOUNDED)  # names the pair
        correlations.append(S[:, 0, 1])
    try:
        J, error = select_covariance(samples.Z, edges, np.concatenate(correlations))
    except UnboundedLikelihoodError as unbounded:
        node = samples.nodes[unbounded.args[0]]
        raise NotPositiveDefiniteError(
            f"Too few samples for this graph, or collinear columns: with these {samples.size} "
            f"samples the likelihood has no maximum that can be found, as the precision of node "
            f"{node!r} keeps growing. Use more samples or a sparser graph.",
            node,
        ) from None
    if error > CONVERGED:
        message = (
            f"fit did not reach a relative error of {CONVERGED:g}, and stopped at {error:.0e}. "
            f"Column {samples.nodes[J.diagonal().argmax()]!r} is nearly a function of its "
            "neighbours: more samples or a sparser graph would help."
        )
        if error > ACCEPTABLE:
            raise ConvergenceError(message)
        warnings.warn(message, LinAlgWarning, stacklevel=5)
    return J

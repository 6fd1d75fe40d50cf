"""A graph and its model, both learnt from data."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.learning.samples import Samples, read_samples
from sparseggm.learning.undirected import fit_complete
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.engine.choice import decompose
from sparseggm.linalg.lasso import Lasso
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.scalars import not_negative
from sparseggm.models.graphical import GraphicalModel
from sparseggm.progress import Progress

GAMMA = 0.5  # of the extended BIC, as Foygel and Drton advise
PATH = 0.9 ** np.arange(66)  # shares of the first penalty, from 1 to 0.001
PATIENCE = 3  # rises of the score in a row, which end the path


def graphical_lasso(data: ArrayLike, penalty: float | None = None) -> GraphicalModel:
    """Learn a sparse graph, and a Gaussian on it, from a table.

    On standardised columns, whose correlation matrix is S, it minimises
    −log det J + tr(SJ) + penalty·Σ_{i≠j} |J_ij| [1]_, to a duality gap of 1e-6. There may be more
    columns than rows.

    Parameters
    ----------
    data : array_like, DataFrame or DataArray
        A row for each sample. Its columns are the nodes.
    penalty : float, optional
        A larger one leaves fewer edges, and from 1 on there are none. By default, the one with the
        best extended BIC [2]_ along a path of falling penalties, which starts low enough to keep
        the correlations that are beyond chance.

    Returns
    -------
    GraphicalModel
        In the data's units, with the sample's means and variances. Its zeros are exact.

    Raises
    ------
    ValueError
        If a value is missing, infinite or text, the table is a covariance matrix, or the penalty
        is negative.
    NotPositiveDefiniteError
        If a column is constant, or the penalty is 0 and S is singular.
    ConvergenceError
        If S is singular, and the penalty so small that round-off hides the solution.
    MemoryError
        If two dense matrices, with a row and a column for each node, do not fit.

    References
    ----------
    .. [1] J. Friedman, T. Hastie and R. Tibshirani, "Sparse inverse covariance estimation with the
       graphical lasso", Biostatistics 9, 2008.
    .. [2] R. Foygel and M. Drton, "Extended Bayesian information criteria for Gaussian graphical
       models", Advances in Neural Information Processing Systems 23, 2010.

    Examples
    --------
    >>> import sparseggm as sg
    >>> data = sg.autoregressive(4, 0.4).sample(5000, rng=0)
    >>> list(sg.graphical_lasso(data, 0.2).graph.edges)
    [(0, 1), (1, 2), (2, 3)]
    """
    penalty = None if penalty is None else not_negative(penalty, "penalty")
    with Progress() as progress:
        return learn_graph(read_samples(data), penalty, progress)[0]


def learn_graph(
    samples: Samples, penalty: float | None, progress: Progress
) -> tuple[GraphicalModel, float]:
    """Return the lasso's model, and the penalty that it has."""
    progress.stage("solving the lasso")
    if penalty is None:
        J, penalty = _best_on_path(samples, progress)
    elif penalty > 0:
        J = Lasso(samples.Z).solve(penalty)
    elif samples.size > len(samples.nodes):
        J = fit_complete(samples)
    else:
        raise NotPositiveDefiniteError(
            f"Too few samples for a penalty of 0: {len(samples.nodes):,} columns need more rows "
            f"than that, but data has {samples.size:,}. Use a positive penalty, or none."
        )
    return samples.model(J), penalty


def _best_on_path(samples: Samples, progress: Progress) -> tuple[Symmetric, float]:
    lasso, (n, size) = Lasso(samples.Z), samples.Z.shape
    # The score can rise and fall again while true edges enter shrunken. So its rises count only
    # below the largest correlation that chance gives a column.
    noise = math.sqrt(2 * math.log(n) / size)
    least, last, rises = math.inf, math.inf, 0
    for penalty in (_first_penalty(lasso.largest, n, size) * PATH).tolist():
        progress.stage(f"trying a penalty of {penalty:.3g}")
        J = lasso.solve(penalty)
        score = _extended_bic(J, penalty, size)
        if score < least:
            least, best = score, (J, penalty)
        last, rises = score, rises + 1 if score > last else 0
        if rises >= PATIENCE and penalty < noise:
            break
    return best


def _first_penalty(largest: float, n: int, size: int) -> float:
    """Return the largest correlation or, if that is beyond chance, the least that earns an edge.

    A higher penalty shrinks edges so much that none repays its cost, and the empty graph would win
    however strong the correlations. One pair alone gains −size·log(1 − r²), and with γ = 1 its cost
    exceeds what chance gives any pair.
    """
    earning, certain = (math.sqrt(-math.expm1(-_cost(n, size, g) / size)) for g in (GAMMA, 1))
    return earning if largest > certain else largest


def _cost(n: int, size: int, gamma: float) -> float:
    return math.log(size) + 4 * gamma * math.log(n)


def _extended_bic(J: Symmetric, penalty: float, size: int) -> float:
    """Return −2 log-likelihood, plus log(size) + 4γ·log(n) for each edge."""
    edges = (len(J.data) - J.n) // 2
    # At the optimum, tr(SJ) and the penalty's term add up to n.
    trace = J.n - penalty * (np.abs(J.data).sum() - J.diagonal().sum())
    deviance = size * (trace - decompose(J, analyse(J.pattern), "native").logdet())
    return deviance + edges * _cost(J.n, size, GAMMA)

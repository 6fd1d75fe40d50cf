"""Fitting a graph, beside what a user would write with NumPy and SciPy."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import lapack
from scipy.optimize import minimize

import sparseggm as sg


def by_regressions(data, graph):
    """Hastie, Tibshirani and Friedman, "The Elements of Statistical Learning", algorithm 17.1."""
    S = np.cov(data.T, ddof=0)
    W, J = S.copy(), np.zeros_like(S)
    neighbours = [np.array(list(graph[v])) for v in range(len(S))]
    blocks = [np.ix_(near, near) for near in neighbours]
    change = np.inf
    while change > 1e-8 * S.max():
        before = W.copy()
        for v, near in enumerate(neighbours):
            slopes = lapack.dposv(W[blocks[v]], S[v, near])[1]
            W[v] = W[:, v] = slopes @ W[near]
            W[v, v] = S[v, v]
            J[v, v] = 1 / (S[v, v] - slopes @ S[v, near])
            J[v, near] = -slopes * J[v, v]
        change = np.abs(W - before).max()
    return J


def by_lbfgs(data, graph):
    """SciPy's L-BFGS on the entries of J, with dense Cholesky inverses."""
    S, n = np.cov(data.T, ddof=0), data.shape[1]
    i, j = np.sort([*zip(range(n), range(n), strict=True), *graph.edges], axis=1).T
    counts, J = np.where(i == j, 1, 2), np.zeros((n, n))

    def objective(entries):
        J[i, j] = J[j, i] = entries
        U, failed = lapack.dpotrf(J)
        if failed:
            return 1e3 * n, np.zeros_like(entries)
        value = entries @ (counts * S[i, j]) - 2 * np.log(U.diagonal()).sum()
        return value, counts * (S[i, j] - lapack.dpotri(U)[0][i, j])

    options = {"ftol": 0, "gtol": 1e-8 * S.max()}
    objective(
        minimize(objective, (i == j) / S[i, j], jac=True, method="L-BFGS-B", options=options).x
    )
    return J


@pytest.mark.parametrize("diagonal", [1, 0.1])
def test_grid(race, diagonal):
    data = sg.grid((30, 30), diagonal=diagonal).sample(2000, rng=0)
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 30))
    results = race(
        f"fit, 30² grid with diagonal {diagonal}, 2,000 samples",
        ours=lambda: sg.fit(data, graph),
        peers={
            "NumPy regressions": lambda: by_regressions(data, graph),
            "SciPy L-BFGS": lambda: by_lbfgs(data, graph),
        },
        rounds=2,
    )
    J = results.pop("ours").J.toarray()
    for other in results.values():
        assert_allclose(J, other, atol=1e-4)

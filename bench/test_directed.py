"""A DAG's moments, from its weights on, beside triangular solves in SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve_triangular

import sparseggm as sg


def random_weights(n, parents, reach):
    """Each node has parents among the `reach` nodes before it, so SciPy needs no ordering."""
    rng = np.random.default_rng(0)
    child = np.arange(1, n).repeat(parents)
    parent = child - 1 - rng.integers(np.minimum(child, reach))
    weights = rng.uniform(0.5, 1, len(child)) / parents
    return sparse.csr_array((weights, (parent, child)), shape=(n, n))


def solve(B, b, *, transposed=False):
    """Solve x = Bᵀx + b, or x = Bx + b."""
    A = sparse.eye_array(len(b), format="csr") - (B if transposed else B.T)
    return spsolve_triangular(A, b, lower=not transposed, unit_diagonal=True)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_whole_covariance(race, kind):
    n = 1000
    dense = np.triu(np.random.default_rng(0).normal(size=(n, n)), 1) / n**0.5
    B = dense if kind == "dense" else random_weights(n, 3, n)

    def by_solves():
        if kind == "sparse":
            return solve(B, solve(B, np.eye(n), transposed=True))
        root = linalg.solve_triangular(np.eye(n) - B.T, np.eye(n), lower=True, check_finite=False)
        return root @ root.T

    results = race(
        f"to_gaussian: a {kind} DAG of 1,000 nodes",
        ours=lambda: sg.GaussianDAG(B, noise_variance=1).to_gaussian(),
        peers={"SciPy": by_solves},
        rounds=7,
    )
    assert_allclose(results["ours"].covariance(range(n)), results["SciPy"], atol=1e-10)


def test_variances_of_a_tree(race):
    B = random_weights(1_000_000, 1, 1_000_000)
    results = race(
        "DAG variances: a random tree of 1,000,000 nodes",
        ours=lambda: sg.GaussianDAG(B, noise_variance=1).variance(),
        peers={"SciPy": lambda: solve(B.power(2), np.ones(B.shape[0]))},
    )
    assert_allclose(results["ours"], results["SciPy"])


def test_conditional_means(race):
    n, known, values = 200_000, [1000, 50_000, 199_999], np.array([1.0, 2, 3])
    B = random_weights(n, 3, 30)

    def by_solves():
        units = np.zeros((n, len(known)))
        units[known, range(len(known))] = 1
        covariance = solve(B, solve(B, units, transposed=True))
        return np.delete(covariance @ np.linalg.solve(covariance[known], values), known)

    results = race(
        "DAG conditional means: 200,000 nodes, given 3",
        ours=lambda: sg.GaussianDAG(B, noise_variance=1).condition(known, values).mean(),
        peers={"SciPy": by_solves},
    )
    assert_allclose(results["ours"], results["SciPy"], atol=1e-10)

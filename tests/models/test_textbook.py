"""Models from the manuals of other packages, against their published answers or dense algebra."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import sparseggm as sg


def test_a_linear_gaussian_network():
    """The chain in the manual of pgmpy's LinearGaussianBayesianNetwork."""
    dag = sg.GaussianDAG(
        np.diag([0.5, -1], 1), noise_variance=[16, 16, 9], intercept=[1, -5, 4], nodes=list("abc")
    )
    points = np.random.default_rng(42).normal(size=(100, 3))
    for form in (dag, dag.to_model(), dag.to_gaussian(), dag.to_gaussian().to_dag(list("cab"))):
        assert_allclose(form.mean(), [1, -4.5, 8.5])
        assert_allclose(form.covariance(form.nodes), [[16, 8, -8], [8, 20, -20], [-8, -20, 29]])
        assert_allclose(form.logpdf(points).sum(), -855.065, atol=5e-4)


def test_a_canonical_factor():
    """The factor in the manual of pgmpy's CanonicalDistribution."""
    model = sg.GraphicalModel([[1, -1, 0], [-1, 4, -2], [0, -2, 4]], [1, 4, -1])
    pair = model.marginal([0, 1])
    assert_allclose(pair.J.toarray(), [[1, -1], [-1, 3]])
    assert_allclose(pair.h, [1, 3.5])


def test_ecoli_comes_back_from_its_covariance(data):
    dag = sg.load(data / "networks/ecoli70.json")
    order, covariance = list(nx.topological_sort(dag.graph)), dag.covariance(dag.nodes)
    for dtype in (np.float64, np.float32):
        gaussian = sg.Gaussian(dag.mean(), covariance.astype(dtype), nodes=dag.nodes)
        assert set(gaussian.to_dag(order).graph.edges) == set(dag.graph.edges)
        assert nx.utils.edges_equal(gaussian.to_model().graph.edges, dag.to_model().graph.edges)


@pytest.mark.parametrize(
    ("weights", "rho", "variance", "effects", "errors", "log_likelihood"),
    [
        (None, 0.040487, 0.41388, [-0.618193, 0.071014], [0.176784, 0.042051], -276.1069),
        ("POP8", 0.0095636, 1104.1, [-0.797063, 0.080545], [0.144054, 0.028334], -251.6017),
    ],
)
def test_new_yorks_sar(data, weights, rho, variance, effects, errors, log_likelihood):
    """The simultaneous autoregressions in the manual of spatialreg's spautolm."""
    table = pd.read_csv(data / "graphs/nydata.csv")
    n, y = len(table), table.Z.to_numpy()
    W = nx.to_scipy_sparse_array(sg.read_graph(data / "graphs/NY_nb.gal"), range(n))
    X = np.c_[np.ones(n), table[["PEXPOSURE", "PCTAGE65P", "PCTOWNHOME"]]]
    noise = variance / (table[weights].to_numpy() if weights else 1)
    A = sparse.eye_array(n) - rho * W
    residuals = sg.iid(n, precision=0).observe(np.zeros(n), A, noise_variance=noise)
    prior = sg.join({"b": sg.iid(4, precision=0), "u": residuals})
    posterior = prior.observe(y, prior.design({"b": X, "u": range(n)}), noise_variance=0)
    assert_allclose(posterior.mean()[:2], effects, atol=2e-6)
    assert_allclose(posterior.std()[:2], errors, rtol=5e-5)
    assert_allclose(residuals.logpdf(y - X @ posterior.mean()[:4]), log_likelihood, atol=1e-4)


@pytest.mark.parametrize("name", ["ncCC89.gal", "scotland_islands.graph"])
def test_maps_with_islands(data, name):
    G = sg.read_graph(data / "graphs" / name)
    W, n = nx.to_numpy_array(G), len(G)
    degree, y = W.sum(axis=1), np.random.default_rng(0).normal(size=n)
    A = np.eye(n) - 0.9 * W / degree.clip(1)[:, None]  # standardised rows, so not symmetric
    sar = sg.Gaussian.from_linear(np.linalg.inv(A)).to_model()
    assert np.array_equal(sar.J.toarray() != 0, A.T @ A != 0)
    laplacian = np.diag(degree.clip(1)) - W
    intrinsic = np.linalg.pinv(laplacian, hermitian=True, rtol=1e-10)
    for prior, covariance in ((sg.icar(G), intrinsic), (sar, np.linalg.inv(A.T @ A))):
        expected = stats.multivariate_normal(cov=covariance + 0.3 * np.eye(n)).logpdf(y)
        assert_allclose(prior.log_evidence(y, noise_variance=0.3), expected)
        assert_allclose(prior.variance(), covariance.diagonal())

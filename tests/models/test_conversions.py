"""Converting between the forms keeps the distribution, and makes no edges from round-off."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")


def walk(n, level, step):
    return level + step * np.minimum.outer(np.arange(n), np.arange(n))


def lattice(side, nugget):
    path = oracle.path_laplacian(side)
    return np.kron(path, np.eye(side)) + np.kron(np.eye(side), path) + nugget * np.eye(side**2)


def inverse(J):
    covariance = np.linalg.inv(J)
    return (covariance + covariance.T) / 2


def bending(n, nugget):
    D = np.diff(np.eye(n), 2, axis=0)
    return D.T @ D + nugget * np.eye(n)


def conversions(gaussian):
    order = np.random.default_rng(0).permutation(len(gaussian)).tolist()
    model, dag = gaussian.to_model(), gaussian.to_dag()
    rebuilt = sg.GaussianDAG(dag.weights, noise_variance=dag.noise_variance)
    yield from (model, dag, dag.to_model(), rebuilt.to_model(), sg.join({"a": gaussian}))
    yield from (gaussian.to_dag(order), model.to_dag(), model.to_dag(order))


@pytest.mark.parametrize(
    "covariance",
    [
        walk(120, 3e6, 0.7),
        walk(60, 1e7, 0.3) + np.eye(60),
        inverse(lattice(9, 1e-8)),
        inverse(bending(60, 1e-7)),
        np.kron(walk(30, 1e6, 0.3), [[1, 0.4], [0.4, 1]]),
    ],
)
def test_vague_levels_keep_their_variances(covariance):
    units = 10.0 ** np.random.default_rng(1).uniform(-6, 6, len(covariance))
    gaussian = sg.Gaussian(0, covariance * np.outer(units, units))
    steps = np.diff(np.diag(1 / units), axis=0)
    for converted in conversions(gaussian):
        assert_allclose(converted.variance(), covariance.diagonal() * units**2, rtol=3e-6)
        assert_allclose(converted.predict(steps)[1], gaussian.predict(steps)[1], rtol=3e-6)


@pytest.mark.parametrize("J", [lattice(9, 1e-8), bending(60, 1e-6), lattice(7, 0.5)])
def test_true_zeros_make_no_edges(J):
    assert np.array_equal(sg.Gaussian(0, inverse(J)).to_model().J.toarray() != 0, J != 0)


@pytest.mark.parametrize(("level", "dtype"), [(3e6, np.float64), (5, np.float32)])
def test_a_walk_converts_to_a_chain(level, dtype):
    gaussian = sg.Gaussian(0, walk(80, level, 0.7).astype(dtype))
    chain = [(t, t + 1) for t in range(79)]
    for converted in (gaussian.to_model(), gaussian.to_dag(), gaussian.to_model().to_dag()):
        assert list(converted.graph.edges) == chain
        assert_allclose(converted.variance(), gaussian.variance(), rtol=1e-6)


def test_faint_edges_stay_where_they_hold_a_vague_level():
    J = oracle.path_laplacian(50) + 1e-10 * np.ones((50, 50))
    contrasts = np.linalg.inv(oracle.path_laplacian(50) + 1 / 50) - 1 / 50  # its pseudoinverse
    expected = contrasts.diagonal() + 1e10 / 50**2
    assert_allclose(sg.GraphicalModel(J).to_dag().variance(), expected, rtol=1e-5)


def test_a_dag_holds_a_node_too_precise_for_a_precision_matrix():
    dag = sg.Gaussian.from_linear([[1, 0, 0], [1, 1e-10, 0], [0, 0, 2]]).to_dag()
    assert_allclose(dag.noise_variance, [1, 1e-20, 4], rtol=1e-5)
    assert list(dag.graph.edges) == [(0, 1)]
    assert_allclose(dag.condition({1: 3.0}).mean(), [3, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precise", [1e-7, 1e-12])
def test_a_precise_node_survives_every_round_trip(precise):
    noise = [1e5, precise, 2, 3]
    dag = sg.GaussianDAG(np.diag([1, 0.5, -1], 1), noise_variance=noise, intercept=1)
    for back in (dag.to_model().to_dag(), dag.to_gaussian().to_dag()):
        assert_allclose(back.noise_variance, noise, rtol=1e-6)
        assert sg.kl_divergence(back, dag) < 1e-7
        assert_allclose(back.mean(), dag.mean())


@pytest.mark.filterwarnings("error")
def test_a_precise_observation_survives_in_a_dag():
    model = sg.iid(3, precision=1e-6).observe(0.0, [1, 0, -1], noise_variance=1e-8)
    dag = model.to_dag([2, 1, 0])
    assert list(dag.graph.edges) == [(2, 0)]
    assert_allclose(dag.noise_variance, [1e-8, 1e6, 5e5], rtol=1e-7)


def test_a_tolerance_asks_for_an_approximation():
    J = np.array([[1, 0.4, 1e-3], [0.4, 1, 0.4], [1e-3, 0.4, 1]])
    gaussian = sg.Gaussian(0, inverse(J))
    for convert in (gaussian.to_model, gaussian.to_dag):
        assert convert().graph.size() == convert(tolerance=1e-4).graph.size() == 3
        assert list(convert(tolerance=1e-2).graph.edges) == [(0, 1), (1, 2)]
        assert_allclose(convert(tolerance=1e-2).variance(), gaussian.variance(), rtol=1e-2)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame, list])
def test_single_precision_makes_no_edges(wrap):
    J = oracle.random_precision(15, 3)
    covariance = np.linalg.inv(J).astype(np.float32)
    covariance[0, 1] = np.nextafter(covariance[0, 1], np.float32(9))
    model = sg.Gaussian(0, wrap(covariance)).to_model()
    assert np.array_equal(model.J.toarray() != 0, J != 0)
    assert_allclose(model.variance(), covariance.diagonal(), rtol=1e-5)


def test_single_precision_keeps_a_collider():
    F = np.array([[0.3, 0.4, 0], [0.8, -0.6, 0], [1.1, -0.2, 0.7]], np.float32)
    gaussian = sg.Gaussian(0, F @ F.T + np.float32(1e-8))
    assert gaussian.is_independent(0, 1) and not gaussian.is_independent(0, 1, tolerance=1e-10)
    assert gaussian.marginal([1, 0]).is_independent(0, 1)
    assert list(gaussian.to_dag().graph.edges) == [(0, 2), (1, 2)]


@pytest.mark.parametrize("seed", range(10))
def test_single_precision_has_its_true_rank(seed, tmp_path):
    rng = np.random.default_rng(seed)
    F = (rng.normal(size=(12, 4)) * 10 ** rng.uniform(-2, 2, (12, 1))).astype(np.float32)
    F[2] = F[0] * 2 + F[1] * (F[0].std() / F[1].std())
    gaussian, exact = sg.Gaussian(0, F @ F.T), sg.Gaussian.from_linear(F[3:])
    x = F @ rng.normal(size=4).astype(np.float32)
    sg.save(tmp_path / "g.npz", gaussian)
    assert "rank 4" in repr(gaussian) and "rank 4" in repr(sg.load(tmp_path / "g.npz"))
    assert "rank 2" in repr(gaussian.marginal([0, 1, 2]))
    assert np.isfinite(gaussian.logpdf(x)) and gaussian.logpdf(x * (1 + np.eye(12)[5])) == -np.inf
    assert_allclose(gaussian.marginal(range(3, 12)).entropy(), exact.entropy(), atol=1e-4)
    rest = gaussian.condition(range(5, 12), x[5:])
    assert not rest.variance().any()
    assert_allclose(rest.mean() / gaussian.std()[:5], x[:5] / gaussian.std()[:5], atol=1e-4)


def test_a_map_of_single_precision_keeps_small_variances():
    close = sg.Gaussian(0, np.eye(2, dtype=np.float32)).transform([[1, 0], [1, 1e-4]])
    assert_allclose(close.condition({0: 0.0}).std(), 1e-4, rtol=1e-6)


@pytest.mark.parametrize(
    ("covariance", "fault"),
    [([[1, 1.001], [1.001, 1]], "semi-definite"), ([[1, 0.5], [0.501, 1]], "not symmetric")],
)
def test_single_precision_excuses_no_real_fault(covariance, fault):
    with pytest.raises(ValueError, match=fault):
        sg.Gaussian(0, np.array(covariance, np.float32))


@pytest.mark.parametrize("n", [80, 200])
def test_a_float32_covariance_keeps_the_variances_that_it_can_hold(n):
    covariance = (1e4 + 0.1 * np.minimum.outer(np.arange(n), np.arange(n))).astype(np.float32)
    gaussian, steps = sg.Gaussian(0, covariance), np.diff(np.eye(n), axis=0)
    expected = ((steps @ covariance.astype(float)) * steps).sum(axis=1)
    for model in (gaussian, gaussian.to_model(), gaussian.to_dag()):
        assert_allclose(model.predict(steps)[1], expected, rtol=2e-3)

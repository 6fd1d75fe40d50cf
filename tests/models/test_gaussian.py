import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import sparseggm as sg
from tests import oracle

seeds = st.integers(0, 2**32 - 1)


def random_gaussian(seed, n=6):
    """Return a Gaussian of any rank, its moments and the generator."""
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, n + 1)
    A = np.linalg.qr(rng.normal(size=(n, rank)))[0] * rng.uniform(0.5, 2, rank)
    mean = rng.normal(size=n)
    return sg.Gaussian(mean, A @ A.T), oracle.Moments(mean, A @ A.T), rng


def assert_matches(gaussian, expected):
    assert_allclose(gaussian.mean(), expected.mean, atol=1e-8)
    assert_allclose(gaussian.covariance(gaussian.nodes), expected.covariance, atol=1e-8)


@given(seeds)
def test_maps_sums_and_marginals(seed):
    g, expected, rng = random_gaussian(seed)
    A, b = rng.normal(size=(4, 6)), rng.normal(size=4)
    assert_matches(g.transform(A, b), expected.transform(A, b))
    assert_matches(g.transform(sparse.coo_array(A)), expected.transform(A))
    assert_matches(g.marginal([4, 1]), expected.marginal([4, 1]))
    assert_matches(g + g.marginal([5, 4, 3, 2, 1, 0]), oracle.Moments(*(2 * m for m in expected)))
    assert_matches(sg.Gaussian.from_linear(A, b), oracle.Moments(b, A @ A.T))
    assert_allclose(g.predict(A)[1], expected.transform(A).variance)


@given(seeds)
def test_conditioning_and_the_estimator(seed):
    g, expected, rng = random_gaussian(seed)
    known, x = [4, 0, 2], g.sample(rng=rng)
    conditional = expected.condition(known, x[known])
    assert_matches(g.condition(known, x[known]), conditional)
    estimate = g.estimator([1, 3, 5], known)
    assert_allclose(estimate(x[known]), conditional.mean, atol=1e-8)
    assert_allclose(estimate.error_covariance, conditional.covariance, atol=1e-8)


@given(seeds)
def test_density_and_entropy_follow_scipy(seed):
    g, expected, rng = random_gaussian(seed)
    law, x = stats.multivariate_normal(*expected, allow_singular=True), g.sample(3, rng=rng)
    assert_allclose(g.logpdf(x), law.logpdf(x))
    assert_allclose(g.entropy(), expected.entropy())
    assert np.isfinite(g.logpdf(rng.normal(size=6))) == (expected.rank == 6)


def test_samples_have_the_covariance():
    g, expected, _ = random_gaussian(3)
    assert_allclose(np.cov(g.sample(40_000, rng=0).T), expected.covariance, atol=0.06)


def test_a_determined_node_has_exactly_no_variance():
    g = sg.Gaussian.from_linear([[0.3, 0.1], [0.7, -0.2], [1.0, -0.1]])
    rest = g.condition({0: 1.0, 1: 2.0})
    assert rest.variance(2) == 0 and rest.mean(2) == pytest.approx(3)
    assert g.transform([[1, 1, -1]]).variance(0) == 0


@given(seeds, st.integers(1, 9))
def test_a_linear_map_of_noise_behaves_as_its_covariance_does(seed, width):
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(6, width)), rng.normal(size=(5, 6))
    g = sg.Gaussian.from_linear(A, 1.0).transform(B)
    g, expected = g + g, oracle.Moments(2 * B.sum(axis=1), 2 * B @ A @ A.T @ B.T)
    x = g.sample(rng=rng)
    assert_matches(g.condition([3, 1], x[[3, 1]]), expected.condition([3, 1], x[[3, 1]]))
    assert_allclose(g.logpdf(x), expected.logpdf(x), rtol=1e-6)


def test_a_linear_map_keeps_variances_that_its_covariance_rounds_away():
    A = np.array([[3, 4, 0], [3, 4, 1e-10], [6, 8, -1e-10]]) @ stats.ortho_group.rvs(3, 1, 0)
    g = sg.Gaussian.from_linear(A)
    assert_allclose(g.condition({0: 5.0}).std(), 1e-10, rtol=1e-4)
    assert_allclose(g.transform([1, -1, 0]).std(), 1e-10, rtol=1e-4)
    assert_allclose(g.estimator(2, [0, 1]).gain, [3, -1], rtol=1e-4)
    assert g.condition([0, 1], [0.0, 1e-10]).variance(2) == 0


def test_many_rotations_lose_nothing():
    g = sg.Gaussian.from_linear(np.eye(2))
    for _ in range(200):
        g = g.transform([[0.6, 0.8], [-0.8, 0.6]])
    assert_allclose(g.variance(), 1)


def test_units_do_not_decide_the_rank():
    g = sg.Gaussian(0, [[1e20, 0.5], [0.5, 1e-20]])
    assert g.condition({0: 0.0}).variance(1) == pytest.approx(0.75e-20, rel=1e-12, abs=0)
    assert not g.is_independent(0, 1)


def test_divergence_is_infinite_between_different_surfaces():
    line, wider = sg.Gaussian.from_linear([[1], [1]]), sg.Gaussian.from_linear([[2], [2]])
    assert sg.kl_divergence(line, wider) == pytest.approx(np.log(2) + 1 / 8 - 1 / 2)
    assert sg.kl_divergence(line, sg.Gaussian.from_linear([[1], [-1]])) == np.inf
    assert sg.kl_divergence(line, sg.Gaussian(0, np.eye(2))) == np.inf


def test_single_labels_give_scalars():
    g = sg.Gaussian([1, 2], [[4, 1], [1, 9]], nodes=["a", "b"])
    estimate = pickle.loads(pickle.dumps(g.estimator("b", "a")))
    assert (estimate.gain, estimate.offset) == (0.25, 1.75)
    assert estimate.error_covariance == pytest.approx(8.75)
    assert estimate(5.0) == estimate({"a": 5.0}) == 3.0
    assert estimate([5.0, 1.0]).tolist() == [3.0, 2.0]
    assert (g.std("b"), g.covariance("a", "b")) == (3.0, 1.0)
    assert g.covariance("a", ["b", "a"]).tolist() == [1, 4]


def test_converting_makes_no_edges_from_round_off():
    J = oracle.random_precision(12, 0)
    model = sg.Gaussian(np.arange(12), np.linalg.inv(J)).to_model()
    assert np.array_equal(model.J.toarray() != 0, J != 0)
    assert_allclose(model.h, J @ np.arange(12))
    walk = sg.Gaussian.from_linear(np.tril(np.full((5, 5), 0.3)))
    assert list(walk.to_dag().graph.edges) == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_no_nodes():
    empty = sg.Gaussian(0, np.eye(2)).condition([0, 1], [1, 2])
    assert empty.sample(3).shape == (3, 0) and empty.entropy() == 0


LINE = sg.Gaussian.from_linear([[1], [1]], nodes=["a", "b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.Gaussian(0, [[1, 2], [2, 1]], nodes=["a", "b"]), "semi-definite.*'b'"),
        (lambda: sg.Gaussian(0, [[0, 1e-3], [1e-3, 1]]), "semi-definite"),
        (lambda: sg.Gaussian(0, [[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: sg.Gaussian(0, [[1, 0, 0], [0, 1, 0]]), "square"),
        (lambda: sg.Gaussian(0, [[np.nan]]), "finite"),
        (lambda: sg.Gaussian([0, 0, 0], np.eye(2)), "length 2"),
        (lambda: LINE.condition({"a": 1, "b": 2}), "impossible: node 'b' must be 1"),
        (lambda: LINE.to_model(), "singular.*'b'"),
        (lambda: LINE.transform([[1, 2, 3]]), "one column per node"),
        (lambda: LINE.transform([[1, 2]], [1, 2]), "one value per row"),
        (lambda: LINE + sg.Gaussian(0, 1), "Cannot add"),
        (lambda: LINE.is_independent("a", ["a", "b"]), "overlap"),
        (lambda: LINE.is_independent("a", "b", tolerance=-1), "tolerance"),
        (lambda: LINE.estimator("a", ["a"]), "overlap"),
        (lambda: LINE.marginal(["a", "a"]), "twice"),
        (lambda: LINE.partial_correlation("a", "a"), "no variance left"),
        (lambda: LINE.sample(-1), "negative"),
        (lambda: LINE.logpdf([[0, 0], [0, np.nan]]), "Row 1 of x.*'b'"),
        (lambda: sg.kl_divergence(LINE, sg.Gaussian(0, 1)), "same nodes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_too_large_a_covariance_is_refused():
    with pytest.raises(MemoryError, match="needs"):
        sg.Gaussian.from_linear(np.ones((10**6, 1)))

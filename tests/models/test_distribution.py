"""Every query, on every kind of information form, against dense algebra."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from tests import oracle
from tests.models.forms import BUILDERS, assert_matches, seeds

pytestmark = pytest.mark.parametrize("build", BUILDERS)
few = settings(max_examples=4)


@few
@given(seeds)
def test_moments_and_density(build, seed):
    rng = np.random.default_rng(seed)
    model, expected = build(rng)
    assert_matches(model, expected)
    assert_matches(pickle.loads(pickle.dumps(model)), expected)
    rows, columns = [2, 0, 2], [1, 2]
    block = model.covariance(*([model.nodes[i] for i in side] for side in (rows, columns)))
    assert_allclose(block, expected.covariance[np.ix_(rows, columns)], atol=1e-9)
    assert model.covariance((), model.nodes).shape == (0, len(model))
    x = model.sample(3, rng=rng)
    assert_allclose(model.logpdf(x), expected.logpdf(x))
    assert_allclose(model.entropy(), expected.entropy())
    assert_allclose(model.logdet(), -oracle.log_pseudo_determinant(expected.covariance))
    assert np.isfinite(model.logpdf(x[0] + 0.01)) or expected.rank < len(model)
    A = rng.normal(size=(4, len(model))) * (rng.random((4, len(model))) < 0.3)
    for rows in (A, sparse.coo_array(A)):
        mean, covariance = expected.transform(A)
        assert_allclose(model.predict(rows), (mean, covariance.diagonal()), atol=1e-9)


@few
@given(seeds)
def test_both_forms_agree(build, seed):
    rng = np.random.default_rng(seed)
    model, expected = build(rng)
    gaussian, x = model.to_gaussian(), model.sample(rng=rng)
    assert_matches(gaussian, expected)
    assert_allclose(gaussian.logpdf(x), model.logpdf(x))
    where = rng.permutation(len(model))
    known, keep = where[:3], where[3:7]
    for form in (model, gaussian):
        assert_matches(form.marginal(model.nodes.take(keep)), expected.marginal(keep))
        conditional = form.condition(model.nodes.take(known), x[known])
        assert_matches(conditional, expected.condition(known, x[known]))
        assert_allclose(conditional.entropy(), expected.condition(known, x[known]).entropy())


@few
@given(seeds)
def test_the_matrices_describe_the_model(build, seed):
    model, expected = build(np.random.default_rng(seed))
    described = oracle.moments(model.J, model.h, *(model.constraints or ()))
    assert_matches(model, described)
    assert_matches(sg.join({"only": model}), expected)


@few
@given(seeds)
def test_observing_and_the_evidence(build, seed):
    rng = np.random.default_rng(seed)
    model, expected = build(rng)
    n, y, noise = len(model), rng.normal(size=4), rng.uniform(0.1, 2, 4)
    H = rng.normal(size=(4, n)) * (rng.random((4, n)) < [[1], [0.3], [0.2], [0]])
    assert_matches(model.observe(y, H, noise_variance=noise), expected.observe(y, H, noise))
    evidence = model.log_evidence(y, sparse.csr_array(H), noise_variance=noise)
    assert_allclose(evidence, expected.log_evidence(y, H, noise))

    where = [3, 0, 3, 5]
    at = {"nodes": [model.nodes[i] for i in where], "noise_variance": noise}
    assert_matches(model.observe(y, **at), expected.observe(y, np.eye(n)[where], noise))
    assert_allclose(model.log_evidence(y, **at), expected.log_evidence(y, np.eye(n)[where], noise))


@few
@given(seeds)
def test_exact_observations_are_constraints(build, seed):
    rng = np.random.default_rng(seed)
    model, expected = build(rng)
    H, y, noise = rng.normal(size=(3, len(model))), rng.normal(size=3), np.array([0, 0.5, 0])
    assert_matches(model.observe(y, H, noise_variance=noise), expected.observe(y, H, noise))
    assert_matches(model.constrain(H, y), expected.observe(y, H, 0.0))
    evidence = model.log_evidence(y, H, noise_variance=noise)
    assert_allclose(evidence, expected.log_evidence(y, H, noise))


@few
@given(seeds)
def test_the_estimator(build, seed):
    rng = np.random.default_rng(seed)
    model, expected = build(rng)
    x, cut = model.sample(rng=rng), rng.integers(1, 6)
    wanted, known = np.split(rng.permutation(len(model))[:6], [cut])
    estimate = model.estimator(model.nodes.take(wanted), model.nodes.take(known))
    posterior = expected.observe(x[known], np.eye(len(x))[known], 0.0).marginal(wanted)
    assert_allclose(estimate(x[known]), posterior.mean, atol=1e-8)
    assert_allclose(estimate.gain @ x[known] + estimate.offset, posterior.mean, atol=1e-8)
    assert_allclose(estimate.error_covariance, posterior.covariance, atol=1e-9)


@few
@given(seeds)
def test_partial_correlation(build, seed):
    model, expected = build(np.random.default_rng(seed))
    n = len(model)
    for known in ([], [4, 5], None):
        given_indices = range(2, n) if known is None else known
        block = expected.condition(given_indices, expected.mean[given_indices]).covariance[:2, :2]
        labels = None if known is None else {model.nodes[i] for i in known}
        if block.diagonal().min() > 1e-9:
            found = model.partial_correlation(model.nodes[0], model.nodes[1], given=labels)
            assert_allclose(found, block[0, 1] / np.sqrt(block.diagonal().prod()), atol=1e-8)


@few
@given(seeds)
def test_divergence_between_any_forms(build, seed):
    rng = np.random.default_rng(seed)
    p, p_moments = build(rng)
    y = rng.normal(size=len(p))
    q, q_moments = p.observe(y, noise_variance=2), p_moments.observe(y, np.eye(len(p)), 2)
    expected = p_moments.kl_divergence(q_moments)
    for pair in ((p, q), (p.to_gaussian(), q), (p.marginal(p.nodes[::-1]), q.to_gaussian())):
        assert_allclose(sg.kl_divergence(*pair), expected)
    assert sg.kl_divergence(p, p) == pytest.approx(0, abs=1e-9)


def test_samples_have_the_moments(build):
    model, expected = build(np.random.default_rng(1))
    draws = model.sample(20_000, rng=0)
    spread = expected.variance.max()
    assert_allclose(draws.mean(axis=0), expected.mean, atol=0.04 * spread**0.5)
    assert_allclose(np.cov(draws.T), expected.covariance, atol=0.05 * spread)
    assert np.array_equal(model.sample(2, rng=5), model.sample(2, rng=5))
    assert model.sample(0).shape == (0, len(model))

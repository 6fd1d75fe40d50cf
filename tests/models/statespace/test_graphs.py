"""The recursion and sparse elimination agree."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import sparseggm as sg
from tests.models.statespace.joint import NONSINGULAR, blocks, problem, problems


@given(problems(singular=False, starts=NONSINGULAR))
def test_posterior(case):
    if case.given() is None or np.abs(case.given()[1]).max() > 1e4:
        return
    smoothed, model = case.model.smooth(case.y), case.model.posterior(case.y)
    steps, d = smoothed.mean.shape
    assert model.nodes == [(t, i) for t in range(steps) for i in range(d)]
    covariance = model.covariance(model.nodes)
    assert_allclose(model.to_array(model.mean()), smoothed.mean, atol=1e-7)
    assert_allclose(blocks(covariance, d), smoothed.covariance, atol=1e-7)
    assert_allclose(blocks(covariance, d, lag=1), smoothed.lag_covariance, atol=1e-7)
    rows, columns = model.J.nonzero()
    assert (abs(rows // d - columns // d) <= 1).all()


@pytest.mark.parametrize("initial", ["given", "stationary", "diffuse"])
def test_observing_the_prior_is_smoothing(initial):
    A, y = [[0.5, 0.4], [0, 0.9]], problem(0, 40, 2, 2).y
    start = sg.Gaussian([1, 2], [[2, 1], [1, 3]]) if initial == "given" else initial
    model = sg.StateSpaceModel(
        transition=A, transition_cov=[1, 2], observation_cov=3, initial=start
    )
    prior, smoothed = model.to_model(40), model.smooth(y)
    posterior = prior.observe(y, noise_variance=3)
    assert_allclose(posterior.mean(), smoothed.mean.ravel())
    assert_allclose(posterior.variance(), smoothed.variance.ravel())
    assert prior.is_separated((3, 0), (5, 1), given=[(4, 0), (4, 1)])
    if initial == "diffuse":
        with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
            prior.variance()
    else:
        assert_allclose(prior.log_evidence(y, noise_variance=3), smoothed.log_likelihood)


def test_a_diffuse_prior_whose_free_path_leaves_the_range_of_floats():
    fading, growing = (
        sg.StateSpaceModel(transition=a, transition_cov=1, observation_cov=1, initial="diffuse")
        for a in (0.5, 1.5)
    )
    y = np.sin(np.arange(3000))
    assert_allclose(
        fading.to_model(3000).observe(y, noise_variance=1).mean(), fading.smooth(y).mean
    )
    assert_allclose(growing.posterior(y).mean(), growing.smooth(y).mean)
    with pytest.raises(OverflowError, match="posterior"):
        growing.to_model(3000)


@given(problems(starts=("given", "singular", "stationary")))
def test_dag(case):
    steps, m, d = case.C.shape
    dag, maps = case.model.to_dag(steps), np.vstack(case.maps())
    assert dag.nodes[steps * d - 1] == ("x", steps - 1, d - 1)
    assert dag.nodes[-1] == ("y", steps - 1, m - 1)
    assert_allclose(dag.mean(), maps[:, 0], atol=1e-9)
    assert_allclose(dag.covariance(dag.nodes), maps[:, 1:] @ maps[:, 1:].T, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"r": 1}, "transition_cov"),
        ({"w": 1}, "observation_cov"),
        ({"initial": "singular"}, r"x\[0"),
    ],
)
def test_the_information_form_needs_nonsingular_noise(options, name):
    case = problem(0, 4, 2, 2, missing=0, **options)
    with pytest.raises(sg.NotPositiveDefiniteError, match=f"nonsingular.*{name}"):
        case.model.posterior(case.y)


@given(problems(singular=False, starts=NONSINGULAR))
def test_the_priors_mode_and_determinant_are_those_of_its_matrix(case):
    prior = case.model.to_model(len(case.y))
    flat = 0 if prior.null_space is None else prior.null_space.shape[1]
    spectrum = np.linalg.eigvalsh(prior.J.toarray())[flat:]
    gradient = prior.J @ case.maps()[0][:, 0] - prior.h
    assert_allclose(gradient, 0, atol=1e-9 * (1 + np.abs(prior.h).max()))
    assert prior.logdet() == pytest.approx(np.log(spectrum).sum(), abs=1e-4)


def test_a_long_trend_has_the_evidence_of_its_recursion():
    trend = sg.StateSpaceModel(
        transition=[[1, 1], [0, 1]],
        transition_cov=[1, 0.5],
        observation=[1, 0],
        observation_cov=1,
        initial=sg.Gaussian([3, 0.1], np.eye(2)),
    )
    y = np.random.default_rng(0).standard_normal(30_000)
    levels = np.arange(2 * len(y)) % 2 == 0
    evidence = trend.to_model(len(y)).log_evidence(y, nodes=levels, noise_variance=1)
    assert evidence == pytest.approx(trend.log_likelihood(y), abs=1e-5)

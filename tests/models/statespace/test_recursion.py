"""The recursion against the dense joint Gaussian."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import sparseggm as sg
from sparseggm.kernels.chains.statespace import PREDICTED
from sparseggm.models.statespace import strides
from sparseggm.models.statespace.passes import Pass
from tests.models.statespace.joint import blocks, problem, problems


def close(actual, expected, tolerance=1e-8):
    assert_allclose(
        actual,
        expected,
        rtol=0,
        atol=tolerance * (1 + np.abs(expected).max(initial=0, where=np.isfinite(expected))),
    )


def check_smoother(case):
    if (answer := case.given()) is None:
        with pytest.raises(sg.NotPositiveDefiniteError, match="never pin down"):
            case.model.smooth(case.y)
        return
    mean, covariance, likelihood = answer
    smoothed, d = case.model.smooth(case.y), mean.shape[1]
    close(smoothed.mean, mean)
    close(smoothed.covariance, blocks(covariance, d))
    close(smoothed.lag_covariance, blocks(covariance, d, lag=1))
    close(smoothed.variance.ravel(), covariance.diagonal())
    assert (smoothed.variance >= 0).all()
    assert (smoothed.covariance == smoothed.covariance.mT).all()
    if likelihood is None:
        likelihood = case.independent_entries().given()[2]
    close(smoothed.log_likelihood, likelihood)
    close(case.model.log_likelihood(case.y), smoothed.log_likelihood)


@settings(max_examples=250)
@given(case=problems())
def test_smoother(form, case):
    check_smoother(case)


@settings(max_examples=60)
@given(case=problems())
def test_filter_and_forecast(form, case):
    if case.given() is None:
        return
    steps, m, d = case.C.shape
    filtered = case.model.filter(case.y)
    assert (filtered.variance >= 0).all()
    e = np.broadcast_to(case.e, case.y.shape)
    for t in range(steps):
        if (before := case.given(t)) is not None:
            C, gaps = case.C[t], 0 * case.y[t]
            spread = C @ blocks(before[1], d)[t] @ C.T + case.W[t] @ case.W[t].T
            close(filtered.innovation[t], case.y[t] - e[t] - C @ before[0][t])
            close(filtered.innovation_variance[t], spread.diagonal() + gaps)
        if (answer := case.given(t + 1)) is None:
            assert np.isinf(filtered.variance[t]).any()
            continue
        mean, covariance = answer[0], blocks(answer[1], d)
        close(filtered.mean[t], mean[t])
        close(filtered.covariance[t], covariance[t])
        ahead = case.model.forecast(case.y[: t + 1], steps - t - 1)
        close(ahead.mean, mean[t + 1 :])
        close(ahead.covariance, covariance[t + 1 :])
        spread = case.C @ covariance @ case.C.mT + case.W @ case.W.mT
        close(ahead.observation_mean, (np.vecdot(case.C, mean[:, None]) + e)[t + 1 :])
        close(ahead.observation_variance, spread[t + 1 :, range(m), range(m)])


@pytest.mark.parametrize("initial", ["given", "diffuse"])
@pytest.mark.parametrize(("d", "m"), [(8, 3), (13, 5), (21, 19), (32, 9), (3, 37)])
def test_sizes_that_fill_registers_in_every_way(form, d, m, initial):
    check_smoother(problem(d, 10, d, m, initial=initial, varying="R"))


@pytest.mark.parametrize("w", [0, 2])
def test_steady_stretches_and_their_interruptions(form, w):
    case = problem(3, 170, 3, 2, w=w, missing=0, initial="diffuse")
    case.y[85, 0] = np.nan
    check_smoother(case)
    close(case.model.filter(case.y).covariance[160], blocks(case.given(161)[1], 3)[160])
    mean, covariance, _ = case.given(150)
    filtered, C, W = case.model.filter(case.y), case.C[150], case.W[150]
    spread, gaps = C @ blocks(covariance, 3)[150] @ C.T + W @ W.T, 0 * case.y[150]
    close(filtered.innovation[150], case.y[150] - C @ mean[150])
    close(filtered.innovation_variance[150], spread.diagonal() + gaps)
    done = Pass(case.model._job(case.y, PREDICTED)).run()
    assert done.record.computed_at[80] < 70 < 85 < done.record.computed_at[-1] < 160
    assert (done.tail is not None) == (w == 2 and form != "square root")
    assert done.tail is None or 0 < done.head < 20


@pytest.mark.parametrize("initial", ["given", "diffuse"])
@pytest.mark.parametrize(("d", "m", "steps"), [(13, 1, 203), (26, 2, 400), (60, 1, 500)])
def test_the_likelihood_in_strides(monkeypatch, d, m, steps, initial):
    rng, found = np.random.default_rng(d), []
    model = sg.StateSpaceModel(
        transition=0.97 * np.linalg.qr(rng.normal(size=(d, d)))[0],
        noise_gain=rng.normal(size=(d, d + 1)),
        transition_cov=0.01,
        observation=rng.normal(size=(m, d)),
        observation_cov=np.eye(m) + 1,
        initial=sg.Gaussian(rng.normal(size=d), np.eye(d)) if initial == "given" else initial,
    )
    y = np.where(rng.random((steps, m)) < 0.1, np.nan, rng.normal(size=(steps, m)))
    real = strides.log_likelihood
    monkeypatch.setattr(strides, "log_likelihood", lambda *a: found.append(real(*a)) or found[-1])
    assert_allclose(model.log_likelihood(y), model.filter(y).log_likelihood, 1e-11)
    assert initial == "diffuse" or found[-1] is not None


@pytest.mark.parametrize("noise", [0, 1])
def test_a_sparse_transition(form, noise):
    case = problem(0, 40, 18, 1, r=1, w=noise)
    A = np.eye(18, k=1)
    A[[0, 5, 17], 0] = 0.5, 0.2, -0.1
    case.A, case.model = (
        np.broadcast_to(A, case.A.shape),
        sg.StateSpaceModel(
            transition=A,
            noise_gain=case.G[0],
            transition_cov=1,
            observation=case.C[0],
            observation_cov=case.W[0] @ case.W[0].T,
            initial=sg.Gaussian.from_linear(case.root, case.mean),
        ),
    )
    assert case.model._parameters.system.sparse
    check_smoother(case)


def test_more_noises_than_states(form):
    B, y = np.array([[1.0, 2, 0, 1, 1, 0], [0, 1, 1, 3, 0, 1]]), np.arange(14.0).reshape(7, 2)
    common = {"transition": [[1, 1], [0, 1]], "observation_cov": 1, "initial": "diffuse"}
    wide = sg.StateSpaceModel(noise_gain=B, transition_cov=1, **common)
    square = sg.StateSpaceModel(transition_cov=B @ B.T, **common).smooth(y)
    close(wide.smooth(y).covariance, square.covariance)
    assert_allclose(wide.sample(y, 20_000, rng=0).var(axis=0), square.variance, rtol=0.05)


@pytest.mark.parametrize("initial", ["given", "diffuse"])
@pytest.mark.parametrize("w", [0, 1, 2])
def test_units_do_not_matter(form, initial, w):
    case, units = problem(5, 12, 3, 2, r=2, w=w, initial=initial), np.array([1e-12, 1, 1e15])
    if initial == "given":
        initial = sg.Gaussian.from_linear(units[:, None] * case.root, units * case.mean)
    scaled = sg.StateSpaceModel(
        transition=units[:, None] * case.A / units,
        noise_gain=units[:, None] * case.G,
        transition_cov=1,
        observation=case.C / units * 1e-20,
        observation_cov=case.W @ case.W.mT * 1e-40,
        initial=initial,
    ).smooth(case.y * 1e-20)
    plain = case.model.smooth(case.y)
    close(scaled.mean / units, plain.mean)
    close(scaled.variance / units**2, plain.variance)


@settings(max_examples=30)
@given(case=problems())
def test_draws_have_the_posterior_law(case):
    if (answer := case.given()) is None:
        return
    draws = case.model.sample(case.y, 4000, rng=0).reshape(4000, -1) - answer[0].ravel()
    spread = np.sqrt(answer[1].diagonal()) + 1e-6
    assert (np.abs(draws.mean(axis=0)) < 0.08 * spread).all()
    assert (np.abs(draws.T @ draws / 4000 - answer[1]) < 0.12 * np.outer(spread, spread)).all()


def test_simulation_has_the_joint_law():
    case = problem(0, 3, 2, 2, r=1, varying="ABQCR")
    rng, maps = np.random.default_rng(0), np.vstack(case.maps())
    draws = np.array([np.concatenate(case.model.simulate(3, rng=rng), None) for _ in range(4000)])
    assert_allclose(draws.mean(axis=0), maps[:, 0], atol=0.07)
    assert_allclose(np.cov(draws.T), maps[:, 1:] @ maps[:, 1:].T, atol=0.1)

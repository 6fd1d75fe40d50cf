"""Noiseless sensors, under which round-off can grow or pass for information."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import sparseggm as sg
from tests.models.statespace.joint import problem
from tests.models.statespace.test_recursion import check_smoother

ILL = "ill-conditioned under zero noise"


def moving_average(sensors, initial="stationary"):
    """The state is (v[t], v[t-1])."""
    return sg.StateSpaceModel(
        transition=[[0, 0], [1, 0]],
        noise_gain=[1, 0],
        transition_cov=1,
        observation=sensors,
        initial=initial,
    )


@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_spare_noiseless_sensor_holds_round_off_down(missing):
    """The first sensor is v[t] + 3v[t-1]. Solving it for v triples any error at each step."""
    model = moving_average([[1, 3], [0.7, 0.1]])
    states, y = model.simulate(2000, rng=0)
    y[1:, 1][np.random.default_rng(0).random(1999) < missing] = np.nan
    for mean in (model.filter(y).mean, model.smooth(y).mean, model.sample(y, rng=0)):
        assert_allclose(mean, states, rtol=0, atol=1e-11)
    squares = states[0, 1] ** 2 + states[:, 0] @ states[:, 0]
    exact = -(2001 * np.log(2 * np.pi) + squares) / 2 - np.log(3 * 0.7 - 0.1)
    assert model.log_likelihood(y) == pytest.approx(exact, abs=1e-8)
    y[1500] = states[1500] @ [[1, 0.7], [3, 0.1]] + [0, 1e-6]
    with pytest.raises(ValueError, match=r"impossible.*y\[1500, 1\]"):
        model.smooth(y)


def test_a_stationary_sensor_that_is_always_zero():
    """The noise enters along a vector that A annihilates, and never reaches the second state."""
    A = 0.9 / 2**0.5 * np.array([[1, 1, 0, -1], [-1, -1, -1, 0], [-1, 1, 0, 1], [0, -1, -1, -1]])
    model = sg.StateSpaceModel(
        transition=A,
        noise_gain=[1, 0, -1, 1],
        transition_cov=2,
        observation=[0, 1, 0, 0],
        initial="stationary",
    )
    for seed in range(10):
        smoothed = model.smooth(model.simulate(20, rng=seed)[1])
        assert smoothed.log_likelihood == 0
        assert_allclose(smoothed.variance, np.tile([2, 0, 2, 2], (20, 1)), atol=1e-12)


def test_late_noiseless_data_fix_a_part_of_the_start_that_has_faded():
    """By step 9 one mode is 6e-8 of its start, so the dense covariance of y has lost it."""
    A = np.array([[0.37, 0.53], [0.53, 0.37]])  # modes 0.9 and -0.16
    states = np.array([np.linalg.matrix_power(A, t) @ [1.0, -2.0] for t in range(10)])
    noise = np.r_[np.ones(8), 0, 0]
    model = sg.StateSpaceModel(
        transition=A,
        transition_cov=0,
        observation=[1, 0],
        observation_cov=noise[:, None, None],
        initial="diffuse",
    )
    y = states[:, 0] + noise * np.random.default_rng(0).normal(size=10)
    assert_allclose(model.smooth(y).mean, states, rtol=0, atol=1e-7)


def test_an_entry_that_round_off_swamps_is_refused():
    """The sensors' difference is the second state, but it sits in the last bits of the data."""
    model = sg.StateSpaceModel(
        transition=np.eye(2),
        transition_cov=1,
        observation=[[1, 0], [1, 1]],
        initial="diffuse",
    )
    states = np.array([[0, 0.3], [1, 0.7], [2, 0.1]])
    y = states.cumsum(axis=1)
    assert_allclose(model.smooth(y + 1e6).mean[:, 1], states[:, 1], atol=1e-9)
    with pytest.raises(ValueError, match=r"ill-conditioned under zero noise.*y\[1\]"):
        model.smooth(y + 1e15)


@pytest.mark.parametrize("gap", [12, 18, 25, 40, 500])
def test_a_spare_sensor_that_returns_undoes_what_round_off_did_in_its_gap(gap):
    model = moving_average([[1, 3], [0.7, 0.1]])
    states, y = model.simulate(1000, rng=gap)
    y[100 : 100 + gap, 1] = y[101 + gap : 101 + gap + 30, 1] = np.nan
    smoothed = model.smooth(y)
    assert not smoothed.covariance.any()
    for mean in (smoothed.mean, model.sample(y, rng=0)):
        assert_allclose(mean, states, rtol=0, atol=1e-11)
    squares = states[0, 1] ** 2 + states[:, 0] @ states[:, 0]
    exact = -(1001 * np.log(2 * np.pi) + squares) / 2 - np.log(3 * 0.7 - 0.1)
    assert [smoothed.log_likelihood, model.log_likelihood(y)] == pytest.approx([exact] * 2, 1e-8)
    assert_allclose(model.forecast(y, 1).mean, [[0, states[-1, 0]]], atol=1e-11)
    with pytest.raises(ValueError, match=ILL + r": from y\[1[1-3]\d\]"):
        model.filter(y)  # which may not look ahead
    y[900, 1] += 1e-6
    with pytest.raises(ValueError, match=r"impossible.*y\[900, 1\]"):
        model.smooth(y)


def test_data_with_fewer_digits_keep_them_across_gaps():
    model = moving_average([[1, 3], [0.7, 0.1]])
    states, y = model.simulate(2000, rng=0)
    y[1:-1, 1][np.random.default_rng(0).random(1998) < 0.8] = np.nan
    smoothed = model.smooth(y.round(10))
    assert_allclose(smoothed.mean, states, rtol=0, atol=1e-9)
    assert smoothed.log_likelihood == pytest.approx(model.log_likelihood(y), 1e-7)


def test_a_fading_series_may_be_rounded_to_zero():
    model = sg.StateSpaceModel(transition=0.5, transition_cov=0, initial="diffuse")
    y = 0.5 ** np.arange(200)
    assert_allclose(model.smooth(y.round(12)).mean, y, rtol=0, atol=1e-11)


def test_growing_round_off_is_refused_once_it_matters_and_nothing_undoes_it():
    model = moving_average([1, 3], sg.Gaussian(0, np.diag([1, 0])))
    states, y = model.simulate(60, rng=0)
    assert_allclose(model.filter(y[:18]).mean, states[:18], rtol=0, atol=1e-7)
    for job in (model.filter, model.smooth, model.log_likelihood):
        with pytest.raises(ValueError, match=ILL):
            job(y)
    # Data that the model does not explain make the shocks themselves grow, ahead of round-off.
    assert_allclose(model.smooth(np.ones(60)).mean[:, 0], lfilter([1], [1, 3], np.ones(60)))


def test_an_entry_that_is_fixed_to_round_off_adds_nothing():
    """The first sensor leaves 0.3ᵗ of the start's doubt for the second to resolve."""
    model = moving_average([[1, 0.3], [0.7, 0.1]])
    states, y = model.simulate(200, rng=0)
    y[:10, 1] = np.nan
    assert_allclose(model.smooth(y).mean, states, rtol=0, atol=1e-9)
    y[:20, 1] = np.nan
    with pytest.raises(ValueError, match=ILL + r": from y\[20\]"):
        model.smooth(y)
    y[:100, 1] = np.nan
    both, first = model.smooth(y), moving_average([1, 0.3]).smooth(y[:, 0])
    assert_allclose(both.mean, first.mean, rtol=0, atol=1e-9)
    assert_allclose(both.covariance, first.covariance, rtol=0, atol=1e-12)
    assert both.log_likelihood == pytest.approx(first.log_likelihood)


@pytest.mark.parametrize(("d", "m", "r"), [(6, 1, 1), (9, 2, 2), (5, 1, 3)])
def test_noise_that_takes_the_place_of_what_the_sensors_removed(d, m, r):
    check_smoother(problem(d, 70, d, m, r=r, w=0, missing=0.1))

"""Shapes, input, memory and errors."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import sparseggm as sg
from sparseggm import threads
from tests.interrupts import interrupt, needs_timer
from tests.models.statespace.joint import problem

TREND = {
    "transition": [[1, 1], [0, 1]],
    "transition_cov": [1, 0.1],
    "observation": [1, 0],
    "observation_cov": 1,
    "initial": "diffuse",
}
JOBS = "filter", "smooth", "log_likelihood", "sample"


def trend(**changes):
    return sg.StateSpaceModel(**TREND | changes)


def test_shapes():
    for A, vector, matrix in (0.5, (), ()), ([[0.5]], (1,), (1, 1)):
        model = sg.StateSpaceModel(transition=A, transition_cov=1, initial="stationary")
        for steps in 0, 1, 4:
            y = model.simulate(steps, rng=0)[1]
            smoothed, ahead = model.smooth(y), model.forecast(y, 3)
            assert y.shape == smoothed.mean.shape == smoothed.std.shape == (steps, *vector)
            assert smoothed.covariance.shape == model.filter(y).covariance.shape == (steps, *matrix)
            assert smoothed.lag_covariance.shape == (max(steps - 1, 0), *matrix)
            assert ahead.observation_variance.shape == ahead.variance.shape == (3, *vector)
            assert model.sample(y).shape == (steps, *vector)
            assert model.sample(y, 0).shape == (0, steps, *vector)


def test_forms_of_data():
    y = np.array([1, 2, np.nan, 4, 7.0])
    expected = trend().smooth(y).mean
    masked = np.ma.masked_equal([1, 2, 99, 4, 7], 99)
    series = pd.Series(y, index=[4, 3, 2, 1, 0])
    strided = np.repeat(y, 2)[::2]
    for same in masked, series, series.to_frame(), series.astype("Int64"), strided, y.astype("f4"):
        assert_array_equal(trend().smooth(same).mean, expected)
    assert y.flags.writeable


def test_models_are_immutable_and_pickle():
    A, Q, y = np.eye(2), np.array([[2, 1 + 1e-13], [1, 2]]), np.arange(8.0).reshape(4, 2)
    model = trend(transition=A, transition_cov=Q, observation=None)
    expected = model.smooth(y).mean
    assert Q[0, 1] != Q[1, 0]
    A[:] = Q[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).smooth(y).mean, expected)
    assert_array_equal(model.sample(y, rng=1), model.sample(y, rng=np.random.default_rng(1)))


def test_threads_change_nothing():
    model = problem(0, 2, 6, 2).model
    y = model.simulate(5000, rng=0)[1]
    y[::7] = np.nan
    try:
        threads.set_threads(1)
        alone = model.smooth(y)
        threads.set_threads(3)
        with ThreadPoolExecutor(3) as pool:
            for result in pool.map(model.smooth, [y] * 3):
                assert_array_equal(result.covariance, alone.covariance)
                assert_array_equal(result.lag_covariance, alone.lag_covariance)
    finally:
        threads.set_threads(None)


@pytest.mark.parametrize(("d", "m", "w"), [(1, 1, 1), (1, 20, 20), (8, 2, 2), (8, 2, 0)])
def test_memory(d, m, w):
    model = problem(0, 2, d, m, w=w).model
    y = model.simulate(20_000, rng=0)[1]
    model.smooth(y)
    tracemalloc.start()
    try:
        model.log_likelihood(y)
        assert tracemalloc.get_traced_memory()[1] < 80_000
        result = model.smooth(y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * sum(np.asarray(part).nbytes for part in vars(result).values())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transition": np.ones((2, 3))}, "transition must be a square"),
        ({"transition": np.ones((1, 1, 2, 2))}, "transition must have at most 3 axes"),
        ({"transition": [[1, np.nan], [0, 1]]}, r"transition\[0, 1\] is nan"),
        ({"transition": 1j}, "transition must be an array of real"),
        ({"transition_cov": np.eye(3)}, "transition_cov must be 2 × 2"),
        ({"noise_gain": np.ones((3, 2))}, "noise_gain must have 2 row"),
        ({"noise_gain": [0, 1]}, "transition_cov must be 1 × 1"),
        ({"observation": np.ones((1, 3))}, "observation must have 2 column"),
        ({"observation_cov": np.eye(2)}, "observation_cov must be 1 × 1"),
        ({"observation_cov": np.inf}, "observation_cov is inf"),
        ({"observation_cov": -1e-30}, "observation_cov is not positive semi-definite"),
        ({"transition_cov": [[1, 2], [2, 1]]}, "transition_cov is not positive semi-definite"),
        ({"transition_cov": [[0, 1], [1, 5]]}, "transition_cov is not positive semi-definite"),
        ({"transition_cov": [np.eye(2), -np.eye(2)]}, r"transition_cov\[1\] is not positive"),
        ({"transition_cov": [[1, 0.5], [0, 1]]}, "transition_cov is not symmetric"),
        ({"initial": sg.Gaussian(0, 1)}, "initial has 1 nodes"),
        ({"initial": "flat"}, "initial must be"),
        ({"initial": ["diffuse", "flat"]}, "initial must be"),
        ({"initial": ["diffuse"]}, "initial has 1 words, but transition has 2"),
        ({"initial": ["stationary", "diffuse"]}, "state 0, but the diffuse state 1 drives it"),
        ({"initial": ["diffuse", "stationary"]}, "needs a stable transition"),
        ({"transition_offset": [1, 2, 3]}, r"transition_offset must be.*\(2,\).*shape \(3,\)"),
        ({"observation_offset": np.ones((5, 2))}, r"observation_offset must be.*\(steps, 1\)"),
        ({"observation_offset": [0, np.nan]}, r"observation_offset\[1\] is nan"),
        ({"initial": "stationary"}, "needs a stable transition"),
        ({"initial": "stationary", "transition": [[0.6, 0.8], [-0.8, 0.6]]}, "modulus 1,"),
        ({"initial": "stationary", "transition": [np.eye(2) / 2, np.eye(2) / 3]}, "vary in time"),
    ],
)
def test_bad_parameters(changes, message):
    with pytest.raises(ValueError, match=message):
        trend(**changes)


@pytest.mark.parametrize("job", [*JOBS, "posterior"])
def test_bad_data(form, job):
    for t in 0, 30:
        with pytest.raises(ValueError, match=rf"y\[{t}, 0\] is -inf"):
            getattr(trend(), job)(np.where(np.arange(40) == t, -np.inf, 1))
    with pytest.raises(ValueError, match=r"y must have shape \(steps, 1\)"):
        getattr(trend(), job)(np.ones((5, 2)))
    with pytest.raises(ValueError, match=r"transition varies.* 3 matrices, but 5 steps need 4"):
        getattr(trend(transition=[np.eye(2)] * 3), job)(np.ones(5))
    with pytest.raises(ValueError, match=r"observation_offset varies.* 4 rows, but 5 steps need 5"):
        getattr(trend(observation_offset=np.ones(4)), job)(np.ones(5))
    with pytest.raises(ValueError, match=r"transition_offset varies.* 3 rows, but 5 steps need 4"):
        getattr(trend(transition_offset=np.ones((3, 2))), job)(np.ones(5))


def test_a_forecast_needs_future_matrices():
    with pytest.raises(ValueError, match=r"observation_cov varies.* 6 steps need 6"):
        trend(observation_cov=np.ones((5, 1, 1))).forecast(np.ones(5), 1)


@pytest.mark.parametrize("job", JOBS)
def test_impossible_data(job):
    line, y = trend(transition_cov=0, observation_cov=0), 0.1 * np.arange(500) - 0.7
    getattr(line, job)(y)
    y[400] += 1e-4
    with pytest.raises(ValueError, match=r"impossible.*y\[400, 0\] is 39.3001, .* at 39.3\."):
        getattr(line, job)(y)


def test_two_sensors_with_one_noise():
    twins = trend(observation=[[1, 0.3], [3, 0.9]], observation_cov=[[0.1, 0.3], [0.3, 0.9]])
    y, single = np.array([0.1, 0, 0.7, 0.3]), trend(observation=[1, 0.3], observation_cov=0.1)
    assert_allclose(twins.log_likelihood(np.outer(y, [1, 3])), single.log_likelihood(y))
    with pytest.raises(ValueError, match="impossible"):
        twins.smooth(np.outer(y, [1, 3.001]))


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("changes", "y"),
    [
        ({}, []),
        ({}, [np.nan, 1, np.nan]),
        ({"observation": [0, 1]}, np.ones(2000)),
        ({"transition": [[1, 0], [1, 0]]}, np.ones(5)),
        # (1, 3) is unseen and decays, so that round-off in the other direction outgrows it.
        ({"transition": [[1.3, -0.4], [0.9, -0.2]], "observation": [0.3, -0.1]}, np.ones(200)),
    ],
)
def test_a_start_that_is_never_pinned_down(job, changes, y):
    if job == "filter" and not changes:  # only too short
        assert np.isinf(trend().filter(y).variance[:, 1]).all()
        return
    with pytest.raises(sg.NotPositiveDefiniteError, match="never pin down the diffuse start"):
        getattr(trend(**changes), job)(y)


@needs_timer
@pytest.mark.parametrize(
    ("job", "noise", "caller"),
    [
        ("log_likelihood", 0, "_filter"),
        ("filter", 1, "finish"),
        ("smooth", 0, "run"),
        ("sample", 1, "sample"),
        ("simulate", 1, "simulate"),
    ],
)
def test_ctrl_c_is_heard_inside_a_kernel_and_leaves_the_model_usable(job, noise, caller):
    model = problem(0, 2, 40, 1, w=noise).model
    y = model.simulate(2000, rng=0)[1]
    y[np.random.default_rng(0).random(2000) < 0.3] = np.nan
    expected = model.smooth(y[:50]).mean

    def keep_busy():  # one pass may be too short for the timer to fire inside it
        for _ in range(50):
            getattr(model, job)(200_000 if job == "simulate" else y)

    interrupt(keep_busy, caller)
    assert_array_equal(model.smooth(y[:50]).mean, expected)


@pytest.mark.parametrize("noise", [0, 1])
def test_an_explosive_gap_is_right_or_refused(form, noise):
    model = sg.StateSpaceModel(
        transition=1.25, transition_cov=1, observation_cov=noise, initial="diffuse"
    )
    assert model.filter(np.r_[3, np.full(80, np.nan), 0.7]).mean[-1] == pytest.approx(0.7, 1e-6)
    with pytest.raises(OverflowError, match=r"step 201.*explosive"):
        model.filter(np.r_[3, np.full(200, np.nan), 0.7])


@pytest.mark.parametrize("after", [0, 0.7, 500])
def test_an_explosive_gap_is_answered_while_digits_are_left(form, after):
    model = sg.StateSpaceModel(
        transition=1.1, transition_cov=1, observation_cov=1, initial="diffuse"
    )
    y = np.r_[1.5, np.full(300, np.nan), after, 1.1 * after + 1]
    growth = 1.1**301
    variance = growth**2 + (growth**2 - 1) / 0.21
    expected = norm.logpdf(after, 1.5 * growth, variance**0.5) + norm.logpdf(1, 0, 3.21**0.5)
    assert model.log_likelihood(y) == pytest.approx(expected, abs=1e-3)
    assert model.smooth(y).mean[-2] == pytest.approx(after + 1.1 / 3.21, abs=2e-3)


def test_overflow(form):
    with pytest.raises(OverflowError, match="explosive"):
        trend(transition=[[2, 1], [0, 1]]).filter(np.r_[np.ones(50), np.full(2000, np.nan)])


@pytest.mark.parametrize("job", ["simulate", "to_dag"])
def test_jobs_that_need_a_proper_start(job):
    with pytest.raises(sg.NotPositiveDefiniteError, match="diffuse"):
        getattr(trend(), job)(3)


@pytest.mark.parametrize("job", ["simulate", "to_dag", "to_model"])
@pytest.mark.parametrize(
    ("steps", "error"), [(-1, ValueError), (2.5, TypeError), (10**13, MemoryError)]
)
def test_bad_step_counts(job, steps, error):
    with pytest.raises(error, match="steps"):
        getattr(trend(initial=sg.Gaussian(0, np.eye(2))), job)(steps)

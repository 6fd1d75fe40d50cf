"""A stream equals the filter."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose, assert_array_equal

import sparseggm as sg
from tests.models.statespace.joint import problem, problems
from tests.models.statespace.test_diffuse import CASES, assert_law
from tests.models.statespace.test_recursion import close

TREND = sg.series.trend(1, 0.1) + sg.series.noise(1)


def streamed(model, y):
    state = model.start()
    for reading in y:
        state = state.update(reading)
    return state


@settings(max_examples=150)
@given(problems())
def test_every_step_is_the_filters(case):
    assume(case.given() is not None)
    state, filtered = case.model.start(), case.model.filter(case.y)
    for t, reading in enumerate(case.y):
        try:
            state = state.update(reading)
        except ValueError as error:  # noiseless sensors can multiply round-off at every step
            assert "use filter" in str(error) and t > 1 and case.W.shape[2] < len(reading)
            break
        close(state.log_likelihood, case.model.filter(case.y[: t + 1]).log_likelihood)
        known = np.isfinite(filtered.variance[t])
        assert_array_equal(np.isfinite(state.covariance.diagonal()), known)
        close(state.mean[known], filtered.mean[t, known])
        close(state.covariance[known][:, known], filtered.covariance[t, known][:, known])
        if known.all():
            steps = len(case.y) - t - 1
            ahead, expected = state.forecast(steps), case.model.forecast(case.y[: t + 1], steps)
            for name in "mean", "covariance", "observation_mean", "observation_variance":
                close(getattr(ahead, name), getattr(expected, name))


@pytest.mark.parametrize("gaps", [0, 0.35])
@pytest.mark.parametrize("name", CASES)
def test_ill_conditioned_starts_give_least_squares(name, gaps):
    case = CASES[name](gaps)
    likelihood, (law,) = case.least_squares(len(case.y), [len(case.y) - 1])
    state = streamed(case.model, case.y)
    assert state.log_likelihood == pytest.approx(likelihood, 1e-8)
    assert_law(state.mean, state.covariance, law)


def test_a_regressor_that_begins_as_round_off():
    X = np.c_[np.ones(40), np.sin(np.pi / 2 * np.arange(2, 42))]
    y = np.random.default_rng(0).normal(size=40)
    y[1] = np.nan
    state = streamed(sg.series.regression(X) + sg.series.noise(1), y)
    assert_allclose(state.mean, np.linalg.lstsq(np.delete(X, 1, 0), np.delete(y, 1))[0])


@pytest.mark.parametrize("initial", ["given", "diffuse"])
def test_keywords_stand_for_matrices_that_vary(initial):
    case = problem(3, 12, 3, 2, r=2, initial=initial, varying="ABQCRce", offsets=True)
    start = initial if case.root is None else sg.Gaussian.from_linear(case.root, case.mean)
    state = sg.StateSpaceModel(
        transition=np.eye(3), transition_cov=0, observation=np.zeros((2, 3)), initial=start
    ).start()
    for y, A, G, C, W, c, e in zip(
        case.y, case.A, case.G, case.C, case.W, case.c, case.e, strict=True
    ):
        state = state.update(
            y, transition=A, noise_gain=G, transition_cov=1, transition_offset=c,
            observation=C, observation_cov=W @ W.T, observation_offset=e,
        )  # fmt: skip
    mean, covariance, likelihood = case.given()
    close(state.mean, mean[-1])
    close(state.covariance, covariance[-3:, -3:])
    close(state.log_likelihood, likelihood)


def test_a_keyword_holds_for_one_step_and_keeps_the_other_matrices():
    def arma(variance):
        return sg.StateSpaceModel(
            transition=[[0.5, 1], [0, 0]], noise_gain=[1, 0.4], transition_cov=variance,
            observation=[1, 0], initial=sg.Gaussian(0, np.eye(2)),
        )  # fmt: skip

    state = arma(1).start().update(1, transition_cov=9).update(2).update(0)
    assert state.log_likelihood == pytest.approx(arma([[[9]], [[1]]]).log_likelihood([1, 2, 0]))


def test_the_start_and_short_series():
    start = TREND.start()
    assert start.log_likelihood == 0 and np.isinf(start.covariance.diagonal()).all()
    first, filtered = start.update(4), TREND.filter([4])
    assert first.mean[0] == filtered.mean[0, 0] == 4
    assert_allclose([first.covariance, filtered.covariance[0]], [[[1, 0], [0, np.inf]]] * 2)
    assert first.log_likelihood == filtered.log_likelihood == np.inf
    for state in start, first:
        with pytest.raises(sg.NotPositiveDefiniteError, match="never pin down"):
            state.forecast(1)


@pytest.mark.parametrize("model", [TREND, TREND + sg.series.regression(np.arange(300) > 250)])
def test_states_are_immutable_small_and_shared(model):
    y = np.sin(np.arange(280))
    early, late = streamed(model, y[:5]), streamed(model, y[:200])
    assert len(pickle.dumps(late)) < len(pickle.dumps(early)) + 16
    expected = [late.update(reading).mean for reading in y]
    mean, covariance = late.mean.copy(), late.covariance.copy()
    late.mean[:] = late.covariance[:] = late.variance[:] = 0
    assert_array_equal(late.mean, mean)
    assert_array_equal(late.covariance, covariance)
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal([state.mean for state in pool.map(late.update, y)], expected)
    assert_array_equal(pickle.loads(pickle.dumps(late)).update(y[0]).mean, expected[0])


def test_labelled_readings_and_keywords_are_matched():
    A = pd.DataFrame([[0.5, 0.3], [0, 0.9]], ["a", "b"], ["a", "b"])
    model = sg.StateSpaceModel(transition=A, transition_cov=1, observation_cov=1, initial="diffuse")
    by_label = model.start().update({"b": 2, "a": 1}, transition_offset=pd.Series({"b": 5, "a": 7}))
    by_position = model.start().update([1, 2], transition_offset=[7, 5])
    assert_array_equal(by_label.update({"b": 3}).mean, by_position.update([None, 3]).mean)


def test_bad_updates_leave_the_state_usable():
    state = streamed(TREND, [1, 2, 3])
    for y, changes, message in [
        ([1, 2], {}, r"shape \(1,\)"),
        (np.inf, {}, "is inf"),
        (1, {"observation_cov": -1}, "not positive"),
        (1, {"observation_offset": [1, 2]}, "one step's"),
        (1, {"transition_offset": [1, 2, 3]}, "transition_offset must"),
        (1, {"observation": np.eye(2)}, "observation"),
    ]:
        with pytest.raises(ValueError, match=message):
            state.update(y, **changes)
    with pytest.raises(TypeError, match="not 'initial'"):
        state.update(1, initial="diffuse")
    assert_allclose(state.update(5).mean, TREND.filter([1, 2, 3, 5]).mean[-1])
    with pytest.raises(ValueError, match=r"step 2.*impossible"):
        streamed(sg.series.trend(0, 0), [1, 2, 4])


def test_parameters_that_run_out():
    state = streamed(sg.series.regression([1, 2]) + sg.series.noise(1), [1, 2])
    for query in state.update, state.forecast:
        with pytest.raises(ValueError, match="X have 2 rows, but 3 steps need 3"):
            query(1)
    assert_allclose(state.update(10, observation=10).mean, [1])
    model = sg.StateSpaceModel(transition=[[[2]]], transition_cov=1, initial="diffuse")
    with pytest.raises(ValueError, match="transition varies"):
        streamed(model, [1, 2]).update(3, transition=[[1]])
    assert streamed(model, [1]).update(2, transition=[[5]]).update(None).mean == 10

"""A batch equals a loop."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose, assert_array_equal

import sparseggm as sg
from sparseggm.models.statespace import batch
from tests.interrupts import interrupt, needs_timer
from tests.models.statespace.joint import problem, problems
from tests.models.statespace.test_diffuse import CASES
from tests.models.statespace.test_recursion import close

TREND = sg.series.trend(0.1, 0.01) + sg.series.noise(1)


def gappy(y, count, share=0.15):
    rng = np.random.default_rng(0)
    return np.where(rng.random((count, *y.shape)) < share, np.nan, y)


def check(model, Y, tolerance=1e-8):
    for query in model.filter, model.smooth:
        together = query(Y)
        for i, y in enumerate(Y):
            alone = query(y)
            known = np.isfinite(alone.variance)
            close(together.mean[i][known], alone.mean[known], tolerance)
            for name in vars(alone).keys() - {"_origin", "mean", "innovation"}:
                close(getattr(together, name)[i], getattr(alone, name), tolerance)
    close(model.log_likelihood(Y), together.log_likelihood)


@settings(max_examples=120)
@given(problems())
def test_random_models(case):
    Y = [y for y in gappy(case.y, 4) if replace(case, y=y).given()]
    assume(Y)
    check(case.model, np.array(Y))


@pytest.mark.parametrize("initial", ["given", "mixed", "diffuse"])
@pytest.mark.parametrize("longest", [0, 10**9], ids=["one by one", "in one kernel"])
def test_both_forms_on_several_threads(monkeypatch, longest, initial):
    monkeypatch.setattr(batch, "LONG_SERIES", longest)
    case = problem(0, 60, 3, 2, initial=initial, offsets=True)
    check(case.model, gappy(case.y, 60))


@pytest.mark.parametrize("name", ["weekly", "calendar year", "wild units", "non-invertible ARIMA"])
def test_ill_conditioned_starts(name):
    case = CASES[name](0)
    check(case.model, gappy(case.y[:, None], 3), 1e-6)


def test_a_vague_start():
    model = sg.StateSpaceModel(
        transition=1, transition_cov=1, observation_cov=1e-2, initial=sg.Gaussian(0, 1e14)
    )
    Y = gappy(np.sin(np.arange(50))[:, None], 20, 0.4)
    assert_allclose(model.smooth(Y).variance, [model.smooth(y).variance for y in Y], 1e-10)


def test_shapes_forecasts_and_components():
    Y = gappy(np.sin(np.arange(20))[:, None], 5)
    ahead, filtered = TREND.forecast(Y, 3), TREND.filter(Y)
    assert_allclose(ahead.observation_variance[2], TREND.forecast(Y[2], 3).observation_variance)
    assert_allclose(filtered.innovation[2, 5:], TREND.filter(Y[2]).innovation[5:])
    assert_allclose(TREND.smooth(Y).components[1].mean[2], TREND.smooth(Y[2]).components[1].mean)
    assert ahead.to_frame().loc[(4, 22), ("mean", 1)] == ahead.mean[4, 2, 1]
    walk = sg.StateSpaceModel(transition=0.5, transition_cov=1, initial="stationary")
    for count, steps in (0, 4), (3, 0), (1, 1), (3, 4):
        smoothed = walk.smooth(np.zeros((count, steps, 1)))
        assert smoothed.mean.shape == smoothed.covariance.shape == (count, steps)
        assert smoothed.lag_covariance.shape == (count, max(steps - 1, 0))
        assert smoothed.log_likelihood.shape == (count,)


def test_a_data_array_keeps_its_times():
    Y = xr.DataArray(gappy(np.ones((9, 1)), 2), {"year": range(2001, 2010)}, ["shop", "year", "of"])
    assert TREND.forecast(Y, 1).index.tolist() == [2010]
    with pytest.raises(ValueError, match="does not ascend"):
        TREND.smooth(Y[:, ::-1])


def test_a_series_that_fails_is_named():
    Y = np.ones((400, 30, 1))
    Y[250, 1:] = np.nan
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"In series 250: .*never pin down"):
        TREND.smooth(Y)
    assert_array_equal(np.isinf(TREND.filter(Y).log_likelihood).nonzero(), [[250]])
    Y[7, 20] = np.inf
    with pytest.raises(ValueError, match=r"In series 7: y\[20, 0\] is inf"):
        TREND.filter(Y)
    with pytest.raises(ValueError, match=r"many series, pass shape \(N, steps, 1\)"):
        TREND.smooth(Y[..., 0])


@needs_timer
def test_ctrl_c():
    sg.set_threads(1)
    try:
        Y = np.ones((20_000, 50, 1))
        interrupt(lambda: [TREND.log_likelihood(Y) for _ in range(50)], "_together")
    finally:
        sg.set_threads(None)

"""Where plot.series puts the results of a state-space model."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import sparseggm as sg

MODEL = sg.series.trend(1) + sg.series.seasonal(2, 0) + sg.series.noise(1)
MONTHS = pd.period_range("2020-01", periods=9, freq="M")
Y = pd.Series([1.0, 4, 2, 5, 2, 6, 3, 7, 4], MONTHS)


def drawn(*arguments, **options):
    return sg.plot.series(*arguments, ax=Figure().add_subplot(), **options).lines


@pytest.mark.parametrize("shown", [slice(6), slice(3, 6), slice(6, 9), slice(9)])
def test_a_forecast_and_the_data_keep_their_own_dates(shown):
    ahead = MODEL.forecast(Y[:6], 3)
    mean, dots = drawn(ahead, Y[shown])
    assert_array_equal(mean.get_xdata(), MONTHS[6:].to_timestamp())
    assert_array_equal(dots.get_xdata(), MONTHS[shown].to_timestamp())
    assert_allclose(mean.get_ydata(), ahead.observation_mean[:, 0])
    assert_allclose(drawn(ahead, state=0)[0].get_ydata(), ahead.mean[:, 0])


@pytest.mark.parametrize("shown", [slice(6), slice(6, 9), slice(9)])
def test_a_forecast_with_no_dates_follows_its_history(shown):
    y = Y.to_numpy()
    mean, dots = drawn(MODEL.forecast(y[:6], 3), y[shown])
    assert_array_equal(mean.get_xdata(), [6, 7, 8])
    assert_array_equal(dots.get_xdata(), np.arange(9)[shown])


def test_times_cover_the_history_and_the_forecast():
    y = Y.to_numpy()[:6]
    mean, dots = drawn(MODEL.forecast(y, 3), y, times=range(1991, 2000))
    assert [mean.get_xdata()[0], dots.get_xdata()[0]] == [1997, 1991]
    for data, times in (y[:5], None), (y, range(6)):
        with pytest.raises(ValueError, match="has shape"):
            drawn(MODEL.forecast(y, 3), data, times=times)


@pytest.mark.parametrize("index", [MONTHS.astype(str), MONTHS.to_timestamp().astype(str), MONTHS])
def test_a_forecast_follows_the_dates_of_its_history_however_they_are_written(index):
    y = Y.set_axis(index)[:6]
    for ahead in MODEL.forecast(y, 3), MODEL.forecast(y.to_numpy(), 3):
        mean, dots = drawn(ahead, y)
        assert_array_equal(np.append(dots.get_xdata(), mean.get_xdata()), MONTHS.to_timestamp())


def test_a_sum_or_an_offset_is_drawn_on_the_scale_of_the_data():
    smoothed = (MODEL + sg.series.regression(pd.DataFrame({"x": np.arange(9) ** 2}))).smooth(Y)
    noise = smoothed.components[2]
    ax = sg.plot.series(smoothed, level=0.6826895, ax=Figure().add_subplot())
    assert_allclose(ax.lines[0].get_ydata(), Y - noise.mean)
    assert ax.dataLim.ymax == pytest.approx((Y - noise.mean + noise.std).max())
    assert_array_equal(drawn(smoothed, state="x")[0].get_ydata(), smoothed.mean[:, 2])
    shifted = sg.StateSpaceModel(
        transition=0.5, transition_cov=1, observation_offset=6, initial="stationary"
    )
    assert_allclose(drawn(shifted.filter(Y))[0].get_ydata(), Y)
    assert_allclose(drawn(shifted.forecast(Y, 1))[0].get_ydata(), [5])


def test_a_component_is_drawn_at_the_dates_of_its_data():
    season = MODEL.smooth(Y).components[1]
    (line,) = drawn(season)
    assert_array_equal(line.get_xdata(), MONTHS.to_timestamp())
    assert_array_equal(line.get_ydata(), season.mean)


@pytest.mark.parametrize("times", [np.array([0.5, 0.7, 3.0]), MONTHS[[0, 1, 5]]])
def test_a_chain_is_drawn_at_its_own_times(times):
    y = pd.Series([1.0, 2, 3], times)
    model = sg.chain(times).observe(y, noise_variance=1)
    expected = times if isinstance(times, np.ndarray) else times.to_timestamp()
    for data in None, y, y.to_numpy(), y.reset_index(drop=True), y.iloc[::-1]:
        assert list(drawn(model, data)[0].get_xdata()) == list(expected)


DAYS = ["2020-01-01", "2020-01-02", "2020-12-31"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (sg.chain(DAYS, diagonal=1), np.array(DAYS, "datetime64[D]")),
        (sg.chain(pd.to_timedelta([1, 2, 5], "D"), diagonal=1), [1, 2, 5]),
        (sg.matern(3, range=30, spacing=10, origin=500), [500, 510, 520]),
        (sg.matern(sg.mesh([1000, 1020], max_edge=10), range=30), [1000, 1010, 1020]),
    ],
)
def test_a_model_is_drawn_in_its_own_units(model, expected):
    for data in None, [1, 2, 3], pd.Series([1, 2, 3]):
        for line in drawn(model, data):
            assert_array_equal(line.get_xdata(), expected)

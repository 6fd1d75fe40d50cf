"""The index of a series, and of its results."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_index_equal

import sparseggm as sg

WALK = sg.StateSpaceModel(transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
DAYS = pd.date_range("2021-03-20", periods=14, name="day")
INDEXES = {
    "days": DAYS,
    "no stated frequency": pd.DatetimeIndex(DAYS.to_numpy()),
    "across summer time": DAYS.tz_localize("Europe/Berlin"),
    "working days": pd.DatetimeIndex(pd.bdate_range("2021-01-01", periods=14).to_numpy()),
    "ends of months": pd.DatetimeIndex(pd.date_range("2020", periods=14, freq="ME").to_numpy()),
    "middles of months": pd.date_range("2020", periods=14, freq="MS") + pd.Timedelta(days=14),
    "periods": pd.period_range("2020Q1", periods=14, freq="Q"),
    "every other period": pd.period_range("2020-01", periods=28, freq="M")[::2],
    "double periods": pd.period_range("2020-01", periods=14, freq="2M"),
    "durations": pd.timedelta_range(0, periods=14, freq="5min"),
    "years": pd.Index(range(1950, 2020, 5), name="year"),
    "decimal years": pd.Index(1990 + np.arange(14) / 4),
}
AS_READ = DAYS.astype(str), pd.Index(DAYS.date), INDEXES["periods"].astype(str), pd.RangeIndex(14)


@pytest.mark.parametrize("name", INDEXES)
def test_results_keep_the_index_and_a_forecast_continues_it(name):
    index = INDEXES[name]
    y = pd.Series(np.arange(10.0), index[:10])
    for query in WALK.filter, WALK.smooth:
        assert_index_equal(query(y).to_frame().index, y.index)
    assert WALK.forecast(y, 4).index.tolist() == index[10:].tolist()
    assert WALK.forecast(y, 0).to_frame().empty and WALK.forecast(y, 1).index.name == index.name


@pytest.mark.parametrize("index", [*INDEXES.values(), *AS_READ])
def test_times_with_a_gap_are_refused_unless_the_matrices_vary(index):
    y = pd.Series(np.where(np.arange(14) == 4, np.nan, 1), index)
    assert WALK.log_likelihood(y) == WALK.log_likelihood(y.to_numpy())
    with pytest.raises(ValueError, match=r"no regular frequency.*asfreq.*to_numpy"):
        WALK.log_likelihood(y.dropna())
    gaps = np.diff(np.flatnonzero(y.notna()))[:, None, None]
    uneven = sg.StateSpaceModel(
        transition=1, transition_cov=gaps, observation_cov=1, initial="diffuse"
    )
    assert uneven.log_likelihood(y.dropna()) == pytest.approx(WALK.log_likelihood(y))


def test_steps_with_no_times_are_numbered():
    assert WALK.smooth([1, 2]).index is None
    for y in [1, 2], pd.Series([1, 2]), pd.Series([1, 2], ["a", "b"]):
        assert WALK.forecast(y, 2).to_frame().index.tolist() == [2, 3]


def test_a_forecast_takes_the_times_of_its_regressors():
    X = pd.DataFrame({"price": [1.0, 2, 4, 8, 3]}, DAYS[[0, 1, 5, 6, 13]])
    model = sg.series.trend(0) + sg.series.regression(X) + sg.series.noise(1)
    table = model.forecast(1 + 2 * X.price[:3], 2).to_frame()
    assert_index_equal(table.index, X.index[3:])
    assert_allclose(table["mean"]["price"], 2)
    assert_allclose(table["observation_mean"], [[17], [7]])
    with pytest.raises(ValueError, match="X varies in time, and its steps are not labelled"):
        model.smooth(X.price[1:])


def test_row_numbers_in_two_orders_are_ambiguous():
    table = pd.DataFrame({"x": [1.0, 3, 2], "y": [2.0, 6, 4]})
    shuffled = table.sort_values("x")
    for X, y in (table.x, shuffled.y), (shuffled.x, table.y):
        with pytest.raises(ValueError, match="X varies in time, and its steps"):
            sg.series.regression(X).smooth(y)
    for X, y in (shuffled.x, shuffled.y), (table.x, table.y.set_axis(DAYS[:3])):
        assert_allclose(sg.series.regression(X).smooth(y).mean, 2)


def test_regressors_do_not_excuse_a_gap_in_a_trend():
    table = pd.DataFrame({"x": np.sin(np.arange(14)), "y": np.arange(14.0)}, DAYS).drop(DAYS[4])
    static = sg.series.regression(table.x) + sg.series.noise(1)
    assert static.log_likelihood(table.y) == static.log_likelihood(table.y.to_numpy())
    for moving in sg.series.trend(1), sg.series.trend(0, 0), sg.series.arma(0.5):
        with pytest.raises(ValueError, match="no regular frequency"):
            (moving + static).smooth(table.y)


@pytest.mark.parametrize("rows", [slice(1, None), slice(9, 12), [0, 1, 3, 4]])
def test_some_rows_of_a_table_do_not_meet_its_first_regressors(rows):
    x = pd.Series(np.arange(14.0) ** 2)
    y, model = 2 * x.iloc[rows], sg.series.regression(x) + sg.series.noise(1)
    with pytest.raises(ValueError, match=r"X varies in time.*row \d is \d against \d.*loc"):
        model.smooth(y)
    assert_allclose((sg.series.regression(x[y.index]) + sg.series.noise(1)).smooth(y).mean, 2)
    assert_allclose(model.smooth(2 * x.set_axis(range(1950, 1964))).mean, 2)


def test_the_times_in_a_multiindex_must_ascend():
    index = pd.MultiIndex.from_product([[2001, 2002], ["Jan", "Feb"]], names=["year", None])
    y = pd.Series([1.0, 3, 2, 5], index)
    assert WALK.log_likelihood(y) == WALK.log_likelihood(y.to_numpy())
    assert WALK.forecast(y, 1).index is None
    for rows in y[::-1], pd.concat({"one firm": y, "another": y}):
        with pytest.raises(ValueError, match="does not ascend"):
            WALK.smooth(rows)


def test_data_laid_out_otherwise_are_refused():
    with pytest.raises(ValueError, match="dates of y run along its first"):
        WALK.smooth(xr.DataArray(np.ones((14, 3, 1)), {"day": DAYS}, ["day", "id", "sensor"]))
    with pytest.raises(TypeError, match="cannot be a dict"):
        WALK.smooth({2001: 1.0, 2002: 2.0})
    R = pd.Series({"a": 1, "b": 1})
    pair = sg.StateSpaceModel(
        transition=np.eye(2), transition_cov=1, observation_cov=R, initial="diffuse"
    )
    with pytest.raises(ValueError, match=r"each of the sensors.*'a'.*column of NaN"):
        pair.smooth(pd.DataFrame({"b": [1.0, 2]}))


def test_a_table_has_a_column_for_each_state():
    A = pd.DataFrame([[1, 1], [0, 1]], ["level", "slope"], ["level", "slope"])
    model = sg.StateSpaceModel(
        transition=A, transition_cov=1, observation=[1, 0], initial="diffuse"
    )
    smoothed = model.smooth(pd.Series(np.arange(14.0) ** 2, DAYS))
    table = smoothed.to_frame()
    assert_array_equal(table["mean"]["slope"], smoothed.mean[:, 1])
    assert_array_equal(table["std"], smoothed.std)
    assert WALK.smooth([1, 2]).to_frame().columns.tolist() == ["mean", "std"]

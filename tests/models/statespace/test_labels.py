"""Labelled parameters and data, in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import sparseggm as sg

STATES, NOISES, SENSORS = ["level", "slope", "wave"], ["push", "pull"], ["east", "west"]
DAYS = pd.date_range("2020-01-01", periods=12)
RNG = np.random.default_rng(0)
TABLES = {
    "transition": pd.DataFrame(RNG.normal(size=(3, 3)) / 2, STATES, STATES),
    "noise_gain": pd.DataFrame(RNG.normal(size=(3, 2)), STATES, NOISES),
    "transition_cov": pd.DataFrame([[2, 0.5], [0.5, 1]], NOISES, NOISES),
    "observation": pd.DataFrame(RNG.normal(size=(2, 3)), SENSORS, STATES),
    "observation_cov": pd.DataFrame([[1, -0.4], [-0.4, 3]], SENSORS, SENSORS),
}
PLAIN = {name: table.to_numpy() for name, table in TABLES.items()}
START = sg.Gaussian([1, 2, 3], np.diag([1, 4, 9]) + 0.5, nodes=STATES)
Y = pd.DataFrame(RNG.normal(size=(12, 2)), DAYS, SENSORS)
Y.iloc[3, 1] = np.nan


def smoothed(parameters, y=Y, **changes):
    return sg.StateSpaceModel(**{"initial": START} | parameters | changes).smooth(y).mean


def by_position(**changes):
    return smoothed(PLAIN, Y.to_numpy(), **changes)


@pytest.mark.parametrize("container", [pd.DataFrame, xr.DataArray])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", TABLES)
def test_each_axis_of_each_parameter_is_matched(name, axis, container):
    flipped = TABLES[name].iloc[::-1] if axis == 0 else TABLES[name].iloc[:, ::-1]
    found = smoothed(TABLES, **{name: container(flipped)})
    states_follow = (name, axis) == ("transition", 1)
    assert_allclose(found[:, ::-1] if states_follow else found, by_position())


def test_vectors_and_the_start_are_matched():
    noise = pd.Series({"west": 3.0, "east": 1.0})
    assert_allclose(smoothed(TABLES, observation_cov=noise), by_position(observation_cov=[1, 3]))
    assert_allclose(smoothed(TABLES, initial=START.marginal(STATES[::-1])), by_position())
    one = {"observation_cov": 1, "y": Y.east}
    assert_allclose(
        smoothed(TABLES, observation={"wave": 2, "level": 1}, **one),
        smoothed(PLAIN, observation=[1, 0, 2], **one),
    )


SWAPPED = Y[SENSORS[::-1]]


@pytest.mark.parametrize("labelled", ["observation", "observation_cov"])
@pytest.mark.parametrize(
    "y",
    [
        SWAPPED,
        SWAPPED.astype("Float64"),
        xr.DataArray(SWAPPED),
        xr.DataArray(SWAPPED).T,
        pl.DataFrame(SWAPPED.to_dict("list")).fill_nan(None),
        [row for _, row in SWAPPED.iterrows()],
        [np.ma.array(np.nan_to_num(row, nan=-9999), mask=np.isnan(row)) for row in Y.to_numpy()],
    ],
    ids=["pandas", "pd.NA", "xarray", "sensors first", "polars", "rows", "masked rows"],
)
def test_the_columns_of_y_are_matched_and_its_gaps_kept(y, labelled):
    assert_allclose(smoothed(PLAIN, y, **{labelled: TABLES[labelled]}), by_position())


def test_with_no_observation_matrix_the_sensors_are_the_states():
    A, R = pd.DataFrame([[0.5, 0.3], [0, 0.9]], SENSORS, SENSORS), pd.Series([1, 5], SENSORS)
    given = {"transition": A, "transition_cov": 1, "initial": "diffuse"}
    expected = smoothed(given, Y.to_numpy(), observation_cov=[1, 5])
    assert_allclose(smoothed(given, SWAPPED, observation_cov=[1, 5]), expected)
    assert_allclose(smoothed(given, SWAPPED, observation_cov=R[::-1]), expected)
    assert_allclose(smoothed(given, pd.DataFrame(Y.to_numpy()), observation_cov=[1, 5]), expected)
    with pytest.raises(sg.UnknownNodeError, match="WEST"):
        smoothed(given, SWAPPED.rename(columns=str.upper), observation_cov=[1, 5])
    with pytest.raises(sg.UnknownNodeError, match="WEST"):
        smoothed(given, Y.to_numpy(), observation_cov=R[::-1].rename(str.upper))


def test_labels_that_cannot_be_matched_are_refused():
    with pytest.raises(sg.UnknownNodeError, match="West"):
        smoothed(TABLES, Y.rename(columns={"west": "West"}))
    with pytest.raises(sg.UnknownNodeError, match="ripple"):
        smoothed(TABLES, observation=TABLES["observation"].rename(columns={"wave": "ripple"}))
    with pytest.raises(ValueError, match="transition is ambiguous"):
        smoothed(PLAIN, observation=TABLES["observation"].iloc[:, ::-1])


SHUFFLED = RNG.permutation(12)


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.astype(str),
        DAYS.to_period(),
        pd.RangeIndex(2001, 2013),
        pd.Index(np.arange(12.0)),
        pd.RangeIndex(12, name="step"),
    ],
    ids=["dates", "text", "periods", "years", "whole floats", "named"],
)
def test_times_must_ascend(times):
    assert_allclose(smoothed(PLAIN, Y.set_axis(times)), by_position())
    for rows in np.arange(12)[::-1], SHUFFLED, [0, 1, 1, 2]:
        with pytest.raises(ValueError, match=r"does not ascend.*Sort.*to_numpy"):
            smoothed(PLAIN, Y.set_axis(times).iloc[rows])


@pytest.mark.parametrize("rows", [SHUFFLED, range(11, -1, -1), 3 * SHUFFLED + 2, [*range(6)] * 2])
def test_the_row_numbers_that_sorting_filtering_or_stacking_leaves_are_no_times(rows):
    assert_allclose(smoothed(PLAIN, Y.set_axis(rows)), by_position())


def test_a_parameter_that_varies_must_have_the_times_of_y():
    varying = RNG.normal(size=(12, 2, 3))
    C = xr.DataArray(varying, {"day": DAYS, "sensor": SENSORS, "state": STATES})
    assert_allclose(smoothed(TABLES, observation=C[:, :, ::-1]), by_position(observation=varying))
    with pytest.raises(ValueError, match="observation varies in time, and its steps"):
        smoothed(TABLES, Y[2:], observation=C)


@pytest.mark.parametrize(
    "gap", [np.ma.array([1, 7], mask=[0, 1]), pd.Series([1, pd.NA]), pl.Series([1, None])]
)
def test_a_missing_parameter_is_refused(gap):
    with pytest.raises(ValueError, match=r"observation_cov\[1\] is nan"):
        smoothed(PLAIN, observation_cov=gap)


def test_an_undetermined_state_is_named():
    A = pd.DataFrame(np.eye(3), STATES, STATES)
    with pytest.raises(sg.NotPositiveDefiniteError, match="state 'wave'"):
        smoothed(PLAIN, transition=A, observation=np.eye(2, 3), initial="diffuse")


def test_a_float32_covariance_is_judged_at_its_own_precision():
    for seed in range(10):
        B = np.random.default_rng(seed).normal(size=(3, 2)).astype("f4")
        product = smoothed(PLAIN, noise_gain=None, transition_cov=B * np.float32([0.3, 7]) @ B.T)
        assert_allclose(product, smoothed(PLAIN, noise_gain=B, transition_cov=[0.3, 7]), atol=1e-4)
    with pytest.raises(sg.NotPositiveDefiniteError):
        smoothed(PLAIN, transition_cov=np.float32([[1, 1.001], [1.001, 1]]))


@pytest.mark.parametrize("size", [2, 5, 30])
def test_a_float32_covariance_keeps_a_small_real_variance(size):
    R = np.float32(1 - 4 * 2.0**-23 * (1 - np.eye(size)))
    single, double = (
        sg.StateSpaceModel(
            transition=1, transition_cov=1, observation=np.ones((size, 1)),
            observation_cov=R.astype(kind), initial="diffuse",
        )
        for kind in ("f4", "f8")
    )  # fmt: skip
    y = 1e-3 * np.random.default_rng(0).normal(size=(9, size))
    assert single.log_likelihood(y) == double.log_likelihood(y)


@pytest.mark.parametrize("noise", [0, 1, np.float32(1)])
def test_a_float32_sensor_may_miss_the_others_by_its_own_round_off(noise):
    mix, R = np.array([[1, 0], [0, 1], [0.3, -0.7]]), np.array([[1, 0.6], [0.6, 2]])
    two, three = (
        sg.StateSpaceModel(
            transition=np.eye(2), transition_cov=1, observation=rows, initial="diffuse",
            observation_cov=(noise * rows @ R @ rows.T).astype(np.result_type(noise, 1.0)),
        )
        for rows in (mix[:2], mix)
    )  # fmt: skip
    y = np.float32((50 + np.random.default_rng(0).normal(size=(40, 2)).cumsum(axis=0)) @ mix.T)
    assert_allclose(three.log_likelihood(y), two.log_likelihood(y[:, :2]), 1e-6)
    assert_allclose(three.forecast(y, 1).mean, two.forecast(y[:, :2], 1).mean, 1e-6)
    y[20, 2] += 0.1
    with pytest.raises(ValueError, match=r"impossible.*y\[20, 2\]"):
        three.log_likelihood(y)

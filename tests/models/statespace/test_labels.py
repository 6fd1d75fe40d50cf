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
    assert_allclose(smoothed(given, Y.add_prefix("gauge "), observation_cov=[1, 5]), expected)


def test_labels_that_cannot_be_matched_are_refused():
    with pytest.raises(sg.UnknownNodeError, match="West"):
        smoothed(TABLES, Y.rename(columns={"west": "West"}))
    with pytest.raises(sg.UnknownNodeError, match="ripple"):
        smoothed(TABLES, observation=TABLES["observation"].rename(columns={"wave": "ripple"}))
    with pytest.raises(ValueError, match="transition is ambiguous"):
        smoothed(PLAIN, observation=TABLES["observation"].iloc[:, ::-1])


def test_rows_must_be_in_the_order_of_time():
    with pytest.raises(ValueError, match="does not ascend"):
        smoothed(PLAIN, Y[::-1])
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

"""State-space models, saved and loaded."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import sparseggm as sg
from sparseggm.cli import main
from tests.models.statespace.joint import problems
from tests.models.statespace.test_labels import START, SWAPPED, TABLES

DAYS = pd.date_range("2021-03-25", periods=8, name="day")
TREND = sg.series.trend(1, 0.1) + sg.series.noise(1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("chains") / "model.npz"


def reloaded(path, model):
    sg.save(path, model)
    return sg.load(path)


@given(case=problems())
def test_answers_are_the_same_to_the_bit(path, case):
    if case.given() is not None:
        found, expected = reloaded(path, case.model).smooth(case.y), case.model.smooth(case.y)
        assert_array_equal(found.mean, expected.mean)
        assert found.log_likelihood == expected.log_likelihood


def test_labels_and_short_forms_are_kept(path):
    model = sg.StateSpaceModel(**TABLES, initial=START)
    assert_frame_equal(
        reloaded(path, model).forecast(SWAPPED, 2).to_frame(), model.forecast(SWAPPED, 2).to_frame()
    )
    walk = sg.StateSpaceModel(transition=1, transition_cov=1, initial="diffuse")
    assert reloaded(path, walk).smooth([1, 2]).mean.shape == (2,)


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Europe/Berlin"),
        DAYS.to_period(),
        DAYS - DAYS[0],
        DAYS.astype(str),
        pd.RangeIndex(2001, 2009),
        pd.Index(np.arange(8) / 3),
    ],
    ids=lambda index: str(index.dtype),
)
def test_a_sum_keeps_its_components_and_times(path, index):
    X = pd.DataFrame({"price": np.sin(np.arange(8))}, index)
    model, y = TREND + sg.series.regression(X) + sg.series.arma(0.5, 0.3), X.price.iloc[:6] ** 2
    loaded = reloaded(path, model)
    parts = (each.forecast(y, 2).components for each in (loaded, model))
    for found, expected in zip(*parts, strict=True):
        assert_frame_equal(found.to_frame(), expected.to_frame(), check_freq=False)
    with pytest.raises(ValueError, match="X varies in time, and its steps"):
        loaded.smooth(y.iloc[1:])


@pytest.mark.parametrize(
    "changes",
    [
        {"0.start.root": np.zeros((1, 2))},
        {"0.start.diffuse": np.eye(3, 2)},
        {"0.start.mean": [0, np.nan]},
        {"0.start.pivots": [0, 2]},
        {"0.transition": np.eye(3)},
        {"1.observation_cov": -1},
        {"1.transition": None},
    ],
)
def test_a_damaged_file_is_refused(path, changes):
    sg.save(path, TREND)
    with np.load(path) as archive:
        arrays = dict(archive) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(ValueError, match=r"model\.npz"):
        sg.load(path)


def test_what_cannot_hold_or_use_a_chain(path, capsys):
    with pytest.raises(ValueError, match=r"End the name with \.npz"):
        sg.save(path.with_suffix(".mtx"), TREND)
    with pytest.raises(TypeError, match="index of X cannot be saved"):
        sg.save(path, sg.series.regression(pd.Series([1, 2], [(1, "a"), (2, "b")])))
    sg.save(path, TREND)
    for command in ["info", str(path)], ["separated", str(path), "0", "1"]:
        assert main(command) != 0
        assert "holds a StateSpaceModel" in capsys.readouterr().err


def test_matrix_market_would_lose_the_times_of_a_chain(path):
    with pytest.raises(ValueError, match="mesh or times"):
        sg.save(path.with_suffix(".mtx"), sg.chain([0.0, 1.0, 2.0], diagonal=1))

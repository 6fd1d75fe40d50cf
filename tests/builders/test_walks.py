import datetime
import math

import numpy as np
import pandas as pd
import pytest

import sparseggm as sg

TIMES = np.array([0.0, 0.3, 1.0, 1.2, 3.0, 3.5, 5.0])


def dense_walk(times, order, period=0):
    """Sum the squared leading coefficients of the polynomials through each order + 1 points."""
    n = len(times)
    J = np.zeros((n, n))
    for i in range(n if period else n - order):
        laps, nodes = np.divmod(np.arange(i, i + order + 1), n)
        t, row = times[nodes] + laps * period, np.zeros(n)
        np.add.at(row, nodes, math.factorial(order) * np.linalg.inv(np.vander(t - t[0]))[0])
        J += np.outer(row, row) * (t[-1] - t[0]) / order
    return J


@pytest.mark.parametrize("period", [0, 5.5])
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7])
def test_a_walk_at_uneven_times_matches_dense_algebra(n, order, period):
    J, options = (
        3 * dense_walk(TIMES[:n], order, period),
        {"order": order, "periodic": period or False},
    )
    model = sg.chain(TIMES[:n], precision=3, **options)
    assert model.nodes == list(TIMES[:n])
    np.testing.assert_allclose(model.J.toarray(), J, atol=1e-9)
    flat, x = 1 if period else min(order, n), np.cos(np.arange(n))
    assert model.null_space.shape[1] == flat
    np.testing.assert_allclose(J @ model.null_space, 0, atol=1e-9)
    logdet = np.log(np.linalg.eigvalsh(J)[flat:]).sum()
    assert model.logpdf(x) == pytest.approx(
        (logdet - x @ J @ x - (n - flat) * np.log(2 * np.pi)) / 2
    )
    proper = sg.chain(TIMES[:n], precision=3, diagonal=0.5, **options)
    np.testing.assert_allclose(proper.variance(), np.diag(np.linalg.inv(J + 1.5 * np.eye(n))))


def test_order_one_is_brownian_motion_at_any_origin():
    times = 1.7e9 + np.array([0, 1, 4, 4.5])
    covariance = sg.chain(times, precision=2).condition({times[0]: 0.0}).covariance(times[1:])
    np.testing.assert_allclose(covariance, np.minimum.outer([1, 4, 4.5], [1, 4, 4.5]) / 2)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_unit_times_are_steps_and_their_circle_is_a_periodic_grid(order):
    steps, years = sg.chain(5000, order=order), sg.chain(range(1000, 6000), order=order)
    assert (steps.J != years.J).nnz == 0
    assert years.logdet() == pytest.approx(steps.logdet(), rel=1e-10)
    circle = sg.chain(12, order=order, periodic=True)
    assert (circle.J != sg.grid(12, order=order, periodic=True).J).nnz == 0


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_a_scaled_walk_has_its_typical_variance_in_any_unit(order, periodic):
    options = {"order": order, "periodic": periodic, "scaled": True, "precision": 4}
    for n in (20, TIMES):
        J = sg.chain(n, **options).J.toarray()
        assert np.exp(np.log(np.diag(np.linalg.pinv(J, 1e-10))).mean()) == pytest.approx(0.25)
    np.testing.assert_allclose(sg.chain(TIMES * 3600 + 1e6, **options).J.toarray(), J)
    assert sg.chain(1, **options).J.nnz == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [2, 3])
def test_a_long_walk_is_scaled_as_its_limit_is(order):
    """A circle's variance is Σ (2 sin(πk/n))^(−2·order) / n. A line's grows as n^(2·order − 1)."""
    n = 200_000
    circle = sg.chain(n, order=order, periodic=True, scaled=True).J[0, 0]
    expected = ((2 * np.sin(np.pi * np.arange(1, n) / n)) ** (-2 * order)).sum() / n
    assert circle == pytest.approx(math.comb(2 * order, order) * expected, rel=1e-9)
    Q = np.linalg.qr(np.vander(np.linspace(-1, 1, 500), order))[0]
    T = np.linalg.matrix_power(np.tri(500), order)[:, order:]
    short = np.exp(np.log(np.square(T - Q @ (Q.T @ T)).sum(axis=1)).mean())
    line = sg.chain(n, order=order, scaled=True).J[0, 0]
    assert line == pytest.approx(short * (n / 500) ** (2 * order - 1), rel=1e-4)


@pytest.mark.parametrize("order", [5, 6])
def test_a_walk_of_high_order_is_scaled_by_its_length(order):
    short, long = (sg.chain(n, order=order, scaled=True).J[0, 0] for n in (2000, 10_000))
    assert long == pytest.approx(short * 5 ** (2 * order - 1), rel=1e-3)


@pytest.mark.parametrize("first", [TIMES, [0.0]], ids=["burst", "one time"])
@pytest.mark.parametrize("gap", [10, 1e3, 1e5])
def test_a_walk_with_a_long_gap_is_scaled(gap, first):
    times = np.append(first, gap + TIMES)
    model = sg.chain(times, order=2, scaled=True)
    variances = model.constrain(model.null_space.T).variance()
    assert np.log(variances).mean() == pytest.approx(0, abs=1e-8)


DAYS = pd.to_datetime(["2024-02-27", "2024-02-28", "2024-03-03"])


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.to_numpy(),
        DAYS.to_period("D"),
        DAYS.tz_localize("Asia/Tokyo"),
        list(DAYS.tz_localize("Asia/Tokyo").to_pydatetime()),
        list(DAYS.date),
        list(DAYS.astype(str)),
        DAYS - DAYS[0],
        [datetime.timedelta(days) for days in (2, 3, 7)],
    ],
    ids=lambda times: type(times[0]).__name__,
)
def test_dates_count_in_days(times):
    model = sg.chain(times)
    assert model.nodes == list(times)
    assert model.condition({times[0]: 0.0}).variance(times[2]) == pytest.approx(5)
    assert sg.interpolation(model, times[1:]).toarray().tolist() == [[0, 1, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="points must be times like"):
        sg.interpolation(model, [1.0])


def test_the_same_numbers_as_other_times_get_their_own_labels():
    days = np.array([0, 1, 5])
    dates = pd.DatetimeIndex(days.astype("M8[D]"))
    for times in days, days.astype("M8[D]"), days.astype("M8[h]"), dates, dates.tz_localize("UTC"):
        for given in times, pd.Series(times):
            assert list(sg.chain(given).nodes) == list(given)
    days[2] = 3
    assert sg.chain(days).condition({0: 0.0}).variance(3) == pytest.approx(3)


def test_a_series_is_matched_and_interpolated_by_its_dates():
    y = pd.Series([4.0, 0.0, 2.0], DAYS[[2, 0, 1]])
    posterior = sg.chain(DAYS).observe(y, noise_variance=1e-12)
    assert sg.interpolation(posterior, ["2024-02-29"]) @ posterior.mean() == pytest.approx(2.5)
    with pytest.raises(ValueError, match=r"Point 0, at \('2025',\), is outside.*2024-03-03"):
        sg.interpolation(posterior, ["2025"])
    table = pd.DataFrame({"when": pd.to_datetime(["2024-03-01"]), "where": [0.5]})
    H = sg.interpolation(sg.kron(sg.chain(DAYS), sg.chain(2)), table)
    assert H.toarray().tolist() == [[0, 0, 0.25, 0.25, 0.25, 0.25]]


def test_a_period_wraps_round_and_is_saved(tmp_path):
    sg.save(tmp_path / "day.npz", sg.chain([6, 12, 22], periodic=24))
    H = sg.interpolation(model := sg.load(tmp_path / "day.npz"), [0, 33, -12])
    np.testing.assert_allclose(H.toarray(), [[0.25, 0, 0.75], [0.5, 0.5, 0], [0, 1, 0]])
    assert sg.interpolation(model.condition({6: 0.0}), [17]).toarray().tolist() == [[0.5, 0.5]]
    H = sg.interpolation(sg.chain(4, periodic=True), [3.5])
    assert H.toarray().tolist() == [[0.5, 0, 0, 0.5]]


@pytest.mark.parametrize(
    ("times", "periodic", "message"),
    [
        ([1, 3, 2], False, "must ascend, but 2 follows 3"),
        (np.array([1, 3, 3]), False, "but 3 follows 3. Pass np.unique"),
        ([1, np.nan], False, "number 1 is nan"),
        (pd.to_datetime(["2020", None]), False, "number 1 is NaT"),
        (["a", "b"], False, "must be times"),
        ([[0, 1], [2, 3]], False, "must be times"),
        ([0, 12], 12, "must exceed the span"),
    ],
)
def test_bad_times(times, periodic, message):
    with pytest.raises(ValueError, match=message):
        sg.chain(times, periodic=periodic)


def test_a_period_may_be_a_duration():
    hours = np.array([0, 6, 9], "timedelta64[h]")
    daily, expected = sg.chain(hours, periodic=np.timedelta64(24, "h")), sg.chain(hours, periodic=1)
    assert (daily.J != expected.J).nnz == 0

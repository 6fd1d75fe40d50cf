"""Published and exact answers."""

from fractions import Fraction
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.datasets import longley, macrodata, nile

import sparseggm as sg

pytestmark = pytest.mark.usefixtures("form")
RESULTS = files("statsmodels") / "tsa" / "statespace" / "tests" / "results"


def walk(q=1.0, r=1.0, initial="diffuse"):
    return sg.StateSpaceModel(transition=1, transition_cov=q, observation_cov=r, initial=initial)


def test_nile():
    smoothed = walk(1469.1, 15099).smooth(nile.load().data["volume"])
    assert smoothed.log_likelihood == pytest.approx(-632.5456, abs=5e-5)
    assert_allclose(smoothed.mean[[0, 49, 99]], [1111.66831913, 834.76325910, 798.37029261], 1e-10)
    expected = [4032.15794181, 2326.75686981, 4032.15794181]
    assert_allclose(smoothed.variance[[0, 49, 99]], expected, 1e-10)


def test_a_constant_state():
    smoothed = walk(q=0, initial=sg.Gaussian(0, 1)).smooth([1, 5])
    assert_allclose([smoothed.mean, smoothed.variance], [[2, 2], [1 / 3, 1 / 3]])
    assert smoothed.log_likelihood == pytest.approx(-9.3871832107, abs=1e-10)


def test_a_diffuse_walk():
    smoothed = walk().smooth([0, 3])
    assert_allclose([smoothed.mean, smoothed.variance], [[1, 2], [2 / 3, 2 / 3]], 1e-15)
    assert_allclose(smoothed.lag_covariance, [1 / 3], 1e-15)
    assert walk().log_likelihood([1, 0, 2]) == pytest.approx(-3.565098, abs=1e-6)


def test_a_precise_sensor_after_a_vague_prior():
    smoothed = walk(r=1e-9, initial=sg.Gaussian(0, 1e8)).smooth(np.ones(50))
    assert_allclose(smoothed.variance, 1e-9, 1e-8)


GROWTH = 400 * np.diff(np.log(macrodata.load().data[["realgdp", "realcons"]]), axis=0)[:20]
GAPPY = GROWTH.copy()
GAPPY[:5, 0] = GAPPY[8:12] = np.nan
TREND = [[1, 1], [0, 1]], None, [8.253, 2.334], [1, 0], 1.993
VAR = [[0.5, 0.3], [0.2, 0.4]], None, [2, 3], None
PAIRS = [[10.2394, 8.2304]] + [[1, 1]] * 9
KFAS = {  # y, A, B, Q, C, R
    "local_level": ([10.2394] + [1] * 9, [[1]], None, 8.253, None, 1.993),
    "local_linear_trend": ([10.2394, 4.2039, 6.123123] + [1] * 7, *TREND),
    "local_linear_trend_missing": ([10.2394, np.nan, 6.123123] + [1] * 7, *TREND),
    "common_level": (PAIRS, np.eye(2), [1, 0], 3.2324, [[1, 0], [0.1111, 1]], 1),
    "common_level_restricted": (PAIRS, [[1]], None, 3.2324, [[1], [0.1111]], 1),
    "var1": (GROWTH, *VAR, 0),
    "var1_missing": (GAPPY, *VAR, 0),
    "var1_measurement_error": (GROWTH, *VAR, [4, 5]),
    "dfm": (GROWTH, [[0.9, 0.1], [1, 0]], [1, 0], 1, [[0.5, 0], [1, 0]], [1.5, 2]),
}


@pytest.mark.parametrize("name", KFAS)
def test_kfas(name):
    y, A, B, Q, C, R = KFAS[name]
    table = pd.read_csv(RESULTS / f"results_exact_initial_{name}_R.csv")[: len(y)]
    model = sg.StateSpaceModel(
        transition=A,
        noise_gain=B,
        transition_cov=Q,
        observation=C,
        observation_cov=R,
        initial="diffuse",
    )
    smoothed, filtered = model.smooth(y), model.filter(y)
    assert_allclose(smoothed.log_likelihood, table["llf"][0])
    # KFAS's first means are wrong in two models, as statsmodels' own tests also note.
    sound = np.arange(len(y)) >= {"common_level_restricted": 1, "dfm": 2}.get(name, 0)
    assert_allclose(smoothed.mean[sound], table.filter(like="alphahat")[sound], atol=1e-8)
    sound &= np.isfinite(filtered.variance).all(axis=1)
    assert_allclose(filtered.mean[sound], table.filter(regex="^att")[sound], atol=1e-8)
    sums = table.filter(regex=r"^(sumV|V_\d)$").sum(axis=1)
    assert_allclose(smoothed.covariance.sum(axis=(1, 2)), sums, atol=1e-8)


def test_kfas_from_a_mixed_start():
    table = pd.read_csv(RESULTS / "results_exact_initial_var1_mixed_R.csv")[:20]
    start = sg.GraphicalModel(np.diag([0, 0.28]), null_space=[1, 0])
    smoothed = sg.StateSpaceModel(transition=VAR[0], transition_cov=VAR[2], initial=start).smooth(
        GROWTH
    )
    assert_allclose(smoothed.log_likelihood, table["llf"][0])
    assert_allclose(smoothed.mean[1:], table.filter(like="alphahat")[1:])  # its first is doubled


def test_kfas_with_offsets():
    table = pd.read_csv(RESULTS / "results_intercepts_R.csv")
    y = macrodata.load().data[["realgdp", "realcons", "realinv"]]
    y = (y / y.std()).to_numpy(copy=True)
    y[:50, 0] = y[19:70, 1] = y[39:90, 2] = y[119:130, [0, 2]] = np.nan
    model = sg.StateSpaceModel(
        transition=np.eye(3),
        transition_cov=1,
        observation_cov=1,
        transition_offset=[4, 5, 6],
        observation_offset=[1, 2, 3],
        initial=sg.Gaussian(0, 1e6 * np.eye(3)),
    )
    filtered = model.filter(y)
    assert filtered.log_likelihood == pytest.approx(-7924.03893566, abs=1e-6)
    assert_allclose(filtered.innovation, table[["v1", "v2", "v3"]], atol=1e-8)
    assert_allclose(filtered.innovation_variance, table[["F1", "F2", "F3"]] + 0 * y, 1e-8)
    assert_allclose(model.smooth(y).mean, table.filter(like="alphahat"), atol=1e-7)


def test_statas_predictions_of_an_autoregression():
    table = pd.read_csv(RESULTS / "results_wpi1_ar3_stata.csv")
    y, table = np.diff(table.wpi.astype("f4")), table[1:]
    model = sg.series.arma([0.5270715, 0.0952613, 0.2580355], variance=0.5307459)
    filtered = model.filter(y)
    assert_allclose(y - filtered.innovation, table.dep1, atol=1e-5)
    assert_allclose(filtered.innovation / filtered.innovation_variance**0.5, table.sr1, atol=1e-5)


def test_an_input_that_holds_an_unstable_plant():
    """Without its offsets, or with them alone, the state would leave the range of floats."""
    x = np.random.default_rng(0).normal(size=3001)
    plant = {"transition": 2, "transition_cov": 1, "observation_cov": 1, "initial": "diffuse"}
    smoothed = sg.StateSpaceModel(**plant, transition_offset=x[1:] - 2 * x[:-1]).smooth(x)
    assert_allclose(smoothed.mean, x, atol=1e-12)


def kriged(times, values, noise, t):
    """Return the exact mean and variance at t of a diffuse second-order walk, in rationals."""

    def covariance(a, b):
        a, b = sorted((a, b))
        return a * (a + 1) * (2 * a + 1) // 6 + (b - a) * a * (a + 1) // 2

    rows = [[covariance(a, b) + Fraction(noise) * (a == b) for b in times] + [1, a] for a in times]
    rows += [[1] * len(times) + [0, 0], [*times, 0, 0]]
    target = [*(covariance(a, t) for a in times), 1, t]
    M = np.column_stack([np.array(rows, object), np.array(target, object)]) * Fraction(1)
    for k in range(len(M)):
        M[k] /= M[k, k]
        others = np.arange(len(M)) != k
        M[others] -= np.outer(M[others, k], M[k])
    return float(M[:-2, -1] @ values), float(covariance(t, t) - M[:, -1] @ np.array(target, object))


@pytest.mark.parametrize("noise", [1, 1e-4, 0])
@pytest.mark.parametrize(
    "basis", [np.eye(2), [[1, 0], [1, -1]], [[1, 0.5], [-1, 1.5]]], ids=["lags", "slope", "mixed"]
)
def test_a_second_order_walk_across_long_gaps(basis, noise):
    times, values = [30_000, 60_000, 60_001, 90_000, 120_000], [3, -200_000, -200_010, 50_000, 7]
    y, back = np.full(150_000, np.nan), np.linalg.inv(basis)
    y[times] = values
    smoothed = sg.StateSpaceModel(
        transition=basis @ np.array([[2, -1], [1, 0]]) @ back,
        noise_gain=np.array(basis)[:, 0],
        transition_cov=1,
        observation=back[0],
        observation_cov=noise,
        initial="diffuse",
    ).smooth(y)
    assert (smoothed.variance >= 0).all()
    for t in 0, 29_999, 30_000, 45_000, 59_999, 60_000, 89_999, 90_000, 90_001, 149_999:
        mean, variance = kriged(times, values, noise, t)
        assert back[0] @ smoothed.mean[t] == pytest.approx(mean, abs=1e-7 * (variance**0.5 + 1))
        assert back[0] @ smoothed.covariance[t] @ back[0] == pytest.approx(variance, 1e-7, 1e-10)


@pytest.mark.parametrize("noise", [1, 1e-8])
def test_a_walk_across_a_long_gap(noise):
    y, t = np.r_[0, np.full(29_999, np.nan), 1], np.arange(30_001)
    exact = (t + noise) * (t[::-1] + noise) / (30_000 + 2 * noise)
    assert_allclose(walk(r=noise).smooth(y).variance, exact, 1e-9)


def test_a_forecast_whose_round_off_outgrows_its_variances():
    """A smooth AR(6): its variance ahead is the running sum of its squared impulse response."""
    phi = -np.poly(np.linspace(0.85, 0.99, 6))[1:]
    response = lfilter([1], np.append(1, -phi).astype(np.longdouble), np.eye(1, 700)[0])
    model = sg.StateSpaceModel(
        transition=np.vstack([phi, np.eye(5, 6)]),
        noise_gain=np.eye(6, 1),
        transition_cov=1,
        observation_cov=1,
        initial=sg.Gaussian(0, np.zeros((6, 6))),
    )
    assert_allclose(
        model.forecast([], 701).variance[1:, 0], np.cumsum(response**2).astype(float), 1e-7
    )


@pytest.mark.parametrize(("root", "order"), [(0.5, 3), (0.999, 2), (0.99, 4), (0.9, 6)])
def test_a_stationary_start_with_repeated_roots(root, order):
    """Levinson's recursion, in rationals, gives the variance of each of the first predictions."""
    phi = -np.poly([root] * order)[1:]
    a, variances = np.array([Fraction(c) for c in (1, *-phi)]), [Fraction(1)]
    while len(a) > 1:
        variances.append(variances[-1] / (1 - a[-1] ** 2))
        a = (a - a[-1] * a[::-1])[:-1] / (1 - a[-1] ** 2)
    model = sg.StateSpaceModel(
        transition=np.vstack([phi, np.eye(order - 1, order)]),
        noise_gain=np.eye(order, 1),
        transition_cov=1,
        observation=np.eye(1, order),
        initial="stationary",
    )
    exact = -np.log(2 * np.pi * np.array(variances, float)).sum() / 2
    assert model.log_likelihood(np.zeros(order + 1)) == pytest.approx(exact, abs=1e-6)


def least_squares(X):
    return sg.series.regression(X) + sg.series.noise(1)


def test_a_regression_is_least_squares():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(3000), 2000 + rng.random(3000), rng.normal(size=3000)])
    y = X @ [1, 2, 3] + rng.normal(size=3000)
    smoothed, inverse = least_squares(X).smooth(y), np.linalg.pinv(X, rtol=1e-14)
    assert_allclose(smoothed.mean, np.tile(inverse @ y, (3000, 1)), 1e-7)
    assert_allclose(smoothed.variance, np.tile(np.vecdot(inverse, inverse), (3000, 1)), 1e-8)


def test_recursive_least_squares_on_longleys_data():
    """NIST certifies these coefficients of a regression whose condition number is 5e9."""
    data = longley.load()
    X = np.c_[np.ones(16), data.exog]
    filtered = least_squares(X).filter(data.endog)
    assert_allclose(
        filtered.mean[-1, [0, 1, 6]], [-3482258.634596, 15.061872271, 1829.1514646], 1e-9
    )
    assert np.isinf(filtered.variance[:6]).all()
    assert_allclose(filtered.mean[9], np.linalg.lstsq(X[:10], data.endog[:10])[0], 1e-6)

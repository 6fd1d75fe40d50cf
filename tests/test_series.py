"""Components and their sums, against KFAS, Stata and dense generalised least squares."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from statsmodels.datasets import macrodata, nile, sunspots
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_acovf
from statsmodels.tsa.statespace.structural import UnobservedComponents
from statsmodels.tsa.statespace.tests.results import results_sarimax, results_structural

import sparseggm as sg
from sparseggm.series import arma, noise, regression, seasonal, trend
from tests.models.statespace.joint import problem

MACRO = macrodata.load().data
NILE, SUNSPOTS = nile.load().data["volume"], sunspots.load().data["SUNACTIVITY"]
KFAS = {
    "irregular": lambda e: noise(e),
    "deterministic_trend": lambda e: trend(0, 0) + noise(e),
    "local_level": lambda e, level: trend(level) + noise(e),
    "random_walk_with_drift": lambda level: trend(level, 0),
    "local_linear_trend": lambda e, level, slope: noise(e) + trend(level, slope),
    "cycle": lambda e, q, angle, _: seasonal(2 * np.pi / angle, q, harmonics=1) + noise(e),
    "freq_seasonal": lambda e, q: seasonal(5, q) + noise(e),
    "reg": lambda e: regression(np.log(MACRO.realgdp)) + noise(e),
    "rtrend_ar1": lambda slope, q, phi: trend(0, slope) + arma(phi, variance=q),
}


@pytest.mark.parametrize("name", KFAS)
def test_kfas(name):
    published = getattr(results_structural, name)
    model = KFAS[name](*published["params"])
    assert model.log_likelihood(MACRO.unemp) == pytest.approx(published["llf"], abs=1e-4)


def test_statas_arima_with_a_drift():
    stata = results_sarimax.wpi1_stationary
    model = arma(stata["params_ar"], stata["params_ma"], stata["params_variance"][0])
    drift = sg.StateSpaceModel(
        transition=0,
        transition_cov=0,
        observation_offset=stata["params_mean"],
        initial="stationary",
    )
    found = (model + drift).log_likelihood(np.diff(stata["data"]))
    assert found == pytest.approx(stata["loglike"], abs=1e-4)


def test_components_are_those_of_generalised_least_squares():
    """Each is a design with flat coefficients, plus a process with a covariance in closed form."""
    rng, t, past = np.random.default_rng(0), np.arange(45), 40
    X, y = rng.normal(size=(45, 2)), rng.normal(size=past).cumsum()
    y[[0, 7, 8, 30]] = np.nan
    angles, shared = 2 * np.pi / 7.5 * np.outer(t, [1, 2]), np.minimum.outer(t, t)
    waves, ramps = np.c_[np.cos(angles), np.sin(angles)], np.maximum(t[:, None] - t - 1, 0)
    terms = [
        (trend(0.3, 0.02), np.c_[t**0, t], 0.3 * shared + 0.02 * ramps @ ramps.T),
        (noise(0.4), X[:, :0], 0.4 * np.eye(45)),
        (seasonal(7.5, 0.05, harmonics=2), waves, 0.05 * shared * (waves @ waves.T)),
        (
            arma([0.6, -0.2], 0.5, 2),
            X[:, :0],
            toeplitz(arma_acovf([1, -0.6, 0.2], [1, 0.5], 45, 2)),
        ),
        (regression(X), X, 0 * shared),
        (noise(0.1), X[:, :0], 0.1 * np.eye(45)),
    ]
    models, designs, covariances = zip(*terms, strict=True)
    model, seen = sum(models), np.flatnonzero(~np.isnan(y))
    D, K = np.hstack(designs)[seen], sum(covariances)[np.ix_(seen, seen)]
    bordered = np.block([[K, D], [D.T, np.zeros((8, 8))]])
    smoothed, ahead, filtered = model.smooth(y), model.forecast(y, 5), model.filter(y)
    for k, own in enumerate(covariances):
        cross = np.hstack([own[:, seen], *(design * (i == k) for i, design in enumerate(designs))])
        weights = np.linalg.solve(bordered, cross.T).T
        mean, variance = weights[:, :-8] @ y[seen], own.diagonal() - np.vecdot(weights, cross)
        for result, steps in (smoothed, t[:past]), (ahead, t[past:]):
            assert_allclose(result.components[k].mean, mean[steps], atol=1e-8)
            assert_allclose(result.components[k].variance, variance[steps], atol=1e-8)
        assert filtered.components[k].variance[-1] == pytest.approx(variance[past - 1])
    squares = y[seen] @ np.linalg.inv(bordered)[:-8, :-8] @ y[seen]
    deviance = (len(seen) - 8) * np.log(2 * np.pi) + np.linalg.slogdet(bordered)[1] + squares
    assert smoothed.log_likelihood == pytest.approx(-deviance / 2)
    assert (
        np.isinf(filtered.components[0].variance[1]) and filtered.components[1].variance[1] == 0.4
    )


def test_any_models_add():
    a = problem(0, 8, 2, 3, r=1, w=2, varying="BCe", offsets=True)
    b = problem(1, 9, 3, 3, w=2, varying="AQRc", offsets=True)
    (x, u), (_, v) = a.maps(), b.maps()
    v, seen = v[: len(u)], np.flatnonzero(~np.isnan(a.y))
    own, other = u[:, 1:] @ u[:, 1:].T, v[:, 1:] @ v[:, 1:].T
    precision = np.linalg.inv((own + other)[np.ix_(seen, seen)])
    pull = precision @ (a.y.ravel() - u[:, 0] - v[:, 0])[seen]
    smoothed = (a.model + b.model).smooth(a.y)
    assert_allclose(smoothed.mean[:, :2].ravel(), x[:, 0] + x[:, 1:] @ u[seen, 1:].T @ pull)
    for part, mean, K in zip(smoothed.components, (u[:, 0], v[:, 0]), (own, other), strict=True):
        assert_allclose(part.mean.ravel(), mean + K[:, seen] @ pull)
        assert_allclose(part.variance.ravel(), (K - K[:, seen] @ precision @ K[seen]).diagonal())


@pytest.mark.parametrize("period", [2, 3, 4, 7, 12])
def test_all_the_harmonics_make_any_pattern_that_sums_to_zero(period):
    pattern = np.random.default_rng(0).normal(size=period)
    ahead = (trend(0) + seasonal(period, 0) + noise(1)).forecast(np.tile(pattern, 2), period)
    assert ahead.mean.shape == (period, period)
    assert_allclose(ahead.components[1].mean, pattern - pattern.mean())


def test_components_do_not_change_with_the_callers_data():
    y = np.array([1.0, 4, 2])
    smoothed = (trend(1) + noise(1)).smooth(y)
    y[:] = 0
    assert_allclose(sum(part.mean for part in smoothed.components), [1, 4, 2])


def test_a_filter_answers_before_a_regressor_appears():
    model, y = trend(1) + regression(np.arange(9) > 5) + noise(1), np.sin(np.arange(9))
    short, whole = model.filter(y[:4]), model.filter(y)
    assert np.isinf((trend(1) + seasonal(1e6, 1, harmonics=4)).filter(y).variance).all()
    assert np.isinf(regression([[1, 2]]).filter([3]).variance).all()
    assert_allclose(short.variance, whole.variance[:4])
    assert_allclose(short.mean[:, 0], whole.mean[:4, 0])
    assert np.isinf(whole.innovation_variance).nonzero()[0].tolist() == [0, 6]


def labelled(*sensors):
    R = pd.Series(1.0, list(sensors))
    return sg.StateSpaceModel(
        transition=np.eye(2), transition_cov=1, observation_cov=R, initial="diffuse"
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: trend(), "needs a variance"),
        (lambda: trend(1, -1), "must not be negative"),
        (lambda: noise(np.nan), "variance must be finite"),
        (lambda: seasonal(1.9, 1), "period must be at least 2"),
        (lambda: seasonal(12, 1, harmonics=7), "at most 6 harmonics, not 7"),
        (lambda: seasonal(12, 1, harmonics=0), "harmonics must be at least 1"),
        (lambda: arma([1.5, -0.5]), r"\[1.5, -0.5\] are not stationary.*AR part"),
        (lambda: arma([2, -1]), "not stationary"),
        (lambda: arma(ma=[[1, 2]]), "ma must be finite numbers"),
        (lambda: regression([1, np.nan]), r"X\[1\] is nan"),
        (lambda: regression(np.ones((2, 2, 2))), "X must have shape"),
        (lambda: (trend(1) + regression([1, 2])).smooth([1, 2, 3]), "X have 2 rows, but 3 steps"),
        (lambda: regression([1, 2]).forecast([1, 2], 1), "X have 2 rows, but 3 steps"),
        (lambda: trend(1) + labelled("a", "b"), "1 and 2 sensors"),
        (lambda: labelled("b", "a") + labelled("a", "b"), "same sensors, in one order"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("query", ["smooth", "log_likelihood"])
@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (trend(2), r"trend \(component 0\) and trend \(component 3\)"),
        (regression(np.ones(60)), r"trend \(component 0\) and regression \(component 3\)"),
        (seasonal(4, 0), r"seasonal \(component 2\) and seasonal \(component 3\)"),
    ],
)
def test_components_that_cannot_be_told_apart(extra, names, query):
    model = trend(1, 0.1) + noise(1) + seasonal(12, 0.1) + extra
    with pytest.raises(sg.NotPositiveDefiniteError, match=f"start: {names} cannot be told apart"):
        getattr(model, query)(np.sin(np.arange(60)))


def fitted_arma(y, p, q):
    real = -np.inf, np.inf
    return sg.fit_parameters(
        arma,
        y,
        parameters={"ar": real, "ma": real, "variance": (0, np.inf)},
        guess={"ar": np.zeros(p), "ma": np.zeros(q)},
    )


@pytest.mark.filterwarnings("ignore:Non-(stationary|invertible) starting")
@pytest.mark.parametrize(
    ("y", "p", "q"),
    [(NILE, 1, 1), (SUNSPOTS, 0, 3), (SUNSPOTS, 3, 3), (MACRO.infl, 1, 2), (MACRO.unemp, 2, 1)],
)
def test_an_arma_fit_reaches_statsmodels(y, p, q):
    y = np.array(y - y.mean())
    theirs = ARIMA(y, order=(p, 0, q), trend="n").fit(method_kwargs={"maxiter": 500})
    assert fitted_arma(y, p, q).log_evidence > theirs.llf - 1e-5


@pytest.mark.parametrize(
    ("bounds", "guess"), [((-np.inf, np.inf), {"ar": 0.5}), ((0, np.inf), None)]
)
def test_the_start_takes_no_coefficient_for_a_scale(bounds, guess):
    y, parameters = NILE - NILE.mean(), {"ar": bounds, "ma": (-9, 9), "variance": (0, np.inf)}
    fit = sg.fit_parameters(arma, y, parameters=parameters, guess=guess)
    assert fit.log_evidence == pytest.approx(fitted_arma(y, 1, 1).log_evidence, abs=1e-5)


@pytest.mark.filterwarnings("ignore:Maximum Likelihood optimization")
def test_a_structural_fit_reaches_statsmodels_in_any_units_of_the_regressors():
    y, X = np.log(MACRO.realcons), MACRO[["unemp", "tbilrate"]]

    def build(error, level, slope, season, unit=1):
        return trend(level, slope) + seasonal(4, season) + regression(unit * X) + noise(error)

    theirs = UnobservedComponents(
        y, "lltrend", freq_seasonal=[{"period": 4}], exog=X, mle_regression=False
    ).fit(disp=False)
    variances = dict.fromkeys(["error", "level", "slope", "season"], (0, np.inf))
    fit = sg.fit_parameters(build, y, parameters=variances)
    assert fit.log_evidence > build(*theirs.params).log_likelihood(y)
    other = sg.fit_parameters(partial(build, unit=1e6), y, parameters=variances)
    assert other.log_evidence + 2 * np.log(1e6) == pytest.approx(fit.log_evidence, abs=1e-5)


def test_many_series_share_their_parameters():
    """Copies of the Nile have Durbin and Koopman's estimates, with the errors of more data."""
    variances = dict.fromkeys("qr", (0, np.inf))
    one, four = (
        sg.fit_parameters(lambda q, r: trend(q) + noise(r), y, parameters=variances)
        for y in (NILE, np.tile(NILE, (4, 1))[..., None])
    )
    assert four.parameters == pytest.approx({"q": 1469.1, "r": 15099}, rel=1e-4)
    assert 2 * four.std["q"] == pytest.approx(one.std["q"], rel=0.01)

"""Fitted parameters, against lme4, TMB, published values and closed forms."""

import io
import pickle
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from statsmodels.datasets import nile

import sparseggm as sg
from sparseggm import progress
from tests.fitting.cases import POSITIVE, Logistic, infant_deaths, one_way, sleep_study

VARIANCE = {"variance": POSITIVE}


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_sleep_study_against_lme4(data, unit):
    build, y, H = sleep_study(data)
    fit = sg.fit_parameters(
        build, y * unit, H, parameters={"level": POSITIVE, "slope": POSITIVE, "rho": (-1, 1)}
    )
    level, slope, rho, noise = fit.parameters.values()
    found = np.array([level**2, rho * level * slope, slope**2, noise]) / unit**2
    assert found == pytest.approx([612.09, 9.604, 35.072, 25.5918**2], rel=2e-4)
    assert fit.log_evidence + 178 * np.log(unit) == pytest.approx(-871.814136, abs=1e-6)
    beta = fit.posterior.block("beta")
    assert beta.mean() / unit == pytest.approx([251.4051, 10.4673], abs=1e-4)
    assert beta.std() / unit == pytest.approx([6.8246, 1.5458], abs=1e-4)


def test_calendar_years_leave_a_slope_as_it_was(data):
    bounds = {"level": POSITIVE, "slope": POSITIVE, "rho": (-1, 1)}
    days, years = (sg.fit_parameters(*sleep_study(data, t), parameters=bounds) for t in (0, 2000))
    assert years.log_evidence == pytest.approx(days.log_evidence, abs=1e-6)
    assert years.std["slope"] == pytest.approx(days.std["slope"], rel=0.01)


@pytest.mark.parametrize("seed", [0, 4, 11, 12])
def test_a_correlation_that_ends_at_its_bound(seed):
    rng, ids, t = np.random.default_rng(seed), np.arange(8).repeat(5), np.tile(np.arange(5.0), 8)
    y, X = rng.normal(size=40) + rng.normal(size=8)[ids] * (1 - t / 4), np.c_[np.ones(40), t]

    def build(a, b, rho):
        effects = sg.iid(8, covariance=[[a * a, rho * a * b], [rho * a * b, b * b]])
        return sg.join({"beta": sg.iid(2, precision=0), "group": effects})

    def dense(v):  # REML, with lme4's Cholesky factor, which may be singular
        Z = X @ [[v[0], 0], [v[1], v[2]]]
        V = Z @ Z.T * (ids == ids[:, None]) + v[3] ** 2 * np.eye(40)
        M = X.T @ np.linalg.solve(V, X)
        r = y - X @ np.linalg.solve(M, X.T @ np.linalg.solve(V, y))
        logdets = np.linalg.slogdet(V)[1] + np.linalg.slogdet(M)[1]
        return (logdets + r @ np.linalg.solve(V, r) + 38 * np.log(2 * np.pi)) / 2

    H = build(1, 1, 0).design({"beta": X, "group": (ids, X)})
    fit = sg.fit_parameters(build, y, H, parameters={"a": POSITIVE, "b": POSITIVE, "rho": (-1, 1)})
    assert fit.log_evidence == pytest.approx(-minimize(dense, [1, -0.2, 0.1, 1]).fun, abs=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1, 1e4), (1e6, 0), (1e-6, 0)])
def test_a_likelihood_of_ones_own_in_any_units(unit, origin):
    build, y, H = one_way()
    plain, moved = (
        sg.fit_parameters(build, each, H, parameters=VARIANCE, likelihood=Logistic(scale=None))
        for each in (y, unit * y + origin)
    )
    assert moved.parameters["scale"] / unit == pytest.approx(plain.parameters["scale"], rel=1e-4)


@pytest.mark.parametrize("which", ["first", "second", "third"])
def test_a_wrong_derivative_is_named(which):
    class Wrong(Logistic):
        def derivatives(self, y, eta, scale):
            right = zip(
                ["first", "second", "third"], super().derivatives(y, eta, scale), strict=True
            )
            return [each * (1.1 if name == which else 1) for name, each in right]

    with pytest.raises(ValueError, match=f"{which} derivative is"):
        sg.fit_parameters(*one_way(), parameters=VARIANCE, likelihood=Wrong(scale=2))


@pytest.mark.slow
def test_a_smoother_of_counts_whose_truth_is_a_line():
    rng = np.random.default_rng(5)
    t = np.sort(rng.uniform(0, 10, 2000))
    fit = sg.fit_parameters(
        lambda precision: sg.chain(t, order=2, precision=precision),
        rng.poisson(np.exp(1 + t / 4)),
        parameters={"precision": POSITIVE},
        likelihood=sg.Poisson(),
    )
    assert fit.posterior.mean() == pytest.approx(1 + t / 4, abs=0.05)


@pytest.mark.slow
def test_course_ratings_against_lme4(data):
    table = pd.read_csv(data / "fits/InstEval.csv")
    factors = ["s", "d", "dept"]

    def build(**variances):
        effects = {k: sg.iid(table[k].unique(), precision=1 / v) for k, v in variances.items()}
        return sg.join({"beta": sg.iid(2, precision=0)} | effects)

    X = np.column_stack([np.ones(len(table)), table.service])
    H = build(s=1, d=1, dept=1).design({"beta": X} | {k: table[k] for k in factors})
    fit = sg.fit_parameters(build, table.y, H, parameters=dict.fromkeys(factors, POSITIVE))
    assert fit.log_evidence == pytest.approx(-118866.917064, abs=2e-6)
    assert list(fit.parameters.values()) == pytest.approx(
        [0.105998, 0.265221, 0.006912, 1.177497**2], abs=2e-6
    )


def test_infant_deaths_against_tmb(data):
    build, y, H, likelihood = infant_deaths(data)
    fit = sg.fit_parameters(
        build, y, H, parameters={"smooth": POSITIVE, "rough": POSITIVE}, likelihood=likelihood
    )
    assert fit.log_evidence == pytest.approx(-230.838647, abs=1e-6)
    assert fit.parameters == pytest.approx({"smooth": 2.365, "rough": 142}, rel=2e-3)
    assert fit.std["rough"] > 5 * fit.parameters["rough"]
    mean, variance = fit.posterior.predict(H)
    rates = stats.lognorm(np.sqrt(variance), scale=np.exp(mean))
    assert np.array(fit.predict(H, level=0.9)) == pytest.approx(
        np.array([rates.mean(), *rates.interval(0.9)])
    )


@pytest.mark.parametrize("unit", [1, 1e-8, 1e8])
def test_the_nile_against_durbin_and_koopman(unit):
    y = unit * nile.load().data["volume"].to_numpy()

    def local_level(level, noise_variance):
        return sg.StateSpaceModel(
            transition=1, transition_cov=level, observation_cov=noise_variance, initial="diffuse"
        )

    fit = sg.fit_parameters(
        local_level, y, parameters={"level": POSITIVE, "noise_variance": POSITIVE}
    )
    assert np.array(list(fit.parameters.values())) / unit**2 == pytest.approx(
        [1469.1, 15099], rel=1e-4
    )
    assert fit.posterior.mean[0] / unit == pytest.approx(1111.668, abs=0.01)
    walk = sg.fit_parameters(
        lambda level: sg.chain(100, precision=1 / level), y, parameters={"level": POSITIVE}
    )
    assert walk.std == pytest.approx(fit.std, rel=0.02)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.3, 1, 100]), st.integers(-12, 12))
def test_a_balanced_layout_against_its_closed_form(seed, between, decade):
    build, y, H = one_way(between=between, seed=seed)
    cells = (y * 10.0**decade).reshape(12, 5)
    within, among = cells.var(axis=1, ddof=1).mean(), 5 * cells.mean(axis=1).var(ddof=1)
    assume(not within <= among <= 1.05 * within)  # too near the bound to say
    fit = sg.fit_parameters(build, cells.ravel(), H, parameters=VARIANCE)
    variance, noise = fit.parameters.values()
    if among < within:
        assert fit.summary().note["variance"] == "at its bound" and "at its bound" in repr(fit)
        assert variance < 1e-4 * noise and np.isnan(fit.std["variance"])
        assert noise == pytest.approx(cells.var(ddof=1), rel=1e-4, abs=0)
    else:
        expected = np.array([(among - within) / 5, within])
        std = np.array([np.sqrt(2 * among**2 / 11 + 2 * within**2 / 48) / 5, within / 24**0.5])
        assert (np.abs([variance, noise] - expected) < 1e-3 * std).all()
        assert list(fit.std.values()) == pytest.approx(std, rel=0.03, abs=0)
        lower, upper = fit.interval("variance")
        assert 0 <= lower < variance < upper


WAYS = {
    "precision": (lambda p: 1 / p, POSITIVE, None),
    "std": (lambda p: p**2, POSITIVE, None),
    "log": (np.exp, (-np.inf, np.inf), None),
    "negative": (lambda p: -p, (-np.inf, 0), None),
    "wide bounds": (lambda p: p, (1e-12, 1e15), None),
    "no bounds": (lambda p: p, (-np.inf, np.inf), None),
    "far too small": (lambda p: p, POSITIVE, 1e-12),
    "far too large": (lambda p: p, POSITIVE, 1e16),
}


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize("way", WAYS)
def test_any_way_to_write_a_scale(way, unit):
    (build, y, H), (variance, bounds, guess) = one_way(), WAYS[way]
    best = sg.fit_parameters(build, unit * y, H, parameters=VARIANCE)
    guesses = {} if guess is None else {"p": guess}
    fit = sg.fit_parameters(
        lambda p: build(variance(p)), unit * y, H, parameters={"p": bounds}, guess=guesses
    )
    assert fit.log_evidence == pytest.approx(best.log_evidence, abs=1e-6)


@pytest.mark.parametrize(("length", "height"), [(1e-4, 1e6), (1e5, 1e-6)])
def test_a_field_in_any_units(length, height):
    y = sg.matern((25, 25), range=8, std=2).sample(rng=0) + np.random.default_rng(1).normal(
        size=625
    )

    def fitted(length, height):
        def build(range, std):
            return sg.matern((25, 25), range=range, std=std, spacing=length)

        fit = sg.fit_parameters(build, height * y, parameters={"range": POSITIVE, "std": POSITIVE})
        return np.array(list(fit.parameters.values())) / [length, height, height**2]

    assert fitted(length, height) == pytest.approx(fitted(1, 1), rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_an_array_of_parameters_in_the_mean(unit):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(80, 3))
    y = unit * (X @ [1, -2, 0] + rng.normal(size=80))

    def build(beta, variance):
        return sg.GraphicalModel(np.eye(80) / variance, mean=X @ beta)

    parameters = {"beta": (-np.inf, np.inf)} | VARIANCE
    fit = sg.fit_parameters(
        build, y, noise_variance=0, parameters=parameters, guess={"beta": np.zeros(3)}
    )
    beta, (squares,), *_ = np.linalg.lstsq(X, y)
    std = np.sqrt(np.linalg.inv(X.T @ X).diagonal() * squares / 80)
    assert (np.abs(fit.parameters["beta"] - beta) < 1e-3 * std).all()
    assert fit.std["beta"] == pytest.approx(std, rel=0.01, abs=0)
    assert list(fit.summary().index) == ["beta[0]", "beta[1]", "beta[2]", "variance"]


def test_an_autoregression_steps_back_from_invalid_values():
    y = sg.autoregressive(400, [1.2, -0.25]).sample(rng=3)
    arguments = {"parameters": {"ar": (-np.inf, np.inf)} | VARIANCE, "guess": {"ar": [0, 0]}}
    banded = sg.fit_parameters(
        lambda ar, variance: sg.autoregressive(400, ar, noise_variance=variance),
        y,
        noise_variance=0,
        **arguments,
    )
    filtered = sg.fit_parameters(
        lambda ar, variance: sg.series.arma(ar, variance=variance), y, **arguments
    )
    assert banded.log_evidence == pytest.approx(filtered.log_evidence, abs=1e-6)
    assert (np.abs(banded.parameters["ar"] - [1.2, -0.25]) < 3 * filtered.std["ar"]).all()


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_a_gaussian_process_whose_kernel_is_singular(unit):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 10, 60))
    y = np.sin(t) + rng.normal(0, 0.2, 60)

    def kernel(std, length):
        return std**2 * np.exp(-(((t - t[:, None]) / length) ** 2) / 2)

    def loss(v):
        return -stats.multivariate_normal.logpdf(y, cov=kernel(*v[:2]) + v[2] ** 2 * np.eye(60))

    fit = sg.fit_parameters(
        lambda std, length: sg.Gaussian(np.zeros(60), kernel(std, length / unit)),
        y,
        parameters={"std": POSITIVE, "length": POSITIVE},
    )
    assert fit.log_evidence == pytest.approx(-minimize(loss, [1, 1, 0.3]).fun, abs=1e-6)
    K, noise = fit.prior.covariance(range(60)), fit.parameters["noise_variance"] * np.eye(60)
    gain = np.linalg.solve(K + noise, K).T
    assert fit.posterior.mean() == pytest.approx(gain @ y)
    assert fit.posterior.variance() == pytest.approx((K - gain @ K).diagonal())
    first = K[0, 1:] @ np.linalg.solve((K + noise)[1:, 1:], y[1:])
    assert fit.leave_one_out().mean[0] == pytest.approx(first)


def test_priors_count_on_their_own_scale_and_not_in_the_evidence():
    (build, y, H), prior = one_way(), stats.gamma(3, scale=0.1)
    fit = sg.fit_parameters(build, y, H, parameters={"variance": prior, "noise_variance": prior})

    def evidence(values):
        return build(values[0]).log_evidence(y, H, noise_variance=values[1])

    best = minimize(
        lambda v: -evidence(v) - prior.logpdf(v).sum(), [1, 1], method="Nelder-Mead", tol=1e-7
    )
    assert list(fit.parameters.values()) == pytest.approx(best.x, rel=1e-4)
    assert fit.log_evidence == pytest.approx(evidence(list(fit.parameters.values())), abs=1e-9)


@pytest.mark.parametrize("bounds", [(0, 0.1), (20, np.inf), stats.uniform(0, 0.1)])
def test_a_bound_that_binds(bounds):
    fit = sg.fit_parameters(*one_way(), parameters={"variance": bounds})
    edge = 20 if bounds == (20, np.inf) else 0.1
    assert fit.parameters["variance"] == pytest.approx(edge, rel=1e-5)
    assert list(fit.summary().note) == ["at its bound", ""]


def test_the_edge_of_the_valid_values_is_a_bound():
    build, y, H = one_way()

    def narrow(variance):
        if not 1e-5 < variance < 2e-3:
            raise ValueError("out of range")
        return build(variance)

    fit = sg.fit_parameters(narrow, y, H, parameters=VARIANCE)
    assert fit.parameters["variance"] == pytest.approx(2e-3, rel=1e-3)
    assert list(fit.summary().note) == ["at its bound", ""]


def test_a_start_that_needs_two_parameters_to_move_apart():
    build, y, H = one_way()

    def fussy(a, b):
        if not (a > 100 and b < 0.01):
            raise ValueError("out of range")
        return build(a * b)

    best = sg.fit_parameters(build, y, H, parameters=VARIANCE)
    with pytest.warns(UserWarning, match="do not determine"):
        fit = sg.fit_parameters(fussy, y, H, parameters={"a": POSITIVE, "b": POSITIVE})
    assert fit.log_evidence == pytest.approx(best.log_evidence, abs=1e-6)


def test_a_vague_guess_is_not_taken_for_separation():
    def build(variance):
        return sg.join({"level": sg.iid(1, precision=0), "u": sg.iid(6, precision=1 / variance)})

    data = [0, 3, 8, 1, 20, 5], build(1).design({"level": 1, "u": range(6)})
    near, far = (
        sg.fit_parameters(build, *data, parameters=VARIANCE, guess=guess, likelihood=sg.Poisson())
        for guess in ({}, {"variance": 1e12})
    )
    assert far.log_evidence == pytest.approx(near.log_evidence, abs=1e-6)


@pytest.mark.parametrize(
    ("combine", "names"),
    [(lambda a, b: a + b, "a, b"), (lambda a, b: a * b, "a, b"), (lambda a, b: a, "b")],
)
def test_parameters_that_the_data_do_not_determine(combine, names):
    build, y, H = one_way()
    best = sg.fit_parameters(build, y, H, parameters=VARIANCE)
    with pytest.warns(UserWarning, match=f"do not determine {names}:"):
        fit = sg.fit_parameters(
            lambda a, b: build(combine(a, b)), y, H, parameters={"a": POSITIVE, "b": POSITIVE}
        )
    assert fit.log_evidence == pytest.approx(best.log_evidence, abs=1e-6)
    assert fit.std["b"] == np.inf and fit.interval("b") == POSITIVE
    assert fit.std["noise_variance"] == pytest.approx(best.std["noise_variance"], rel=0.01)


def test_a_negative_binomial_size():
    rng, level = np.random.default_rng(4), lambda: sg.iid(1, precision=0)
    rows, arguments = np.ones((2000, 1)), {"parameters": {}, "likelihood": sg.NegativeBinomial()}
    fit = sg.fit_parameters(level, rng.negative_binomial(3, 0.3, 2000), rows, **arguments)
    assert abs(fit.parameters["size"] - 3) < 2 * fit.std["size"] < 0.5
    narrow = sg.fit_parameters(level, rng.binomial(10, 0.5, 2000), rows, **arguments)
    assert narrow.summary().note["size"] == "at its bound"


def test_probabilities_are_averaged_over_the_posterior():
    fit = sg.fit_parameters(
        lambda: sg.iid(1, precision=0.2), [3], parameters={}, likelihood=sg.Binomial(4)
    )
    odds = stats.norm(fit.posterior.mean(0), fit.posterior.std(0))
    assert fit.predict([1]).mean == pytest.approx(odds.expect(stats.logistic.cdf))


def test_leave_one_out_is_at_the_fitted_values():
    build, y, H = one_way()
    fit = sg.fit_parameters(build, y, H, parameters=VARIANCE)
    others = fit.prior.observe(y[1:], H[1:], noise_variance=fit.parameters["noise_variance"])
    expected = others.predict(H[[0]])[0][0]
    y[1], H.data[0] = 1e3, 5  # the fit keeps its own copies
    assert fit.leave_one_out().mean[0] == pytest.approx(expected)


def test_a_fit_that_does_not_converge_carries_its_best_values():
    (build, y, H), rng = one_way(), np.random.default_rng(5)
    with pytest.raises(sg.ConvergenceError, match="did not converge") as caught:
        sg.fit_parameters(
            lambda variance: build(variance * rng.lognormal()), y, H, parameters=VARIANCE
        )
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.parameters["variance"] > 0 and np.isfinite(error.log_evidence)


def test_ctrl_c_stops_it_and_a_terminal_shows_progress(monkeypatch):
    (build, y, H), screen = one_way(), io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "TICK", 0.001)

    def slow(variance):
        if "best log evidence" in screen.getvalue():
            raise KeyboardInterrupt
        time.sleep(0.01)
        return build(variance)

    with pytest.raises(KeyboardInterrupt):
        sg.fit_parameters(slow, y, H, parameters=VARIANCE)
    assert screen.getvalue().endswith(progress.ERASE_LINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"guess": {"variance": -1}}, "guess variance = -1 is not strictly inside"),
        ({"guess": {"noise_variance": 0}}, "guess noise_variance = 0"),
        ({"guess": {"varience": 1}}, "guess has 'varience'"),
        ({"parameters": VARIANCE | {"range": POSITIVE}}, "unexpected.*'range'"),
        ({"parameters": {}}, "missing.*'variance'"),
        ({"parameters": {"variance": (1, 1)}}, "low < high"),
        ({"parameters": {"variance": 1}}, "must be bounds"),
        ({"parameters": {"variance": stats.poisson(3)}}, "must be bounds"),
        ({"parameters": {"variance": stats.gamma}}, "must be bounds"),
        ({"parameters": {"variance": (-2, -1)}}, "refused variance=-1.5.*negative.*Pass a guess"),
        ({"noise_variance": 1, "likelihood": sg.Poisson()}, "not both"),
        ({"noise_variance": -1}, "noise_variance must be finite and not negative"),
        ({"y": np.ones(60)}, "Every y is 1"),
        ({"y": np.ones(5)}, "one value per row of H"),
        ({"H": np.zeros((60, 13))}, "improper.*level"),
    ],
)
def test_bad_arguments(arguments, message):
    build, y, H = one_way()
    with pytest.raises(ValueError, match=message):
        sg.fit_parameters(build, **{"y": y, "H": H, "parameters": VARIANCE} | arguments)


def test_bad_builds():
    y = np.arange(4.0)
    with pytest.raises(TypeError, match="must return a model"):
        sg.fit_parameters(lambda variance: None, y, parameters=VARIANCE)
    with pytest.raises(TypeError, match="must be a function"):
        sg.fit_parameters(sg.iid(4), y, parameters={})
    with pytest.raises(TypeError, match="same nodes"):
        sg.fit_parameters(lambda variance: sg.iid(4 + (variance != 1)), y, parameters=VARIANCE)
    with pytest.raises(ValueError, match="'size' names both"):
        counts, size = sg.NegativeBinomial(), {"size": POSITIVE}
        sg.fit_parameters(
            lambda size: sg.iid(4, precision=size), y, parameters=size, likelihood=counts
        )
    with pytest.raises(KeyError, match="only if its signature names it"):
        noise = {"noise_variance": POSITIVE}
        sg.fit_parameters(lambda **p: sg.series.noise(p["noise_variance"]), y, parameters=noise)
    with pytest.raises(ValueError, match="takes y alone"):
        sg.fit_parameters(
            lambda variance: sg.series.trend(variance), y, noise_variance=1, parameters=VARIANCE
        )

"""Laplace's approximation, against lme4, TMB, dense algebra and quadrature."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.special import expit

import sparseggm as sg
from tests.fitting.cases import POSITIVE, Logistic, dense_laplace, infant_deaths

EXPOSURE, OFFSET = np.linspace(0.5, 3, 90), np.cos(np.arange(90))
LIKELIHOODS = {
    "Poisson": (
        sg.Poisson(exposure=EXPOSURE, offset=OFFSET),
        lambda y, eta: stats.poisson.logpmf(y, EXPOSURE * np.exp(eta + OFFSET)),
    ),
    "binomial": (
        sg.Binomial(7, offset=OFFSET),
        lambda y, eta: stats.binom.logpmf(y, 7, expit(eta + OFFSET)),
    ),
    "negative binomial": (
        sg.NegativeBinomial(2.5, exposure=EXPOSURE),
        lambda y, eta: stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + EXPOSURE * np.exp(eta))),
    ),
    "own": (
        Logistic(scale=3 * EXPOSURE),
        lambda y, eta: stats.logistic.logpdf(y, eta, 3 * EXPOSURE),
    ),
}
PRIORS = {
    "proper": sg.GraphicalModel(sg.chain(70, diagonal=1).J, mean=0.5),
    "improper": sg.chain(70, order=2),
    "constrained": sg.join({"level": sg.iid(1, precision=0), "map": sg.icar(nx.cycle_graph(69))}),
    "shifted surface": sg.iid(70).constrain(np.ones(70), 9),
}


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_against_dense_algebra(name, prior):
    (likelihood, log_density), prior, rng = (
        LIKELIHOODS[name],
        PRIORS[prior],
        np.random.default_rng(0),
    )
    H = rng.random((90, 70)) * (rng.random((90, 70)) < 0.03)
    H[:, 0], y = 1, rng.integers(0, 8, 90)

    def derivatives(y, eta, h=0.01):
        at = np.array([log_density(y, eta + k * h) for k in range(-2, 3)])
        return np.dot([1, -8, 0, 8, -1], at) / (12 * h), np.dot([-1, 16, -30, 16, -1], at) / (
            12 * h * h
        )

    evidence, mode, covariance = dense_laplace(prior, y, H, log_density, derivatives)
    result = sg.laplace(prior, y, sp.csr_array(H), likelihood=likelihood)
    assert result.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert result.mode == pytest.approx(mode, abs=1e-6)
    assert result.posterior.variance() == pytest.approx(covariance.diagonal(), rel=1e-6)
    assert type(result.posterior) is type(prior)


def test_herds_against_lme4(data):
    table = pd.read_csv(data / "fits/cbpp.csv")
    offset = -1.39853215 + np.array([0, -0.99233272, -1.12867204, -1.58031391])[table.period - 1]
    herds, likelihood = (
        sg.iid(table.herd.unique(), precision=1 / 0.41249976),
        sg.Binomial(table["size"], offset=offset),
    )
    result = sg.laplace(herds, table.incidence, nodes=table.herd, likelihood=likelihood)
    assert result.log_evidence == pytest.approx(-92.026282, abs=2e-6)


def test_infant_deaths_against_tmb(data):
    build, y, H, likelihood = infant_deaths(data)
    evidence = sg.Evidence(build, y, H, likelihood=likelihood)
    assert evidence(smooth=5, rough=20) == pytest.approx(-231.245317, abs=1e-6)
    slopes = evidence.gradient(smooth=5, rough=20)
    assert [5 * slopes["smooth"], 20 * slopes["rough"]] == pytest.approx(
        [-1.220747, -0.320371], abs=1e-6
    )


@pytest.mark.filterwarnings("ignore:Laplace's approximation is poor")
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("variance", [0.1, 1, 10, 100, 1e4, 1e6, 1e12])
@pytest.mark.parametrize(
    "likelihood",
    [sg.Poisson(), sg.Poisson(exposure=1e-3), sg.Binomial(5), sg.NegativeBinomial(0.5)],
)
def test_a_level_of_zeros_moves_toward_its_mean(likelihood, variance, rows):
    prior = sg.iid(1, precision=1 / variance)
    result = sg.laplace(prior, np.zeros(rows), nodes=[0] * rows, likelihood=likelihood)
    x = np.union1d(np.linspace(-9, 9, 4001) * variance**0.5, np.linspace(-60, 60, 4001))
    x = x[x < 500]
    density = np.exp(
        rows * likelihood.log_density(0, x, **likelihood._columns) - x * x / variance / 2
    )
    mean = np.trapezoid(x * density, x) / np.trapezoid(density, x)
    assert abs(result.posterior.mean(0) - mean) < abs(result.mode[0] - mean)


def test_a_vague_level_of_zeros_is_named_in_a_warning():
    result = sg.laplace(sg.iid(["a", "b"], precision=1e-4), [4, 0], likelihood=sg.Poisson())
    with pytest.warns(UserWarning, match="poor at node 'b'"):
        _ = result.posterior
    with warnings.catch_warnings(action="error"):
        _ = sg.laplace(sg.iid(2), [4, 0], likelihood=sg.Poisson()).posterior


def test_the_correction_removes_the_bias_of_a_large_map():
    n, rng = 5000, np.random.default_rng(1)
    prior = sg.join({"level": sg.iid(1, precision=0), "own": sg.iid(n, precision=4)})
    effects = rng.normal(0, 0.5, n)
    y, H = (
        rng.poisson(2 * np.exp(effects - effects.mean())),
        prior.design({"level": 1, "own": range(n)}),
    )
    result = sg.laplace(prior, y, H, likelihood=sg.Poisson(exposure=2))
    level = result.posterior.block("level")
    assert abs(level.mean(0)) < 2 * level.std(0) < result.mode[0] / 2


@pytest.mark.parametrize("exposure", [1e-12, 1, 1e12])
def test_counts_of_any_size(exposure):
    y = np.array([3, 1e3, 1e9])
    result = sg.laplace(sg.iid(3, precision=0), y, likelihood=sg.Poisson(exposure=exposure))
    assert result.mode == pytest.approx(np.log(y / exposure), abs=1e-7)


def test_an_own_likelihood_far_from_its_start():
    result = sg.laplace(
        sg.iid(1, precision=0), [20, 24], nodes=[0, 0], likelihood=Logistic(scale=1)
    )
    assert result.mode == pytest.approx([22])


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_an_own_parameter_is_fitted(unit):
    y = unit * stats.logistic.rvs(5, 2, 3000, random_state=0)
    fit = sg.fit_parameters(
        lambda: sg.iid(1, precision=0),
        y,
        np.ones((3000, 1)),
        parameters={},
        likelihood=Logistic(scale=None),
    )
    assert fit.parameters["scale"] == pytest.approx(stats.logistic.fit(y)[1], rel=1e-3)


def test_a_large_size_is_poisson():
    prior, y = sg.iid(3), [0, 5, 40]
    limit = sg.laplace(prior, y, likelihood=sg.Poisson()).log_evidence
    near = sg.laplace(prior, y, likelihood=sg.NegativeBinomial(1e13)).log_evidence
    assert near == pytest.approx(limit, abs=1e-9)


def test_columns_follow_their_labels_and_missing_rows():
    prior = sg.iid(["a", "b", "c"])
    y = pd.Series([7, np.nan, 1], index=["c", "b", "a"])
    exposure = pd.Series([np.nan, 2.0, 5.0], index=["b", "a", "c"])
    labelled = sg.laplace(prior, y, likelihood=sg.Poisson(exposure=exposure))
    plain = sg.laplace(prior, [1, 7], nodes=["a", "c"], likelihood=sg.Poisson(exposure=[2, 5]))
    assert labelled.mode == pytest.approx(plain.mode)
    assert labelled.log_evidence == pytest.approx(plain.log_evidence)


def test_no_trials_tell_nothing():
    result = sg.laplace(sg.iid(2), [0, 3], likelihood=sg.Binomial([0, 4]))
    assert (result.posterior.mean(0), result.posterior.variance(0)) == pytest.approx((0, 1))


def test_the_posterior_can_be_saved(data, tmp_path):
    build, y, H, likelihood = infant_deaths(data)
    posterior = sg.laplace(build(5, 20), y, H, likelihood=likelihood).posterior
    sg.save(tmp_path / "map.npz", posterior)
    assert sg.load(tmp_path / "map.npz").mean() == pytest.approx(posterior.mean(), abs=1e-9)


X = np.column_stack([np.ones(8), np.arange(8.0)])


@pytest.mark.parametrize(
    ("y", "H", "likelihood"),
    [
        ([0, 0, 0, 0, 1, 1, 1, 1], X, sg.Binomial()),
        ([0, 0, 0, 1, 2, 2, 2, 2], X, sg.Binomial(2)),  # only nearly: the middle row is mixed
        ([0, 1, 0, 1, 1, 1, 1, 1], np.column_stack([np.ones(8), np.arange(8) > 4]), sg.Binomial()),
        ([2, 1, 3, 1, 4, 0, 0, 0], np.column_stack([np.ones(8), np.arange(8) > 4]), sg.Poisson()),
    ],
)
def test_separated_data_are_refused(y, H, likelihood):
    def build(precision):
        return sg.iid(["level", "dose"], precision=precision)

    with pytest.raises(ValueError, match=r"separated.*(level|dose)"):
        sg.laplace(build(0), y, H, likelihood=likelihood)
    assert np.isfinite(sg.laplace(build(0.01), y, H, likelihood=likelihood).log_evidence)
    with pytest.raises(ValueError, match="separated"):
        sg.fit_parameters(
            lambda tau: sg.join({"beta": build(0), "u": sg.iid(2, precision=tau)}),
            y,
            np.hstack([H, np.eye(2)[np.arange(8) % 2]]),
            parameters={"tau": POSITIVE},
            likelihood=likelihood,
        )


class Convex(sg.Likelihood):
    def log_density(self, y, eta):
        return eta**2

    def derivatives(self, y, eta):
        return 2 * eta, 2, 0


@pytest.mark.parametrize(
    ("y", "likelihood", "message"),
    [
        ([1, -1], sg.Poisson(), "count.*-1.0 at node 'b'"),
        ([1.5, 1], sg.NegativeBinomial(2), "count.*1.5 at node 'a'"),
        ([1, np.inf], sg.Poisson(), "finite"),
        ([1, 3], sg.Binomial([5, 2]), "exceed trials.*node 'b'"),
        ([1, 1], sg.Binomial(2.5), "trials must be a count"),
        ([1, 1], sg.Poisson(exposure=[1, 0]), "exposure must be positive.*node 'b'"),
        ([1, 1], sg.Poisson(exposure=[1, np.nan]), "exposure must be positive"),
        ([1, 1], sg.Poisson(exposure=[1, 2, 3]), "exposure has"),
        ([1, 1], sg.Poisson(offset=np.inf), "offset must be finite"),
        ([1, 1], sg.NegativeBinomial(0), "size must be positive"),
        ([1, 1], sg.NegativeBinomial(), "no size"),
        ([np.nan, np.nan], sg.Poisson(), "no data"),
        ([1, 1], Convex(), "second one that is not positive"),
    ],
)
def test_bad_data(y, likelihood, message):
    with pytest.raises(ValueError, match=message):
        sg.laplace(sg.iid(["a", "b"]), y, likelihood=likelihood)


def test_a_class_in_place_of_a_likelihood():
    with pytest.raises(TypeError, match="brackets"):
        sg.laplace(sg.iid(1), [1], likelihood=sg.Poisson)

"""Averages over the parameters, against NUTS and brute-force quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr, softmax

import sparseggm as sg
from tests.fitting.cases import POSITIVE, infant_deaths, one_way


def test_infant_deaths_against_nuts(data):
    parts, y, H, likelihood = infant_deaths(data, scaled=True)

    def build(std, mixing):
        return parts(1 / (std**2 * mixing), 1 / (std**2 * (1 - mixing)))

    priors = {"std": stats.expon(scale=0.2), "mixing": stats.uniform()}
    average = sg.fit_parameters(build, y, H, parameters=priors, likelihood=likelihood).integrate()
    level = average.block("level")
    found = [*average.parameters.values(), (level.mean(0), level.std(0))]
    for ours, nuts in zip(found, [(0.438, 0.078), (0.69, 0.21), (-0.056, 0.059)], strict=True):
        assert ours == pytest.approx(nuts, abs=0.1 * nuts[1])


def independent_groups(count, size):
    """Each group has its own std, so that the exact posterior is a product of single integrals."""
    stds, prior = np.linspace(0.3, 3, count), stats.expon(scale=2)
    y = np.random.default_rng(count).normal(0, np.hypot(stds, 1)[:, None], (count, size))
    fit = sg.fit_parameters(
        lambda std: sg.iid(y.size, precision=np.repeat(std**-2, size)),
        y.ravel(),
        noise_variance=1,
        parameters={"std": prior},
        guess={"std": np.ones(count)},
    )
    grid = np.linspace(0.001, 15, 7500)
    logs = stats.norm.logpdf(y[..., None], 0, np.hypot(grid, 1)).sum(axis=1) + prior.logpdf(grid)
    return fit.integrate(), y, grid, softmax(logs, axis=1)


@pytest.mark.parametrize(
    ("count", "within"), [(1, 0.02), (2, 0.02), (3, 0.03), (4, 0.08), (6, 0.08)]
)
def test_against_quadrature(count, within):
    average, y, grid, weights = independent_groups(count, 30)
    mean = weights @ grid
    std = np.sqrt(weights @ grid**2 - mean**2)
    assert (np.abs(np.array(average.parameters["std"]) - [mean, std]) < within * std).all()
    shrunk = grid**2 / (1 + grid**2)
    means = (weights @ shrunk)[:, None] * y
    stds = np.sqrt((weights @ shrunk)[:, None] + (weights @ shrunk**2)[:, None] * y**2 - means**2)
    assert (
        np.abs([average.mean() - means.ravel(), average.std() - stds.ravel()])
        < within * stds.ravel()
    ).all()


def test_a_curved_ridge():
    y, priors = np.random.default_rng(0).normal(size=1000), stats.expon()
    fit = sg.fit_parameters(
        lambda std: sg.iid(1000, precision=std**-2),
        y,
        parameters={"std": priors, "noise_variance": priors},
    )
    std, noise = np.meshgrid(np.linspace(0.001, 1.3, 650), np.linspace(0.001, 1.5, 750))
    total = std**2 + noise
    weights = softmax(-500 * np.log(total) - y @ y / 2 / total - std - noise)
    mean = (weights * std).sum()
    exact = mean, np.sqrt((weights * (std - mean) ** 2).sum())
    assert fit.integrate().parameters["std"] == pytest.approx(exact, abs=0.01)


def test_a_prior_whose_quantiles_overflow():
    (build, y, H), vague = one_way(), stats.invgamma(0.001, scale=0.001)
    fit = sg.fit_parameters(lambda: build(1), y, H, parameters={"noise_variance": vague})
    grid = np.linspace(0.3, 3, 150)
    logs = [build(1).log_evidence(y, H, noise_variance=noise) for noise in grid] + vague.logpdf(
        grid
    )
    mean = fit.integrate().parameters["noise_variance"][0]
    assert mean == pytest.approx(softmax(logs) @ grid, rel=1e-3)


def test_quantiles_predictions_and_samples():
    average, y, grid, (weights,) = independent_groups(1, 6)
    shrunk = grid**2 / (1 + grid**2)
    q = np.array([0.025, 0.5, 0.975])
    quantiles = average.quantile(q, 0)
    exact = ndtr((quantiles[:, None] - shrunk * y[0, 0]) / np.sqrt(shrunk)) @ weights
    assert exact == pytest.approx(q, abs=0.005)
    assert average.cdf(quantiles, 0) == pytest.approx(q)
    assert average.quantile([0, 1], 0).tolist() == [-np.inf, np.inf]
    row = average.summary().loc[0]
    assert average.predict(np.eye(6)[0]) == pytest.approx((row["mean"], row.lower, row.upper))
    draws = average.sample(20_000, rng=0)
    assert stats.kstest(draws[:, 0], lambda x: average.cdf(x, 0)).pvalue > 0.01
    assert average.variance() == pytest.approx(draws.var(axis=0), rel=0.08)
    assert average.sample(rng=0).shape == (6,)


def test_a_block_answers_as_its_part_of_the_whole():
    priors = {"variance": stats.expon(), "noise_variance": stats.invgamma(2)}
    whole = sg.fit_parameters(*one_way(between=0), parameters=priors).integrate()
    groups = whole.block("group")
    assert groups.summary().to_numpy() == pytest.approx(whole.summary().to_numpy()[1:])
    assert groups.predict(np.eye(12)).upper == pytest.approx(groups.quantile(0.975))
    assert groups.sample(3, rng=1) == pytest.approx(whole.sample(3, rng=1)[:, 1:])


def test_a_chain_is_averaged_like_its_graphical_model():
    y, priors = np.cumsum(np.random.default_rng(0).normal(size=30)), {"q": stats.expon()}
    chain = sg.fit_parameters(
        lambda q: sg.series.trend(q) + sg.series.noise(1), y, parameters=priors
    )
    walk = sg.fit_parameters(
        lambda q: sg.chain(30, precision=1 / q), y, noise_variance=1, parameters=priors
    )
    assert chain.integrate().std() == pytest.approx(walk.integrate().std(), rel=1e-3)


def test_every_parameter_needs_a_prior():
    with pytest.raises(ValueError, match="none for noise_variance"):
        sg.fit_parameters(*one_way(), parameters={"variance": stats.expon()}).integrate()
    with pytest.raises(ValueError, match="none for variance"):
        sg.fit_parameters(
            *one_way(), noise_variance=1, parameters={"variance": POSITIVE}
        ).integrate()


def test_a_build_that_has_changed_is_refused():
    (build, y, H), factor = one_way(), 1
    fit = sg.fit_parameters(
        lambda v: build(factor * v), y, H, noise_variance=1, parameters={"v": stats.expon()}
    )
    factor = 5
    with pytest.raises(ValueError, match="no longer gives the model"):
        fit.integrate()

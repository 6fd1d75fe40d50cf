"""Run every worked model as a user would, and check what it prints."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from tests.fitting.cases import dense_laplace
from tests.oracle import dense_matern

FOLDER = Path(__file__).parents[1] / "graphs"
CHECKED_BELOW = {"co2", "counties", "independence", "kriging", "terrain", "wine"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return its output and its variables."""

    def run_script(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out, variables

    return run_script


def figures(output, start):
    """Return the decimal numbers on the line that begins with `start`."""
    (line,) = (line for line in output.splitlines() if line.strip().startswith(start))
    return [float(number) for number in re.findall(r"-?\d+\.\d+", line)]


def is_png(name):
    return Path(name).read_bytes().startswith(b"\x89PNG")


def test_every_other_script_runs(run):
    names = {path.stem for path in FOLDER.glob("*.py")}
    assert names >= CHECKED_BELOW
    for name in sorted(names - CHECKED_BELOW):
        assert run(name)[0]


@pytest.mark.slow
def test_terrain(run):
    output, _ = run("terrain")
    *_, noise, added = figures(output, "Maximum evidence")
    assert noise == pytest.approx(added, rel=0.15)
    error, coverage = figures(output, "Scattered cells")
    assert error < added and 93 < coverage < 98
    error, coverage = figures(output, "Block")
    assert error < 110 and 90 < coverage < 98
    assert is_png("terrain.png")


def test_counties_against_dense_algebra(run):
    output, script = run("counties", "map.png")
    H, deaths, expected = script["H"].toarray(), script["deaths"], script["expected"]

    def log_density(y, eta):
        return stats.poisson.logpmf(y, expected * np.exp(eta))

    def derivatives(y, eta):
        return y - expected * np.exp(eta), -expected * np.exp(eta)

    fit = script["fit"]
    evidence, mode, covariance = dense_laplace(fit.prior, deaths, H, log_density, derivatives)
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-6)
    variances = (H @ covariance * H).sum(axis=1)
    mean = mode + covariance @ H.T @ (variances * derivatives(deaths, H @ mode)[1]) / 2
    # Averaging over the parameters changes these only a little.
    slope = figures(output, "non-white share")
    assert slope == pytest.approx([mean[1], covariance[1, 1] ** 0.5], abs=0.06)
    assert np.abs(script["exceedance"] - stats.norm.sf(0, H @ mean, variances**0.5)).mean() < 0.02
    assert is_png("map.png")


def test_wine(run):
    output, script = run("wine")
    table, refitted = script["table"], script["refitted"]
    shrunken, free = figures(output, "ash and alkalinity")
    assert shrunken < free
    for a, b in script["graph"].edges:
        assert refitted.covariance(a, b) == pytest.approx(table[a].cov(table[b], ddof=0))
    assert "independent given ['colour']" in output
    assert abs(figures(output, "The table's own")[0]) < 2 / len(table) ** 0.5
    assert is_png("wine.png")


def test_kriging_against_the_dense_matern(run):
    output, script = run("kriging")
    points, y, X, fitted = script["points"], script["y"], script["X"], script["fit"].parameters
    field = dense_matern(cdist(points, points), fitted["range"], 1)
    V = fitted["std"] ** 2 * field + fitted["noise_variance"] * np.eye(len(y))
    # Dubrule (1983): the errors of universal kriging, from the inverse of its bordered matrix.
    bordered = np.block([[V, X], [X.T, np.zeros((X.shape[1],) * 2)]])
    inverse = np.linalg.inv(bordered)[: len(y), : len(y)]
    np.testing.assert_allclose(script["errors"], inverse @ y / inverse.diagonal(), atol=0.1)
    error, plain, coverage = figures(output, "Left out")
    assert error < plain and 92 < coverage < 98
    assert is_png("kriging.png")


def test_independence(run):
    output, _ = run("independence")
    assert "rain and hose given []: correlation 0.000, independent" in output
    assert "rain and hose given []: correlation 0.000, linked by rain - hose" in output
    hose = 1 + 0.8**2 * (1 + 0.9**2)
    explained_away = -1.2 * (hose / (1 + hose) / (1 + 1.2**2)) ** 0.5
    assert figures(output, "rain and hose given ['soil']") == [round(explained_away, 3)]
    assert figures(output, "Mean of sun once soil is seen") == [round(1.44 / (hose + 2.44), 3)]
    assert figures(output, "Mean of sun once soil is set") == [0]
    assert "corners: True" in output and "2998 nodes" in output


def test_co2_against_statsmodels(run):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    output, script = run("co2")
    found, cycle = script["fit"].parameters, [{"period": script["WEEKS"], "harmonics": 3}]
    theirs = UnobservedComponents(script["y"], "lltrend", freq_seasonal=cycle).filter(
        [found[name] for name in ("noise", "level", "slope", "season")]
    )
    errors = script["held_out"] - theirs.forecast(len(script["held_out"]))
    error, coverage = figures(output, "Five years ahead")
    assert error == pytest.approx(np.sqrt((errors**2).mean()), abs=0.01) and coverage > 90
    growth = script["WEEKS"] * theirs.filtered_state[1, -1]
    assert figures(output, "Growth")[0] == pytest.approx(growth, abs=0.01)
    assert is_png("co2.png")

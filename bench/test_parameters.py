"""Fits of parameters, from arrays to estimates with standard errors, against TMB and lme4.

RSCRIPT names an Rscript that has both. Its driver is ../shared/peers/fit.R, which times itself.
"""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.io import mmwrite
from scipy.optimize import minimize

import sparseggm as sg
from bench.conftest import format_seconds
from sparseggm.linalg import recent
from sparseggm.memory import format_bytes
from tests.conftest import data as data

ROOT = Path(__file__).parents[1]
DRIVER = ROOT.parent / "shared/peers/fit.R"
POSITIVE = (0, np.inf)


@pytest.fixture
def against_r(report, tmp_path):
    """Take turns with the peer, and return both sides' estimates."""

    def run(job, ours, peer, arguments, table, rounds=2, **matrices):
        table.to_csv(tmp_path / "data.csv", index=False)
        for name, matrix in matrices.items():
            mmwrite(tmp_path / f"{name}.mtx", matrix)
        rscript, own, theirs = DRIVER.exists() and os.environ.get("RSCRIPT"), [], []
        ours()  # compiles
        for _ in range(rounds):
            if rscript:
                line = [rscript, DRIVER, arguments[0], tmp_path, *arguments[1:]]
                output = subprocess.run(line, capture_output=True, text=True, check=True).stdout
                seconds, *estimates = map(float, output.splitlines()[-1].split())
                theirs.append(seconds)
            recent.forget()
            gc.collect()
            start, fit = time.perf_counter(), ours()
            own.append(time.perf_counter() - start)
        report(job, min(own), {peer: min(theirs, default=None)}, format_seconds)
        if not rscript:
            pytest.skip(f"timed, but comparing with {peer} needs RSCRIPT and {DRIVER}")
        return np.array(list(fit.parameters.values())), np.array(estimates)

    return run


def with_all_errors(fit):
    """TMB's report has a standard error for every effect."""
    fit.posterior.mean(), fit.posterior.std()
    return fit


@pytest.mark.parametrize("side", [100, pytest.param(300, marks=pytest.mark.headline)])
def test_disease_map(against_r, side):
    rng, n, L = np.random.default_rng(0), side * side, sg.grid((side, side)).J
    W = sp.csr_array(sp.diags_array(L.diagonal()) - L)
    x, exposure = rng.normal(size=n), rng.uniform(2, 20, n)
    eta = -0.2 + 0.3 * x + sg.icar(W, precision=4).sample(rng=rng) + rng.normal(0, 0.2, n)
    y = rng.poisson(exposure * np.exp(eta))

    def prior(smooth, own):
        effects = {"smooth": sg.icar(W, precision=smooth), "own": sg.iid(n, precision=own)}
        return sg.join({"beta": sg.iid(2, precision=0)} | effects)

    def ours():
        terms = {"beta": np.column_stack([np.ones(n), x]), "smooth": range(n), "own": range(n)}
        H, parameters = prior(1, 1).design(terms), {"smooth": POSITIVE, "own": POSITIVE}
        likelihood = sg.Poisson(exposure=exposure)
        return with_all_errors(
            sg.fit_parameters(prior, y, H, parameters=parameters, likelihood=likelihood)
        )

    table = pd.DataFrame({"y": y, "exposure": exposure, "x": x})
    job = f"Poisson map of {side}² areas"
    found, theirs = against_r(job, ours, "TMB", ["bym"], table, L=L)
    assert found == pytest.approx(theirs, rel=1e-2)


def mixed_model(table, covariate, factors):
    def fit():
        levels = {name: table[name].unique() for name in factors}

        def prior(**variances):
            effects = {k: sg.iid(levels[k], precision=1 / variances[k]) for k in factors}
            return sg.join({"beta": sg.iid(2, precision=0)} | effects)

        X = np.column_stack([np.ones(len(table)), table[covariate]])
        H = prior(**dict.fromkeys(factors, 1)).design({"beta": X} | {k: table[k] for k in factors})
        result = sg.fit_parameters(prior, table.y, H, parameters=dict.fromkeys(factors, POSITIVE))
        result.posterior.block("beta").std()
        return result

    formula = f"y ~ {covariate}" + "".join(f" + (1 | {k})" for k in factors)
    return fit, "lme4", ["lmer", formula], table


def test_course_ratings(against_r, data):
    table = pd.read_csv(data / "fits/InstEval.csv")
    found, theirs = against_r(
        "InstEval", *mixed_model(table, "service", ["s", "d", "dept"]), rounds=3
    )
    assert found == pytest.approx(theirs, rel=1e-2)


@pytest.mark.headline
def test_crossed_levels(against_r):
    rng, rows = np.random.default_rng(0), 1_000_000
    a, b, x = rng.integers(20_000, size=rows), rng.integers(2000, size=rows), rng.normal(size=rows)
    effects = rng.normal(0, 0.6, 20_000)[a] + rng.normal(0, 0.3, 2000)[b]
    table = pd.DataFrame(
        {"y": 1 + 0.5 * x + effects + rng.normal(size=rows), "x": x, "a": a, "b": b}
    )
    job = "1,000,000 rows, 20,000 × 2,000 crossed levels"
    found, theirs = against_r(job, *mixed_model(table, "x", ["a", "b"]))
    assert found == pytest.approx(theirs, rel=1e-2)


@pytest.mark.parametrize("kind", ["gaussian", "poisson"])
def test_field_on_a_mesh(against_r, kind):
    rng, count = np.random.default_rng(0), 20_000
    points, x = rng.random((count, 2)), rng.normal(size=count)
    mesh = sg.mesh(points, max_edge=0.0135, pad=0.3)
    A = sg.interpolation(mesh, points)
    eta = 1 + 0.5 * x + A @ sg.matern(mesh, range=0.2, std=0.8).sample(rng=rng)
    likelihood = sg.Poisson() if kind == "poisson" else None
    y = rng.poisson(np.exp(eta)) if likelihood else rng.normal(eta, 0.5)

    def prior(range, std):
        return sg.join({"beta": sg.iid(2, precision=0), "u": sg.matern(mesh, range=range, std=std)})

    def ours():
        H = prior(1, 1).design({"beta": np.column_stack([np.ones(count), x]), "u": A})
        parameters = {"range": POSITIVE, "std": POSITIVE}
        return with_all_errors(
            sg.fit_parameters(prior, y, H, parameters=parameters, likelihood=likelihood)
        )

    C, G = sp.diags_array(mesh._elements.mass), mesh._elements.stiffness.to_scipy()
    job = f"Matérn field, {kind.title()} data at 20,000 points, mesh of {len(mesh.vertices):,}"
    table = pd.DataFrame({"y": y, "x": x})
    found, theirs = against_r(job, ours, "TMB", [kind], table, C=C, G=G, A=A)
    # TMB's edges are free, and its effects are maximised and not integrated.
    assert found[:2] == pytest.approx(theirs[:2], rel=0.1)


@pytest.mark.parametrize("kind", ["ranges", "scales"])
def test_gradient_in_twenty_parameters(race, kind):
    """The models are built before the clock starts, so neither side's time includes `build`."""
    rng, shape = np.random.default_rng(0), (100, 100)
    block = {
        "ranges": lambda value: sg.matern(shape, range=10 * value),
        "scales": lambda value: sg.grid(shape, precision=value, diagonal=0.1),
    }[kind]
    y, values, waiting = rng.normal(size=200_000), rng.uniform(1, 2, 20), {}

    def build(each):
        key = each.tobytes()
        if (model := waiting.pop(key, None)) is None:
            model = sg.join({k: block(value) for k, value in enumerate(each)})
            asked[key] = each
        return model

    def setup():
        waiting.clear()
        waiting.update({key: build(each) for key, each in asked.copy().items()})

    evidence, asked = sg.Evidence(build, y, noise_variance=1), {}
    evidence.gradient(each=values)
    race(
        f"Gradient in 20 {kind}, 200,000 nodes",
        ours=(setup, lambda _: evidence.gradient(each=values)),
        peers={"one evidence": (setup, lambda _: evidence(each=values))},
    )


def field(precision, diagonal):
    return sg.grid((1000, 1000), order=2, precision=precision, diagonal=diagonal)


def half_observed():
    rng = np.random.default_rng(0)
    y = field(3, 0.01).sample(rng=rng) + rng.normal(0, 0.5, 1000**2)
    return np.where(rng.random(len(y)) < 0.5, np.nan, y)


def fit_field(y):
    return sg.fit_parameters(field, y, parameters={"precision": POSITIVE, "diagonal": POSITIVE})


def test_large_grid(race):
    y, best = half_observed(), []

    def derivative_free():
        """From the data's spread and a range of ten cells, until it is within 0.01 nats."""

        def loss(logs):
            precision, diagonal, noise = np.exp(logs)
            return -field(precision, diagonal).log_evidence(y, noise_variance=noise)

        half = np.nanvar(y) / 2
        start = np.log([1 / (4 * np.pi * 0.08 * half), 0.08, half])
        return minimize(loss, start, method="COBYQA", options={"f_target": 0.01 - best[0]}).fun

    results = race(
        "Three parameters of a 1000² grid of order 2",
        ours=lambda: best.append(fit_field(y).log_evidence),
        peers={"COBYQA": derivative_free},
        rounds=1,
    )
    assert -results["COBYQA"] == pytest.approx(best[0], abs=0.01)


def test_peak_memory(report, tmp_path):
    np.save(tmp_path / "y.npy", half_observed())

    def peak(job):
        program = f"""
import numpy as np
from bench import memory
from bench.test_parameters import field, fit_field
y = np.load({str(tmp_path / "y.npy")!r})
{job}
print(memory.peak())"""
        return int(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT))

    one = peak("p = field(3, 0.01).observe(y, noise_variance=0.25); p.mean(); p.variance()")
    ours = peak("fit_field(y)")
    report("Its peak memory", ours, {"one posterior's mean and variances": one}, format_bytes)

"""The evidence's gradient, against dense algebra."""

from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.fft import dct
from scipy.linalg import solve_banded

import sparseggm as sg
from sparseggm.linalg.engine import choice
from tests.fitting.cases import dense_evidence, differences, one_way

N = 72
rng = np.random.default_rng(0)
ISLANDS = nx.disjoint_union_all([nx.cycle_graph(40), nx.path_graph(31), nx.empty_graph(1)])
MESH = sg.mesh(rng.random((30, 2)), max_edge=0.2)
SPOTS, TREND = rng.random(N), np.linspace(-1, 1, N)
BAND = sg.chain(N, diagonal=0.5).J


def pairs(a, b):
    return sg.iid(N // 2, covariance=[[a, b * a**0.5], [b * a**0.5, 1]])


def arcs(weight):
    return sp.diags_array([np.full(N - 1, weight)], offsets=[1])


PRIORS = {
    "grid": lambda a, b: sg.grid((8, 9), precision=a, diagonal=b),
    "squared grid": lambda a, b: sg.grid((8, 9), precision=a, diagonal=b, order=2),
    "improper": lambda a, b: sg.chain(N, precision=a * b**2, order=2),
    "islands": lambda a, b: sg.icar(ISLANDS, precision=a / b, scaled=True),
    "car": lambda a, b: sg.car(nx.cycle_graph(N), b, precision=a),
    "autoregression": lambda a, b: sg.autoregressive(N, [b, -0.2], noise_variance=a),
    "matern": lambda a, b: sg.matern(MESH, range=b, std=a),
    "vectors": pairs,
    "kron": lambda a, b: sg.kron(sg.chain(8, precision=a), sg.autoregressive(9, [b])),
    "joined": lambda a, b: sg.join(
        {
            "flat": sg.iid(2, precision=0),
            "inner": sg.join({"u": sg.icar(ISLANDS, precision=a), "v": pairs(a, b)}),
        }
    ),
    "assembled": lambda a, b: sg.GraphicalModel(a * BAND + sp.diags_array(b * SPOTS), h=b * TREND),
    "mean": lambda a, b: sg.GraphicalModel(a * BAND, mean=b**2 * TREND),
    "assembled, improper": lambda a, b: sg.GraphicalModel(
        a * sg.chain(N).J + b * sg.chain(N, order=2).J, null_space=np.ones((N, 1))
    ),
    "constrained": lambda a, b: sg.grid((8, 9), precision=a, diagonal=b).constrain(SPOTS, 3),
    "substituted": lambda a, b: sg.chain(N, precision=a, diagonal=b).constrain(
        np.eye(N)[[3, 9]], 1
    ),
    "conditioned": lambda a, b: sg.chain(N, precision=a).condition({0: b}),
    "marginal": lambda a, b: sg.chain(N, precision=a, diagonal=b).marginal(range(0, N, 2)),
    "dense row": lambda a, b: sg.chain(N, precision=a / b).observe(1, SPOTS, noise_variance=2),
    "moving constraint": lambda a, b: sg.chain(N, precision=a).constrain(1 + b * TREND, b),
    "moving dense row": lambda a, b: sg.chain(N, precision=a).observe(1, SPOTS, noise_variance=b),
    "covariance": lambda a, b: sg.Gaussian(b * TREND, a * np.exp(-abs(SPOTS - SPOTS[:, None]) / b)),
    "directed": lambda a, b: sg.GaussianDAG(arcs(b), noise_variance=a, intercept=b),
}


def rows_for(n, kind, rng):
    if kind == "nodes":
        return np.eye(n)[rng.integers(n, size=2 * n)]
    H = rng.random((3 * n, n)) * (rng.random((3 * n, n)) < 3 / n)
    return np.vstack([H, rng.random((2, n))]) if kind == "dense rows" else H


@pytest.mark.parametrize("kind", ["nodes", "rows", "dense rows"])
@pytest.mark.parametrize("name", PRIORS)
def test_gradient_of_gaussian_data(name, kind):
    build, rng = PRIORS[name], np.random.default_rng(1)
    H = rows_for(len(build(1, 0.5)), kind, rng)
    y, where = rng.normal(size=len(H)), {"H": sp.csr_array(H)}
    if kind == "nodes":
        H[:2] = np.eye(2, H.shape[1])  # some priors are flat in these two
        where = {"nodes": [build(1, 0.5).nodes[k] for k in H.argmax(axis=1)]}
    evidence, values = sg.Evidence(build, y, **where), {"a": 1.7, "b": 0.6, "noise_variance": 0.8}

    def exact(a, b, noise_variance):
        return dense_evidence(build(a, b), y, H, noise_variance)

    assert evidence(**values) == pytest.approx(exact(**values), abs=1e-6)
    assert evidence.gradient(**values) == pytest.approx(
        differences(exact, values), rel=1e-6, abs=1e-6
    )


@pytest.mark.parametrize("name", ["squared grid", "joined", "assembled", "mean", "constrained"])
@pytest.mark.parametrize(
    "likelihood", [sg.Poisson(exposure=2), sg.Binomial(9), sg.NegativeBinomial()]
)
def test_gradient_of_counts(name, likelihood):
    build, rng = PRIORS[name], np.random.default_rng(2)
    H = sp.csr_array(rows_for(len(build(1, 0.5)), "rows", rng))
    evidence = sg.Evidence(build, rng.integers(0, 9, H.shape[0]), H, likelihood=likelihood)
    values = {"a": 1.7, "b": 0.6} | (
        {"size": 3.0} if type(likelihood) is sg.NegativeBinomial else {}
    )
    assert evidence.gradient(**values) == pytest.approx(
        differences(evidence, values), rel=1e-6, abs=1e-6
    )


@pytest.mark.parametrize("name", ["vectors", "car", "autoregression", "directed"])
@pytest.mark.parametrize("correlation", [0.0, 1e-15, 1e-7, 0.99])
def test_gradient_at_any_correlation(name, correlation):
    build, y = PRIORS[name], np.random.default_rng(3).normal(size=N)

    def exact(shift):
        return dense_evidence(build(1.7, correlation + shift), y, np.eye(N), 0.5)

    slope = sg.Evidence(build, y, noise_variance=0.5).gradient(a=1.7, b=correlation)["b"]
    step = 2e-3 * (1 - correlation)
    assert slope == pytest.approx(
        differences(exact, {"shift": 0.0}, step)["shift"], rel=1e-6, abs=1e-6
    )


@pytest.mark.parametrize("assembled", [False, True])
@pytest.mark.parametrize("precision", [1.0, 1e4, 1e8])
def test_gradient_of_a_long_second_order_walk(precision, assembled):
    n, noise = 300 if assembled else 5000, 0.25  # a longer J alone is singular to rounding
    t = np.linspace(0, 1, n)
    y = 100 + np.sin(9 * t) + np.random.default_rng(4).normal(0, 0.5, n)
    J, lines = sg.chain(n, order=2).J, np.column_stack([np.ones(n), t])

    def build(precision):
        if assembled:
            return sg.GraphicalModel(precision * J, null_space=lines)
        return sg.chain(n, order=2, precision=precision)

    # The second differences have the covariance V = I/precision + noise·DDᵀ, which is banded.
    bands = noise * np.array([1.0, -4, 6, -4, 1])[:, None] * np.ones(n - 2)
    bands[2] += 1 / precision
    trace = sum(
        solve_banded((2, 2), bands, np.eye(n - 2, 500, -k)).trace(-k) for k in range(0, n, 500)
    )
    expected = (trace - np.square(solve_banded((2, 2), bands, np.diff(y, 2))).sum()) / (
        2 * precision**2
    )
    slope = sg.Evidence(build, y, noise_variance=noise).gradient(precision=precision)["precision"]
    assert slope == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("diagonal", [1e-2, 1e-6])
def test_gradient_in_the_range_of_a_smooth_field(diagonal):
    n = 3000
    y = np.cumsum(np.cumsum(np.random.default_rng(5).normal(size=n))) / 100
    # A cosine transform makes the field's modes independent.
    power, spectrum = dct(y, norm="ortho") ** 2, 4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2
    variance = 1e-4 / (spectrum + diagonal) ** 2
    expected = -np.sum(
        (power / (variance + 0.1) - 1) / (variance + 0.1) * variance / (spectrum + diagonal)
    )
    evidence = sg.Evidence(
        lambda d: sg.grid(n, order=2, precision=1e4, diagonal=d), y, noise_variance=0.1
    )
    assert evidence.gradient(d=diagonal)["d"] == pytest.approx(expected, rel=1e-6)


def test_gradient_with_exact_missing_and_unequal_data():
    y, noise = np.sin(np.arange(N)), np.where(np.arange(N) % 7, SPOTS, 0)
    y[5::9] = np.nan
    values, evidence = {"a": 1.7, "b": 0.6}, sg.Evidence(PRIORS["grid"], y, noise_variance=noise)
    exact = differences(
        lambda **v: PRIORS["grid"](**v).log_evidence(y, noise_variance=noise), values
    )
    assert evidence.gradient(**values) == pytest.approx(exact, rel=1e-6)


def test_an_array_of_twenty_takes_two_factorisations(monkeypatch):
    y, groups, calls = np.sin(np.arange(400.0)), np.arange(400) % 20, []
    J, theta = sg.grid((20, 20)).J, np.linspace(0.5, 2, 20)

    def build(theta):
        return sg.GraphicalModel(J + sp.diags_array(theta[groups]))

    factorise = choice._by_engine
    monkeypatch.setattr(choice, "_by_engine", lambda *a: calls.append(1) or factorise(*a))
    slopes = sg.Evidence(build, y, noise_variance=1).gradient(theta=theta)["theta"]
    assert len(calls) == 2
    K = build(theta).J.toarray()
    posterior = np.linalg.inv(K + np.eye(400))
    each = (np.linalg.inv(K) - posterior).diagonal() - (posterior @ y) ** 2
    assert slopes == pytest.approx(np.bincount(groups, each) / 2, rel=1e-6)


def test_gradient_at_the_edge_of_the_valid_values():
    y = np.sin(np.arange(N))

    def build(extra):
        if extra < 0:
            raise ValueError("negative")
        return sg.iid(N, precision=1 + extra)

    slope = sg.Evidence(build, y, noise_variance=1).gradient(extra=0)["extra"]
    assert slope == pytest.approx(N / 4 - y @ y / 8, rel=1e-4)


def test_gradient_of_a_state_space_model():
    y = np.cumsum(np.random.default_rng(6).normal(size=50))
    evidence = sg.Evidence(lambda q, r: sg.series.trend(q) + sg.series.noise(r), y)
    same = sg.Evidence(lambda q: sg.chain(50, precision=1 / q), y).gradient(q=0.7, noise_variance=2)
    assert list(evidence.gradient(q=0.7, r=2).values()) == pytest.approx(
        list(same.values()), rel=1e-6
    )


def test_threads_may_share_one():
    build, y, H = one_way()
    evidence = sg.Evidence(build, np.abs(y).round(), H, likelihood=sg.Poisson())
    variances = np.geomspace(0.01, 10, 16)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda variance: evidence(variance=variance), variances))
    assert together == pytest.approx([evidence(variance=v) for v in variances], abs=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"variance": 1}, "noise_variance is free"),
        ({"varience": 1, "noise_variance": 1}, "varience"),
        ({"noise_variance": 1}, "missing.*variance"),
        ({"variance": 11, "noise_variance": 1}, "variance = 11 is not inside its bounds"),
        ({"variance": np.nan, "noise_variance": 1}, "variance = nan"),
        ({"variance": 1, "noise_variance": 0}, "must be positive"),
    ],
)
def test_bad_values(values, message):
    with pytest.raises(ValueError, match=message):
        sg.Evidence(*one_way(), parameters={"variance": (0, 10)})(**values)

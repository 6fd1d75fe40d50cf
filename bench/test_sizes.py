"""How the time of each call grows with its input, from 100 nodes or rows to a million.

A job takes a size, prepares its input, and returns the work to time. The shell's include start-up.
"""

import gc
import subprocess
import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import sparseggm as sg
from bench.conftest import format_seconds
from sparseggm.linalg import recent

SIZES = 100, 10_000, 1_000_000
POSITIVE = 0, np.inf
ROUNDS, ENOUGH = 3, 3.0  # a size is timed again until it has taken this many seconds
JOBS = []


def job(title, largest=SIZES[-1]):
    def register(prepare):
        JOBS.append(pytest.param(prepare, title, largest, id=prepare.__name__))
        return prepare

    return register


def rng():
    return np.random.default_rng(7)


def shape(n):
    return (rows := round((n / 1.3) ** 0.5)), n // rows


def hills(n):
    i, j = np.indices(shape(n))
    return (np.sin(i / 7) + np.cos(j / 11) * np.sin(i / 23)).ravel()


def sites(n):
    """Points that span about n vertices, one unit apart."""
    return rng().uniform(0, 0.85, (n, 2)) * shape(n) + [5e5, 4e6]


def readings(n):
    level, noise = rng().normal(size=(2, n))
    y = 0.3 * level.cumsum() + np.sin(np.arange(n) * 2 * np.pi / 7) + noise
    return np.where(rng().random(n) < 0.05, np.nan, y)


def weekly(level=0.1, noise=1.0):
    return sg.series.trend(level, 1e-5) + sg.series.seasonal(7, 1e-4) + sg.series.noise(noise)


def table(rows, columns):
    return pd.DataFrame(sg.autoregressive(columns, [0.4, 0.2]).sample(rows, rng=1))


def dag(n):
    """Each node has up to two parents among the twenty before it."""
    children = np.arange(1, n).repeat(2)
    parents = (children - rng().integers(1, 20, len(children))).clip(0)
    G = nx.empty_graph(n, nx.DiGraph)
    G.add_edges_from(zip(parents.tolist(), children.tolist(), strict=True))
    return G


def subjects(n):
    """Return the prior of a model with random slopes, its terms, and each row's true mean."""
    random, count = rng(), n // 12
    ids, X = random.integers(count, size=n), np.column_stack([np.ones(n), random.normal(size=n)])

    def prior(a, b, rho):
        own = sg.iid(count, covariance=[[a * a, rho * a * b], [rho * a * b, b * b]])
        return sg.join({"beta": sg.iid(2, precision=0), "own": own})

    effects = random.normal([0.3, 0.2], [1, 0.5], (count, 2))
    return prior, {"beta": X, "own": (ids, X)}, np.vecdot(X, effects[ids])


def disease_map(n):
    """Return a prior, its counts and H."""
    W = -sparse.triu(sg.grid(shape(n)).J, 1)
    W, areas = (W + W.T).tocsr(), range(W.shape[0])

    def prior(smooth, own):
        effects = {"u": sg.icar(W, precision=smooth), "v": sg.iid(len(areas), precision=own)}
        return sg.join({"level": sg.iid(1, precision=0)} | effects)

    y = rng().poisson(5 * np.exp(0.4 * hills(n) + rng().normal(0, 0.2, len(areas))))
    return prior, y, prior(1, 1).design({"level": 1, "u": areas, "v": areas})


def observed_box(n):
    """A 3-D grid's posterior, with a fifth of its cells observed."""
    side, random = round((n / 1.3) ** (1 / 3)), rng()
    y = random.normal(size=(side, side, n // side**2))
    y[random.random(y.shape) > 0.2] = np.nan
    return sg.grid(y.shape).with_backend("iterative").observe(y, noise_variance=0.5)


def shell(*words):
    line = [sys.executable, "-m", "sparseggm", *words]
    return lambda: subprocess.run(line, check=True, capture_output=True)


@job("`mesh`")
def mesh(n):
    points = sites(n)
    return lambda: sg.mesh(points, max_edge=1, pad=5)


@job("`matern` on a mesh")
def matern(n):
    domain = mesh(n)()
    return lambda: sg.matern(domain, range=9)


@job("`interpolation` on a mesh")
def interpolation(n):
    domain, points = mesh(n)(), sites(n)
    return lambda: sg.interpolation(domain, points)


@job("`chain` of order 2 at uneven dates, scaled")
def chain(n):
    dates = pd.to_datetime(rng().integers(1, 9, n).cumsum(), unit="m")
    return lambda: sg.chain(dates, order=2, scaled=True)


@job("`covariance_blocks` of triples in a grid")
def covariance_blocks(n):
    model = sg.GraphicalModel(sg.grid(shape(n), diagonal=1).J)
    return lambda: model.covariance_blocks(np.arange(len(model) // 3 * 3).reshape(-1, 3))


@job("`leave_one_out` on a grid")
def leave_one_out(n):
    model, y = sg.grid(shape(n)), hills(n)
    return lambda: model.leave_one_out(y, noise_variance=0.3)


@job("`summary`, `quantile` and `block` of a solved join")
def summary(n):
    names = [f"s{k}" for k in range(n // 2)]
    model = sg.join({"u": sg.grid(shape(n // 2), diagonal=1), "v": sg.iid(names)})
    model.mean(), model.variance()
    return lambda: (model.summary(), model.quantile([0.1, 0.9]), model.block("v").summary())


@job("`design` with random slopes")
def design(n):
    prior, terms, _ = subjects(n)
    return lambda: prior(1, 1, 0).design(terms)


@job("`smooth` and `components`, 8 states")
def components(n):
    y = readings(n)
    return lambda: weekly().smooth(y).components


@job("`smooth` of many series of 50 steps")
def batch(n):
    Y = readings(n).reshape(-1, 50, 1)
    return lambda: weekly().smooth(Y)


@job("`update` at each step")
def stream(n):
    y = readings(n)

    def follow():
        state = weekly().start()
        for reading in y:
            state = state.update(reading)

    return follow


@job("`fit_parameters`: a seasonal series")
def fit_series(n):
    y = readings(n)
    return lambda: sg.fit_parameters(weekly, y, parameters={"level": POSITIVE, "noise": POSITIVE})


@job("`fit_parameters`: a second-order walk")
def fit_walk(n):
    y = np.sin(np.arange(n) / 40) + rng().normal(0, 0.3, n)
    return lambda: sg.fit_parameters(
        lambda p: sg.chain(n, order=2, precision=p), y, parameters={"p": POSITIVE}
    )


@job("`fit_parameters`: binomial random slopes")
def fit_slopes(n):
    prior, terms, odds = subjects(n)
    y, H = rng().binomial(3, 1 / (1 + np.exp(-odds))), prior(1, 1, 0).design(terms)
    bounds = {"a": POSITIVE, "b": POSITIVE, "rho": (-1, 1)}
    return lambda: sg.fit_parameters(prior, y, H, parameters=bounds, likelihood=sg.Binomial(3))


@job("`laplace` on a Poisson map")
def laplace(n):
    prior, y, H = disease_map(n)
    return lambda: sg.laplace(prior(10, 20), y, H, likelihood=sg.Poisson()).posterior.mean()


@job("`Evidence.gradient` on that map")
def gradient(n):
    evidence = sg.Evidence(*disease_map(n), likelihood=sg.Poisson())
    return lambda: evidence.gradient(smooth=10, own=20)


@job("`fit_parameters` on that map")
def fit_map(n):
    problem, priors = disease_map(n), dict.fromkeys(["smooth", "own"], stats.expon(scale=50))
    return lambda: sg.fit_parameters(*problem, parameters=priors, likelihood=sg.Poisson())


@job("`integrate().summary()` of that fit", largest=10_000)  # over a hundred of `laplace`
def integrate(n):
    fit = fit_map(n)()
    return lambda: fit.integrate().summary()


@job("`graphical_lasso`: rows of 30 columns")
def lasso_rows(n):
    samples = table(n, 30)
    return lambda: sg.graphical_lasso(samples)


@job("`graphical_lasso`: columns of 300 rows, one penalty", largest=10_000)  # it holds n² numbers
def lasso_columns(n):
    samples = table(300, n)
    return lambda: sg.graphical_lasso(samples, 0.25)


@job("`fit` on a DAG, 30 samples")
def fit_dag(n):
    G, samples = dag(n), rng().normal(size=(30, n))
    return lambda: sg.fit(samples, G)


@job("`IndependenceGraph` and `adjustment_set`")
def adjustment_set(n):
    G = dag(n)
    return lambda: sg.IndependenceGraph(G).adjustment_set(n // 2, n - 1, exclude=[3])


@job("`check_independences`: rows of 20 columns")
def check_independences(n):
    graph, samples = sg.IndependenceGraph(dag(20)), table(n, 20)
    return lambda: graph.check_independences(samples)


@job("`junction_tree` of a band")
def junction_tree(n):
    return sg.autoregressive(n, [0.4, 0.2]).junction_tree


@job("`mean` and a `sample` of a 3-D grid, by iteration")
def iterative(n):
    posterior = observed_box(n)
    return lambda: (posterior.mean(), posterior.sample(rng=0))


@job("`estimate_variance` of that grid")
def estimate_variance(n):
    posterior = observed_box(n)
    return lambda: posterior.estimate_variance(rng=0)


@job("`sparseggm marginals --backend iterative` on that grid")
def shell_iterative(n):
    sg.save("box.npz", observed_box(n))
    return shell("marginals", "box.npz", "--backend", "iterative")


@job("`sparseggm learn`: rows of 10 columns")
def shell_learn(n):
    table(n, 10).add_prefix("x").to_csv("table.csv", index=False, float_format="%.5f")
    return shell("learn", "table.csv", "-o", "model.npz")


@job("`sparseggm separated` on a list of arcs")
def shell_separated(n):
    nx.write_edgelist(nx.path_graph(n), "arcs.txt", data=False)
    return shell("separated", "arcs.txt", "0", str(n - 1), "--given", str(n // 2), "--directed")


@job("`sparseggm marginals --observe` on a chain")
def shell_observe(n):
    sg.save("chain.npz", sg.chain(n))
    pd.DataFrame({"node": rng().permutation(n), "value": readings(n)}).to_csv("y.csv", index=False)
    return shell("marginals", "chain.npz", "--observe", "y.csv", "--noise-variance", "1")


def best_time(prepare, n):
    times = []
    while len(times) < ROUNDS and sum(times) < ENOUGH:
        work = prepare(n)  # afresh, since models keep their results
        recent.forget()
        gc.collect()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture(scope="module")
def row(note):
    note(f"| Nodes or rows | {' | '.join(f'{n:,}' for n in SIZES)} |")
    note("|---" * (1 + len(SIZES)) + "|")
    return lambda *cells: note(f"| {' | '.join(cells)} |")


@pytest.mark.parametrize(("prepare", "title", "largest"), JOBS)
def test_growth(prepare, title, largest, row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in SIZES[:-1]:  # compiles
        prepare(n)()
    row(title, *(format_seconds(best_time(prepare, n)) if n <= largest else "-" for n in SIZES))

"""Models too large to factorise, from a SciPy matrix to a relative residual of 1e-10."""

import subprocess
import sys
import time

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import cg

import sparseggm as sg
from bench import inputs, memory
from bench.conftest import format_seconds
from bench.peers import optional
from sparseggm.memory import format_bytes

pyamg = optional("pyamg")


def observed_cube(side, share, order=1):
    rng = np.random.default_rng(0)
    weights = (rng.random(side**3) < share).astype(float)
    J = sg.grid((side,) * 3, order=order).J.T.copy()
    J.setdiag(J.diagonal() + weights)
    return J, weights * rng.standard_normal(side**3)


def mean(J, h):
    return sg.GraphicalModel(J, h, backend="iterative").mean()


def jacobi(J, h):
    return lambda: cg(J, h, rtol=1e-10, M=sp.diags_array(1 / J.diagonal()))[0]


def multigrid(J, h, method):
    def solve():
        return getattr(pyamg, method)(J).solve(h, tol=1e-10, accel="cg", maxiter=1000)

    return pyamg and solve


def check(results, J, h):
    for name, x in results.items():
        assert np.linalg.norm(J @ x - h) < (1 if name == "ours" else 5) * 1e-10 * np.linalg.norm(h)


@pytest.mark.parametrize(
    "side, share, order", [(200, 0.3, 1), (200, 0.001, 1), (80, 0.01, 2), (30, 0.3, 1)]
)
def test_cube(race, side, share, order):
    J, h = observed_cube(side, share, order)
    results = race(
        f"Mean, grid {side}³ of order {order}, {100 * share:g}% observed",
        ours=lambda: mean(J, h),
        peers={
            "SciPy's CG": jacobi(J, h),
            "pyamg by aggregation": multigrid(J, h, "smoothed_aggregation_solver"),
            "classical pyamg": multigrid(J, h, "ruge_stuben_solver"),
        },
        rounds=2,
    )
    check(results, J, h)


@pytest.mark.parametrize("noise", [0.1, 1e-4])
def test_points_between_cells(race, noise):
    rng, prior = np.random.default_rng(0), sg.grid((70, 70, 70))
    H = sg.interpolation(prior, rng.uniform(0, 69, (20_000, 3)))
    posterior = prior.observe(rng.standard_normal(20_000), H, noise_variance=noise)
    J, h = posterior.J.T, posterior.h
    results = race(
        f"Mean, grid 70³, 20,000 interpolated points with noise variance {noise:g}",
        ours=lambda: mean(J, h),
        peers={"SciPy's CG": jacobi(J, h)},
    )
    check(results, J, h)


def test_power_law(race):
    graph = nx.barabasi_albert_graph(1_000_000, 5, seed=0)
    J = inputs.with_diagonal(inputs.laplacian(np.array(graph.edges).T, len(graph))).T
    h = np.random.default_rng(0).standard_normal(len(graph))
    del graph
    results = race(
        "Mean, power-law graph of 1,000,000 nodes",
        ours=lambda: mean(J, h),
        peers={"SciPy's CG": jacobi(J, h)},
        rounds=5,
    )
    check(results, J, h)


def measure(job):
    """Print a job's time, and the peak memory of the process, with J in it."""
    start = time.perf_counter()
    job()
    print(time.perf_counter() - start, memory.peak())


def in_new_process(line):
    script = f"from bench.test_iterative import *; {line}"
    return [float(word) for word in subprocess.check_output([sys.executable, "-c", script]).split()]


@pytest.mark.parametrize("share", [0.3, 0.001])
def test_memory(report, share):
    _, peak = in_new_process(f"J, h = observed_cube(200, {share}); measure(lambda: mean(J, h))")
    report(f"Peak memory of that mean, {100 * share:g}% observed", peak, {}, format_bytes)


def all_variances(side):
    """Also print the errors at 30 nodes, against solves, and the median of the standard errors."""
    model, found = sg.GraphicalModel(observed_cube(side, 0.3)[0], backend="iterative"), []
    measure(lambda: found.extend(model.estimate_variance(rng=0)))
    variance, error = found
    nodes = np.random.default_rng(1).choice(len(model), 30, replace=False)
    misses = np.abs(variance[nodes] - model.variance(nodes))
    print(np.median(misses / variance[nodes]), np.mean(misses <= 2 * error[nodes]))
    print(np.median(error / variance), np.max(error / variance))


def test_all_variances(report, note):
    seconds, peak, miss, covered, median, worst = in_new_process("all_variances(200)")
    report("All variances, grid 200³, 30% observed, 100 samples", seconds, {}, format_seconds)
    report("Their peak memory", peak, {}, format_bytes)
    note(
        f"Relative standard errors of those variances: median {median:.1e}, largest {worst:.1e}. "
        f"At 30 nodes the median error is {miss:.1e}, and {covered:.0%} are within two of them."
    )
    assert miss < 0.01

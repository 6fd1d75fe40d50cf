"""The headline jobs: all marginals from a SciPy matrix, and new values on an old pattern."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from bench import inputs, peers
from sparseggm.memory import format_bytes

INPUTS = {
    "grid 830 × 1170": lambda: inputs.grid_matrix((830, 1170)),
    "squared Laplacian 430 × 570": lambda: inputs.grid_matrix((430, 570), order=2),
    "cube 37 × 41 × 44": lambda: inputs.grid_matrix((37, 41, 44)),
    "Delaunay 430,000": lambda: inputs.mesh_matrix(430_000),
}


@cache
def matrix(name):
    return INPUTS[name]()


def marginals(J, h):
    model = sg.GraphicalModel(J, h)
    return model.mean(), model.variance()


@pytest.mark.headline
@pytest.mark.parametrize("name", INPUTS)
def test_marginals(race, name):
    J = matrix(name)
    h = np.random.default_rng(0).standard_normal(J.shape[0])
    results = race(
        f"Mean and variances, {name}",
        ours=lambda: marginals(J, h),
        peers={"selinv": peers.selinv_variances(J)},
    )
    mean, variance = results["ours"]
    assert_allclose(J @ mean, h, atol=1e-9)
    if "selinv" in results:
        assert_allclose(variance, results["selinv"], rtol=1e-9)


def test_chain(race):
    J = inputs.chain_matrix(10**7)
    h = np.random.default_rng(0).standard_normal(J.shape[0])
    bands = np.array([J.diagonal(), np.append(J.diagonal(1), 0)])
    results = race(
        "Mean and variances, chain of 10⁷",
        ours=lambda: marginals(J, h),
        peers={"solveh_banded": lambda: scipy.linalg.solveh_banded(bands, h, lower=True)},
        rounds=5,
    )
    assert_allclose(results["ours"][0], results["solveh_banded"], atol=1e-9)


@pytest.mark.headline
@pytest.mark.parametrize("name", INPUTS)
def test_new_values(race, name):
    J = matrix(name)
    new = inputs.with_diagonal(1.5 * J, seed=1)
    model = sg.GraphicalModel(J)
    model.logdet()
    results = race(
        f"New values → logdet, {name}",
        ours=lambda: model.with_parameters(new).logdet(),
        peers={
            "CHOLMOD": peers.cholmod_refactor(J, new),
            "PARDISO": peers.pardiso_refactor(J, new),
        },
        rounds=5,
    )
    if "CHOLMOD" in results:
        assert results["ours"] == pytest.approx(results["CHOLMOD"], rel=1e-10)


PEAK = """
import sys, numpy as np, scipy.sparse as sp
from bench.memory import peak, status
def job(J):
    {job}
J = sp.load_npz(sys.argv[1])
job(J[:20_000, :20_000])
before = status("VmRSS")
job(J)
print(peak(), peak() - before)
"""
OURS = "import sparseggm as sg; m = sg.GraphicalModel(J, J.diagonal()); m.mean(), m.variance()"
THEIRS = "from sksparse.cholmod import cholesky; cholesky(sp.csc_matrix(J), ordering_method={!r})"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory(report, tmp_path):
    sp.save_npz(tmp_path / "J.npz", inputs.grid_matrix((1000, 1000)), compressed=False)

    def peaks(job):
        command = [sys.executable, "-c", PEAK.format(job=job), tmp_path / "J.npz"]
        return [int(word) for word in subprocess.check_output(command).split()]

    peaks(OURS)  # compiles
    theirs = [peaks(THEIRS.format(method)) for method in ("amd", "metis") if peers.cholmod]
    for k, ours in enumerate(peaks(OURS)):
        job = f"Peak memory, grid 1000², {('whole process', 'growth of a warm process')[k]}"
        least = min((pair[k] for pair in theirs), default=None)
        report(job, ours, {"CHOLMOD's factorisation alone": least}, format_bytes)

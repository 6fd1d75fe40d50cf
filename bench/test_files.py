"""The command line as a whole process, and reading files."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import scipy.io

import sparseggm as sg
from bench.inputs import grid_matrix
from sparseggm.io.tables.values import Layout, read_observations

SELINV_SCRIPT = """
import sys
import numpy as np
from scipy.io import mmread
from selinv import selinv
np.savetxt(sys.argv[2], selinv(mmread(sys.argv[1]).tocsc()))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


@pytest.fixture(scope="module")
def grid_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "grid.mtx"
    scipy.io.mmwrite(path, grid_matrix((1000, 1000)), symmetry="symmetric")
    return path


def test_marginals_from_a_file(race, grid_file, tmp_path):
    ours, theirs = tmp_path / "ours.csv", tmp_path / "theirs.txt"
    installed = find_spec("selinv") is not None
    race(
        "sparseggm marginals, grid 1000² .mtx, whole process",
        ours=lambda: python("-m", "sparseggm", "marginals", grid_file, "-o", ours),
        peers={
            "mmread + selinv + savetxt": (
                (lambda: python("-c", SELINV_SCRIPT, grid_file, theirs)) if installed else None
            )
        },
    )
    if installed:
        variances = np.loadtxt(ours, delimiter=",", skiprows=1, usecols=2)
        np.testing.assert_allclose(variances, np.loadtxt(theirs), rtol=1e-9)


def test_loading(race, grid_file):
    results = race(
        "load, grid 1000² .mtx",
        ours=lambda: sg.load(grid_file),
        peers={"mmread": lambda: scipy.io.mmread(grid_file, spmatrix=False).tocsc()},
    )
    assert not (results["ours"].J - results["mmread"]).nnz


def test_a_table(race, tmp_path):
    path, rng, n = tmp_path / "y.csv", np.random.default_rng(0), 10**6
    pd.DataFrame({"node": rng.permutation(n), "value": rng.normal(size=n)}).to_csv(
        path, index=False
    )
    nodes = sg.iid(n).nodes
    results = race(
        "The table of --observe, 1,000,000 rows",
        ours=lambda: read_observations(path, nodes, Layout()),
        peers={"pandas": lambda: pd.read_csv(path)},
    )
    np.testing.assert_allclose(results["ours"][1], results["pandas"].value, rtol=1e-9)

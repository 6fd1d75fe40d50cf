"""The command line as a whole process, and reading files."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import scipy.io

import sparseggm as sg
from bench.inputs import grid_matrix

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
        target=2.0,
    )
    if installed:
        variances = np.loadtxt(ours, delimiter=",", skiprows=1, usecols=2)
        np.testing.assert_allclose(variances, np.loadtxt(theirs), rtol=1e-9)


def test_a_batch_of_queries(race, tmp_path):
    model, many, one = tmp_path / "model.mtx", tmp_path / "many.txt", tmp_path / "one.txt"
    sg.save(model, sg.GraphicalModel(grid_matrix((7, 7))))
    rng = np.random.default_rng(0)
    queries = [rng.choice(49, rng.integers(3, 12), replace=False) for _ in range(10_000)]
    lines = [f"{a} {b} {','.join(map(str, given))}\n" for a, b, *given in queries]
    many.write_text("".join(lines))
    one.write_text(lines[0])
    command = "-m", "sparseggm", "separated", model, "--queries"
    answers = race(
        "sparseggm separated, 10,000 queries, whole process",
        ours=lambda: python(*command, many),
        peers={"one query": lambda: python(*command, one)},
        target=1 / 2,
    )
    assert len(answers["ours"].split()) == 10_000
    assert answers["ours"].startswith(answers["one query"])

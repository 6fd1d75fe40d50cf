"""The command line as a whole process, and reading files."""

import io
import os
import subprocess
import sys
from importlib.util import find_spec

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io

import sparseggm as sg
from bench.inputs import grid_edges, grid_matrix
from sparseggm.io.results import write_rows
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
    )
    assert len(answers["ours"].split()) == 10_000
    assert answers["ours"].startswith(answers["one query"])


def test_loading(race, grid_file):
    results = race(
        "load, grid 1000² .mtx",
        ours=lambda: sg.load(grid_file),
        peers={"mmread": lambda: scipy.io.mmread(grid_file, spmatrix=False).tocsc()},
    )
    assert not (results["ours"].J - results["mmread"]).nnz


def test_saving(race, grid_file, tmp_path):
    model = sg.load(grid_file)

    def by_scipy():
        with open(tmp_path / "theirs.mtx", "wb") as stream:
            scipy.io.mmwrite(stream, model.J, symmetry="symmetric")
            stream.flush()
            os.fsync(stream.fileno())

    race(
        "save, grid 1000² .mtx",
        ours=lambda: sg.save(tmp_path / "ours.mtx", model),
        peers={"mmwrite + fsync": by_scipy},
        rounds=2,
    )
    assert (sg.load(tmp_path / "ours.mtx").J != model.J).nnz == 0


@pytest.mark.parametrize("kind", ["integer", "string"])
def test_an_edge_list(race, tmp_path, kind):
    path, rng = tmp_path / "edges.csv", np.random.default_rng(0)
    ids = rng.permutation(300 * 300)
    tails, heads = (ids if kind == "integer" else np.char.add("area", ids.astype(str)))[
        grid_edges((300, 300))
    ]
    pd.DataFrame({"source": tails, "target": heads, "weight": rng.random(len(tails))}).to_csv(
        path, index=False
    )
    results = race(
        f"read_graph, 180,000 weighted edges, {kind} ids",
        ours=lambda: sg.read_graph(path),
        peers={
            "pandas + networkx": lambda: nx.from_pandas_edgelist(
                pd.read_csv(path), edge_attr="weight"
            )
        },
        rounds=2,
    )
    assert results["ours"].edges == results["pandas + networkx"].edges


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


def test_writing_a_table(race):
    n = 10**6
    moments, nodes = np.random.default_rng(0).random((n, 2)), sg.iid(n).nodes

    def ours():
        write_rows(stream := io.BytesIO(), moments, nodes)
        return stream.getvalue().decode()

    results = race(
        "The CSV of marginals, 1,000,000 rows",
        ours=ours,
        peers={"pandas": lambda: pd.DataFrame(moments).to_csv(header=False, lineterminator="\n")},
        rounds=2,
    )
    assert results["ours"] == results["pandas"]

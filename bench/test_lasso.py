"""The graphical lasso, beside R's glassoFast and scikit-learn.

RSCRIPT_GLASSO names an Rscript that has glassoFast. Every contender starts from the table. The
peers stop at their default tolerances, and ours at a duality gap of 1e-6.
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, Popen, check_output

import numpy as np
import pytest
from scipy import sparse
from sklearn.covariance import graphical_lasso

import sparseggm as sg
from bench import memory
from sparseggm.memory import format_bytes

SAMPLES = 500
# Each penalty leaves 10 to 15 neighbours a node.
CASES = [
    pytest.param("chain", lambda: sg.autoregressive(1000, 0.5), 0.113, id="chain-1000"),
    pytest.param(
        "grid",
        lambda: sg.grid((25, 40), diagonal=1),
        0.12,
        id="grid-1000",
        marks=pytest.mark.headline,
    ),
    pytest.param("chain", lambda: sg.autoregressive(10_000, 0.5), 0.146, id="chain-10000"),
    pytest.param("grid", lambda: sg.grid((100, 100), diagonal=1), 0.15, id="grid-10000"),
]
OUR_PEAK = """
import sys, numpy as np, sparseggm as sg
sg.graphical_lasso(np.fromfile(sys.argv[1]).reshape(-1, int(sys.argv[2])), float(sys.argv[3]))
from bench import memory
print(memory.peak())
"""


@pytest.fixture
def glassofast(tmp_path):
    """Start R on a table, and return a function that makes a request of it. None without R."""
    with ExitStack() as stack:

        def start(arguments):
            if not (rscript := os.environ.get("RSCRIPT_GLASSO")):
                return None
            command = [rscript, Path(__file__).with_name("glassofast.R"), *arguments]
            R = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, text=True))

            def ask(request):
                print(request, file=R.stdin, flush=True)
                return int(R.stdout.readline())

            return ask

        yield start


@pytest.mark.parametrize(("graph", "truth", "penalty"), CASES)
def test_lasso(race, report, glassofast, tmp_path, graph, truth, penalty):
    data = truth().sample(SAMPLES, rng=0)
    n, std = data.shape[1], data.std(axis=0)
    data.tofile(tmp_path / "table")
    arguments = [tmp_path / "table", str(n), str(penalty)]
    job, ask = f"lasso, {graph} of {n:,} columns", glassofast(arguments)

    peers = {"glassoFast": ask and (lambda: ask("clear"), lambda _: ask("solve"))}
    if n <= 1000:
        peers["scikit-learn"] = lambda: graphical_lasso(np.corrcoef(data.T), penalty, enet_tol=1e-7)
    results = race(
        job,
        ours=lambda: sg.graphical_lasso(data, penalty),
        peers=peers,
        rounds=3 if n <= 1000 else 2,
    )
    J = results["ours"].J * std * std[:, None]
    assert 10 <= J.nnz / n - 1 <= 15
    if "scikit-learn" in results:
        assert np.abs(J - results["scikit-learn"][1]).max() < 1e-3
    if ask:
        process = ask("save")
        places, values = np.fromfile(tmp_path / "table.J").reshape(2, -1)
        assert abs(J - sparse.coo_array((values, np.divmod(places.astype(int), n)))).max() < 1e-3

    if n > 1000 and sys.platform == "linux":
        ours = int(check_output([sys.executable, "-c", OUR_PEAK, *arguments], text=True))
        theirs = ask and memory.peak(process)
        report(f"{job}: peak memory", ours, {"glassoFast": theirs}, format_bytes)
        assert ours < 2e9

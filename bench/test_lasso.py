"""The graphical lasso, beside R's glassoFast and scikit-learn.

RSCRIPT_GLASSO names an Rscript that has glassoFast. Every contender starts from the table. The
peers stop at their default tolerances, and ours at a duality gap of 1e-6.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.covariance import graphical_lasso

import sparseggm as sg
from sparseggm.memory import format_bytes

SAMPLES = 500
# Each penalty leaves 10 to 15 neighbours a node.
CASES = {
    "chain-1000": (lambda: sg.autoregressive(1000, 0.5), 0.113),
    "grid-1000": (lambda: sg.grid((25, 40), diagonal=1), 0.12),
    "chain-10000": (lambda: sg.autoregressive(10_000, 0.5), 0.146),
    "grid-10000": (lambda: sg.grid((100, 100), diagonal=1), 0.15),
}
OUR_PEAK = """
import sys, numpy as np, sparseggm as sg
sg.graphical_lasso(np.fromfile(sys.argv[1]).reshape(-1, int(sys.argv[2])), float(sys.argv[3]))
print(open("/proc/self/status").read())
"""


def peak(status):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif("RSCRIPT_GLASSO" not in os.environ, reason="needs R's glassoFast")
@pytest.mark.parametrize("case", CASES)
def test_lasso(race, report, tmp_path, case):
    truth, penalty = CASES[case]
    data = truth().sample(SAMPLES, rng=0)
    n, std = data.shape[1], data.std(axis=0)
    data.tofile(tmp_path / "table")
    arguments = [tmp_path / "table", str(n), str(penalty)]
    command = [os.environ["RSCRIPT_GLASSO"], Path(__file__).with_name("glassofast.R"), *arguments]
    job = f"lasso, {case.partition('-')[0]} of {n:,} columns"

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as R:

        def ask(request):
            print(request, file=R.stdin, flush=True)
            return int(R.stdout.readline())

        peers = {"glassoFast": (lambda: ask("clear"), lambda _: ask("solve"))}
        if n <= 1000:
            peers["scikit-learn"] = lambda: graphical_lasso(
                np.corrcoef(data.T), penalty, enet_tol=1e-7
            )
        results = race(
            job,
            ours=lambda: sg.graphical_lasso(data, penalty),
            peers=peers,
            rounds=3 if n <= 1000 else 2,
        )
        their_peak = peak(Path(f"/proc/{ask('save')}/status").read_text())

    status = subprocess.check_output([sys.executable, "-c", OUR_PEAK, *arguments], text=True)
    report(f"{job}: peak memory", peak(status), {"glassoFast": their_peak}, format_bytes)
    assert peak(status) < 2e9

    J = results["ours"].J * std * std[:, None]
    assert 10 <= J.nnz / n - 1 <= 15
    places, values = np.fromfile(tmp_path / "table.J").reshape(2, -1)
    assert abs(J - sparse.coo_array((values, np.divmod(places.astype(int), n)))).max() < 1e-3
    if "scikit-learn" in results:
        assert np.abs(J - results["scikit-learn"][1]).max() < 1e-3

"""Whole processes: a small script, against importing the libraries that it stands on."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.test_processes import SMALL_JOB

IMPORTS = "import scipy.sparse, scipy.linalg, networkx"
SMALL_FIT = """
import numpy as np, sparseggm as sg
y = np.sin(np.arange(200) / 10) + np.random.default_rng(0).normal(0, 0.3, 200)
build = lambda precision: sg.chain(200, precision=precision)
sg.fit_parameters(build, y, parameters={"precision": (0, np.inf)}).posterior.variance()
"""


def python(code, **variables):
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | variables)


def first_run():
    with tempfile.TemporaryDirectory() as empty:
        python(SMALL_JOB, NUMBA_CACHE_DIR=empty)


@pytest.mark.parametrize(
    ("job", "ours"),
    [
        ("A small script", lambda: python(SMALL_JOB)),
        ("A small fit", lambda: python(SMALL_FIT)),
        ("The script's very first run", first_run),
    ],
)
def test_start_up(race, job, ours):
    peers = {
        "importing SciPy and networkx": lambda: python(IMPORTS),
        "and Numba too": lambda: python(f"{IMPORTS}, numba"),
    }
    race(job, ours=ours, peers=peers, rounds=5)

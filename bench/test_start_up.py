"""Whole processes: a small script, against importing the libraries that it stands on."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.test_processes import SMALL_JOB

IMPORTS = "import scipy.sparse, scipy.linalg, networkx"


def python(code, **variables):
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | variables)


def first_run():
    with tempfile.TemporaryDirectory() as empty:
        python(SMALL_JOB, NUMBA_CACHE_DIR=empty)


@pytest.mark.parametrize(
    ("job", "ours"),
    [
        ("A small script", lambda: python(SMALL_JOB)),
        ("Its very first run", first_run),
    ],
)
def test_start_up(race, job, ours):
    race(job, ours=ours, peers={"imports alone": lambda: python(IMPORTS)}, rounds=5)

"""How the mean and the variances scale with threads: measured on two, and projected to sixteen."""

import math
from functools import partial

import numpy as np
import pytest

import sparseggm as sg
from bench.conftest import format_seconds
from bench.replay import replay
from bench.test_engine import INPUTS, marginals, matrix
from sparseggm import threads
from sparseggm.linalg import recent

MANY = 16
ROUNDS = 5


def on_threads(count, J):
    sg.set_threads(count)
    try:
        return marginals(J, np.ones(J.shape[0]))
    finally:
        sg.set_threads(None)


@pytest.mark.skipif(threads.count() < 2, reason="needs two cores")
@pytest.mark.parametrize("name", INPUTS)
def test_two_threads(race, name):
    results = race(
        f"Mean and variances on two threads, {name}",
        ours=partial(on_threads, 2, matrix(name)),
        peers={"one thread": partial(on_threads, 1, matrix(name))},
        rounds=2 * ROUNDS,
    )
    np.testing.assert_allclose(results["ours"], results["one thread"], rtol=1e-9)


@pytest.mark.parametrize("name", INPUTS)
def test_projection(note, name):
    J = matrix(name)

    def job():
        recent.forget()
        marginals(J, np.ones(J.shape[0]))

    def quickest(planned, cores):
        return min(replay(job, planned, cores) for _ in range(ROUNDS))

    one, two, many = (quickest(count, count) for count in (1, 2, MANY))
    path = quickest(MANY, math.inf).elapsed
    note(
        f"{name}: {format_seconds(one.work)} on one thread. As planned for {MANY}, "
        f"{1 - many.pooled / many.work:.0%} of the work is outside the pool, and the critical path "
        f"takes {format_seconds(path)}. Projected, not measured: {one.work / two.elapsed:.2f}× on "
        f"2 cores, {one.work / many.elapsed:.1f}× on {MANY}."
    )

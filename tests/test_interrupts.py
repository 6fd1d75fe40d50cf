"""A signal's handler raises from inside each kind of long kernel, as Ctrl-C's does."""

import signal

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from sparseggm import threads

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer"),
]


def interrupt(query, caller):
    """Run `query` under a hail of signals, and stop it once a kernel under `caller` lets one in."""

    def handler(_, frame):
        # A kernel has no frame, so its checkpoint seems to come straight from its caller.
        if frame.f_code is threads.checkpoint.__code__ and frame.f_back.f_code.co_name == caller:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            query()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def grid_eigenvalues(shape):
    rows, columns = (2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in shape)
    return 1 + rows[:, None] + columns


def test_in_a_long_band():
    shape = (26_000, 16)
    model = sg.grid(shape, diagonal=1.0)
    interrupt(model.logdet, "factorise")
    assert_allclose(model.logdet(), np.log(grid_eigenvalues(shape)).sum())
    interrupt(model.variance, "_inverse")
    assert_allclose(model.variance().sum(), (1 / grid_eigenvalues(shape)).sum())
    factor, ones = sg.linalg.cholesky(model.J), np.ones((len(model), 16))
    interrupt(lambda: factor.solve(ones), "forward")
    interrupt(lambda: factor.solve(ones), "backward")
    assert_allclose(factor.solve(ones[:, 0]), 1)


def test_in_one_large_front():
    n = 1600
    factor = sg.linalg.cholesky(J := sp.csr_array(np.eye(n) + 1 / n), ordering="natural")
    interrupt(lambda: factor.refactor(J), "factor")
    interrupt(factor.inverse_diagonal, "invert")
    interrupt(lambda: factor.solve(np.eye(n)), "forward")
    assert_allclose(factor.inverse_diagonal(), 1 - 0.5 / n)

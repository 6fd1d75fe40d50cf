"""A signal's handler raises from inside each kind of long kernel, as Ctrl-C's does."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from tests.interrupts import interrupt, needs_timer

pytestmark = [pytest.mark.slow, needs_timer]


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
    interrupt(factor.inverse_diagonal, "_descend")
    interrupt(lambda: factor.solve(np.eye(n)), "forward")
    assert_allclose(factor.inverse_diagonal(), 1 - 0.5 / n)

"""Products in a large front go to BLAS in pieces, since threaded dsyrk crashes on a whole one."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose

import sparseggm as sg
from sparseggm import threads
from sparseggm.kernels.cholesky import dense
from sparseggm.kernels.support.blas import TRANSPOSED


def matrix(flat, rows, columns, lead):
    assert rows * columns == 0 or (columns - 1) * lead + rows <= len(flat)
    return as_strided(flat, (rows, columns), (8, 8 * lead))


@pytest.fixture
def calls(monkeypatch):
    """Run the routines as plain Python on NumPy, in tiny pieces, and list BLAS's sizes."""
    calls = []

    def dgemm(_, form, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc):
        right = matrix(B, n, k, ldb).T if form == TRANSPOSED else matrix(B, k, n, ldb)
        C = matrix(C, m, n, ldc)
        C[:] = beta * C + alpha * matrix(A, m, k, lda) @ right
        calls.append((m, n, k))

    def dsyrk(_, __, n, k, alpha, A, lda, beta, C, ldc):
        A, C = matrix(A, n, k, lda), matrix(C, n, n, ldc)
        C[:] = beta * C + alpha * np.tril(A @ A.T)
        calls.append((n, n, k))

    assert dense.MOST_COLUMNS <= threads.LARGEST_THREADED
    sizes = {"CACHED_ENTRIES": -1, "FEW_COLUMNS": 0, "MOST_COLUMNS": 5, "LEAST_DEPTH": 3}
    routines = {"dgemm": dgemm, "dsyrk": dsyrk, "at": lambda flat, offset: flat[offset:]}
    for name, value in (sizes | routines | {"MOST_PRODUCTS": 1}).items():
        monkeypatch.setattr(dense, name, value)
    return calls


@pytest.mark.parametrize(("m", "n"), [(19, 13), (17, 10)])
def test_a_gram_matrix_in_pieces(calls, m, n):
    rng = np.random.default_rng(0)
    A, C = rng.normal(size=(8, m + 2)).T, rng.normal(size=(n, m + 1)).T
    expected = C - np.tril(A[: m + 1] @ A[:n].T) * (np.arange(m + 1) < m)[:, None]
    rows = A.ravel("F"), m + 2
    dense._subtract_product(m, n, 8, *rows, *rows, dense.GRAM, C.ravel("F"), m + 1, True)
    assert_allclose(C, expected, atol=1e-13)
    assert np.max(calls, axis=0)[1:].tolist() == [5, 3]


@pytest.mark.parametrize("form", [dense.REPLACE, dense.UPDATE, dense.TRANSPOSE])
def test_a_product_in_pieces(calls, form):
    rng = np.random.default_rng(0)
    A, B, C = (rng.normal(size=shape).T for shape in [(8, 7), (12, 8), (12, 7)])
    expected = (form != dense.REPLACE) * C - A @ B
    right = (B.ravel("C"), 12) if form == dense.TRANSPOSE else (B.ravel("F"), 8)
    dense._subtract_product(7, 12, 8, A.ravel("F"), 7, *right, form, C.ravel("F"), 7, True)
    assert_allclose(C, expected, atol=1e-13)
    assert np.max(calls, axis=0).tolist() == [7, 5, 3]


@pytest.mark.parametrize("count", [1, 2], ids=["one thread", "threaded BLAS"])
def test_fronts_that_take_several_pieces(count, monkeypatch):
    monkeypatch.setattr("sparseggm.linalg.engine.sweeps.THREADED_WORK", 0)
    monkeypatch.setattr("sparseggm.linalg.engine.sweeps.TRUNK_SHARES", 0)
    monkeypatch.setattr(threads, "_cap", count)
    n = 2 * dense.TILED_COLUMNS + 37
    rng = np.random.default_rng(0)
    B = rng.normal(size=(2 * n, 2 * n))
    J = B + B.T + n * np.eye(2 * n)
    J[: n // 2, n // 2 : n] = J[n // 2 : n, : n // 2] = 0
    factor, inverse = sg.linalg.cholesky(J, ordering="natural"), np.linalg.inv(J)
    assert_allclose(factor.inverse_diagonal(), inverse.diagonal(), rtol=1e-12)
    assert_allclose(factor.solve(B[:, :70]), inverse @ B[:, :70], atol=1e-15)


@pytest.mark.slow
def test_a_front_wider_than_one_piece():
    kept, hidden = dense.MOST_COLUMNS + 150, 24
    B = np.random.default_rng(0).normal(size=(hidden, kept))
    model = sg.GraphicalModel(
        sp.block_array([[kept * (np.eye(hidden) + 1), B], [B.T, 9 * sp.eye_array(kept)]])
    )
    expected = 9 * np.eye(kept) - B.T @ np.linalg.solve(kept * (np.eye(hidden) + 1), B)
    assert_allclose(model.marginal(range(hidden, len(model))).J.toarray(), expected, atol=1e-12)

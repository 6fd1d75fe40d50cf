import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sparseggm.linalg import schur_complement
from sparseggm.linalg.matrix import checked
from sparseggm.linalg.schur import eliminate
from tests.linalg.matrices import GRAPHS, laplacian, on_graph


def dense_elimination(M, keep, h):
    rest = np.setdiff1d(np.arange(len(M)), keep)
    gain = np.linalg.solve(M[np.ix_(rest, rest)].T, M[np.ix_(keep, rest)].T).T
    return M[np.ix_(keep, keep)] - gain @ M[np.ix_(rest, keep)], h[keep] - gain @ h[rest]


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("share", [0, 0.03, 0.4, 0.8, 1])
def test_partial_elimination_matches_dense_algebra(name, share, many_parts):
    J, rng = on_graph(GRAPHS[name]()), np.random.default_rng(3)
    n = J.shape[0]
    keep, h = rng.permutation(n)[: int(share * n)].astype(np.int32), rng.standard_normal(n)
    complement, potential = eliminate(checked(J), keep, h)
    expected = dense_elimination(J.toarray(), keep, h)
    assert complement.is_symmetric()
    assert_allclose(complement.to_dense(), expected[0], rtol=1e-9, atol=1e-12)
    assert_allclose(potential, expected[1], rtol=1e-9, atol=1e-12)


def test_the_result_has_only_the_true_fill():
    complement = schur_complement(on_graph(nx.path_graph(2001)), range(0, 2001, 2))
    assert complement.nnz == 3 * 1001 - 2


@given(
    n=st.integers(1, 12), seed=st.integers(0, 2**31), symmetric=st.booleans(), sparse=st.booleans()
)
def test_determinants_multiply(n, seed, symmetric, sparse):
    rng = np.random.default_rng(seed)
    M = rng.standard_normal((n, n)) * (rng.random((n, n)) < 0.5)
    M = (M + M.T if symmetric else M) + np.diag(rng.choice([-6, 6], n))
    keep, rest = np.split(rng.permutation(n), [rng.integers(n + 1)])
    S = schur_complement(sp.coo_array(M) if sparse else M, keep)
    assert sp.issparse(S) == sparse
    S = S.toarray() if sparse else S
    assert_allclose(S, dense_elimination(M, keep, np.zeros(n))[0], atol=1e-9)
    assert_allclose(np.linalg.det(S) * np.linalg.det(M[np.ix_(rest, rest)]), np.linalg.det(M))


@pytest.mark.parametrize("form", [sp.csr_array, lambda M: M.toarray()])
def test_a_singular_block_is_refused(form):
    for seed in range(8):
        M = sp.block_diag([sp.eye_array(1), laplacian(nx.grid_2d_graph(5, 6), seed)])
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            schur_complement(form(M), [0])


def test_too_much_fill_is_refused():
    n = 500_000
    spokes = sp.coo_array((np.ones(n - 1), ([0] * (n - 1), range(1, n))), shape=(n, n))
    with pytest.raises(MemoryError, match="249,999,000,001 entries"):
        schur_complement(spokes + spokes.T + n * sp.eye_array(n), np.arange(1, n))


def test_bad_shapes():
    with pytest.raises(ValueError, match="square"):
        schur_complement(np.ones((2, 3)), [0])
    with pytest.raises(ValueError, match="row 2"):
        schur_complement(np.eye(2), [2])


def test_duplicates_of_a_narrow_type_do_not_overflow():
    M = sp.coo_array((np.int8([100, 100, 1]), ([0, 0, 1], [0, 0, 1])))
    assert schur_complement(M, [0]).toarray().tolist() == [[200]]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import LinAlgError, inv
from numpy.testing import assert_allclose
from scipy import sparse

from sparseggm.linalg import block_inverse, blocks, inversion_lemma, schur_complement

both = pytest.mark.parametrize("function", [block_inverse, inversion_lemma])
formats = st.sampled_from([np.array, sparse.csr_array, sparse.coo_matrix, sparse.lil_array])


def split(M, n):
    return M[:n, :n], M[:n, n:], M[n:, :n], M[n:, n:]


@given(st.integers(0, 6), st.integers(0, 6), st.booleans(), st.tuples(*[formats] * 4))
def test_both_agree_with_the_inverse_of_the_whole(n, k, diagonal, kinds):
    M = np.random.default_rng([n, k]).normal(size=(n + k, n + k)) + 6 * np.eye(n + k)
    if diagonal:
        for block in split(M, n)[::3]:
            block *= np.eye(len(block))
    parts = [kind(block) for kind, block in zip(kinds, split(M, n), strict=True)]
    with pytest.MonkeyPatch.context() as patch:  # so that the formulas themselves must be right
        patch.setattr(blocks, "ACCURATE", np.inf)
        patch.setattr(blocks, "LEAF", 2)
        whole, corner = block_inverse(*parts), inversion_lemma(*parts)
    assert type(whole) is type(corner) is np.ndarray
    assert_allclose(whole, inv(M), atol=1e-12)
    assert_allclose(corner, inv(M)[:n, :n], atol=1e-12)


def test_a_poor_block_does_not_spoil_a_good_whole():
    M = np.random.default_rng(0).normal(size=(4, 4))
    for block in split(M, 2)[::3]:
        block[:] = [[1, 1], [1, 1 + 1e-11]]
    assert_allclose(block_inverse(*split(M, 2)), inv(M), atol=1e-12)
    assert_allclose(inversion_lemma(1e-12, 1, 1, -1), [[1 / (1 + 1e-12)]], rtol=1e-14)


def test_a_large_block_with_singular_halves_is_inverted():
    M = np.kron([[0.0, 1.0], [1.0, 0.0]], np.eye(70) + 0.01)
    zeros = np.zeros((140, 1))
    assert_allclose(block_inverse(1, zeros.T, zeros, M)[1:, 1:], inv(M), atol=1e-12)
    assert_allclose(inversion_lemma(M, zeros, zeros.T, 1), inv(M), atol=1e-12)


def test_units_do_not_make_a_matrix_singular():
    M = np.random.default_rng(1).normal(size=(4, 4)) + 4 * np.eye(4)
    scale = np.outer(*[[1e-12, 1e12, 1e9, 1e-9]] * 2)
    assert_allclose(block_inverse(*split(M * scale, 2)) * scale, inv(M), atol=1e-10)
    assert_allclose((inversion_lemma(*split(M * scale, 2)) * scale[:2, :2]), inv(M)[:2, :2])


@both
@pytest.mark.parametrize("kind", [np.array, sparse.csc_array])
@pytest.mark.parametrize("H", [[[1, 2], [2, 4]], [[0.1, 0.3], [0.7, 2.1]], [[0, 0], [0, 0]]])
def test_a_singular_block_is_named(function, kind, H):
    with pytest.raises(LinAlgError, match=r"^H is singular"):
        function(np.eye(2), np.eye(2), np.eye(2), kind(H))


@both
@pytest.mark.parametrize("parts", [(1, 1, 1, 1), (1, 0.1, 0.1, 0.01), (0.3, 0.1, 2.1, 0.7)])
def test_a_singular_complement_is_named(function, parts):
    with pytest.raises(LinAlgError, match=r"E − F H⁻¹ G.* is singular"):
        function(*parts)


def test_only_the_lemma_needs_the_first_block():
    assert_allclose(block_inverse(0, 1, 1, 1), [[-1, 1], [1, 0]])
    with pytest.raises(LinAlgError, match=r"^E is singular"):
        inversion_lemma(0, 1, 1, 1)


@both
@pytest.mark.parametrize(
    ("F", "message"),
    [
        (np.ones((1, 2)), r"F has shape \(1, 2\), but must have shape \(2, 1\)"),
        (np.ones(2), "F must be a matrix"),
        ([[np.nan], [0]], "F must be finite"),
        (sparse.csr_array([[1j], [0]]), "F must be an array of real numbers"),
    ],
)
def test_bad_blocks_are_refused(function, F, message):
    with pytest.raises(ValueError, match=message):
        function(np.eye(2), F, np.ones((1, 2)), [[5]])


@both
def test_a_result_too_large_is_refused(function):
    n = 10**6
    with pytest.raises(MemoryError, match="dense inverse"):
        function(sparse.eye_array(n), np.ones((n, 1)), np.ones((1, n)), [[1]])


def test_eliminating_many_small_pieces_needs_no_dense_block(monkeypatch):
    rng, n = np.random.default_rng(0), 900
    M = sparse.diags_array(
        [rng.normal(size=n - 1), np.full(n, 5), rng.normal(size=n - 1)], offsets=[-1, 0, 1]
    )
    keep = rng.permutation(n)[: n // 2]
    expected = np.linalg.inv(np.linalg.inv(M.toarray())[np.ix_(keep, keep)])
    monkeypatch.setattr("sparseggm.memory.fits", lambda size: size < n * n)
    assert_allclose(schur_complement(M, keep).toarray(), expected, atol=1e-12)

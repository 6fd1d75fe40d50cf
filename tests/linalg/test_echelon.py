import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.gram_determinant import log_gram_determinant

seeds = st.integers(0, 2**32 - 1)


def random_rows(rng, count, n):
    """Return rows of any density, some of them zero and some combinations of the others."""
    rows = rng.normal(size=(count, n)) * (rng.random((count, n)) < rng.choice([0.03, 0.08, 0.6]))
    mixes = rng.normal(size=(3, count)) * (rng.random((3, count)) < 0.2)
    return rng.permutation(np.vstack([rows, mixes @ rows]))


@given(seeds)
def test_a_basis_spans_the_rows_and_is_the_identity_at_its_pivots(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, rng.integers(8, 40), 30)
    basis = Basis.spanning(sparse.csr_array(rows * 10.0 ** rng.integers(-9, 9, (len(rows), 1))))
    found = basis.rows.toarray()
    assert np.array_equal(found[:, basis.pivots], np.eye(np.linalg.matrix_rank(rows)))
    assert_allclose((basis.projector() @ (rows.T)), 0, atol=1e-9)
    volumes = [log_gram_determinant(basis.rows), basis.log_gram_determinant()]
    assert_allclose(volumes, np.linalg.slogdet(found @ found.T)[1], atol=1e-9)


@given(seeds)
def test_the_part_that_rows_do_not_see(seed):
    rng = np.random.default_rng(seed)
    basis = Basis.spanning(sparse.csr_array(random_rows(rng, rng.integers(10, 30), 40)))
    H = random_rows(rng, rng.integers(1, 20), 40)
    unseen = basis.orthogonal_to(sparse.csr_array(H))
    count = len(basis.pivots) - np.linalg.matrix_rank(H @ basis.rows.T, tol=1e-9)
    assert count == len(unseen.pivots)
    if count:
        assert_allclose(H @ unseen.rows.T, 0, atol=1e-9)
        assert_allclose((basis.projector() @ (unseen.rows.T.toarray())), 0, atol=1e-9)
        assert np.array_equal(unseen.rows[:, unseen.pivots].toarray(), np.eye(count))


def test_a_tall_design_leaves_the_confounded_and_the_unseen_directions():
    rng, groups = np.random.default_rng(0), 50
    ids, rare = rng.integers(1, groups, 5000), np.arange(5000) == 1234
    H = np.c_[np.eye(groups)[ids], np.ones(5000), rng.normal(size=5000), rare]
    everything = Basis.spanning(sparse.eye_array(groups + 3, format="csr"))
    left = everything.orthogonal_to(sparse.csr_array(H))
    assert len(left.pivots) == 2
    assert_allclose(H @ left.rows.T, 0, atol=1e-12)


def test_long_chains_of_overlapping_rows_stay_sparse():
    n = 20_000
    steps = sparse.eye_array(n - 1, n) - sparse.eye_array(n - 1, n, k=1)
    basis = Basis.spanning(sparse.vstack([steps, steps], "csr"))
    assert basis.rows.nnz == 2 * (n - 1)
    assert not (basis.projector() @ (steps.T @ np.arange(n - 1.0))).any()
    level = Basis.spanning(sparse.eye_array(n, format="csr")).orthogonal_to(steps.tocsr())
    assert np.array_equal(level.rows.toarray(), np.ones((1, n)))

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import sparseggm as sg
from tests import oracle
from tests.models.forms import lattice, path, seeds


@pytest.mark.parametrize("few", [0, 64], ids=["eliminated", "from covariances"])
@settings(max_examples=15)
@given(seeds)
def test_a_marginal_is_the_schur_complement_with_its_true_fill(few, seed):
    rng = np.random.default_rng(seed)
    J, keep = oracle.random_precision(10, rng, density=0.2), rng.permutation(10)[:5]
    marginal = sg.GraphicalModel(J).marginal(keep)
    expected = oracle.schur_complement(J, keep)
    assert isinstance(marginal, sg.GraphicalModel) and marginal.nodes == keep.tolist()
    with patch("sparseggm.laws.information.integration.FEW_NODES", few):
        assert_allclose(marginal.J.toarray(), expected, atol=1e-12)
    for i, j in zip(*np.triu_indices(5, 1), strict=True):
        joined = abs(expected[i, j]) > 1e-13
        assert marginal.graph.has_edge(keep[i], keep[j]) == joined
        assert marginal.is_separated(keep[i], keep[j], given=np.delete(keep, [i, j])) != joined


def test_a_few_nodes_need_no_second_factorisation(monkeypatch):
    model = sg.GraphicalModel(lattice(20, 0.1), np.ones(400))
    model.logdet()
    monkeypatch.setattr("sparseggm.linalg.schur.eliminate", None)
    monkeypatch.setattr("sparseggm.laws.information.marginal.Conditioning", None)
    keep = [0, 1, 20, 399]  # 1 and 20 shield the corner
    marginal, S = model.marginal(keep), oracle.schur_complement(model.J.toarray(), keep)
    expected = oracle.moments(model.J, model.h).marginal(keep)
    assert marginal.J[0, 3] == 0 and model.partial_correlation(0, 399, given=[1, 20]) == 0
    assert_allclose(marginal.h, S @ expected.mean)
    assert_allclose(marginal.logpdf(np.zeros(4)), expected.logpdf(0))
    correlation = model.partial_correlation(1, 399, given=[0, 20])
    assert_allclose(correlation, -S[1, 3] / np.sqrt(S[1, 1] * S[3, 3]))


def test_nodes_that_move_almost_as_one_keep_their_digits():
    J = oracle.path_laplacian(5) + np.diag([0, 0, 0, 0, 1e-7])
    assert_allclose(sg.GraphicalModel(J).marginal([0, 2]).J[0, 1], -0.5, rtol=1e-14)


def test_underflow_cuts_no_edge():
    ends = sg.GraphicalModel(path(2000, 1)).marginal([0, 1, 1998, 1999])
    assert ends.J[1, 2] == 0
    for model in (
        ends,
        ends.condition({0: 1}),
        ends.marginal([1998, 1]),
        ends.observe([1, 2, 3, 4], noise_variance=1),
    ):
        assert model.find_path(1, 1998) == [1, 1998]
    assert ends.condition({1: 0}).is_separated(0, 1999)


def test_half_of_a_long_chain():
    model = sg.GraphicalModel(path(20_001, 0.1))
    half = model.marginal(range(0, 20_001, 2))
    assert half.J.nnz == 3 * 10_001 - 2
    assert_allclose(sg.GraphicalModel(half.J).variance(), model.variance()[::2])


def test_queries_never_build_the_complement(monkeypatch):
    monkeypatch.setattr("sparseggm.linalg.schur.eliminate", None)
    model = sg.GraphicalModel(lattice(20, 0.1), np.ones(400))
    keep = np.flatnonzero(np.random.default_rng(0).random(400) < 0.4)
    marginal = model.marginal(keep).observe(np.ones(len(keep)), noise_variance=1)
    expected = oracle.moments(model.J, model.h).marginal(keep).observe(1.0, np.eye(len(keep)), 1)
    assert_allclose(marginal.variance(), expected.variance)
    assert_allclose(marginal.entropy(), expected.entropy())
    assert_allclose(marginal.logpdf(np.zeros(len(keep))), expected.logpdf(0))
    assert repr(marginal) == f"<GraphicalModel: the marginal of {len(keep)} of 400 nodes>"


def test_an_improper_marginal_follows_its_own_pseudo_determinant():
    J, keep, y = 2 * oracle.path_laplacian(6), [4, 0, 1], np.array([1.0, -2, 0.5])
    marginal = sg.GraphicalModel(J, null_space=np.ones(6)).marginal(keep)
    S = oracle.schur_complement(J, keep)
    assert_allclose(marginal.null_space.toarray(), np.ones((3, 1)))
    assert_allclose(marginal.logdet(), oracle.log_pseudo_determinant(S))
    assert_allclose(marginal.logpdf(y), oracle.improper_logpdf(y, S))
    evidence = oracle.improper_log_evidence(y, np.eye(3), 2, S)
    assert_allclose(marginal.log_evidence(y, noise_variance=2), evidence)
    assert_allclose(
        marginal.constrain([1, 1, 1]).variance(), np.linalg.pinv(S, rtol=1e-10).diagonal()
    )


def test_a_flat_direction_cannot_be_integrated_out():
    marginal = sg.GraphicalModel(np.diag([1, 0]), null_space=[0, 1], nodes=["a", "b"]).marginal("a")
    for query in (marginal.variance, marginal.logdet, lambda: marginal.J):
        with pytest.raises(sg.NotPositiveDefiniteError, match="'b'"):
            query()


def test_nodes_that_are_left_wholly_flat_keep_no_round_off():
    walk = sg.chain(7, order=2).with_parameters(mean=np.sqrt(np.arange(7)))
    ends = walk.marginal([1, 5])
    assert ends.J.nnz == 0 and not ends.h.any()
    assert sg.join({"ends": ends}).logpdf([3, 4]) == pytest.approx(0)

import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparseggm as sg


def laplacian(kept, periodic):
    """Compare every pair of cells."""
    cells = np.argwhere(kept)
    gaps = np.abs(cells[:, None] - cells)
    gaps = np.where(periodic, np.minimum(gaps, kept.shape - gaps), gaps)
    W = gaps.sum(axis=2) == 1
    return np.diag(W.sum(axis=1)) - W


def assert_spans_the_null_space(model):
    J = model.J.toarray()
    N = np.zeros((len(J), 0)) if model.null_space is None else model.null_space.toarray()
    assert_allclose(J @ N, 0, atol=1e-9)
    assert N.shape[1] == (len(J) - np.linalg.matrix_rank(J) if len(J) else 0)


@settings(max_examples=150)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(1, 3), st.data())
def test_grids_match_their_formula(shape, order, data):
    shape = (*shape[:2], *(min(size, 4) for size in shape[2:]))
    periodic = data.draw(st.lists(st.booleans(), min_size=len(shape), max_size=len(shape)))
    diagonal, share = data.draw(st.sampled_from([0, 0.3])), data.draw(st.sampled_from([1, 1, 0.6]))
    kept = np.random.default_rng(sum(shape)).random(shape) < share
    mask = kept if share < 1 else None
    model = sg.grid(
        shape, precision=1.7, diagonal=diagonal, order=order, mask=mask, periodic=periodic
    )
    K = laplacian(kept, periodic) + diagonal * np.eye(kept.sum())
    assert_allclose(model.J.toarray(), 1.7 * np.linalg.matrix_power(K, order), atol=1e-12)
    assert (model.J != model.J.T).nnz == 0 and model.J.data.all()
    assert model.J.copy().has_sorted_indices
    assert model.nodes == list(map(tuple, np.argwhere(kept).tolist()))
    assert_spans_the_null_space(model)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("diagonal", [0, 0.5])
def test_chains_match_their_formula(order, diagonal):
    for n in range(11):
        model = sg.chain(n, precision=3, diagonal=diagonal, order=order)
        D = np.diff(np.eye(n), order, axis=0)
        assert_allclose(model.J.toarray(), 3 * (D.T @ D + diagonal * np.eye(n)))
        assert model.nodes == range(n)
        assert_spans_the_null_space(model)


def test_a_torus_has_the_spectrum_of_its_waves():
    waves = [2 - 2 * np.cos(2 * np.pi * np.arange(n) / n) for n in (12, 7)]
    spectrum = (np.add.outer(*waves) + 0.1) ** 2
    model = sg.grid((12, 7), diagonal=0.1, order=2, periodic=True)
    assert_allclose(model.variance(), np.mean(1 / spectrum))


def test_the_pseudo_determinant_counts_spanning_trees():
    trees = nx.number_of_spanning_trees(nx.grid_2d_graph(4, 5))
    assert sg.grid((4, 5)).logdet() == pytest.approx(np.log(20 * trees))


def test_a_piece_without_data_is_named():
    model = sg.grid((1, 4), mask=[[1, 1, 0, 1]]).observe([1.0, 2.0, np.nan], noise_variance=1)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        model.mean()
    assert caught.value.node == (0, 3)


def test_empty_grids():
    assert len(sg.grid((0, 9)).mean()) == len(sg.grid((2, 2), mask=np.zeros((2, 2))).mean()) == 0


def test_a_stiff_prior_keeps_its_determinant_when_constrained_and_joined():
    n = 5000  # a path's Laplacian has pseudo-determinant n, and its cube has no usable factor
    prior = sg.grid(n, order=3, precision=0.3)
    joined = sg.join({"level": sg.iid(1, precision=0), "f": prior.constrain(np.ones(n))})
    for model in (prior, joined, pickle.loads(pickle.dumps(joined))):
        assert model.logdet() == pytest.approx((n - 1) * np.log(0.3) + 3 * np.log(n), rel=1e-10)
    walk = sg.chain(n, order=3)
    assert sg.join({"t": walk.constrain(np.ones(n))}).logdet() == walk.logdet()
    pinned = sg.grid(4, order=2).constrain([1, 0, 0, 0])  # which does change the determinant
    assert pinned.logdet() == pytest.approx(np.linalg.slogdet(pinned.J.toarray()[1:, 1:])[1])


def test_iid_nodes_may_be_flat():
    model = sg.iid(["a", "b", "c"], precision={"c": 0, "a": 2, "b": 0})
    assert model.J.toarray().tolist() == np.diag([2, 0, 0]).tolist()
    assert_spans_the_null_space(model)
    assert sg.iid(3).nodes == range(3) and sg.iid("intercept").nodes == ["intercept"]
    assert sg.iid(nx.path_graph("xy")).nodes == ["x", "y"]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: sg.grid(()), ValueError, "at least one axis"),
        (lambda: sg.grid((3, -1)), ValueError, "at least 0"),
        (lambda: sg.grid((3, 2.5)), TypeError, "must be an integer"),
        (lambda: sg.grid((10**6, 10**6)), ValueError, "must be under"),
        (lambda: sg.grid((3, 3), precision=0), ValueError, "precision must be positive"),
        (lambda: sg.grid((3, 3), precision=np.nan), ValueError, "precision must be finite"),
        (lambda: sg.grid((3, 3), precision=[1, 2]), TypeError, "one real number"),
        (lambda: sg.grid((3, 3), precision=1e308), ValueError, "overflows"),
        (lambda: sg.chain(9, precision=1e308), ValueError, "overflows"),
        (lambda: sg.grid((3, 3), diagonal=-1), ValueError, "diagonal must not be negative"),
        (lambda: sg.grid((3, 3), order=0), ValueError, "order must be at least 1"),
        (lambda: sg.grid((3, 3), mask=np.ones((3, 2), bool)), ValueError, "mask has shape"),
        (lambda: sg.grid((3, 3), mask=np.full((3, 3), 0.5)), ValueError, "must be boolean"),
        (lambda: sg.grid((3, 3), periodic=[True]), ValueError, "periodic must be"),
        (lambda: sg.chain(2.0), TypeError, "n must be an integer"),
        (lambda: sg.chain(10**12), ValueError, "must be under"),
        (lambda: sg.chain(5, order=1.5), TypeError, "order must be an integer"),
        (lambda: sg.iid(["a", "b"], precision=[1, -1]), ValueError, "node 'b' must not be neg"),
        (lambda: sg.iid(["a", "a"]), ValueError, "Duplicate"),
    ],
)
def test_bad_parameters(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_walks_determinant_is_that_of_its_differences(order):
    for n in (order + 1, 12):
        D = np.diff(np.eye(n), order, axis=0)
        expected = np.linalg.slogdet(2.5 * D @ D.T)[1]
        assert sg.chain(n, precision=2.5, order=order).logdet() == pytest.approx(expected)


def test_a_long_second_order_walk_has_the_evidence_of_its_kalman_filter():
    y = np.random.default_rng(0).standard_normal(50_000).cumsum()
    evidence = sg.chain(len(y), order=2).log_evidence(y, noise_variance=1.0)
    walk = sg.StateSpaceModel(
        transition=[[2, -1], [1, 0]],
        transition_cov=[[1, 0], [0, 0]],
        observation=[[1, 0]],
        observation_cov=[[1]],
        initial="diffuse",
    )
    # The filter gives its first state density 1; the chain gives that to orthonormal lines.
    volume = np.log(len(y) ** 2 * (len(y) ** 2 - 1) / 12) / 2
    assert evidence - volume == pytest.approx(walk.log_likelihood(y), abs=1e-4)

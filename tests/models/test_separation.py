"""Separation through the public calls, against the numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import sparseggm as sg
from tests import oracle

seeds = st.integers(0, 2**32).map(np.random.default_rng)
CHAIN = sg.GraphicalModel(oracle.path_laplacian(4) + np.eye(4), nodes=list("abcd"))


def derived(rng):
    """A model after random steps of each kind, and its moments."""
    J = oracle.random_precision(12, rng, density=0.17)
    model, moments = sg.GraphicalModel(J), oracle.moments(J)
    for step in rng.integers(0, 4, 3):
        some = rng.permutation(len(model))
        if step == 0:
            model, moments = model.marginal(model.nodes.at(some[2:])), moments.marginal(some[2:])
        elif step == 1:
            model, moments = (
                model.condition({model.nodes[some[0]]: 1}),
                moments.condition(some[:1], 1),
            )
        elif step == 2:
            H = np.where(some < 3, rng.uniform(0.5, 1, len(some)), 0)[None]
            model, moments = model.observe([1], H, noise_variance=1), moments.observe(1, H, 1)
    return model, moments


@given(seeds)
def test_separation_is_independence_for_generic_values(rng):
    model, moments = derived(rng)
    for _ in range(10):
        chosen = rng.permutation(len(model))[: rng.integers(2, 6)]
        a, b, *known = model.nodes.at(chosen)
        pair = moments.marginal(chosen).condition(range(2, len(chosen)), 0.0)
        independent = abs(pair.covariance[0, 1]) < 1e-13
        assert model.is_separated(a, b, given=known) == independent
        assert (model.find_path(a, b, given=known) is None) == independent
        pieces = model.components(given=known)
        assert (pieces[chosen[0]] != pieces[chosen[1]]) == independent
    edges = abs(np.linalg.inv(moments.covariance)[0]) > 1e-13
    assert model.markov_blanket(model.nodes[0]) == set(model.nodes.at(np.flatnonzero(edges)[1:]))


def test_every_way_to_name_nodes():
    masks = (np.array([False, True, False, False]), [False, True, False, False])
    for known in ("b", ["b"], {"b"}, frozenset("b"), iter("b"), np.array(["b"]), *masks):
        assert CHAIN.is_separated("a", {"c", "d"}, given=known) is True
    assert CHAIN.is_separated((), "a") and CHAIN.is_separated("a", "c", given=()) is False
    numbered = sg.GraphicalModel(CHAIN.J)
    for known in (1, np.int64(1), range(1, 2), *masks):
        assert numbered.is_separated(0, 2, given=known)


def test_a_wall_across_a_grid():
    model = sg.grid((30, 40))  # improper: structural queries need no factor
    wall = [(i, 20) for i in range(30)]
    assert model.is_separated((0, 0), (29, 39), given=wall)
    path = model.find_path((0, 0), (0, 39), given=wall[:-1])
    assert wall[-1] in path and len(path) == 2 * 29 + 40
    assert model.find_separator((0, 0), (15, 15)) == {(0, 1), (1, 0)}
    assert len(model.find_separator(wall, [(i, 5) for i in range(30)])) == 30
    assert np.bincount(model.components(given=wall) + 1).tolist() == [30, 600, 570]


def test_a_stored_zero_is_no_edge():
    entries = [2.0, 2, 2, -1, -1, 0, 0], ([0, 1, 2, 0, 1, 1, 2], [0, 1, 2, 1, 0, 2, 1])
    assert sg.GraphicalModel(sparse.csr_array(entries)).is_separated(2, [0, 1])


def test_underflow_cuts_no_edge_of_a_marginal():
    ends = sg.chain(2000, diagonal=1).marginal([0, 1999])
    assert ends.find_path(0, 1999) == [0, 1999] and ends.find_separator(0, 1999) is None


def test_a_dense_observation_joins_its_nodes():
    n = 100_000
    model = sg.GraphicalModel(sparse.eye_array(n))
    model = model.observe([1.0], [np.arange(n) > 0], noise_variance=1)
    assert model.find_path(1, n - 1) == [1, n - 1] and model.is_separated(0, 1)
    assert len(model.markov_blanket(1)) == n - 2


@pytest.mark.parametrize(
    "model", [CHAIN, sg.GaussianDAG(np.eye(4, k=1), noise_variance=1, nodes=list("abcd"))]
)
def test_bad_sets_are_refused(model):
    with pytest.raises(ValueError, match="'c' is in both a and b"):
        model.find_separator(["a", "c"], "c")
    with pytest.raises(ValueError, match="'a' is in both a and given"):
        model.is_separated("a", "c", given=["b", "a"])
    with pytest.raises(ValueError, match="'c' is in both b and given"):
        model.find_path("a", "c", given="c")
    with pytest.raises(sg.UnknownNodeError, match="'e' is not a node"):
        model.is_separated("a", "c", given={"b", "e"})
    with pytest.raises(sg.UnknownNodeError, match="'e' is not a node"):
        model.markov_blanket("e")

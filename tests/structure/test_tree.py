from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sparseggm.structure.orderings import dissection
from sparseggm.structure.tree import EliminationTree, elimination_tree
from tests.structure.graphs import assert_is_tree_of, filled, pattern_of, patterns


@given(patterns(), st.integers(0, 99))
def test_tree_and_counts_match_dense_elimination(pattern, seed):
    order = np.random.default_rng(seed).permutation(pattern.n)
    tree = elimination_tree(pattern, order)
    assert_is_tree_of(pattern, tree)
    counts_as_given = filled(pattern, order).sum(axis=0)
    assert np.array_equal(tree.counts[np.argsort(tree.order)], counts_as_given[np.argsort(order)])


def dissected(pattern, share):
    with patch.object(dissection, "SHARE", share):
        order, parts = dissection.dissect(pattern)[:2] if pattern.n else (np.arange(0), [])
    return order, elimination_tree(pattern, order, parts=parts)


@given(patterns(), st.integers(1, 30))
def test_a_tree_found_by_parts_is_that_of_the_whole(pattern, share):
    order, tree = dissected(pattern, share)
    assert_is_tree_of(pattern, tree)
    counts_as_given = filled(pattern, order).sum(axis=0)
    assert np.array_equal(tree.counts[np.argsort(tree.order)], counts_as_given[np.argsort(order)])


@given(patterns(), st.sampled_from([10, 1000]))
def test_subtrees_are_ranges_with_the_heaviest_child_first(pattern, share):
    parent = dissected(pattern, share)[1].parent
    size = np.ones(pattern.n, int)
    for k in range(pattern.n):
        children = np.flatnonzero(parent == k)
        size[k] += size[children].sum()
        assert np.array_equal(children, k - size[k] + np.cumsum(size[children]))
        assert (size[children] <= size[children[:1]]).all()


def test_totals():
    tree = elimination_tree(pattern_of(np.ones((4, 4))), np.arange(4))
    assert (tree.nnz, tree.flops, tree.width) == (10, 30, 3)
    tree = elimination_tree(pattern_of(np.ones((0, 0))), np.arange(0))
    assert (tree.nnz, tree.flops, tree.width) == (0, 0, 0)


def test_totals_do_not_overflow():
    counts = np.full(8, 2**30, np.int32)
    tree = EliminationTree(counts, counts, counts)
    assert (tree.nnz, tree.flops) == (2**33, 2**63)

"""Patterns to order, and elimination done the slow way."""

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

from sparseggm.structure.pattern import Pattern


def pattern_of(matrix):
    matrix = abs(sp.csr_array(matrix, dtype=float))
    matrix = matrix + matrix.T
    matrix.sum_duplicates()
    return Pattern(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32))


@st.composite
def patterns(draw, largest=60):
    n = draw(st.integers(0, largest))
    degree = draw(st.sampled_from([0.0, 0.5, 1.0, 2.0, 5.0, 30.0]))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    return pattern_of(n * rng.random((n, n)) + np.diag(rng.choice([-n, n], n)) < degree)


def filled(pattern, order):
    """The dense pattern of L, by joining the later neighbours of each node in turn."""
    n = pattern.n
    graph = np.eye(n, dtype=bool)
    graph[np.repeat(np.arange(n), np.diff(pattern.indptr)), pattern.indices] = True
    graph = graph[np.ix_(order, order)]
    for k in range(n):
        later = k + np.flatnonzero(graph[k, k:])
        graph[np.ix_(later, later)] = True
    return np.tril(graph)


def assert_is_tree_of(pattern, tree):
    assert all(array.dtype == np.int32 for array in tree[:3])
    assert sorted(tree.order) == list(range(pattern.n))
    L = filled(pattern, tree.order)
    assert tree.counts.tolist() == L.sum(axis=0).tolist()
    assert tree.parent.tolist() == [[*np.flatnonzero(column), -1][1] for column in L.T]

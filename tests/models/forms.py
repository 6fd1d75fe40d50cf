"""Random models in information form, each beside its dense description."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from tests import oracle

seeds = st.integers(0, 2**32 - 1)
P3 = oracle.path_laplacian(3)
C = np.array([[2.0, -1, 0], [-1, 3, -1], [0, -1, 4]])


class Case(NamedTuple):
    model: object
    expected: oracle.Moments


def proper(rng, n=9):
    J, h = oracle.random_precision(n, rng), rng.normal(size=n)
    return Case(sg.GraphicalModel(J, h), oracle.moments(J, h))


def dense_rows(rng, n=40):
    """A posterior whose rows are long enough to go through the inversion lemma."""
    model, expected = proper(rng, n)
    H, y = rng.normal(size=(3, n)), rng.normal(size=3)
    return Case(model.observe(y, H, noise_variance=0.3), expected.observe(y, H, 0.3))


def constrained(rng, n=9):
    J, h = oracle.path_laplacian(n), rng.normal(size=n)
    A = np.vstack([np.ones(n), rng.normal(size=n) * (np.arange(n) % 2), np.eye(n)[rng.integers(n)]])
    A = A[: rng.integers(1, 4)]
    b = rng.normal(size=len(A))
    model = sg.GraphicalModel(J, h, null_space=np.ones(n) if rng.integers(2) else None)
    return Case(model.constrain(A, b), oracle.moments(J, h, A, b))


def marginal_of(build, n):
    def marginal(rng):
        model, expected = build(rng, n)
        keep = rng.permutation(n)[: n - 2]
        return Case(model.marginal(keep), expected.marginal(keep))

    marginal.__name__ = f"marginal_of_{build.__name__}"
    return marginal


BUILDERS = [proper, dense_rows, constrained]
BUILDERS += [marginal_of(proper, 11), marginal_of(dense_rows, 40), marginal_of(constrained, 11)]


def assert_matches(model, expected, atol=1e-9):
    assert_allclose(model.mean(), expected.mean, atol=atol)
    assert_allclose(model.variance(), expected.variance, atol=atol)
    assert_allclose(model.covariance(model.nodes), expected.covariance, atol=atol)


def path(n, diagonal=0.0):
    """Return the sparse Laplacian of a path, plus a multiple of the identity."""
    D = sparse.eye_array(n - 1, n) - sparse.eye_array(n - 1, n, k=1)
    return sparse.csr_array(D.T @ D + diagonal * sparse.eye_array(n))


def lattice(side, diagonal=0.0):
    return sparse.csr_array(sparse.kronsum(path(side), path(side, diagonal)))

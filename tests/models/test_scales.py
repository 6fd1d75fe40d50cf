"""Models whose parts differ by many orders of magnitude, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import sparseggm as sg

N = 7
rational = np.vectorize(Fraction, otypes=[object])


def exact_inverse(M):
    X = rational(np.hstack([M, np.eye(len(M))]))
    for k in range(len(M)):
        row = k + np.flatnonzero(X[k:, k])[0]
        X[[k, row]] = X[[row, k]]
        X[k] /= X[k, k]
        others = np.setdiff1d(np.flatnonzero(X[:, k]), k)
        X[others] -= np.outer(X[others, k], X[k])
    return X[:, len(M) :]


def extreme_model(kind, seed):
    """Return J, h, its null space, and rows that make it proper. All scales are powers of two."""
    rng = np.random.default_rng(seed)
    while True:
        alone = rng.random(N) < 0.4
        W = np.triu(rng.integers(0, 2, (N, N)), 1) * np.outer(~alone, ~alone)
        W = W + W.T
        vague = alone * 2.0 ** -rng.choice([10, 20, 30, 40], N) * (rng.random(N) < 0.8)
        J = np.diag(W.sum(axis=1) + (vague if kind == "flat, vague and precise" else alone)) - W
        count, piece = connected_components(W)
        flat = np.eye(count)[piece]
        flat = flat[:, ~(J @ flat).any(axis=0)]
        H = rng.normal(size=(rng.integers(2, 5), N))
        H *= rng.random(H.shape) < 0.6
        rank = np.linalg.matrix_rank
        if flat.size and rank(H) == len(H) and rank(H @ flat) == flat.shape[1]:
            break
    h, noise = J @ rng.integers(-3, 4, N), rng.choice([0, 0, 1, 2.0**-30], len(H))
    units = 2.0 ** rng.integers(-30, 31, N) if kind != "flat, vague and precise" else np.ones(N)
    if kind == "units":
        H /= units
    J, h, flat = J / np.outer(units, units), h / units, flat * units[:, None]
    return J, h, flat, H, rng.normal(size=len(H)), noise


KINDS = pytest.mark.parametrize("kind", ["flat, vague and precise", "units", "diagonal"])


def exact_moments(J, h, H, y, noise):
    inverse = exact_inverse(np.block([[J, H.T], [H, -np.diag(noise)]]))[:N]
    return (inverse @ rational(np.append(h, y))).astype(float), inverse[:, :N].astype(float)


def assert_exact(mean, variance, expected_mean, covariance):
    std = np.sqrt(covariance.diagonal())
    assert_allclose(variance, std**2, rtol=1e-8)
    assert (abs(mean - expected_mean) <= 1e-8 * (abs(expected_mean) + std)).all()


@KINDS
def test_moments_marginals_and_samples(kind):
    for seed in range(25):
        J, h, flat, H, y, noise = extreme_model(kind, seed)
        model = sg.GraphicalModel(J, h, null_space=flat).observe(y, H, noise_variance=noise)
        mean, covariance = exact_moments(J, h, H, y, noise)
        assert_exact(model.mean(), model.variance(), mean, covariance)
        assert np.isfinite(model.logpdf(model.sample(3, rng=0))).all()
        node = int(covariance.diagonal().argmax())
        assert_allclose(model.marginal([node]).J[0, 0], 1 / covariance[node, node], rtol=1e-8)


@KINDS
def test_many_copies_side_by_side(kind):
    for seed in range(4):
        J, h, flat, A, b, _ = extreme_model(kind, seed)
        many = [sparse.kron(sparse.eye_array(100), M) for M in (J, flat, A)]
        model = sg.GraphicalModel(many[0], np.tile(h, 100), null_space=many[1])
        model = model.constrain(many[2], np.tile(b, 100))
        expected = exact_moments(J, h, A, b, np.zeros(len(b)))
        assert_exact(model.mean()[-N:], model.variance()[-N:], *expected)


@KINDS
def test_lapack_is_trusted_only_where_it_keeps_the_digits(kind, monkeypatch):
    monkeypatch.setattr("sparseggm.linalg.equations.pivoting.MANY", 2)
    test_moments_marginals_and_samples(kind)


def test_many_components_whose_flat_and_vague_nodes_share_rows():
    J = np.diag([0, 0, 0, 2.0**-40, 0, 2.0**-10, 2.0**-30, 2.0**-40])
    J[:3, :3] = 3 * np.eye(3) - 1
    N = np.array([[1, 1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0, 0, 0]]).T
    A = np.array(
        [
            [2.1, 0, 0, 0, 1.5, 0, 0, 0],
            [0.6, 0.5, -1.3, 2, -0.7, 0.5, 0, -0.4],
            [0.6, -1.5, 0, -0.5, -1.6, 0, -1.1, 1],
        ]
    )
    expected = exact_inverse(np.block([[J, A.T], [A, np.zeros((3, 3))]])).diagonal()[:8]
    J, N, A = (sparse.block_diag([M] * 30) for M in (J, N, A))
    model = sg.GraphicalModel(J, null_space=N).constrain(A)
    assert_allclose(model.variance(), np.tile(expected.astype(float), 30), rtol=1e-8)

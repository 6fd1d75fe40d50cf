"""Intrinsic priors, an optimiser's evidence loop, and least squares."""

import numpy as np
import pytest
from scipy import sparse

import sparseggm as sg
from bench.peers import cholmod, fastest, without_openmp


def test_intrinsic_variances(race):
    shape = (1000, 1000)
    laplacian = sg.grid(shape).J
    adjacency = sparse.diags_array(laplacian.diagonal()) - laplacian
    results = race(
        "all variances of an ICAR, grid 1000²",
        ours=lambda: sg.icar(adjacency).variance(),
        peers={"our proper grid": lambda: sg.grid(shape, diagonal=0.01).variance()},
    )
    path = 2 - 2 * np.cos(np.pi * np.arange(1000) / 1000)
    eigenvalues = np.add.outer(path, path).ravel()
    assert results["ours"].sum() == pytest.approx((1 / eigenvalues[1:]).sum(), rel=1e-9)


@pytest.mark.parametrize("diagonal", [0.0, 0.01], ids=["improper", "proper"])
def test_evidence_loop(race, diagonal):
    shape, rng = (500, 500), np.random.default_rng(0)
    image = np.where(rng.random(shape) < 0.3, rng.normal(size=shape), np.nan)
    first, second = (1.0, 0.5), (2.0, 0.3)  # the precision and the noise variance

    def ours(precision, noise):
        prior = sg.grid(shape, precision=precision, diagonal=diagonal)
        return prior.log_evidence(image, noise_variance=noise)

    laplacian = sparse.csc_matrix(sg.grid(shape).J, copy=True)
    n, seen = image.size, ~np.isnan(image.ravel())
    y = np.nan_to_num(image.ravel())
    own = np.flatnonzero(laplacian.indices == np.repeat(np.arange(n), np.diff(laplacian.indptr)))

    def by_hand(ordering):
        factor = cholmod.analyze(laplacian, mode="supernodal", ordering_method=ordering)

        @without_openmp()
        def evidence(precision, noise):
            J = precision * laplacian
            J.data[own] += precision * diagonal
            K = J.copy()
            K.data[0] += diagonal == 0  # a pin, which divides the pseudo-determinant by n
            factor.cholesky_inplace(K)
            logdet = factor.logdet() + (diagonal == 0) * np.log(2 * np.pi * n)
            K.data[:] = J.data
            K.data[own] += seen / noise
            factor.cholesky_inplace(K)
            x = factor.solve_A(y / noise)
            misfit = np.square(y - x)[seen].sum() / noise + seen.sum() * np.log(2 * np.pi * noise)
            return (logdet - factor.logdet() - x @ (J @ x) - misfit) / 2

        evidence(*first)
        return lambda: evidence(*second)

    results = race(
        f"one more evidence, {'proper' if diagonal else 'improper'} grid 500²",
        ours=(lambda: ours(*first), lambda _: ours(*second)),
        peers={"CHOLMOD": cholmod and fastest(by_hand, ["amd", "metis"])},
    )
    assert list(results.values()) == pytest.approx([results["ours"]] * len(results), rel=1e-10)


def test_least_squares_from_a_flat_prior(race):
    poses = 100_000
    first, second = np.r_[0 : poses - 1, 0 : poses - 40], np.r_[1:poses, 40:poses]
    blocks = np.random.default_rng(0).normal(size=(2 * len(first), 6, 6))
    starts = 2 * np.arange(len(first) + 1)
    links = sparse.bsr_array((blocks, np.c_[first, second].ravel(), starts))
    H = sparse.vstack([sparse.eye_array(6, 6 * poses), links], "csr")
    y = np.cos(np.arange(H.shape[0]))
    results = race(
        f"least squares from a flat prior, {poses:,} poses of 6 unknowns",
        ours=lambda: sg.iid(6 * poses, precision=0).observe(y, H, noise_variance=1).mean(),
        peers={"HᵀH by hand": lambda: sg.GraphicalModel(H.T @ H, H.T @ y).mean()},
    )
    np.testing.assert_allclose(*results.values(), atol=1e-8)

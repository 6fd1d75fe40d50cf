"""Marginals, covariances, samples and predictions on a large grid, beside CHOLMOD."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from bench.inputs import grid_matrix
from bench.peers import cholmod, fastest, without_openmp

SIDE = 1000


@pytest.fixture(scope="module")
def J():
    return sparse.csc_matrix(grid_matrix((SIDE, SIDE)))


@pytest.fixture(scope="module")
def model(J):
    return factorised(J)


@pytest.fixture(scope="module")
def factor(J):
    """CHOLMOD's factor under the ordering with the least fill, since its cost is not timed."""
    return cholmod and cholmod.cholesky(J, mode="supernodal", ordering_method="metis")


def factorised(J):
    model = sg.GraphicalModel(J)
    model.logdet()
    return model


def with_cholmod(function):
    """Return the peers: this function on its best number of threads, if CHOLMOD is installed."""
    return {"CHOLMOD": cholmod and fastest(lambda _: function, [None])}


def assert_agree(results, **tolerance):
    for result in results.values():
        assert_allclose(result, results["ours"], **tolerance)


def test_schur_complement(race, J):
    keep = np.arange(SIDE) + SIDE * (SIDE // 2)

    def ours():
        return sg.GraphicalModel(J).marginal(keep).J.toarray()

    @without_openmp()
    def kept_nodes_last():
        rest = np.delete(np.arange(SIDE**2), keep)
        inner = cholmod.analyze(J[rest][:, rest], mode="simplicial", ordering_method="amd").P()
        order = np.append(rest[inner], keep)
        L = cholmod.cholesky(J[order][:, order], mode="supernodal", ordering_method="natural").L()
        corner = L[:, -SIDE:][-SIDE:].toarray()
        return corner @ corner.T

    peers = with_cholmod(kept_nodes_last)
    results = race("Schur complement onto a row, grid 1000²", ours=ours, peers=peers)
    assert_agree(results, atol=1e-9)


def test_covariance_block(race, model, factor):
    nodes = np.random.default_rng(0).choice(SIDE**2, 100, replace=False)

    def half_solves():
        E = np.zeros((SIDE**2, 100), order="F")
        E[np.argsort(factor.P())[nodes], np.arange(100)] = 1
        W = factor.solve_L(E, use_LDLt_decomposition=False)
        return W.T @ W

    results = race(
        "100 × 100 covariance block, grid 1000²",
        ours=lambda: model.covariance(nodes),
        peers=with_cholmod(half_solves),
    )
    assert_agree(results, atol=1e-9)


def test_samples(race, J, model, factor):
    def back_solves():
        noise = np.random.default_rng(0).standard_normal((100, SIDE**2)).T
        return factor.apply_Pt(factor.solve_Lt(noise, use_LDLt_decomposition=False)).T

    results = race(
        "100 samples, grid 1000²",
        ours=lambda: model.sample(100, rng=0)[0].copy(),
        peers=with_cholmod(lambda: back_solves()[0].copy()),
    )
    for x in results.values():
        assert x @ (J @ x) == pytest.approx(SIDE**2, rel=0.01)  # χ² with n degrees of freedom


def test_many_right_hand_sides(race, J, factor):
    B, ours = np.random.default_rng(0).standard_normal((SIDE**2, 100)), sg.linalg.cholesky(J)
    by_columns = np.asfortranarray(B)  # each contender gets the layout that it likes
    results = race(
        "solve for 100 right-hand sides, grid 1000²",
        ours=lambda: ours.solve(B)[::1000].copy(),
        peers=with_cholmod(lambda: factor.solve_A(by_columns)[::1000].copy()),
    )
    assert_agree(results, atol=1e-8)


@pytest.mark.parametrize("state", ["new", "factorised"])
def test_predictions(race, J, state):
    points = np.random.default_rng(0).uniform(0, SIDE - 1, (250_000, 2))
    A = sg.interpolation(sg.grid((SIDE, SIDE)), points)
    build = partial(sg.GraphicalModel if state == "new" else factorised, J)
    results = race(
        f"predict 250,000 bilinear rows, {state} grid 1000²",
        ours=(build, lambda model: model.predict(A)[1]),
        peers={"our variance()": (build, lambda model: model.variance())},
    )
    # Averaging never raises a standard deviation.
    assert (results["ours"] ** 0.5 <= A @ results["our variance()"] ** 0.5 + 1e-12).all()
    row = A[[0]].toarray()[0]
    assert results["ours"][0] == pytest.approx(row @ sg.linalg.cholesky(J).solve(row))

"""Each datum given the others, against refitting without it."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import sparseggm as sg
from tests.models.forms import BUILDERS
from tests.models.test_blocks import factorisations as factorisations


def refitted(prior, y, H, noise):
    """Return the means and variances from dense moments, with a row left out at a time."""
    moments = []
    for i in range(len(y)):
        rest = np.arange(len(y)) != i
        mean, covariance = prior.observe(y[rest], H[rest], noise[rest]).transform(H[[i]])
        moments.append((mean[0], covariance[0, 0] + noise[i]))
    return np.transpose(moments)


def exactly(J, y, H, noise):
    """The same in rational arithmetic, from the inverse of [[R, H], [Hᵀ, −J]]."""
    M = np.block([[np.diag(np.broadcast_to(noise, len(y))), H], [H.T, -J]])
    M = np.vectorize(Fraction, "O")(np.hstack([M, np.eye(len(M), len(y))]))
    for k in range(len(M)):
        pivot = k + np.flatnonzero(M[k:, k])[0]
        M[[k, pivot]] = M[[pivot, k]]
        M[k] /= M[k, k]
        for i in np.flatnonzero(M[:, k]):
            M[i] -= M[i, k] * M[k] * (i != k)
    P, y = M[: len(y), len(M) :], np.vectorize(Fraction, "O")(y)
    pairs = zip(y, P @ y, P.diagonal(), strict=True)
    moments = [(each - pull / p, 1 / p) if p else (np.nan, np.inf) for each, pull, p in pairs]
    return np.array(moments, float).T


def assert_agrees(result, mean, variance, tolerance=1e-6):
    assert_allclose(result.variance, variance, rtol=tolerance)
    assert_array_equal(np.isnan(result.mean), np.isnan(mean))
    assert np.nanmax(np.abs(result.mean - mean) / np.sqrt(variance), initial=0) < tolerance


@pytest.mark.parametrize("noises", [[0.3, 2], [0, 1], [1e-12, 1e-5, 1]])
@pytest.mark.parametrize("by_node", [False, True])
@pytest.mark.parametrize("build", BUILDERS)
def test_every_information_form(build, by_node, noises):
    prior, expected = build(rng := np.random.default_rng(1))
    nodes = np.flatnonzero(expected.variance > 1e-6)[:4]
    H = np.eye(len(prior))[nodes] if by_node else rng.normal(size=(4, len(prior)))
    y, noise = rng.normal(size=4), np.resize(noises, 4)
    rows = {"nodes": [prior.nodes[k] for k in nodes]} if by_node else {"H": H}
    result = prior.leave_one_out(y, **rows, noise_variance=noise)
    mean, variance = refitted(expected, y, H, noise)
    assert_agrees(result, mean, variance, 1e-8)
    assert_allclose(result.log_density, stats.norm.logpdf(y, mean, np.sqrt(variance)), rtol=1e-7)


@pytest.mark.parametrize("level", [0, 5e6])
@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-7, 1e-9, 1e-11, 1e-16, 1e-22, 0])
@pytest.mark.parametrize("between", [False, True])
def test_leverages_near_one(between, noise, level):
    prior, H = sg.chain(14, order=2), np.eye(14)[[0, 2, 3, 7, 8, 12]]
    H = 0.75 * H + 0.25 * np.roll(H, 1, axis=1) if between else H
    y = level + np.random.default_rng(0).normal(size=6)
    rows = {"H": H} if between else {"nodes": H.argmax(axis=1)}
    result = prior.leave_one_out(y, **rows, noise_variance=noise)
    assert_agrees(result, *exactly(prior.J.toarray(), y, H, noise))


@pytest.mark.parametrize("noise", [1, 1e-20, 0, 1e12])
@pytest.mark.parametrize("precision", [0, 1e-14, 1e-7])
def test_a_level_that_is_seen_once(precision, noise):
    prior = sg.join({"x": sg.iid(1, precision=0), "g": sg.iid(3, precision=precision)})
    prior = sg.join({"all": prior, "e": sg.iid(6)})
    H = np.c_[[0.3, 1.7, 0.9, 2.2, 0.1, 1.1], np.eye(3)[[0, 0, 1, 2, 2, 2]], np.eye(6)]
    y = np.random.default_rng(0).normal(size=6)
    result = prior.leave_one_out(y, H, noise_variance=noise)
    assert_agrees(result, *exactly(prior.J.toarray(), y, H, noise))
    assert list(np.isneginf(result.log_density)) == [False, False, not precision, *[False] * 3]


@pytest.mark.parametrize(("n", "order"), [(5, 1), (100_000, 1), (5, 2), (3000, 2)])
def test_data_that_only_just_fix_a_walk(n, order):
    nodes = [1, n - 2][:order]
    result = sg.chain(n, order=order).leave_one_out([3.0, 4][:order], nodes=nodes, noise_variance=1)
    assert np.isnan(result.mean).all() and np.isinf(result.variance).all()


def test_a_baseline_that_is_seen_once():
    """Only a combination of the flat effects is left free without the first row."""
    X, y = np.array([[1, 0], [1, 1], [1, 1]]), [5.0, 1, 2]
    result = sg.iid(2, precision=0).leave_one_out(y, X, noise_variance=1)
    assert_allclose(result[:2], [[np.nan, 2, 1], [np.inf, 2, 2]])


def test_the_bridges_of_a_long_network():
    n = 2000
    first, second = np.r_[0 : n - 1, 100], np.r_[1:n, 600]
    H = sparse.eye_array(n, format="csr")
    H, y = sparse.vstack([H[[0]], H[second] - H[first]]), np.cos(np.arange(n + 1))
    result = sg.iid(n, precision=0).leave_one_out(y, H, noise_variance=1)
    in_loop = np.isin(np.arange(n + 1), np.r_[101:601, n])
    assert_allclose(result.variance, np.where(in_loop, 501, np.inf))
    assert_allclose(result.mean[-1], y[101:601].sum())


def test_it_factorises_once(factorisations):
    prior, rng = sg.grid((30, 30)), np.random.default_rng(0)
    H = sg.interpolation(prior, rng.uniform(0, 29, (300, 2)))
    prior.leave_one_out(rng.normal(size=300), H, noise_variance=np.tile([1, 1e-4], 150))
    assert factorisations == [900]


@pytest.mark.parametrize("noise", [1e-7, 1e-9, 0])
@pytest.mark.parametrize("by_node", [False, True])
def test_many_precise_data_take_no_solve_each(by_node, noise, monkeypatch):
    prior, rng = sg.matern((40, 40), range=15), np.random.default_rng(0)
    cells = 2 * np.column_stack(np.divmod(rng.permutation(400)[:200], 20))
    H = sg.interpolation(prior, cells + (0 if by_node else rng.random((200, 2))))
    y = H @ prior.sample(rng=rng)
    V = H @ np.linalg.solve(prior.J.toarray(), H.T.toarray()) + noise * np.eye(200)
    monkeypatch.delattr("sparseggm.laws.leave_one_out._Fit.without")
    rows = {"nodes": cells} if by_node else {"H": H}
    result, P = prior.leave_one_out(y, **rows, noise_variance=noise), np.linalg.inv(V)
    assert_agrees(result, y - P @ y / P.diagonal(), 1 / P.diagonal())


@pytest.mark.parametrize("noises", [[1e-6], [1e-8, 1e-2], [1e-22, 1e-6, 1e-6, 1e-6]])
def test_a_high_level_costs_precise_data_no_digits(noises):
    rng = np.random.default_rng(0)
    field = sg.matern(sg.mesh(points := rng.random((60, 2)), max_edge=0.05), range=1)
    prior = sg.join({"level": sg.iid(1, precision=0), "field": field})
    H = prior.design({"level": 1, "field": (A := sg.interpolation(field, points))})
    y, noise = A @ field.sample(rng=rng) + 5e6, np.resize(noises, 60)
    low = prior.leave_one_out(y - 5e6, H, noise_variance=noise)
    assert_agrees(prior.leave_one_out(y, H, noise_variance=noise), low.mean + 5e6, low.variance)


def test_results_stand_where_the_data_do():
    mask = np.array([[1, 1, 0], [1, 1, 1]], bool)
    prior, image = sg.grid((2, 3), mask=mask), np.array([[1, np.nan, 7], [2, 4, 3]])
    seen = mask & ~np.isnan(image)
    plain = prior.leave_one_out(image[seen], nodes=np.argwhere(seen), noise_variance=0.5)
    for part, expected in zip(prior.leave_one_out(image, noise_variance=0.5), plain, strict=True):
        assert_array_equal(np.isnan(part), ~seen)
        assert_allclose(part[seen], expected)
    assert np.isnan(sg.iid(2).leave_one_out([np.nan] * 2, noise_variance=1)).all()


def test_labelled_data_keep_their_own_order():
    prior = sg.Gaussian(0, np.eye(3) + 1, nodes=list("abc")).to_model()
    y, noise = pd.Series({"c": 1.0, "a": 2, "b": 4}), pd.Series({"b": 1.0, "c": 2, "a": 3})
    expected = np.array(prior.leave_one_out([2, 4, 1], noise_variance=[3, 1, 2]))[:, [2, 0, 1]]
    H = pd.DataFrame(np.eye(3), list("abc"), list("abc"))
    for data in y, y.to_dict(), xr.DataArray(y):
        assert_allclose(prior.leave_one_out(data, noise_variance=noise), expected)
    assert_allclose(prior.leave_one_out(y, H, noise_variance=noise), expected)
    assert_allclose(prior.leave_one_out(y.to_frame(), H, noise_variance=noise).mean.T, expected[:1])
    row = pl.DataFrame(y.to_dict())
    assert_allclose(prior.leave_one_out(row, noise_variance=noise).mean, expected[:1])


def test_bad_input():
    with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
        sg.chain(4, order=2).leave_one_out([1.0], nodes=[0], noise_variance=1)
    with pytest.raises(ValueError, match="repeat one another"):
        sg.iid(2).leave_one_out([1.0, 1.0], nodes=[0, 0], noise_variance=0)
    with pytest.raises(ValueError, match="Pass 0"):
        sg.chain(4).leave_one_out([1, 2], [[7, 3, 1, 0], [0.1, 0.9, 0.3, 0]], noise_variance=1e-60)
    with pytest.raises(ValueError, match="y must be finite"):
        sg.iid(2).leave_one_out([1.0, np.inf], nodes=[0, 1], noise_variance=1)
    with pytest.raises(ValueError, match="not negative"):
        sg.iid(2).leave_one_out([1.0, 2.0], noise_variance=-1)

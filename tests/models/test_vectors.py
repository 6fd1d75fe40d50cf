"""Vector-valued variables: blocks of the covariance, and noise that is correlated in blocks."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import sparseggm as sg
from tests import oracle
from tests.models.forms import BUILDERS, assert_matches, proper
from tests.models.test_blocks import factorisations as factorisations


def blocks_of(covariance, groups):
    return covariance[groups[:, :, None], groups[:, None]]


def random_covariances(count, size, rng):
    F = rng.normal(size=(count, size, size + 2))
    return F @ F.mT


# ---- covariance_blocks


@pytest.mark.parametrize("shape", [(1, 4), (5, 1), (6, 3), (100, 2), (0, 2)])
@pytest.mark.parametrize("form", ["to_gaussian", "to_dag", None])
@pytest.mark.parametrize("build", BUILDERS)
def test_blocks_of_every_form(build, form, shape):
    model, expected = build(rng := np.random.default_rng(0))
    if form and hasattr(model, form):
        model = getattr(model, form)()
    groups = rng.integers(len(model), size=shape)  # with repeats, and pairs that are no edge
    blocks = model.covariance_blocks(np.array(list(model.nodes))[groups])
    assert_allclose(blocks, blocks_of(expected.covariance, groups), atol=1e-12)
    assert_array_equal(blocks, blocks.mT)


def test_blocks_of_a_dags_marginals_and_conditionals():
    model, expected = proper(rng := np.random.default_rng(0))
    groups, dag = rng.integers(8, size=(100, 2)), model.to_dag()
    given = blocks_of(expected.condition([8], [1.0]).covariance, groups)
    assert_allclose(dag.condition({8: 1.0}).covariance_blocks(groups), given, atol=1e-12)
    alone = blocks_of(expected.covariance, groups)
    assert_allclose(dag.marginal(range(8)).covariance_blocks(groups), alone, atol=1e-12)


@pytest.mark.parametrize("anchor", [1, 1e-9])
def test_poses_whose_entries_are_not_neighbours(anchor, backend, factorisations):
    """Each of x and y is coupled to the angle, and not to the other. The units are far apart."""
    n, units = 200, np.tile([1e6, 1e6, 1e-3], 200)
    step = np.array([[1, 0, -0.25], [0, 1, 0.5], [0, 0, 1]])
    F = np.linalg.inv(D := np.eye(3 * n) - np.kron(np.eye(n, k=-1), step))
    noise = np.r_[np.full(3, 1 / anchor), np.ones(3 * n - 3)]
    empty = sparse.csr_array((3 * n, 3 * n))
    flat = sg.GraphicalModel(empty, null_space=sparse.eye_array(3 * n), backend=backend)
    model = flat.observe(np.zeros(3 * n), sparse.csr_array(D / units), noise_variance=noise)
    groups = np.arange(3 * n).reshape(n, 3)
    expected = blocks_of((F * noise) @ F.T * np.outer(units, units), groups)
    assert model.J[3, 4] == 0
    std = np.sqrt(expected.diagonal(axis1=1, axis2=2))
    errors = (model.covariance_blocks(groups) - expected) / std[:, None] / std[..., None]
    assert np.abs(errors).max() < 1e-6
    if anchor == 1:  # a weak anchor is condensed, which takes further factors
        assert factorisations == [3 * n]


def test_groups_of_tuples():
    model = sg.grid((2, 3), diagonal=1)
    groups = [[(0, 0), (1, 2)], [(0, 1), (0, 0)]]
    expected = [model.covariance(group) for group in groups]
    for form in groups, np.array(groups), tuple(map(tuple, groups)), pd.DataFrame(groups):
        assert_allclose(model.covariance_blocks(form), expected)
    assert model.covariance_blocks([]).shape == (0, 0, 0)
    with pytest.raises(ValueError, match="list of groups"):
        model.covariance_blocks(groups[0])


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ([[0, 1], [2]], ValueError, "one size"),
        ([0, 1], ValueError, "sequence of labels"),
        (np.arange(2), ValueError, "sequence of labels"),
        (0, ValueError, "sequence of labels"),
        ([{0, 1}], TypeError, "no order"),
        ([[0, 3]], sg.UnknownNodeError, "3 is not a node"),
        (np.array([[0, -1]]), sg.UnknownNodeError, "-1 is not a node"),
    ],
)
def test_bad_groups(groups, error, message):
    with pytest.raises(error, match=message):
        sg.iid(3).covariance_blocks(groups)


@pytest.mark.parametrize("count", [1, 3, 200])
def test_an_improper_model_has_no_blocks(count):
    with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
        sg.chain(5).covariance_blocks([[0, 2]] * count)


# ---- noise_covariance


def given(prior, y, H, R):
    """Return the posterior and the evidence, by dense algebra."""
    seen = ~np.isnan(y)
    y, H, R = y[seen], H[seen], linalg.block_diag(*R)[np.ix_(seen, seen)]
    mean, covariance = prior.transform(H)
    gain = np.linalg.solve(covariance + R, H @ prior.covariance).T
    posterior = prior.mean + gain @ (y - mean), prior.covariance - gain @ H @ prior.covariance
    return oracle.Moments(*posterior), oracle.Moments(mean, covariance + R).logpdf(y)


@pytest.mark.parametrize("missing", [[], [0, 4, 6, 7, 8]])
@pytest.mark.parametrize("rows", ["dense", "sparse", "nodes"])
@pytest.mark.parametrize("build", BUILDERS)
def test_correlated_noise(build, rows, missing):
    prior, moments = build(rng := np.random.default_rng(0))
    y, R, nodes = rng.normal(size=12), random_covariances(4, 3, rng), rng.integers(9, size=12)
    H = np.eye(len(prior))[nodes] if rows == "nodes" else rng.normal(size=(12, len(prior)))
    y[missing] = np.nan
    options = {"H": sparse.csr_array(H) if rows == "sparse" else H}
    options = {"nodes": [prior.nodes[k] for k in nodes]} if rows == "nodes" else options
    posterior, evidence = given(moments, y, H, R)
    assert_matches(prior.observe(y, **options, noise_covariance=R), posterior)
    assert_allclose(prior.log_evidence(y, **options, noise_covariance=R), evidence)


def test_one_covariance_for_all_and_a_row_of_y_for_each_block():
    S, R = random_covariances(2, 2, rng := np.random.default_rng(0))
    prior, y = sg.iid(50, covariance=S), rng.normal(size=(50, 2))
    expected = y @ np.linalg.solve(S + R, S)
    for H in None, sparse.eye_array(100):
        assert_allclose(prior.observe(y, H, noise_covariance=R).mean(), expected.ravel())
    assert prior.observe(y * np.nan, noise_covariance=R * np.nan).mean().max() == 0


def test_no_blocks_are_no_data():
    assert sg.iid(2).log_evidence([], nodes=[], noise_covariance=np.empty((0, 2, 2))) == 0


def test_noise_in_any_units():
    R, units = np.array([[[2, 1], [1, 3.0]]]), np.array([1e-9, 1e9])
    prior, y = sg.iid(2), np.array([1.0, 2])
    scaled = prior.log_evidence(
        y * units, np.diag(units), noise_covariance=R * np.outer(units, units)
    )
    assert_allclose(scaled, prior.log_evidence(y, noise_covariance=R))


def test_labelled_data_must_be_in_the_order_of_the_blocks():
    prior, R = sg.iid(list("abcd")), random_covariances(2, 2, np.random.default_rng(0))
    y = pd.Series([1.0, 2, np.nan, 4], list("abcd"))
    expected = prior.log_evidence(y.to_numpy(), noise_covariance=R)
    assert prior.log_evidence(y, noise_covariance=R) == expected
    with pytest.raises(ValueError, match="ambiguous"):
        prior.observe(y[::-1], noise_covariance=R)
    with pytest.raises(ValueError, match="has labels"):
        prior.observe(y, noise_covariance=xr.DataArray(R, {"dim_0": ["q", "p"]}))


@pytest.mark.parametrize(
    ("R", "message"),
    [
        ([np.eye(2), [[1, 2], [2, 1]]], r"\[1\], from row 2, is not positive definite"),
        ([np.zeros((2, 2)), np.eye(2)], r"\[0\], from row 0, is not positive definite"),
        (np.ones((2, 2)), "^noise_covariance is not positive definite"),
        ([np.eye(2), [[1, 0.5], [0, 1]]], r"\[1\].* not symmetric"),
        ([np.eye(2), np.full((2, 2), np.nan)], r"\[1\].* finite"),
        (np.eye(3), "does not cover 4 rows"),
        ([np.eye(2)] * 3, "does not cover 4 rows"),
        (np.ones(4), r"must be \(k, d, d\)"),
        (np.ones((2, 2, 1)), r"must be \(k, d, d\)"),
    ],
)
def test_bad_noise(R, message):
    with pytest.raises(ValueError, match=message):
        sg.iid(4).observe(np.zeros(4), noise_covariance=R)


def test_one_kind_of_noise_is_needed():
    with pytest.raises(TypeError, match="noise_variance or noise_covariance"):
        sg.iid(1).observe([0.0])
    with pytest.raises(TypeError, match="not both"):
        sg.iid(1).observe([0.0], noise_variance=1, noise_covariance=[[1]])

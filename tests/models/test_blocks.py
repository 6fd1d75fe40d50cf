"""Joined models: their blocks, vectors of random effects, and the terms of `design`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import sparseggm as sg
from sparseggm.linalg.solvers.cholesky import Cholesky
from tests import oracle
from tests.models.forms import assert_matches

S = np.array([[4.0, -1.0], [-1.0, 0.5]])
MASK = np.array([[1, 1, 0], [1, 1, 1]], bool)


@pytest.fixture
def factorisations(monkeypatch):
    """The size of each matrix that is factorised."""
    sizes, factorise = [], Cholesky.__init__

    def counted(self, J, *args):
        sizes.append(J.n)
        factorise(self, J, *args)

    monkeypatch.setattr(Cholesky, "__init__", counted)
    return sizes


@pytest.fixture
def prior():
    field, subjects = sg.grid((2, 3), diagonal=0.5, mask=MASK), sg.iid(["x", "y"], covariance=S)
    return sg.join({"mu": sg.iid(1, precision=0), "field": field, "subject": subjects})


def observed(prior):
    H, y = np.split(np.random.default_rng(0).normal(size=(6, 11)), [10], axis=1)
    expected = oracle.moments(prior.J.toarray() + H.T @ H, H.T @ y[:, 0])
    return prior.observe(y[:, 0], H, noise_variance=1), expected


# ---- iid(covariance=)


@pytest.mark.parametrize("units", [[1, 1], [1e-8, 1e9]])
def test_vectors_have_the_covariance(units):
    covariance = S * np.outer(units, units)
    model, x = sg.iid(["a", "b", "c"], covariance=covariance), np.tile(units, 3) * np.arange(6.0)
    assert model.nodes == [(label, k) for label in "abc" for k in range(2)]
    assert_allclose(model.covariance(model.nodes), np.kron(np.eye(3), covariance))
    standard = stats.multivariate_normal(cov=S).logpdf(np.arange(6.0).reshape(3, 2)).sum()
    assert_allclose(model.logpdf(x), standard - 3 * np.log(units).sum())


def test_determinants_need_no_factor(factorisations):
    model = sg.join({"a": sg.iid(3, covariance=S * 2), "b": sg.iid(3, precision=[0, 2, 5])})
    assert_allclose(model.logdet(), np.log(10) - 3 * np.log(4))
    assert factorisations == []


def test_a_zero_correlation_is_stored_but_is_no_edge():
    model = sg.join({"u": sg.iid(2, covariance=np.diag([2.0, 3.0])), "v": sg.iid(1)})
    assert model.J.nnz == 5 and not model.graph.edges
    stored = model.observe(1.0, [1, 0, 0, 0, 0], noise_variance=1).edge_covariance()
    stored.data[:] = 1
    assert_array_equal(stored.toarray(), linalg.block_diag(np.ones((2, 2)), np.ones((2, 2)), 1))


def test_a_table_names_the_entries(tmp_path):
    table = pd.DataFrame(S, ["level", "slope"], ["level", "slope"]).iloc[::-1]
    sg.save(tmp_path / "model.npz", sg.iid(2, covariance=table))
    model = sg.load(tmp_path / "model.npz")
    assert_allclose(model.covariance([(1, "level"), (1, "slope")]), S)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ([[1, 2], [2, 1]], "not positive definite"),
        (np.outer([0.1, 0.7], [0.1, 0.7]), "not positive definite"),
        ([[1, 1 - 2e-16], [1 - 2e-16, 1]], "not positive definite"),
        ([[0, 0], [0, 1]], "not positive definite"),
        ([[-1]], "not positive definite"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([[1e-320]], "overflows"),
        (2.0, "square"),
        (np.ones((2, 3)), "square"),
    ],
)
def test_bad_covariances(covariance, message):
    with pytest.raises(ValueError, match=message):
        sg.iid(2, covariance=covariance)


def test_precision_and_covariance_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        sg.iid(2, precision=1, covariance=S)


# ---- design


@pytest.mark.parametrize(
    "kind", [list, tuple, np.array, pd.Series, pd.Index, pd.Categorical, pd.CategoricalIndex]
)
def test_numbers_and_labels_with_coefficients(prior, kind):
    X = [[1, 2], [1, 0], [1, 4]]
    cells = [(1, 0), (0, 0), (1, 2)]
    H = prior.design({"mu": 2, "field": (cells, [5, 6, 7]), "subject": (kind(["y", "x", "y"]), X)})
    expected = [
        [2, 0, 0, 5, 0, 0, 0, 0, 1, 2],
        [2, 6, 0, 0, 0, 0, 1, 0, 0, 0],
        [2, 0, 0, 0, 0, 7, 0, 0, 1, 4],
    ]
    assert_array_equal(H.toarray(), expected)


def test_ids_and_coefficients_are_matched_by_label():
    names = ["level", "slope"]
    u, v = sg.iid([7, 3], covariance=pd.DataFrame(S, names, names)), sg.iid([7, 3])
    model = sg.join({"u": u, "v": v, "w": sg.iid([7, 3], covariance=[[1]])})
    table = pd.DataFrame({"id": [3, 7], "slope": [5.0, 6.0], "level": 1.0}, ["p", "q"])
    turned = table.iloc[::-1]
    terms = {"u": turned[["slope", "level"]], "v": turned.slope, "w": turned.slope}
    H = model.design({name: (table.id, X) for name, X in terms.items()})
    assert_array_equal(H.toarray(), [[0, 0, 1, 5, 0, 5, 0, 5], [1, 6, 0, 0, 6, 0, 6, 0]])
    with pytest.raises(ValueError, match="ambiguous"):
        model.observe(turned.slope, H, noise_variance=1)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"mu": 1}, "how many rows"),
        ({"field": 1, "mu": [0]}, "has 5"),
        ({"mu": np.nan, "field": [(0, 0)]}, "finite"),
        ({"subject": (["x"], [[1, 2, 3]])}, "one column per node: 2"),
        ({"subject": (["x"], [[1, np.nan]])}, "finite"),
        ({"subject": (["x", "y"], [[1, 2]])}, "same number of rows"),
        ({"subject": (["z"], [[1, 2]])}, "'z' in row 0"),
        ({"subject": (pd.Series(["x", None], dtype="category"), np.eye(2))}, "nan in row 1"),
        ({"subject": (["x"], [1])}, "a 2-D X the vectors"),
        ({"field": ([(0, 0)], [[1, 2]])}, "one value per row"),
        ({"field": ([(0, 0)], [np.inf])}, "finite"),
    ],
)
def test_bad_terms(prior, terms, message):
    with pytest.raises((ValueError, sg.UnknownNodeError), match=message):
        prior.design(terms)


# ---- block


def test_a_posteriors_blocks_share_its_factor(prior, factorisations):
    posterior, expected = observed(prior)
    field, subject = posterior.block("field"), posterior.block("subject")
    assert field.nodes == sg.grid((2, 3), mask=MASK).nodes
    assert_matches(field, expected.marginal(np.arange(1, 6)))
    assert_matches(subject, expected.marginal(np.arange(6, 10)))
    assert_array_equal(np.isnan(field.to_array(field.mean())), ~MASK)
    assert subject.to_array(subject.std()).shape == (2, 2)
    assert factorisations == [10]


def test_a_priors_block_is_proper_beside_a_flat_one(prior):
    assert_allclose(prior.block("subject").variance(), [4, 0.5, 4, 0.5])
    assert pickle.loads(pickle.dumps(prior)).block("mu").null_space is not None


@pytest.mark.parametrize("name", ["walk", "areas", "effects"])
def test_so_it_is_once_saved_or_observed_elsewhere(tmp_path, name):
    blocks = {
        "flat": sg.iid(2, precision=0),
        "walk": sg.chain(4).observe({1: 3.0}, noise_variance=0.5),
        "areas": sg.chain(5).constrain(np.ones(5), 2.0),
        "effects": sg.iid(["x", "y"], covariance=S),
    }
    sg.save(tmp_path / "prior.npz", prior := sg.join(blocks))
    own = blocks[name]
    for model in sg.load(tmp_path / "prior.npz"), prior.observe({("flat", 0): 1}, noise_variance=1):
        block = model.block(name)
        assert block.nodes == own.nodes
        assert_allclose(block.mean(), own.mean(), atol=1e-12)
        assert_allclose(block.covariance(own.nodes), own.covariance(own.nodes), atol=1e-12)
        assert block.logpdf(own.mean()) == pytest.approx(own.logpdf(own.mean()))
        with pytest.raises(sg.NotPositiveDefiniteError, match="flat"):
            model.block("flat").mean()


def test_models_derived_from_a_block_keep_its_labels(prior, tmp_path):
    posterior, expected = observed(prior)
    field, expected = posterior.block("field"), expected.marginal(np.arange(1, 6))
    sg.save(tmp_path / "field.npz", field)
    for copy in sg.load(tmp_path / "field.npz"), pickle.loads(pickle.dumps(field)):
        assert copy.nodes == field.nodes
        assert_matches(copy, expected)
    again = field.observe({(0, 1): 2.0}, noise_variance=0.5)
    assert again.nodes == field.constrain(np.ones(5)).nodes == field.to_gaussian().nodes
    assert_matches(again, expected.observe(np.array([2.0]), np.eye(5)[[1]], 0.5))
    assert field.condition({(0, 0): 1.0}).nodes == field.nodes[1:]
    assert field.marginal([(1, 2), (0, 0)]).nodes == [(1, 2), (0, 0)]
    assert set(field.graph) == set(field.nodes)


def test_blocks_of_derived_and_nested_models(prior):
    posterior, expected = observed(prior)
    for model in posterior.to_gaussian(), posterior.to_dag(), posterior.marginal(prior.nodes[::-1]):
        assert model.block("field").nodes == prior.block("field").nodes
        assert_matches(model.block("field"), expected.marginal(np.arange(1, 6)))
    given = posterior.condition({("field", (0, 0)): 1.0})
    assert given.block("field").nodes == prior.block("field").nodes[1:]
    assert given.block("field").mean((1, 1)) == given.mean(("field", (1, 1)))
    nested = sg.join({"all": posterior, "more": sg.iid(1)}).constrain({("more", 0): 1})
    assert_matches(nested.block("all").block("mu"), expected.marginal([0]))


def test_a_block_keeps_its_mesh():
    points = np.random.default_rng(0).random((20, 2))
    mesh = sg.mesh(points, max_edge=0.3)
    prior, A = (
        sg.join({"mu": sg.iid(1), "u": sg.matern(mesh, range=1)}),
        sg.interpolation(mesh, points),
    )
    posterior = prior.observe(points[:, 0], prior.design({"mu": 1, "u": A}), noise_variance=1)
    field = posterior.block("u")
    expected = posterior.predict(prior.design({"u": A}))
    assert_allclose(field.predict(sg.interpolation(field, points)), expected)
    assert list(field.summary().index) == list(range(len(mesh.vertices)))


def test_blocks_are_named(prior):
    assert repr(observed(prior)[0]).endswith("; blocks ['mu', 'field', 'subject']>")
    assert "blocks" not in repr(prior.block("field"))
    with pytest.raises(sg.UnknownNodeError, match=r"'nu'.*'mu', 'field'"):
        prior.block("nu")
    with pytest.raises(ValueError, match="join"):
        sg.iid(2).block(0)

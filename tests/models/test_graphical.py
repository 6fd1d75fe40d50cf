import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from sparseggm.labels import GridLabels
from sparseggm.linalg import recent
from sparseggm.linalg.solvers import cholesky
from tests import oracle
from tests.models.forms import P3, C, assert_matches, lattice, path

ABC = ["a", "b", "c"]
MODEL = sg.GraphicalModel(C, [1, 0, 2], nodes=ABC)
STAR = [[4, -1, -1, -1], [-1, 1, 0, 0], [-1, 0, 2, 0], [-1, 0, 0, 3]]


@pytest.fixture
def factorisations(monkeypatch):
    """The sizes of the matrices that models have factorised."""
    sizes, factorise = [], cholesky.decompose
    monkeypatch.setattr(cholesky, "decompose", lambda J, *a: sizes.append(J.n) or factorise(J, *a))
    return sizes


@pytest.mark.parametrize(
    "ordering", ["auto", "natural", "dissection", "minimum_degree", [3, 1, 0, 2]]
)
def test_no_permutation_leaks(ordering):
    model, expected = sg.GraphicalModel(STAR, ordering=ordering), np.array([6, 19, 8, 5]) / 13
    assert_allclose(model.variance(), expected)
    assert_allclose(model.sample(20_000, rng=0).var(axis=0), expected, rtol=0.05)
    assert sorted(model.elimination.order) == [0, 1, 2, 3]


@pytest.mark.parametrize("J", [2 - np.eye(3), [[2, -2], [-2, 2]], P3, [[0]]])
def test_indefinite_and_singular_matrices_are_refused(J):
    model = sg.GraphicalModel(J, nodes=ABC[: len(J)])
    for query in (model.mean, model.variance, model.logdet, model.sample, model.entropy):
        with pytest.raises(sg.NotPositiveDefiniteError) as caught:
            query()
        assert caught.value.node in ABC and repr(caught.value.node) in str(caught.value)


def test_small_cases():
    scaled = sg.GraphicalModel([[1e-20, -0.5], [-0.5, 1e20]])
    assert_allclose(scaled.variance(), [4e20 / 3, 4e-20 / 3])
    assert_allclose(sg.GraphicalModel(C).covariance([2, 0]), np.array([[5, 1], [1, 11]]) / 18)
    assert sg.GraphicalModel(C).predict([1, 0, 1]) == pytest.approx((0, 1))
    assert_allclose(sg.GraphicalModel([[1e-8]]).observe([0], noise_variance=1e-9).variance(), 1e-9)


def test_a_stored_zero_is_no_edge():
    J = sparse.csr_array(([2, -1, -1, 2, 0, 0, 2], [0, 1, 0, 1, 2, 1, 2], [0, 2, 5, 7]))
    assert sg.GraphicalModel(J).is_separated(2, [0, 1])


def test_a_hopeless_order_is_counted_and_refused_without_allocating():
    n = 65_536
    spokes = sparse.csr_array((np.ones(n - 1), np.arange(1, n), np.r_[0, [n - 1] * n]), (n, n))
    model = sg.GraphicalModel(n * sparse.eye_array(n) - spokes - spokes.T, ordering="natural")
    assert model.elimination.nnz == 2_147_516_416


def test_no_nodes():
    for empty in (sg.GraphicalModel(np.zeros((0, 0))), MODEL.condition(ABC, 1), MODEL.marginal(())):
        assert empty.mean().shape == empty.variance().shape == empty.h.shape == (0,)
        assert empty.sample(2).shape == (2, 0)
        assert [empty.logdet(), empty.entropy(), empty.logpdf([])] == pytest.approx([0, 0, 0])
        assert empty.log_evidence([], noise_variance=1) == pytest.approx(0)


def test_models_are_immutable():
    J, h = sparse.csc_array(C), np.ones(3)
    model = sg.GraphicalModel(J, h)
    J.data[:], h[:], model.mean()[:], model.variance()[:] = 0, 0, 0, 0
    model.graph.clear()
    for view in (model.J.data, model.h):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 7
    assert_matches(model, oracle.moments(C, np.ones(3)))


def test_threads_share_one_factorisation(factorisations):
    model = sg.GraphicalModel(lattice(25, 0.1), np.ones(625))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: (model.logdet(), model.mean(3), model.std(3)), range(8)))
    assert len(set(answers)) == 1 and factorisations == [625]


def test_structural_queries_never_factorise(factorisations):
    model = sg.GraphicalModel(C).observe([1, 2, 3], noise_variance=1).condition({0: 1})
    assert model.elimination.nnz == 3 and not model.is_separated(1, 2)
    assert repr(model) == "<GraphicalModel: 2 nodes, 1 edge>"
    assert model.partial_correlation(1, 2) == pytest.approx(20**-0.5)
    assert factorisations == []


def test_new_parameters(factorisations):
    model = sg.GraphicalModel(C, ordering=[2, 0, 1])
    assert_matches(model.with_parameters(h=[1, 2, 3]), oracle.moments(C, [1, 2, 3]))
    assert_allclose(model.with_parameters(mean=[1, 2, 3]).h, C @ [1, 2, 3])
    assert model.mean().tolist() == [0, 0, 0] and factorisations == [3]
    doubled = model.with_parameters(2 * C)
    assert_matches(doubled, oracle.moments(2 * C))
    assert doubled.elimination.order == [2, 0, 1]


def test_pickles_hold_no_factor():
    model = sg.GraphicalModel(lattice(12, 0.1), np.ones(144))
    before = pickle.dumps(model)
    variance, _ = model.variance(), model.is_separated(0, 5)
    assert len(pickle.dumps(model)) == len(before)
    assert np.array_equal(pickle.loads(before).variance(), variance)


def test_edge_covariance_is_the_gradient_of_logdet():
    J = oracle.random_precision(40, 0, density=0.05)
    row = np.r_[np.ones(35), np.zeros(5)]
    for model in (sg.GraphicalModel(J), sg.GraphicalModel(J).observe(0, row, noise_variance=1)):
        full = model.J.toarray()
        assert_allclose(
            model.edge_covariance().toarray(), np.linalg.inv(full) * (full != 0), atol=1e-12
        )


def test_the_graph_round_trips():
    again = sg.GraphicalModel.from_networkx(MODEL.graph)
    assert again.nodes == ABC and (again.J != MODEL.J).nnz == 0 and again.h.tolist() == [1, 0, 2]


def test_series_are_matched_by_label():
    h = pd.Series({"c": 2.0, "a": 1.0, "b": 0.0})
    assert sg.GraphicalModel(C, h, nodes=ABC).h.tolist() == [1, 0, 2]
    assert MODEL.logpdf(h) == MODEL.logpdf([1, 0, 2]) == MODEL.logpdf(h.to_frame().T)[0]
    for row in (h, {"a": 1, "c": 2}, h.to_frame().T):
        assert_allclose(np.ravel(MODEL.predict(row)), MODEL.predict([1, 0, 2]))
    table = pd.DataFrame(C, ABC, ABC).loc[["b", "c", "a"], ["c", "a", "b"]]
    assert sg.Gaussian(h, table, nodes=ABC).covariance(ABC).tolist() == C.tolist()
    assert MODEL.condition(values=h[:1]).nodes == ["a", "b"]
    expected = MODEL.observe([1, np.nan, 2], noise_variance=[3, np.nan, 4]).mean()
    y, noise = h[["c", "a"]], pd.Series({"a": 3, "c": 4})
    table = pd.DataFrame({"node": ["c", "a"], "y": [2, 1], "noise": [4, 3]})
    for posterior in (
        MODEL.observe(y, noise_variance=noise),
        MODEL.observe(y, nodes=["a", "c"], noise_variance=noise),
        MODEL.observe(table.y, nodes=table.node, noise_variance=table.noise),
        MODEL.observe(table.y, nodes=list(table.node), noise_variance=table.noise),
    ):
        assert_allclose(posterior.mean(), expected)


def test_grid_shaped_data_with_gaps():
    J = lattice(3, 0.5)
    model = sg.GraphicalModel(J, nodes=GridLabels((3, 3))).condition({(0, 1): 0})
    image = np.ma.masked_greater(np.arange(9.0).reshape(3, 3), 6)
    posterior = model.observe(image, noise_variance=np.full((3, 3), 0.5))
    expected = oracle.moments(J).condition([1], [0]).observe([0, 2, 3, 4, 5, 6], np.eye(8)[:6], 0.5)
    assert_matches(posterior, expected)
    assert_allclose(
        posterior.to_array(posterior.mean()).ravel(), np.insert(expected.mean, 1, np.nan)
    )
    assert posterior.to_array(posterior.sample(4)).shape == (4, 3, 3)


def test_dense_rows_couple_their_nodes_without_fill():
    n = 200_000
    prior = sg.GraphicalModel(sparse.eye_array(n))
    posterior = prior.observe(3.0, np.r_[np.ones(n - 1), 0], noise_variance=1)
    assert_allclose(posterior.variance([0, n - 1]), [1 - 1 / n, 1])
    assert_allclose(posterior.mean(0), 3 / n)
    assert posterior.find_path(0, 7) == [0, 7] and posterior.is_separated(0, n - 1)
    assert not posterior.condition({1: 0}).marginal([0, 7, 9]).is_separated(0, 7, given=9)
    assert posterior.partial_correlation(0, 7) == pytest.approx(-0.5)
    with pytest.raises(MemoryError, match="needs"):
        posterior.J  # noqa: B018


@pytest.mark.parametrize("n", [2, 20, 300])
@pytest.mark.parametrize("noise", [1e-6, 1e-14])
def test_a_nearly_exact_row_keeps_its_digits(n, noise):
    J, row = path(n, 0.5), np.linspace(1, 2, n)
    posterior = sg.GraphicalModel(J).observe(5.0, row, noise_variance=noise)
    before = oracle.moments(J).transform([row]).variance[0]
    assert_allclose(posterior.predict(row)[1], 1 / (1 / before + 1 / noise), rtol=1e-9)
    assert_matches(posterior, oracle.moments(J).observe([5.0], [row], noise))


def test_nearly_exact_rows_may_repeat():
    posterior = sg.GraphicalModel(path(500, 0.1)).observe(
        [1, 3], np.ones((2, 500)), noise_variance=1e-14
    )
    assert_allclose(posterior.predict(np.ones(500)), (2, 5e-15))


def test_rows_observed_one_by_one_do_not_pile_up():
    model, X = sg.GraphicalModel(np.eye(40)), np.random.default_rng(0).normal(size=(60, 40))
    for row in X:
        model = model.observe(1, row, noise_variance=1)
    assert_matches(model, oracle.moments(np.eye(40) + X.T @ X, X.sum(axis=0)))
    assert repr(model) == "<GraphicalModel: 40 nodes, 780 edges>"


def test_a_vague_node_in_a_dense_row_keeps_its_digits():
    diagonal = np.r_[np.ones(99), 1e-14]
    posterior = sg.GraphicalModel(np.diag(diagonal)).observe(3.0, np.ones(100), noise_variance=1)
    assert_matches(posterior, oracle.moments(np.diag(diagonal) + 1, np.full(100, 3.0)))


def test_many_rows_of_a_regression_join_the_matrix():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 40)), rng.normal(size=500)
    flat = sg.GraphicalModel(np.zeros((40, 40)), null_space=np.eye(40))
    assert_allclose(flat.observe(y, X, noise_variance=2).mean(), np.linalg.lstsq(X, y)[0])


def test_exact_observations_of_many_nodes_cost_no_solves_each():
    n = 40_000
    model, known = sg.GraphicalModel(path(n, 0.1)), np.arange(0, n, 2)
    exact = model.observe(np.cos(known), nodes=known, noise_variance=0)
    conditional = model.condition(known, np.cos(known))
    assert_allclose(exact.mean()[1::2], conditional.mean(), atol=1e-12)
    assert_allclose(exact.variance()[1::2], conditional.variance())
    assert not exact.variance()[known].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.GraphicalModel([[2, -1], [0, 2]], nodes=["a", "b"]), "symmetric: J.'a', 'b'."),
        (lambda: sg.GraphicalModel(np.diag([1, 1, np.nan]), nodes=["a"]), "finite"),
        (lambda: sg.GraphicalModel(C, nodes=["a"]), "nodes has length 1"),
        (lambda: sg.GraphicalModel(C, [1, 2]), "length 3"),
        (lambda: sg.GraphicalModel(C, [1, np.inf, 2], nodes=ABC), "infinite at node 'b'"),
        (lambda: sg.GraphicalModel(C, [1, 2, 3], mean=[1, 2, 3]), "not both"),
        (lambda: sg.GraphicalModel(C, ordering="best"), "ordering"),
        (lambda: sg.GraphicalModel(C, ordering=3), "a name or a sequence"),
        (lambda: sg.GraphicalModel(C, ordering=[0, 2]), "leaves out 1"),
        (lambda: sg.GraphicalModel(C, ordering=[0, 2, 2]), "twice"),
        (lambda: sg.GraphicalModel(C, backend="best"), "backend"),
        (lambda: MODEL.with_parameters(2 * C), "needs h or mean"),
        (lambda: MODEL.with_parameters(np.eye(2), [0, 0]), "2 × 2"),
        (lambda: MODEL.to_array([1, 2, 3]), "grid model"),
        (lambda: MODEL.observe([1, 2], noise_variance=1), "length 3"),
        (lambda: MODEL.observe([1, 2], nodes=ABC, noise_variance=1), "per node in nodes: 3"),
        (lambda: MODEL.observe([1, 2], np.eye(3), noise_variance=1), "per row of H: 3"),
        (lambda: MODEL.observe([1, 2], np.eye(2), noise_variance=1), "column per node"),
        (lambda: MODEL.observe(1, [1, np.nan, 0], noise_variance=1), "row 0, at node 'b'"),
        (lambda: MODEL.observe(1, [1, 0, 0], nodes="a", noise_variance=1), "not both"),
        (lambda: MODEL.observe(np.inf, nodes="b", noise_variance=1), "inf at node 'b'"),
        (lambda: MODEL.observe([1, 2, 3], noise_variance=-1), "not negative, but is -1"),
        (lambda: MODEL.observe([1, 2, 3], noise_variance=1e-310), "0 or large enough"),
        (lambda: MODEL.observe([1, 2, 3], noise_variance=np.nan), "finite"),
        (lambda: MODEL.observe([1, 2, 3], noise_variance=[1, -2, 1]), "-2.0 at node 'b'"),
        (lambda: MODEL.observe([1, 2], nodes=["a", "a"], noise_variance=0), "inconsistent"),
        (lambda: MODEL.log_evidence([1, 1], nodes=["a", "a"], noise_variance=0), "no density"),
        (lambda: MODEL.partial_correlation("a", "b", given="a"), "overlap"),
        (lambda: sg.GraphicalModel(2 - np.eye(2)).partial_correlation(0, 1), "positive definite"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_too_large_a_dense_result_is_refused():
    model = sg.GraphicalModel(sparse.eye_array(10**6))
    for call in (
        model.to_gaussian,
        lambda: model.covariance(model.nodes),
        lambda: model.sample(10**6),
        lambda: model.estimator(range(500_000), range(500_000, 10**6)),
    ):
        with pytest.raises(MemoryError, match="needs"):
            call()


def test_one_row_of_partial_correlations_needs_no_square_block():
    n = 200_000
    model = sg.autoregressive(n, [0.5])
    found = model.partial_correlation(1, range(2, n), given=())
    assert_allclose(found, 0.5 ** np.arange(1, n - 1), atol=1e-12)


@pytest.mark.parametrize(("targets", "known"), [([0, 1], [2]), ([0], [2, 3])])
def test_gains_and_marginals_through_a_precise_row_among_vague_nodes(targets, known):
    variances, row = np.array([1e12, 3e12, 2e12, 1e12]), np.array([1.1, 0.7, 1.3, 0.9])
    model = sg.GraphicalModel(np.diag(1 / variances)).observe(1, row, noise_variance=1e-9)
    cross = variances * row
    C = np.diag(variances) - np.outer(cross, cross) / (row @ cross)
    expected = C[np.ix_(targets, known)] @ np.linalg.inv(C[np.ix_(known, known)])
    assert_allclose(model.estimator(targets, known).gain, expected, rtol=1e-9)
    mean = cross[known] / (row @ cross)
    assert_allclose(C[np.ix_(known, known)] @ model.marginal(known).h, mean, rtol=1e-6)


def test_a_list_of_masked_rows_keeps_its_masks():
    rows = [np.ma.masked_equal([1, -999], -999), np.ma.masked_equal([3, 4], -999)]
    assert sg.grid((2, 2)).observe(rows, noise_variance=1).h.tolist() == [1, 0, 3, 4]


def test_new_values_keep_the_analysis_however_many_patterns_came_between(monkeypatch):
    model = sg.grid((60, 60), diagonal=1.0)
    logdet = model.logdet()
    recent.forget()
    monkeypatch.setattr("sparseggm.linalg.analysis.choose", None)
    assert model.with_parameters(2 * model.J).logdet() == pytest.approx(logdet + 3600 * np.log(2))

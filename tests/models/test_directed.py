import json
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from tests import oracle

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def moments(B, noise, intercept):
    sources = oracle.Moments(np.broadcast_to(intercept, len(B)), np.diag(noise))
    return sources.transform(np.linalg.inv(np.eye(len(B)) - B.T))


def random_dag(rng, noiseless=0):
    """A DAG that is numbered in no topological order, and its moments."""
    n = int(rng.integers(5, 12))
    B = np.triu(rng.random((n, n)) < 0.35, 1) * rng.uniform(0.4, 1, (n, n))
    shuffle = rng.permutation(n)
    B = (B * rng.choice([-1, 1], (n, n)))[shuffle][:, shuffle]
    noise, intercept = rng.uniform(0.5, 2, n), rng.normal(size=n)
    noise[n - noiseless :] = 0
    dag = sg.GaussianDAG(sparse.coo_array(B), noise_variance=noise, intercept=intercept)
    return dag, moments(B, noise, intercept)


def assert_matches(distribution, expected):
    assert_allclose(distribution.mean(), expected.mean, atol=1e-9)
    assert_allclose(distribution.variance(), expected.variance, atol=1e-9)
    assert_allclose(distribution.covariance(distribution.nodes), expected.covariance, atol=1e-9)


def arcs(dag):
    return set(dag.graph.edges)


@given(seeds, st.integers(0, 2))
def test_every_query_agrees_with_dense_algebra(rng, noiseless):
    dag, expected = random_dag(rng, noiseless)
    n, x = len(dag), dag.sample(3, rng=rng)
    assert_matches(dag, expected)
    assert_matches(dag.to_gaussian(), expected)
    assert_matches(pickle.loads(pickle.dumps(dag)), expected)
    assert_matches(dag.marginal([3, 0]), expected.marginal([3, 0]))
    assert_matches(dag.condition([2, 1], x[0, [2, 1]]), expected.condition([2, 1], x[0, [2, 1]]))
    assert_allclose(
        dag.covariance([4, 0, 4], [1]), expected.covariance[[4, 0, 4]][:, [1]], atol=1e-9
    )
    assert_allclose(dag.logpdf(x), expected.logpdf(x))
    assert_allclose(dag.entropy(), expected.entropy())
    A = rng.normal(size=(4, n)) * (rng.random((4, n)) < 0.4)
    for rows in (A, sparse.csc_array(A)):
        predicted = expected.transform(A)
        assert_allclose(dag.predict(rows), (predicted.mean, predicted.variance), atol=1e-9)
    estimate = dag.estimator([0], [2, 1])(x[0, [2, 1]])
    assert_allclose(estimate, expected.condition([2, 1], x[0, [2, 1]]).mean[:1], atol=1e-9)


@given(seeds)
def test_divergence_and_partial_correlation(rng):
    p, expected = random_dag(rng)
    q = sg.GaussianDAG(p.weights.T, noise_variance=1.0)
    other = moments(p.weights.T.toarray(), np.ones(len(p)), 0.0)
    assert_allclose(sg.kl_divergence(p, q), expected.kl_divergence(other))
    J = np.linalg.inv(expected.covariance)
    assert_allclose(p.partial_correlation(0, 1), -J[0, 1] / (J[0, 0] * J[1, 1]) ** 0.5, atol=1e-9)


@given(seeds)
def test_d_separation_is_independence_for_generic_weights(rng):
    dag, expected = random_dag(rng)
    for _ in range(10):
        a, b, *known = rng.permutation(len(dag))[: rng.integers(2, 6)].tolist()
        pair = expected.marginal([a, b, *known]).condition(range(2, 2 + len(known)), 0.0)
        assert dag.is_separated(a, b, given=known) == (abs(pair.covariance[0, 1]) < 1e-11)


def test_samples_have_the_right_moments():
    dag, expected = random_dag(np.random.default_rng(3))
    draws = dag.sample(40_000, rng=0)
    spread = np.sqrt(expected.variance)
    assert (abs(draws.mean(axis=0) - expected.mean) < 0.025 * spread).all()
    assert (abs(np.cov(draws.T) - expected.covariance) < 0.035 * np.outer(spread, spread)).all()


@given(seeds)
def test_intervening_cuts_the_arcs_into_the_nodes(rng):
    dag, _ = random_dag(rng)
    B, noise, intercept = dag.weights.toarray(), dag.noise_variance, dag.intercept
    B[:, [3, 1]], noise[[3, 1]], intercept[[3, 1]] = 0, 0, [2.0, -1.0]
    rest = dag.intervene({3: 2.0, 1: -1.0})
    assert rest.nodes == [0, 2, *range(4, len(dag))]
    assert_matches(rest, moments(B, noise, intercept).marginal(rest.nodes))


@given(seeds)
def test_the_round_trip_through_a_model_keeps_the_arcs(rng):
    dag, expected = random_dag(rng)
    model = dag.to_model()
    assert nx.utils.edges_equal(model.graph.edges, nx.moral_graph(dag.graph).edges)
    back = model.to_dag(nx.topological_sort(dag.graph))
    assert back.nodes == dag.nodes and arcs(back) == arcs(dag)
    assert_matches(back, expected)


@given(seeds, st.sampled_from([1, 8, 60]))
def test_the_round_trip_through_a_dag_keeps_the_edges(rng, n):
    J, h = oracle.random_precision(n, rng, density=min(0.3, 3 / n)), rng.normal(size=n)
    order = rng.permutation(n).tolist()
    dag = sg.GraphicalModel(J, h).to_dag(order)
    assert all(order.index(parent) < order.index(child) for parent, child in arcs(dag))
    assert_matches(dag, oracle.moments(J, h))
    assert dag.to_model().J.nnz == np.count_nonzero(J)


def test_fill_cancels_when_a_dag_is_moralised():
    J = oracle.random_precision(10, 0)
    rebuilt = sg.GaussianDAG.from_networkx(sg.GraphicalModel(J).to_dag().graph)
    assert rebuilt.weights.nnz > np.count_nonzero(np.triu(J, 1))
    assert_allclose(rebuilt.to_model().J.toarray(), J, rtol=1e-10)


def test_tolerance_drops_weak_arcs_whatever_the_units():
    scale = np.outer(*[[1e-8, 1e8]] * 2)
    model = sg.GraphicalModel(scale * [[1, 1e-4], [1e-4, 1]], mean=[1, 2])
    for order in ([0, 1], [1, 0]):
        assert arcs(model.to_dag(order)) == {tuple(order)}
        thinned = model.to_dag(order, tolerance=1e-3)
        assert not arcs(thinned) and thinned.to_model().is_separated(0, 1)
        assert_allclose(thinned.mean(), model.mean())


def test_to_dag_refuses_bad_orders_and_improper_models():
    model = sg.GraphicalModel(np.eye(3), nodes=["a", "b", "c"])
    with pytest.raises(ValueError, match="leaves out 'b'"):
        model.to_dag(["c", "a"])
    with pytest.raises(ValueError, match="'a' is listed twice"):
        model.to_dag(["c", "a", "a"])
    with pytest.raises(sg.NotPositiveDefiniteError):
        sg.GraphicalModel(oracle.path_laplacian(3)).to_dag()


def test_collider():
    G = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])
    dag = sg.GaussianDAG(nx.to_scipy_sparse_array(G), noise_variance=1, nodes=G)
    assert dag.is_separated("a", "b") and not dag.to_model().is_separated("a", "b")
    for known in "cd":
        assert not dag.is_separated("a", "b", given=known)
        assert dag.find_path("a", "b", given=known) == ["a", "c", "b"]
    assert dag.condition({"d": 0.0}).covariance("a", "b") == pytest.approx(-1 / 4)
    assert dag.find_separator("a", "c") is None and dag.find_separator("a", "b") == set()
    assert dag.find_separator(["a", "b"], "d") == {"c"} and dag.markov_blanket("a") == {"b", "c"}


def test_noise_is_a_variance():
    dag = sg.GaussianDAG([[0, 3, 0], [0, 0, 1], [0, 0, 0]], noise_variance=[4, 1, 1])
    assert_allclose(dag.variance(), [4, 37, 38])
    assert_allclose(dag.condition({2: 19}).mean(), [6, 37 / 2])


def test_ecoli(data):
    network = json.loads((data / "networks" / "ecoli70.json").read_text())
    G = nx.DiGraph()
    for node, law in network["cpds"].items():
        weights = {name: value for name, (value,) in law["coefficients"].items()}
        G.add_node(node, intercept=weights.pop("(Intercept)"), noise_variance=law["variance"][0])
        G.add_weighted_edges_from((parent, node, weight) for parent, weight in weights.items())
    dag = sg.GaussianDAG.from_networkx(G)
    assert (len(dag), dag.weights.nnz, dag.to_model().graph.size()) == (46, 70, 84)
    assert dag.to_model().logdet() == pytest.approx(47.66806338, abs=1e-8)
    assert dag.mean("aceB") == pytest.approx(-1.495753089, abs=1e-9)
    assert dag.variance("aceB") == pytest.approx(1.853080521, abs=1e-9)
    rng = np.random.default_rng(0)
    for _ in range(200):
        a, b, *known = rng.permutation(dag.nodes)[: rng.integers(2, 9)]
        assert dag.is_separated(a, b, given=known) == nx.is_d_separator(G, a, b, set(known))


def test_long_chains_and_large_families_need_no_information_form():
    n = 100_000
    walk = sg.GaussianDAG(sparse.eye_array(n, k=-1), noise_variance=1)
    assert_allclose(walk.variance(), np.arange(n, 0, -1), rtol=1e-14)
    star = sparse.coo_array((np.ones(n - 1), (np.arange(1, n), np.zeros(n - 1, int))), (n, n))
    total = sg.GaussianDAG(star, noise_variance=1)
    assert total.variance(0) == n and total.find_path(1, 2, given=0) == [1, 0, 2]
    assert_allclose(total.condition({0: n}).mean(), 1)
    with pytest.raises(MemoryError, match="couples up to"):
        total.to_model().J  # noqa: B018


def test_nodes_with_many_parents_do_not_fill_the_information_form():
    n, rng = 600, np.random.default_rng(0)
    B = np.diag(rng.uniform(0.2, 0.9, n - 1), 1)
    for hub in (400, 550):  # each has descendants, and one is a parent of the other
        B[:hub, hub] = rng.uniform(0.5, 1, hub)
    noise, intercept = rng.uniform(0.5, 2, (2, n))
    model = sg.GaussianDAG(B, noise_variance=noise, intercept=intercept).to_model()
    assert "2 dense rows" in repr(model) and model.null_space is None
    A = np.eye(n) - B.T
    assert_allclose(model.J.toarray(), A.T / noise @ A, atol=1e-12)
    assert_allclose(model.variance(), np.linalg.inv(A) ** 2 @ noise, rtol=1e-9)
    assert_allclose(model.h, A.T @ (intercept / noise), atol=1e-6)
    assert model.logdet() == pytest.approx(-np.log(noise).sum())
    assert not model.is_separated(0, 2, given=[1, 400, 550])


@pytest.mark.parametrize(("width", "noise"), [(20, 1.0), (20, 0.0), (300, 1.0), (300, 0.0)])
def test_variances_of_deep_dags_by_sweep_factor_and_ancestors(width, noise):
    depth = 12_000 // width if width < 100 else 12
    rng = np.random.default_rng(0)
    step = sum(np.eye(width)[rng.permutation(width)] for _ in range(20)) / 20
    B = sparse.kron(sparse.eye_array(depth, k=1), step)
    dag = sg.GaussianDAG(B, noise_variance=np.r_[np.ones(width * depth - 1), noise])
    covariance, expected = np.zeros((width, width)), []
    for layer in dag.noise_variance.reshape(depth, width):
        covariance = step.T @ covariance @ step + np.diag(layer)
        expected.extend(covariance.diagonal())
    assert_allclose(dag.variance(), expected)
    assert_allclose(dag.predict(sparse.eye_array(len(dag), format="csr")[::7])[1], expected[::7])


def test_a_noiseless_node_has_a_surface_but_no_information_form():
    dag = sg.GaussianDAG([[0, 1], [0, 0]], noise_variance=[1, 0], nodes=["x", "copy"])
    assert dag.logpdf([1, 1.001]) == -np.inf
    with pytest.raises(sg.NotPositiveDefiniteError, match="'copy' has no noise"):
        dag.to_model()


def by_inverse(B, noise):
    root = np.linalg.inv(np.eye(len(B)) - B.T) * np.sqrt(noise)
    return root @ root.T


@pytest.mark.parametrize(
    "kind", ["polytree", "dense", "band", "shallow", "hubs", "hubs that cancel"]
)
def test_each_way_to_the_variances(kind):
    n, rng = 500, np.random.default_rng(0)
    B, later = np.zeros((n, n)), np.arange(1, n)
    if kind == "polytree":
        B[later, rng.integers(later)] = 0.9
    elif kind == "dense":
        B = np.triu(rng.normal(size=(n, n)), 1) / n**0.5
    elif kind == "band":
        B[later - 1 - rng.integers(later.clip(max=9), size=(2, n - 1)), later] = 0.5
    elif kind == "shallow":
        B[rng.integers(n // 2, size=(2, n // 2)), np.arange(n // 2, n)] = 0.5
    else:
        B[later - 1, later] = 0.7
        B[:250, [300, 400]] = rng.normal(size=(250, 2))
    if kind == "hubs that cancel":  # two sums of the same vague node, and their difference
        B[0, [300, 400]], B[:, 450] = 1e5, 0
        B[[300, 400], 450] = 1, -1
    noise, shuffle = rng.uniform(0.5, 2, n), rng.permutation(n)
    expected = by_inverse(B, noise)[shuffle][:, shuffle]
    dag = sg.GaussianDAG(B[shuffle][:, shuffle], noise_variance=noise[shuffle])
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(dag.variance(), expected.diagonal(), 1e-7)
    assert_allclose(dag.covariance(dag.nodes) / scale, expected / scale, atol=1e-9)
    block = dag.covariance(range(300), range(200, n))
    assert_allclose(block / scale[:300, 200:], (expected / scale)[:300, 200:], atol=1e-9)


@pytest.mark.parametrize("n", [3, 3000])
def test_parents_that_all_but_cancel(n):
    """The last node is the difference between a vague node and its noisy copy."""
    B = sparse.eye_array(n, k=1, format="lil")
    B[n - 3, n - 1] = -1
    dag = sg.GaussianDAG(B, noise_variance=np.r_[1e15 / 3, np.ones(n - 1)])
    assert dag.variance(n - 1) == pytest.approx(2, 1e-12)


def test_a_noiseless_total_of_many_nodes():
    n = 50_000
    star = sparse.coo_array((np.ones(n), (np.arange(n), np.full(n, n))), (n + 1, n + 1))
    parts = sg.GaussianDAG(star, noise_variance=np.r_[np.ones(n), 0]).condition({n: n})
    assert_allclose(parts.mean(), 1)
    assert_allclose(parts.variance(), 1 - 1 / n)


def test_noiseless_nodes_condition_sparsely():
    """An ARMA process has one noise for two states, and none in its sensor."""
    chain = sg.StateSpaceModel(
        transition=[[0.5, 1], [0, 0]],
        noise_gain=[1, 3],
        transition_cov=1,
        observation=[1, 0],
        initial="stationary",
    )
    steps = 12_000
    _, y = chain.simulate(steps, rng=0)
    y[::7] = np.nan
    given = chain.to_dag(steps).condition({("y", t, 0): y[t, 0] for t in range(steps) if t % 7})
    smoothed = chain.smooth(y)
    assert_allclose(given.mean()[: 2 * steps], smoothed.mean.ravel(), atol=1e-9)
    assert_allclose(given.variance()[: 2 * steps], smoothed.variance.ravel(), atol=1e-9)


def test_impossible_values_of_noiseless_nodes():
    dag = sg.GaussianDAG([[0, 2, 0], [0, 0, 1], [0, 0, 0]], noise_variance=[1, 0, 1])
    assert dag.condition({0: 1, 1: 2}).mean() == pytest.approx([2])
    with pytest.raises(ValueError, match="impossible"):
        dag.condition({0: 1, 1: 3})


def test_a_precise_node_does_not_round_its_parent_away():
    dag = sg.GaussianDAG(np.eye(3, k=1), noise_variance=[1, 1e-20, 1])
    assert_allclose(dag.to_model().variance(), [1, 1, 2])
    assert_allclose(dag.condition({2: 2.0}).covariance([0], [1]), [[0.5]])
    assert_allclose(dag.condition({1: 2.0}).variance(), [1e-20, 1])


def test_marginals_and_conditionals_where_the_information_form_has_no_digits():
    n = 20_000
    B = 2 * sparse.eye_array(n, k=1) - sparse.eye_array(n, k=2)
    walk, t = sg.GaussianDAG(B, noise_variance=1), np.arange(1.0, n + 1)
    variance, with_first = t * (t + 1) * (2 * t + 1) / 6, t
    ends = walk.marginal([0, n - 1])
    assert_allclose(ends.variance(), variance[[0, -1]])
    assert_allclose(np.linalg.inv(ends.J.toarray()), [[1, n], [n, variance[-1]]])
    assert ends.sample(3).shape == (3, 2) and not ends.is_separated(0, n - 1)
    given = pickle.loads(pickle.dumps(walk.condition({0: 2.0})))
    assert_allclose(given.mean(), 2 * with_first[1:])
    assert_allclose(given.variance(), variance[:-1])
    assert_allclose(given.covariance([1, 2]), [[1, 2], [2, 5]])
    assert walk.partial_correlation(0, 3, given=[1, 2]) == pytest.approx(0, abs=1e-10)


def test_an_explosive_chain_is_an_error():
    dag = sg.GaussianDAG(10 * sparse.eye_array(400, k=1), noise_variance=1)
    for query in (dag.variance, dag.sample, dag.to_gaussian, lambda: dag.predict(np.ones(400))):
        with pytest.raises(OverflowError, match="variance of node 155"):
            query()


def test_stored_zeros_are_no_arcs_and_the_callers_matrix_is_its_own():
    B = sparse.csr_array(([1.0, 0.0], ([0, 1], [1, 0])))
    dag = sg.GaussianDAG(B, noise_variance=1)
    B.data[:] = dag.weights.data[:] = dag.noise_variance[:] = 7
    assert B.nnz == 2 and dag.variance().tolist() == [1, 2]


def test_no_nodes():
    dag = sg.GaussianDAG([[0]], noise_variance=1).intervene({0: 1.0})
    assert dag.variance().shape == (0,) and dag.sample(2).shape == (2, 0) and dag.entropy() == 0
    assert dag.is_separated((), ()) and len(dag.to_model().to_dag()) == len(dag.graph) == 0


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ([[0, 0, 0], [1, 0, 1], [0, 1, 0]], {}, "cycle: 'b' -> 'c' -> 'b'"),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], {}, "cycle: 'a' -> 'b' -> 'c' -> 'a'"),
        (np.diag([0, 1, 0]), {}, "cycle: 'b' -> 'b'"),
        (np.zeros((3, 2)), {}, "must be square"),
        (np.diag([np.nan, 0], 1), {}, "finite.* at node 'b'"),
        (np.zeros((3, 3)), {"noise_variance": [1, -1, 1]}, "negative.* at node 'b'"),
        (np.zeros((3, 3)), {"intercept": [1, 2]}, "intercept has shape"),
    ],
)
def test_bad_input_is_refused(weights, options, message):
    with pytest.raises(ValueError, match=message):
        sg.GaussianDAG(weights, nodes=["a", "b", "c"], **{"noise_variance": 1} | options)


def test_queries_along_the_arcs_need_no_room_for_the_moral_graph(monkeypatch):
    rng, n = np.random.default_rng(0), 90
    B = np.triu(rng.normal(size=(n, n)), 1) / n**0.5
    dag, expected = sg.GaussianDAG(B, noise_variance=1), moments(B, np.ones(n), 0.0)
    monkeypatch.setattr(sg.memory, "fits", lambda size: size < 40 * n * n)
    with pytest.raises(MemoryError):
        dag.to_model()
    J, rest = np.linalg.inv(expected.covariance), expected.condition([0, 1], [1.0, 2.0])
    scale = np.sqrt(J.diagonal())
    assert_allclose(dag.partial_correlation(3, [5, 9]), -J[3, [5, 9]] / scale[3] / scale[[5, 9]])
    assert_allclose(dag.estimator(range(2, n), [0, 1])([1.0, 2.0]), rest.mean)
    given, A = dag.condition([0, 1], [1.0, 2.0]), rng.normal(size=(3, n - 2))
    assert_allclose(given.predict(A)[1], rest.transform(A).variance)
    assert_allclose(given.covariance([6, 4], [9]), rest.covariance[[4, 2]][:, [7]])


@pytest.mark.parametrize("level", [0, 4e6])
def test_the_surface_is_as_thin_at_any_origin(level):
    dag = sg.GaussianDAG([[0, 1], [0, 0]], noise_variance=[1, 0], intercept=[level, 0])
    near, off = dag.logpdf([[level, level + 1e-15], [level, level + 1e-4]])
    assert near == pytest.approx(-np.log(4 * np.pi) / 2) and off == -np.inf

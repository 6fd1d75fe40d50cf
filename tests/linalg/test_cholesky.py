import pickle
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning

import sparseggm as sg
from sparseggm.linalg import cholesky
from sparseggm.linalg.engine.simplicial import SimplicialFactor
from sparseggm.structure.ordering import ORDERINGS
from tests.linalg.matrices import GRAPHS, laplacian, on_graph

CLOSE = {"rtol": 1e-9, "atol": 1e-12}


def assert_matches_dense(factor, J):
    n, rng = J.shape[0], np.random.default_rng(1)
    dense = J.toarray()
    inverse = np.linalg.inv(dense)
    assert_allclose(factor.logdet(), np.linalg.slogdet(dense)[1], **CLOSE)
    assert_allclose(factor.inverse_diagonal(), inverse.diagonal(), **CLOSE)
    for shape in [(n,), (n, 0), (n, 1), (n, 3), (n, 70)]:
        b = rng.standard_normal(shape)
        assert_allclose(factor.solve(b), inverse @ b, **CLOSE)
    assert_allclose(
        factor._solver.selected_inverse(factor._solver.J.pattern), inverse[dense != 0], **CLOSE
    )
    selected = factor.selected_inverse().tocoo()
    assert_allclose(selected.data, inverse[selected.coords], **CLOSE)
    assert selected.toarray()[dense != 0].all()
    order, L = factor.triangle()
    assert_allclose(L.toarray(), np.linalg.cholesky(dense[np.ix_(order, order)]), **CLOSE)
    rows, columns = rng.permutation(n)[:4], rng.permutation(n)[:7]
    assert_allclose(
        factor._solver.inverse_block(rows, columns), inverse[np.ix_(rows, columns)], **CLOSE
    )
    A = rng.standard_normal((9, n)) * (rng.random((9, n)) < 3 / max(n, 1))
    assert_allclose(factor._solver.quadratic_forms(A), ((A @ inverse) * A).sum(axis=1), **CLOSE)


@pytest.mark.parametrize("name", GRAPHS)
def test_every_answer_matches_dense_algebra(name, backend):
    J = on_graph(GRAPHS[name]())
    assert_matches_dense(cholesky(J, backend=backend), J)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("ordering", ORDERINGS)
def test_every_ordering_in_many_parts(name, ordering, many_parts):
    J = on_graph(GRAPHS[name]())
    assert_matches_dense(cholesky(J, ordering=ordering), J)


@settings(suppress_health_check=list(HealthCheck))
@given(n=st.integers(1, 90), degree=st.integers(0, 8), seed=st.integers(0, 2**31))
def test_random_graphs_in_random_orders(n, degree, seed, backend, many_parts):
    J = on_graph(nx.gnp_random_graph(n, degree / n, seed=seed), seed)
    order = np.random.default_rng(seed).permutation(n)
    assert_matches_dense(cholesky(J, ordering=order, backend=backend), J)


@given(n=st.integers(1, 90), degree=st.integers(0, 8), seed=st.integers(0, 2**31))
def test_random_graphs_column_by_column(n, degree, seed):
    J = on_graph(nx.gnp_random_graph(n, degree / n, seed=seed), seed)
    factor = cholesky(J, ordering=np.random.default_rng(seed).permutation(n))
    assert isinstance(factor._L, SimplicialFactor)
    assert_matches_dense(factor, J)


def test_each_kind_of_graph_takes_its_own_path(many_parts):
    def triangle(name):
        return cholesky(on_graph(GRAPHS[name]()))._L

    for name in ("chain", "band", "tree", "ring", "strip"):
        assert isinstance(triangle(name), SimplicialFactor)
    assert len(triangle("grid").plan.subtrees) > 10
    fronts = triangle("hubs").plan.fronts
    assert ((fronts["pivots"] == 0) & ~fronts["is_ghost"]).any(), "no sink"


PUBLISHED = {
    "LFAT5": 73.5327761433,
    "bcsstk03": 2110.43874401,
    "494_bus": 1628.40603261,
    "nos7": 2482.72272443,
    "gr_30_30": 1762.52092256,
    "1138_bus": 4240.8211845,
    "bcsstk14": 30355.0206183,
    "bcsstk18": 178262.815928,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_log_determinants_of_the_collection(name, data, backend):
    J = sg.load(data / "matrices" / f"{name}.mtx").J
    assert cholesky(J, backend=backend).logdet() == pytest.approx(PUBLISHED[name], rel=1e-9)


def test_samples_have_the_covariance(backend, many_parts):
    J = on_graph(nx.grid_2d_graph(3, 20))
    factor = cholesky(J, backend=backend)
    draws = factor._solver.sample(40_000, np.random.default_rng(0))
    whitened = draws @ np.linalg.cholesky(J.toarray())
    assert abs(whitened.T @ whitened / len(draws) - np.eye(60)).max() < 0.03
    assert_allclose(factor._solver.sample(40_000, np.random.default_rng(0)), draws, rtol=0, atol=0)


def test_refactor_reuses_the_analysis_only_for_the_same_pattern(backend):
    graph = GRAPHS["cube"]()
    first = cholesky(on_graph(graph), backend=backend)
    same = first.refactor(on_graph(graph, 5))
    assert same._solver.analysis is first._solver.analysis
    assert_matches_dense(same, on_graph(graph, 5))
    assert_matches_dense(first, on_graph(graph))
    graph.add_edge((0, 0, 0), (8, 8, 7))
    assert_matches_dense(first.refactor(on_graph(graph)), on_graph(graph))
    with pytest.raises(ValueError, match="2 rows"):
        first.refactor(np.eye(2))


def test_a_factor_pickles_and_serves_many_threads(backend, many_parts):
    J = on_graph(GRAPHS["grid"]())
    factor = pickle.loads(pickle.dumps(cholesky(J, backend=backend)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_matches_dense, [factor] * 4, [J] * 4))


def test_many_entries_of_a_long_chain():
    n, rho = 30_000, 0.999
    diagonal = np.r_[1, np.full(n - 2, 1 + rho**2), 1]
    J = sp.diags_array([-rho, diagonal, -rho], offsets=[-1, 0, 1], shape=(n, n)) / (1 - rho**2)
    nodes = np.random.default_rng(0).permutation(n)[:200]
    expected = rho ** abs(nodes[:, None] - nodes)
    factor = cholesky(J)
    assert_allclose(factor._solver.inverse_block(nodes, nodes), expected, rtol=1e-7)
    paths, _ = factor._solver._covariances._dissected.restrict(np.int32([0]))
    assert paths.n < n / 100


@pytest.mark.parametrize("name", ["chain", "band", "tree", "ring", "grid", "hubs", "components"])
def test_singular_matrices_are_refused(name, backend, many_parts):
    for seed in range(6):
        with pytest.raises(sg.NotPositiveDefiniteError, match="singular"):
            cholesky(laplacian(GRAPHS[name](), seed), backend=backend)


@pytest.mark.parametrize("name", ["chain", "strip", "tree", "grid"])
def test_an_indefinite_matrix_names_the_node(name, backend, many_parts):
    J = on_graph(GRAPHS[name]()).tolil()
    J[77, 77] = -1
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"J\[77, 77\] = -1") as caught:
        cholesky(J, backend=backend)
    assert caught.value.node == 77


@pytest.mark.parametrize("J", [2 - np.eye(3), [[2, -2], [-2, 2]], [[0]], [[0, 1], [1, 0]]])
def test_small_matrices_that_are_not_positive_definite(J, backend):
    with pytest.raises(sg.NotPositiveDefiniteError):
        cholesky(J, backend=backend)


def test_bad_scaling_is_not_singularity(backend):
    factor = cholesky([[1e-20, -0.5], [-0.5, 1e20]], backend=backend)
    assert_allclose(factor.inverse_diagonal(), [4e20 / 3, 4e-20 / 3])


@pytest.mark.parametrize("name", ["chain", "grid"])
def test_ill_conditioning_warns(name, many_parts):
    J = laplacian(GRAPHS[name]())
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        cholesky(J + 1e-11 * sp.eye_array(J.shape[0]))


def test_a_factor_too_large_is_refused_with_its_size():
    n = 400_000
    spokes = sp.coo_array((np.ones(n - 1), ([0] * (n - 1), range(1, n))), shape=(n, n))
    with pytest.raises(MemoryError, match=r"needs 1\.3 TB"):
        cholesky(spokes + spokes.T + n * sp.eye_array(n), ordering="natural")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordering": "amd"}, "ordering must be"),
        ({"ordering": [0, 0, 1]}, "row 0 more than once"),
        ({"ordering": [0, 1]}, "leaves out 2"),
        ({"ordering": [0, 1, 3]}, "row 3"),
        ({"ordering": [0.0, 1.0, 2.0]}, "row numbers"),
        ({"backend": "gpu"}, "backend must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        cholesky(np.eye(3), **options)


@pytest.mark.parametrize(
    ("b", "message"), [([1, 2], "shape"), ([1, np.nan, 3], "row 1"), ([1j, 0, 0], "complex")]
)
def test_bad_right_hand_sides(b, message):
    with pytest.raises(ValueError, match=message):
        cholesky(np.eye(3)).solve(b)

"""The iterative backend, against the direct engine and dense algebra."""

import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparseggm as sg
from sparseggm.linalg.iterative import multigrid, operator, rao_blackwell, refinement, square_root
from sparseggm.linalg.solvers import iterative


@pytest.fixture(autouse=True)
def many_levels(monkeypatch):
    """Give small models the levels, shares and blocks of large ones."""
    monkeypatch.setattr(multigrid, "COARSEST", 60)
    monkeypatch.setattr(rao_blackwell, "CORE", 600)
    monkeypatch.setattr(rao_blackwell, "HALO", 600)


def observed(prior, share=0.03, noise_variance=1.0):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(len(prior)) < share, rng.standard_normal(len(prior)), np.nan)
    return prior.observe(y, noise_variance=noise_variance)


def with_rows(rows, noise_variance):
    prior, rng = sg.grid((24, 24), diagonal=0.01), np.random.default_rng(1)
    H = rows(prior, rng)
    return prior.observe(rng.standard_normal(H.shape[0]), H, noise_variance=noise_variance)


def disease_map(units=1.0):
    areas, rng = sg.icar(nx.grid_2d_graph(18, 18)), np.random.default_rng(2)
    prior = sg.join({"beta": sg.iid(2, precision=0), "u": areas, "v": sg.iid(324)})
    X = np.column_stack([np.ones(324), units * rng.standard_normal(324)])
    H = prior.design({"beta": X, "u": sp.eye_array(324), "v": sp.eye_array(324)})
    return prior.observe(rng.standard_normal(324), H, noise_variance=0.1)


def on_a_mesh(smoothness):
    mesh = sg.mesh(np.random.default_rng(3).random((200, 2)), max_edge=0.08)
    return observed(sg.matern(mesh, range=0.3, std=1, smoothness=smoothness), 0.1, 0.1)


def least_squares():
    """So many flat nodes that it takes a solve to tell whether the data fix them all."""
    D = sp.vstack([sp.eye_array(1, 200), sp.eye_array(199, 200, k=1) - sp.eye_array(199, 200)])
    return sg.iid(200, precision=0).observe(np.ones(200), D, noise_variance=1)


def intercept(noise_variance):
    field, rng = sg.matern((8, 8, 8), range=4), np.random.default_rng(5)
    prior, rows = sg.join({"b": sg.iid(1, precision=0), "f": field}), sp.eye_array(512).tocsr()[::5]
    y, H = 2 + rng.standard_normal(103), prior.design({"b": 1, "f": rows})
    return prior.observe(y, H, noise_variance=noise_variance)


def label_spreading():
    """Diagonally dominant, but only in other units."""
    L = nx.normalized_laplacian_matrix(nx.barabasi_albert_graph(500, 2, seed=0))
    return sg.GraphicalModel(L + 0.01 * sp.eye_array(500), np.arange(500) % 3)


MASK = np.random.default_rng(4).random((30, 30)) < 0.6
MODELS = {
    "cube": lambda: observed(sg.grid((9, 9, 9))),
    "order 2": lambda: observed(sg.grid((24, 24), order=2), 0.1),
    "masked": lambda: observed(sg.grid((30, 30), mask=MASK, diagonal=1e-3)),
    "mesh": lambda: on_a_mesh(1),
    "smoother mesh": lambda: on_a_mesh(2),
    "hubs": lambda: observed(sg.icar(nx.barabasi_albert_graph(600, 1, seed=0))),
    "components": lambda: observed(sg.icar(nx.gnm_random_graph(700, 330, seed=0))),
    "chain": lambda: observed(sg.chain(700)),
    "product": lambda: observed(
        sg.kron(sg.grid((7, 7), diagonal=0.1), sg.autoregressive(9, [0.8]))
    ),
    "fixed effects": disease_map,
    "covariate in other units": lambda: disease_map(1e6),
    "precise data": lambda: observed(sg.grid((24, 24)), noise_variance=1e-20),
    "exact data": lambda: observed(sg.grid((24, 24)), noise_variance=0),
    "short constraints": lambda: with_rows(
        lambda prior, rng: sg.interpolation(prior, 23 * rng.random((70, 2))), 0
    ),
    "dense rows": lambda: with_rows(lambda prior, rng: rng.random((3, len(prior))), 1),
    "conditioned": lambda: sg.grid((24, 24)).condition({(0, 0): 1.0, (20, 9): -1.0}),
    "marginal": lambda: observed(sg.grid((24, 24))).marginal(list(np.ndindex(20, 20))),
    "assembled": lambda: observed(sg.GraphicalModel(sg.grid((24, 24)).J)),
    "assembled, order 2": lambda: observed(
        sg.GraphicalModel(sg.grid((20, 20), order=2).J, null_space=np.ones((400, 1))), 0.2
    ),
    "intercept": lambda: intercept(1e-3),
    "label spreading": label_spreading,
    "least squares": least_squares,
}


@pytest.fixture(params=MODELS)
def pair(request):
    direct = MODELS[request.param]()
    return direct, direct.with_backend("iterative")


def test_moments(pair):
    direct, model = pair
    nodes = [direct.nodes[k] for k in (0, 1, 77, len(direct) - 1)]
    std, rows = direct.std(), np.random.default_rng(0).standard_normal((2, len(direct)))
    close = {"rtol": 1e-7, "atol": 1e-8 * std.max() ** 2}
    assert (np.abs(model.mean() - direct.mean()) <= 1e-6 * std + 1e-12).all()
    assert_allclose(model.variance(nodes), direct.variance(nodes), **close)
    assert_allclose(model.covariance(nodes), direct.covariance(nodes), **close)
    assert_allclose(model.covariance(nodes[1], None), direct.variance(nodes[1]), **close)
    assert_allclose(model.predict(rows), direct.predict(rows), rtol=1e-6)


def test_samples_are_white_under_the_true_covariance(pair):
    """The leading axes, which the data's noise drives, are tested apart from the many others."""
    direct, model = pair
    scale = unit(direct)
    variances, axes = np.linalg.eigh(direct.covariance(direct.nodes) / np.outer(scale, scale))
    kept, draws = variances > 1e-9, (model.sample(60, rng=0) - direct.mean()) / scale
    white = draws @ axes[:, kept] / np.sqrt(variances[kept])
    for part in np.split(white, [-50, -3], axis=1):
        assert abs(np.mean(part**2) - 1) < 4 * np.sqrt(2 / part.size)
    assert np.abs(draws @ axes[:, ~kept]).max(initial=0) < 1e-4


def unit(model):
    return np.where(model.std() > 0, model.std(), 1)


def test_estimated_variances(pair):
    """The direct engine's samples are so quick that a small bias would show."""
    direct, _ = pair
    variance, error = direct.estimate_variance(samples=2000, rng=0)
    assert (np.abs(variance - direct.variance()) <= 5 * error).all()
    assert np.median(error) < 0.5 * np.sqrt(2 / 2000) * np.median(variance)


def test_estimates_are_unbiased_and_their_errors_honest():
    model = observed(sg.grid((9, 9, 9)), 0.3)
    runs = np.array([model.estimate_variance(rng=seed) for seed in range(80)])
    misses, errors = runs[:, 0] - model.variance(), runs[:, 1]
    assert 0.925 < np.mean(np.abs(misses) <= 2 * errors) < 0.96
    assert abs(np.mean(misses / errors.mean(axis=0))) < 0.1


@pytest.mark.slow
def test_a_cube_s_variances_to_a_percent(monkeypatch):
    monkeypatch.undo()
    direct = observed(sg.grid((32, 32, 32)), 0.1)
    variance, error = direct.with_backend("iterative").estimate_variance(rng=0)
    assert np.median(np.abs(variance / direct.variance() - 1)) < 0.01
    assert 0.9 < np.mean(np.abs(variance - direct.variance()) <= 2 * error) < 0.98


@given(st.integers(0, 2**32), st.integers(1, 150), st.floats(0, 5))
def test_the_residual_in_any_units(seed, n, decades):
    rng = np.random.default_rng(seed)
    D = sp.csr_array(rng.standard_normal((2 * n, n)) * (rng.random((2 * n, n)) < 2 / n))
    units = 10 ** rng.uniform(-decades / 2, decades / 2, n)
    J, h = (D.T @ D).toarray() + 0.01 * np.eye(n), rng.standard_normal(n)
    scaled = units[:, None] * J * units
    mean = sg.GraphicalModel(scaled, units * h, backend="iterative").mean()
    assert np.linalg.norm(scaled @ mean - units * h) <= 1e-10 * np.linalg.norm(units * h)
    assert_allclose(units * mean, np.linalg.solve(J, h), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_extreme_scales(scale):
    direct = observed(sg.grid((20, 20)))
    for J, h in (scale * direct.J, scale * direct.h), (direct.J, scale * direct.h):
        mean = sg.GraphicalModel(J, h, backend="iterative").mean()
        assert_allclose(mean * (J[0, 0] / direct.J[0, 0] / scale), direct.mean(), atol=1e-8)


def test_a_vast_h_does_not_hide_a_weak_direction():
    level = sg.GraphicalModel(J := MODELS["cube"]().J, J @ (1e9 + np.arange(729.0)))
    for direct in intercept(1e-9), level:
        misses = direct.with_backend("iterative").mean() - direct.mean()
        assert (np.abs(misses) < 1e-2 * direct.std()).all()


def test_dominance_in_any_units_needs_no_factor(monkeypatch):
    monkeypatch.delattr(square_root, "checked_cholesky")
    assert label_spreading().with_backend("iterative").sample(rng=0).shape == (500,)


def test_the_largest_numbers():
    assert sg.GraphicalModel(np.eye(2), [1e308, 1], backend="iterative").mean()[0] == 1e308


def test_a_hub_does_not_copy_the_samples():
    model = sg.car(nx.star_graph(20_000), rho=0.5)
    model.estimate_variance(samples=2)
    tracemalloc.start()
    model.estimate_variance(samples=2000, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.2 * 4 * 2000 * len(model)


def test_multigrid_takes_few_steps_however_sparse_the_data(monkeypatch):
    monkeypatch.setattr(refinement, "MULTIGRID_PACE", refinement.Pace(1e3, 12))
    model = sg.grid((200, 200)).observe({(0, 0): 1.0, (199, 199): -1.0}, noise_variance=1)
    assert_allclose(model.with_backend("iterative").mean(), model.mean(), atol=1e-8)


@pytest.mark.parametrize("constant", ["SHARE", "LEAST_ENTRIES"])
def test_threads_share_rows_or_solves(monkeypatch, constant):
    monkeypatch.setattr(operator if constant == "SHARE" else iterative, constant, 1000)
    direct = MODELS["cube"]()
    nodes = list(direct.nodes)[::100]
    assert_allclose(direct.with_backend("iterative").covariance(nodes), direct.covariance(nodes))


def test_a_seed_repeats_whatever_was_asked_before():
    model = MODELS["cube"]().with_backend("iterative")
    assert_array_equal(model.sample(2, rng=5), model.sample(2, rng=5))
    assert_array_equal(pickle.loads(pickle.dumps(model)).mean(), model.mean())


def test_derived_models_inherit_it(tmp_path):
    prior = sg.grid((5, 5), diagonal=0.1, order=2).with_backend("iterative")
    sg.save(tmp_path / "prior.npz", prior)
    for model in (
        prior,
        observed(prior, 0.5),
        prior.condition({(0, 0): 1.0}),
        prior.constrain(np.ones(25)),
        prior.with_parameters(2 * prior.J),
        sg.join({"a": sg.iid(2), "b": prior}),
        sg.join({"a": sg.grid(4, diagonal=1.0), "b": sg.iid(2)})
        .with_backend("iterative")
        .block("a"),
        sg.load(tmp_path / "prior.npz", backend="iterative"),
    ):
        with pytest.raises(NotImplementedError, match=r"estimate_variance\(\)"):
            model.variance()
        with pytest.raises(NotImplementedError, match=r'with_backend\("native"\)'):
            model.logdet()
        assert np.isfinite(model.with_backend("native").logdet())


def test_queries_that_need_only_solves():
    direct = MODELS["cube"]()
    model, (a, b, c) = direct.with_backend("iterative"), list(direct.nodes)[3:6]
    for ask in (
        lambda m: m.partial_correlation(a, c, given=b),
        lambda m: m.marginal([a, c]).variance(),
        lambda m: m.marginal([a, c]).J.toarray(),
        lambda m: m.covariance_blocks([[a, b], [b, c]]),
        lambda m: m.covariance(m.nodes, a),
        lambda m: m.quantile(0.9, [a, b]),
    ):
        assert_allclose(ask(model), ask(direct), rtol=1e-7)


def test_too_many_solves_are_refused():
    model = sg.grid((110, 110), diagonal=1.0).with_backend("iterative")
    with pytest.raises(NotImplementedError, match="each of these 12,100 nodes"):
        model.variance(model.nodes)


def laplacian(n=30):
    return sg.grid((n, n)).J


BAD = {
    "negative diagonal": lambda: sp.diags_array([1.0, -1.0]),
    "empty row": lambda: sp.diags_array([1.0, 0.0]),
    "indefinite": lambda: sp.csr_array([[1.0, 2.0], [2.0, 1.0]]),
    "barely indefinite": lambda: laplacian() - 1e-6 * sp.eye_array(900),
    "singular": laplacian,
    "singular in other units": lambda: laplacian() * np.outer(*[np.linspace(1, 3, 900)] * 2),
    "singular, order 2": lambda: sg.grid((20, 20), order=2).J,
    "one singular component": lambda: sp.block_diag(
        [laplacian() + sp.eye_array(900), laplacian(2)]
    ),
    "singular, with positive entries": lambda: abs(laplacian()),
}


@pytest.mark.parametrize("name", BAD)
def test_a_matrix_that_is_not_positive_definite(name):
    J = BAD[name]()
    nodes, h = [f"n{k}" for k in range(J.shape[0])], np.random.default_rng(0).random(J.shape[0])
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.GraphicalModel(J, h, nodes=nodes, backend="iterative").mean()
    assert caught.value.node in nodes
    with pytest.raises(sg.NotPositiveDefiniteError):
        sg.GraphicalModel(J, backend="iterative").sample()


def test_flat_directions_are_refused():
    D = sp.eye_array(199, 200, k=1) - sp.eye_array(199, 200)
    for model in (
        sg.grid((9, 9)),
        sg.iid(200, precision=0).observe(np.ones(199), D, noise_variance=1),
    ):
        for ask in "mean", "sample", "estimate_variance":
            with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
                getattr(model.with_backend("iterative"), ask)()


def test_a_stalled_solve_gives_its_residual(monkeypatch):
    monkeypatch.setattr(refinement, "MULTIGRID_PACE", refinement.Pace(100, 5))
    with pytest.raises(sg.ConvergenceError, match=r"stalled at a relative residual of \d\.\de-0\d"):
        MODELS["order 2"]().with_backend("iterative").mean()


def test_the_direct_engine_points_here_and_sampling_says_what_it_lacks(monkeypatch):
    prior = sg.grid((45, 45, 45), diagonal=1.0, order=2)
    monkeypatch.setattr("sparseggm.memory.available", lambda: 200_000_000)
    with pytest.raises(MemoryError, match=r'with_backend\("iterative"\)'):
        prior.sample()
    assert prior.with_backend("iterative").sample(rng=0).shape == (45**3,)
    with pytest.raises(MemoryError, match="square root of J"):
        sg.GraphicalModel(prior.J, backend="iterative").sample()


def test_bad_arguments():
    with pytest.raises(ValueError, match="'iterative' or a DaskBackend, not 'cg'"):
        sg.iid(2).with_backend("cg")
    with pytest.raises(ValueError, match="makes no factor"):
        sg.linalg.cholesky([[1.0]], backend="iterative")
    with pytest.raises(ValueError, match="samples must be at least 2"):
        sg.iid(2).estimate_variance(samples=1)
    with pytest.raises(MemoryError, match="1,000,000,000,000 samples"):
        sg.iid(2).estimate_variance(samples=10**12)


def test_no_nodes():
    model = sg.iid(0).with_backend("iterative")
    assert model.mean().shape == model.sample().shape == model.estimate_variance()[0].shape == (0,)

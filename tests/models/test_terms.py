"""Priors and data keep their terms, so answers keep the digits that J and h would round away."""

import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import sparseggm as sg
from sparseggm.linalg import recent
from sparseggm.linalg.equations import echelon
from sparseggm.linalg.solvers import cholesky
from tests import oracle
from tests.models.forms import assert_matches

NORTHING = 4.5e6
MASK = np.random.default_rng(0).random((7, 6)) < 0.7
MAP = nx.disjoint_union_all([nx.petersen_graph(), nx.path_graph(4), nx.empty_graph(1)])


def trend(variance, initial="diffuse"):
    return sg.StateSpaceModel(
        transition=[[1, 1], [0, 1]],
        transition_cov=variance * np.array([[1 / 3, 1 / 2], [1 / 2, 1]]),
        observation=[1, 0],
        observation_cov=1,
        initial=initial,
    )


def rows(model, count=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=count), rng.normal(size=(count, len(model)))


def posterior(model):
    return model.observe(*rows(model), noise_variance=0.3).observe(
        np.cos(np.arange(len(model))), noise_variance=2
    )


MODELS = {
    **{
        f"grid of order {order}, diagonal {d}": lambda order=order, d=d: sg.grid(
            MASK.shape, precision=0.7, order=order, diagonal=d, mask=MASK, periodic=(True, False)
        )
        for order in (1, 2, 3)
        for d in (0, 0.3)
    },
    "full grid": lambda: sg.grid((9, 2, 8), order=2, diagonal=0.1),
    "chain": lambda: sg.chain(12, precision=3, order=3, diagonal=0.2),
    "chain shorter than its order": lambda: sg.chain(2, order=3, diagonal=0.2),
    "autoregression": lambda: sg.autoregressive(9, [0.5, 0, -0.3], noise_variance=2),
    "short autoregression": lambda: sg.autoregressive(2, [0.5, 0, -0.3], noise_variance=2),
    "car": lambda: sg.car(MAP, -0.6, precision=2),
    "car, identity": lambda: sg.car(nx.star_graph(5), 0.4, diagonal="identity"),
    "icar": lambda: sg.icar(MAP, precision=2, scaled=True),
    "product": lambda: sg.kron(sg.icar(MAP), posterior(sg.chain(4, order=2))),
    "product with dense rows": lambda: sg.kron(sg.iid(2), posterior(sg.chain(40))),
    "join": lambda: sg.join({"a": posterior(sg.chain(5)), "b": sg.Gaussian([1, 2], np.eye(2))}),
    "conditional": lambda: (
        posterior(sg.grid((4, 4))).condition({(0, 1): 2.0}).condition({(3, 3): 1})
    ),
    "given by its mean": lambda: sg.chain(6, diagonal=1).with_parameters(mean=np.arange(6.0)),
    "dag": lambda: sg.GaussianDAG(np.eye(4, k=1), noise_variance=2, intercept=1).to_model(),
    "series": lambda: trend(0.5, sg.Gaussian([1, 2], np.eye(2))).posterior([1, np.nan, 3, 2]),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("through", ["nothing", "a file", "a pickle"])
def test_the_terms_add_up_to_j_and_h(name, through, tmp_path):
    model = MODELS[name]()
    if through == "a file":
        sg.save(tmp_path / "model.npz", model)
        model = sg.load(tmp_path / "model.npz")
    elif through == "a pickle":
        model = pickle.loads(pickle.dumps(model))
    form, n = model._law.canonical, len(model)
    J = form.precision.J.to_dense()
    assert_allclose(form.terms.times(np.eye(n)), J, atol=1e-12)
    assert_allclose(form.precision.terms.congruence(np.eye(n)), J, atol=1e-12)
    assert_allclose(form.terms.gradient(np.eye(n)), form.sparse_h[:, None] - J, atol=1e-12)
    if model.constraints is None:
        assert_allclose(model.logdet(), oracle.log_pseudo_determinant(model.J))


def smooth_priors(precision):
    yield sg.chain(20_000, order=2, precision=precision), np.linspace(0, 1, 20_000)
    ramp = np.add.outer(np.linspace(0, 1, 60), np.zeros(50))
    yield sg.grid(ramp.shape, order=2, precision=precision), np.cos(np.pi * ramp) / 1e3
    walks = sg.kron(sg.chain(3000, order=2, precision=precision), sg.autoregressive(3, [0.3]))
    yield walks, np.linspace(0, 1, 3000).repeat(3)


def test_the_evidence_is_smooth_in_the_parameters():
    evidences = [
        [
            prior.log_evidence(1e8 + 1e6 * shape, noise_variance=1)
            for prior, shape in smooth_priors(70 + 1e-7 * k)
        ]
        for k in range(5)
    ]
    assert np.abs(np.diff(evidences, 2, axis=0)).max() < 1e-5


@pytest.mark.parametrize(
    "prior",
    [
        sg.chain(2000, order=2, precision=3.7e7),
        sg.chain(600, order=3, precision=3.7e6),
        sg.grid((40, 50), order=2, precision=3.7e6),
        sg.kron(sg.chain(700, order=2, precision=3.7e6), sg.autoregressive(3, [0.6])),
        sg.GraphicalModel(sg.chain(500, precision=3.7e7).J, null_space=np.ones(500)),
    ],
    ids=["walk", "third order", "grid", "product", "declared"],
)
def test_a_large_level_moves_the_mean_and_nothing_else(prior):
    y = np.random.default_rng(0).normal(size=len(prior))
    first, rest = prior.nodes[0], slice(1, None)
    for ask, part in (
        (lambda level: prior.observe(y + level, noise_variance=1), slice(None)),
        (
            lambda level: prior.condition({first: level}).observe(y[1:] + level, noise_variance=1),
            rest,
        ),
        (lambda level: prior.observe(y + level, noise_variance=np.arange(len(y)) > 0), slice(None)),
    ):
        near, far = ask(0.0), ask(NORTHING)
        assert len(near) == len(y[part])
        assert (abs(far.mean() - NORTHING - near.mean()) <= 1e-8 + 1e-6 * near.std()).all()
    evidences = [prior.log_evidence(y + level, noise_variance=1) for level in (0, NORTHING)]
    assert_allclose(*evidences, rtol=0, atol=1e-5)


@pytest.mark.parametrize("precision", [1e12, 1e16])
def test_the_evidence_allows_for_a_mean_that_its_level_rounds(precision):
    y = (NORTHING + np.random.default_rng(0).normal(size=1500) / 1000) - NORTHING
    walk = sg.chain(1500, order=2, precision=precision)
    for ask in (
        lambda level: walk.log_evidence(y + level, noise_variance=1e-6),
        lambda level: walk.condition([0, 1], [level, level + 2**-27]).log_evidence(
            y[2:] + level, noise_variance=1e-6
        ),
    ):
        assert_allclose(ask(NORTHING), ask(0), rtol=0, atol=1e-6)


@pytest.mark.parametrize("variance", [1e-4, 1e-8, 1e-12])
def test_a_series_posterior_agrees_with_the_smoother(variance):
    y = NORTHING + np.random.default_rng(0).normal(size=2000)
    y[500:900] = np.nan
    expected, found = trend(variance).smooth(y - NORTHING), trend(variance).posterior(y)
    error = found.to_array(found.mean()) - [NORTHING, 0] - expected.mean
    assert (abs(error) < 1e-8 + 1e-6 * expected.std).all()
    assert_allclose(found.to_array(found.variance()), expected.variance, rtol=1e-6)


@pytest.mark.parametrize("vague", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize(
    "field",
    [
        sg.chain(3000, precision=0.3),
        sg.chain(1000, order=2),
        sg.grid((40, 40), order=2),
        sg.kron(sg.autoregressive(5, [0.5]), sg.grid((15, 15))),
    ],
    ids=["walk", "second order", "grid", "product"],
)
def test_a_vague_intercept_beside_a_free_level_keeps_its_prior(field, vague, tmp_path):
    n = len(field)
    y, prior = 50 + np.cos(np.arange(n)), sg.join({"b": sg.iid(1, precision=vague), "u": field})
    H = sparse.hstack([np.ones((n, 1)), sparse.eye_array(n)])
    found, alone = prior.observe(y, H, noise_variance=0.01), field.observe(y, noise_variance=0.01)
    sg.save(tmp_path / "model.npz", found)
    for model in (found, sg.load(tmp_path / "model.npz")):
        assert_allclose(model.variance(), np.r_[0, alone.variance()] + 1 / vague, rtol=1e-6)
        assert abs(model.mean(("b", 0))) < 1e-6 / vague**0.5
    assert_allclose(
        found.predict(H.tocsr()[::50]), alone.predict(sparse.eye_array(n).tocsr()[::50]), 1e-6
    )
    evidence = prior.log_evidence(y, H, noise_variance=0.01)
    assert_allclose(evidence, field.log_evidence(y, noise_variance=0.01), rtol=0, atol=1e-6)
    draws = found.sample(400, rng=0)
    assert_allclose(draws[:, 0].std(), vague**-0.5, rtol=0.15)


def test_a_second_order_walk_keeps_its_digits_across_a_long_gap():
    n = 5000
    found = sg.chain(n, order=2, precision=0.37).condition({0: 0, 1: 1}).variance()
    k = np.arange(1.0, n - 1)
    assert_allclose(found, k * (k + 1) * (2 * k + 1) / 6 / 0.37, rtol=1e-6)


def test_a_tiny_diagonal_is_not_rounded_away():
    path = 2 - 2 * np.cos(np.pi * np.arange(30) / 30)
    for diagonal in (1e-12, 1e-18, 1.1e-18):
        model, spectrum = sg.grid((30, 30), diagonal=diagonal), np.add.outer(path, path) + diagonal
        assert_allclose(model.logdet(), np.log(spectrum).sum(), rtol=0, atol=1e-7)
        assert_allclose(model.variance().sum(), (1 / spectrum).sum(), rtol=1e-8)


def test_a_covariate_far_from_zero():
    rng = np.random.default_rng(0)
    t, y, flat = rng.integers(3000, size=200), rng.normal(size=200), sg.iid(2, precision=0)
    near, far = (
        flat.observe(y, np.c_[np.ones(200), t + t0], noise_variance=1) for t0 in (0, 1.7e9)
    )
    assert_allclose([far.mean(1), far.variance(1)], [near.mean(1), near.variance(1)], rtol=1e-7)


def test_many_precise_rows_do_not_round_the_prior_away():
    H = sparse.kron(sparse.eye_array(150), [[1, -1]])
    found = sg.iid(300, precision=0.7).observe(np.zeros(150), H, noise_variance=1e-14)
    assert_allclose(found.variance(), 1 / 1.4, rtol=1e-9)


def test_a_singular_model_is_still_refused():
    walk = sg.GraphicalModel(sg.chain(50, precision=0.37).J)
    for model in (
        walk.observe(1.0, [[1, -1] + [0] * 48], noise_variance=0.3),
        sg.join({"u": walk}),
    ):
        with pytest.raises(sg.NotPositiveDefiniteError):
            model.variance()


def test_a_given_mean_survives_joining_and_conditioning():
    J = sg.chain(200, order=2, diagonal=1e-7).J
    near, far = (sg.GraphicalModel(J, mean=level) for level in (0, NORTHING))
    assert (sg.join({"a": far, "b": sg.iid(1)}).mean()[:-1] == NORTHING).all()
    assert (sg.join({"a": far.marginal(range(0, 200, 2))}).mean() == NORTHING).all()
    moved = far.condition({0: NORTHING + 1}).mean() - NORTHING
    assert_allclose(moved, near.condition({0: 1}).mean(), atol=1e-6)


def test_a_large_level_does_not_widen_a_surface():
    model = sg.GraphicalModel(np.eye(3), mean=NORTHING).constrain([1, -1, 0])
    assert model.logpdf(NORTHING + np.array([0, 0.02, 0])) == -np.inf
    assert np.isfinite(model.logpdf(model.sample(5, rng=0))).all()
    with pytest.raises(ValueError, match="impossible"):
        model.condition({0: NORTHING, 1: NORTHING + 0.02})
    with pytest.raises(ValueError, match="inconsistent"):
        sg.iid(1).observe([1.7e9, 1.7e9 + 0.02], nodes=[0, 0], noise_variance=0)


@pytest.mark.parametrize("limit", ["MOST_CALLS", "MOST_ENTRIES"])
def test_a_stream_adds_up_its_earlier_rows_but_not_its_prior(limit, monkeypatch):
    monkeypatch.setattr(f"sparseggm.linalg.terms.{limit}", 8)
    H = sparse.csr_array(sparse.eye_array(30, 2000) + sparse.eye_array(30, 2000, k=1))
    y, model = np.cos(np.arange(30)), sg.chain(2000, order=2, precision=0.37)
    at_once = model.observe(y, H, noise_variance=1)
    for k in range(30):
        model = model.observe(y[k], H[[k]], noise_variance=1)
    assert len(model._law.canonical.terms.parts) < 12
    assert_allclose(model.mean(), at_once.mean(), rtol=1e-6)
    assert_allclose(model.variance(), at_once.variance(), rtol=1e-6)


def test_the_order_of_queries_does_not_decide_a_rank():
    H = np.vstack([np.diff(np.eye(100), axis=0), [1, 1e-11 - 1, *np.zeros(98)]])
    for first in (len, repr, lambda model: model.null_space):
        first(model := sg.iid(100, precision=0).observe(np.zeros(100), H, noise_variance=1))
        with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
            model.variance()


def pose_graph(count):
    """Return relative measurements of 3-D vectors, each in a frame of its own, with loops."""
    rng = np.random.default_rng(0)
    a, b = np.r_[0 : count - 1, 0 : count - 9], np.r_[1:count, 9:count]
    frames = rng.normal(size=(len(a), 1, 3, 3)) + 3 * np.eye(3)
    turns = rng.normal(size=(count, 3, 3)) + 4 * np.eye(3)
    blocks = (frames @ np.stack([turns[a], -turns[b]], axis=1)).reshape(-1, 3, 3)
    return sparse.bsr_array((blocks, np.c_[a, b].ravel(), 2 * np.arange(len(a) + 1))).tocsr()


def test_least_squares_from_a_flat_prior_reduces_no_large_system(monkeypatch):
    H = pose_graph(60)
    y, flat = np.sin(np.arange(H.shape[0])), sg.iid(181, precision=0)
    H.resize((len(y), 181))
    sizes, start = [], echelon._Elimination.__init__
    monkeypatch.setattr(
        echelon._Elimination,
        "__init__",
        lambda self, X, *a, **k: sizes.append(min(X.shape)) or start(self, X, *a, **k),
    )
    free = flat.observe(y, H, noise_variance=1)
    assert free.null_space.shape == (181, 4)  # the gauge, and the node that no row sees
    assert_allclose(H @ free.null_space.toarray(), 0, atol=1e-10)
    assert_allclose(free.logdet(), oracle.log_pseudo_determinant(free.J))
    with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
        free.mean()
    anchors = np.eye(181)[[0, 1, 2, 180]]
    exact = oracle.moments(H.T @ H, H.T @ y, anchors)
    assert_matches(free.constrain(anchors), exact)
    assert_allclose(free.condition([0, 1, 2, 180], 0).mean(), exact.mean[3:-1], atol=1e-9)
    anchored = free.observe(np.zeros(4), anchors, noise_variance=1)
    assert anchored.null_space is None
    assert_matches(anchored, oracle.moments(H.T @ H + anchors.T @ anchors, H.T @ y))
    assert max(sizes, default=0) <= 4


def test_new_scales_take_one_factorisation_and_no_analysis_or_row_reduction(monkeypatch):
    rng, regions = np.random.default_rng(0), nx.disjoint_union(nx.grid_2d_graph(12, 12), MAP)
    ids, times = rng.integers(159, size=400), rng.integers(40, size=400)
    y, X = rng.normal(size=400), np.c_[np.ones(400), rng.normal(size=400)]
    Q = sparse.csr_array(oracle.random_precision(40, rng, density=0.1))

    def prior(a, b):
        return sg.join(
            {
                "beta": sg.iid(2, precision=0),
                "u": sg.icar(regions, precision=a, scaled=True),
                "v": sg.iid(159, precision=3 * b).constrain(np.ones(159)),
                "time": sg.chain(40, order=2, precision=b).constrain(np.vander(range(40), 2).T),
                "own": sg.GraphicalModel(a * Q),
                **{rho: sg.car(nx.cycle_graph(5), rho, precision=a * b) for rho in (0.3, 0.8)},
                **{size: sg.icar(nx.path_graph(size), precision=b) for size in range(3, 24)},
            }
        )

    H = prior(1, 1).design({"beta": X, "u": ids, "v": ids, "time": times, "own": times})
    recent.forget()
    prior(1, 1).log_evidence(y, H, noise_variance=1)
    factorisations, decompose = [], cholesky.decompose
    monkeypatch.setattr(cholesky, "decompose", lambda *a: factorisations.append(1) or decompose(*a))
    monkeypatch.setattr("sparseggm.linalg.analysis.choose", None)
    monkeypatch.setattr(echelon, "_Elimination", None)
    monkeypatch.setattr(echelon, "_normalised", None)
    for a, b, noise in [(2.3, 0.7, 0.4), (0.1, 9, 3)]:
        found = (model := prior(a, b)).log_evidence(y, H, noise_variance=noise)
        A, _ = model.constraints
        assert_allclose(found, oracle.improper_log_evidence(y, H, noise, model.J, None, A))
    assert len(factorisations) == 2


def test_a_prior_of_another_shape_is_not_taken_for_a_rescaled_one():
    J, y = linalg.block_diag(oracle.random_precision(3, 0, 1), np.eye(2)), np.arange(5.0)
    for A in (None, np.ones((1, 5))):
        for scales, shift in [([1, 1, 1, 1, 1], 0), ([2, 2, 2, 5, 3], 0), ([2, 2, 2, 5, 3], 1e-6)]:
            K = J * scales + shift * np.eye(5)
            model = sg.GraphicalModel(K) if A is None else sg.GraphicalModel(K).constrain(A)
            expected = oracle.moments(K, None, A).log_evidence(y, np.eye(5), 1)
            assert_allclose(model.log_evidence(y, noise_variance=1), expected, rtol=1e-12)


def test_stored_zeros_have_covariances_in_derived_models_too(tmp_path):
    J = sparse.csr_array(np.array([[2.0, -1, 9, 0], [-1, 3, -1, 0], [9, -1, 2, -1], [0, 0, -1, 4]]))
    J.data[J.data == 9] = 0
    model, stored = (
        sg.GraphicalModel(J),
        (J.toarray() != 0) | (abs(np.eye(4, k=2) + np.eye(4, k=-2)) > 0),
    )
    stored[1, 3] = stored[3, 1] = False
    sg.save(tmp_path / "model.npz", model)
    assert model.J.nnz == 10 and model.is_separated(0, 2, given=1)
    for derived, pattern in [
        (model, stored),
        (sg.load(tmp_path / "model.npz"), stored),
        (sg.iid(4).with_parameters(J), stored),
        (model.with_parameters(2 * model.J), stored),
        (model.observe([1, 2, 3, 4], noise_variance=1), stored),
        (model.constrain([1, 2, 3, 4]), stored),
        (model.condition({3: 1}), stored[:3, :3]),
        (sg.join({"a": sg.iid(1), "b": model}), linalg.block_diag(1, stored)),
        (sg.kron(model, sg.iid(2)), np.kron(stored, np.eye(2))),
    ]:
        expected = derived.covariance(derived.nodes) * pattern
        assert_allclose(derived.edge_covariance().toarray(), expected, atol=1e-14)


def test_a_constrained_model_has_edge_covariances_a_cost_and_new_parameters():
    model = posterior(sg.join({"b": sg.iid(1, precision=0), "u": sg.icar(MAP)}))
    model = model.observe(1.0, nodes=("u", 3), noise_variance=0)
    (A, b), J, h = model.constraints, model.J.toarray(), np.arange(16.0)
    expected = oracle.moments(J, model.h, A, b).covariance * (J != 0)
    assert_allclose(model.edge_covariance().toarray(), expected, atol=1e-12)
    assert sorted(model.elimination.order) == sorted(model.nodes)
    assert model.elimination.order[0] == ("u", 3) and model.elimination.nnz >= 16
    assert_matches(model.with_parameters(2 * J, h), oracle.moments(2 * J, h, A, b))
    assert_matches(model.with_parameters(mean=h), oracle.moments(J, J @ h, A, b))
    walk = sg.icar(nx.path_graph(5))
    assert_allclose(walk.with_parameters(4 * walk.J).variance(), walk.variance() / 4)

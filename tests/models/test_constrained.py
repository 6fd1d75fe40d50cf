"""Improper, constrained and joined models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import sparseggm as sg
from sparseggm.linalg.solvers.substitution import Substituted
from tests import oracle
from tests.models.forms import P3, assert_matches, lattice, path, seeds

FLAT = sg.GraphicalModel(P3, null_space=np.ones(3), nodes=["a", "b", "c"])
BOTH = pytest.mark.parametrize("prior", [FLAT, sg.GraphicalModel(P3)], ids=["declared", "not"])


def islands(sizes):
    """Return paths of these sizes as an improper model, and a row of ones for each."""
    J = sparse.block_diag([sparse.csr_array(oracle.path_laplacian(size)) for size in sizes], "csr")
    sums = sparse.block_diag([sparse.csr_array(np.ones((1, size))) for size in sizes], "csr")
    return sg.GraphicalModel(J, null_space=sums.T), sums


@BOTH
def test_a_sum_to_zero_constraint(prior):
    model = prior.constrain([[1, 1, 1]])
    assert_allclose(model.variance(), np.array([5, 2, 5]) / 9)
    assert_allclose(model.logpdf([0, 0, 0]), np.log(3) / 2 - np.log(2 * np.pi))
    assert model.logpdf([0, 0, 1e-4]) == -np.inf
    assert_allclose(model.sample(5, rng=0).sum(axis=1), 0, atol=1e-14)
    assert model.log_evidence([1, 0, 2], noise_variance=1) == pytest.approx(-5.434730, abs=1e-6)
    with pytest.raises(AttributeError, match="Constraints couple"):
        model.is_separated(*model.nodes[:2])


@BOTH
def test_observing_the_sum_of_an_improper_model(prior):
    assert_allclose(
        prior.observe(0, [1, 1, 1], noise_variance=1).variance(), np.array([2, 1, 2]) / 3
    )


def test_the_evidence_of_an_improper_model():
    assert FLAT.logdet() == pytest.approx(np.log(3))
    assert FLAT.log_evidence([1, 0, 2], noise_variance=1) == pytest.approx(-3.015792, abs=1e-6)
    far = FLAT.log_evidence(np.array([1, 0, 2]) + 1e7, noise_variance=1)
    assert far == pytest.approx(FLAT.log_evidence([1, 0, 2], noise_variance=1), abs=1e-10)


@settings(max_examples=20)
@given(seeds)
def test_any_null_space_with_any_constraints(seed):
    rng = np.random.default_rng(seed)
    n, k = 8, rng.integers(1, 4)
    N, Z = np.split(np.linalg.qr(rng.normal(size=(n, n)))[0], [k], axis=1)
    J, mean = Z * rng.uniform(0.5, 2, n - k) @ Z.T, rng.normal(size=n)
    model = sg.GraphicalModel(J, mean=mean, null_space=N @ rng.normal(size=(k, k + 1)))
    A, x = rng.normal(size=(rng.integers(0, 5), n)), rng.normal(size=n)
    surface = (A, A @ x) if len(A) else ()
    model = model.constrain(A, A @ x)
    assert_allclose(model.logpdf(x), oracle.improper_logpdf(x, J, J @ mean, *surface))
    H, y = rng.normal(size=(5, n)), rng.normal(size=5)
    evidence = oracle.improper_log_evidence(y, H, 0.5, J, J @ mean, *surface)
    assert_allclose(model.log_evidence(y, H, noise_variance=0.5), evidence)


@given(seeds)
def test_j_need_be_positive_definite_only_on_the_surface(seed):
    rng = np.random.default_rng(seed)
    A, h, b = rng.normal(size=(2, 12)), rng.normal(size=12), rng.normal(size=2)
    J = oracle.random_precision(12, rng) - 3 * A.T @ A
    assert_matches(sg.GraphicalModel(J, h).constrain(A, b), oracle.moments(J, h, A, b))


def test_a_large_indefinite_matrix_under_a_constraint():
    J, A = lattice(20, -0.02), np.ones((1, 400))
    assert_allclose(sg.GraphicalModel(J).constrain(A).variance(), oracle.moments(J, A=A).variance)


def test_a_weak_observation_fixes_a_declared_direction():
    n = 2000
    model = sg.GraphicalModel(0.37 * path(n), null_space=np.ones(n))
    posterior = model.observe(1, np.ones(n) / n, noise_variance=1e12)
    assert_allclose(posterior.variance(), model.constrain(np.ones(n)).variance() + 1e12, rtol=1e-10)


@pytest.mark.parametrize("declared", [True, False])
def test_many_short_constraints_on_one_component(declared):
    rng, n = np.random.default_rng(0), 256
    blocks = sparse.kron(sparse.eye_array(128), [[1, -1]]).toarray()[:100]
    A = np.vstack([blocks, np.ones(n)])
    J, b, H, y = lattice(16).toarray(), rng.normal(size=101), rng.normal(size=(2, n)), [1, 2]
    prior = sg.GraphicalModel(J, null_space=np.ones(n) if declared else None).constrain(A, b)
    posterior = prior.observe(y, H, noise_variance=1)
    expected = oracle.moments(J + H.T @ H, H.T @ y, A, b)
    assert isinstance(posterior._precision.solver, Substituted)
    assert_matches(posterior, expected)
    x = posterior.sample(rng=rng)
    assert_allclose(posterior.logpdf(x), expected.logpdf(x))
    assert_allclose(posterior.predict(H)[1], expected.transform(H).variance)


def test_many_constraints_that_share_a_node():
    n = 30_000
    equal = sparse.eye_array(n - 1, n) - sparse.eye_array(n - 1, n, k=1)
    model = sg.GraphicalModel(2 * sparse.eye_array(n)).constrain(equal)
    assert_allclose(model.variance(), 1 / (2 * n))
    assert_allclose(model.logdet(), np.log(2))


def test_a_nearly_flat_direction_costs_no_digits():
    J, A = lattice(12, 1e-13), np.ones((1, 144))
    assert_matches(sg.GraphicalModel(J).constrain(A), oracle.moments(J, A=A), atol=1e-11)


def test_redundant_constraints():
    A, b = (
        np.array([[1, 1, 1], [0, 0, 0], [0.1, 0.1, 0.1], [1, 0, -1], [2, 1, 0]]),
        [3, 0, 0.3, 1, 4],
    )
    model = FLAT.constrain(A, b).constrain(A[0], 3)
    expected = oracle.moments(P3, None, A, b)
    assert_matches(model, expected)
    assert_allclose(model.entropy(), expected.entropy())
    assert repr(model) == "<ConstrainedModel: 3 nodes, 2 edges, 2 constraints>"


def test_round_off_does_not_make_a_repeated_constraint_new():
    prior, sums = islands([2, 3])
    model, noise = prior.constrain(sums), 3e-17 * np.array([0, 0, 1, -2, 3])
    again = model.constrain(sums.toarray()[0] + noise)  # as an eigensolver gives it
    assert_allclose(again.variance(), model.variance())
    assert_allclose(model.constrain(np.ones(5), 4e-16).variance(), model.variance())
    units = sg.iid(2, precision=[1e-20, 1e20]).constrain([[1e-10, 1e10], [1e-10, -1e10]])
    assert len(units.constraints[1]) == 2


def test_exact_data_have_an_evidence_beside_a_covariate_in_large_units():
    y, x = np.random.default_rng(0).standard_normal((2, 60))
    terms = {"beta": np.column_stack([np.ones(60), 1e8 + 1e7 * x]), "u": range(60)}
    blocks = {"beta": sg.iid(2, precision=0), "u": sg.chain(60).constrain(np.ones(60))}
    noisy, exact = sg.join(blocks), sg.join(blocks | {"noise": sg.iid(60)})
    evidence = exact.log_evidence(y, exact.design(terms | {"noise": range(60)}), noise_variance=0)
    assert_allclose(evidence, noisy.log_evidence(y, noisy.design(terms), noise_variance=1))


def test_many_exact_data_stay_sparse_beside_a_long_constraint():
    n, rng = 500, np.random.default_rng(1)
    X = np.column_stack([np.ones(n), rng.normal(1e6, 1e5, n), rng.integers(1990, 2020, n)])
    blocks = {"beta": sg.iid(3, precision=0), "u": sg.chain(n).constrain(np.ones(n))}
    noisy, exact = sg.join(blocks), sg.join(blocks | {"noise": sg.iid(n)})
    H, y = exact.design({"beta": X, "u": range(n), "noise": range(n)}), rng.normal(size=n)
    exact, noisy = (
        exact.observe(y, H, noise_variance=0),
        noisy.observe(y, H[:, :-n], noise_variance=1),
    )
    assert_allclose(exact.variance()[:-n], noisy.variance(), rtol=1e-6)
    assert exact._precision.solver._Z.nnz < 20 * n


def test_constraints_that_leave_a_single_point():
    model = FLAT.constrain([[1, 1, 1], [1, 0, -1], [0, 1, 3]], [6, -2, 11])
    assert_matches(model, oracle.Moments([1, 2, 3], np.zeros((3, 3))))
    assert model.logpdf([1, 2, 3]) == pytest.approx(0)


def test_flat_directions_carry_through():
    model, _ = islands([2, 3, 2])
    left = model.observe(1.0, nodes=0, noise_variance=1).condition({6: 2.0})
    assert left.null_space.toarray().T.tolist() == [[0, 0, 1, 1, 1, 0]]
    assert_allclose(left.logdet(), oracle.log_pseudo_determinant(left.J))
    for query in (left.mean, left.variance, left.sample, left.entropy, left.to_gaussian):
        with pytest.raises(sg.NotPositiveDefiniteError, match="improper") as caught:
            query()
        assert caught.value.node in (2, 3, 4)
    linked = model.observe([1.0], [[1, 0, -1, 0, 0, 0, 0]], noise_variance=1)
    assert_allclose(linked.logdet(), oracle.log_pseudo_determinant(linked.J))
    assert model.with_parameters(2 * model.J).null_space.shape == (7, 3)
    assert model.with_parameters(model.J + 1e-12 * sparse.eye_array(7)).null_space is None


def test_a_dense_row_fixes_one_flat_direction_of_two():
    model, _ = islands([20, 30])
    posterior = model.observe(2.0, np.ones(50), noise_variance=3)
    J, h, x = model.J.toarray() + 1 / 3, np.full(50, 2 / 3), np.cos(np.arange(50))
    assert posterior.null_space.shape == (50, 1)
    assert_allclose(posterior.logpdf(x), oracle.improper_logpdf(x, J, h))
    assert_matches(
        posterior.constrain(np.eye(50)[:1] + x), oracle.moments(J, h, np.eye(50)[:1] + x)
    )


@settings(max_examples=8)
@given(seeds)
def test_many_components_with_an_intercept(seed):
    rng = np.random.default_rng(seed)
    u, sums = islands(rng.integers(1, 5, 60))
    n, vague = len(u), rng.choice([0, 1e-9, 1])
    beta = sg.GraphicalModel(vague * np.eye(2), null_space=None if vague else np.eye(2))
    extra = [sums[:20].multiply(np.arange(n)), np.ones((1, n)) * (np.arange(n) % 2)]
    A = sparse.vstack([sums, *map(sparse.csr_array, extra[: rng.integers(3)])])
    b = A @ rng.normal(size=n)
    prior = sg.join({"beta": beta, "u": u.constrain(A, b)})
    seen = rng.integers(0, n, 150)
    H = prior.design({"beta": np.c_[np.ones(150), rng.normal(size=150)], "u": seen})
    y, J = rng.normal(size=150), linalg.block_diag(vague * np.eye(2), u.J.toarray())
    A = np.c_[np.zeros((len(b), 2)), A.toarray()]
    posterior = prior.observe(y, H, noise_variance=0.5)
    expected = oracle.moments(J + 2 * H.T @ H, 2 * H.T @ y, A, b)
    assert_matches(posterior, expected)
    assert_allclose(posterior.predict(H)[1], expected.transform(H).variance)
    assert_allclose(posterior.entropy(), expected.entropy())
    assert_allclose(posterior.sample(2, rng=rng) @ A.T, [b, b], atol=1e-9)
    if vague != 1e-9:  # which the oracle takes for zero
        evidence = oracle.improper_log_evidence(y, H, 0.5, J, None, A, b)
        assert_allclose(prior.log_evidence(y, H, noise_variance=0.5), evidence)


def test_fifty_thousand_components_with_an_intercept():
    count, y = 50_000, np.tile([2.0, 1, 3], 50_000)
    sums = sparse.kron(sparse.eye_array(count), np.ones((1, 3)))
    u = sg.GraphicalModel(sparse.kron(sparse.eye_array(count), P3), null_space=sums.T)
    prior = sg.join({"mu": sg.GraphicalModel([[0]], null_space=[1]), "u": u.constrain(sums)})
    H = prior.design({"mu": np.ones((len(y), 1)), "u": np.arange(len(y))})
    posterior = prior.observe(y, H, noise_variance=1)
    # The data's mean is orthogonal to the constrained effects, so the two separate.
    one = oracle.moments(P3 + np.eye(3), y[:3], np.ones(3))
    assert_allclose(posterior.mean(), np.r_[2, np.tile(one.mean, count)], atol=1e-9)
    assert_allclose(posterior.variance(), np.r_[1 / len(y), np.tile(one.variance, count)])
    A, _ = posterior.constraints
    assert not posterior.predict(A)[1].any()


def test_an_optimisers_loop_orders_only_once(monkeypatch):
    adjacency = -sparse.triu(lattice(60), 1)
    ids = np.arange(0, 3600, 2)

    def evidence(precision):
        u = sg.icar(adjacency + adjacency.T, precision=precision)
        prior = sg.join({"mu": sg.iid(1, precision=0), "u": u})
        H = prior.design({"mu": np.ones((len(ids), 1)), "u": ids})
        return prior.log_evidence(np.cos(ids), H, noise_variance=1 / precision)

    first = evidence(1.0)
    monkeypatch.setattr("sparseggm.linalg.analysis.choose", None)
    assert evidence(2.0) != first and evidence(1.0) == first


def test_joining_any_forms():
    blocks = {"g": sg.Gaussian([1, 2], [[2, 1], [1, 2]]), "u": FLAT.constrain([1, 1, 1], 3)}
    joined = sg.join(blocks)
    assert joined.nodes == [("g", 0), ("g", 1), ("u", "a"), ("u", "b"), ("u", "c")]
    assert_allclose(joined.mean(), [1, 2, 1, 1, 1])
    assert_allclose(joined.entropy(), sum(block.entropy() for block in blocks.values()))
    assert sg.join({1: FLAT, 2: FLAT}).is_separated((1, "a"), (2, "a"))


def test_the_terms_of_a_design():
    joined = sg.join({"u": FLAT, "pairs": sg.join({"v": FLAT})})
    table = pd.DataFrame({"c": [3, 0], "a": [1, 0], "b": [2, 1]})
    H = joined.design({"pairs": [("v", "c"), ("v", "a")], "u": table})
    assert H.toarray().tolist() == [[1, 2, 3, 0, 0, 1], [0, 1, 0, 1, 0, 0]]
    assert joined.design({"u": pd.Series(["b"])}).toarray().tolist() == [[0, 1, 0, 0, 0, 0]]


JOINED = sg.join({"u": FLAT, "v": FLAT})
SUM = FLAT.constrain([1, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.GraphicalModel(P3, null_space=[1, 1, 2]), "not a null space.*node 2"),
        (lambda: sg.GraphicalModel(path(3, 1e-8), null_space=[1, 1, 1]), "not a null space"),
        (lambda: sg.GraphicalModel(P3, null_space=[[1, 1, 1]]), "one row per node"),
        (lambda: sg.GraphicalModel(P3, null_space=[1, np.nan, 1]), "finite"),
        (lambda: sg.GraphicalModel(np.zeros((2, 2)), null_space=[1, 0]).logdet(), r"J\[1, 1"),
        (lambda: FLAT.with_parameters(h=[1, 0, 0]).logpdf([0, 0, 0]), "not orthogonal"),
        (lambda: FLAT.constrain([[1, 1, 1], [2, 2, 2]], [1, 1]), "inconsistent: row 1, at node"),
        (lambda: FLAT.constrain([0, 0, 0], 1), "inconsistent.*all zero"),
        (lambda: FLAT.constrain([1, 1]), "one column per node"),
        (lambda: FLAT.constrain([1, 1, 1], [1, 2]), "one value per row"),
        (lambda: FLAT.constrain([1, 0, -1]).variance(), "improper"),
        (lambda: sg.GraphicalModel(P3).constrain([1, 0, -1]).variance(), "still improper"),
        (lambda: sg.GraphicalModel(lattice(15)).constrain(np.arange(225) - 112).mean(), "improper"),
        (lambda: sg.GraphicalModel(-np.eye(3)).constrain([1, 1, 1]).mean(), "indefinite"),
        (lambda: JOINED.log_evidence(1, nodes=("u", "a"), noise_variance=1), "improper.*'v'"),
        (lambda: SUM.condition({"a": 1, "b": 1, "c": 1}), "impossible.*by 3"),
        (lambda: sg.join({}), "at least one"),
        (lambda: FLAT.design({"u": ["a"]}), "sg.join"),
        (lambda: JOINED.design({"u": ["a"], "v": ["a", "b"]}), "same number of rows"),
        (lambda: JOINED.design({"u": [[1, 2]]}), "terms.'u'.*one column per node"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_unknown_names_in_a_design():
    with pytest.raises(sg.UnknownNodeError, match="No block is named 'w'"):
        JOINED.design({"w": ["a"]})
    with pytest.raises(sg.UnknownNodeError, match="has 'z' in row 1"):
        JOINED.design({"u": np.array(["a", "z"])})
    with pytest.raises(TypeError, match="'u' must be a model"):
        sg.join({"u": P3})


@pytest.mark.parametrize("n", [30, 45, 60])
def test_constraints_that_all_but_fix_a_node_keep_the_mean_accurate(n):
    A, J = np.eye(n - 1, n, 1) + 2 * np.eye(n - 1, n), np.eye(n) + 0.1  # not diagonally dominant
    b = np.random.default_rng(0).normal(size=n - 1)
    expected = np.linalg.solve(np.block([[J, A.T], [A, np.zeros((n - 1, n - 1))]]), [0] * n + [*b])
    assert_allclose(sg.GraphicalModel(J).constrain(A, b).mean(), expected[:n], rtol=0, atol=1e-11)


@pytest.mark.parametrize("vague", [1e-9, 1e-12, 1e-14])
def test_constraints_that_share_a_vague_node_lose_no_digits(vague):
    J, A = np.diag([1, 1, 2, vague]), np.array([[1, 0, 0.3, 0.2], [0, 1, -0.4, 0.3]])
    b = np.array([1.0, 2.0])
    model = sg.GraphicalModel(J).constrain(A, b)
    whole = np.block([[J, A.T], [A, np.zeros((2, 2))]])
    inverse = np.linalg.inv(whole)
    assert_allclose(model.mean(), inverse[:4, 4:] @ b, rtol=1e-10)
    assert_allclose(model.covariance(range(4)), inverse[:4, :4], rtol=1e-10)
    assert_allclose(model.logdet(), np.log(np.linalg.det(whole) / np.linalg.det(A @ A.T)))


def test_rows_of_very_different_variances_are_all_met():
    rng = np.random.default_rng(0)
    for _ in range(20):
        A, b = rng.normal(size=(3, 6)), rng.normal(size=3)
        model = sg.GraphicalModel(np.diag([1, 3, 1e-12, 2, 1, 3])).constrain(A, b)
        assert_allclose(A @ model.mean(), b, rtol=0, atol=1e-10)


def test_a_level_that_only_a_vague_node_fixes_is_exact_if_declared_and_warns_if_not():
    model = sg.join({"u": sg.chain(3, precision=0.7), "v": sg.iid([0], precision=1e-12)})
    A = [[1, 0, 0, -1], [0, 1, -1, 0]]
    assert model.constrain(A).variance(("v", 0)) == pytest.approx(1e12, rel=1e-14)
    with pytest.warns(RuntimeWarning, match="ill-conditioned"):
        assert sg.GraphicalModel(model.J).constrain(A).variance(3) == pytest.approx(1e12, rel=0.01)


@pytest.mark.parametrize("known", [[0], [0, 5], [0, 1, 2, 5]])
def test_the_estimator_needs_only_the_conditional_to_be_proper(known):
    A, x = [[1, 0, 0, -2, 1, 1, 0], [0, 1, 0, 0, 0, -1, 0]], np.array([3.0, 1, 0, 2, 1, 1, 7])
    A = np.array(A) - np.outer([1, 0], np.eye(7)[4])  # blind to the level
    model = sg.chain(7).constrain(A, A @ x)
    estimate, conditional = model.estimator(4, known), model.condition(known, x[known])
    assert_allclose(estimate(x[known]), conditional.mean(4))
    assert_allclose(estimate.error_covariance, conditional.variance(4))


def test_conditioning_a_long_chain_of_equalities():
    n = 100_000
    equal = sparse.eye_array(n - 1, n) - sparse.eye_array(n - 1, n, k=1)
    known = np.arange(0, n, 12)
    rest = sg.iid(n).constrain(equal).condition(known, np.full(len(known), 2.0))
    assert (rest.mean() == 2).all() and not rest.variance().any()


def test_many_more_constraints_than_nodes():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(5, 20))
    model = sg.iid(20).constrain(rng.normal(size=(50_000, 5)) @ A)
    assert_allclose(model.variance(), oracle.moments(np.eye(20), A=A).variance)


@pytest.mark.parametrize("repeats", [0, 3])
def test_many_dense_constraints_on_a_flat_model(repeats):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(60, 100))
    A = np.vstack([A, A[:repeats] - A[5 : 5 + repeats]])
    b, prior = A @ rng.normal(size=100), sg.grid((10, 10))
    model, expected = prior.constrain(A, b), oracle.moments(prior.J, None, A, b)
    assert_allclose(model.mean(), expected.mean)
    assert_allclose(model.variance(), expected.variance)
    assert_allclose(model.entropy(), expected.entropy())


def test_long_walks_keep_their_digits():
    n = 300_000
    W, i = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1), np.arange(n, dtype=float)
    expected = (i * (i + 1) + (n - 1 - i) * (n - i)) / (2 * n) - (n * n - 1) / (6 * n)
    assert_allclose(sg.icar(W).variance(), expected, rtol=1e-7)
    walk, D = sg.chain(1500, order=2, precision=0.37), np.diff(np.eye(1500), 2, axis=0)
    expected = np.square(np.linalg.pinv(D, rtol=1e-10)).sum(axis=1) / 0.37
    assert_allclose(walk.constrain(walk.null_space.T).variance(), expected, rtol=1e-7)


@pytest.mark.parametrize("noise", [1e-4, 1.0, 1e3])
def test_a_long_observed_row_on_each_of_many_components(noise):
    prior, sums = islands([32] * 20)
    rng = np.random.default_rng(0)
    H = sparse.vstack([sums, sums.multiply(rng.normal(size=640))]).toarray()
    A, y = sums[:7].multiply(np.arange(640) % 3).toarray(), rng.normal(size=40)
    posterior = prior.constrain(A, 1.0).observe(y, H, noise_variance=noise)
    expected = oracle.moments(prior.J + H.T @ H / noise, H.T @ y / noise, A, np.ones(7))
    assert sparse.issparse(posterior._precision.solver._corrected.corrections[0].W)  # pooled
    assert_allclose(posterior.mean(), expected.mean, atol=1e-7)
    assert_allclose(posterior.variance(), expected.variance, rtol=1e-7)


def test_constraints_on_no_nodes():
    assert sg.iid(0).constrain(np.zeros((2, 0))).entropy() == 0
    with pytest.raises(ValueError, match="inconsistent"):
        sg.iid(0).constrain(np.zeros((1, 0)), 1.0)


@pytest.mark.parametrize("noise", [1e4, 1e10, 1e20])
def test_a_vague_observation_of_one_node_fixes_the_level(noise):
    posterior = sg.chain(500, precision=0.37).observe(3.0, nodes=0, noise_variance=noise)
    assert_allclose(posterior.variance(), noise + np.arange(500) / 0.37, rtol=1e-8)
    assert_allclose(posterior.mean(), 3, rtol=1e-8)
    assert_allclose(posterior.logdet(), 499 * np.log(0.37) - np.log(noise))


def test_an_all_but_fixed_node_on_each_of_many_components():
    count = 20_000
    each = sparse.eye_array(count)
    prior = sg.GraphicalModel(sparse.kron(each, P3), null_space=sparse.kron(each, np.ones((3, 1))))
    model = prior.constrain(sparse.kron(each, [[1, 1e-9, 0]]), 1)
    assert_allclose(model.variance(), np.tile([1e-18, 1, 2], count), rtol=1e-8)


def regression_on(blocks, precision=1e-6, rows=600):
    """Return a posterior with a vague intercept and these effects, and the oracle's answer."""
    rng = np.random.default_rng(0)
    prior = sg.join(blocks | {"intercept": sg.iid(1, precision=precision)})
    terms = {name: rng.integers(len(block), size=rows) for name, block in blocks.items()}
    H = prior.design(terms | {"intercept": np.ones((rows, 1))})
    posterior = prior.observe(rng.normal(size=rows), H, noise_variance=1.0)
    A, b = posterior.constraints
    return posterior, oracle.moments(posterior.J, posterior.h, A.toarray(), b)


@pytest.mark.parametrize("sizes", [[150], [100] + [4] * 25])
@pytest.mark.parametrize("first", ["space", "time"])
def test_centred_effects_beside_a_vague_intercept_need_no_solve_for_each_node(sizes, first):
    space, sums = islands(sizes)
    blocks = {"space": space.constrain(sums), "time": sg.chain(20, order=2).constrain(np.ones(20))}
    posterior, expected = regression_on({first: blocks[first]} | blocks)
    assert_allclose(posterior.variance(), expected.variance, rtol=1e-10)
    assert not posterior._precision.solver._diagonal[1].any()


def test_a_walk_confounded_with_the_intercept_does_not_make_a_centred_effect_vague():
    space, sums = islands([150])
    posterior, _ = regression_on({"space": space.constrain(sums), "time": sg.chain(20)})
    # The walk's level absorbs the intercept, which so leaves the other effect alone.
    reduced = posterior.condition({("intercept", 0): 0.0})
    A, b = reduced.constraints
    expected = oracle.moments(reduced.J, reduced.h, A.toarray(), b)
    assert_allclose(posterior.variance()[:150], expected.variance[:150], rtol=1e-7)
    assert not posterior._precision.solver._diagonal[1].any()


def test_the_row_and_column_sums_of_an_improper_grid_stay_sparse():
    side = 50
    each, ones = sparse.eye_array(side), np.ones((1, side))
    sums = sparse.vstack([sparse.kron(each, ones), sparse.kron(ones, each)])
    model = sg.grid((side, side)).constrain(sums)
    # The cosine modes that vary along both axes are left.
    values, vectors = np.linalg.eigh(oracle.path_laplacian(side))
    squares = vectors[:, 1:] ** 2
    expected = squares @ (1 / np.add.outer(values[1:], values[1:])) @ squares.T
    assert_allclose(model.variance(), expected.ravel())
    assert sparse.issparse(model._precision.solver._border.rows)


def test_a_softly_centred_effect_beside_a_vague_intercept():
    soft = sg.chain(120).observe(0.0, np.ones(120), noise_variance=0.01)
    time = sg.chain(20, order=2).constrain(np.ones(20))
    posterior, expected = regression_on({"soft": soft, "time": time})
    assert_allclose(posterior.variance(), expected.variance, rtol=1e-10)
    assert not posterior._precision.solver._diagonal[1].any()


def test_a_few_dozen_components_share_their_solves_beside_a_flat_intercept():
    space, sums = islands([5] * 40)
    posterior, expected = regression_on({"space": space.constrain(sums)}, precision=0)
    assert_allclose(posterior.variance(), expected.variance, rtol=1e-10)
    assert sparse.issparse(posterior._precision.solver._corrected.corrections[0].W)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("rows", [[[1, 1, 0]], [[1, 1, 0], [0, 1, 1]]])
def test_the_density_ignores_the_units_of_the_rows(unit, rows):
    entropy = sg.iid(3).constrain(unit * np.array(rows)).entropy()
    assert entropy == pytest.approx((3 - len(rows)) * np.log(2 * np.pi * np.e) / 2)

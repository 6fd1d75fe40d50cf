"""Files that release 0.1.0 saved keep opening, whole.

Each file in version1/ is that release's `sg.save` of the model of its name below. They are never
written again. The largest, long_walk.npz, was then deflated, which changes none of its arrays.
"""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparseggm as sg
from tests import oracle

FOLDER = Path(__file__).with_name("version1")
J = np.array([[2, -1, 0], [-1, 3, -1 / 3], [0, -1 / 3, 4]])
LABELS = [7, "7", ("é", (1, 2.5))]
MASK = np.array([[1, 1, 0, 1], [1, 0, 0, 1], [1, 1, 0, 1]], bool)
MAP = nx.Graph({"Kent": ["Surrey", "Sussex"], "Sussex": ["Hants"], "Wight": [], "Skye": ["Ross"]})
WEIGHTS = np.array([[0, 0.5, -2], [0, 0, 3], [0, 0, 0]])
STEPS, WIDE = 20_000, 600
LONG_ROWS = np.array([np.ones(WIDE), np.cos(np.arange(WIDE))])


def regression():
    prior = sg.join({"beta": sg.iid(["one", "x"], precision=0), "u": sg.icar(MAP, scaled=True)})
    X = np.column_stack([np.ones(7), np.arange(7) ** 2 / 10])
    H = prior.design({"beta": X, "u": list(MAP)})
    return prior.observe(np.sin(np.arange(7)), H, noise_variance=0.3)


PROPER = {
    "plain": lambda: sg.GraphicalModel(J, [1, 2, 3]),
    "listed": lambda: sg.GraphicalModel(J, [1, 2, 3], nodes=LABELS),
    "by_mean": lambda: sg.GraphicalModel(J, mean=[1e12, 0.1, -3], nodes=["a", "b", "c"]),
    "explicit_ordering": lambda: sg.GraphicalModel(J, nodes=LABELS, ordering=LABELS[::-1]),
    "named_ordering": lambda: sg.GraphicalModel(J, ordering="natural"),
    "autoregressive": lambda: sg.autoregressive(8, [0.5, -0.3], noise_variance=2),
    "dense_rows": lambda: sg.chain(WIDE).observe([3, -1], LONG_ROWS, noise_variance=[1, 0.5]),
    "precise_row": lambda: sg.GraphicalModel(J).observe([2], [[1, 1, 0]], noise_variance=1e-14),
    "constrained": lambda: sg.GraphicalModel(J, [1, 2, 3]).constrain([1, -2, 1], 5),
    "icar": lambda: sg.icar(MAP, precision=2, scaled=True),
    "regression": regression,
    "kron": lambda: sg.kron(sg.GraphicalModel(J, nodes=LABELS), sg.autoregressive(4, [0.6])),
    "kron_of_icar": lambda: sg.kron(sg.icar(MAP), sg.autoregressive(3, [0.6])),
    "periodic_grid": lambda: sg.grid((3, 4), diagonal=0.5, periodic=(False, True)),
    "conditioned_grid": lambda: sg.grid((3, 4)).condition({(0, 0): 1.0, (2, 1): -2.0}),
    "marginal": lambda: sg.GraphicalModel(J, [1, 2, 3], nodes=LABELS).marginal(LABELS[::-2]),
    "marginal_of_join": lambda: regression().marginal([("u", "Skye"), ("beta", "x")]),
    "gaussian": lambda: sg.Gaussian([1, 2, 3], J, nodes=LABELS),
    "gaussian_factor": lambda: sg.Gaussian.from_linear([[1, 0], [1, 1e-10]], [3, 4]),
    "dag": lambda: sg.GaussianDAG(
        WEIGHTS, noise_variance=[1, 0, 2], intercept=[1, 2, 3], nodes=["z", "y", "x"]
    ),
}
IMPROPER = {
    "improper": lambda: sg.GraphicalModel(oracle.path_laplacian(3), null_space=[1, 1, 1]),
    "long_walk": lambda: sg.chain(STEPS, order=2, precision=0.37),
    "masked_grid": lambda: sg.grid((3, 4), mask=MASK, order=2, precision=3),
    "join": lambda: sg.join({"beta": sg.iid(["one"], precision=0), ("u", 1): sg.icar(MAP)}),
    "kron_of_walks": lambda: sg.kron(sg.grid((2, 2)), sg.chain(4, order=2)),
}
MODELS = PROPER | IMPROPER


def load(name):
    return sg.load(FOLDER / f"{name}.npz")


@pytest.mark.parametrize("name", MODELS)
def test_the_form_and_the_labels(name):
    loaded, model = load(name), MODELS[name]()
    for form in (sg.GraphicalModel, sg.ConstrainedModel, sg.Gaussian, sg.GaussianDAG):
        # No constraint binds the two nodes of this marginal, so either undirected form will do.
        assert isinstance(loaded, form) == isinstance(model, form) or name == "marginal_of_join"
    assert repr(list(loaded.nodes)) == repr(list(model.nodes))


@pytest.mark.parametrize("name", PROPER)
def test_the_moments_and_the_entropy(name):
    loaded, model = load(name), PROPER[name]()
    some = list(model.nodes)[:30]
    assert_allclose(loaded.mean(), model.mean(), atol=1e-9)
    assert_allclose(loaded.covariance(some), model.covariance(some), atol=1e-9)
    assert loaded.entropy() == pytest.approx(model.entropy())


@pytest.mark.parametrize("name", IMPROPER)
def test_the_flat_directions_and_the_evidence(name):
    loaded, model = load(name), IMPROPER[name]()
    y = np.cos(np.arange(len(model)))
    assert loaded.null_space.shape == model.null_space.shape
    assert loaded.logdet() == pytest.approx(model.logdet(), rel=1e-9)
    assert loaded.log_evidence(y, noise_variance=2) == pytest.approx(
        model.log_evidence(y, noise_variance=2), rel=1e-9
    )


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("plain", (J, [1, 2, 3])),
        ("constrained", (J, [1, 2, 3], [1, -2, 1], 5)),
        (
            "dense_rows",
            (oracle.path_laplacian(WIDE) + LONG_ROWS.T * [1, 2] @ LONG_ROWS, [3, -2] @ LONG_ROWS),
        ),
    ],
)
def test_against_dense_algebra(name, parameters):
    loaded, expected = load(name), oracle.moments(*parameters)
    assert_allclose(oracle.dense(loaded.J), parameters[0], atol=1e-12)
    assert_allclose(loaded.mean(), expected.mean, atol=1e-8)
    assert_allclose(loaded.variance(), expected.variance)


def test_the_determinant_of_a_walk_too_long_to_factorise():
    # The nonzero eigenvalues of DᵀD, for second differences D, multiply to n²(n² − 1)/12.
    exact = (STEPS - 2) * np.log(0.37) + np.log(STEPS**2 * (STEPS**2 - 1) / 12)
    assert load("long_walk").logdet() == pytest.approx(exact, rel=1e-10)


def test_digits_that_the_natural_parameters_would_lose():
    assert_array_equal(load("by_mean").mean(), [1e12, 0.1, -3])
    assert_allclose(load("gaussian_factor").condition({0: 0}).std(1), 1e-10)
    assert_allclose(load("precise_row").predict([1, 1, 0]), [2, 1e-14], rtol=1e-6)


def test_orderings():
    assert list(load("explicit_ordering").elimination.order) == LABELS[::-1]
    assert load("named_ordering").elimination.method == "natural"


def test_grids_keep_their_mask_and_their_periods():
    assert_array_equal(np.isfinite(load("masked_grid").to_array(np.ones(MASK.sum()))), MASK)
    beside_the_mask = sg.interpolation(load("masked_grid"), [[0.5, 0.5]])
    assert_allclose(oracle.dense(beside_the_mask), [np.array([1, 1, 0, 1, 0, 0, 0, 0]) / 3])
    H = sg.interpolation(load("periodic_grid"), [[0, 3.5]])
    assert_allclose(oracle.dense(H), [[0.5, 0, 0, 0.5, *np.zeros(8)]])


def test_a_join_keeps_its_blocks():
    H = load("join").design({"beta": [[2.0]], ("u", 1): ["Sussex"]})
    assert_array_equal(oracle.dense(H), [[2, 0, 1, 0, 0, 0, 0, 0]])


def test_a_dag_keeps_its_arcs():
    dag = load("dag")
    assert_array_equal(oracle.dense(dag.weights), WEIGHTS)
    assert_array_equal([dag.noise_variance, dag.intercept], [[1, 0, 2], [1, 2, 3]])

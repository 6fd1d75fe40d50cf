from itertools import product

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparseggm as sg

PROPER = {
    "graphical": lambda: sg.GraphicalModel([[2, -1], [-1, 3]], [1, 2], nodes=["a", "b"]),
    "covariance": lambda: sg.Gaussian([1, -1], [[2, 1], [1, 2]]),
    "constrained": lambda: sg.icar(nx.Graph({0: [1, 2], 3: [], 4: [5]})),
    "shifted": lambda: sg.GraphicalModel(np.diag([1, 2, 3]), [1, 0, 2]).constrain([1, 2, 0]),
    "observed": lambda: sg.chain(3).observe([2.0], [[1, 1, 1]], noise_variance=1),
}
IMPROPER = {
    "walk": lambda: sg.chain(3),
    "trend": lambda: sg.chain(4, order=2),
    "proper": lambda: sg.chain(2, diagonal=1),
    "flat": lambda: sg.iid(2, precision=[0, 1]),
}


@pytest.mark.parametrize(("first", "second"), list(product(PROPER, repeat=2)))
def test_moments_multiply(first, second):
    a, b = PROPER[first](), PROPER[second]()
    model = sg.kron(a, b)
    assert model.nodes == list(product(a.nodes, b.nodes))
    assert_allclose(model.mean(), np.kron(a.mean(), b.mean()), atol=1e-12)
    expected = np.kron(a.covariance(a.nodes), b.covariance(b.nodes))
    assert_allclose(model.covariance(model.nodes), expected, atol=1e-12)


@pytest.mark.parametrize(("first", "second"), list(product(IMPROPER, repeat=2)))
def test_flat_directions_carry_over(first, second):
    a, b = IMPROPER[first](), IMPROPER[second]()
    model, J = sg.kron(a, b), np.kron(a.J.toarray(), b.J.toarray())
    assert_allclose(model.J.toarray(), J)
    spectrum = np.linalg.eigvalsh(J)
    assert model.logdet() == pytest.approx(np.log(spectrum[spectrum > 1e-9]).sum())


def test_a_walk_of_maps_sums_to_zero_at_each_time():
    model = sg.kron(sg.chain(3), sg.icar(nx.path_graph(4)))
    y = np.random.default_rng(0).normal(size=12)
    centring = np.kron(np.eye(3), np.eye(4) - 1 / 4)
    covariance = np.linalg.pinv(centring @ (model.J + np.eye(12)) @ centring, 1e-10)
    assert_allclose(model.observe(y, noise_variance=1).mean(), covariance @ y, atol=1e-12)


def test_an_empty_factor_gives_an_empty_model():
    assert len(sg.kron(sg.chain(3), sg.iid(0)).variance()) == 0


def test_bad_factors():
    with pytest.raises(TypeError, match="b must be a model"):
        sg.kron(sg.iid(2), np.eye(2))
    with pytest.raises(ValueError, match="b nonzero"):
        sg.kron(sg.iid(2).constrain([1, 1], 1), sg.iid(2))
    with pytest.raises(ValueError, match="must be under"):
        sg.kron(sg.iid(10**5), sg.iid(10**5))


def test_the_determinant_survives_where_the_products_factor_would_not():
    a, b = sg.grid(400, order=2, precision=3.0), sg.grid(300, order=2)
    # A path's Laplacian has pseudo-determinant n.
    expected = 299 * (399 * np.log(3) + 2 * np.log(400)) + 399 * 2 * np.log(300)
    assert sg.kron(a, b).logdet() == pytest.approx(expected, rel=1e-12)


def test_an_indefinite_factor_is_named_in_the_products_labels():
    with pytest.raises(sg.NotPositiveDefiniteError) as error:
        sg.kron(sg.GraphicalModel([[-1]], nodes=["a"]), sg.iid(["b"])).logdet()
    assert error.value.node == ("a", "b")

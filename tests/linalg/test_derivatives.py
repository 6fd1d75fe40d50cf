import networkx as nx
import numpy as np
import pytest

import sparseggm as sg
from sparseggm.linalg.derivatives import Derivative


def series(t):
    return sg.autoregressive(4, t)


def two_pairs(t):
    return sg.join({"a": sg.autoregressive(2, t), "b": sg.autoregressive(2, -t)})


PRODUCTS = {
    "both move": lambda t: sg.kron(series(t), sg.car(nx.path_graph(3), t)),
    "constrained": lambda t: sg.kron(sg.icar(nx.path_graph(3), precision=t), series(t)),
    "nested": lambda t: sg.kron(sg.kron(series(t), sg.iid(2)), series(t * t)),
    "of a join": lambda t: sg.kron(two_pairs(t), series(t)),
}


@pytest.mark.parametrize("build", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_takes_its_relative_change_from_its_factors(build):
    low, model, high = (build(0.4 + step) for step in (-1e-6, 0, 1e-6))
    x = model.sample(2, rng=0).T
    change = Derivative(*(each._law.canonical.precision for each in (low, build(0.4), high)), 2e-6)
    expected = model.covariance(model.nodes) @ ((high.J - low.J) / 2e-6) @ x
    np.testing.assert_allclose(change.relative_times(x), expected, atol=1e-7)
    assert "solver" not in vars(change.at)

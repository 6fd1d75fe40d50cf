"""Means and variances on many kinds and sizes of graph, beside selinv."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from bench import inputs, peers
from bench.conftest import repeated
from tests.structure.families import FAMILIES, from_edges, power_law, shuffled


def forest(n):
    """Random trees of ten nodes."""
    children = np.flatnonzero(np.arange(n) % 10)
    parents = children - 1 - np.random.default_rng(0).integers(children % 10)
    return shuffled(from_edges(children, parents, n))


KINDS = {
    name: FAMILIES[name]
    for name in (
        *("shuffled grid", "grid, 10% holes", "grid, 30% holes", "periodic grid"),
        *("long thin grid", "roads", "arrowhead", "chain with hubs", "many components"),
        "mesh × time",
    )
} | {
    "forest": forest,
    "power law": lambda n: power_law(round(n**0.75)),  # fewer nodes, since it fills in heavily
}


def race_selinv(race, name, J, nodes=None):
    n, h = J.shape[0], np.ones(J.shape[0])
    count = max(20_000 // n, 1)

    def ours():
        model = sg.GraphicalModel(J, h, nodes=nodes)
        return model.mean(), model.variance()

    def by_numpy(dense):
        inverse = np.linalg.inv(dense)
        return inverse @ h, inverse.diagonal()

    rivals = {"selinv": peers.selinv_variances(J, count)}
    if n <= 100:
        rivals["dense NumPy"] = repeated(count, by_numpy, J.toarray())
    results = race(
        f"{name}, {n:,} nodes" + f", {count} times" * (count > 1),
        ours=repeated(count, ours),
        peers=rivals,
    )
    mean, variances = results["ours"]
    assert (abs(J @ mean - h) <= 1e-10 * (abs(J) @ abs(mean))).all()  # a hub's row sums many terms
    if "selinv" in results:
        assert_allclose(variances, results["selinv"], rtol=1e-6)


@pytest.mark.parametrize("shape", [(2, 5), (10, 10), (25, 40), (100, 100), (250, 400)], ids=str)
def test_grids(race, shape):
    race_selinv(race, "grid", inputs.grid_matrix(shape))


@pytest.mark.parametrize("size", [1000, 100_000])
@pytest.mark.parametrize("kind", [*KINDS, "roads with string labels"])
def test_kinds(race, kind, size):
    graph = KINDS[kind.removesuffix(" with string labels")](size)
    n = graph.shape[0]
    J = inputs.with_diagonal(inputs.laplacian(sp.triu(graph, 1).nonzero(), n))
    race_selinv(race, kind, J, None if kind in KINDS else [f"node {i}" for i in range(n)])

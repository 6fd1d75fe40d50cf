"""Means and variances on many kinds and sizes of graph, beside selinv."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparseggm as sg
from bench import inputs, peers
from bench.conftest import repeated
from tests.structure.families import FAMILIES, from_edges, power_law, shuffled

MATRICES = sorted((Path(__file__).parents[2] / "shared" / "data" / "matrices").glob("*.mtx"))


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
    )
} | {
    "forest": forest,
    # These two fill in heavily, so they have fewer nodes.
    "mesh × time": lambda n: FAMILIES["mesh × time"](min(n, 400_000)),
    "power law": lambda n: power_law(round(n**0.75)),
}


def race_selinv(race, name, J, nodes=None):
    n, h = J.shape[0], np.ones(J.shape[0])
    count = max(20_000 // n, 1)

    def ours():
        model = sg.GraphicalModel(J, h, nodes=nodes)
        return model.mean(), model.variance()

    results = race(
        f"{name}, {n:,} nodes" + f", {count} times" * (count > 1),
        ours=repeated(count, ours),
        peers={"selinv": peers.selinv_variances(J, count)},
        rounds=2 if n > 200_000 else 3,
    )
    mean, variances = results["ours"]
    assert (abs(J @ mean - h) <= 1e-10 * (abs(J) @ abs(mean))).all()  # a hub's row sums many terms
    if "selinv" in results:
        assert_allclose(variances, results["selinv"], rtol=1e-6)


@pytest.mark.parametrize("size", [1000, 100_000, 1_000_000])
@pytest.mark.parametrize("kind", [*KINDS, "roads with string labels"])
def test_kinds(race, kind, size):
    graph = KINDS[kind.removesuffix(" with string labels")](size)
    n = graph.shape[0]
    J = inputs.with_diagonal(inputs.laplacian(sp.triu(graph, 1).nonzero(), n))
    race_selinv(race, kind, J, None if kind in KINDS else [f"node {i}" for i in range(n)])


@pytest.mark.parametrize("path", MATRICES, ids=lambda path: path.stem)
def test_collection(race, path):
    race_selinv(race, path.stem, sp.csc_array(scipy.io.mmread(path, spmatrix=False)))

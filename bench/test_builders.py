"""Ready-made models, labels, block inverses and pictures, beside what a user would write."""

import io

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components

import sparseggm as sg
from bench.inputs import grid_edges

SHAPE = (1000, 1000)
N = SHAPE[0] * SHAPE[1]


def assert_same(ours, theirs):
    assert abs(ours - theirs).max() < 1e-12


def path_laplacian(n):
    diagonal = np.r_[1.0, np.full(n - 2, 2.0), 1.0]
    return sp.diags_array([-1.0, diagonal, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def masked_laplacian(mask, diagonal):
    node = np.cumsum(mask, dtype=np.int32).reshape(mask.shape) - 1
    across, down = mask[:, 1:] & mask[:, :-1], mask[1:] & mask[:-1]
    i = np.r_[node[:, 1:][across], node[1:][down]]
    j = np.r_[node[:, :-1][across], node[:-1][down]]
    own = np.arange(node.max() + 1, dtype=np.int32)
    values = np.r_[-np.ones(2 * len(i)), np.bincount(np.r_[i, j], minlength=len(own)) + diagonal]
    return sp.csr_array((values, (np.r_[i, j, own], np.r_[j, i, own])))


def bilinear(points):
    corner = np.minimum(points.astype(np.int32), np.subtract(SHAPE, 2, dtype=np.int32))
    (x, y), width = (points - corner).T, SHAPE[1]
    weights = np.stack([(1 - x) * (1 - y), (1 - x) * y, x * (1 - y), x * y], axis=1)
    cells = (corner[:, 0] * width + corner[:, 1])[:, None] + [0, 1, width, width + 1]
    indptr = np.arange(0, cells.size + 1, 4)
    return sp.csr_array((weights.ravel(), cells.ravel(), indptr), (len(points), N))


@pytest.fixture(scope="module")
def shuffled_map():
    ends = np.random.default_rng(0).permutation(N).astype(np.int32)[grid_edges(SHAPE)]
    arcs = sp.csr_array((np.ones(ends.shape[1]), ends), shape=(N, N))
    return arcs + arcs.T


def test_grid(race):
    results = race(
        "grid, 1000²",
        ours=lambda: sg.grid(SHAPE),
        peers={"SciPy": lambda: sp.kronsum(*map(path_laplacian, SHAPE), "csr")},
    )
    assert_same(results["ours"].J, results["SciPy"])


@pytest.mark.parametrize("order", [1, 2])
def test_masked_grid(race, order):
    mask = np.random.default_rng(0).random(SHAPE) < 0.8

    def by_scipy():
        L = masked_laplacian(mask, 0.1)
        return L @ L if order == 2 else L

    results = race(
        f"grid, 1000² with 20% holes, order {order}",
        ours=lambda: sg.grid(SHAPE, mask=mask, diagonal=0.1, order=order),
        peers={"SciPy": by_scipy},
    )
    assert_same(results["ours"].J, results["SciPy"])


def test_car(race, shuffled_map):
    W = shuffled_map
    results = race(
        "car, 1,000,000 shuffled areas",
        ours=lambda: sg.car(W, 0.9, precision=2.0),
        peers={"SciPy, with no checks": lambda: sp.diags_array(2 * W.sum(axis=1)) - 1.8 * W},
    )
    assert_same(results.pop("ours").J, *results.values())


def test_icar(race, shuffled_map):
    W = shuffled_map
    results = race(
        "icar and its components, 1,000,000 shuffled areas",
        ours=lambda: sg.icar(W),
        peers={"SciPy": lambda: (sp.diags_array(W.sum(axis=1)) - W, connected_components(W))},
    )
    assert_same(results["ours"].J, results["SciPy"][0])


def test_kron(race):
    space, time = sg.grid((100, 100), diagonal=1.0), sg.autoregressive(100, [0.5])
    results = race(
        "kron, 100² × 100",
        ours=lambda: sg.kron(space, time),
        peers={"SciPy": lambda: sp.kron(space.J, time.J, "csr")},
    )
    assert_same(results["ours"].J, results["SciPy"])


def test_interpolation(race):
    model, points = sg.grid(SHAPE), np.random.default_rng(0).uniform(0, 999, (N, 2))
    results = race(
        "interpolation, 1,000,000 points",
        ours=lambda: sg.interpolation(model, points),
        peers={"NumPy": lambda: bilinear(points)},
    )
    assert_same(results["ours"], results["NumPy"])


@pytest.mark.parametrize("kind", ["string", "integer"])
def test_a_shuffled_series(race, kind):
    rng = np.random.default_rng(0)
    labels = 3 * rng.permutation(N)
    labels = [f"area {k}" for k in labels] if kind == "string" else labels
    series = pd.Series(1 + rng.random(N), labels).sample(frac=1, random_state=0)

    def fresh():  # an index keeps its hash table
        return series.set_axis(series.index.copy(deep=True))

    results = race(
        f"iid, 1,000,000 {kind} labels matched to a shuffled Series",
        ours=(fresh, lambda values: sg.iid(labels, precision=values)),
        peers={"pandas": (fresh, lambda values: values.reindex(labels))},
        rounds=2,
    )
    assert_allclose(results["ours"].J.diagonal(), results["pandas"])


@pytest.mark.parametrize("diagonal", [False, True])
def test_block_inverse(race, diagonal):
    M, k = np.random.default_rng(0).normal(size=(1000, 1000)) + 100 * np.eye(1000), 500
    if diagonal:
        k = 20
        M[k:, k:] *= np.eye(len(M) - k)
    results = race(
        f"block_inverse, 1000², {'diagonal H of 980 rows' if diagonal else 'dense halves'}",
        ours=lambda: sg.linalg.block_inverse(M[:k, :k], M[:k, k:], M[k:, :k], M[k:, k:]),
        peers={"NumPy": lambda: np.linalg.inv(M)},
    )
    assert_allclose(results["ours"], results["NumPy"], atol=1e-14)


def saved(draw, *arguments, **options):
    plt.switch_backend("agg")
    draw(*arguments, **options)
    plt.savefig(io.BytesIO(), format="png")
    plt.close()


def test_graph_picture(race):
    G = nx.barabasi_albert_graph(500, 2, seed=0)
    race(
        "plot.graph, power law, 500 nodes",
        ours=lambda: saved(sg.plot.graph, G),
        peers={"networkx": lambda: saved(nx.draw, G)},
        rounds=2,
    )


def test_sparsity_picture(race):
    J = sg.grid((500, 500), diagonal=0.1).J
    race(
        "plot.sparsity, grid 500²",
        ours=lambda: saved(sg.plot.sparsity, sg.GraphicalModel(J)),
        peers={"spy, of J alone": lambda: saved(plt.spy, J, markersize=1)},
        rounds=2,
    )

"""Independence queries through the public calls, with labels, beside SciPy, networkx and pgmpy."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import sparseggm as sg
from tests.conftest import data as data

SIDE = 1000
CORNER, FAR_CORNER = (0, 0), (SIDE - 1, SIDE - 1)
COLUMN = [(row, SIDE // 2) for row in range(SIDE)]


@pytest.fixture(scope="module")
def grid():
    return sg.grid((SIDE, SIDE), diagonal=0.1)


@pytest.fixture
def ecoli(data):
    G = nx.DiGraph(json.loads((data / "networks" / "ecoli70.json").read_text())["arcs"])
    return G, sg.GaussianDAG(nx.to_scipy_sparse_array(G), noise_variance=1, nodes=G)


@pytest.mark.headline
def test_opposite_corners(race, grid):
    J = sparse.csr_array(grid.J)

    def components():
        keep = np.ones((SIDE, SIDE), bool)
        keep[tuple(np.transpose(COLUMN))] = False
        kept = np.flatnonzero(keep)
        _, piece = csgraph.connected_components(J[kept][:, kept], directed=False)
        return piece[0] != piece[-1]

    results = race(
        "separation: corners of a 1000² grid, given a column",
        ours=lambda: grid.is_separated(CORNER, FAR_CORNER, given=COLUMN),
        peers={"csgraph": components},
        rounds=7,
    )
    assert results["ours"] and results["csgraph"]


def test_separators_in_a_power_law_graph(race):
    G = nx.barabasi_albert_graph(2000, 3, seed=0)
    model = sg.car(G, 0.9)
    pairs = [(a, a + 900) for a in range(1000, 1005)]
    results = race(
        "find_separator: 5 pairs in a power-law graph of 2,000 nodes",
        ours=lambda: [len(model.find_separator(a, b)) for a, b in pairs],
        peers={"networkx": lambda: [len(nx.minimum_node_cut(G, a, b)) for a, b in pairs]},
    )
    assert results["ours"] == results["networkx"]


def test_d_separation_on_ecoli(race, ecoli):
    G, dag = ecoli
    rng = np.random.default_rng(0)
    drawn = (rng.permutation(list(G))[: rng.integers(2, 8)].tolist() for _ in range(1000))
    queries = [(a, b, set(given)) for a, b, *given in drawn]
    results = race(
        "d-separation: 1,000 random queries on ecoli70",
        ours=lambda: [dag.is_separated(a, b, given=given) for a, b, given in queries],
        peers={"networkx": lambda: [nx.is_d_separator(G, *query) for query in queries]},
        rounds=7,
    )
    assert results["ours"] == results["networkx"]


def test_blankets_in_a_small_dag(race, ecoli):
    G, dag = ecoli
    nodes = list(G) * 20

    def blanket(v):
        return {*G.pred[v], *G.succ[v], *(p for child in G.succ[v] for p in G.pred[child])} - {v}

    results = race(
        "markov_blanket: each node of ecoli70, 20 times",
        ours=lambda: [dag.markov_blanket(v) for v in nodes],
        peers={"networkx": lambda: [blanket(v) for v in nodes]},
        rounds=7,
    )
    assert results["ours"] == results["networkx"]


def test_checking_all_independences_of_ecoli(race, data):
    metrics = pytest.importorskip("pgmpy.metrics")
    from pgmpy.base import DAG

    dag = sg.load(data / "networks" / "ecoli70.json")
    G, samples = dag.graph, pd.DataFrame(dag.sample(10_000, rng=0), columns=dag.nodes)
    implied = metrics.ImpliedCIs(ci_test="pearsonr", show_progress=False)
    results = race(
        "list and test ecoli70's independences, 10,000 samples",
        ours=lambda: sg.IndependenceGraph(G).check_independences(samples),
        peers={"pgmpy": lambda: implied.evaluate(samples, DAG(G.edges))},
    )
    theirs = {frozenset([a, b]): (set(given), p) for a, b, given, p in results["pgmpy"].values}
    assert len(results["ours"]) == len(theirs)
    for a, b, given, _, p, _ in results["ours"].values:
        their_given, their_p = theirs[frozenset([a, b])]
        assert len(given) <= len(their_given)
        assert given != their_given or p == pytest.approx(their_p, abs=1e-3)

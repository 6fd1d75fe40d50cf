"""Positive definite matrices on the kinds of graph that take different paths in the engine."""

import networkx as nx
import numpy as np
import scipy.sparse as sp

GRAPHS = {
    "empty": lambda: nx.empty_graph(0),
    "single": lambda: nx.empty_graph(1),
    "isolated": lambda: nx.empty_graph(30),
    "chain": lambda: nx.path_graph(200),
    "band": lambda: nx.power(nx.path_graph(150), 5),
    "tree": lambda: nx.random_labeled_tree(300, seed=1),
    "ring": lambda: nx.cycle_graph(120),
    "strip": lambda: nx.grid_2d_graph(4, 60),
    "grid": lambda: nx.grid_2d_graph(21, 26),
    "cube": lambda: nx.grid_graph([8, 9, 9]),
    "hubs": lambda: nx.complete_bipartite_graph(3, 900),
    "components": lambda: nx.disjoint_union_all(nx.wheel_graph(4 + k % 23) for k in range(50)),
    "expander": lambda: nx.random_regular_graph(8, 700, seed=2),
    "dense": lambda: nx.complete_graph(290),
}


def on_graph(graph, seed=0):
    """Return a well-conditioned matrix with entries of both signs on the graph's edges."""
    n, rng = len(graph), np.random.default_rng(seed)
    edges = np.array(nx.convert_node_labels_to_integers(graph).edges, int).reshape(-1, 2)
    weights = rng.uniform(0.5, 1.5, len(edges)) * rng.choice([-1, -1, -1, 1], len(edges))
    half = sp.coo_array((weights, edges.T), shape=(n, n))
    off = (half + half.T).tocsr()
    diagonal = abs(off).sum(axis=1) + rng.uniform(0.05, 0.5, n)
    return (off + sp.coo_array((diagonal, [np.arange(n)] * 2), shape=(n, n))).tocsc()


def laplacian(graph, seed=0):
    """Return a singular matrix: the graph's Laplacian under random weights."""
    weights = -abs(sp.triu(on_graph(graph, seed), 1))
    weights = (weights + weights.T).tocsc()
    return weights - sp.diags_array(weights.sum(axis=1))

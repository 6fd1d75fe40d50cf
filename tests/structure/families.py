"""Graphs of the kinds that users bring, as sparse matrices with a diagonal."""

from functools import reduce

import networkx as nx
import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay


def from_edges(heads, tails, n):
    arcs = sp.coo_array((np.ones(len(heads)), (heads, tails)), shape=(n, n))
    return sp.csr_array(arcs + arcs.T + sp.eye_array(n))


def path(n, periodic=False):
    heads = np.arange(n if periodic else n - 1)
    return from_edges(heads, (heads + 1) % n, n)


def grid(*shape, periodic=False):
    return sp.csr_array(reduce(sp.kronsum, [path(n, periodic) for n in reversed(shape)]))


def nine_point(rows, columns):
    return sp.kron(path(rows), path(columns), format="csr")


def squared(graph):
    return graph @ graph


def with_holes(graph, share):
    keep = np.flatnonzero(np.random.default_rng(0).random(graph.shape[0]) > share)
    return graph[keep][:, keep]


def shuffled(graph):
    order = np.random.default_rng(0).permutation(graph.shape[0])
    return graph[order][:, order]


def bilinear(side, share):
    """A grid in which an observation has made a clique of this share of the cells."""
    corners = np.arange(side**2).reshape(side, side)[:-1, :-1].ravel()
    cells = corners[np.random.default_rng(0).random(len(corners)) < share]
    crosses = from_edges(np.r_[cells, cells + 1], np.r_[cells + side + 1, cells + side], side**2)
    return grid(side, side) + crosses


def mesh(n, dimension=2):
    starts, tails = Delaunay(
        np.random.default_rng(0).random((n, dimension))
    ).vertex_neighbor_vertices
    return from_edges(np.repeat(np.arange(n), np.diff(starts)), tails, n)


def roads(n):
    heads, tails = sp.triu(mesh(n), 1).nonzero()
    keep = np.random.default_rng(0).random(len(heads)) < 0.45
    return from_edges(heads[keep], tails[keep], n)


def random_edges(n, count):
    return from_edges(*np.random.default_rng(0).integers(n, size=(2, count)), n)


def power_law(n):
    return from_edges(*np.transpose(nx.barabasi_albert_graph(n, 2, seed=0).edges), n)


def tree(n):
    children = np.arange(1, n)
    return from_edges(children, np.random.default_rng(0).integers(children), n)


def with_hubs(graph, count):
    """Join each node to one of `count` new nodes, as a group effect does."""
    n = graph.shape[0]
    hubs = n + np.random.default_rng(0).integers(count, size=n)
    return union(graph, sp.eye_array(count)) + from_edges(np.arange(n), hubs, n + count)


def with_satellites(graph, count):
    """Give each of the first `count` nodes thirty triangles of its own."""
    both = union(graph, sp.kron(sp.eye_array(30 * count), path(2)))
    hubs = np.arange(count).repeat(60)
    return both + from_edges(hubs, graph.shape[0] + np.arange(len(hubs)), both.shape[0])


def union(*graphs):
    return sp.block_diag([sp.coo_array(graph) for graph in graphs], "csr")


def _side(n, dimension=2):
    return round(n ** (1 / dimension))


def _square(n):
    return grid(_side(n), _side(n))


# Each makes a graph of roughly n nodes, or fewer where fill is heavy.
FAMILIES = {
    "grid": _square,
    "shuffled grid": lambda n: shuffled(_square(n)),
    "squared Laplacian": lambda n: squared(_square(n / 2)),
    "9-point square": lambda n: nine_point(_side(n), _side(n)),
    "9-point oblong": lambda n: nine_point(_side(n / 4), _side(4 * n)),
    "long thin grid": lambda n: shuffled(grid(8, n // 8)),
    "periodic grid": lambda n: grid(_side(n), _side(n), periodic=True),
    "cube": lambda n: grid(*[_side(n / 3, 3)] * 3),
    "cube, 10% holes": lambda n: with_holes(grid(*[_side(n / 3, 3)] * 3), 0.1),
    "grid, 1% holes": lambda n: with_holes(_square(n), 0.01),
    "grid, 10% holes": lambda n: with_holes(_square(n), 0.1),
    "grid, 30% holes": lambda n: with_holes(_square(n), 0.3),
    "grid, 50% holes": lambda n: with_holes(_square(n), 0.5),
    "grid, 10% bilinear": lambda n: bilinear(_side(n), 0.1),
    "grid, 50% bilinear": lambda n: bilinear(_side(n), 0.5),
    "grid with shortcuts": lambda n: _square(n) + random_edges(_side(n) ** 2, 20),
    "grid with hubs": lambda n: with_hubs(_square(n), 20),
    "grid with small groups": lambda n: with_hubs(_square(n / 2), n // 200),
    "chain with hubs": lambda n: with_hubs(path(n), 30),
    "mesh with local hubs": lambda n: with_satellites(mesh(n // 2), n // 120),
    "arrowhead": lambda n: with_hubs(path(n), 1),
    "Delaunay mesh": mesh,
    "Delaunay solid": lambda n: mesh(n // 6, 3),
    "mesh × time": lambda n: sp.kron(path(12), mesh(n // 48), format="csr"),
    "roads": roads,
    "power law": lambda n: power_law(n // 6),
    "tree": lambda n: shuffled(tree(n)),
    "many components": lambda n: union(*[mesh(60), grid(6, 7)] * (n // 100)),
    "few components": lambda n: union(mesh(n // 2), mesh(n // 10, 3), _square(n / 4)),
}

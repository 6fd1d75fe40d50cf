"""Benchmark matrices: a graph's Laplacian plus a small random diagonal."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay


def laplacian(edges, n):
    arcs = sp.coo_array((np.ones(len(edges[0])), np.asarray(edges, np.int32)), shape=(n, n))
    adjacency = (arcs + arcs.T).tocsc().sign()
    return sp.diags_array(adjacency.sum(axis=1)) - adjacency


def with_diagonal(matrix, seed=0):
    diagonal = np.random.default_rng(seed).uniform(0.001, 0.01, matrix.shape[0])
    matrix = sp.csc_array(matrix + sp.diags_array(diagonal))
    matrix.sort_indices()
    return matrix


def grid_edges(shape):
    cells = np.arange(np.prod(shape)).reshape(shape)
    lines = [np.moveaxis(cells, axis, 0) for axis in range(len(shape))]
    return np.hstack([[line[:-1].ravel(), line[1:].ravel()] for line in lines])


def grid_matrix(shape, order=1, seed=0):
    matrix = laplacian(grid_edges(shape), np.prod(shape))
    return with_diagonal(matrix @ matrix if order == 2 else matrix, seed)


def mesh_matrix(n, seed=0):
    """The Delaunay triangulation of random points, numbered as they were drawn."""
    triangles = Delaunay(np.random.default_rng(seed).random((n, 2))).simplices
    edges = [triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()]
    return with_diagonal(laplacian(edges, n), seed)


def chain_matrix(n, seed=0):
    return grid_matrix((n,), seed=seed)

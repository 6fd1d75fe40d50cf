"""Meshes whose geometry is known."""

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

import sparseggm as sg

UTM = np.array([654_321.0, 5_432_109.0])
SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def rectangle(width, height, jitter=0.0):
    """Unit squares, cut along either diagonal. Inner vertices move by up to `jitter`."""
    points = np.indices((width + 1, height + 1)).reshape(2, -1).T.astype(float)
    is_inner = (points > 0) & (points < [width, height])
    points += is_inner * np.random.default_rng(0).uniform(-jitter, jitter, points.shape)
    return sg.Mesh(points, Delaunay(points).simplices)


def sphere(n):
    """The unit sphere, from a Fibonacci spiral."""
    z, turn = np.linspace(-1, 1, 2 * n + 1)[1::2], np.arange(n) * np.pi * (3 - 5**0.5)
    points = np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z]
    )
    return sg.Mesh(points, ConvexHull(points).simplices)


def circle(n, radius=1.0):
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])

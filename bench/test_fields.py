"""Meshes and Matérn fields, beside the triangulation that a user would start from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

import sparseggm as sg


@pytest.mark.parametrize("max_edge", [0.001, 0.01])
def test_a_million_points(race, max_edge):
    points = np.random.default_rng(0).random((1_000_000, 2))

    def build():
        mesh = sg.mesh(points, max_edge=max_edge, pad=0.1)
        return mesh, sg.matern(mesh, range=0.1), sg.interpolation(mesh, points)

    vertices = len(sg.mesh(points, max_edge=max_edge, pad=0.1).vertices)
    mesh, field, H = race(
        f"mesh, matern and interpolation, 1,000,000 points on {vertices:,} vertices",
        ours=build,
        peers={"SciPy's Delaunay alone": lambda: Delaunay(points)},
        rounds=1,
    )["ours"]
    assert len(field) == vertices
    assert_allclose(H @ mesh.vertices, points, atol=1e-12)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import ConvexHull, Delaunay

import sparseggm as sg
from tests.builders.shapes import SQUARE, UTM, circle, rectangle, sphere


def sides_of(mesh):
    corners = (mesh.vertices - mesh.vertices[0])[mesh.cells] @ [1, 1j]
    return np.roll(corners, 1, 1) - corners


@given(st.integers(0, 10**6), st.sampled_from([0, 0.02, 0.1, 1]), st.sampled_from([1, 0.1, 1e-4]))
def test_a_mesh_tiles_the_padded_hull_with_good_triangles(seed, pad, thickness):
    rng = np.random.default_rng(seed)
    cloud = rng.random((rng.integers(3, 30), 2)) @ [1, thickness * 1j] * np.exp(7j * rng.random())
    points, max_edge = np.c_[cloud.real, cloud.imag], 10 ** rng.uniform(-1.6, 0.5)
    mesh = sg.mesh(points, max_edge=max_edge, pad=pad)
    sides = sides_of(mesh)
    areas = np.abs((sides[:, 0] * sides[:, 1].conj()).imag) / 2
    assert areas.sum() == pytest.approx(ConvexHull(mesh.vertices).volume)
    edges = np.unique(np.sort(mesh.cells[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    assert len(mesh.vertices) - len(edges) + len(mesh.cells) == 1  # so no vertex hangs on an edge
    assert (np.pi - np.abs(np.angle(sides / np.roll(sides, 1, 1)))).min() > np.radians(10)
    padded = (points[:, None] + circle(12, pad)).reshape(-1, 2)
    np.testing.assert_allclose(sg.interpolation(mesh, padded) @ mesh.vertices, padded, atol=1e-12)
    is_near = Delaunay(points).find_simplex(mesh.vertices[mesh.cells]).max(axis=1) >= 0
    holders = sg.interpolation(mesh, points).toarray()[:, mesh.cells].sum(axis=2).argmax(axis=1)
    is_near[holders] = True  # a thin hull may have no vertex in it
    assert np.abs(sides[is_near | (pad == 0)]).max() <= max_edge


def test_the_padding_is_coarser():
    padded, fine = sg.mesh(SQUARE, max_edge=0.05, pad=1), sg.mesh(3 * SQUARE, max_edge=0.05)
    assert len(padded.vertices) < len(fine.vertices) / 3
    x = sg.mesh([3, 1, 2], max_edge=0.3, pad=5).vertices.ravel()
    assert (x[0], x[-1]) == pytest.approx((-4, 8))
    assert np.diff(x[(x >= 1) & (x <= 3)]).max() <= 0.3 < np.diff(x).max() / 3


@pytest.mark.parametrize("points", [np.random.default_rng(0).random((50, 2)), 0.9 * SQUARE])
def test_repeats_order_units_and_origin_do_not_change_a_mesh(points):
    mesh = sg.mesh(points, max_edge=0.1, pad=0.2)
    moved = sg.mesh(np.tile(points[::-1], (3, 1)) * 100 + UTM, max_edge=10, pad=20)
    np.testing.assert_allclose((moved.vertices - UTM) / 100, mesh.vertices, atol=1e-9)
    assert np.array_equal(moved.cells, mesh.cells)


def test_interpolation_matches_scipy_on_a_graded_mesh_at_any_origin():
    rng = np.random.default_rng(0)
    vertices = np.vstack([SQUARE, rng.random((2000, 2)) ** 4]).round(6) * 2**20
    delaunay = Delaunay(vertices := np.unique(vertices, axis=0))
    points = np.vstack([vertices, rng.random((500, 2)) ** 4 * 2**20])
    values = rng.normal(size=len(vertices))
    expected = LinearNDInterpolator(delaunay, values)(points)
    for origin in (0, UTM):
        H = sg.interpolation(sg.Mesh(vertices + origin, delaunay.simplices), points + origin)
        np.testing.assert_allclose(H @ values, expected, atol=1e-6)
        assert H.has_canonical_format and H.data.min() > 0


def test_points_on_the_boundary_are_inside_and_those_in_a_hole_are_not():
    mesh = rectangle(3, 3)
    ring = mesh.cells[np.abs(mesh.vertices[mesh.cells].mean(axis=1) - 1.5).max(axis=1) > 0.5]
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    holed = sg.Mesh(mesh.vertices @ turn + UTM, ring)
    edge = np.c_[np.linspace(0, 3, 50), np.zeros(50)] @ turn + UTM
    np.testing.assert_allclose(sg.interpolation(holed, edge) @ holed.vertices, edge, rtol=1e-14)
    for point in ([1.5, 1.5], [1, -1e-6]):
        table = pd.DataFrame(np.array([[0.5, 0.5], point]) @ turn + UTM, ["mill", "well"])
        with pytest.raises(ValueError, match=r"Point 'well', at \(.*\), is outside the mesh"):
            sg.interpolation(holed, table)
    with pytest.raises(ValueError, match="a coordinate is missing"):
        sg.interpolation(holed, [np.nan, 1])
    assert sg.interpolation(holed, []).shape == (0, 16)


def test_points_of_a_sphere_fall_on_the_cells_beneath_them():
    mesh, points = sphere(500), sphere(301).vertices
    H = sg.interpolation(mesh, points)
    np.testing.assert_allclose(H.sum(axis=1), 1)
    assert np.linalg.norm(H @ mesh.vertices - points, axis=1).max() < 0.01
    with pytest.raises(ValueError, match="outside the mesh"):
        sg.interpolation(mesh, [0.5, 0, 0])


def test_a_line_in_any_order_and_a_product_with_time():
    x = np.array([4.0, 0, 1, 9])
    line = sg.Mesh(x, [[0, 3], [2, 1], [2, 0]])
    np.testing.assert_allclose(sg.interpolation(line, [0, 3, 9]) @ x**2, [0, 11, 81])
    mesh = rectangle(3, 2, jitter=0.2)
    model = sg.kron(sg.autoregressive(4, 0.5), sg.matern(mesh, range=3))
    points = np.random.default_rng(0).random((20, 3)) * [3, 3, 2]
    values = np.outer(np.arange(4), mesh.vertices @ [1, 2]).ravel()
    expected = points[:, 0] * (points[:, 1:] @ [1, 2])
    np.testing.assert_allclose(sg.interpolation(model, points) @ values, expected)


def test_a_grid_is_interpolated_in_its_own_units():
    spacing = np.array([0.1, 0.7])
    model = sg.matern((8, 5), range=2, spacing=spacing, origin=UTM)
    indices = np.array([[0, 0], [7, 4], [2.5, 3.25]])
    H = sg.interpolation(model, UTM + spacing * indices)
    assert abs(H - sg.interpolation(sg.grid((8, 5)), indices)).max() < 1e-8
    with pytest.raises(ValueError, match=r"run from \(654321.0, 5432109.0\) to \(654321.7,"):
        sg.interpolation(model, [1, 1])


def test_a_mesh_is_immutable():
    vertices = SQUARE.copy()
    mesh = sg.Mesh(vertices, [[0.0, 1, 2], [0, 2, 3]])
    vertices[:] = 0
    assert np.array_equal(mesh.vertices, SQUARE)
    assert not (mesh.vertices.flags.writeable or mesh.cells.flags.writeable)


@pytest.mark.parametrize(
    ("vertices", "cells", "message"),
    [
        (SQUARE, [[0, 1, 2], [0, 2, 4]], "Cell 1 is out of range"),
        (SQUARE, [[0, 1, 2], [0, 2, -1]], "Cell 1 is out of range"),
        (SQUARE, [[0, 1, 2], [0, 3, 3]], "Cell 1 is degenerate"),
        (np.outer([0, 1, 3], [0.1, 0.7]) + UTM, [[0, 1, 2]], "Cell 0 is degenerate.* no area"),
        ([0, 1, 1], [[0, 1], [1, 2]], "Cell 1 is degenerate.* no length"),
        (SQUARE, [[0, 1, 2], [0, 2, 3], [2, 1, 0]], "Cells 0 and 2 are the same"),
        (SQUARE, [[0, 1, 2]], "Vertex 3, .* is in no cell"),
        (SQUARE, [[0, 1, 2, 3]], "cells has shape"),
        (SQUARE, np.empty((0, 3), int), "cells has shape"),
        ([0, 1, 2], [[0, 1, 2]], "cells has shape"),
        (SQUARE, [[0, 1, 2.5]], "whole numbers"),
        ([[0, 0], [1, np.inf], [0, 1]], [[0, 1, 2]], "Vertex 1 must be finite"),
        (np.eye(4), [[0, 1, 2]], "vertices has shape"),
    ],
)
def test_bad_cells(vertices, cells, message):
    with pytest.raises(ValueError, match=message):
        sg.Mesh(vertices, cells)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.outer(np.arange(9), [1, 2]), {}, "collinear"),
        (np.outer(np.arange(9), [0.1, 0.7]) + UTM, {}, "collinear"),
        (SQUARE[:2], {}, "collinear"),
        ([[1, 2]] * 3, {}, "more than one place"),
        ([], {}, "more than one place"),
        ([[0, 0], [1, 0], [np.nan, 1]], {}, "Point 2 must be finite"),
        (np.eye(3), {}, "For a surface"),
        (SQUARE, {"max_edge": 0}, "max_edge must be positive"),
        (SQUARE, {"pad": -1}, "pad must not be negative"),
    ],
)
def test_bad_points(points, options, message):
    with pytest.raises(ValueError, match=message):
        sg.mesh(points, **{"max_edge": 1} | options)


@pytest.mark.parametrize("points", [SQUARE, [0, 1]])
@pytest.mark.parametrize("max_edge", [1e-12, 1e-300])
def test_a_mesh_that_would_not_fit_is_refused(points, max_edge):
    with pytest.raises(MemoryError, match="Raise max_edge"):
        sg.mesh(points, max_edge=max_edge, pad=1)

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats
from scipy.spatial.distance import cdist

import sparseggm as sg
from tests.builders.shapes import SQUARE, UTM, circle, rectangle, sphere
from tests.oracle import dense_matern


@pytest.mark.parametrize(
    ("shape", "spacing", "smoothness"),
    [((200,), 0.5, nu) for nu in (0.5, 1.5, 2.5, 3.5)]
    + [((60, 40), (0.6, 0.9), nu) for nu in (1, 2, 3)]
    + [((17, 17, 17), 1.25, nu) for nu in (0.5, 1.5)],
)
def test_a_grid_has_the_matern_covariance(shape, spacing, smoothness):
    model = sg.matern(shape, range=10, std=3, smoothness=smoothness, spacing=spacing)
    places, centre = np.array(list(model.nodes)) * spacing, tuple(size // 2 for size in shape)
    expected = 9 * dense_matern(cdist([np.multiply(centre, spacing)], places)[0], 10, smoothness)
    error = np.abs(model.covariance(centre, model.nodes) - expected).max()
    assert error < 9 * (0.07 if len(shape) == 3 else 0.03)


@pytest.mark.parametrize(
    ("mesh", "smoothness"),
    [
        (sg.mesh(SQUARE * 20, max_edge=0.8, pad=10), 1),
        (sg.mesh(SQUARE * 20, max_edge=0.8, pad=10), 2),
        (sg.mesh([0, 20], max_edge=0.5, pad=10), 0.5),
        (sg.mesh([0, 20], max_edge=0.5, pad=10), 1.5),
    ],
)
def test_interpolated_points_have_the_matern_covariance(mesh, smoothness):
    points = np.random.default_rng(0).uniform(0, 20, (40, mesh.vertices.shape[1]))
    H = sg.interpolation(mesh, points).toarray()
    J = sg.matern(mesh, range=10, smoothness=smoothness).J.toarray()
    expected = dense_matern(cdist(points, points), 10, smoothness)
    assert np.abs(H @ np.linalg.solve(J, H.T) - expected).max() < 0.06


def test_the_sphere_has_the_covariance_of_its_spherical_harmonics():
    mesh, kappa2, k = sphere(3000), 8 / 0.8**2, np.arange(600)[:, None]
    legendre = special.eval_legendre(k, (mesh.vertices[::10] @ mesh.vertices[0]).clip(-1, 1))
    expected = (kappa2 * (2 * k + 1) / (kappa2 + k * (k + 1)) ** 2 * legendre).sum(axis=0)
    found = sg.matern(mesh, range=0.8).covariance(0, range(0, 3000, 10))
    assert np.abs(found - expected).max() < 0.03


@pytest.mark.parametrize(
    ("domain", "ranges"),
    [
        ((6, 6), [6]),
        ((40, 40), [6, 15, 40]),
        ((30, 120), [6, 30]),
        (rectangle(6, 6), [6]),
        (rectangle(24, 70), [6, 24]),
        (rectangle(24, 24, jitter=0.25), [6, 24]),
        (sg.mesh(SQUARE * [24, 70], max_edge=1), [6, 24]),
        (sg.mesh(circle(50, 15), max_edge=1), [6, 30]),
        (sg.mesh(circle(50, 15), max_edge=1, pad=12), [6, 30]),
    ],
)
def test_the_standard_deviation_holds_up_to_the_edges(domain, ranges):
    for range in ranges:
        np.testing.assert_allclose(sg.matern(domain, range=range, std=5).std(), 5, rtol=0.1)


def test_a_mask_bounds_the_field_as_a_mesh_of_that_shape_does():
    disc = np.hypot(*np.indices((41, 41)) - 20) < 20
    model = sg.matern(disc.shape, range=12, mask=disc)
    assert len(model) == disc.sum()
    np.testing.assert_allclose(model.std(), 1, rtol=0.1)
    inner = np.pad(np.ones((4, 5), bool), 2)
    whole = sg.matern((4, 5), range=3)
    assert (sg.matern(inner.shape, range=3, mask=inner).J != whole.J).nnz == 0
    assert len(sg.matern((2, 2), range=3, mask=np.zeros((2, 2), bool))) == 0


def test_small_holes_do_not_drain_the_field():
    kept = (np.indices((41, 41)) % 8 != 4).any(axis=0)
    whole = rectangle(40, 40)
    cells = whole.cells[kept.ravel()[whole.cells].all(axis=1)]
    mesh = sg.Mesh(whole.vertices[kept.ravel()], (kept.cumsum() - 1)[cells])
    for model in (sg.matern(kept.shape, range=30, mask=kept), sg.matern(mesh, range=30)):
        np.testing.assert_allclose(model.std(), 1, rtol=0.1)


@pytest.mark.parametrize(("max_edge", "pad"), [(50, 400), (40, 0)])
def test_the_meuse_fit_is_that_of_the_dense_matern(data, max_edge, pad):
    table = pd.read_csv(data / "fits" / "meuse.csv")
    mesh = sg.mesh(table[["x", "y"]], max_edge=max_edge, pad=pad)

    def prior(range, std):
        return sg.join({"beta": sg.iid(2, precision=0), "u": sg.matern(mesh, range=range, std=std)})

    X = np.column_stack([np.ones(len(table)), np.sqrt(table["dist"])])
    H = prior(400, 1).design({"beta": X, "u": sg.interpolation(mesh, table[["x", "y"]])})
    bounds = {"range": (0, np.inf), "std": (0, np.inf)}
    fit = sg.fit_parameters(prior, np.log(table["zinc"]), H, parameters=bounds)
    dense = {"range": 393.6, "std": 0.3526, "noise_variance": 0.07362}
    assert fit.parameters == pytest.approx(dense, rel=0.05)
    assert fit.log_evidence == pytest.approx(-76.7304, abs=0.5)
    effects = fit.posterior.block("beta")
    assert [*effects.mean(), *effects.std()] == pytest.approx(
        [6.981, -2.561, 0.124, 0.235], rel=0.05
    )


@pytest.mark.parametrize("smoothness", [1, 2])
@pytest.mark.parametrize("domain", [(7, 6), rectangle(6, 5, jitter=0.4)])
def test_the_evidence_has_the_gradient_of_dense_algebra(domain, smoothness):
    def prior(range, std):
        return sg.matern(domain, range=range, std=std, smoothness=smoothness)

    def dense(range, std):
        V = np.linalg.inv(prior(range, std).J.toarray()) + 0.1 * np.eye(42)
        return stats.multivariate_normal(cov=V).logpdf(y)

    y, step = np.sin(np.arange(42)), 1e-4
    slopes = {
        "range": (dense(4 + step, 2) - dense(4 - step, 2)) / (2 * step),
        "std": (dense(4, 2 + step) - dense(4, 2 - step)) / (2 * step),
    }
    gradient = sg.Evidence(prior, y, noise_variance=0.1).gradient(range=4.0, std=2.0)
    assert gradient == pytest.approx(slopes, rel=1e-5)


SMALL = [
    ((9,), [0.5, 1.5, 2.5, 3.5]),
    ((4, 5), [1, 2, 3]),
    ((1, 1), [1]),
    ((3, 2, 3), [0.5, 1.5, 2.5]),
    (rectangle(4, 3, jitter=0.45), [1, 2, 3]),
    (sphere(30), [1]),
    (sg.Mesh(circle(9), np.c_[:9, 1:10] % 9), [0.5, 1.5]),
]


@pytest.mark.parametrize(("domain", "nu"), [(domain, nu) for domain, all in SMALL for nu in all])
def test_the_determinant_and_the_squares_are_those_of_j(domain, nu):
    model = sg.matern(domain, range=2.5, std=0.7, smoothness=nu)
    J, x = model.J.toarray(), np.random.default_rng(0).normal(size=len(model))
    assert np.array_equal(J, J.T)
    logdet = np.linalg.slogdet(J)[1]
    assert model.logdet() == pytest.approx(logdet)
    assert model.logpdf(x) == pytest.approx((logdet - x @ J @ x - len(x) * math.log(2 * np.pi)) / 2)


@pytest.mark.parametrize("domain", [(7, 6), rectangle(5, 4), rectangle(5, 4, jitter=0.3)])
def test_new_parameters_share_the_pattern(domain):
    first, second = (sg.matern(domain, range=r, std=s).J for r, s in [(2, 1), (50, 0.1)])
    assert np.shares_memory(first.indices, second.indices)


def test_units_origin_and_numbering_do_not_matter():
    mesh = rectangle(6, 5, jitter=0.3)
    expected = sg.matern(mesh, range=4).covariance(range(42))
    order = np.random.default_rng(0).permutation(42)
    tilted = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 2)))[0].T
    for vertices, unit in [(mesh.vertices * 30 + UTM, 30), (mesh.vertices @ tilted * 1e-9, 1e-9)]:
        other = sg.Mesh(vertices[order], order.argsort()[mesh.cells[:, ::-1]])
        found = sg.matern(other, range=4 * unit).covariance(order.argsort())
        np.testing.assert_allclose(found, expected, atol=1e-9)
    metres = sg.matern((4, 5), range=3000, spacing=(500, 1000), origin=UTM)
    np.testing.assert_allclose(metres.J.data, sg.matern((4, 5), range=3, spacing=(0.5, 1)).J.data)


RASTER = xr.DataArray([[1, np.nan], [3, 4], [5, 6]], {"y": [520.0, 510.0, 500.0], "x": [0, 10]})


@pytest.mark.parametrize("mask", [None, RASTER.notnull(), np.array([[1, 1], [0, 1], [1, 1]]) > 0])
def test_a_north_up_raster_is_not_read_upside_down(mask):
    prior = sg.matern((3, 2), range=30, spacing=10, origin=(500, 0), mask=mask)
    mean = prior.observe(RASTER, noise_variance=1e-12).mean()
    assert sg.interpolation(prior, [[520, 0], [500, 10]]) @ mean == pytest.approx([1, 6])
    assert prior.to_array(mean, like=RASTER).values[[0, 2], [0, 1]] == pytest.approx([1, 6])


@pytest.mark.parametrize(
    ("options", "lower", "message"),
    [
        ({"origin": (500, 0), "mask": RASTER.notnull().values}, 0, "mask is ambiguous"),
        ({"origin": (495, 0)}, 0, "origin=500.0, .* spacing=10"),
        ({"origin": (495, 0), "mask": RASTER.notnull()}, 0, "coordinates of mask"),
        ({"origin": (500, 0), "spacing": (20, 10)}, 0, "spacing=10"),
        ({"origin": (100, 0)}, 0, "origin=500.0"),
        ({}, 495, "origin=5.0"),
    ],
)
def test_a_raster_that_would_be_misplaced_is_refused(options, lower, message):
    data = RASTER.assign_coords(y=RASTER.y - lower)
    options = {"range": 30, "spacing": 10} | options
    with pytest.raises(ValueError, match=message):
        sg.matern((3, 2), **options).observe(data, noise_variance=1)
    with pytest.raises(ValueError, match=message):
        (prior := sg.matern((3, 2), **options)).to_array(prior.mean(), like=data)


def test_a_grid_with_no_origin_takes_a_raster_as_it_stands():
    prior = sg.matern((3, 2), range=30, spacing=10, mask=RASTER.notnull().values)
    mean = prior.observe(RASTER, noise_variance=1e-12).mean()
    xr.testing.assert_allclose(prior.to_array(mean, like=RASTER), RASTER)


def test_named_coordinates_go_by_name(tmp_path):
    table = pd.DataFrame({"x": [0.0, 10, 0], "y": [500.0, 510, 520]})
    on_grid = sg.matern((3, 2), range=30, spacing=10, origin=(500, 0), mask=RASTER.notnull())
    sg.save(tmp_path / "field.npz", on_mesh := sg.matern(sg.mesh(table, max_edge=5), range=30))
    own = sg.Mesh(table, [[0, 1, 2]])
    for domain in on_grid, on_mesh, own, sg.load(tmp_path / "field.npz"):
        assert (
            sg.interpolation(domain, table) != sg.interpolation(domain, table[["y", "x"]])
        ).nnz == 0


def test_scattered_data_are_not_taken_for_vertices():
    field, y = sg.matern(rectangle(3, 3), range=3), pd.Series([1.0, 2, 3])
    for column in y, y[1:]:
        with pytest.raises(ValueError, match="interpolation"):
            field.observe(column, noise_variance=1)
    expected = field.log_evidence(y, nodes=[0, 1, 2], noise_variance=1)
    for chosen in y.to_dict(), y.rename_axis("vertex"):
        assert field.log_evidence(chosen, noise_variance=1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("domain", "options", "points"),
    [
        (rectangle(4, 3), {}, [[1.2, 1.7]]),
        (sphere(40), {}, [[0, 0.6, 0.8]]),
        ((4, 5), {"spacing": (2, 1), "origin": UTM}, [UTM + 2.5]),
        ((4, 5), {"spacing": 0.5, "mask": np.arange(20).reshape(4, 5) != 7}, [[1.2, 1.1]]),
    ],
)
def test_files_and_pickles_keep_the_domain(domain, options, points, tmp_path):
    prior = sg.matern(domain, range=3, **options)
    H = sg.interpolation(prior, points)
    posterior = prior.observe([1.0], H, noise_variance=0.1)
    joined = sg.join({"beta": sg.iid(1), "field": prior})
    for model in (prior, posterior, posterior.condition({prior.nodes[0]: 1.0}), joined):
        sg.save(tmp_path / "model.npz", model)
        for copy in (sg.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
            assert copy.nodes == model.nodes
            assert copy.logdet() == pytest.approx(model.logdet())
            np.testing.assert_allclose(copy.mean(), model.mean())
            field = copy.marginal(copy.nodes[1:]) if model is joined else copy
            shared = H.toarray()[:, len(prior) - len(field) :]
            np.testing.assert_array_equal(sg.interpolation(field, points).toarray(), shared)


@pytest.mark.parametrize(
    ("domain", "options", "message"),
    [
        ((5, 5), {"smoothness": 1.5}, "not available in 2-D.* 1, 2, 3"),
        ((5, 5), {"smoothness": 0}, "not available"),
        (5, {"smoothness": 1}, "0.5, 1.5, 2.5, 3.5"),
        ((5, 5), {"spacing": 30}, "range = 3 is under the smallest cell, of 30"),
        (rectangle(2, 2), {"range": 0.9}, "under the smallest cell"),
        ((5, 5), {"range": -1}, "range must be positive"),
        ((5, 5), {"range": 1e200}, "rescale"),
        ((5, 5), {"std": 1e-200}, "rescale"),
        ((5, 5), {"std": 1e200}, "rescale"),
        ((5, 5), {"spacing": (1, 2, 3)}, "each of 2 axes"),
        ((5, 5), {"spacing": (1, 0)}, "spacing must be positive"),
        ((5, 5), {"spacing": (-1, 1)}, "north-up"),
        ((5, 5), {"origin": np.nan}, "origin must be finite"),
        ((5, 5), {"origin": 1e20}, "too small beside"),
        ((2, 2, 2, 2), {}, "1, 2 or 3 axes"),
        (rectangle(2, 2), {"spacing": 2}, "describe a grid"),
    ],
)
def test_bad_input(domain, options, message):
    with pytest.raises(ValueError, match=message):
        sg.matern(domain, **{"range": 3} | options)

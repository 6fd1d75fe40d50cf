import matplotlib.pyplot as plt
import numpy as np
import pytest

import sparseggm as sg
from tests.builders.shapes import rectangle, sphere


@pytest.fixture(autouse=True)
def offscreen():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def test_a_block_is_drawn_on_its_mesh():
    mesh = rectangle(4, 3)
    prior = sg.join({"level": sg.iid(1), "field": sg.matern(mesh, range=3)})
    field = prior.observe([2.0], nodes=[("field", 7)], noise_variance=0.1).block("field")
    mean, std = (ax.collections[0] for ax in sg.plot.field(field).figure.axes)
    assert np.array_equal(mean.get_array(), field.mean())
    assert np.array_equal(std.get_array(), field.std())
    assert np.array_equal([path.vertices for path in mean.get_paths()], mesh.vertices[mesh.cells])
    holed = sg.plot.field(field.condition({7: 1.0}), "mean").collections[0]
    assert len(holed.get_paths()) == (mesh.cells != 7).all(axis=1).sum()


@pytest.mark.parametrize("mesh", [sphere(30), sg.mesh([0, 1], max_edge=0.2)])
def test_surfaces_and_lines_are_coloured_by_cell(mesh):
    model, x = sg.matern(mesh, range=2), mesh.vertices[:, 0]
    ax = sg.plot.field(model, x)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.collections[0].get_array(), x[mesh.cells].mean(axis=1))
    assert ax.get_xlim()[0] <= x.min() < x.max() <= ax.get_xlim()[1]


def test_a_grid_is_drawn_in_its_units():
    model = sg.matern((3, 4), range=50, spacing=(10, 20), origin=(500, 100))
    assert sg.plot.field(model).images[0].get_extent() == [90, 170, 525, 495]


def test_what_cannot_be_drawn():
    field = sg.matern(sphere(30), range=2)
    with pytest.raises(ValueError, match='projection="3d"'):
        sg.plot.field(field, ax=plt.subplots()[1])
    with pytest.raises(ValueError, match="slice of a product"):
        sg.plot.field(sg.kron(sg.iid(2), field))

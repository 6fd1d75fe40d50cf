import io

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparseggm as sg
from sparseggm.plot import factor


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_a_query_marks_its_sets_and_its_path():
    ax = sg.plot.graph(
        nx.cycle_graph(6), 0, 3, given=[1], positions={k: (k, k**2) for k in range(6)}
    )
    _, path, _, *sets = ax.collections
    ends = path.get_paths()[0].vertices[:, 0].reshape(-1, 3)[:, :2]
    assert np.sort(ends).tolist() == [[0, 5], [4, 5], [3, 4]]
    assert [marks.get_offsets().tolist() for marks in sets] == [[[0, 0]], [[3, 9]], [[1, 1]]]
    assert len({tuple(marks.get_facecolors()[0]) for marks in sets}) == 3
    assert ax.get_title() == "Not separated"


def test_a_directed_graph_has_arrows_and_d_separation():
    collider = nx.DiGraph(["ac", "bc"])
    assert sg.plot.graph(collider, "a", "b").get_title() == "Separated"
    assert len(sg.plot.graph(collider, "a", "b", given="c").patches) == 2 + 2


def test_a_layout_keeps_the_distances_of_the_graph():
    G = nx.disjoint_union(nx.path_graph(6), nx.path_graph(1))
    places = np.asarray(sg.plot.graph(G).collections[-1].get_offsets())
    assert_allclose(np.linalg.norm(np.diff(places[:6], axis=0), axis=1), 1, atol=0.15)
    assert (np.linalg.norm(places[:6] - places[6], axis=1) > 3).all()
    for n in range(3):
        assert len(sg.plot.graph(nx.empty_graph(n)).texts) == n


def test_labels_are_not_formulas():
    labels = [r"$\broken{$", "$5 to $6"]
    ax = sg.plot.graph(sg.iid(labels))
    assert [text.get_text() for text in ax.texts] == labels
    for drawn in (ax, sg.plot.series(sg.iid(2), times=labels)):
        drawn.figure.savefig(io.BytesIO(), dpi=20)


@pytest.mark.parametrize("squares", [60, 15, 7])
def test_sparsity_shows_the_blocks_of_the_true_factor(monkeypatch, squares):
    monkeypatch.setattr(factor, "MOST_SQUARES", squares)
    model = sg.grid((6, 10), diagonal=0.1)
    order = model.nodes.locate(model.elimination.order)[0]
    J = model.J.toarray()[np.ix_(order, order)]
    entries = np.where(J != 0, 2, np.linalg.cholesky(J) != 0)
    starts = np.arange(0, 60, -(-60 // squares))
    expected = np.maximum.reduceat(np.maximum.reduceat(entries, starts), starts, axis=1)
    assert_array_equal(sg.plot.sparsity(model).images[0].get_array(), expected)


def test_a_field_shows_mean_and_uncertainty_with_its_holes():
    model = sg.grid((3, 4), diagonal=1).condition({(1, 1): 2.0})
    mean, std = (ax.images[0].get_array().data for ax in sg.plot.field(model).figure.axes)
    assert_array_equal(mean, model.to_array(model.mean()))
    assert_array_equal(std, model.to_array(model.std()))
    _, ax = plt.subplots()
    assert sg.plot.field(model, np.arange(11), ax=ax) is ax and ax.images[0].get_array().max() == 10


def test_a_series_has_its_band():
    system = sg.StateSpaceModel(
        transition=np.eye(2), transition_cov=np.eye(2), observation_cov=np.eye(2), initial="diffuse"
    )
    y = np.arange(8.0).reshape(4, 2) ** 2
    result = system.smooth(y)
    for estimate in (result, system.posterior(y)):
        ax = sg.plot.series(estimate, state=1)
        assert_allclose(ax.lines[0].get_ydata(), result.mean[:, 1])
        top = (result.mean + 1.959964 * np.sqrt(result.variance))[:, 1].max()
        assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top)


def test_a_conditioned_chain_keeps_its_times():
    assert sg.plot.series(sg.chain(4).condition({1: 0.0})).lines[0].get_xdata().tolist() == [
        0,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: sg.plot.graph(sg.chain(10**4)), ValueError, "too many to draw"),
        (lambda: sg.plot.graph(sg.Gaussian(0, [[1]])), TypeError, "no graph"),
        (lambda: sg.plot.graph(sg.chain(2), 0, 5), KeyError, "5 is not a node"),
        (lambda: sg.plot.graph(sg.chain(2), positions={0: (0, 0)}), ValueError, "node 1"),
        (lambda: sg.plot.sparsity(sg.Gaussian(0, [[1]])), TypeError, "not a Gaussian"),
        (lambda: sg.plot.field(sg.chain(2)), ValueError, "2-D grid"),
        (lambda: sg.plot.field(sg.grid((2, 2)), "median"), ValueError, "values must be"),
        (lambda: sg.plot.field(sg.grid((2, 2))), ValueError, "improper"),
        (lambda: sg.plot.series(sg.iid(2), level=95), ValueError, "probability"),
        (lambda: sg.plot.series(sg.iid(2), [1, 2, 3]), ValueError, "there are 2 steps"),
        (lambda: sg.plot.series(sg.iid(2), state=1), ValueError, "state must be"),
        (lambda: sg.plot.series([1, 2]), TypeError, "draws a model"),
    ],
)
def test_errors_leave_no_figure(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()


def test_a_state_that_is_still_diffuse_has_no_line():
    walk = sg.StateSpaceModel(transition=1, transition_cov=1, initial="diffuse")
    drawn = sg.plot.series(walk.filter([np.nan, 5, 6])).lines[0].get_ydata()
    np.testing.assert_allclose(drawn, [np.nan, 5, 6])


def test_a_field_may_be_a_product_or_a_block():
    product = sg.kron(sg.autoregressive(2, 0.5), sg.autoregressive(3, 0.5))
    joined = sg.join({"level": sg.iid(1), "u": product})
    for model in (product, joined.marginal(joined.nodes[1:])):
        image = sg.plot.field(model, np.arange(6)).images[0].get_array()
        assert image.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_labelled_data_are_drawn_at_their_nodes():
    model, y = sg.iid([1990, 1991, 1992]), pd.Series({1992: 4.0, 1990: 2.0})
    for times in (None, pd.Series({1991: 1991, 1992: 1992, 1990: 1990})):
        mean, dots = sg.plot.series(model.observe(y, noise_variance=1), y, times=times).lines
        assert_allclose(mean.get_xydata(), [[1990, 1], [1991, 0], [1992, 2]])
        assert_array_equal(dots.get_ydata(), [2, np.nan, 4])
    places = pd.DataFrame([[2, 5], [0, 3], [1, 4]], [1992, 1990, 1991])
    drawn = sg.plot.graph(model, positions=places).collections[-1].get_offsets()
    assert drawn.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_other_labels_are_times():
    y = pd.Series([1.0, 2.0, 3.0], pd.period_range("2020", periods=3, freq="Y"))
    assert_array_equal(sg.plot.series(sg.iid(3), y).lines[0].get_xdata(), y.index.to_timestamp())
    with pytest.raises(ValueError, match="do not ascend"):
        sg.plot.series(sg.iid(3), y.iloc[[1, 0, 2]])


def test_a_small_model_s_sparsity_is_labelled_in_the_order_of_elimination():
    ax = sg.plot.sparsity(sg.iid(["a", "$b^$", "c"]), ordering=["c", "a", "$b^$"])
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        assert [label.get_text() for label in labels] == ["c", "a", "$b^$"]
    ax.figure.savefig(io.BytesIO(), dpi=20)


def test_a_graph_with_no_numbers_is_drawn_with_its_directions():
    graph = sg.IndependenceGraph(nx.DiGraph([(0, 2), (1, 2)]))
    assert sg.plot.graph(graph, 0, 1).get_title() == "Separated"


def test_a_clique_lists_its_members():
    ax = sg.plot.graph(sg.chain(3).junction_tree())
    assert {text.get_text() for text in ax.texts} == {"0\n1", "1\n2"}

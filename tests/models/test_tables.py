"""pandas objects are matched by their labels, wherever they are passed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparseggm as sg
from tests.models.forms import C

ABC = ["a", "b", "c"]
MODEL = sg.GraphicalModel(C, nodes=ABC)
B = np.triu(C, 1)


def shuffles(matrix):
    table = pd.DataFrame(matrix, ABC, ABC)
    both = table.iloc[[2, 0, 1], [2, 0, 1]]
    return both, table.iloc[[1, 0, 2], [2, 0, 1]], both.reset_index(drop=True)


@pytest.mark.parametrize(("J", "weights"), [*zip(shuffles(C), shuffles(B), strict=True)])
def test_square_tables_are_matched_on_both_axes(J, weights):
    assert_allclose(sg.GraphicalModel(J, nodes=ABC).J.toarray(), C)
    assert_allclose(MODEL.with_parameters(J).J.toarray(), C)
    assert_allclose(sg.Gaussian(0, J, nodes=ABC).covariance(ABC), C)
    assert_allclose(sg.GaussianDAG(weights, noise_variance=1, nodes=ABC).weights.toarray(), B)


def test_the_rows_of_a_linear_map_are_matched_to_its_nodes():
    A, b = pd.DataFrame([[1], [2]], ["v", "u"]), pd.Series({"v": 10, "u": 20})
    for make in (sg.Gaussian.from_linear, sg.Gaussian(0, [[1]]).transform):
        g = make(A, b, nodes=["u", "v"])
        assert (g.mean().tolist(), g.variance().tolist()) == ([20, 10], [4, 1])


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_a_mask_of_any_type_is_matched_by_its_index(dtype):
    mask = pd.Series({"c": True, "b": False, "a": False}, dtype=dtype)
    assert MODEL.marginal(mask).nodes == ["c"]


@pytest.mark.parametrize("nodes", [[1, 0], ["b", "a"]])
def test_the_columns_of_one_table_pair_up_by_row(nodes):
    model = sg.GraphicalModel(C, nodes=None if nodes[0] == 1 else ABC)
    table = pd.DataFrame({"node": nodes, "value": [8.0, 20.0]})
    assert_allclose(model.condition(table.node, table.value).mean(), [2])
    assert_allclose(model.observe(table.value, nodes=table.node, noise_variance=0).mean()[2], 2)


def test_row_numbers_are_not_taken_for_nodes():
    y = pd.Series([10.0, 20.0, 30.0])
    posterior = sg.GraphicalModel(C).observe(y, nodes=[1, 0, 0], noise_variance=1)
    assert posterior.h.tolist() == [50, 10, 0]


def test_a_series_over_other_nodes_is_not_read_by_position():
    y = pd.Series({"a": 1.0, "b": 2.0})
    assert MODEL.observe(y, nodes=["b", "c"], noise_variance=1).h.tolist() == [0, 2, 0]
    assert MODEL.observe(y, nodes=pd.Series(["b", "a"]), noise_variance=1).h.tolist() == [1, 2, 0]


def test_a_set_of_nodes_takes_nothing_by_position():
    for y, noise in (({"a": 1, "b": 2}, [1, 2]), (pd.Series([1, 2]), 1)):
        with pytest.raises(TypeError, match="set has no order"):
            MODEL.observe(y, nodes={"a", "b"}, noise_variance=noise)


def test_boolean_keys_are_labels_and_no_mask():
    model = sg.GraphicalModel(np.eye(2), {False: 1, True: 2}, nodes=[True, False])
    assert model.h.tolist() == [2, 1]
    assert model.to_dag().intervene(values={False: 0.0}).nodes == [True]

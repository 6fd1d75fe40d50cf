import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest

from sparseggm import UnknownNodeError
from sparseggm.labels import GridLabels, JoinedLabels, ProductLabels, as_labels

ABC = as_labels(["a", "b", "c"], 3)
CELLS = list(product(range(5), range(7)))
WORDS = [f"w{i}" for i in range(30)]
SOME = np.random.default_rng(0).permutation(30)[:20]
KINDS = {
    "range": (as_labels(None, 30), list(range(30))),
    "listed": (as_labels(np.array(WORDS)), WORDS),
    "numpy tuples": (as_labels(list(zip(*np.ones((5, 7)).nonzero(), strict=True))), CELLS),
    "subset": (as_labels(WORDS).take(SOME), [WORDS[i] for i in SOME]),
    "grid": (GridLabels((5, 7)), CELLS),
    "masked grid": (GridLabels((5, 7)).take(SOME)[::-1], [CELLS[i] for i in SOME[::-1]]),
    "joined": (
        JoinedLabels({"x": ABC, "none": as_labels([]), "u": GridLabels((5, 7))}),
        [("x", label) for label in "abc"] + [("u", cell) for cell in CELLS],
    ),
    "product": (ProductLabels(GridLabels((5, 7)), ABC), list(product(CELLS, "abc"))),
    "integer product": (ProductLabels(as_labels(None, 5), as_labels(None, 7)), CELLS),
}
every_kind = pytest.mark.parametrize(("labels", "listed"), KINDS.values(), ids=KINDS)


@every_kind
def test_behaves_as_the_list_of_its_labels(labels, listed):
    assert labels == listed == pickle.loads(pickle.dumps(labels))
    assert labels == tuple(listed) and labels == as_labels(listed) and labels != listed[::-1]
    assert repr(list(labels)) == repr([labels[i] for i in range(len(labels))]) == repr(listed)
    assert labels[-1] == listed[-1] and labels[2:9:3] == listed[2:9:3]
    assert [labels.index(label) for label in listed] == list(range(len(listed)))
    assert len(repr(labels)) < 100
    with pytest.raises(IndexError):
        labels[len(listed)]


@every_kind
def test_locates_one_several_none_and_masks(labels, listed):
    def located(nodes, **options):
        indices, single = labels.locate(nodes, **options)
        assert indices.dtype == np.int32
        return indices.tolist(), single

    n = len(listed)
    assert located(listed[3]) == ([3], True)
    assert located([listed[3], listed[3]]) == ([3, 3], False)
    assert located(()) == located([]) == located(np.array([])) == ([], False)
    assert located(reversed(listed)) == located(labels[::-1]) == (list(range(n))[::-1], False)
    assert located(np.arange(n) < 2) == located([i < 2 for i in range(n)]) == ([0, 1], False)
    assert located({listed[2]}, ordered=False) == ([2], False)
    with pytest.raises(TypeError, match="set has no order"):
        labels.locate(set(listed))
    with pytest.raises(ValueError, match="mask has shape"):
        labels.locate(np.ones(n + 1, bool))


@every_kind
@pytest.mark.parametrize(
    "stranger", [-1, 99, 2**70, 0.5, "1", None, (0, 7), (-1, 0), (0.5, 1), (0, 0, 0), ("u", 0)]
)
def test_unknown_labels_are_named(labels, listed, stranger):
    assert stranger not in labels
    for nodes in ([stranger], [*listed, stranger]):
        with pytest.raises(UnknownNodeError) as error:
            labels.locate(nodes)
        assert error.value.node == stranger and repr(stranger) in str(error.value)


@pytest.mark.parametrize("kind", ["range", "listed", "grid", "masked grid", "integer product"])
def test_arrays_hold_labels_in_their_rows(kind):
    labels, listed = KINDS[kind]
    table = np.array(listed)
    for rows in (table, list(table), table.tolist()):
        assert labels.locate(rows)[0].tolist() == list(range(len(listed)))


@pytest.mark.parametrize("form", [np.array, list, pd.Index])
@pytest.mark.parametrize("spread", [3, -3, 10**9])
def test_many_integers_are_labels_like_any_others(form, spread):
    listed = (np.random.default_rng(0).permutation(3000) * spread).tolist()
    labels = as_labels(form(listed))
    assert labels == listed and type(labels[0]) is int and 1 not in labels
    assert labels.locate(form(listed[::-1]))[0].tolist() == list(range(3000))[::-1]
    with pytest.raises(ValueError, match=f"Duplicate label {listed[5]}"):
        as_labels(form([*listed, listed[5]]))


def test_many_labels_are_checked_at_once():
    words = [f"w{i}" for i in range(3000)]
    for extra, message in (("w7", "Duplicate label 'w7'"), ((), "no nodes"), ([], "hashable")):
        with pytest.raises((ValueError, TypeError), match=message):
            as_labels([*words, extra])
    assert as_labels([*words, -1, -2]).index(-2) == 3001  # these two share a hash


def test_pandas_indexes_are_matched_by_label():
    series = pd.Series(np.arange(35.0), pd.MultiIndex.from_tuples(CELLS))[::-1]
    assert GridLabels((5, 7)).align(series, "h").tolist() == list(range(35))
    assert as_labels(CELLS).align(series, "h").tolist() == list(range(35))
    numbered, series = as_labels(None, 3), pd.Series([5.0, 6.0, 7.0])
    for values in (series, series[::-1]):
        assert numbered.align(values, "h").tolist() == [5, 6, 7]
        assert numbered.locate(values < 6)[0].tolist() == [0]


def test_subsets_of_one_parent_find_each_other():
    first, second = ABC.take([2, 0]), ABC.take([0, 1])
    assert first.locate(second[:1])[0].tolist() == [1]
    with pytest.raises(UnknownNodeError, match="'b' is not a node"):
        first.locate(second)


def test_a_tuple_of_labels_gets_a_hint():
    with pytest.raises(UnknownNodeError, match="pass a list"):
        ABC.locate(("a", "b"))


def test_grids_take_grid_shaped_masks_and_values():
    labels = GridLabels((2, 3)).take([5, 0, 2])
    assert labels.shape == (2, 3) and labels.cells.tolist() == [5, 0, 2]
    image = np.arange(6).reshape(2, 3)
    assert labels.align(image, "h").tolist() == [5, 0, 2]
    assert labels.locate(image > 1)[0].tolist() == [0, 2]


def test_large_labels_cost_no_object_per_node():
    tracemalloc.start()
    labels = ProductLabels(GridLabels((1000, 1000)), as_labels(None, 1000))
    assert labels.index(((999, 999), 999)) == 10**9 - 1
    assert labels == pickle.loads(pickle.dumps(labels))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


@pytest.mark.parametrize(
    ("nodes", "error", "message"),
    [
        (["a", "b", "a"], ValueError, "Duplicate label 'a'"),
        (["a", "b"], ValueError, "length 2"),
        ("abc", ValueError, "length 1"),
        ({"a", "b", "c"}, TypeError, "set has no order"),
        ([[0], [1], [2]], TypeError, "hashable"),
        ([(), 1, 2], ValueError, "no nodes"),
    ],
)
def test_bad_labels_are_refused(nodes, error, message):
    with pytest.raises(error, match=message):
        as_labels(nodes, 3)


def test_values_are_matched_by_label():
    shuffled = {"c": 3, "a": 1, "b": 2}
    for values in (shuffled, pd.Series(shuffled), [1, 2, 3]):
        assert ABC.align(values, "h").tolist() == [1, 2, 3]
    assert ABC.align(2, "h", scalar=True).tolist() == [2, 2, 2]
    assert ABC.locate(pd.Series(shuffled) > 2)[0].tolist() == [2]
    assert pd.Series([1, 2, 3], index=ABC)["b"] == 2
    for values in ({"b": 2}, np.ma.masked_equal([0, 2, 0], 0)):
        np.testing.assert_equal(ABC.align(values, "y", missing=True), [np.nan, 2, np.nan])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2], "length 3"),
        (1.0, "length 3"),
        ([1, np.inf, 2], "infinite at node 'b'"),
        ({"a": 1, "b": 2}, "missing or NaN at node 'c'"),
        ({"a": [1, 2]}, "one number"),
        ([1j, 2, 3], "real numbers"),
        (["1", "2", "3"], "real numbers"),
        (pd.Series([1, 2, 3], index=["a", "b", "b"]), "'b' is listed twice"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        ABC.align(values, "h")


def test_assignments():
    def assigned(*arguments):
        return [part.tolist() for part in ABC.assignment(*arguments)]

    expected = [[2, 0], [5, 6]]
    assert assigned({"c": 5, "a": 6}) == assigned(["c", "a"], [5, 6]) == expected
    assert assigned(["c", "a"], pd.Series({"a": 6, "b": 0, "c": 5})) == expected
    assert assigned("b", 1) == assigned({"b"}, 1) == [[1], [1]]
    assert assigned({}) == [[], []]
    with pytest.raises(TypeError, match="mapping"):
        ABC.assignment(["a"])
    with pytest.raises(TypeError, match="set has no order"):
        ABC.assignment({"a", "b"}, [1, 2])
    with pytest.raises(ValueError, match="'a' is listed twice"):
        ABC.assignment(["a", "a"], [1, 2])
    with pytest.raises(ValueError, match="NaN at node 'c'"):
        ABC.assignment({"c": np.nan})

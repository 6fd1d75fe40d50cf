import csv
import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings

from sparseggm.io.source import FileError
from sparseggm.io.tables.values import Layout, read_observations, read_potential
from sparseggm.labels import GridLabels, as_labels
from tests.io.mutations import mutated

NODES = as_labels(["a", "b", "c"])
CLEAN = "node,value\na,1.5\nb,-2\nc,1234.25\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VALUES = [1.5, -2, 1234.25]


def observed(write, content, nodes=NODES, **layout):
    found, values = read_observations(write("y.csv", content), nodes, Layout(**layout))
    return list(zip(found, values.tolist(), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        "\ufeff" + GERMAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + GERMAN,
        "Levels, in m, 2024;\n;\n" + GERMAN + ";\n;\n",
        "Levels; in m\nYear,2024\n\n" + CLEAN.replace("\n", ",,\n\n"),
        "Levels in 2024\n" + CLEAN.replace(",", " "),
        "Levels\nstation,height\nc,1234.25\na,1.5\nb,-2",
        "a,1.5\nb,-2\nc,1234.25\n",
        "# measured\na   1.5\n  b\t-2\nc 1234.25 \n",
        GERMAN.replace(";", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "|"),
        '"node","value"\n"a","1,5"\n"b","-2"\n"c","1.234,25"\n',
        CLEAN.replace("1234.25", '"1,234.25"').replace("-", "−"),
        GERMAN.replace("1234", "1\u00a0234"),
        "Value,Node\n1.5,a\n-2,b\n1.23425E+03,c\n",
        ",station,height\n0,a,1.5\n1,b,-2\n2,c,1234.25\n",
        'id,note,value\na,,1.5\nb,"two\nlines",-2\nc,x,1234.25\n',
        ",,node,value\n,,a,1.5\n,,b,-2\n,,c,1234.25\n",
        '"station" "height"\n"4" "a" 1.5\n"2" "b" -2\n"9" "c" 1234.25\n',  # R's write.table
        "node\tvalue\n1\ta\t1.5\n2\tb\t-2\n3\tc\t1234.25\n",
        '"x"\n"a" 1.5\n"b" -2\n"c" 1234.25\n',
        pd.Series(VALUES, list("abc")).to_csv(),
        "1.5\n-2\n1234.25\n",
        "h\n1.5\n\n-2\n1234.25\n",
        "potential in volts\n1.5\n-2\n1234.25\n",
    ],
)
def test_every_spelling_gives_the_same_values(write, content):
    assert read_potential(write("h.csv", content), NODES, Layout()).tolist() == VALUES


@pytest.mark.parametrize("mark", ["", "# "])
@pytest.mark.parametrize("delimiter", ",; \t")
def test_columns_are_found_by_name_in_any_order(write, delimiter, mark):
    columns = {"id": "012", "Node": "120", "value": "201", "note": ["name", "label", "id"]}
    for order in permutations(columns):
        rows = [order, *zip(*map(columns.get, order), strict=True)]
        text = mark + "\n".join(map(delimiter.join, rows))
        assert observed(write, text, as_labels(None, 3)) == [(1, 2), (2, 0), (0, 1)]


def test_one_heading_places_both_columns(write):
    nodes = as_labels(None, 3)
    assert observed(write, "Year,2024\nvalue,station\n,0\n2,1\n", nodes) == [(1, 2)]
    assert observed(write, "height,node\n2,1\n", nodes) == [(1, 2)]
    assert observed(write, "a,node,value\n7,b,2\n") == [("b", 2)]


def test_a_single_column_must_be_the_one_wanted(write):
    assert observed(write, "h\n4\nNA\nNA\n", value_column="h") == [("a", 4)]
    with pytest.raises(FileError, match="line 1: no header names a column 'h'"):
        observed(write, "g\n4\n5\n6\n", value_column="h")
    with pytest.raises(FileError, match="line 1: the table needs columns of nodes and of values"):
        observed(write, "node\n2\n0\n1\n", as_labels(None, 3))


@pytest.mark.parametrize("values", [[10, 20, 30], [10.0, 2.5]])
def test_the_heading_of_an_unnamed_series_is_no_value(write, values):
    with pytest.raises(FileError, match="line 1: this 0 may be a value, or pandas' name"):
        observed(write, pd.Series(values).to_csv(index=False))
    assert observed(write, "0\n1\n2.5\n") == [("a", 0), ("b", 1), ("c", 2.5)]


@pytest.mark.parametrize(("header", "row"), [('"","x"', '"{}",{}'), ('"x"', '"{}" {}')])
def test_the_row_numbers_of_r_are_no_nodes(write, header, row):
    def read(names, nodes):
        text = "\n".join([header, *(row.format(k, 10 * k) for k in names)])
        return observed(write, text, as_labels(nodes))

    for nodes in ([0, 1, 2], [1, 2, 3], ["a", "b", "c"]):
        assert read([1, 2, 3], nodes) == list(zip(nodes, [10, 20, 30], strict=True))
    assert read([3, 1], [1, 2, 3]) == [(3, 30), (1, 10)]
    assert read([2, 0], [0, 1, 2]) == [(2, 20), (0, 0)]
    for names, nodes in [([1, 2], [0, 1, 2]), ([2], [0, 1, 2]), ([1, 2, 3], [3, 1, 2])]:
        with pytest.raises(FileError, match=r"line 2: .* may be a node or R's number for a row"):
            read(names, nodes)


def test_arrays_give_values_by_position(write, tmp_path):
    np.save(tmp_path / "h.npy", VALUES)
    scipy.io.mmwrite(tmp_path / "h.mtx", np.array(VALUES)[:, None])
    for name in ("h.npy", "h.mtx"):
        assert read_potential(tmp_path / name, NODES, Layout()).tolist() == VALUES
        with pytest.raises(FileError, match="shape"):
            read_potential(tmp_path / name, NODES[:2], Layout())


def test_whole_numbers_beside_their_nodes_are_not_decimals(write):
    assert observed(write, "1,5\n0,25\n", as_labels(None, 2)) == [(1, 5), (0, 25)]


def test_observations_may_be_missing_or_repeated(write):
    assert observed(write, "node,value\nb,\nc,NA\na,1\nb\na,2\nc,#N/A\n") == [("a", 1), ("a", 2)]
    assert observed(write, "value,node\n1.5,a\n,b\n2,c\n") == [("a", 1.5), ("c", 2)]
    assert observed(write, "NA\n2\nnan\n") == [("b", 2)]


def test_ids_match_with_or_without_their_zeros(write):
    assert observed(write, "007,1\n2.0,2\n", as_labels(None, 9)) == [(7, 1), (2, 2)]
    with pytest.raises(FileError, match="not a node"):  # Excel has rounded this id
        observed(write, "3.6E+10,1\n", as_labels([36_000_000_000, 36_000_000_001]))
    codes = as_labels(["01001", "07", "007"])
    assert observed(write, "1001,1\n007,2\n", codes) == [("01001", 1), ("007", 2)]
    with pytest.raises(FileError, match="line 2: '7' could be node '07' or '007'"):
        observed(write, "1001,1\n7,2\n", codes)


@pytest.mark.parametrize("row", ['"(1, 2)",5', "(1,2),5", "(1, 2) 5", "(1, 2);5"])
def test_grid_cells_are_tuples(write, row):
    assert observed(write, row, GridLabels((2, 3))) == [((1, 2), 5)]


def test_nodes_may_share_a_name_with_the_header(write):
    nodes = as_labels(["node", "y", "#1"])
    assert observed(write, "node,y\ny,1\n#1,2\nnode,3\n", nodes) == [
        ("y", 1),
        ("#1", 2),
        ("node", 3),
    ]


def test_accents_and_line_breaks_in_labels(write):
    nodes = as_labels(["Zürich", "a\nb"])
    assert observed(write, 'Zu\u0308rich,1\n"a\r\nb",2\n', nodes) == [("Zürich", 1), ("a\nb", 2)]


def test_options_settle_what_is_ambiguous(write):
    assert observed(write, "a;1.234\n", decimal=",") == [("a", 1234)]
    assert observed(write, "a;1.234\n", decimal=".") == observed(write, "a;1,234\n")
    assert observed(write, "a\t1\n".encode("utf-16"), encoding="utf-16") == [("a", 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;1.234\nb;2\n", "line 1: the '.' in '1.234' may be a decimal mark or group"),
        ('a,2\nb,"1,234"\n', "line 2: the ',' in '1,234' may be a decimal mark or group"),
        ("a;1.5\nb;2,5\n", "line 2: the value '2,5' has another decimal mark"),
        ("node,value\na,1,5\n", "line 2: expected 2 cells, but found 3.* decimal commas"),
        ("h\n1,5\n2,5\n0,5\n", "line 2: '1,5' may be a node and its value, or one number"),
        ("1,5\n-2,25\n0,5\n", "line 1: '1,5' may be a node and its value, or one number"),
        ("a;1.5\nb,2\nc,3\n", "line 1: 'a;1.5' is not a node"),
        ("node,x,y,z\na,1,2,3\n", "line 1: which columns"),
        ("a,high\nb,2\n", "line 1: the value 'high' is not a finite number"),
        ("a,1\nb,1e999\n", "line 2: the value '1e999' is not a finite number"),
        ("a,1_0\n", "line 1: the value '1_0' is not"),
        ("a,12%\n", "line 1: the value '12%' is not"),
        ("a,1\n#REF!,2\n", "line 2: '#REF!' is not a node"),
        ("A,1\nb,2\n", "line 1: 'A' is not a node"),
        ("node,value\nA,\nb,2\n", "line 2: 'A' is not a node"),
        (CLEAN + "Total,9\n", "line 5: 'Total' is not a node"),
        ('a,1\nb,"2\nc,3\n', "line 2: a quoted cell does not end"),
        ("node,low,high\na,1,2\n", "line 1: which columns .* --value-column"),
        ("1\n\n2\n", "line 3: a single column needs a value for each of the 3 nodes"),
        ("node,value\n", "holds no values"),
        ("a,\nb,\n", "holds no values"),
        ("a,1\né,2\n".encode("cp1252"), "line 2: this is not utf-8 text"),
        ("a,1\n".encode("utf-16-le"), "line 1: this is not plain text"),
        (b"PK\3\4", "workbook"),
    ],
)
def test_faults_name_their_cause(write, content, message):
    with pytest.raises(FileError, match=message):
        observed(write, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "a,2\n", "line 5: node 'a' has a potential on line 2 too"),
        (CLEAN.replace("-2", ""), "line 3: the potential of node 'b' is missing"),
        ("a,1\nb,2\n", "h.csv: the potential of node 'c' is missing"),
    ],
)
def test_each_node_needs_one_potential(write, content, message):
    with pytest.raises(FileError, match=message):
        read_potential(write("h.csv", content), NODES, Layout())


@pytest.mark.parametrize(
    ("name", "key", "column"),
    [("sids2", "FIPSNO", "SIDR74"), ("nat_1990", "FIPSNO", "RD90"), ("nydata", "AREAKEY", "Z")],
)
def test_public_tables_match_pandas(data, name, key, column):
    path = data / "graphs" / f"{name}.csv"
    expected = pd.read_csv(path).set_index(key)[column].sort_index()
    nodes = as_labels(expected.index)
    np.testing.assert_allclose(read_potential(path, nodes, Layout(key, column)), expected, 1e-14)
    with pytest.raises(FileError, match="line 1: no column is named 'x1'"):
        read_potential(path, nodes, Layout(key, "x1"))


@settings(max_examples=300)
@given(mutated(CLEAN.encode()))
def test_a_damaged_table_is_refused_or_read_as_written(write, content):
    try:
        pairs = observed(write, content)
    except FileError as error:
        assert "y.csv" in str(error) and "\n" not in str(error)
        return
    rows = list(csv.reader(io.StringIO(content.decode(), newline=None)))
    width = next((len(row) for row in rows if "value" in row), 2)  # a wider header moves the column
    for row in rows:
        if len(row) == width == 2 and row[0] in NODES and row[1] in ("1.5", "-2", "1234.25"):
            assert (row[0], float(row[1])) in pairs


def test_nodes_may_be_fractions(write):
    nodes = as_labels([0.5, ("t", 2.25), 3.0])
    found = observed(write, "node,value\n(t, 2.25),1\n0.5,2\n3.0,4\n", nodes)
    assert found == [(("t", 2.25), 1), (0.5, 2), (3.0, 4)]

from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparseggm as sg

TABLE = pd.read_csv(Path(__file__).parents[2] / "graphs" / "garden.csv")


def learn(run, options):
    status, out, err = run(f"learn {options} -o model.npz")
    assert (status, err) == (0, "")
    return sg.load("model.npz"), out


def assert_same(model, expected):
    assert type(model) is type(expected) and model.nodes == expected.nodes
    assert_allclose(model.mean(), expected.mean())
    assert_allclose(model.covariance(model.nodes), expected.covariance(model.nodes), atol=1e-5)


def test_it_prints_the_penalty_that_it_chose(run):
    model, out = learn(run, "graphs/garden.csv")
    assert_same(model, sg.graphical_lasso(TABLE))
    assert_same(model, learn(run, f"graphs/garden.csv --penalty {out.split()[-1]}")[0])


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"index": False, "sep": ";", "decimal": ","}, {"index": False, "sep": "\t"}]
)
def test_tables(run, named, options):
    table = TABLE if named else pd.DataFrame(TABLE.to_numpy())
    table.to_csv("table.csv", header=named or not options.get("decimal"), **options)
    assert_same(learn(run, "table.csv --penalty 0.1")[0], sg.graphical_lasso(table, 0.1))


@pytest.mark.parametrize(
    "text",
    [
        "Garden, May 2020\n\nsep=,\n" + TABLE.to_csv(index=False),
        "# drawn at random\n" + TABLE.to_csv(),
        TABLE.to_csv(index=False).replace(",", ",,"),
        "Garden\n" + TABLE.rename(index="row{}".format).to_csv(index_label=False, quoting=2),
    ],
    ids=["titles", "comment", "spacers", "R"],
)
def test_what_surrounds_the_table(run, text):
    Path("table.csv").write_text(text)
    assert_same(learn(run, "table.csv --penalty 0.1")[0], sg.graphical_lasso(TABLE, 0.1))


@pytest.mark.parametrize(
    ("header", "flag", "kind"),
    [("", "", nx.Graph), ("", "--directed", nx.DiGraph), ("parent,child\n", "", nx.DiGraph)],
)
def test_a_given_graph(run, header, flag, kind):
    Path("links.csv").write_text(f"{header}rain,wet\nsprinkler,wet\n")
    expected = sg.fit(TABLE, kind([("rain", "wet"), ("sprinkler", "wet")]))
    assert_same(learn(run, f"graphs/garden.csv --graph links.csv {flag}")[0], expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,a,b\ns,1,x\nt,2,y\n", "", "line 1: there are no numbers under 'id', 'b'"),
        ("a,b\nkg,m\n1,2\n3,5\n", "", "line 2: column 'a' has 'kg', which is no number"),
        ("a,,b\n1,2,3\n4,6,5\n", "", "column 2 has no heading"),
        ("a,b\n1,2\n3,NA\n", "", "line 3: column 'b' has no value"),
        ("a,b\n1,2\n3,2\n", "", "Column 'b' is constant"),
        ("a,b\n1,2\n3,4,5\n", "", "line 3: found 3 cells, but line 1 has 2"),
        ("a,a\n1,2\n3,4\n", "", "'a'"),
        ("7,3\n1,2\n3,4\n", "", "headings or a sample"),
        ("PK\x03\x04", "", "this is a workbook"),
        ("Survey\n2019,b,c\n1,2,3\n4,5,3\n", "", "Column 'c' is constant"),
        ("id,b\n1,2\n2,5\n3,1\n4,4\n", "", "column 'id' counts the rows"),
        (",a,b\nx,1,2\ny,3,5\nz,2,2\nTotal,6,9\n", "", "line 5: this row holds the"),
        ("a,b\n1,2\n3,5\n", "--graph cycle.csv -o model.json", "pass --directed"),
        ("a,b\n", "", "a row for each sample"),
        ("a,b\n1,2\n3,5\n", "--penalty -1", "expected a number from 0"),
        ("a,b\n1,2\n3,5\n", "--penalty 0", "Too few samples"),
        ("a,b\n1,2\n3,5\n", "--directed", "--graph FILE"),
        ("a,b\n1,2\n3,5\n", "-o model.mtx", "End the name with .npz"),
        ("a,b\n1,2\n3,5\n", "--graph cycle.csv --directed", "cycle"),
        ("a,c\n1,2\n3,5\n", "--graph cycle.csv", "node 'b', but data's columns are"),
    ],
)
def test_bad_input(run, text, options, message):
    Path("table.csv").write_text(text)
    Path("cycle.csv").write_text("a,b\nb,a\n")
    status, out, err = run(f"learn table.csv -o model.npz {options}")
    assert (status, out) == (2, "") and message in err
    assert not Path("model.npz").exists()

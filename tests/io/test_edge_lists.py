import csv
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.io.source import FileError


@pytest.fixture
def edges(write):
    return lambda text, **options: list(sg.read_graph(write("g.csv", text), **options).edges.data())


@pytest.mark.parametrize("ids", [(7, 3, 5), ("Kent", "East Sussex", "Hants")])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "others", [{"id": [1, 2]}, {"edge_id": [1, 2], "weight": [4, 9]}, {"road": ["A1", "M2"]}]
)
def test_columns_in_any_order_match_pandas(edges, ids, index, others):
    table = pd.DataFrame({"source": ids[:2], "target": ids[1:]} | others)
    expected = nx.from_pandas_edgelist(table, edge_attr="weight" if "weight" in table else None)
    for order in permutations(table):
        assert edges(table[list(order)].to_csv(index=index)) == list(expected.edges.data())


@pytest.mark.parametrize(
    "header",
    [
        "Weight,Target,Source",
        "weights,to,from",  # spdep
        "weight,neighbor,focal",  # libpysal
        "w,ToNodeId,FromNodeId",
        "edge_weight,node2,node1",
        "wt,dst_vertex,src_vertex",
        "# weight, target, source",  # np.savetxt
    ],
)
def test_the_headings_that_other_programs_write(edges, header):
    assert edges(f"{header}\n9,2,1\n8,3,2\n") == [(1, 2, {"weight": 9}), (2, 3, {"weight": 8})]


@pytest.mark.parametrize("header", ["i,j,x", "V1,V2,V3", "Var1,Var2,value", "u,v,w"])
def test_two_columns_beside_a_weight_hold_the_ids(edges, header):
    assert edges(f"{header}\n1,2,9\n") == [(1, 2, {"weight": 9})]


def test_exact_headings_come_first(edges):
    assert edges("from,to,source\n1,2,census\n") == edges("v,w\n1,2\n") == [(1, 2, {})]
    assert edges("source_id,target_id,source,target\n1,2,A,B\n") == [
        ("A", "B", {"source_id": 1, "target_id": 2})
    ]


def test_other_numbers_are_kept_beside_any_weight(edges):
    assert edges("id,from,to,km\n1,1,2,0.5\n2,2,1,0.5\n3,2,3,\n") == [
        (1, 2, {"km": 0.5}),
        (2, 3, {}),
    ]
    assert edges("from,to,km,weight\n1,2,9,5\n") == [(1, 2, {"km": 9, "weight": 5})]


def test_a_weight_of_zero_is_no_edge(write):
    W = nx.to_pandas_adjacency(nx.Graph({"a": ["b"], "c": []}))
    melted = W.rename_axis("from").reset_index().melt("from", var_name="to").assign(km=3)
    path = write("g.csv", melted.rename(columns={"value": "weight"}).to_csv())
    G = sg.read_graph(path)
    assert sorted(G) == ["a", "b", "c"]
    assert list(G.edges.data()) == [("a", "b", {"km": 3, "weight": 1})]
    assert main(["separated", str(path), "a", "c"]) == 0
    assert main(["separated", str(path), "a", "b"]) == 1


@pytest.mark.parametrize("nodes", ["ab", "abc", "ijklm", [10, 20, 30]])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"sep": ";"},  # Gephi
        {"index_label": "name"},
        {"quoting": csv.QUOTE_NONNUMERIC},  # R's write.csv
        {"quoting": csv.QUOTE_NONNUMERIC, "sep": " ", "index_label": False},  # and write.table
    ],
)
def test_an_adjacency_matrix_is_refused(edges, nodes, layout):
    with pytest.raises(FileError, match="line 1: this is an adjacency matrix"):
        edges(nx.to_pandas_adjacency(nx.path_graph(nodes), dtype=int).to_csv(**layout))


@pytest.mark.parametrize(
    ("rows", "layout", "message"),
    [
        ([["a", "b"], ["b", "c"]], {"index": False}, "'0 1' may be a header"),
        ([[5, 6], [6, 7]], {"index": False}, "'0 1' may be a header"),
        ([[0, 2, 0.5], [2, 1, 3.0]], {"index": False}, "'0 1 2' may be a header"),
        ([[5, 6], [6, 7]], {"header": False}, "the first column may hold ids or number the rows"),
    ],
)
def test_what_pandas_adds_is_no_edge(edges, rows, layout, message):
    with pytest.raises(FileError, match=f"line 1: {message}"):
        edges(pd.DataFrame(rows).to_csv(**layout), nodes=[*range(8), *"abc"])


@pytest.mark.parametrize(
    "text", ["0,1\n1,2", "0 1\n2 3", "0,1,2\n0,2,5", "0,1,1\n1,2,1", "0 1 2\n1 2 3\n2 3 4"]
)
def test_nodes_may_be_numbered_from_zero_without_a_header(edges, text):
    assert len(edges(text)) == len(text.splitlines())


def test_quotes_or_a_space_tell_an_id_from_a_comment(edges):
    text = '#by,me\nsource,target\n"#a",b\n# c,d\n#note\n'
    assert edges(text) == [("#a", "b", {})]


@pytest.mark.parametrize(
    "text",
    [
        "node1,node2\nnode2,node3\n",
        "node0,node1\nnode1,node2\n",
        "neck,head\nhead,tail\n",
        "a,b\nb,c",
    ],
)
def test_ids_that_look_like_headings_are_ids(edges, text):
    assert [f"{a},{b}" for a, b, _ in edges(text)] == text.split()


def test_a_node_may_have_the_name_of_a_heading(edges):
    assert len(edges("source,target\nsource,a\na,target\n")) == 2


@pytest.mark.parametrize(
    "text",
    [
        "parent,child\n{0},{1}\n",
        "Child_ID,weight,Parent_ID\n{1},2,{0}\n",
        "# cause effect\n{0} {1}\n",
        "parent_gene,child_gene,w\n{0},{1},2\n",
        "id,parent,w\n{1},{0},2\n",
        "Source,Target,Type\n{0},{1},Directed\n",
        "from,to,directed\n{0},{1},TRUE\n",
    ],
)
@pytest.mark.parametrize("ends", [(4, 2), ("rain", "wet")])
def test_arcs_become_edges_only_on_request(edges, text, ends):
    with pytest.raises(FileError, match=f"line 2: .*directed.* from {ends[0]!r} to {ends[1]!r}"):
        edges(text.format(*ends))
    assert [edge[:2] for edge in edges(text.format(*ends), symmetrise=True)] == [ends]


@pytest.mark.parametrize("word", ["NA", "#REF!", "3.6E+10", "1O", "?", '"1,004"', '"NA"'])
def test_a_word_among_numbers_is_refused(edges, word):
    with pytest.raises(FileError, match=r"line 3: .* does not look like the other ids"):
        edges(f"from,to\n1,2\n{word},3\n")


def test_words_and_numbers_can_be_ids_together(edges):
    assert edges('from,to\n1,2\n"X",3\n')[1] == ("X", "3", {})
    assert edges("from,to\n01,10\n2A,11\n")[1] == ("2A", "11", {})
    assert edges("from,to\n1,2\nNA,3\n", nodes=[1, 2, "NA", 3]) == [(1, 2, {}), ("NA", 3, {})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left,right\na,b\nb,c\n", "line 1: 'left right' may be a header or the first edge"),
        ("county,adjacent\nKent,Surrey\n", "line 1: 'county adjacent' may be a header"),
        ("left,right,cost\n1,2,0.5\n", "line 1: it is not clear which"),
        ("source,target\n#a,b\nb,c\n", "line 2: '#a,b' may be an edge or a comment"),
        ("source target\nb c\n%a b\n", "line 3: '%a b' may be an edge or a comment"),
        ("from,to,km\n1,2,5\n2,3,oops\n", "line 3: the value 'oops' is not"),
        ("from,to,km\n1,2,5\n2,1,7\n", "line 3: .* different values of 'km'"),
        ("from,to,km,km\n1,2,5,7\n", "line 1: two columns are headed 'km'"),
        ("from,to,weight\n1,2,1\n2,1,0\n", "line 3: .* different weights"),
        ("Borders\na,b\nb,c\n", "line 1: 'Borders' may be a header"),
        ("year,left,right\n1990,1,2\n", "line 1: it is not clear which"),
        ("id,left,right\n0,1,2\n", "line 1: it is not clear which"),
        ("left,right,count1,count2\n1,2,3,4\n", "line 1: it is not clear which"),
        ("from,to,weight,Weight\n1,2,3,4\n", "line 1: two columns are headed 'weight'"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3: this row repeats the header"),
        ("from,to\na,b\n#N/A,b\n", "line 3: '#N/A' does not look like"),
        ("from,to\n1,2\n2,3\nTotal\n", "line 4: 'Total' does not look like"),
        ("1,2,5\n2,3,1\n1,2,6\n", "line 3: the edge between 1 and 2 .* different weights"),
    ],
)
def test_what_is_ambiguous_is_refused(edges, text, message):
    with pytest.raises(FileError, match=message):
        edges(text)


def test_weights_are_exact_unless_they_are_averaged(edges):
    text = "sep=,\n" + 3 * "1,2,0.9\n" + "2,3,1\n3,2,2\n"
    assert edges(text, symmetrise=True) == [(1, 2, {"weight": 0.9}), (2, 3, {"weight": 1.5})]


def test_a_long_list_reads_back_exactly(edges):
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 2**62, 20_000).view(float).tolist()
    text = "".join(f"{k} {k + 1} {w!r}\n" for k, w in enumerate(weights))
    assert [data["weight"] for _, _, data in edges(text)] == weights

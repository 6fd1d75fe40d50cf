from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import sparseggm as sg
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
        "x,j,i",  # R's Matrix
        "value,col,row",
        "weight,to_county,from_county",
        "weight,gene2,gene1",
        "weight,node_b,node_a",
        "# weight, target, source",  # np.savetxt
    ],
)
def test_the_headings_that_other_programs_write(edges, header):
    assert edges(f"{header}\n9,2,1\n8,3,2\n") == [(1, 2, {"weight": 9}), (2, 3, {"weight": 8})]


def test_only_a_weight_becomes_the_weight(edges):
    assert edges("year,from,to,km\n1990,1,2,0.5\n1991,2,1,0.5\n1992,2,3,\n") == [
        (1, 2, {"km": 0.5}),
        (2, 3, {"year": 1992}),
    ]
    assert edges("from,to,source\n1,2,census\n") == edges("id,u,v\n0,1,2\n") == [(1, 2, {})]
    assert edges("left,right,cost\n1,2,0.5\n") == [(1, 2, {"weight": 0.5})]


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
        "parent_gene,child_gene\n{0},{1}\n",
        "id,parent\n{1},{0}\n",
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

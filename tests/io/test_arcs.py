"""Files read as directed graphs."""

import networkx as nx
import pytest

import sparseggm as sg


def test_arcs_keep_their_directions_weights_and_islands(write):
    path = write("g.csv", "to,from,weight\nb,a,2\na,b,3\nb,a,2\nc,b,0\n,d\n")
    G = sg.read_graph(path, directed=True)
    assert type(G) is nx.DiGraph and list(G) == list("abcd")
    assert list(G.edges(data="weight")) == [("a", "b", 2), ("b", "a", 3)]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("parent,child\na,b\n", nx.DiGraph),
        ("Source,Target,Type\na,b,Directed\n", nx.DiGraph),
        ("source,target\na,b\n", nx.Graph),
        ("tail,head\na,b\nb,a\n", nx.Graph),
    ],
)
def test_a_file_can_say_that_it_is_directed(write, text, kind):
    G = sg.read_graph(write("g.csv", text), directed=None)
    assert type(G) is kind and list(G.edges) == [("a", "b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Source,Target,Type\na,b,Directed\nb,c,Undirected\n", "marks links as undirected"),
        ("".join(nx.generate_graphml(nx.path_graph(2))), "marks links as undirected"),
        ("from,to,weight\na,b,1\na,b,2\n", "line 3: the arc from 'a' to 'b' is listed again"),
    ],
)
def test_what_cannot_be_arcs_is_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        sg.read_graph(write("g.txt", text), directed=True)


def test_directions_cannot_be_both_kept_and_dropped(write):
    with pytest.raises(ValueError, match="Pass one"):
        sg.read_graph(write("g.txt", "1 2\n"), directed=True, symmetrise=True)

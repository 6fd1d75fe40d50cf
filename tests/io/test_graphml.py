import networkx as nx
import pytest

import sparseggm as sg
from sparseggm.io.source import FileError

NAMESPACE = ' xmlns="http://graphml.graphdrawing.org/xmlns"'
PATH = '<node id="a"/><node id="b"/><node id="c"/><edge source="b" target="c"/>'


def key(name, domain, kind, default=None):
    inner = "" if default is None else f"<default>{default}</default>"
    return f'<key id="{name}" {domain} attr.name="{name}" attr.type="{kind}">{inner}</key>'


def edge(a, b, **data):
    inner = "".join(f'<data key="{name}">{value}</data>' for name, value in data.items())
    return f'<edge source="{a}" target="{b}">{inner}</edge>'


@pytest.fixture
def read(write):
    def read(keys, body, edges="undirected", namespace=NAMESPACE, **options):
        text = f'<graphml{namespace}>{keys}<graph edgedefault="{edges}">{body}</graph></graphml>'
        return sg.read_graph(write("g.graphml", text), **options)

    return read


@pytest.mark.parametrize("namespace", [NAMESPACE, ""])
def test_defaults_reach_every_node_and_edge_that_has_no_value(read, namespace):
    keys = key("weight", 'for="edge"', "double", 4.5) + key("J", 'for="all"', "int", 2)
    keys += key("wet", 'for="node"', "boolean", "false") + key("note", "", "string", "")
    G = read(keys, PATH + edge("a", "b", weight=0, J=-1), namespace=namespace)
    assert list(G.nodes.values()) == 3 * [{"J": 2, "wet": False}]
    assert G.adj["b"] == {"a": {"weight": 0, "J": -1}, "c": {"weight": 4.5, "J": 2}}


def test_a_missing_weight_is_not_made_up(read):
    body = PATH + edge("a", "b", weight=3) + edge("a", "c", weight="NaN")
    G = read(key("weight", 'for="edge"', "double"), body)
    assert nx.get_edge_attributes(G, "weight") == {("a", "b"): 3}


def test_the_types_of_graph_tool(read):
    kinds = {"weight": "float", "lanes": "short", "bend": "vector_float", "tag": "python::object"}
    keys = "".join(key(name, 'for="edge"', kind) for name, kind in kinds.items())
    G = read(keys, edge("a", "b", weight="-0x1.8p+1", lanes=2, bend="0.5, 2", tag="gAJ9"))
    assert G.edges["a", "b"] == {"weight": -3, "lanes": 2, "bend": "0.5, 2", "tag": "gAJ9"}


def test_arcs_become_edges_only_on_request(read):
    with pytest.raises(FileError, match="directed: it has an arc from 'b' to 'c'"):
        read("", PATH, "directed")
    with pytest.raises(FileError, match="directed"):
        read("", PATH + '<edge source="a" target="b" directed="true"/>')
    assert list(read("", PATH, "directed", symmetrise=True).edges) == [("b", "c")]
    assert list(read("", PATH + edge("c", "b"), "directed").edges) == [("b", "c")]


def test_parallel_edges_must_agree(read):
    keys = key("J", 'for="edge"', "double") + key("weight", 'for="edge"', "double")
    body = edge("a", "b", J=1) + edge("b", "a", J=2)
    with pytest.raises(FileError, match="different values of 'J'"):
        read(keys, body)
    body += edge("a", "b", J=1, weight=3)
    assert read(keys, body, symmetrise=True).edges["a", "b"] == {"weight": 3}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f'<node id="x"><graph>{PATH}</graph></node>', "expected one graph, .* found 2"),
        (f"{PATH}</graph><graph>", "expected one graph, .* found 2"),
        (edge("a", "b", weight="INF"), r"weight of edge \('a', 'b'\) is not a finite"),
        (edge("a", "b", weight="heavy"), "'heavy'.*GraphML"),
    ],
)
def test_faults_name_their_cause(read, body, message):
    with pytest.raises(FileError, match=message):
        read(key("weight", 'for="edge"', "double"), body)

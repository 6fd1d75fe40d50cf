import gzip
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparseggm as sg
from sparseggm.io.source import FileError
from tests.io.mutations import mutated

# The path 1 - 2 - 3 and the island 4.
INLA = "4\n1 1 2\n2 2 1 3\n3 1 2\n4 0\n"
GAL = "0 4 map ID\n1 1\n2\n2 2\n1 3\n3 1\n2\n4 0\n\n"
GWT = "0 4 map ID\n1 2 0.5\n2 1 0.5\n2 3 7\n3 2 7\n"
EDGES = "source,target,weight\n1,2,0.5\n2,3,7\n4\n"
GRAPHML = "\n".join(nx.generate_graphml(nx.Graph({1: [2], 2: [3], 3: [], 4: []})))
MTX = "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 3\n1 1\n2 1\n3 2\n"
SAMPLES = {"g.graph": INLA, "g.gal": GAL, "g.gwt": GWT, "g.csv": EDGES, "g.graphml": GRAPHML}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *SAMPLES.items(),
        ("g.graph", "# a map\n4 1 1 2 2 2 # runs on\n1 3 3 1 2 4 0 9 9"),
        ("g.graph", np.array([-1, *map(int, INLA.split())], "<i4").tobytes()),
        ("g.dat", "\ufeff" + INLA.replace("\n", "\r\n")),
        ("G.GAL.gz", gzip.compress(GAL.encode(), mtime=0)),
        ("g.gal", GAL.replace("0 4 map ID", "4").rstrip()),
        ("g.txt", "# links\n1 2\n2\t1\n2.0 3e+00\n4 4\n"),
        ("g.txt", "1 2 {}\n2 3 {'colour': 'red'}\n4\n"),
        ("g.csv", "Roads, 2024;;\n\nFrom;To;Weight\n1;2;0,5\n2;3;7\n4;;\n"),
        ("g.csv", "weight,id,from,to\n5,0,1,2\n6,1,2,3\n,2,4\n"),
        ("g.csv", "left,right\n1,2\n2,3\n4,\n"),
        ("g.csv", ",source,target\n0,1,2\n1,2,3\n2,4\n"),
        ("g.csv", "Source,Target,Type,Weight\n1,2,Undirected,1\n2,3,Undirected,1\n4\n"),
        ("g.txt", '"from" "to"\n"1" 1 2\n"5" 2 3\n"6" 4 4\n'),  # R's write.table
        ("g.txt", "V1\tV2\tV3\n1\t1\t2\t0.5\n2\t2\t3\t7\n3\t4\t4\t1\n"),
    ],
    ids=range(19),
)
def test_every_format_gives_the_same_graph(write, name, content):
    G = sg.read_graph(write(name, content))
    assert type(G) is nx.Graph
    assert list(G) == [1, 2, 3, 4] and list(G.edges) == [(1, 2), (2, 3)]


def test_a_graph_is_as_networkx_would_build_it(write):
    edges = np.random.default_rng(0).integers(0, 10**12, 30)[
        np.random.default_rng(1).integers(0, 30, (80, 2))
    ]
    edges = [(a, b) for a, b in edges.tolist() if a != b]
    G, expected = (
        sg.read_graph(write("g.txt", "".join(f"{a} {b}\n" for a, b in edges))),
        nx.Graph(edges),
    )
    assert [(a, list(row)) for a, row in G.adjacency()] == [
        (a, list(row)) for a, row in expected.adjacency()
    ]
    a, b = edges[0]
    G.edges[a, b]["colour"] = "red"
    assert G.edges[b, a] == {"colour": "red"} and len(nx.get_edge_attributes(G, "colour")) == 1


def test_a_matrix_numbers_its_nodes_from_zero(write):
    G = sg.read_graph(write("g.mtx", MTX))
    assert list(G) == [0, 1, 2, 3] and list(G.edges(data=True)) == [(0, 1, {}), (1, 2, {})]


@given(st.permutations(range(5)), st.sampled_from([0, 1]), st.booleans())
def test_inla_nodes_follow_their_ids_whatever_the_order_of_records(write, order, first, binary):
    expected = nx.relabel_nodes(nx.Graph({0: [3], 1: [], 2: [3, 4]}), lambda k: k + first)
    records = [[k + first, len(expected[k + first]), *expected[k + first]] for k in order]
    numbers = [5, *(number for record in records for number in record)]
    content = np.array([-1, *numbers], "<i4").tobytes() if binary else " ".join(map(str, numbers))
    G = sg.read_graph(write("g.graph", content))
    assert list(G) == sorted(expected) and G.adj == expected.adj


def test_nodes_follow_the_records_and_codes_keep_their_zeros(write):
    assert list(sg.read_graph(write("g.gal", "2\n10 1\n01\n01 1\n10\n"))) == ["10", "01"]
    assert list(sg.read_graph(write("g.csv", "New York,b\nb,3\n"))) == ["New York", "b", "3"]


def test_the_two_spellings_of_an_accent_are_one_node(write):
    G = sg.read_graph(write("g.csv", "from,to\nBern,Zu\u0308rich\nZürich,Chur\n"))
    assert list(G) == ["Bern", "Zu\u0308rich", "Chur"] and nx.is_connected(G)


def test_weights_and_attributes_are_kept(write, tmp_path):
    G = nx.Graph([(1, 2, {"weight": 0.5}), (2, 3, {"weight": 7.0})])
    nx.write_edgelist(G, tmp_path / "g.edges")
    for path in (tmp_path / "g.edges", write("g.gwt", GWT), write("g.csv", EDGES)):
        assert nx.utils.edges_equal(sg.read_graph(path).edges(data=True), G.edges(data=True))
    G.nodes[1]["J"], G.edges[1, 2]["J"] = 2.0, -1.0
    nx.write_graphml(G, tmp_path / "g.graphml")
    read = sg.read_graph(tmp_path / "g.graphml")
    assert read.nodes(data=True)[1] == {"J": 2.0} and read.adj == G.adj


def test_given_nodes_set_the_order_and_add_islands(write):
    path = write("g.gwt", "3\n10 20 1\n20 10 1\n")
    with pytest.raises(FileError, match=r"line 1: this declares 3 nodes, but 2 are .* islands"):
        sg.read_graph(path)
    G = sg.read_graph(path, nodes=["030", "020", "010"])
    assert list(G) == ["030", "020", "010"] and list(G.edges) == [("020", "010")]
    with pytest.raises(FileError, match="'20' is not a node"):
        sg.read_graph(path, nodes=[10, 30, 40])


@pytest.mark.parametrize(
    ("n", "ids", "order"),
    [(3, "312", [3, 1, 2]), (4, "312", [3, 1, 2, 4]), (4, "134", [1, 2, 3, 4])],
)
def test_gwt_nodes_follow_the_records_with_islands_at_their_numbers(write, n, ids, order):
    a, b, c = map(int, ids)
    G = sg.read_graph(write("g.gwt", f"{n}\n{a} {c} 0\n{b} {c} 2\n{c} {a} 0\n{c} {b} 2\n"))
    assert list(G) == order
    assert G.adj[c] == {a: {"weight": 0}, b: {"weight": 2}}


def test_the_format_can_be_named(write):
    assert len(sg.read_graph(write("g.txt", GAL), format="gal")) == 4
    with pytest.raises(ValueError, match="Unknown format 'shp'"):
        sg.read_graph(write("g.txt", GAL), format="shp")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graph", INLA[:-4], "line 4: the file ends after 3 of the 4 records"),
        ("g.graph", "2000000000" + INLA[1:], "line 5: the file ends after 4 of the 2000000000"),
        ("g.graph", INLA.replace("3 1 2", "3 1 x"), "line 4: expected only counts"),
        ("g.graph", INLA.replace("3 1 2", "3 1 9"), "line 4: .* neighbour 9, which has no record"),
        ("g.graph", INLA.replace("3 1 2", "3 0"), "line 3: the graph is not symmetric: 2 lists 3"),
        ("g.graph", INLA.replace("4 0", "3 0"), "line 5: node 3 has a second record"),
        ("g.graph", INLA.replace("4 0", "7 0"), "line 5: node 7 is outside 1 to 4"),
        ("g.graph", INLA.replace("4 0", f"{2**63} 0"), f"line 5: node {2**63} is outside"),
        ("g.gal", GAL.replace("1 3", "1"), "line 5: node 2 declares 2 neighbours, but lists 1"),
        ("g.gal", GAL.replace("0 4", "0 5"), "line 8: the file ends after 4 of the 5 records"),
        ("g.gal", GAL.replace("0 4", "0 3"), "line 8: there are more records than the 3"),
        ("g.gal", GAL.replace("3 1", "3"), "line 6: expected 'id count'"),
        ("g.gal", "My map\n" + GAL, "line 1: expected a header"),
        ("g.gwt", GWT[:-3], "line 5: expected 'id neighbour weight'"),
        ("g.gwt", GWT.replace("0 4", f"0 {10**12}"), "line 1: this declares 1000000000000 nodes"),
        ("g.csv", "a,b,NA\nb,c,1\n", "line 1: this edge has no weight"),
        ("g.txt", "1 2 3\n2 3\n", "line 2: this edge has no weight"),
        ("g.txt", "1 2\n1 2 3 4\n", "line 2: expected at most 3 cells"),
        ("g.txt", "1 2\n2 3\n3 4\n4,5\n", "line 4: expected two ids"),
        ("g.csv", "from,to\n1,2,5\n2,3,7\n", "line 2: expected at most 2 cells"),
        ("g.csv", "from,to\n", "no edges were found"),
        ("g.mtx", MTX.replace("4 4", "2000000000 2000000000"), "line 2: .* declared size needs"),
        ("g.mtx", MTX.replace("symmetric", "general"), "not symmetric: 1 lists 0"),
        ("g.graphml", GRAPHML[:-20], r"line \d+"),
    ],
    ids=range(24),
)
def test_faults_name_their_cause(write, name, content, message):
    with pytest.raises(FileError, match=f"{name}.*{message}"):
        sg.read_graph(write(name, content))


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "islands"),
    [
        ("graphs/germany.graph", 544, 1416, 0),
        ("graphs/germany_gmrflib.graph", 544, 1416, 0),
        ("graphs/scotland_demodata.graph", 56, 132, 0),
        ("graphs/scotland_islands.graph", 56, 117, 3),
        ("graphs/NY_nb.gal", 281, 761, 0),
        ("graphs/ncCC89.gal", 100, 197, 2),
        ("graphs/nat_queen.gal", 3085, 9084, 0),
        ("matrix_market/karate.mtx", 34, 78, 0),
    ],
)
def test_public_graphs(data, name, nodes, edges, islands):
    G = sg.read_graph(data / name)
    assert (len(G), G.number_of_edges(), nx.number_of_isolates(G)) == (nodes, edges, islands)
    assert list(G) == sorted(G) or not name.endswith(".graph")


def test_other_public_files_are_not_taken_for_graphs(data):
    for path in [*data.glob("*/*.csv"), data / "networks/ecoli70.json"]:
        if path.name == "nc_sids_edges.csv":
            expected = nx.Graph(np.loadtxt(path, int, delimiter=",", skiprows=1).tolist())
            assert sg.read_graph(path).adj == expected.adj
            continue
        with pytest.raises(FileError, match=r"not an edge list|not a graph file"):
            sg.read_graph(path)


def test_one_way_links_become_edges_only_on_request(data):
    path = data / "graphs/baltk4.GWT"
    with pytest.raises(FileError, match=r"not symmetric.*symmetrise=True"):
        sg.read_graph(path)
    G, arcs = sg.read_graph(path, symmetrise=True), np.loadtxt(path, skiprows=1)
    assert list(G) == list(range(1, 212))
    assert set(map(frozenset, G.edges)) == set(map(frozenset, arcs[:, :2].tolist()))


def test_unequal_weights_are_averaged_only_on_request(data):
    with pytest.raises(FileError, match=r"line 4: .* different weights.*symmetrise=True"):
        sg.read_graph(data / "graphs/wmat.dat")
    G = sg.read_graph(data / "graphs/wmat.dat", symmetrise=True)
    assert set(G) == set(range(1, 50)) and G.number_of_edges() == 116
    assert G.edges[1, 2]["weight"] == pytest.approx((0.25 + 0.3333) / 2)


def test_geoda_files_match_libpysal():
    libpysal = pytest.importorskip("libpysal")
    for name in ("columbus/columbus.gal", "virginia/virginia_queen.gal", "juvenile/juvenile.gwt"):
        path = Path(libpysal.examples.__file__).parent / name
        with warnings.catch_warnings(action="ignore"):
            expected = libpysal.io.open(str(path)).read().neighbors
        found = {str(a): set(map(str, others)) for a, others in sg.read_graph(path).adj.items()}
        assert found == {str(a): set(map(str, others)) for a, others in expected.items()}


@pytest.mark.parametrize("name", ["g.graph", "g.gal"])
def test_every_truncation_is_refused(write, name):
    for length in range(len(SAMPLES[name].rstrip())):
        with pytest.raises(FileError):
            sg.read_graph(write(name, SAMPLES[name][:length]))


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=150)
@given(data=st.data())
def test_a_damaged_file_is_refused_or_gives_a_simple_graph(write, name, data):
    try:
        G = sg.read_graph(write(name, data.draw(mutated(SAMPLES[name].encode()))))
    except FileError as error:
        assert name in str(error) and "\n" not in str(error)
    else:
        assert nx.number_of_selfloops(G) == 0 and len({type(node) for node in G}) <= 1


def test_another_format_is_not_taken_for_an_edge_list(write):
    with pytest.raises(FileError, match="Read this with networkx"):
        sg.read_graph(write("g.gml", "\n".join(nx.generate_gml(nx.path_graph(3)))))

import io
import socket
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparseggm as sg
from sparseggm.cli import commands
from sparseggm.cli.arguments import EXAMPLES

BANNER = "%%MatrixMarket matrix coordinate real general"


def table(result):
    status, out, err = result
    assert (status, err) == (0, "")
    return pd.read_csv(io.StringIO(out), dtype=str).set_index("node").map(float)


@pytest.mark.parametrize("command", EXAMPLES)
def test_the_examples_in_the_help_work(run, command):
    lines = [line for line in run(f"{command} --help")[1].splitlines() if "  sparseggm " in line]
    assert len(lines) == len(EXAMPLES[command])
    for line in lines:
        assert run(line.replace("sparseggm ", ""))[::2] == (0, "")


def test_version(run):
    assert run("--version") == (0, f"sparseggm {sg.__version__}\n", "")


def test_info_does_not_factorise(run):
    sg.save(
        "star.mtx", sg.GraphicalModel([[-1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]])
    )
    lines = run("info star.mtx --ordering natural")[1].splitlines()
    facts = {name: value.strip() for name, value in (line.split(":") for line in lines)}
    expected = {"nodes": "4", "edges": "2", "components": "2", "ordering": "natural", "fill": "1"}
    assert facts.items() >= expected.items() and {"flops", "memory"} <= facts.keys()


def test_info_names_the_ordering_chosen(run):
    sg.save("m.npz", model := sg.grid((40, 40), diagonal=1))
    assert model.elimination.method != "auto"
    assert ["ordering:", model.elimination.method] in map(
        str.split, run("info m.npz")[1].split("\n")
    )


def test_every_form_has_info_and_marginals(run):
    for model in (sg.Gaussian([1, 2], np.eye(2)), sg.chain(3).constrain([1, 1, 1], 3)):
        sg.save("model.npz", model)
        assert "memory" in run("info model.npz")[1]
        assert_allclose(table(run("marginals model.npz"))["mean"], model.mean())


def test_marginals_are_at_full_precision(run):
    Path("h.txt").write_text("0.1\n0.2\n0.3\n0.4\n0.5\n")
    found = table(run("marginals graphs/chain.mtx --potential h.txt --given 1=2.5 --given 3=-1"))
    model = sg.load("graphs/chain.mtx").with_parameters(h=[0.1, 0.2, 0.3, 0.4, 0.5])
    model = model.condition({1: 2.5, 3: -1})
    assert found.index.tolist() == ["0", "2", "4"] and list(found) == ["mean", "variance"]
    assert found.to_numpy().T.tolist() == [model.mean().tolist(), model.variance().tolist()]


def test_doing_is_not_seeing(run):
    assert table(run("marginals graphs/garden.json --do sprinkler=0,rain=1"))["mean"].season == 0
    assert table(run("marginals graphs/garden.json --given sprinkler=0"))["mean"].season < 0


def test_observations_update_a_network(run):
    found = table(
        run("marginals graphs/garden.json --observe graphs/readings.csv --noise-variance 2")
    )
    dag, H = sg.load("graphs/garden.json"), np.eye(5)[[3, 1, 3]]
    prior = dag.covariance(dag.nodes)
    gain = prior @ H.T @ np.linalg.inv(H @ prior @ H.T + 2 * np.eye(3))
    assert_allclose(found["mean"], dag.mean() + gain @ ([4.2, 1.6, 3.9] - H @ dag.mean()))


def test_a_table_may_come_from_standard_input(run, monkeypatch):
    line = "marginals graphs/garden.json --noise-variance 2 --observe "
    with open("graphs/readings.csv") as readings:
        monkeypatch.setattr("sys.stdin", readings)
        assert run(line + "-") == run(line + "graphs/readings.csv")
        assert "standard input, line 1: the file is empty" in run(line + "-")[2]
    assert "Only one of" in run(line + "- --potential -")[2]


def test_labels_of_any_kind_can_be_named(run):
    sg.save("m.npz", sg.GraphicalModel(sg.chain(4).J, nodes=["a=b", (0, 1), "Rome, NY", "=1+1"]))
    assert table(run("marginals m.npz --given a=b=1 '(0,1)=2'")).index.tolist() == [
        "Rome, NY",
        "'=1+1",
    ]
    assert run("separated m.npz 'a=b,(0, 1)' =1+1 --given 'Rome, NY'")[0] == 0


def test_a_scheduler_gets_the_work(run):
    distributed = pytest.importorskip("distributed")
    sg.save("m.npz", model := sg.grid((70, 70), diagonal=1))
    options = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", **options) as cluster:
        status, out, _ = run(f"marginals m.npz --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert_allclose(table((status, out, ""))["variance"], model.variance())


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    monkeypatch.setattr(commands, "CONNECTION_TIMEOUT", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = run(f"marginals graphs/chain.mtx --scheduler {address}")
    assert status == 2 and address in err and err.count("\n") == 1


def test_samples_repeat_and_come_in_batches(run, monkeypatch):
    monkeypatch.setattr(commands, "SAMPLED_AT_ONCE", 1000)
    first, second = (run("sample graphs/garden.json -n 2000 --seed 3") for _ in range(2))
    draws = pd.read_csv(io.StringIO(first[1]))
    assert first == second and len(draws.drop_duplicates()) == 2000
    assert_allclose(draws.mean(), sg.load("graphs/garden.json").mean(draws.columns), atol=0.1)


def test_separation_sets_the_status(run):
    assert run("separated graphs/chain.mtx --given 2 0,1 4") == (0, "true\n", "")
    assert run("separated graphs/chain.mtx 0 4") == (1, "false\n", "")
    answers = run("separated graphs/garden.json --queries graphs/queries.txt")
    assert answers == (0, "false\ntrue\nfalse\n", "")


def test_a_batch_stops_at_its_first_bad_line(run):
    Path("q.txt").write_bytes(b"\xef\xbb\xbf# mine\r\n0, 1\t4 2\r\n\r\n0 9\r\n0 1\r\n")
    status, out, err = run("separated graphs/chain.mtx --queries q.txt")
    assert (status, out) == (2, "true\n") and "q.txt, line 4: '9' is not a node" in err


def test_bare_graphs_answer_separation(run, data):
    assert run(f"separated {data}/graphs/scotland_islands.graph 6 1")[0] == 0
    assert run(f"separated {data}/matrix_market/karate.mtx 11 33 --given 0")[0] == 0
    assert run(f"separated {data}/graphs/baltk4.GWT 1 96")[0] == 2
    assert run(f"separated {data}/graphs/baltk4.GWT 1 96 --symmetrise")[0] == 1


@pytest.mark.parametrize(
    ("name", "text", "flag"),
    [
        ("arcs.txt", "0 2\n1 2\n", "--directed"),
        ("arcs.csv", "to,from\n2,0\n2,1\n", "--directed"),
        ("arcs.csv", "child,parent\n2,0\n2,1\n", ""),
        ("arcs.graphml", "".join(nx.generate_graphml(nx.DiGraph([(0, 2), (1, 2)]))), ""),
        ("B.mtx", f"{BANNER}\n4 4 4\n1 3 1\n2 3 1\n1 4 1\n3 4 1\n", "--directed"),
    ],
)
def test_arcs_are_asked_about_by_d_separation(run, name, text, flag):
    Path(name).write_text(text)
    assert run(f"separated {name} 0 1 {flag}") == (0, "true\n", "")
    assert run(f"separated {name} 0 1 --given 2 {flag}") == (1, "false\n", "")
    assert run(f"separated {name} 0 1 --symmetrise") == (1, "false\n", "")


def test_arcs_are_drawn_and_bad_ones_refused(run):
    Path("arcs.txt").write_text("a b\nb c\n")
    assert run("plot arcs.txt --directed --between a c -o arcs.svg") == (0, "", "")
    Path("arcs.txt").write_text("a b\nb c\nc a\n")
    for arguments, message in [
        ("arcs.txt a c", "arcs.txt: The arcs form a cycle: 'a' -> 'b' -> 'c' -> 'a'"),
        ("arcs.txt a c --symmetrise", "not allowed with"),
        ("m.npz 0 2", "GraphicalModel, with no arcs"),
    ]:
        sg.save("m.npz", sg.chain(3))
        status, _, err = run(f"separated {arguments} --directed")
        assert status == 2 and message in err


@pytest.mark.parametrize("kind", ["field", "series"])
def test_pictures_of_estimates(run, kind):
    sg.save("m.npz", sg.grid((4, 3), diagonal=1))
    assert run(f"plot m.npz --kind {kind} -o m.svg") == (0, "", "")
    assert "<svg" in Path("m.svg").read_text()


def test_convert_drops_parts_of_a_model_only_on_request(run):
    status, _, err = run("convert graphs/garden.json J.mtx")
    assert status == 2 and "--precision-only" in err and not Path("J.mtx").exists()
    assert run("convert graphs/garden.json J.mtx --precision-only") == (0, "", "")
    assert_allclose(sg.load("J.mtx").variance(), sg.load("graphs/garden.json").variance())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("info nothing.mtx", "nothing.mtx: No such file"),
        ("info graphs", "graphs: Is a directory"),
        ("info graphs/readings.csv", "not a model"),
        ("info graphs/chain.mtx --ordering best", "best"),
        ("marginals graphs/chain.mtx -o nowhere/out.csv", "no folder nowhere"),
        ("marginals graphs/chain.mtx --given 1", "takes NODE=VALUE"),
        ("marginals graphs/chain.mtx --given 1=2,5", "takes NODE=VALUE"),
        ("marginals graphs/chain.mtx --given 1=nan", "takes NODE=VALUE"),
        ("marginals graphs/chain.mtx --given 1=1 1=2", "two different values"),
        ("marginals graphs/chain.mtx --given 5=1", "'5' is not a node"),
        ("marginals graphs/chain.mtx --do 1=1", "needs a directed model"),
        ("marginals graphs/garden.json --do wet=1 --given wet=1", "both --do and --given"),
        ("marginals graphs/garden.json --potential h.csv", "needs an undirected model"),
        ("marginals graphs/garden.json --observe graphs/readings.csv", "go together"),
        ("marginals graphs/garden.json --noise-variance -1", "expected a number"),
        ("sample graphs/chain.mtx --size -1", "expected a whole number"),
        ("separated graphs/chain.mtx 0", "either A and B"),
        ("separated graphs/chain.mtx 0 1 --queries -", "either A and B"),
        ("separated graphs/chain.mtx 0 ''", "must each name a node"),
        ("separated graphs/chain.mtx 0 1 --given 1", "must not overlap"),
        ("separated graphs/chain.mtx --queries graphs/readings.csv", "line 1: expected 'A B'"),
        ("plot graphs/chain.mtx -o x.doc", "not supported"),
        ("plot graphs/chain.mtx -o x.png --kind series --given 1", "mark nodes on a graph"),
        ("convert graphs/chain.mtx out.xyz", "End the name with"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(run, line, message):
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("sparseggm: error: ") and message in err
    assert list(Path().iterdir()) == [Path("graphs")]


def test_the_iterative_backend_adds_standard_errors(run):
    sg.save("cube.npz", sg.grid((22, 22, 22)).observe({(0, 0, 0): 1.0}, noise_variance=0.1))
    garden = "graphs/garden.json"
    for model in "cube.npz", garden, f"{garden} --observe graphs/readings.csv --noise-variance 1":
        line = f"marginals {model} --backend iterative --samples 30 --seed 1"
        found, exact = table(run(line)), table(run(f"marginals {model}"))
        assert list(found) == ["mean", "variance", "variance_standard_error"]
        assert_allclose(found["mean"], exact["mean"], rtol=1e-8)
        assert ((found.variance - exact.variance).abs() <= 5 * found.iloc[:, 2] + 1e-14).all()
    line = "marginals cube.npz --backend iterative --samples 5 --seed"
    assert run(f"{line} 1") == run(f"{line} 1") != run(f"{line} 2")

import gzip
import io
import json
import os
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import sparseggm as sg
from sparseggm.io.matrix_market import write_matrix
from sparseggm.io.source import FileError
from tests.io.mutations import mutated

C = np.array([[2, -1, 0], [-1, 3, -1 / 3], [0, -1 / 3, 4]])
LABELS = [7, "7", ("é", (1, 2.5))]
GARDEN = (Path(__file__).parents[2] / "graphs/garden.json").read_text()


def spatial():
    """The model of version1.npz, which has every part of the information form."""
    blocks = {
        "level": sg.iid(["intercept"], precision=0),
        "field": sg.grid((2, 2), mask=[[1, 1], [0, 1]]).constrain([1, 1, 1], 3),
        ("u", 1): sg.kron(sg.iid(2), sg.iid([("a", 1)])),
    }
    return sg.join(blocks).observe([2.0], np.ones((1, 6)), noise_variance=0.5)


MODELS = {
    "labelled": lambda: sg.GraphicalModel(C, [1, 2, 3], nodes=LABELS, ordering=LABELS[::-1]),
    "empty": lambda: sg.iid(0),
    "conditioned": lambda: sg.chain(5, order=2).condition({0: 1.0, 3: 2.0}),
    "marginal": lambda: sg.GraphicalModel(C, mean=[1, 2, 3], nodes=LABELS).marginal(["7", 7]),
    "dense row": lambda: sg.chain(2000).observe([3.0], np.ones((1, 2000)), noise_variance=1),
    "icar": lambda: sg.icar(nx.Graph({"a": ["b", "c"], "d": []}), scaled=True),
    "spatial": spatial,
    "singular": lambda: sg.Gaussian([1, 2], [[1, 1], [1, 1]], nodes=["x", "y"]),
    "directed": lambda: sg.GaussianDAG(np.triu(C, 1), noise_variance=[1, 0, 2], intercept=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_form_survives_our_format(tmp_path, name):
    model = MODELS[name]()
    sg.save(tmp_path / "model.npz", model)
    loaded = sg.load(tmp_path / "model.npz")
    assert isinstance(model, type(loaded)) and repr(list(loaded.nodes)) == repr(list(model.nodes))
    assert_allclose(loaded.mean(), model.mean(), atol=1e-12)
    assert_allclose(loaded.variance(), model.variance(), atol=1e-12)
    assert (tmp_path / "model.npz").stat().st_size < 400_000  # a dense J would take 32 MB


def test_a_grid_keeps_its_shape_null_space_and_order(tmp_path):
    model = sg.grid((3, 4), mask=np.arange(12).reshape(3, 4) % 4 != 2)
    sg.save(tmp_path / "model.npz", model)
    loaded = sg.load(tmp_path / "model.npz")
    assert loaded.logdet() == pytest.approx(model.logdet()) and loaded.null_space.shape == (9, 2)
    np.testing.assert_array_equal(loaded.to_array(range(9)), model.to_array(range(9)))
    sg.save(tmp_path / "model.npz", MODELS["labelled"]())
    assert sg.load(tmp_path / "model.npz").elimination.order == LABELS[::-1]


@pytest.mark.parametrize(
    "prior",
    [
        lambda: sg.chain(30_000, order=2, precision=0.37),
        lambda: sg.join({"u": sg.chain(30_000, order=2), "v": sg.grid((3, 4), order=2)}),
        lambda: sg.kron(sg.icar(nx.path_graph(3)), sg.chain(9, order=2)),
    ],
)
def test_a_saved_prior_keeps_its_determinant(tmp_path, prior):
    model = prior()
    sg.save(tmp_path / "model.npz", model)
    loaded, y = sg.load(tmp_path / "model.npz"), np.cos(np.arange(len(model)))
    assert loaded.log_evidence(y, noise_variance=1) == model.log_evidence(y, noise_variance=1)


def test_an_extreme_posterior_keeps_its_digits(tmp_path):
    rng = np.random.default_rng(0)
    prior = sg.join({"u": sg.chain(6, order=2), "v": sg.iid(3, precision=[0, 1e-12, 1e8])})
    model = prior.constrain(rng.normal(size=(2, 9)), [1, 2])
    model = model.observe([1, 2], rng.normal(size=(2, 9)), noise_variance=[1e-10, 1])
    sg.save(tmp_path / "model.npz", model)
    loaded = sg.load(tmp_path / "model.npz")
    assert_allclose(loaded.mean(), model.mean(), rtol=1e-12)
    assert_allclose(loaded.variance(), model.variance(), rtol=1e-12)


def test_a_saved_linear_gaussian_keeps_its_small_variances(tmp_path):
    sg.save(tmp_path / "model.npz", sg.Gaussian.from_linear([[1, 0], [1, 1e-10]]))
    assert_allclose(sg.load(tmp_path / "model.npz").condition({0: 0}).std(1), 1e-10)


def test_version_one_stays_readable():
    loaded, model = sg.load(Path(__file__).with_name("version1.npz")), spatial()
    assert list(loaded.nodes) == list(model.nodes)
    assert_allclose(loaded.mean(), [-1, 1, 1, 1, 0, 0], atol=1e-12)
    assert_allclose(loaded.covariance(loaded.nodes), model.covariance(model.nodes), atol=1e-12)


@pytest.mark.parametrize("name", ["J.mtx", "J.mtx.gz"])
def test_scipy_reads_our_matrix_market_exactly(mmread, tmp_path, name):
    sg.save(tmp_path / name, sg.GraphicalModel(C))
    assert (mmread(tmp_path / name).toarray() == C).all()
    assert (sg.load(tmp_path / name).J.toarray() == C).all()


@pytest.mark.parametrize("name", ["J.mtx", "J.mtx.gz"])
@pytest.mark.parametrize(
    ("build", "lost"),
    [
        (MODELS["labelled"], "mean and node labels"),
        (lambda: sg.GraphicalModel(C, mean=[0, 0, 1e-30]), "mean"),
        (lambda: sg.GraphicalModel(C, nodes=[1, 0, 2]), "node labels"),
        (lambda: sg.GraphicalModel(C).marginal([0, 2]), "node labels"),
        (lambda: sg.grid((2, 3), diagonal=1), "node labels"),
        (lambda: sg.chain(4), "null space"),
        (lambda: sg.GraphicalModel(C).constrain([1, 1, 1]), "constraints"),
        (lambda: sg.Gaussian([1, 0, 0], C), "mean"),
        (lambda: sg.GaussianDAG(np.triu(C, 1), noise_variance=1), "arcs"),
    ],
)
def test_a_lossy_save_is_refused_with_advice_that_works(write, name, build, lost):
    path, model = write(name, "old"), build()
    with pytest.raises(ValueError, match=rf"model's {lost}\. .*--precision-only") as refusal:
        sg.save(path, model)
    assert path.read_text() == "old"
    exec(re.search(r"call (.*), or", str(refusal.value))[1], {"sg": sg}, locals())
    J = model.J.toarray() if hasattr(model, "J") else np.linalg.inv(model.covariance(model.nodes))
    assert_allclose(sg.load(path).J.toarray(), J, atol=1e-12)


@pytest.mark.parametrize(
    "build",
    [
        lambda: sg.chain(4, diagonal=0.5),
        lambda: sg.autoregressive(5, [0.5]),
        lambda: sg.GraphicalModel(C, nodes=[0, 1, 2]).observe([0], nodes=[1], noise_variance=2),
        lambda: sg.GraphicalModel(C).marginal([0, 1]),
        lambda: sg.Gaussian([0, 0], [[2, 1], [1, 3]]),
    ],
)
def test_matrix_market_takes_a_model_that_is_only_its_precision(tmp_path, build):
    sg.save(tmp_path / "J.mtx", model := build())
    assert_allclose(
        sg.load(tmp_path / "J.mtx").covariance(model.nodes), model.covariance(model.nodes)
    )


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia"])
def test_scipys_archives(tmp_path, format):
    sparse.save_npz(tmp_path / "J.npz", sparse.coo_array(C).asformat(format))
    assert (sg.load(tmp_path / "J.npz").J.toarray() == C).all()


def test_the_contents_name_the_format(write):
    assert len(sg.load(write("network.txt.gz", gzip.compress(GARDEN.encode("utf-8-sig"))))) == 5


def test_dates_are_saved_as_text_as_the_error_advises(tmp_path):
    path, dates = tmp_path / "model.npz", pd.date_range("2020", periods=2)
    with pytest.raises(TypeError, match=r"dates\.astype\(str\).*series\.rename\(str\)"):
        sg.save(path, sg.iid(dates))
    for labels in (dates.astype(str), pd.Series(1.0, dates).rename(str).index):
        sg.save(path, sg.iid(labels))
        assert pd.to_datetime(list(sg.load(path).nodes)).tolist() == dates.tolist()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    sg.save(path, sg.iid(2))
    with pytest.raises(TypeError, match=r"label frozenset.* cannot be saved"):
        sg.save(path, sg.iid([frozenset("a")]))
    with pytest.raises(FileNotFoundError, match=r"nowhere/J\.mtx"):
        sg.save(tmp_path / "nowhere/J.mtx", sg.iid(3))

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        sg.save(path, sg.iid(3))
    assert len(sg.load(path)) == 2 and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("n", [2, 20_000])
def test_a_full_disk_is_reported_through_scipys_writer(n):
    with open("/dev/full", "wb", buffering=0) as stream, pytest.raises(OSError, match="No space"):
        write_matrix(stream, sparse.eye_array(n, format="csc"))


def test_a_save_keeps_links_and_permissions(tmp_path):
    (target := tmp_path / "a.npz").touch(0o600)
    (link := tmp_path / "b.npz").symlink_to(target)
    sg.save(link, sg.iid(2))
    assert (
        link.is_symlink() and len(sg.load(target)) == 2 and target.stat().st_mode & 0o777 == 0o600
    )


def test_bad_arguments_to_save(tmp_path):
    for name in ("model.csv", "model.json", "model.npz.gz", "model"):
        with pytest.raises(ValueError, match=r"End the name with \.npz"):
            sg.save(tmp_path / name, sg.iid(2))
    with pytest.raises(ValueError, match="JSON cannot keep the label 0"):
        sg.save(tmp_path / "model.json", MODELS["directed"]())
    with pytest.raises(TypeError, match="a path and then a graphical"):
        sg.save(sg.iid(2), "model.npz")


def archive(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **{name: array for name, array in arrays.items() if array is not None})
    return stream.getvalue()


def ours(header=(), **changes):
    arrays = dict(np.load(Path(__file__).with_name("version1.npz")))
    text = json.dumps(json.loads(arrays["sparseggm"].tobytes()) | dict(header))
    return archive(**arrays | {"sparseggm": np.frombuffer(text.encode(), np.uint8)} | changes)


def scipys(**changes):
    parts = {"format": b"csr", "shape": [2, 2], "data": [1, 1], "indices": [0, 1]}
    return archive(**parts | {"indptr": [0, 1, 2]} | changes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: ours({"version": 2}), "format version 2.*Upgrade"),
        (lambda: ours({"form": "other"}), "form 'other' is unknown"),
        (lambda: ours({"nodes": {"range": 10**15}}), "nodes is corrupt"),
        (lambda: ours({"nodes": {"subset": [{"range": 2}, "J.indptr"]}}), "nodes is corrupt"),
        (lambda: ours(h=None), "lacks 'h'"),
        (lambda: ours(h=np.array([{}])), "pickles"),
        (lambda: ours(**{"A.indices": [1, 2, 99]}), "indices"),
        (lambda: ours(**{"N.pivots": [0, 1, 2]}), "not the identity at its pivots"),
        (lambda: ours({"determinant": {"constant": 0, "terms": [{}]}}), "lacks '0.J.indptr'"),
        (lambda: ours(b=[1.0, 2.0]), "b has shape"),
        (lambda: ours()[:-30], "truncated or corrupt"),
        (lambda: scipys(indices=[0, 10**6]), "sparse matrix is corrupt"),
        (lambda: scipys(indptr=[0, 9, 0]), "sparse matrix is corrupt"),
        (lambda: scipys(format=b"coo", row=[0, 1], col=[0, 1], shape=[10**9] * 2), "declares"),
        (lambda: archive(J=C), "neither sparseggm.save nor"),
        (lambda: b"text", r"not a \.npz"),
    ],
)
def test_bad_archives(write, content, message):
    with pytest.raises(FileError, match=rf"model\.npz: .*{message}"):
        sg.load(write("model.npz", content()))


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_archive_is_refused_or_unchanged(write, data):
    whole = bytearray(Path(__file__).with_name("version1.npz").read_bytes())
    whole[data.draw(st.integers(0, len(whole) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        model = sg.load(write("model.npz", data.draw(st.just(whole) | mutated(bytes(whole)))))
    except FileError:
        return
    assert_allclose(model.mean(), [-1, 1, 1, 1, 0, 0], atol=1e-12)


def test_the_gene_network(data, tmp_path):
    sg.save(tmp_path / "copy.json", sg.load(data / "networks/ecoli70.json"))
    dag = sg.load(tmp_path / "copy.json")
    assert (len(dag), dag.weights.nnz, dag.to_model().graph.number_of_edges()) == (46, 70, 84)
    assert_allclose([dag.mean("aceB"), dag.variance("aceB")], [-1.495753089, 1.853080521])
    assert dag.to_model().logdet() == pytest.approx(47.66806338)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cpds": {', '"cpds": {,', "line 7: this is not valid JSON"),
        ('"nodes"', '"names"', "needs a list 'nodes'"),
        ('["season", "rain"], ', "", r"\['season', 'rain'\] has a coefficient, but is not in"),
        ('["season", "rain"]', '["rain", "season"]', "has no coefficient"),
        ('"parents": ["wet"]', '"parents": []', "'slippery' has the parents"),
        ('"wet": [0.5]', '"wet": ["0,5"]', "coefficient 'wet' of node 'slippery' must be a number"),
        ('"wet": [0.5]', '"wet": [0.5], "wet": [1]', "'wet' appears twice"),
        ('"variance": [0.5]', '"variance": [-1]', "negative.*'slippery'"),
        ('"variance": [0.5]', '"variance": [NaN]', "finite.*'slippery'"),
        ('"nodes": ["season", ', '"nodes": [', "'season', which is not in 'nodes'"),
    ],
)
def test_bad_networks(write, old, new, message):
    with pytest.raises(FileError, match=rf"garden\.json.*{message}"):
        sg.load(write("garden.json", GARDEN.replace(old, new)))


@settings(max_examples=200)
@given(mutated(GARDEN.encode()))
def test_a_damaged_network_is_refused_or_keeps_its_arcs(write, content):
    try:
        dag = sg.load(write("garden.json", content))
    except FileError:
        return
    assert set(dag.graph.edges) <= set(map(tuple, json.loads(GARDEN)["arcs"]))


@pytest.mark.parametrize(
    ("name", "logdet"),
    [
        ("LFAT5", 73.5327761433),
        ("bcsstk03", 2110.43874401),
        ("494_bus", 1628.40603261),
        ("nos7", 2482.72272443),
        ("gr_30_30", 1762.52092256),
        ("1138_bus", 4240.8211845),
        ("bcsstk14", 30355.0206183),
        ("bcsstk18", 178262.815928),
    ],
)
def test_public_precision_matrices(data, name, logdet):
    assert sg.load(data / "matrices" / f"{name}.mtx").logdet() == pytest.approx(logdet, rel=1e-9)


def test_other_public_files_are_refused_for_their_true_cause(data):
    causes = {
        "c": "complex",
        "skew_fp64": "skew-symmetric",
        "karate": "a graph, not a model",
        "full_symmetric": "not positive definite",
        "fullrsa": "not positive definite",
    }
    for path in data.glob("matrix_market/*.mtx"):
        if path.stem == "pts5ldd03":
            assert sg.load(path).variance().min() > 0
        else:
            with pytest.raises(ValueError, match=causes.get(path.stem, "not symmetric")):
                sg.load(path).variance()
    for path in [*data.glob("graphs/*"), data / "networks/marks.csv"]:
        with pytest.raises(FileError, match="this is not a model"):
            sg.load(path)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [("2000000000 2000000000 1", "declares 2,000,000,000 rows"), ("1 2 1", "must be square")],
)
def test_sizes_that_no_model_has(write, sizes, message):
    text = f"%%MatrixMarket matrix coordinate real general\n{sizes}\n1 1 1\n"
    with pytest.raises(FileError, match=f"line 2: .*{message}"):
        sg.load(write("J.mtx", text))

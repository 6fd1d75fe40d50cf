import gc
import os
import pickle
import re
import signal
import sys
import threading
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.fft
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import sparseggm as sg
from sparseggm.memory import format_bytes
from tests.linalg.matrices import GRAPHS, laplacian, on_graph

SAME = {"rtol": 1e-10, "atol": 1e-12}


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # for its health routes
        silence_logs=50,
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, memory_limit="2GB") as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def cube():
    model = sg.grid((26, 27, 28), diagonal=0.1)
    return model.with_parameters(h=np.random.default_rng(0).standard_normal(len(model)))


def spread(model, client):
    return sg.GraphicalModel(model.J, model.h, nodes=model.nodes, backend=sg.DaskBackend(client))


def held(client):
    return {worker: keys for worker, keys in client.has_what().items() if keys}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill_a_holder(client):
    worker = next(iter(held(client)))
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGKILL)


def test_rows_are_carried_between_workers(client, cube):
    A = sg.interpolation(cube, np.random.default_rng(0).uniform(0, 25, (3000, 3)))
    assert_allclose(spread(cube, client).predict(A), cube.predict(A), **SAME)


def test_answers_equal_the_local_engines(client, cube):
    model, nodes = spread(cube, client), [(0, 0, 0), (25, 3, 9), (13, 13, 13)]
    for derive in (
        lambda m: m,
        lambda m: m.condition({(5, 5, 5): 2.0}),
        lambda m: m.observe([1.0, 2.0, 3.0], nodes=nodes, noise_variance=0.1),
    ):
        remote, local = derive(model), derive(cube)
        assert_allclose(remote.mean(), local.mean(), **SAME)
        assert_allclose(remote.variance(), local.variance(), **SAME)
        assert_allclose(remote.logdet(), local.logdet(), **SAME)
        assert_allclose(remote.covariance(nodes), local.covariance(nodes), **SAME)
        assert isinstance(remote._precision.solver.L.runner, sg.DaskBackend)
    assert_allclose(model.sample(3, rng=1), cube.sample(3, rng=1), **SAME)
    assert_allclose(model.edge_covariance().data, cube.edge_covariance().data, **SAME)


@pytest.mark.parametrize("name", ["empty", "single", "chain", "hubs", "components"])
def test_other_kinds_of_graph(client, name, many_parts):
    J = on_graph(GRAPHS[name]())
    model = sg.GraphicalModel(J, backend=sg.DaskBackend(client))
    assert_allclose(model.variance(), np.linalg.inv(J.toarray()).diagonal(), **SAME)


def test_the_factor_stays_on_the_workers_and_goes_with_the_model(client, cube):
    gc.collect()
    wait_until(lambda: not held(client))
    model = spread(cube, client)
    model.logdet()
    assert len(held(client)) == 2
    assert sum(client.nbytes().values()) > 8 * model.elimination.nnz
    del model
    wait_until(lambda: not held(client))


def test_a_pickled_model_works_without_the_cluster(client, cube):
    model = spread(cube, client)
    assert pickle.loads(pickle.dumps(model)).logdet() == pytest.approx(model.logdet(), rel=1e-12)


def test_errors_are_the_local_ones(client, cube):
    J = cube.J.tolil()
    J[5000, 5000] = -1
    with pytest.raises(sg.NotPositiveDefiniteError, match="is not positive") as caught:
        sg.GraphicalModel(J, nodes=cube.nodes, backend=sg.DaskBackend(client)).mean()
    assert caught.value.node == cube.nodes[5000]
    with pytest.raises(sg.NotPositiveDefiniteError, match="singular"):
        sg.GraphicalModel(laplacian(GRAPHS["cube"]()), backend=sg.DaskBackend(client)).variance()


def test_a_front_too_large_for_any_worker_is_refused(client):
    J = on_graph(nx.star_graph(19_999))
    model = sg.GraphicalModel(J, ordering="natural", backend=sg.DaskBackend(client))
    with pytest.raises(MemoryError, match=r"front has 20,000 rows.*limit is 2\.0 GB"):
        model.logdet()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("sg.__version__ = '0.0.7'", r"has sparseggm 0\.0\.7"),
        ("sg.__file__ = '/another/commit/__init__.py'", r"has sparseggm .*engine e3b0c442"),
        ("sys.modules['sparseggm'] = None", "has no sparseggm"),
    ],
)
def test_a_worker_with_other_code_is_refused_before_work_starts(client, cube, change, message):
    def run(code):
        exec(f"import sys; {code}", vars(threading.main_thread()))

    worker = next(iter(client.nthreads()))
    client.run(run, f"import sparseggm as sg; old = vars(sg).copy(); {change}", workers=[worker])
    try:
        with pytest.raises(RuntimeError, match=f"worker {worker} {message}"):
            spread(cube, client).logdet()
    finally:
        client.run(run, "sys.modules['sparseggm'] = sg; vars(sg).update(old)", workers=[worker])


def test_a_closed_client_is_named(client, cube):
    with Client(client.scheduler.address, set_as_default=False) as second:
        factorised, fresh = spread(cube, second), spread(cube, second)
        factorised.logdet()
    for model in (factorised, fresh):
        with pytest.raises(RuntimeError, match="client is closed"):
            model.variance()
    with pytest.raises(TypeError, match="Client"):
        sg.DaskBackend("tcp://127.0.0.1:8786")


def test_a_worker_killed_between_queries_changes_no_answer(client, cube):
    model = spread(cube, client)
    model.logdet()
    kill_a_holder(client)
    assert_allclose(model.variance(), cube.variance(), **SAME)
    assert_allclose(model.mean(), cube.mean(), **SAME)


def test_a_worker_killed_during_the_factorisation_changes_no_answer(client):
    client.wait_for_workers(2)
    gc.collect()
    wait_until(lambda: not held(client))
    local = sg.grid((44, 44, 44), diagonal=0.1)
    model, killed = spread(local, client), threading.Event()

    def kill_once_work_starts():
        wait_until(lambda: held(client))
        kill_a_holder(client)
        killed.set()

    threading.Thread(target=kill_once_work_starts).start()
    logdet = model.logdet()
    assert killed.is_set()
    assert logdet == pytest.approx(local.logdet(), rel=1e-12)
    assert_allclose(model.variance(), local.variance(), **SAME)


def peak_memory():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_factor_twice_a_workers_memory(capsys):
    limit, shape = 10**9, (1500, 1500)
    local = sg.grid(shape, diagonal=0.5, order=2)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_memory()
    with local_cluster(4, memory_limit=limit) as cluster, Client(cluster) as client:
        processes = client.run(os.getpid)
        model = spread(local, client)
        logdet, variance = model.logdet(), model.variance()
        factor = 8 * model._precision.solver.L.plan.panel_sizes.sum()
        workers, here = client.run(peak_memory), peak_memory() - before
        assert client.run(os.getpid) == processes, "a worker ran out of memory and was restarted"
    with capsys.disabled():
        peaks = ", ".join(map(format_bytes, workers.values()))
        print(
            f"\nfactor {format_bytes(factor)}; peaks: workers {peaks}, client +{format_bytes(here)}"
        )
    assert factor >= 2 * limit
    assert max(workers.values()) < limit

    # The grid's Laplacian is diagonal in the cosine basis.
    modes = np.arange(shape[0])
    line = 2 - 2 * np.cos(np.pi * modes / shape[0])
    eigenvalues = (line[:, None] + line + 0.5) ** 2
    squares = scipy.fft.dct(np.eye(shape[0]), norm="ortho") ** 2
    assert logdet == pytest.approx(np.log(eigenvalues).sum(), rel=1e-10)
    assert_allclose(variance, (squares @ (1 / eigenvalues) @ squares.T).ravel(), rtol=1e-10)

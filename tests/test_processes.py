"""What only a fresh process shows: imports, the compiled cache, limits, fork and Ctrl-C."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sparseggm as sg
from sparseggm.linalg.engine import tasks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses Linux")]

PACKAGE = Path(sg.__file__).parent
SMALL_JOB = """
import sparseggm as sg
model = sg.GraphicalModel([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], nodes=["a", "b", "c"])
assert abs(model.variance("a") - 0.75) < 1e-12 and model.is_separated("a", "c", given="b")
"""


def start(code, root=PACKAGE.parent, **variables):
    environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return output.strip()


@pytest.fixture
def install(tmp_path):
    """A copy of the package with no cache, and two more kernel files, one calling the other."""
    shutil.copytree(PACKAGE, tmp_path / "sparseggm", ignore=shutil.ignore_patterns("__pycache__"))
    write_kernel(tmp_path, "callee", "subroutine", "1")
    write_kernel(tmp_path, "caller", "kernel", "callee()", "from .callee import callee")
    return tmp_path


def write_kernel(root, name, decorator, result, imports=""):
    source = (
        f"from .support.jit import *\n{imports}\n@{decorator}\ndef {name}():\n    return {result}\n"
    )
    (root / "sparseggm" / "kernels" / f"{name}.py").write_text(source)


CALL = "from sparseggm.kernels.caller import caller; print(caller(), len(caller.stats.cache_hits))"


def test_a_changed_callee_leaves_no_stale_code_even_in_eight_processes(install):
    assert finish(start(CALL, install)) == "1 0"
    assert finish(start(CALL, install)) == "1 1"
    write_kernel(install, "callee", "subroutine", "22")
    processes = [start(CALL, install) for _ in range(8)]
    assert [finish(process).split()[0] for process in processes] == ["22"] * 8


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-20]),
        ("nbc", lambda data: b"no pickle"),
        ("nbc", lambda data: data.replace(b"\x7fELF", b"\0\0\0\0")),  # it still unpickles
    ],
)
def test_a_damaged_cache_is_a_miss_and_is_mended(install, suffix, damage):
    cache = {"NUMBA_CACHE_DIR": str(install / "cache")}
    finish(start(CALL, install, **cache))
    (file,) = install.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [finish(start(CALL, install, **cache)) for _ in range(2)] == ["1 0", "1 1"]


def test_two_kinds_of_processor_share_no_file(install):
    for features in (None, ""):
        finish(start(CALL, install, NUMBA_CACHE_DIR=str(install), NUMBA_CPU_FEATURES=features))
    assert len(list(install.rglob("*.nbi"))) == 2


def test_a_numba_or_a_scipy_that_would_crash_is_refused():
    code = """
import sparseggm as sg
try:
    sg.grid((100, 100), diagonal=1.0).variance()
except (ImportError, RuntimeError) as error:
    print(error)
"""
    blas = "import scipy; scipy.show_config('dicts')['Build Dependencies']['blas']"
    assert "64-bit" in finish(start(f"{blas}['cython blas ilp64'] = True{code}"))
    assert "NUMBA_DISABLE_JIT" in finish(start(code, NUMBA_DISABLE_JIT="1"))


def test_it_runs_where_no_folder_is_writable(install):
    # Permissions do not stop root, but a file where the folder should be does.
    blocked = install / "sparseggm" / "kernels" / "__pycache__"
    blocked.touch()
    nowhere = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": None}
    assert [finish(start(CALL, install, **nowhere)) for _ in range(2)] == ["1 0"] * 2


def test_a_small_job_imports_little():
    modules = set(finish(start(f"{SMALL_JOB}\nimport sys; print(*sys.modules)")).split())
    assert "sparseggm.kernels.cholesky.simplicial" in modules
    assert modules.isdisjoint({"networkx", "pandas", "matplotlib", "pymetis", "scipy.optimize"})


def test_a_forked_child_computes_on_its_own_threads():
    code = """
import multiprocessing, sparseggm as sg
def job(diagonal):
    return sg.grid((300, 300), diagonal=diagonal).variance().sum()
sg.set_threads(2)
expected = job(0.5)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(job, [0.5, 0.5]) == [expected] * 2)
"""
    assert finish(start(code)) == "True"


def test_children_forked_at_any_stage_of_a_query_can_make_it_too():
    code = """
import os, signal, threading, time, numpy as np, threadpoolctl, sparseggm as sg
from sparseggm.linalg.engine import sweeps
sweeps.THREADED_WORK = 0
sg.set_threads(2)
model, children = sg.grid((24, 24, 24), diagonal=1.0), []
line = 2 - 2 * np.cos(np.pi * np.arange(24) / 24)
expected = (1 / (1 + line[:, None, None] + line[:, None] + line)).sum()
query = threading.Thread(target=model.variance)
query.start()
while not children or (query.is_alive() and len(children) < 6):
    time.sleep(0.03 * len(children))
    if not (child := os.fork()):
        signal.alarm(200)
        right = np.isclose(model.variance().sum(), expected)
        counts = {blas["num_threads"] for blas in threadpoolctl.threadpool_info()}
        os._exit(0 if right and counts == {min(2, len(os.sched_getaffinity(0)))} else 1)
    children.append(child)
print({os.waitpid(child, 0)[1] for child in children})
"""
    assert finish(start(code, OPENBLAS_NUM_THREADS="2")) == "{0}"


@pytest.mark.parametrize(
    ("hold", "use"),
    [
        ("with global_compiler_lock: pause()", "global_compiler_lock.acquire()"),
        ("with threads.limit_blas(2): pause()", "assert finished"),
        ("import sparseggm.slow", "import sparseggm.slow"),
        ("thing.shared", "thing.shared"),
        ("thing.cached", "thing.cached"),
    ],
)
def test_a_forked_child_waits_for_no_thread_of_its_parent(tmp_path, monkeypatch, hold, use):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")  # a fork need not wait for serial BLAS
    (tmp_path / "slow.py").write_text("import __main__; __main__.pause()")
    code = f"""
import os, signal, threading, time, sparseggm
from numba.core.compiler_lock import global_compiler_lock
from sparseggm import lazy, threads
from sparseggm.kernels.support import jit
sparseggm.__path__.append({str(tmp_path)!r})
started, finished = threading.Event(), []
def pause():
    started.set(), time.sleep(0.2), finished.append(True)
class Thing:
    def shared(self): pause()
    def cached(self): pause()
    shared, cached = lazy.once(shared), lazy.cached_property(cached)
thing = Thing()
def hold():
    {hold}
threading.Thread(target=hold).start()
started.wait()
if not os.fork():
    signal.alarm(20)
    {use}
    os._exit(0)
print(os.wait()[1])
"""
    assert finish(start(code)) == "0"


def test_one_thread_means_one_thread():
    code = """
import threading, sparseggm as sg
sg.grid((300, 300), diagonal=1.0).variance()
print(threading.active_count())
"""
    assert finish(start(code, SPARSEGGM_NUM_THREADS="1")) == "1"


def test_ctrl_c_stops_a_factorisation_and_leaves_the_model_usable():
    code = """
import os, signal, sparseggm as sg, numpy as np
from sparseggm.linalg.engine import tasks
signal.signal(signal.SIGINT, signal.default_int_handler)
factor, calls = tasks.factor, []
def interrupted_once(*args):
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGINT)
    return factor(*args)
tasks.factor = interrupted_once
model = sg.grid((40, 40, 40), diagonal=1.0)
try:
    model.logdet()
except KeyboardInterrupt:
    before = len(calls)
line = 2 - 2 * np.cos(np.pi * np.arange(40) / 40)
expected = np.log(1 + line[:, None, None] + line[:, None] + line).sum()
print(abs(model.logdet() / expected - 1) < 1e-12, before < len(calls) - before)
"""
    assert finish(start(code)) == "True True"


def test_workspace_that_the_system_refuses_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"refused 800\.0 PB"):
        tasks._temporary(10**17)


@pytest.mark.parametrize(
    "job",
    [
        "sg.GraphicalModel(expander(150_000)).variance()",
        "sg.grid((300, 300), diagonal=1.0).covariance(np.ones(90_000, bool))",
        "sg.GraphicalModel(grid.J, ordering=rng.permutation(len(grid))).mean()",
    ],
)
def test_work_that_cannot_fit_under_a_cap_is_refused(job):
    code = f"""
import resource, numpy as np, scipy.sparse as sp, sparseggm as sg
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
rng, grid = np.random.default_rng(0), sg.grid((600, 600), diagonal=1.0)
def expander(n):
    arcs = sum(sp.eye_array(n, format="csr")[rng.permutation(n)] for _ in range(3))
    return arcs + arcs.T + 7 * sp.eye_array(n)
try:
    {job}
except MemoryError as error:
    print(error)
"""
    assert "GB of memory, but" in finish(start(code))

import threading
import time
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS)
from threadpoolctl import threadpool_limits

import sparseggm as sg
from sparseggm import memory, threads
from sparseggm.linalg.engine import tasks


@pytest.fixture(autouse=True)
def default_cap():
    yield
    sg.set_threads(None)


@pytest.fixture
def counts():
    """Give BLAS four threads, under the main thread's control, and return a reader of the count."""
    libraries = threads._blas_libraries()[1]
    if not libraries:
        pytest.skip("this BLAS has no process-wide limit")
    with threadpool_limits(4, "blas"):
        yield lambda: {library.num_threads for library in libraries}


def test_the_lowest_limit_holds_until_the_last_thread_lifts_its_own(counts):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first, second = threads.limit_blas(1), threads.limit_blas(3)
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        assert counts() == {1}
        one.submit(first.__exit__, None, None, None).result()
        assert counts() == {3}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == {4}
        with threadpool_limits(2, "blas"), threads.limit_blas(3):  # the user has control again
            assert counts() == {2}


def test_blas_is_serial_on_matrices_that_would_overrun_its_buffer(counts):
    sg.set_threads(3)
    with threads.safe_blas(2000):
        assert counts() == {3}
    with threads.safe_blas(11_000):
        assert counts() == {1}


def limits_in_tasks(monkeypatch, read):
    """Factorise a cube on three threads, and return what `read` gave in each task."""
    factor, seen = tasks.factor, []

    def spy(*args):
        seen.append(read())
        with threads.serial_blas():  # OpenBLAS 0.3.27 crashes on more threads than cores
            return factor(*args)

    monkeypatch.setattr(tasks, "factor", spy)
    monkeypatch.setattr("sparseggm.linalg.engine.sweeps.THREADED_WORK", 0)
    sg.set_threads(3)
    sg.linalg.cholesky(sg.grid((24, 24, 24), diagonal=1.0).J)
    return seen


def test_the_top_of_the_tree_has_as_many_blas_threads_as_the_cap(counts, monkeypatch):
    seen = limits_in_tasks(monkeypatch, counts)
    assert (seen[0], seen[-1], counts()) == ({1}, {3}, {4})


def test_a_limit_per_thread_is_set_in_the_thread_that_works(monkeypatch):
    class LikeMKL(threading.local):
        num_threads = 8

        def set_num_threads(self, count):
            self.num_threads = count

    library = LikeMKL()
    monkeypatch.setattr(threads, "_blas_libraries", lambda: ([library], []))
    seen = limits_in_tasks(monkeypatch, lambda: library.num_threads)
    assert (set(seen), seen[0], seen[-1], library.num_threads) == ({1, 3}, 1, 3, 8)


def test_leaving_a_group_stops_its_calls():
    started, late = threading.Event(), SimpleNamespace(ran=False)

    def spin():
        started.set()
        for _ in range(10_000):
            threads.checkpoint()
            time.sleep(0.001)

    sg.set_threads(1)
    with threads.TaskGroup() as group:
        running = group.submit(spin)
        group.submit(setattr, late, "ran", True)
        started.wait()
    assert isinstance(running.exception(timeout=0), CancelledError)
    threads.submit(threads.checkpoint).result()  # the thread is free for other work
    assert not late.ran


@pytest.mark.parametrize("count", [1, 3])
def test_draining_runs_the_jobs_that_jobs_make_and_raises_their_errors(count):
    def divide(job):
        seen.append(job)
        if job == failing:
            raise ZeroDivisionError
        return [2 * job, 2 * job + 1] if job < 64 else []

    sg.set_threads(count)
    seen, failing = [], 0
    threads.drain(divide, [1], float)
    assert sorted(seen) == list(range(1, 128))
    failing = 37
    with pytest.raises(ZeroDivisionError):
        threads.drain(divide, [1], float)


def test_draining_leaves_idle_threads_to_other_callers():
    started, served = threading.Event(), threading.Event()

    def other_caller():
        started.wait()
        threads.each(lambda _: served.set(), [1, 2])

    def job(_):
        started.set()
        assert served.wait(30)
        return []

    sg.set_threads(3)
    threading.Thread(target=other_caller).start()
    threads.drain(job, [1], float)


def test_a_factor_goes_with_its_model_and_waits_for_no_collection():
    sg.set_threads(3)
    with memory.collection_paused():
        factor = sg.linalg.cholesky(sg.grid((300, 300), diagonal=0.1).J)
        panels = [weakref.ref(each.L) for each in factor._solver.L.panels]
        factor.inverse_diagonal()
        del factor
        threads.each(threading.Barrier(3).wait, [30] * 3)  # each thread drops its last call
        assert len(panels) > 1 and all(panel() is None for panel in panels)


def test_answers_do_not_depend_on_the_number_of_threads():
    def answers(count):
        sg.set_threads(count)
        model = sg.grid((250, 250), diagonal=0.1)
        return np.vstack([model.variance(), model.sample(20, rng=0)])

    np.testing.assert_allclose(answers(1), answers(5), atol=1e-12)


def test_a_bad_cap_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        sg.set_threads(0)

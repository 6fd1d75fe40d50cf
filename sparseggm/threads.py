"""The one thread pool, the way to stop work on it, and the one guard on BLAS's threads."""

import bisect
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sparseggm import forks
from sparseggm.memory import cgroups

if TYPE_CHECKING:
    import numpy as np
    from threadpoolctl import LibController

T = TypeVar("T")

# Handing a range to a thread costs about as much as streaming this many array entries.
SMALLEST_SHARE = 100_000

# Threaded OpenBLAS packs a thread's whole share of a matrix into a buffer of fixed size (NumPy's
# issue 19685). With AVX-512 kernels, LU overruns it at 12,000 columns and AAᵀ at 15,500 rows.
LARGEST_THREADED = 8192
SMALLEST_GUARDED = 256  # below this order, the guard would cost a visible share of the call

_cap: int | None = None
_this_thread = threading.local()


def set_threads(count: "int | np.integer | None") -> None:
    """Use at most `count` threads from now on.

    Parameters
    ----------
    count : int or None
        The cap. None restores the default, which is `SPARSEGGM_NUM_THREADS`, else
        `OMP_NUM_THREADS`, else every core that the process may use.

    Raises
    ------
    ValueError
        If `count` is not an integer of at least 1.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.set_threads(1)
    >>> sg.set_threads(None)
    """
    global _cap
    if count is not None and not (isinstance(count, Integral) and count >= 1):
        raise ValueError(f"The number of threads must be an integer of at least 1, not {count!r}.")
    _cap = None if count is None else int(count)


def count() -> int:
    """Return how many threads the caller may use. Work on the pool never forks again."""
    if getattr(_this_thread, "in_pool", False):
        return 1
    return _cap or _default_count()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _default_count() -> int:
    limits = [_cores()]
    for group in cgroups("cpu"):
        match group.words("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                limits.append(-(-int(quota) // int(period)))
    asked = os.environ.get("SPARSEGGM_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit():
        limits.append(int(asked))
    return max(min(limits), 1)


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "sparseggm", setattr, (_this_thread, "in_pool", True))


def submit(function: Callable[..., T], *args: object) -> "Future[T]":
    """Queue a call on the pool, which runs to its end whatever becomes of the caller."""
    return _pool(count()).submit(function, *args)


class TaskGroup:
    """Calls on the pool that end with the `with` block.

    If Ctrl-C or an error leaves it early, those that have started stop at their next `checkpoint`.
    """

    def __init__(self) -> None:
        self._futures: list[Future[Any]] = []
        self._pool, self.is_closed = _pool(count()), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.is_closed = True
        if running := [job for job in self._futures if not job.cancel() and not job.done()]:
            wait(running)
        self._futures.clear()  # their tracebacks refer to this group, and may hold large arrays

    def submit(self, function: Callable[..., T], *args: object) -> "Future[T]":
        """Queue a call on the pool. The group's own calls may do so too."""
        self._futures.append(future := self._pool.submit(self._run, function, *args))
        return future

    def join(self) -> None:
        """Wait for every call, with those that they add, and raise the first one's error."""
        for future in self._futures:
            future.result()

    def _run(self, function: Callable[..., T], *args: object) -> T:
        _this_thread.group = self
        try:
            return function(*args)
        finally:
            _this_thread.group = None


def checkpoint() -> None:
    """Raise if this thread's work is no longer wanted. Long kernels call it now and then.

    On the main thread, running any Python code lets a pending KeyboardInterrupt be raised.
    """
    if (group := getattr(_this_thread, "group", None)) and group.is_closed:
        raise CancelledError


def each(function: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
    """Like `map`, on the pool."""
    calls = list(zip(*arguments, strict=False))
    if count() == 1 or len(calls) <= 1:
        return [function(*args) for args in calls]
    with TaskGroup() as group:
        jobs = [group.submit(function, *args) for args in calls]
        return [job.result() for job in jobs]


def drain(function: Callable[[T], list[T]], jobs: list[T], priority: Callable[[T], float]) -> None:
    """Call a function on each job, on the pool, and on the jobs that it returns.

    The pool's queue holds a turn for each job, and a turn takes the job of highest priority by
    then. So no thread waits for the caller, or for a job that is not ready.
    """
    waiting, lock = sorted(jobs, key=priority), threading.Lock()

    def take_next() -> int:
        checkpoint()
        with lock:
            job = waiting.pop()
        more = function(job)
        with lock:
            for new in more:
                bisect.insort(waiting, new, key=priority)
        return len(more)

    if count() == 1:
        while waiting:
            take_next()
        return
    with TaskGroup() as group:
        for _ in jobs:
            group.submit(_take_turn, group, take_next)
        group.join()


def _take_turn(group: TaskGroup, take_next: Callable[[], int]) -> None:
    """As a closure it would refer to itself, and keep a factor until the next collection."""
    for _ in range(take_next()):
        group.submit(_take_turn, group, take_next)


def over_ranges(
    kernel: Callable[..., T], n: int, *args: object, work: int | None = None
) -> list[T]:
    """Call `kernel(*args, start, stop)` on shares of `range(n)`, which touch `work` entries."""
    work = n if work is None else work
    if work < 2 * SMALLEST_SHARE:
        return [kernel(*args, 0, n)]
    shares = min(count(), work // SMALLEST_SHARE)
    bounds = [n * share // shares for share in range(shares + 1)]
    return each(lambda start, stop: kernel(*args, start, stop), bounds[:-1], bounds[1:])


def safe_blas(order: int) -> AbstractContextManager[None]:
    """Guard dense AAᵀ, Cholesky, LU or inversion, where the result has `order` rows or columns.

    Inside, BLAS keeps to the thread cap, or to one thread where more could crash it.
    """
    if order < SMALLEST_GUARDED:
        return nullcontext()
    return limit_blas(count() if order <= LARGEST_THREADED else 1)


def serial_blas() -> AbstractContextManager[None]:
    """Hold BLAS to one thread."""
    return limit_blas(1)


@contextmanager
def limit_blas(limit: int) -> Iterator[None]:
    """Hold this thread's BLAS calls to at most `limit` threads. A lower setting stands."""
    per_thread, process_wide = _blas_libraries()
    holder, originals = object(), [(library, library.num_threads) for library in per_thread]
    before, _this_thread.blas_limit = getattr(_this_thread, "blas_limit", None), limit
    try:
        for library, original in originals:
            library.set_num_threads(min(limit, original))
        _shared_limit.hold(holder, limit, process_wide)
        yield
    finally:
        _this_thread.blas_limit = before
        _shared_limit.release(holder)
        for library, original in originals:
            library.set_num_threads(original)


def has_threaded_blas() -> bool:
    """Return whether BLAS is left the threads that it has, or is held to one by `limit_blas`."""
    return getattr(_this_thread, "blas_limit", None) != 1


@cache
def _blas_libraries() -> tuple[list["LibController"], list["LibController"]]:
    """Return the libraries whose limit binds only the thread that sets it, and the others."""
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api="mkl", threading_layer="openmp").lib_controllers
    return per_thread, [library for library in blas.lib_controllers if library not in per_thread]


class _SharedLimit:
    """The limit of process-wide libraries: the lowest that any holder asks for."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._holders: dict[object, tuple[int, int]] = {}  # each one's thread and limit
        self._originals: dict[LibController, int] = {}

    def hold(self, holder: object, limit: int, libraries: list["LibController"]) -> None:
        with self.lock:
            if not self._holders:
                self._originals = {library: library.num_threads for library in libraries}
            before = self._lowest()
            self._holders[holder] = threading.get_ident(), limit
            self._apply(before)

    def release(self, holder: object) -> None:
        with self.lock:
            before = self._lowest()
            self._holders.pop(holder, None)
            self._apply(before)

    def is_threaded_elsewhere(self) -> bool:
        """Return whether another thread may be in threaded BLAS, when OpenBLAS hangs a fork."""
        me = threading.get_ident()
        limits = [limit for thread, limit in self._holders.values() if thread != me]
        return max(limits, default=1) > 1 and max(self._originals.values(), default=1) > 1

    def forget_other_threads(self) -> None:
        for holder, (thread, _) in self._holders.copy().items():
            if thread != threading.get_ident():
                self.release(holder)

    def _lowest(self) -> int:
        return min((limit for _, limit in self._holders.values()), default=sys.maxsize)

    def _apply(self, before: int) -> None:
        if (lowest := self._lowest()) == before:
            return
        for library, original in self._originals.items():
            if (wanted := min(original, lowest)) != library.num_threads:
                # From threadpoolctl 3.8, OpenBLAS obeys only the thread in control. Holders take
                # control in turn, and leave it free for the user.
                free = getattr(library, "clear_controlling_thread", lambda force: None)
                free(force=True)
                library.set_num_threads(wanted)
                free(force=False)


_shared_limit = _SharedLimit()

forks.hold(_shared_limit.lock)
forks.wait_while(_shared_limit.is_threaded_elsewhere)
forks.in_child(_shared_limit.forget_other_threads)
forks.in_child(_pool.cache_clear)

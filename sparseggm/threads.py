"""The one thread pool, and the one guard on BLAS's threads."""

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from sparseggm.memory import cgroup_settings

T = TypeVar("T")

# Handing a range to a thread costs about as much as streaming this many array entries.
SMALLEST_SHARE = 100_000

_cap: int | None = None
_this_thread = threading.local()
_blas_lock = threading.Lock()
_blas_holders = 0
_blas_limit: Any = None


def set_threads(count: int | None) -> None:
    """Use at most `count` threads from now on; None restores the default.

    The default is `SPARSEGGM_NUM_THREADS`, else `OMP_NUM_THREADS`, else every available core.
    """
    global _cap
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"The number of threads must be at least 1, not {count}.")
    _cap = count


def count() -> int:
    """Return how many threads the caller may use. Work on the pool never forks again."""
    if getattr(_this_thread, "in_pool", False):
        return 1
    return _cap or _default_count()


def is_capped() -> bool:
    """Return whether BLAS, left to itself, might use more threads than the caller may."""
    return count() < _cores()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _default_count() -> int:
    limits = [_cores()]
    for quota, period in cgroup_settings("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
        if quota.isdigit():
            limits.append(-(-int(quota) // int(period)))
    asked = os.environ.get("SPARSEGGM_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit():
        limits.append(int(asked))
    return max(min(limits), 1)


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "sparseggm", setattr, (_this_thread, "in_pool", True))


def submit(function: Callable[..., T], *args: Any) -> "Future[T]":
    """Queue a call on the pool."""
    return _pool(count()).submit(function, *args)


def each(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Like `map`, on the pool."""
    if count() == 1:
        return list(map(function, *arguments))
    return list(_pool(count()).map(function, *arguments))


def over_ranges(kernel: Callable[..., T], n: int, *args: Any, work: int | None = None) -> list[T]:
    """Call `kernel(*args, start, stop)` on shares of `range(n)`, which touch `work` entries."""
    work = n if work is None else work
    if work < 2 * SMALLEST_SHARE:
        return [kernel(*args, 0, n)]
    shares = min(count(), work // SMALLEST_SHARE)
    bounds = [n * share // shares for share in range(shares + 1)]
    return each(lambda start, stop: kernel(*args, start, stop), bounds[:-1], bounds[1:])


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last holder out lifts it."""
    global _blas_holders, _blas_limit
    with _blas_lock:
        if _blas_holders == 0:
            _blas_limit = _blas().limit(limits=1)
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                _blas_limit.restore_original_limits()


def _reset_after_fork() -> None:
    global _blas_lock, _blas_holders
    _pool.cache_clear()
    if _blas_holders:
        _blas_limit.restore_original_limits()
    _blas_lock, _blas_holders = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)

"""Make `os.fork` wait until no other thread is in a state that would hang the child.

A child inherits every lock as it was, but none of the threads that would release them.
"""

# These take their own locks before a fork. Hooks run newest first, so ours waits without those.
import concurrent.futures.thread  # noqa: F401
import importlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

# What a query may import on first use. A program's own imports need not ever end.
_LAZY_IMPORTS = {"sparseggm", "scipy", "numba", "networkx", "threadpoolctl", "psutil"}

_locks: list[AbstractContextManager[object]] = []
_hazards: list[Callable[[], bool]] = []
_forking = threading.local()


def hold(lock: AbstractContextManager[object]) -> None:
    """Have every fork take this lock first, and release it in both processes."""
    _locks.append(lock)


def wait_while(hazard: Callable[[], bool]) -> None:
    """Put off every fork while `hazard()` is true. It is called with the locks held."""
    _hazards.append(hazard)


def in_child(reset: Callable[[], None]) -> None:
    """Call `reset` in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def _is_importing() -> bool:
    """Return whether another thread holds a module's lock, which Python does not renew."""
    locks = importlib._bootstrap._module_locks.copy()  # type: ignore[attr-defined]
    owners = {
        getattr(lock(), "owner", None)
        for name, lock in locks.items()
        if name.partition(".")[0] in _LAZY_IMPORTS
    }
    return bool(owners - {None, threading.get_ident()})


def _acquire() -> None:
    _forking.held = ExitStack()
    while True:
        for lock in _locks:
            _forking.held.enter_context(lock)
        if not any(hazard() for hazard in _hazards):
            return
        _release()  # the other thread may need one to finish
        time.sleep(0.001)


def _release() -> None:
    _forking.held.close()


wait_while(_is_importing)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)

"""Results that are computed on first use."""

from _thread import RLock  # threading.RLock is a slower way to the same
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sparseggm import forks

T = TypeVar("T")

_locks = "_locks"  # the attribute that holds an instance's locks


class cached_property(Generic[T]):
    """`functools.cached_property` without its lock in Python 3.11, which can hang a forked child.

    Threads that ask together may each compute, and all get the first result.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._name, self._compute(instance))


class once(cached_property[T]):
    """A cached property for which threads that ask together share one computation."""

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        state, name = instance.__dict__, self._name
        # A lock per result, so that a cheap one never waits for a factorisation.
        with state.setdefault(_locks, {}).setdefault(name, RLock()):
            if name not in state:
                state[name] = self._compute(instance)
        return state[name]


class Lazy:
    """The base of classes that use `once`, whose results it leaves out of pickles."""

    def __getstate__(self) -> dict[str, object]:
        state = self.__dict__.copy()
        for locks in [name for name in state if name.startswith("_locks")]:
            for derived in state.pop(locks).copy():
                state.pop(derived, None)
        return state


def preset(instance: Lazy, name: str, result: object) -> None:
    """Give a property made by `once` its result, from elsewhere."""
    instance.__dict__.setdefault(_locks, {}).setdefault(name, RLock())
    instance.__dict__[name] = result


def _renew_locks() -> None:
    """Give a forked child its own, so that it never waits for a thread that stayed behind."""
    global _locks
    _locks += "'"


forks.in_child(_renew_locks)

"""Results that are computed on first use."""

import os
from collections.abc import Callable
from threading import RLock
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """`functools.cached_property` without its lock in Python 3.11, which can hang a forked child.

    Threads that ask together may each compute, and all get the first result.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._name, self._compute(instance))


class once(cached_property[T]):
    """A cached property for which threads that ask together share one computation."""

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        state = instance.__dict__
        # A lock per result, so that a cheap one never waits for a factorisation, and per process,
        # so that a forked child never waits for a thread that stayed in its parent.
        locks = state.setdefault("_locks", {}).setdefault(self._name, {})
        with locks.setdefault(os.getpid(), RLock()):
            if self._name not in state:
                state[self._name] = self._compute(instance)
        return state[self._name]

    def preset(self, instance: Any, result: T) -> None:
        """Give a new instance its result."""
        instance.__dict__.setdefault("_locks", {})[self._name] = {}
        instance.__dict__[self._name] = result


class Lazy:
    """The base of classes that use `once`, whose results it leaves out of pickles."""

    def __getstate__(self) -> dict[str, Any]:
        derived = {"_locks", *self.__dict__.get("_locks", {}).copy()}
        return {name: value for name, value in self.__dict__.copy().items() if name not in derived}

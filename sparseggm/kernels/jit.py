"""The decorators that every kernel uses, with a disk cache that cannot go stale."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

CHECKS_BOUNDS = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]

OPTIONS: dict[str, Any] = {
    # No reference counts: callers own every array, so none is freed early. Checked code needs them
    # to pass views around.
    "_nrt": CHECKS_BOUNDS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc"},  # lets sums vectorise; NaN and infinity keep their meaning
}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function for Python to call, on first use. It releases the GIL."""
    dispatcher = numba.njit(nogil=True, **OPTIONS | options)(function)
    with suppress(RuntimeError):  # no folder is writable: run uncached
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    # Unlike a dispatcher, this does not compile again for each literal argument.
    return cast(Function, numba.extending.register_jitable(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a subroutine into each caller, where constant arguments simplify it."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **OPTIONS)(function))


class _Cache(FunctionCache):
    """Numba stamps a kernel with its own file alone; this adds the files that it calls into."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), CHECKS_BOUNDS)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's tables, which unchecked code does not need.
        if CHECKS_BOUNDS:
            context.refresh()
        with suppress(OSError):
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs a later compilation, not this answer
            super().save_overload(signature, compiled)


@cache
def _stamp(source: Path) -> str:
    text = source.read_bytes()
    imported = re.findall(rb"^from sparseggm\.kernels\.(\w+) import", text, re.MULTILINE)
    stamps = "".join(_stamp(Path(__file__).with_name(f"{m.decode()}.py")) for m in imported)
    return hashlib.sha256(text + stamps.encode()).hexdigest()


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("sparseggm: compiling kernels on first use; later runs start fast.", file=sys.stderr)

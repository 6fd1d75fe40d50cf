"""The decorators that every kernel uses, with a disk cache that cannot go stale.

A package of kernels that are vectorised by hand sets COMPACT. LLVM then leaves their short loops
as they are, which runs faster and compiles in a third of the time. It never reorders their
arithmetic either, so a subroutine gives the same bits to every caller.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler, compiler_machinery, lowering, registry, typed_passes
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

CHECKS_BOUNDS = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]

intrinsic: Any = numba.extending.intrinsic  # its stubs count the typing context as an argument

_OPTIONS: dict[str, Any] = {
    # No reference counts: callers own every array, so none is freed early. Checked code needs them
    # to pass views around.
    "_nrt": CHECKS_BOUNDS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc"},  # lets sums vectorise; NaN and infinity keep their meaning
}


def kernel(function: Function) -> Function:
    """Compile a function for Python to call, on first use. It releases the GIL."""
    dispatcher = numba.njit(nogil=True, **_options(function))(function)
    with suppress(RuntimeError):  # no folder is writable: run uncached
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def subroutine(function: Function, *, inline: bool = False) -> Function:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = _options(function) | {"nopython": True, "no_cpython_wrapper": True}
    pipeline = options.pop("pipeline_class", compiler.Compiler)
    return cast(Function, _Subroutine(function, {}, options | {"forceinline": inline}, pipeline))


def inlined(function: Function) -> Function:
    """Compile a subroutine into each caller, where constant arguments simplify it."""
    return subroutine(function, inline=True)


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    package = sys.modules[function.__module__.rpartition(".")[0]]
    if getattr(package, "COMPACT", False):
        return _OPTIONS | {"fastmath": False, "pipeline_class": _CompactCompiler}
    return _OPTIONS


class _Subroutine(registry.CPUDispatcher):
    """Compiles once, whichever caller comes first and whichever arguments are literals."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), keywords)

    def __call__(self, *args: Any) -> Any:
        """Run as plain Python, which spares a one-line formula from being written twice."""
        return self.py_func(*args)


class _CompactLower(lowering.Lower):
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        attributes = self.function.attributes
        attributes.add("optsize")
        if "alwaysinline" not in attributes:
            attributes.add("noinline")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(typed_passes.NativeLowering):
    _name = "compact_lowering"
    lowering_class = _CompactLower


class _CompactCompiler(compiler.CompilerBase):
    """Numba has no option that sets LLVM's function attributes, so this swaps one of its passes."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CompactLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class _Cache(FunctionCache):
    """Numba stamps a kernel with its own file alone, so a changed callee would leave stale code.

    Here the stamp covers every kernel's source. It is part of the files' names, because a process
    could otherwise read another's new index while the old code is still in place.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._name = f"{function.__module__}.{function.__name__}"
        flavour = f"{sys.implementation.cache_tag}-{numba.__version__}-{CHECKS_BOUNDS:d}"
        base = f"{self._name}-{_stamp()}-{flavour}"
        self._cache_file = IndexDataCacheFile(self.cache_path, base, _stamp())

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
            for file in Path(self.cache_path).glob(f"{self._name}-*.nb[ci]"):
                if _stamp() not in file.name:
                    file.unlink()


@cache
def _stamp() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("sparseggm: compiling kernels on first use; later runs start fast.", file=sys.stderr)

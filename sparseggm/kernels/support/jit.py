"""The decorators that every kernel uses, with a disk cache that cannot go stale.

A package of kernels that are vectorised by hand sets COMPACT. LLVM then leaves their short loops
as they are, which runs faster and compiles in a third of the time. It never reorders their
arithmetic either, so a subroutine gives the same bits to every caller.
"""

import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core import compiler, compiler_machinery, lowering, registry, serialize, typed_passes
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock

from sparseggm import forks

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

forks.hold(global_compiler_lock)  # held while a kernel compiles or loads


def kernel(function: Function) -> Function:
    """Compile a function for Python to call, on first use. It releases the GIL."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return cast(Function, _refuse_to_interpret)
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


def _refuse_to_interpret(*_: object) -> NoReturn:
    raise RuntimeError(
        "sparseggm cannot run with NUMBA_DISABLE_JIT set: its kernels use pointers and vector "
        "instructions that exist only in compiled code. Unset that variable."
    )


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

    Here the stamp covers every kernel's source, and the tolerances. It is in the files' names,
    with all else that the code depends on, so that processes that share a folder never claim one
    file for different code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._name = f"{function.__module__}.{function.__name__}"
        base = f"{self._name}-{_stamp()}-{_platform()}"
        self._cache_file = _CheckedFiles(self.cache_path, base, _stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's tables, which unchecked code does not need.
        if CHECKS_BOUNDS:
            context.refresh()
        with suppress(Exception):  # unpickling a damaged file can raise anything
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


class _CheckedFiles(IndexDataCacheFile):
    """Stores machine code with its key and a checksum, since wrong bytes would crash."""

    def load(self, key: Hashable) -> object:
        match super().load(key):
            case (checksum, payload) if checksum == zlib.crc32(payload):
                stored_key, data = pickle.loads(payload)
                return data if stored_key == key else None
        return None

    def save(self, key: Hashable, data: object) -> None:
        payload = serialize.dumps((key, data))
        try:
            super().save(key, (zlib.crc32(payload), payload))
        except Exception:  # the index is damaged: start a new one
            self.flush()
            super().save(key, (zlib.crc32(payload), payload))


@cache
def _stamp() -> str:
    kernels = Path(__file__).parents[1]
    sources = [*sorted(kernels.rglob("*.py")), kernels.with_name("tolerances.py")]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def processor() -> tuple[str, str, str]:
    """Return the system, the processor, and the features that compiled code may use."""
    return cast(tuple[str, str, str], registry.cpu_target.target_context.codegen().magic_tuple())


@cache
def _platform() -> str:
    """Name the Python, the Numba, and the processor with the features that the code may use."""
    versions = f"{sys.implementation.cache_tag}-{numba.__version__}"
    return f"{versions}-{zlib.crc32(repr(processor()).encode()):08x}-{CHECKS_BOUNDS:d}"


@cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("sparseggm: compiling kernels on first use; later runs start fast.", file=sys.stderr)

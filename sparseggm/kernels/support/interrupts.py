"""Let Ctrl-C into a long kernel, and stop one whose caller has given up.

Either raises out of the kernel, which leaves its outputs half written: callers keep only results
that are complete.
"""

from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils

from sparseggm import threads
from sparseggm.kernels.support.jit import inlined, intrinsic

# Nanoseconds between checkpoints. Each takes the GIL, which a busy thread gives up within 5 ms.
INTERVAL = 100_000_000

# Cached code can link to a symbol, while an address would differ in the next process.
_SYMBOL = "sparseggm_checkpoint"
binding.add_symbol(_SYMBOL, id(threads.checkpoint))


@intrinsic
def checkpoint(_: Any) -> Any:
    """Call `threads.checkpoint`, and pass on what it raises."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        state = python.gil_ensure()
        function = context.get_c_value(builder, python.pyobj.pointee, _SYMBOL)
        result = python.call_function_objargs(function, [])
        python.decref(result)
        python.gil_release(state)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(), generate


@inlined
def pace(elapsed: int, step: int) -> int:
    """Add a step's rough nanoseconds to those since the last checkpoint, and take one if due.

    A loop starts with `elapsed = 0`, and sets `elapsed = pace(elapsed, step)` in each turn.
    """
    if elapsed + step < INTERVAL:
        return elapsed + step
    checkpoint()
    return 0

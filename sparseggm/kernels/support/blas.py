"""SciPy's BLAS, callable from cached kernels.

Arguments are Fortran's, in order: a flag is `ord("N")`, a matrix is a column-major `Pointer`.
"""

from typing import Any

import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from sparseggm.kernels.support.pointers import address_of

_SCALARS = {"c": types.uint8, "i": types.int32, "d": types.float64}


def bind(name: str, kinds: str, library: str = "blas") -> Any:
    """Bind a routine whose arguments are characters, ints, doubles and pointers: c, i, d, p."""
    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise ImportError(
            "sparseggm calls BLAS with 32-bit integers, but this SciPy was built with 64-bit ones "
            "(ILP64). Install a default build of SciPy, such as its wheel from PyPI."
        )
    # Cached code can link to a symbol, while an address would differ in the next process.
    symbol = f"sparseggm_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    @intrinsic
    def routine(_: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            references = []
            values = cgutils.unpack_tuple(builder, args[0])
            for kind, source, value in zip(kinds, signature.args[0], values, strict=True):
                if kind == "p":
                    reference = address_of(context, builder, source, value)
                else:
                    scalar = context.cast(builder, value, source, _SCALARS[kind])
                    reference = cgutils.alloca_once_value(builder, scalar)
                references.append(builder.bitcast(reference, cgutils.voidptr_t))
            prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(kinds))
            function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
            builder.call(function, references)
            return context.get_dummy_value()

        return types.void(types.StarArgTuple.from_types(given)), generate

    return routine


PLAIN, TRANSPOSED, LOWER = ord("N"), ord("T"), ord("L")

dgemm = bind("dgemm", "cciiidpipidpi")
dsyrk = bind("dsyrk", "cciidpidpi")

"""Decorators for code that is vectorised by hand, and whose loops are short.

LLVM would unroll and vectorise each loop again, which slows it and multiplies the time to compile.
Arithmetic is never reordered either, so a subroutine gives the same bits to every caller.
"""

from typing import Any, cast

import numba
from numba.core import compiler, compiler_machinery, lowering, registry, typed_passes

from sparseggm.kernels.support import jit
from sparseggm.kernels.support.jit import OPTIONS, Function

intrinsic: Any = numba.extending.intrinsic  # its stubs count the typing context as an argument


class _Lower(lowering.Lower):
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        attributes = self.function.attributes
        attributes.add("optsize")
        if "alwaysinline" not in attributes:
            attributes.add("noinline")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "compact_lowering"
    lowering_class = _Lower


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class _Subroutine(registry.CPUDispatcher):
    """Compiles once, whichever caller comes first and whichever arguments are literals."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), keywords)


def kernel(function: Function) -> Function:
    """Compile a function for Python to call."""
    return jit.kernel(function, fastmath=False, pipeline_class=_Compiler)


def subroutine(function: Function, *, inline: bool = False) -> Function:
    """Compile a function that only kernels call."""
    options = OPTIONS | {"fastmath": False, "forceinline": inline, "no_cpython_wrapper": True}
    return cast(Function, _Subroutine(function, {}, options | {"nopython": True}, _Compiler))


def inlined(function: Function) -> Function:
    """Compile a subroutine so brief that passing its arrays would cost more than its work."""
    return subroutine(function, inline=True)

"""Asking the processor for memory ahead of its use."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparseggm.kernels.support.arrays import Indices
from sparseggm.kernels.support.jit import inlined
from sparseggm.kernels.support.pointers import address_of

# The arguments of llvm.prefetch: for reading, into every cache level, as data.
HINTS = (0, 3, 1)
AHEAD = 12  # rows: reading so many takes as long as a load from memory


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading array[index]. It is only a hint, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        entry = builder.gep(address_of(context, builder, array, args[0]), [args[1]])
        operands = [builder.bitcast(entry, cgutils.voidptr_t), *map(cgutils.int32_t, HINTS)]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands
        )

    return types.void(array, types.int64), generate


prefetch: Any = _prefetch


@inlined
def prefetch_row(indptr: Indices, indices: Indices, nodes: Indices, k: int, stop: int) -> None:
    """Start loading the rows of a graph that follow that of nodes[k], for k up to `stop`."""
    if k + 2 * AHEAD < stop:
        prefetch(indptr, nodes[np.uint64(k + 2 * AHEAD)])
        node = np.uint32(nodes[np.uint64(k + AHEAD)])
        prefetch(indices, indptr[node])
        prefetch(indices, indptr[node + 1] - 1)

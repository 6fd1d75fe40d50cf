"""Take a new array's page faults on one thread, while another is already filling it."""

from typing import Any

from llvmlite import ir
from numba import types

from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import intrinsic, kernel
from sparseggm.kernels.support.pointers import address_of, at

_PAGE = 4096 // 8


@intrinsic
def _rewrite(_: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Swapping zero for zero is a write, but can undo nobody else's.
        zero = ir.IntType(64)(0)
        word = builder.bitcast(address_of(context, builder, place, args[0]), zero.type.as_pointer())
        builder.cmpxchg(word, zero, zero, "monotonic")
        return context.get_dummy_value()

    return types.void(place), generate


@kernel
def map_pages(array: Values) -> None:
    """Write to each page of a flat array, changing nothing."""
    for i in range(0, len(array), _PAGE):
        _rewrite(at(array, i))

"""Addresses into flat arrays, for loops too short to pay for slices and negative-index tests.

Under NUMBA_BOUNDSCHECK a pointer is an array view instead, so the same code runs checked.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from sparseggm.kernels.support.jit import CHECKS_BOUNDS, subroutine

Pointer = Any  # a flat array, or the result of `at`


def address_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Return the LLVM pointer behind an array or a pointer."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return value


@intrinsic
def _advance(_: Any, base: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(address_of(context, builder, base, args[0]), [args[1]], inbounds=True)

    return types.CPointer(base.dtype)(base, types.int64), generate


@subroutine
def _view(base: Pointer, offset: int) -> Pointer:
    if offset < 0:
        raise IndexError("negative offset")
    return base[offset:]


at: Any = _view if CHECKS_BOUNDS else _advance


@subroutine
def check_extent(matrix: Pointer, rows: int, row_step: int, columns: int, column_step: int) -> None:
    """Under bounds checks, test the last entry of a matrix that unchecked code is about to use."""
    if CHECKS_BOUNDS and rows > 0 and columns > 0:
        matrix[(rows - 1) * row_step + (columns - 1) * column_step]

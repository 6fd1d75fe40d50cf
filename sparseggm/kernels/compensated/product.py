"""Sparse products as if in twice the working precision.

Algorithm Dot2 of Ogita, Rump and Oishi, "Accurate sum and dot product" (2005).
"""

from collections.abc import Callable

from llvmlite import ir
from numba import types

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import intrinsic, kernel
from sparseggm.kernels.support.pointers import at


@intrinsic
def _fma(_: object, a: types.Type, b: types.Type, c: types.Type) -> tuple[object, Callable]:
    """Return a·b + c, rounded once."""

    def generate(_: object, builder: ir.IRBuilder, __: object, args: list[ir.Value]) -> ir.Value:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), generate


@kernel
def multiply_rows(
    indptr: Indices, indices: Indices, data: Values, X: Values, width: int, out: Values,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Fill these rows of A·X, where X and `out` are flat, with `width` columns."""
    rows, columns, values, x = at(indptr, 0), at(indices, 0), at(data, 0), at(X, 0)
    for row in range(start, stop):
        for k in range(width):
            total = error = 0.0
            for entry in range(rows[row], rows[row + 1]):
                a, b = values[entry], x[columns[entry] * width + k]
                product, before = a * b, total
                total = before + product
                added = total - before
                error += _fma(a, b, -product) + ((before - (total - added)) + (product - added))
            out[row * width + k] = total + error

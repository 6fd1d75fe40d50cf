"""Four doubles in one register, as a value that kernels can hold."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import models, register_model

from sparseggm.kernels.support.jit import CHECKS_BOUNDS, intrinsic
from sparseggm.kernels.support.tiles import broadcast

LANES = 4
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


_lanes = _Lanes()


def _place(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    if kind.layout != "C":
        raise TypeError(f"Lanes lie side by side in memory, which {kind} does not promise.")
    array = context.make_array(kind)(context, builder, array)
    last = [row, builder.add(column, column.type(LANES - 1))]
    end = cgutils.get_item_pointer(context, builder, kind, array, last, False, CHECKS_BOUNDS)
    return builder.bitcast(builder.gep(end, [column.type(1 - LANES)]), VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return array[row, column : column + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_place(context, builder, array, *args), align=8)

    return _lanes(array, types.int64, types.int64), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Set array[row, column : column + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _place(context, builder, array, *args[:3]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, _lanes), generate


@intrinsic
def trailing(_: Any, array: Any, column: Any) -> Any:
    """Return array[:, column:] as if it were contiguous. The caller keeps within the rows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.data = builder.gep(view.data, [args[1]])
        return impl_ret_borrowed(context, builder, array, view._getvalue())

    return array(array, types.int64), generate


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """Return the scalar in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[0], LANES)

    return _lanes(types.float64), generate


@intrinsic
def spread_entry(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return array[row, column] in every lane, with no test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        place = cgutils.get_item_pointer(
            context, builder, array, view, args[1:], False, CHECKS_BOUNDS
        )
        return broadcast(builder, builder.load(place), LANES)

    return _lanes(array, types.int64, types.int64), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(VECTOR, [VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)

    return _lanes(_lanes, _lanes, _lanes), generate


@intrinsic
def times(_: Any, a: Any, b: Any) -> Any:
    """Return a·b."""
    return _lanes(_lanes, _lanes), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def transpose(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the columns of the matrix with these rows."""

    def generate(context: Any, builder: Any, signature: Any, rows: Any) -> Any:
        def pick(x: Any, y: Any, *lanes: int) -> Any:
            mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(lanes))
            return builder.shuffle_vector(x, y, mask)

        top, bottom = (
            [pick(*pair, 0, 4, 2, 6), pick(*pair, 1, 5, 3, 7)] for pair in (rows[:2], rows[2:])
        )
        halves = (0, 1, 4, 5), (2, 3, 6, 7)
        columns = [pick(top[odd], bottom[odd], *half) for half in halves for odd in (0, 1)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_lanes, LANES)(_lanes, _lanes, _lanes, _lanes), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], ir.IntType(32)(i)) for i in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_lanes), generate

"""Matrix products in vector registers, without the cost of a call to BLAS.

Goto and van de Geijn, "Anatomy of high-performance matrix multiplication" (2008), less the
packing, which operands that fit the cache do not need. Numba's loop vectoriser cannot hold a tile
in registers, so the innermost loop is written with LLVM's vector type.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparseggm.kernels.support.jit import processor, subroutine
from sparseggm.kernels.support.pointers import Pointer, address_of, at, check_extent

HAS_AVX512 = "+avx512f" in processor()[2].split(",")
# 12 sums, 3 pieces of A and one entry of B fill AVX2's 16 registers. AVX-512 has room for more.
LANES, VECTORS = (8, 4) if HAS_AVX512 else (4, 3)
TILE_ROWS, TILE_COLUMNS = VECTORS * LANES, 4

_INDEX = ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)
_FUSE = ("contract",)


class _Column:
    """Emits loads and stores of a tile's column, whose last vector may be partly masked off."""

    def __init__(self, builder: Any, vectors: int, rows: Any | None) -> None:
        self.builder = builder
        self.masks = [None] * vectors
        if rows is not None:
            last = list(range((vectors - 1) * LANES, vectors * LANES))
            lanes = ir.Constant(ir.VectorType(_INDEX, LANES), last)
            self.masks[-1] = builder.icmp_signed("<", lanes, broadcast(builder, rows))

    def load(self, start: Any) -> list[Any]:
        return [
            self.builder.load(place, align=8)
            if mask is None
            else self._masked("load", _VECTOR, place, ir.IntType(32)(8), mask, _ZEROS)
            for place, mask in self._places(start)
        ]

    def store(self, start: Any, values: list[Any]) -> None:
        for (place, mask), value in zip(self._places(start), values, strict=True):
            if mask is None:
                self.builder.store(value, place, align=8)
            else:
                self._masked("store", ir.VoidType(), value, place, ir.IntType(32)(8), mask)

    def _places(self, start: Any) -> list[tuple[Any, Any]]:
        first = self.builder.bitcast(start, _VECTOR.as_pointer())
        return [(self.builder.gep(first, [_INDEX(v)]), mask) for v, mask in enumerate(self.masks)]

    def _masked(self, verb: str, result: Any, *args: Any) -> Any:
        prototype = ir.FunctionType(result, [arg.type for arg in args])
        name = f"llvm.masked.{verb}.v{LANES}f64.p0"
        function = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(function, args)


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
    return builder.shuffle_vector(first, empty, lane_zero)


def _emit_tile(builder: Any, vectors: int, ragged: bool, args: list[Any]) -> None:
    m, n, k, alpha, A, lda, B, down, across, keep, C, ldc = args
    column = _Column(builder, vectors, m if ragged else None)

    def step(base: Any, count: Any, stride: Any) -> Any:
        return builder.gep(base, [builder.mul(count, stride)])

    # Columns past the edge repeat the last one, which stores the same values twice.
    last = builder.sub(n, _INDEX(1))
    columns = [_INDEX(j) for j in range(TILE_COLUMNS)]
    columns = [builder.select(builder.icmp_signed("<", j, n), j, last) for j in columns]
    sums = [[cgutils.alloca_once_value(builder, _ZEROS) for _ in range(vectors)] for _ in columns]
    with cgutils.for_range(builder, k) as loop:
        pieces = column.load(step(A, loop.index, lda))
        for j, totals in zip(columns, sums, strict=True):
            entry = broadcast(builder, builder.load(step(step(B, j, across), loop.index, down)))
            for piece, total in zip(pieces, totals, strict=True):
                term = builder.fmul(piece, entry, flags=_FUSE)
                builder.store(builder.fadd(builder.load(total), term, flags=_FUSE), total)

    scale = broadcast(builder, alpha)
    targets = [step(C, j, ldc) for j in columns]
    results = [[builder.fmul(builder.load(t), scale, flags=_FUSE) for t in row] for row in sums]
    with builder.if_else(keep) as (add, overwrite):
        with add:
            olds = [column.load(target) for target in targets]
            for target, old, new in zip(targets, olds, results, strict=True):
                pairs = zip(old, new, strict=True)
                column.store(target, [builder.fadd(x, y, flags=_FUSE) for x, y in pairs])
        with overwrite:
            for target, new in zip(targets, results, strict=True):
                column.store(target, new)


def _tile(vectors: int, ragged: bool) -> Any:
    """Make `multiply_tiles` for one tile; a ragged one has fewer rows than its vectors hold."""

    @intrinsic
    def tile(_: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True)
            values = [address_of(context, builder, kind, value) for kind, value in pairs]
            _emit_tile(builder, vectors, ragged, values)
            return context.get_dummy_value()

        return types.void(types.StarArgTuple.from_types(given)), generate

    return tile


_full = _tile(VECTORS, False)
_edge_1, _edge_2, _edge_3, _edge_4 = (_tile(vectors, True) for vectors in range(1, 5))


@subroutine
def multiply_tiles(
    m: int, n: int, k: int, alpha: float,
    A: Pointer, lda: int,
    B: Pointer, down: int, across: int,
    keep: bool, C: Pointer, ldc: int, lower: bool,
) -> None:  # fmt: skip
    """Set the m × n matrix C to alpha·A·B, plus C if `keep`.

    A and C are column-major; B[i, j] is at i·down + j·across. C may be A if n ≤ TILE_COLUMNS,
    or B if m ≤ TILE_ROWS. If `lower`, tiles start on C's diagonal. A tile's rows of A stay in the
    cache while B passes.
    """
    check_extent(A, m, 1, k, lda)
    check_extent(B, k, down, n, across)
    check_extent(C, m, 1, n, ldc)
    for i in range(0, m, TILE_ROWS):
        end = min(i + TILE_ROWS, m)
        for j in range(0, min(n, end) if lower else n, TILE_COLUMNS):
            top = max(i, j) if lower else i
            rows, b, c = end - top, at(B, j * across), at(C, j * ldc + top)
            tile = (rows, n - j, k, alpha, at(A, top), lda, b, down, across, keep)
            if rows == TILE_ROWS:
                _full(*tile, c, ldc)
            elif rows <= LANES:
                _edge_1(*tile, c, ldc)
            elif rows <= 2 * LANES:
                _edge_2(*tile, c, ldc)
            elif rows <= 3 * LANES:
                _edge_3(*tile, c, ldc)
            else:
                _edge_4(*tile, c, ldc)

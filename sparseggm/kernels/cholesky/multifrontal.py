"""Passes over one subtree of fronts (Duff and Reid 1983). An update is a contribution block.

Going up, a front is added into its parent as soon as it is done; going down, it reads from its
parent. Either way only a few blocks are alive at once, on two stacks that the levels take in turn.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.cholesky.dense import backward, eliminate, forward, invert
from sparseggm.kernels.support.arrays import Indices, Offsets, Table, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.kernels.support.pointers import Pointer, at

UPDATES, VECTORS, INVERSES = range(3)  # what a pass keeps for each live front
WHOLE_BLOCK = 64  # up to this size, zeroing a square is quicker than zeroing its triangle
ENTRY_TIME, PRODUCTS_PER_TIME = 4, 16  # nanoseconds to write a new entry; multiplications in one


class Space(NamedTuple):
    """Where the fronts' blocks live during a pass."""

    offsets: Offsets
    opened: NDArray[np.bool_]  # the block holds numbers already
    stack: Values
    roots: Values  # the roots' blocks, which go to or come from the subtree above
    ghost: Values  # the block of the one ghost in the range of fronts
    scratch: Values
    threaded: bool  # BLAS has several threads for this pass


class Inverse(NamedTuple):
    """A subtree's share of J⁻¹."""

    diagonal: Values
    entries: Values  # where J has entries
    panels: Values  # where L has


@kernel
def lay_out(fronts: Table, kind: int, sides: Indices, offsets: Offsets) -> tuple[int, int]:
    """Give each block an offset, and return the sizes of the stack and of the roots' blocks."""
    for s in range(len(fronts) - 1, -1, -1):
        sides[s] = 1 - sides[fronts[s]["parent"]] if fronts[s]["parent"] >= 0 else 0
        offsets[s] = -1
    low = high = peak = roots = 0
    for s in range(len(fronts)):
        for t in (s, np.int64(fronts[s]["parent"])):
            if t >= 0 and offsets[t] < 0:
                size = _stacked_size(fronts[t], kind)
                low, high = (low, high + size) if sides[t] else (low + size, high)
                offsets[t] = high if sides[t] else low - size
        peak = max(peak, low + high)
        size = _stacked_size(fronts[s], kind)
        low, high = (low, high - size) if sides[s] else (low - size, high)
    for s in range(len(fronts)):
        if fronts[s]["parent"] < 0 and kind != INVERSES:
            offsets[s] = roots
            roots += _block_size(fronts[s], kind)
        elif sides[s]:  # the second stack grows down from the top
            offsets[s] = peak - offsets[s]
    return peak, roots


@subroutine
def _outline(front: Any) -> tuple[Any, Any, Any]:
    """Return the size, pivots and parent, in the one integer type that callees compile for."""
    return np.int64(front["size"]), np.int64(front["pivots"]), np.int64(front["parent"])


@subroutine
def _time(m: int, p: int, k: int) -> int:
    """Return roughly the nanoseconds of a pass with k columns over a front."""
    return m * k * (ENTRY_TIME + p // PRODUCTS_PER_TIME) + m * p


@subroutine
def _block_size(front: Any, kind: int) -> int:
    rows = front["size"] - (0 if kind == INVERSES else front["pivots"])
    return rows if kind == VECTORS else rows * rows


@subroutine
def _stacked_size(front: Any, kind: int) -> int:
    elsewhere = front["is_ghost"] or (front["parent"] < 0 and kind != INVERSES)
    return 0 if elsewhere else _block_size(front, kind)


@subroutine
def _block(fronts: Table, s: int, space: Space, k: int) -> Pointer:
    if fronts[s]["is_ghost"]:
        return at(space.ghost, 0)
    return at(space.roots if fronts[s]["parent"] < 0 else space.stack, space.offsets[s] * k)


@subroutine
def _clear(values: Pointer, count: int) -> None:
    for i in range(count):
        values[i] = 0.0


@subroutine
def _clear_front(panel: Pointer, m: int, p: int, update: Pointer) -> None:
    q, elapsed = m - p, 0
    if m <= WHOLE_BLOCK:
        _clear(panel, m * p)
        _clear(update, q * q)
        return
    for j in range(m):
        elapsed = pace(elapsed, ENTRY_TIME * m)
        if j < p:
            _clear(at(panel, j * m), m)
        else:
            top = max(j - p - 3, 0)  # tiles reach three rows above the diagonal
            _clear(at(update, (j - p) * q + top), q - top)


@subroutine
def _extend_add(
    update: Pointer, q: int, places: Pointer, panel: Pointer, m: int, p: int, rest: Pointer
) -> None:
    """Add a child's update into its parent's panel and the rest of the parent's front."""
    elapsed = 0
    for j in range(q):
        elapsed = pace(elapsed, ENTRY_TIME * (q - j))
        shift = 0 if places[j] < p else p
        target = at(panel, places[j] * m) if places[j] < p else at(rest, (places[j] - p) * (m - p))
        column = at(update, j * q)
        for i in range(j, q):
            target[places[i] - shift] += column[i]


@kernel
def factor_fronts(
    fronts: Table, relative: Indices, target: NDArray[np.integer], values: Values, L: Values,
    diagonal: Values, space: Space, start: int, stop: int,
) -> int:  # fmt: skip
    """Fill in L and its diagonal. Return the first column without a positive pivot, or -1."""
    elapsed = 0
    for s in range(start, stop):
        front = fronts[s]
        m, p, up = _outline(front)
        elapsed = pace(elapsed, _time(m, p, m))
        panel, update = at(L, front["panel"]), _block(fronts, s, space, 1)
        if not space.opened[s]:
            _clear_front(panel, m, p, update)
        if p > 0:
            for entry in range(front["entry"], front["entry_end"]):
                L[target[entry]] += values[entry]
            failed = eliminate(panel, m, p, update, at(space.scratch, 0), space.threaded)
            if failed >= 0:
                return front["column"] + failed
            for j in range(p):
                diagonal[front["column"] + j] = panel[j * m + j]
        if up >= 0:
            size, pivots, _ = _outline(fronts[up])
            above, rest = at(L, fronts[up]["panel"]), _block(fronts, up, space, 1)
            if not space.opened[up]:
                _clear_front(above, size, pivots, rest)
                space.opened[up] = True
            _extend_add(update, m - p, at(relative, front["link"]), above, size, pivots, rest)
    return -1


@subroutine
def _parent_row(place: int, pivots: int, k: int, x: Pointer, rest: Pointer) -> Pointer:
    return at(x, place * k) if place < pivots else at(rest, (place - pivots) * k)


@kernel
def forward_fronts(
    fronts: Table, relative: Indices, L: Values, rows: Indices, x: Values, k: int,
    space: Space, start: int, stop: int,
) -> None:  # fmt: skip
    """Overwrite x with L⁻¹x. Front s owns x from row rows[s] on, and is skipped if that is -1."""
    elapsed = 0
    for s in range(start, stop):
        if rows[s] < 0:
            continue
        front = fronts[s]
        m, p, up = _outline(front)
        elapsed = pace(elapsed, _time(m, p, k))
        rest = _block(fronts, s, space, k)
        if not space.opened[s]:
            _clear(rest, (m - p) * k)
        if p > 0:
            forward(at(L, front["panel"]), m, p, k, at(x, rows[s] * k), rest, at(space.scratch, 0))
        if up >= 0:
            pivots, places = fronts[up]["pivots"], at(relative, front["link"])
            above, beyond = at(x, rows[up] * k), _block(fronts, up, space, k)
            if not space.opened[up]:
                _clear(beyond, (fronts[up]["size"] - pivots) * k)
                space.opened[up] = True
            for i in range(m - p):
                row, source = _parent_row(places[i], pivots, k, above, beyond), at(rest, i * k)
                for r in range(k):
                    row[r] += source[r]


@kernel
def backward_fronts(
    fronts: Table, relative: Indices, L: Values, rows: Indices, x: Values, k: int,
    space: Space, start: int, stop: int,
) -> None:  # fmt: skip
    """Overwrite x with L⁻ᵀx, on the same fronts as `forward_fronts`."""
    elapsed = 0
    for s in range(stop - 1, start - 1, -1):
        if rows[s] < 0:
            continue
        front = fronts[s]
        m, p, up = _outline(front)
        elapsed = pace(elapsed, _time(m, p, k))
        rest = _block(fronts, s, space, k)
        if up >= 0:
            pivots, places = fronts[up]["pivots"], at(relative, front["link"])
            above, beyond = at(x, rows[up] * k), _block(fronts, up, space, k)
            for i in range(m - p):
                row, target = _parent_row(places[i], pivots, k, above, beyond), at(rest, i * k)
                for r in range(k):
                    target[r] = row[r]
        if p > 0:
            backward(at(L, front["panel"]), m, p, k, at(x, rows[s] * k), rest, at(space.scratch, 0))


@subroutine
def _gather(source: Pointer, size: int, places: Pointer, q: int, block: Pointer, m: int) -> None:
    elapsed = 0
    for j in range(q):
        elapsed = pace(elapsed, ENTRY_TIME * q)
        column, target = at(source, places[j] * size), at(block, j * m)
        for i in range(q):
            target[i] = column[places[i]]


@kernel
def invert_fronts(
    fronts: Table, relative: Indices, target: NDArray[np.integer], L: Values, out: Inverse,
    space: Space, start: int, stop: int,
) -> None:  # fmt: skip
    """Fill in the pieces of J⁻¹ that are not empty."""
    diagonal, entries, panels = out
    elapsed = 0
    for s in range(stop - 1, start - 1, -1):
        front = fronts[s]
        m, p, up = _outline(front)
        elapsed = pace(elapsed, _time(m, p, m))
        S = at(space.ghost, 0) if front["is_ghost"] else at(space.stack, space.offsets[s])
        source = at(space.stack, space.offsets[up]) if up >= 0 else at(space.roots, 0)
        size = fronts[up]["size"] if up >= 0 else m - p  # a root's places are 0, 1, 2...
        _gather(source, size, at(relative, front["link"]), m - p, at(S, p * m + p), m)
        if p > 0:
            invert(at(L, front["panel"]), m, p, S, at(space.scratch, 0), space.threaded)
        for j in range(p if len(diagonal) else 0):
            diagonal[front["column"] + j] = S[j * m + j]
        for entry in range(front["entry"], front["entry_end"] if len(entries) else 0):
            entries[entry] = S[target[entry] - front["panel"]]
        if len(panels):
            panel = at(panels, front["panel"])
            for i in range(m * p):
                panel[i] = S[i]

"""Passes over one subtree of fronts (Duff and Reid 1983). An update is a contribution block.

Going up, a front is added into its parent as soon as it is done; going down, it reads from its
parent. Either way only a few blocks are alive at once, on two stacks that the levels take in turn.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparseggm.kernels.cholesky.dense import (
    add_forms,
    backward,
    eliminate,
    forward,
    forward_columns,
    invert,
)
from sparseggm.kernels.cholesky.routes import Homes, Stops
from sparseggm.kernels.support.arrays import Indices, Offsets, Record, Table, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.kernels.support.pointers import Pointer, at

UPDATES, VECTORS, INVERSES, STOPS = range(4)  # what a pass keeps for each live front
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
def lay_out(
    fronts: Table, kind: int, widths: Offsets, sides: Indices, offsets: Offsets
) -> tuple[int, int]:
    """Give each block an offset, and return the sizes of the stack and of the roots' blocks.

    Only STOPS have `widths`.
    """
    for s in range(len(fronts) - 1, -1, -1):
        sides[s] = 1 - sides[fronts[s]["parent"]] if fronts[s]["parent"] >= 0 else 0
        offsets[s] = -1
    low = high = peak = roots = 0
    for s in range(len(fronts)):
        for t in (s, np.int64(fronts[s]["parent"])):
            if t >= 0 and offsets[t] < 0:
                size = _stacked_size(fronts, t, kind, widths)
                low, high = (low, high + size) if sides[t] else (low + size, high)
                offsets[t] = high if sides[t] else low - size
        peak = max(peak, low + high)
        size = _stacked_size(fronts, s, kind, widths)
        low, high = (low, high - size) if sides[s] else (low - size, high)
    for s in range(len(fronts)):
        if fronts[s]["parent"] < 0 and kind != INVERSES:
            offsets[s] = roots
            roots += _block_size(fronts, s, kind, widths)
        elif sides[s]:  # the second stack grows down from the top
            offsets[s] = peak - offsets[s]
    return peak, roots


@subroutine
def _outline(front: Record) -> tuple[int, int, int]:
    """Return the size, pivots and parent, in the one integer type that callees compile for."""
    return front["size"] + 0, front["pivots"] + 0, front["parent"] + 0


@subroutine
def _time(m: int, p: int, k: int) -> int:
    """Return roughly the nanoseconds of a pass with k columns over a front."""
    return m * k * (ENTRY_TIME + p // PRODUCTS_PER_TIME) + m * p


@inlined
def _block_size(fronts: Table, s: int | np.int64, kind: int, widths: Offsets) -> int:
    if kind == STOPS:
        return fronts[s]["size"] * widths[s]
    rows = fronts[s]["size"] - (0 if kind == INVERSES else fronts[s]["pivots"])
    return rows if kind == VECTORS else rows * rows


@inlined
def _stacked_size(fronts: Table, s: int | np.int64, kind: int, widths: Offsets) -> int:
    elsewhere = fronts[s]["is_ghost"] or (fronts[s]["parent"] < 0 and kind != INVERSES)
    return 0 if elsewhere else _block_size(fronts, s, kind, widths)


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


@inlined
def _inverse_block(fronts: Table, relative: Indices, L: Values, s: int, space: Space) -> Pointer:
    """Find J⁻¹ on front s from its parent's block."""
    front = fronts[s]
    m, p, up = _outline(front)
    S = at(space.ghost, 0) if front["is_ghost"] else at(space.stack, space.offsets[s])
    source = at(space.stack, space.offsets[up]) if up >= 0 else at(space.roots, 0)
    size = fronts[up]["size"] if up >= 0 else m - p  # a root's places are 0, 1, 2...
    _gather(source, size, at(relative, front["link"]), m - p, at(S, p * m + p), m)
    if p > 0:
        invert(at(L, front["panel"]), m, p, S, at(space.scratch, 0), space.threaded)
    return S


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
        m, p, _ = _outline(front)
        elapsed = pace(elapsed, _time(m, p, m))
        S = _inverse_block(fronts, relative, L, s, space)
        for j in range(p if len(diagonal) else 0):
            diagonal[front["column"] + j] = S[j * m + j]
        for entry in range(front["entry"], front["entry_end"] if len(entries) else 0):
            entries[entry] = S[target[entry] - front["panel"]]
        if len(panels):
            panel = at(panels, front["panel"])
            for i in range(m * p):
                panel[i] = S[i]


@kernel
def carry_fronts(
    fronts: Table, relative: Indices, L: Values, stops: Stops, block_starts: Offsets,
    arrivals: Values, squares: Values, space: Space, start: int, stop: int,
) -> None:  # fmt: skip
    """Eliminate each front's pivots from the rows that stop there, and pass on what is left.

    Each stop gets its share of ‖L⁻¹a‖² in `squares`. `arrivals`, which is zero on entry, collects
    the columns that have come home. Lists of starts are the whole plan's, cut to the subtree.
    """
    starts, loads, elapsed = stops.starts, stops.load_starts, 0
    for s in range(start, stop):
        first, k = starts[s] - starts[0], starts[s + 1] - starts[s]
        if k == 0:
            continue
        front = fronts[s]
        m, p, up = _outline(front)
        elapsed = pace(elapsed, _time(m, p, k))
        X = _block(fronts, s, space, 1)
        if not space.opened[s]:
            _clear(X, m * k)
        for entry in range(loads[s] - loads[0], loads[s + 1] - loads[0]):
            load = stops.loads[entry]
            X[(load.stop - starts[s]) * m + load.place] += load.value
        forward_columns(at(L, front["panel"]), m, p, k, X, at(space.scratch, 0), space.threaded)
        for c in range(k):
            column, total = at(X, c * m), 0.0
            for j in range(p):
                total += column[j] * column[j]
            squares[first + c] = total
        if up >= 0:
            size, places = fronts[up]["size"], at(relative, front["link"])
            above = _block(fronts, up, space, 1)
            home = at(arrivals, block_starts[up] - block_starts[0])
            if not space.opened[up]:
                _clear(above, size * (starts[up + 1] - starts[up]))
                space.opened[up] = True
            for c in range(k):
                onward, rest = stops.onward[first + c], at(X, c * m + p)
                if onward < 0:
                    target = at(home, (-1 - onward) * size)
                else:
                    target = at(above, (onward - starts[up]) * size)
                for i in range(m - p):
                    target[places[i]] += rest[i]


@kernel
def form_fronts(
    fronts: Table, relative: Indices, L: Values, homes: Homes, arrivals: Values, work: Values,
    sums: Values, sizes: Values, space: Space, start: int, stop: int,
) -> None:  # fmt: skip
    """Find vᵀJ⁻¹v for what is left of each row at its home, and Σ |vᵢ|·√J⁻¹ᵢᵢ. Both start at 0."""
    starts, block_starts, indptr, terms = homes
    elapsed = 0
    for s in range(stop - 1, start - 1, -1):
        m, p, _ = _outline(fronts[s])
        elapsed = pace(elapsed, _time(m, p, m))
        S = _inverse_block(fronts, relative, L, s, space)
        first, middle = starts[2 * s] - starts[0], starts[2 * s + 1] - starts[0]
        V = at(arrivals, block_starts[s] - block_starts[0])
        for row in range(first, starts[2 * s + 2] - starts[0]):
            low, high = indptr[row] - indptr[0], indptr[row + 1] - indptr[0]
            elapsed = pace(elapsed, ENTRY_TIME * (high - low) ** 2)
            for a in range(low, high):
                i, weight = terms[a].place, terms[a].value
                if row < middle:
                    V[(row - first) * m + i] += weight
                    continue
                sizes[row] += abs(weight) * np.sqrt(S[i * m + i])
                for b in range(low, high):
                    sums[row] += weight * terms[b].value * S[i * m + terms[b].place]
        if first < middle:
            out = at(sums, first), at(sizes, first)
            add_forms(S, m, middle - first, V, *out, at(work, 0), space.threaded)

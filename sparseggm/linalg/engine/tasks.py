"""The work on one subtree. Threads and Dask's workers run these same functions.

A task takes the dense blocks that its neighbours in the tree sent it, and returns its result and
the blocks that it sends. Going up it reads a contribution block from each child and sends its own
(Duff and Reid 1983). Going down it reads a block of the solution or of J⁻¹, and sends one to each
child.
"""

import mmap
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from sparseggm import memory, threads
from sparseggm.kernels.cholesky import multifrontal as kernels
from sparseggm.kernels.cholesky.dense import SCRATCH, TILED_COLUMNS
from sparseggm.kernels.cholesky.multifrontal import (
    INVERSES,
    STOPS,
    UPDATES,
    VECTORS,
    Inverse,
    Space,
)
from sparseggm.kernels.cholesky.routes import Homes, Stops
from sparseggm.kernels.support.arrays import Offsets
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.engine.cholesky_factor import PivotError, columns_of
from sparseggm.structure.subtrees import Subtree

Blocks = list[Values]

HUGE_PAGE = 2**21
MAPPED_SIZE = 2**18  # entries: one huge page

_EMPTY: Values = np.empty(0)
_NO_WIDTHS: Offsets = np.empty(0, np.int64)


class Panels(NamedTuple):
    """A subtree's share of the factor."""

    subtree: Subtree
    L: Values
    logdet: float
    leftover: Values = _EMPTY  # what the roots leave on the nodes that are not eliminated


def factor(blocks: Blocks, subtree: Subtree, values: Values) -> tuple[Panels, Blocks]:
    """Eliminate the subtree's columns, given their entries of J."""
    L = np.empty(subtree.panel_size)
    diagonal = np.empty(subtree.columns.stop - subtree.columns.start)
    space = _space(subtree, UPDATES)
    for stretch in _stretches(subtree, subtree.ghosts, space, blocks):
        args = (subtree.fronts, subtree.relative, subtree.target, values, L, diagonal, *stretch)
        if (failed := kernels.factor_fronts(*args)) >= 0:
            raise PivotError(subtree.columns.start + failed)
    logdet = 2 * float(np.log(diagonal).sum())
    if subtree.parent < 0:
        return Panels(subtree, L, logdet, space.roots), []
    return Panels(subtree, L, logdet), [space.roots]


def forward(blocks: Blocks, panels: Panels, rows: Indices, x: Values) -> tuple[Values, Blocks]:
    """Overwrite the subtree's rows of x with those of L⁻¹x."""
    subtree, k = panels.subtree, columns_of(x)
    space = _space(subtree, VECTORS, k)
    for stretch in _stretches(subtree, _visited_ghosts(subtree, rows), space, blocks):
        kernels.forward_fronts(
            subtree.fronts, subtree.relative, panels.L, rows, x.ravel(), k, *stretch
        )
    return x, [] if subtree.parent < 0 else [space.roots]


def backward(blocks: Blocks, panels: Panels, rows: Indices, x: Values) -> tuple[Values, Blocks]:
    """Overwrite the subtree's rows of x with those of L⁻ᵀx. Nodes not eliminated count as zero."""
    subtree, k = panels.subtree, columns_of(x)
    space = _space(subtree, VECTORS, k)
    space = space._replace(roots=blocks[0] if blocks else np.zeros_like(space.roots))
    ghosts = _visited_ghosts(subtree, rows)
    sent = [_temporary(size * k) for size in subtree.fronts["size"][ghosts].tolist()]
    for stretch in reversed(_stretches(subtree, ghosts, space, sent)):
        kernels.backward_fronts(
            subtree.fronts, subtree.relative, panels.L, rows, x.ravel(), k, *stretch
        )
    return x, sent


def invert(blocks: Blocks, panels: Panels, wanted: str) -> tuple[Values, Blocks]:
    """Return J⁻¹ on the subtree's "diagonal", on its "entries" of J, or on its "panels"."""
    subtree = panels.subtree
    sizes = subtree.columns.stop - subtree.columns.start, len(subtree.target), subtree.panel_size
    result = np.empty(sizes[Inverse._fields.index(wanted)])
    out = Inverse(_EMPTY, _EMPTY, _EMPTY)._replace(**{wanted: result})
    args = subtree.fronts, subtree.relative, subtree.target, panels.L, out
    return result, _descend(subtree, blocks, partial(kernels.invert_fronts, *args))


def carry(
    blocks: Blocks, panels: Panels, stops: Stops, block_starts: Offsets
) -> tuple[tuple[Values, Values], Blocks]:
    """Return each stop's share of ‖L⁻¹a‖², and the columns that reach their homes here."""
    subtree, widths = panels.subtree, np.diff(stops.starts)
    squares, arrivals = np.empty(len(stops.rows)), np.zeros(block_starts[-1] - block_starts[0])
    space = _space(subtree, STOPS, widths=widths)
    for stretch in _stretches(subtree, subtree.ghosts, space, blocks):
        args = subtree.fronts, subtree.relative, panels.L, stops, block_starts, arrivals, squares
        kernels.carry_fronts(*args, *stretch)
    if subtree.parent < 0:
        return (squares, arrivals), []
    top = subtree.fronts[-1]
    return (squares, arrivals), [
        space.roots.reshape(widths[-1], top["size"])[:, top["pivots"] :].ravel()
    ]


def forms(blocks: Blocks, panels: Panels, homes: Homes, arrivals: Values) -> tuple[Values, Blocks]:
    """Return the two rows of `form_fronts`, for the rows whose home is here."""
    subtree, out = panels.subtree, np.zeros((2, len(homes.indptr) - 1))
    work = np.empty(int(subtree.fronts["size"].max()) * (TILED_COLUMNS + 1))
    args = subtree.fronts, subtree.relative, panels.L, homes, arrivals, work, out[0], out[1]
    return out, _descend(subtree, blocks, partial(kernels.form_fronts, *args))


def _descend(subtree: Subtree, blocks: Blocks, kernel: Callable[[Space, int, int], None]) -> Blocks:
    """Run a pass that finds J⁻¹ front by front, and return the children's blocks."""
    space = _space(subtree, INVERSES)._replace(roots=blocks[0] if blocks else _EMPTY)
    sent = [_temporary(size * size) for size in subtree.fronts["size"][subtree.ghosts].tolist()]
    for stretch in reversed(_stretches(subtree, subtree.ghosts, space, sent)):
        kernel(*stretch)
    return sent


def _space(subtree: Subtree, kind: int, k: int = 1, widths: Offsets = _NO_WIDTHS) -> Space:
    count = len(subtree.fronts)
    offsets = np.empty(count, np.int64)
    stack, roots = kernels.lay_out(subtree.fronts, kind, widths, np.empty(count, np.int32), offsets)
    opened = subtree.fronts["is_ghost"].copy()
    return Space(
        offsets,
        opened,
        _temporary(stack * k),
        _temporary(roots * k),
        _EMPTY,
        np.zeros(SCRATCH),
        threads.has_threaded_blas(),
    )


def _temporary(size: int) -> Values:
    """Return workspace that goes back to the system, where glibc would keep it between panels."""
    if size < MAPPED_SIZE or sys.platform != "linux":
        return np.empty(size)
    try:
        pages = mmap.mmap(-1, -(-8 * size // HUGE_PAGE) * HUGE_PAGE, mmap.MAP_PRIVATE)
    except OSError as error:
        wanted = memory.format_bytes(8 * size)
        raise MemoryError(f"The system refused {wanted} of memory for a front.") from error
    with suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, count=size)


def _visited_ghosts(subtree: Subtree, rows: Indices) -> list[int]:
    return [ghost for ghost in subtree.ghosts if rows[ghost] >= 0]


def _stretches(
    subtree: Subtree, ghosts: list[int], space: Space, blocks: Blocks
) -> list[tuple[Space, int, int]]:
    """Cut the fronts into ranges with one of these ghosts each, and give each its block."""
    bounds = [0, *ghosts[1:], len(subtree.fronts)]
    spaces = [space._replace(ghost=block) for block in blocks] or [space]
    return list(zip(spaces, bounds, bounds[1:], strict=False))

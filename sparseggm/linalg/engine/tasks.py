"""The work on one subtree. Threads and Dask's workers run these same functions.

A task takes the dense blocks that its neighbours in the tree sent it, and returns its result and
the blocks that it sends. Going up it reads a contribution block from each child and sends its own
(Duff and Reid 1983). Going down it reads a block of the solution or of J⁻¹, and sends one to each
child.
"""

import mmap
import sys
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sparseggm import memory, threads
from sparseggm.kernels.cholesky import multifrontal as kernels
from sparseggm.kernels.cholesky.dense import SCRATCH
from sparseggm.kernels.cholesky.multifrontal import INVERSES, UPDATES, VECTORS, Inverse, Space
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.engine.cholesky_factor import PivotError, columns_of
from sparseggm.structure.subtrees import Subtree

Blocks = list[Values]

HUGE_PAGE = 2**21
MAPPED_SIZE = 2**18  # entries: one huge page

_EMPTY: Values = np.empty(0)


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
    space = _space(subtree, INVERSES)._replace(roots=blocks[0] if blocks else _EMPTY)
    sent = [_temporary(size * size) for size in subtree.fronts["size"][subtree.ghosts].tolist()]
    for stretch in reversed(_stretches(subtree, subtree.ghosts, space, sent)):
        kernels.invert_fronts(
            subtree.fronts, subtree.relative, subtree.target, panels.L, out, *stretch
        )
    return result, sent


def _space(subtree: Subtree, kind: int, k: int = 1) -> Space:
    count = len(subtree.fronts)
    offsets = np.empty(count, np.int64)
    stack, roots = kernels.lay_out(subtree.fronts, kind, np.empty(count, np.int32), offsets)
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

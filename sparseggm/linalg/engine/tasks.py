"""The work on one part of the tree. Threads and Dask's workers run these same functions.

A task takes its letters, the blocks that its neighbours in the tree sent it, and returns its result
and its own letters. Going up it reads one per child and sends one; going down, the reverse.
"""

import mmap
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sparseggm.kernels.cholesky import multifrontal as kernels
from sparseggm.kernels.cholesky.dense import SCRATCH
from sparseggm.kernels.cholesky.multifrontal import INVERSES, UPDATES, VECTORS, Inverse, Space
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.engine.triangle import PivotError, columns_of
from sparseggm.structure.parts import Part

Letters = list[Values]

HUGE_PAGE = 2**21
MAPPED_SIZE = 2**18  # entries: one huge page

_EMPTY: Values = np.empty(0)


class Panels(NamedTuple):
    """A part's share of the factor."""

    part: Part
    L: Values
    logdet: float
    leftover: Values = _EMPTY  # what the roots leave on the nodes that are not eliminated


def factor(letters: Letters, part: Part, values: Values) -> tuple[Panels, Letters]:
    """Eliminate the part's columns, given their entries of J."""
    L, diagonal = np.empty(part.panel_size), np.empty(part.columns.stop - part.columns.start)
    space = _space(part, UPDATES)
    for stretch in _stretches(part, part.ghosts, space, letters):
        args = (part.fronts, part.relative, part.target, values, L, diagonal, *stretch)
        if (failed := kernels.factor_fronts(*args)) >= 0:
            raise PivotError(part.columns.start + failed)
    logdet = 2 * float(np.log(diagonal).sum())
    if part.parent < 0:
        return Panels(part, L, logdet, space.roots), []
    return Panels(part, L, logdet), [space.roots]


def forward(letters: Letters, panels: Panels, rows: Indices, x: Values) -> tuple[Values, Letters]:
    """Overwrite the part's rows of x with those of L⁻¹x."""
    part, k = panels.part, columns_of(x)
    space = _space(part, VECTORS, k)
    for stretch in _stretches(part, _visited_ghosts(part, rows), space, letters):
        kernels.forward_fronts(part.fronts, part.relative, panels.L, rows, x.ravel(), k, *stretch)
    return x, [] if part.parent < 0 else [space.roots]


def backward(letters: Letters, panels: Panels, rows: Indices, x: Values) -> tuple[Values, Letters]:
    """Overwrite the part's rows of x with those of L⁻ᵀx. Nodes not eliminated count as zero."""
    part, k = panels.part, columns_of(x)
    space = _space(part, VECTORS, k)
    space = space._replace(roots=letters[0] if letters else np.zeros_like(space.roots))
    ghosts = _visited_ghosts(part, rows)
    sent = [_temporary(size * k) for size in part.fronts["size"][ghosts].tolist()]
    for stretch in reversed(_stretches(part, ghosts, space, sent)):
        kernels.backward_fronts(part.fronts, part.relative, panels.L, rows, x.ravel(), k, *stretch)
    return x, sent


def invert(letters: Letters, panels: Panels, wanted: str) -> tuple[Values, Letters]:
    """Return J⁻¹ on the part's "diagonal", on its "entries" of J, or on its "panels"."""
    part = panels.part
    sizes = part.columns.stop - part.columns.start, len(part.target), part.panel_size
    result = np.empty(sizes[Inverse._fields.index(wanted)])
    out = Inverse(_EMPTY, _EMPTY, _EMPTY)._replace(**{wanted: result})
    space = _space(part, INVERSES)._replace(roots=letters[0] if letters else _EMPTY)
    sent = [_temporary(size * size) for size in part.fronts["size"][part.ghosts].tolist()]
    for stretch in reversed(_stretches(part, part.ghosts, space, sent)):
        kernels.invert_fronts(part.fronts, part.relative, part.target, panels.L, out, *stretch)
    return result, sent


def _space(part: Part, kind: int, k: int = 1) -> Space:
    count = len(part.fronts)
    offsets = np.empty(count, np.int64)
    stack, roots = kernels.lay_out(part.fronts, kind, np.empty(count, np.int32), offsets)
    opened = part.fronts["is_ghost"].copy()
    return Space(
        offsets, opened, _temporary(stack * k), _temporary(roots * k), _EMPTY, np.zeros(SCRATCH)
    )


def _temporary(size: int) -> Values:
    """Return workspace that goes back to the system, where glibc would keep it between panels."""
    if size < MAPPED_SIZE or sys.platform != "linux":
        return np.empty(size)
    pages = mmap.mmap(-1, -(-8 * size // HUGE_PAGE) * HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, count=size)


def _visited_ghosts(part: Part, rows: Indices) -> list[int]:
    return [ghost for ghost in part.ghosts if rows[ghost] >= 0]


def _stretches(
    part: Part, ghosts: list[int], space: Space, letters: Letters
) -> list[tuple[Any, int, int]]:
    """Cut the fronts into ranges with one of these ghosts each, whose block is its letter."""
    bounds = [0, *ghosts[1:], len(part.fronts)]
    spaces = [space._replace(ghost=letter) for letter in letters] or [space]
    return list(zip(spaces, bounds, bounds[1:], strict=False))

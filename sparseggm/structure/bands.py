"""Recognise a graph that is a narrow band, as it is numbered or once renumbered."""

from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.ordering.bands import measure_width, number_by_levels
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.pattern import Pattern


class BandShape(NamedTuple):
    width: int
    order: Indices | None = None  # None is the natural order
    position: Indices | None = None


def natural_band(pattern: Pattern, widest: int) -> BandShape | None:
    """Return the band as numbered, unless it is wider than `widest`."""
    width = max(threads.over_ranges(measure_width, pattern.n, *pattern, widest))
    return BandShape(width) if width <= widest else None


def renumbered_band(pattern: Pattern, widest: int) -> BandShape | None:
    """Return the band in reverse Cuthill-McKee order, unless it is wider than `widest`."""
    if len(pattern.indices) < 3 * pattern.n:  # perhaps a forest, which has an order without fill
        widest = 1
    order = np.arange(pattern.n, dtype=np.int32)
    # The first search may start in the middle and go both ways. The second starts where it ended.
    for enough in (2 * widest, widest):
        starts, order = order, np.empty_like(order)
        width = number_by_levels(*pattern, enough, starts, np.zeros(pattern.n, np.int32), order)
        if width > enough:
            return None
        order = order[::-1].copy()
    position = np.empty_like(order)
    position[order] = np.arange(pattern.n, dtype=np.int32)
    return BandShape(width, order, position)

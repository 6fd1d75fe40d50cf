"""Well-shaped triangles over a convex polygon and a margin round it.

An equilateral lattice fills the polygon, and rings of vertices surround it. Only the band between
them needs a Delaunay triangulation. Points of the plane are complex numbers here.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay

from sparseggm.linalg.arrays import Integers, Mask, Values

Points = NDArray[np.complex128]

ROW_HEIGHT = math.sqrt(3) / 2
# The margin's edges lengthen by this share of their distance from the polygon.
GROWTH = 0.2


def triangulate(polygon: Points, longest: float, pad: float) -> tuple[Points, Integers]:
    """Return vertices and triangles. The polygon runs anticlockwise, and its unit is one edge.

    No edge that meets the polygon exceeds `longest`, which is above 1.
    """
    lattice = _Lattice(polygon)
    triangles = lattice.triangles()
    is_rim = np.bincount(triangles.ravel(), minlength=len(lattice.points)) < 6
    first, *others = (
        _ring(polygon, radius, step) for radius, step in zip(*margin(pad), strict=True)
    )
    fine = np.append(lattice.points[is_rim], first)
    band = np.concatenate([fine, *others])
    # Far corners keep the straight runs of the last ring off the hull, where slivers would form.
    every = np.append(band, 4 * np.abs(band).max() * np.array([1, 1j, -1, -1j]))
    cells = Delaunay(np.column_stack([every.real, every.imag])).simplices
    cells = cells[(cells < len(band)).all(axis=1)]
    cells = cells[~lattice.covers(band[cells].mean(axis=1))]
    corners = _bisected(band[cells], cells < len(fine), longest)
    vertices, numbers = np.unique(np.append(lattice.points, corners), return_inverse=True)
    return vertices, np.vstack([numbers[triangles], numbers[len(lattice.points) :].reshape(-1, 3)])


def margin(pad: float) -> tuple[Values, Values]:
    """Return the distance of each ring from the polygon, and the length of its edges."""
    last = 1 + GROWTH * max(pad - 0.5, 0)
    steps = np.geomspace(1, last, 1 + round(math.log(last) / math.log1p(GROWTH * ROW_HEIGHT)))
    radii = 0.5 + (steps - 1) / GROWTH
    radii[-1] = math.hypot(pad, steps[-1] / 2)  # so that even its chords clear the padding
    return radii, steps


class _Lattice:
    """The points i + j·exp(iπ/3), for whole i and j, that lie in a convex polygon."""

    def __init__(self, polygon: Points) -> None:
        i, j = _skewed(polygon)
        self.bottom = math.floor(j.min()) - 1
        rows = np.arange(self.bottom, j.max() + 2)
        right = np.roll(np.arange(len(j)), -j.argmin())
        left = np.roll(right[::-1], 1)
        low, high = (
            np.interp(rows, j[up := side[: j[side].argmax() + 1]], i[up]) for side in (left, right)
        )
        is_crossed = (j.min() < rows) & (rows < j.max())
        self.first = np.ceil(low).astype(int)
        self.counts = (np.floor(high).astype(int) + 1 - self.first).clip(0) * is_crossed
        self.starts = self.counts.cumsum() - self.counts
        self.j = rows.astype(int).repeat(self.counts)
        self.i = np.arange(len(self.j)) + (self.first - self.starts).repeat(self.counts)
        self.points = self.i + self.j * complex(0.5, ROW_HEIGHT)

    def number(self, i: Integers, j: Integers) -> Integers:
        """Return the place of (i, j) among the points, or -1."""
        row = (j - self.bottom).clip(0, len(self.counts) - 1)  # the first and last rows are empty
        along = i - self.first[row]
        return np.where((along >= 0) & (along < self.counts[row]), self.starts[row] + along, -1)

    def triangles(self) -> Integers:
        own, above = np.arange(len(self.i)), self.number(self.i, self.j + 1)
        right, above_left = self.number(self.i + 1, self.j), self.number(self.i - 1, self.j + 1)
        both = np.column_stack([own, right, above, own, above, above_left]).reshape(-1, 3)
        return both[(both[:, 1] >= 0) & (both[:, 2] >= 0)]

    def covers(self, points: Points) -> Mask:
        """Say whether each point is in one of the triangles."""
        whole, parts = np.divmod(_skewed(points), 1)
        (i, j), up = whole.astype(int), parts.sum(axis=0) > 1
        corners = self.number(i + 1, j), self.number(i, j + 1), self.number(i + up, j + up)
        return np.min(corners, axis=0) >= 0


def _skewed(points: Points) -> tuple[Values, Values]:
    j = points.imag / ROW_HEIGHT
    return points.real - j / 2, j


def _ring(polygon: Points, radius: float, step: float) -> Points:
    """Return points at most `step` apart, evenly along the curve at `radius` from the polygon."""
    sides = np.roll(polygon, -1) - polygon
    turns = np.abs(np.angle(sides / np.roll(sides, 1)))
    # The curve is an arc round each corner, and then a copy of the side that follows it.
    ends = np.append(0, np.column_stack([radius * turns, np.abs(sides)]).cumsum())
    count = math.ceil(ends[-1] / step)
    along = np.arange(count) * (ends[-1] / count)
    centres = np.append(polygon.repeat(2), polygon[0])
    angles = np.angle(-1j * sides[-1]) + np.append(0, turns.cumsum().repeat(2))
    return np.interp(along, ends, centres) + radius * np.exp(1j * np.interp(along, ends, angles))


def _bisected(corners: Points, is_fine: Mask, longest: float) -> Points:
    """Halve triangles at their longest edge between fine corners, until none is too long.

    Whether an edge is cut depends on that edge alone, so the triangles on its two sides agree.
    """
    done = []
    while len(corners):
        lengths = np.abs(np.roll(corners, 1, 1) - np.roll(corners, -1, 1))
        lengths *= np.roll(is_fine, 1, 1) & np.roll(is_fine, -1, 1)
        done.append(corners[lengths.max(axis=1) <= longest])
        cut = np.flatnonzero(lengths.max(axis=1) > longest)[:, None]
        turned = cut, (lengths.argmax(axis=1)[cut] + np.arange(3)) % 3
        a, b, c = corners[turned].T
        middle = (b + c) / 2
        corners = np.column_stack([a, b, middle, a, middle, c]).reshape(-1, 3)
        is_fine = is_fine[turned].repeat(2, axis=0)
    return np.concatenate(done)

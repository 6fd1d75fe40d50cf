"""Find the nearest point of a mesh, as weights on the corners of a segment or a triangle."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import inlined, kernel

Vector = tuple[float, float, float]

LEAF = 4  # cells in each of the smallest boxes


@kernel
def nearest_cells(
    vertices: Values, cells: Indices, reach: Values, boxes: Values, points: Values,
    order: Indices, found: Indices, weights: Values, start: int, stop: int,
) -> None:  # fmt: skip
    """Find each point's nearest cell among those that `reach` it, or -1. Space has three axes.

    Box k, from 1, holds boxes 2k and 2k + 1, and the later half of the boxes hold the cells.
    """
    leaves = len(boxes) // 2
    for k in order[start:stop]:
        found[k], least, box = -1, np.inf, 1
        while True:
            is_inside = True
            for axis in range(3):
                is_inside &= boxes[box, 0, axis] <= points[k, axis] <= boxes[box, 1, axis]
            if is_inside and box < leaves:
                box *= 2
                continue
            first = (box - leaves) * LEAF
            for cell in range(first, min(first + LEAF, len(cells)) if is_inside else first):
                a, b, c = cells[cell, 0], cells[cell, 1], cells[cell, -1]
                u, v = _from(vertices, a, vertices, b), _from(vertices, a, vertices, c)
                gap, s, t = _nearest(_from(vertices, a, points, k), u, v, b != c)
                if gap < least and gap <= reach[cell] ** 2:
                    found[k], least = cell, gap
                    weights[k, -1] = t
                    weights[k, 0], weights[k, 1] = max(1 - s - t, 0.0), s
            while box & 1:  # climb to the first box that has a sibling still to visit
                box >>= 1
            if box == 0 or least == 0:
                break
            box += 1


@inlined
def _nearest(p: Vector, u: Vector, v: Vector, is_triangle: bool) -> Vector:
    """Return the least |p − su − tv|² over the cell with corners 0, u and v, and that s and t."""
    gap, s = _nearest_on_segment(p, u)
    if not is_triangle:
        return gap, s, 0.0
    normal = _cross(u, v)
    size = _dot(normal, normal)
    along_u, along_v = _dot(_cross(p, v), normal) / size, _dot(_cross(u, p), normal) / size
    if along_u >= 0 and along_v >= 0 and along_u + along_v <= 1:
        return _dot(p, normal) ** 2 / size, along_u, along_v
    second, t = _nearest_on_segment(p, v)
    third, share = _nearest_on_segment(_less(p, u, 1.0), _less(v, u, 1.0))
    if gap <= min(second, third):
        return gap, s, 0.0
    return (second, 0.0, t) if second <= third else (third, 1 - share, share)


@inlined
def _nearest_on_segment(p: Vector, u: Vector) -> tuple[float, float]:
    s = min(max(_dot(p, u) / _dot(u, u), 0.0), 1.0)
    rest = _less(p, u, s)
    return _dot(rest, rest), s


@inlined
def _from(tails: Values, i: int, heads: Values, j: int) -> Vector:
    return heads[j, 0] - tails[i, 0], heads[j, 1] - tails[i, 1], heads[j, 2] - tails[i, 2]


@inlined
def _less(p: Vector, u: Vector, s: float) -> Vector:
    return p[0] - s * u[0], p[1] - s * u[1], p[2] - s * u[2]


@inlined
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@inlined
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]

"""Nested dissection with breadth-first distances from a few landmarks as coordinates.

Neighbours differ by at most 1 in each coordinate, so a level of one coordinate separates any set
of nodes. Dissection is then the building of a k-d tree, and never looks at the graph again.
"""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.kernels.support.prefetch import prefetch_row

# An empty level counts as this many nodes, so that the most central of several is the best.
EMPTY = 0.01


@kernel
def measure(
    indptr: Indices, indices: Indices, sources: Indices, distance: Indices, queue: Indices
) -> tuple[int, int, int]:
    """Search from each source that is still at distance -1, and move those to the front.

    Each component's distances start two past the last one's, so an empty level separates them.
    Returns the number of components, of peaks (nodes with no neighbour farther away), and of
    nodes in the widest level.
    """
    head = tail = components = peaks = width = widest = elapsed = 0
    level = -2
    for source in sources:
        if distance[source] >= 0:
            continue
        distance[source] = level + 2
        queue[tail] = sources[components] = source
        tail += 1
        components += 1
        while head < tail:
            prefetch_row(indptr, indices, queue, head, tail)
            i = np.uint32(queue[np.uint64(head)])
            head += 1
            elapsed = pace(elapsed, 10 * (indptr[i + 1] - indptr[i]))
            width = width * (distance[i] == level) + 1
            widest = max(widest, width)
            level, is_peak = distance[i], True
            for entry in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
                j = np.uint32(indices[entry])
                if distance[j] < 0:
                    distance[j] = level + 1
                    queue[np.uint64(tail)] = j
                    tail += 1
                is_peak &= distance[j] <= level
            peaks += is_peak
    return components, peaks, widest


@kernel
def move_landmarks(
    indptr: Indices,
    distance: Indices,
    component: Indices,
    origin: Indices,
    nearest: Indices,
    best: Values,
    landmarks: Indices,
) -> None:
    """Choose each component's next landmark: far from all so far, and a corner if possible.

    Dividing by the degree cubed lets a box's corner beat the middle of its edge.
    `nearest` is the distance to any landmark so far, and `best` is -1 on entry.
    """
    for i in range(len(distance)):
        own = np.uint32(component[i])
        nearest[i] = min(nearest[i], distance[i] - origin[own])
        crowding = float(max(indptr[i + 1] - indptr[i], 1)) ** 3
        if nearest[i] > best[own] * crowding:
            best[own], landmarks[own] = nearest[i] / crowding, i


@subroutine
def _best_level(coordinate: Indices, part: Indices, histogram: Indices) -> tuple[float, int]:
    """Return the least separator / (left * right) of any level, and that level."""
    low, high = len(histogram), 0
    for k in range(len(part)):
        level = coordinate[np.uint32(part[k])]
        histogram[np.uint32(level)] += 1
        low, high = min(low, level), max(high, level)
    best, chosen, left = np.inf, -1, 0
    for at in range(low, high + 1):
        size = histogram[at]
        histogram[at] = 0
        balance = float(left * (len(part) - left - size))
        if size + EMPTY < best * balance:
            best, chosen = (size + EMPTY) / balance, at
        left += size
    return best, chosen


@subroutine
def _partition(coordinate: Indices, level: int, part: Indices, spare: Indices) -> tuple[int, int]:
    """Arrange a part as below, above, on the level, and return the sizes of the first two."""
    below, above, on = 0, 0, len(part)
    for k in range(len(part)):
        i = part[k]
        at = coordinate[np.uint32(i)]
        part[np.uint64(below)] = spare[np.uint64(above)] = i
        below += at < level
        above += at > level
        if at == level:
            on -= 1
            spare[on] = i
    for k in range(above):
        part[np.uint64(below + k)] = spare[k]
    for k in range(on, len(part)):
        part[k] = spare[k]
    return below, above


@kernel
def dissect(
    coordinates: Indices,
    order: Indices,
    sizes: Indices,
    spare: Indices,
    histogram: Indices,
    smallest: int,
) -> None:
    """Split the parts of `order` until none is larger than `smallest`, or can be split.

    The part that starts at k has `sizes[k]` nodes; a separator has minus that many.
    """
    start = 0
    while start < len(order):
        size = sizes[start]
        part = order[start : start + abs(size)]
        best, axis, level = np.inf, -1, -1
        for candidate in range(len(coordinates) if size > smallest else 0):
            cost, at = _best_level(coordinates[candidate], part, histogram)
            if cost < best:
                best, axis, level = cost, candidate, at
        if axis < 0:
            start += len(part)
            continue
        below, above = _partition(coordinates[axis], level, part, spare)
        sizes[start], sizes[start + below] = below, above
        if below + above < size:
            sizes[start + below + above] = below + above - size

"""Point location, by a hierarchy of bounding boxes."""

from functools import reduce

import numpy as np

from sparseggm import threads
from sparseggm.kernels.matrices.barycentric import LEAF, nearest_cells
from sparseggm.linalg.arrays import Indices, Values

SIDE = 40  # its cube fits in 16 bits, which NumPy sorts in linear time


class BoxTree:
    """Boxes round a mesh's cells, each of which serves the points within its `reach`."""

    def __init__(self, vertices: Values, cells: Indices, reach: Values) -> None:
        from scipy.spatial import KDTree

        centres = sum(vertices[corner] for corner in cells.T)
        # The order of a k-d tree's leaves keeps near cells together.
        order = KDTree(centres, 2 * LEAF, compact_nodes=False, balanced_tree=False).indices
        self.vertices, self.cells, self.reach = _in_space(vertices), cells[order], reach[order]
        starts = np.arange(0, len(cells), LEAF)
        leaves = 1 << (len(starts) - 1).bit_length()
        self.boxes = np.empty((2 * leaves, 2, 3))
        for side, (extreme, sign) in enumerate([(np.minimum, -1), (np.maximum, 1)]):
            bounds = np.full((2 * leaves, 3), -sign * np.inf)
            for axis, x in enumerate(self.vertices.T):
                own = reduce(extreme, x[self.cells.T]) + sign * self.reach
                bounds[leaves : leaves + len(starts), axis] = extreme.reduceat(own, starts)
            for k in leaves >> np.arange(1, leaves.bit_length()):
                bounds[k : 2 * k] = extreme(
                    bounds[2 * k : 4 * k : 2], bounds[2 * k + 1 : 4 * k : 2]
                )
            self.boxes[:, side] = bounds

    def locate(self, points: Values) -> tuple[Indices, Values]:
        """Return the corners of each point's cell, or -1s, and its barycentric coordinates."""
        count, tree = len(points), (self.vertices, self.cells, self.reach, self.boxes)
        found, weights = np.empty(count, np.int32), np.zeros((count, self.cells.shape[1]))
        points = _in_space(points)
        args = *tree, points, self._nearby_in_turn(points), found, weights
        threads.over_ranges(nearest_cells, count, *args, work=100 * count)
        return np.where(found[:, None] < 0, -1, self.cells[found]), weights

    def _nearby_in_turn(self, points: Values) -> Indices:
        """Sort the points into a coarse lattice, so that each finds its boxes in the cache."""
        low, high = self.boxes[1]
        with np.errstate(all="ignore"):  # any order will do for points outside
            places = ((points - low) * (SIDE / (high - low))).astype(np.uint16)
        keys = (places[:, 0] * SIDE + places[:, 1]) * SIDE + places[:, 2]
        return keys.argsort(kind="stable").astype(np.int32)


def _in_space(points: Values) -> Values:
    padded = np.zeros((len(points), 3))
    padded[:, : points.shape[1]] = points
    return padded

"""Fixing nodes: where to add weight to J's diagonal so that it is safely positive definite.

A low-rank downdate removes each weight again exactly, so the choice affects only the rounding.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparseggm.linalg.arrays import NO_INDICES, NO_VALUES, Indices, Mask, Values
from sparseggm.linalg.matrix import Symmetric

# An indefinite matrix gets ever more, until they would take this many entries of workspace.
MOST_ENTRIES, MOST_NODES, GROWTH = 20_000_000, 2048, 8
# A weight this many times its node's diagonal entry holds the node at zero, far beyond round-off.
RIGID = 2.0**300


class Fixing(NamedTuple):
    nodes: Indices = NO_INDICES
    weights: Values = NO_VALUES

    def take(self, mask: Mask) -> "Fixing":
        return Fixing(self.nodes[mask], self.weights[mask])

    def log_weight(self) -> float:
        return np.log(self.weights).sum() if len(self.weights) else 0.0


def rigid(nodes: Indices, diagonal: Values) -> Fixing:
    """Return weights that take these nodes out of the matrix, but leave it its pattern."""
    if not len(nodes):
        return Fixing()
    own = np.abs(diagonal[nodes])
    return Fixing(nodes, RIGID * np.minimum(own + (own == 0), np.finfo(float).max / 2 / RIGID))


def ever_more(J: Symmetric, first: Fixing, anchors: Indices) -> Iterator[Fixing]:
    """Yield `first`, then ever more nodes but no anchor, with weights that dominate their rows."""
    yield first
    total = 2 * abs(J.to_scipy()).sum(axis=0)
    total[total == 0] = 1.0
    total[first.nodes] += first.weights
    limit, count = min(MOST_ENTRIES // J.n, MOST_NODES), GROWTH
    suspects = np.union1d(first.nodes, np.flatnonzero(J.diagonal() <= 0)[:limit])
    while count <= limit:
        scattered = np.linspace(0, J.n - 1, min(count, J.n)).round()
        nodes = np.setdiff1d(np.union1d(suspects, scattered), anchors).astype(np.int32)
        yield Fixing(nodes, total[nodes])
        if count >= J.n:
            return
        count *= GROWTH

"""Where to pin a matrix, and how hard, so that it is safely positive definite.

A pin adds a weight to one diagonal entry. The lemma removes it again exactly, so the choice affects
only the rounding error.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.equations import Equations
from sparseggm.linalg.equations.echelon import find_dependent
from sparseggm.linalg.matrix import Symmetric

# Each pin costs a solve, and few directions are ever so vague that they need a spare one.
MOST_SPARE = 8
# An indefinite matrix gets ever more pins, until they would take this many entries of workspace.
MOST_ENTRIES, MOST_PINS, GROWTH = 20_000_000, 2048, 8
# A pin this many times its node's diagonal entry holds the node at zero, far beyond round-off.
RIGID = 2.0**300


class Pins(NamedTuple):
    nodes: Indices
    weights: Values

    def take(self, mask: Any) -> "Pins":
        return Pins(self.nodes[mask], self.weights[mask])

    def log_weight(self) -> float:
        return np.log(self.weights).sum() if len(self.weights) else 0.0


NO_PINS = Pins(np.empty(0, np.int32), np.empty(0))


def rigid_pins(nodes: Indices, diagonal: Values) -> Pins:
    """Return pins that take these nodes out of the matrix, but leave it its pattern."""
    if not len(nodes):
        return NO_PINS
    own = np.abs(diagonal[nodes])
    return Pins(nodes, RIGID * np.minimum(own + (own == 0), np.finfo(float).max / 2 / RIGID))


def pins_for(equations: Equations, diagonal: Values, loose: Indices) -> Pins:
    """Pin the `loose` nodes, and one for each row, which may fix a direction that J leaves vague.

    A pivot's pin is about as stiff as its row, so that imposing the row cancels no digits.
    """
    n, rows, pivots = len(diagonal), equations.rows, equations.pivots
    on_node = pivots < n
    # Rows that have mixed may point away from a vague direction, so look at them as they were.
    first, imposed = equations.by_nodes, equations.ordinary | equations.lent
    weak = np.flatnonzero(imposed & (first.pivots >= n))[:MOST_SPARE]
    displaced = first.pivots[imposed & (first.pivots < n) & (first.pivots != pivots)][:MOST_SPARE]
    if not (imposed.any() or len(loose)):
        return NO_PINS
    variance = np.where(equations.spread < URGENT, equations.spread, 0) ** 2
    variance[pivots[on_node]] = variance[equations.levels] = 0
    rest = (rows**2 @ variance)[on_node]  # of each row's other terms
    weights = np.abs(diagonal)
    weights[pivots[on_node]] += 1 / np.where(rest > RIGID**-2, rest, np.inf)

    pinned = np.zeros(n, bool)
    pinned[pivots[on_node]] = pinned[loose] = pinned[displaced] = True
    if len(weak):
        spread = equations.spread[:n].copy()
        spread[equations.levels] = 0
        vaguest = find_dependent(first.rows[weak][:, :n], spread).pivots
        pinned[vaguest[vaguest >= 0]] = True
    pinned[equations.levels] = False
    nodes = np.flatnonzero(pinned).astype(np.int32)
    return Pins(nodes, np.where(weights[nodes] > 0, weights[nodes], 1.0))


def ever_more(J: Symmetric, pins: Pins, levels: Indices) -> Iterator[Pins]:
    """Yield these pins, then ever more that make their rows diagonally dominant, but no level."""
    yield pins
    total = 2 * abs(J.to_scipy()).sum(axis=0)
    total[total == 0] = 1.0
    total[pins.nodes] += pins.weights
    limit, count = min(MOST_ENTRIES // J.n, MOST_PINS), GROWTH
    suspects = np.union1d(pins.nodes, np.flatnonzero(J.diagonal() <= 0)[:limit])
    while count <= limit:
        scattered = np.linspace(0, J.n - 1, min(count, J.n)).round()
        nodes = np.setdiff1d(np.union1d(suspects, scattered), levels).astype(np.int32)
        yield Pins(nodes, total[nodes])
        if count >= J.n:
            return
        count *= GROWTH

"""Where to pin a matrix, and how hard, so that it is safely positive definite.

A pin adds a weight to one diagonal entry. `corrected` removes it again exactly, so the choice
affects only the rounding error.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.echelon import Basis, reduce_rows
from sparseggm.linalg.matrix import Symmetric

# Each pin costs a solve, and few directions are ever so vague that they need one.
MOST_ROWS_PINNED = 8
# An indefinite matrix gets ever more pins, until they would take this many entries of workspace.
MOST_ENTRIES, MOST_PINS, GROWTH = 20_000_000, 2048, 8
# A term with this many times the deviation of its row's pivot magnifies round-off by the square.
VAGUER = 100
# Many short rows are substituted, which needs no such care, and they must stay short for it.
MOST_FILL, HARMLESS_FILL = 8, 100_000


def vague_nodes(diagonal: Values, G: sp.csr_array) -> Indices:
    """Return, for the first rows of G, distinct nodes that account for most of their variance."""
    weighted = G[:MOST_ROWS_PINNED] @ sp.diags_array(_spread(diagonal))
    _, pivots = reduce_rows(weighted.sorted_indices(), len(diagonal))
    return pivots[pivots >= 0]


def on_vague_nodes(diagonal: Values, constraints: Basis) -> Basis:
    """Return the same constraints, solved for nodes that account for much of their variance.

    Rows that share a far vaguer node than their pivots would look parallel to the inversion lemma.
    """
    (A, pivots), spread = constraints, _spread(diagonal)
    own = np.repeat(spread[pivots], np.diff(A.indptr))
    if (np.abs(A.data) * spread[A.indices] <= VAGUER * own).all():
        return constraints
    units = np.exp2(np.log2(spread).round())  # powers of two, so that scaling is exact
    A, pivots = reduce_rows((A @ sp.diags_array(units)).sorted_indices(), len(units))
    rows = sp.diags_array(units[pivots], format="csr") @ A @ sp.diags_array(1 / units)
    filled = A.nnz > max(MOST_FILL * constraints.rows.nnz, HARMLESS_FILL)
    return constraints if filled or (pivots < 0).any() else Basis(rows.sorted_indices(), pivots)


def _spread(diagonal: Values) -> Values:
    """Return each node's deviation given the others, with the flat ones as the vaguest."""
    positive = diagonal[diagonal > 0]
    return np.maximum(diagonal, positive.min() / 2 if len(positive) else 1.0) ** -0.5


def pin_weights(diagonal: Values, R: sp.csr_array, noise: Values, pins: Indices) -> Values:
    """Estimate each pinned node's precision given the others, counting what the rows R tell."""
    if not len(pins):
        return np.empty(0)
    variance = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)
    squares = R.power(2)
    total, at_pins = squares @ variance + noise, squares[:, pins].tocoo()
    rest = total[at_pins.row] - at_pins.data * variance[pins[at_pins.col]]
    informative = rest > 4 * np.finfo(float).eps * total[at_pins.row]
    rest = np.where(informative, rest, np.where(noise > 0, noise, np.inf)[at_pins.row])
    weights = np.abs(diagonal[pins]) + np.bincount(at_pins.col, at_pins.data / rest, len(pins))
    return np.where(weights > 0, weights, 1.0)


def attempts(J: Symmetric, pins: Indices, weights: Values) -> Iterator[tuple[Indices, Values]]:
    """Yield these pins, then ever more that make their rows of J diagonally dominant."""
    yield pins, weights
    total = 2 * abs(J.to_scipy()).sum(axis=0)
    total[total == 0] = 1.0
    total[pins] += weights
    limit, count = min(MOST_ENTRIES // J.n, MOST_PINS), GROWTH
    suspects = np.union1d(pins, np.flatnonzero(J.diagonal() <= 0)[:limit])
    while count <= limit:
        spread = np.linspace(0, J.n - 1, min(count, J.n)).round()
        more = np.union1d(suspects, spread).astype(np.int32)
        yield more, total[more]
        if count >= J.n:
            return
        count *= GROWTH

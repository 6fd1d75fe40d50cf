"""Which observed rows join J, and which go in the border, for the Woodbury identity."""

import numpy as np

from sparseggm.linalg.arrays import Mask, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    column_counts,
    dense,
    is_dense,
    lengths,
    product,
)
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.solvers.system import OVERWHELMING
from sparseggm.linalg.updates import too_long

# Only this few rows go in the border for the sake of their digits, since each takes a solve.
MOST_ROWS = 64
# Added to J, a row that tells this much less about a null vector than J's diagonal weighs along
# it would be rounded away.
BARELY = 1e9


def for_the_border(G: Rows, J: Symmetric, null_space: Basis) -> Mask:
    """Return a mask of the rows, at unit noise, that would ruin J's sparsity or its digits."""
    border, prior = too_long(G), J.diagonal()
    if null_space and G.shape[0] <= MOST_ROWS:
        border |= weakly_informative(G, prior, null_space)
    heavy = _exceeding(G, np.where(prior > 0, np.sqrt(OVERWHELMING * np.abs(prior)), np.inf))
    if not heavy.any():
        return border
    heavy &= lengths(G) > 1  # a single entry only adds to the diagonal
    if 0 < heavy.sum() <= MOST_ROWS and not _determine_what_they_swamp(G[heavy], prior, null_space):
        border |= heavy
    return border


def weakly_informative(G: Rows, prior: Values, null_space: Basis) -> Mask:
    """Return a mask of the rows that see a null vector, but only barely."""
    N = choose_storage(null_space.rows)
    seen, mass = product(G, N.T)[0], N**2 @ prior
    rows, directions = seen.nonzero()
    entries = seen[rows, directions] if is_dense(seen) else seen.data
    barely = BARELY * entries**2 < mass[directions]
    return np.bincount(rows[barely], minlength=G.shape[0]) > 0


def _exceeding(G: Rows, limits: Values) -> Mask:
    """Return a mask of the rows that have an entry beyond its column's limit."""
    if is_dense(G):
        return np.count_nonzero(np.abs(G) > limits, axis=1) > 0
    entries = np.flatnonzero(np.abs(G.data) > limits[G.indices])
    return np.diff(entries.searchsorted(G.indptr)) > 0


def _determine_what_they_swamp(G: Rows, prior: Values, null_space: Basis) -> bool:
    """Say whether heavily weighted rows can join J, since the prior that they round away is moot.

    It is if GV has full column rank, where V spans the null vectors and the nodes that G outweighs.
    """
    swamped = (G * G).sum(axis=0) > OVERWHELMING * prior.clip(0)
    if swamped.sum() > G.shape[0]:
        return False
    V = dense(G[:, swamped])
    if others := null_space.take(lengths(null_space.rows) > 1):
        seen, _ = product(G, others.rows.T)
        V = np.hstack([V, dense(seen[:, column_counts(seen) > 0])])
    if V.shape[1] > len(V):
        return False
    V /= np.linalg.norm(V, axis=0)
    return OVERWHELMING * np.linalg.svd(V, compute_uv=False)[-1] ** 2 > 1

"""Which observed rows join J, and which are kept apart for the inversion lemma."""

from typing import Any

import numpy as np

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.corrections.system import OVERWHELMING
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import (
    Rows,
    column_counts,
    dense,
    held,
    is_dense,
    lengths,
    product,
)
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.updates import too_long

# Only this few rows are kept apart for their digits, since the lemma solves for each.
MOST_ROWS = 64
# Added to J, a row that tells this much less about a flat direction than J's diagonal weighs along
# it would be rounded away.
FAINT = 1e9


def kept_apart(G: Rows, J: Symmetric, flat: Basis | None) -> Any:
    """Return a mask of the rows, at unit noise, that would ruin J's sparsity or its digits."""
    apart, prior = too_long(G), J.diagonal()
    if flat is not None and G.shape[0] <= MOST_ROWS:
        apart |= faint(G, prior, flat)
    stiff = _exceeding(G, np.where(prior > 0, np.sqrt(OVERWHELMING * np.abs(prior)), np.inf))
    if not stiff.any():
        return apart
    stiff &= lengths(G) > 1  # a single entry only adds to the diagonal
    if 0 < stiff.sum() <= MOST_ROWS and not _replace_the_prior(G[stiff], prior, flat):
        apart |= stiff
    return apart


def faint(G: Rows, prior: Values, flat: Basis) -> Any:
    """Return a mask of the rows that see a flat direction, but only barely."""
    N = held(flat.rows)
    seen, mass = product(G, N.T)[0], N**2 @ prior
    rows, directions = seen.nonzero()
    entries = seen[rows, directions] if is_dense(seen) else seen.data
    barely = FAINT * entries**2 < mass[directions]
    return np.bincount(rows[barely], minlength=G.shape[0]) > 0


def _exceeding(G: Rows, limits: Values) -> Any:
    """Return a mask of the rows that have an entry beyond its column's limit."""
    if is_dense(G):
        return (np.abs(G) > limits).any(axis=1)
    entries = np.flatnonzero(np.abs(G.data) > limits[G.indices])
    return np.diff(entries.searchsorted(G.indptr)) > 0


def _replace_the_prior(G: Rows, prior: Values, flat: Basis | None) -> bool:
    """Say whether stiff rows fix all that is vague beside them, so that its prior is not missed."""
    swamped = (G * G).sum(axis=0) > OVERWHELMING * prior.clip(0)
    if swamped.sum() > G.shape[0]:
        return False
    vague = dense(G[:, swamped])
    if levels := flat and flat.take(lengths(flat.rows) > 1):
        seen, _ = product(G, levels.rows.T)
        vague = np.hstack([vague, dense(seen[:, column_counts(seen) > 0])])
    if vague.shape[1] > len(vague):
        return False
    vague /= np.linalg.norm(vague, axis=0)
    return OVERWHELMING * np.linalg.eigvalsh(vague.T @ vague)[0] > 1

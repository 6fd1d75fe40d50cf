"""A subspace, such as a matrix's null space, as sparse rows in echelon form."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.echelon import DEPENDENT, find_dependent, reduce_sparingly
from sparseggm.linalg.equations.rows import (
    Rows,
    cleaned,
    held,
    is_dense,
    largest,
    lengths,
    overlap,
    product,
    selection,
    sparse,
    transposed,
)
from sparseggm.linalg.equations.volume import echelon_log_volume

# This many rows, spread over a design matrix, usually tell its covariates apart.
SAMPLE = 256


class Basis(NamedTuple):
    """Independent sparse rows, whose columns at `pivots` are the identity."""

    rows: sp.csr_array
    pivots: Indices

    @classmethod
    def spanning(cls, rows: Rows, weights: Values | None = None) -> Basis | None:
        """Return a basis for the span of any rows, or None if that is empty."""
        echelon = reduce_sparingly(rows, np.ones(rows.shape[1]) if weights is None else weights)
        return cls(sparse(echelon.rows), echelon.pivots).take(echelon.pivots >= 0)

    def take(self, mask: Any) -> Basis | None:
        """Return the rows under a mask, or None if there are none."""
        if not mask.any():
            return None
        return self if mask.all() else Basis(self.rows[mask], self.pivots[mask])

    def orthogonal_to(self, H: Rows, tolerance: float = DEPENDENT) -> Basis | None:
        """Return a basis for the x in this span with Hx = 0. Its pivots are among these."""
        N = held(self.rows)
        if not is_dense(N) and H.shape[0] > 4 * SAMPLE:
            # Most rows of a tall H tell nothing new. A sample leaves few directions to try on all.
            sample = _telling_rows(H, N)
            if 4 * len(sample) < H.shape[0]:
                left = self.orthogonal_to(H[sample], tolerance)
                if left is None or len(left.pivots) < len(self.pivots):
                    return left and left.orthogonal_to(H, tolerance)
        seen, sizes = map(transposed, product(H, N.T))
        if not overlap(seen):
            return self.take(lengths(cleaned(seen, sizes, tolerance)[0]) == 0)
        total = sizes.sum(axis=0)
        echelon = find_dependent(seen, 1 / np.where(total > 0, total, 1), sizes, tolerance)
        if not (unseen := echelon.pivots < 0).any():
            return None
        return Basis(sparse(echelon.replayed(N)[0][unseen]), self.pivots[unseen])

    def vanishing_at(self, nodes: Indices) -> Basis | None:
        """Return a basis for the x in this span that are zero at `nodes`."""
        if overlap(self.rows):
            return self.orthogonal_to(selection(np.unique(nodes), self.rows.shape[1]))
        seen = np.zeros(self.rows.shape[1], bool)
        seen[nodes] = True
        return self.take(~np.logical_or.reduceat(seen[self.rows.indices], self.rows.indptr[:-1]))

    def within(self, free: Indices) -> Basis:
        """Return these rows on the ascending columns `free`, which include the pivots."""
        return Basis(self.rows[:, free], free.searchsorted(self.pivots).astype(np.int32))

    def log_volume(self) -> float:
        """Return log det(RRᵀ)."""
        return echelon_log_volume(held(self.rows), self.pivots)

    def spans(self, rows: Rows) -> bool:
        """Say whether these rows all lie in this span."""
        rows = sparse(rows)
        outside = rows - rows[:, self.pivots] @ self.rows
        return bool((np.abs(largest(outside)[1]) <= DEPENDENT * np.abs(largest(rows)[1])).all())

    def remainder(self, X: Values) -> Values:
        """Return the columns of X less the combinations of these rows that match at the pivots."""
        return X - held(self.rows).T @ X[self.pivots]


def _telling_rows(H: Rows, N: sp.csr_array) -> Any:
    """Return rows spread over H, and for each direction of N the first row that sees it."""
    seen = transposed(sparse(H @ N.T))
    firsts = seen.indices[seen.indptr[:-1][lengths(seen) > 0]]
    return np.union1d(firsts, np.arange(0, H.shape[0], H.shape[0] // SAMPLE + 1))

"""A subspace, such as a matrix's null space, as sparse rows in echelon form."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from sparseggm.linalg.arrays import NO_INDICES, Indices, Mask, Values
from sparseggm.linalg.equations.echelon import find_dependent, reduce_sparingly
from sparseggm.linalg.equations.gram_determinant import echelon_log_gram_determinant
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    drop_small,
    in_form_of,
    is_dense,
    largest,
    lengths,
    no_rows,
    overlap,
    product,
    select_rows,
    selection,
    sparse,
    transposed,
    unit_rows,
)
from sparseggm.linalg.recent import recall
from sparseggm.tolerances import DEPENDENT

# This many rows, spread over a design matrix, usually tell its covariates apart.
SAMPLE = 256


class Basis(NamedTuple):
    """Independent sparse rows, whose columns at `pivots` are the identity."""

    rows: Rows  # a csr_array, unless there are none
    pivots: Indices

    @staticmethod
    @lru_cache
    def empty(n: int) -> Basis:
        return Basis(no_rows(n), NO_INDICES)

    @classmethod
    def spanning(cls, rows: Rows, weights: Values | None = None) -> Basis:
        """Return a basis for the span of any rows."""
        if not rows.shape[0]:
            return cls.empty(rows.shape[1])
        echelon = reduce_sparingly(rows, np.ones(rows.shape[1]) if weights is None else weights)
        return cls(sparse(echelon.rows), echelon.pivots).take(echelon.pivots >= 0)

    def __bool__(self) -> bool:
        return len(self.pivots) > 0

    def take(self, mask: Mask) -> Basis:
        """Return the rows under a mask."""
        return Basis(select_rows(self.rows, mask), self.pivots[mask])

    def orthogonal_to(self, H: Rows, tolerance: float = DEPENDENT) -> Basis:
        """Return a basis for the x in this span with Hx = 0. Its pivots are among these."""
        if not self or not H.shape[0]:
            return self
        N = choose_storage(self.rows)
        if not is_dense(N) and H.shape[0] > 4 * SAMPLE:
            # Most rows of a tall H tell nothing new. A sample leaves few directions to try on all.
            sample = _telling_rows(H, N)
            if 4 * len(sample) < H.shape[0]:
                left = self.orthogonal_to(H[sample], tolerance)
                if len(left.pivots) < len(self.pivots):
                    return left.orthogonal_to(H, tolerance)
        seen, sizes = map(transposed, product(H, N.T))
        if not overlap(seen):
            return self.take(lengths(drop_small(seen, sizes, tolerance)[0]) == 0)
        total = sizes.sum(axis=0)
        echelon = find_dependent(seen, 1 / np.where(total > 0, total, 1), sizes, tolerance)
        if not (unseen := echelon.pivots < 0).any():
            return Basis.empty(N.shape[1])
        return Basis(sparse(echelon.replayed(N)[0][unseen]), self.pivots[unseen])

    def unseen_by(self, H: Rows) -> Basis:
        """The same, through the cache of recent results."""
        if not self or not H.shape[0]:
            return self
        return recall(("orthogonal", self, H), lambda: self.orthogonal_to(H))

    def vanishing_at(self, nodes: Indices) -> Basis:
        """Return a basis for the x in this span that are zero at `nodes`."""
        if not self:
            return self
        rows, seen = sparse(self.rows), np.zeros(self.rows.shape[1], bool)
        seen[nodes] = True
        if overlap(rows):
            return self.unseen_by(selection(np.flatnonzero(seen), len(seen)))
        return self.take(~np.logical_or.reduceat(seen[rows.indices], rows.indptr[:-1]))

    def within(self, free: Indices) -> Basis:
        """Return these rows on the ascending columns `free`, which include the pivots."""
        if not self:
            return Basis.empty(len(free))
        return Basis(self.rows[:, free], free.searchsorted(self.pivots).astype(np.int32))

    def log_gram_determinant(self) -> float:
        """Return log det(RRᵀ)."""
        return echelon_log_gram_determinant(choose_storage(self.rows), self.pivots)

    def spans(self, rows: Rows) -> bool:
        """Say whether these rows all lie in this span."""
        rows = sparse(rows)
        outside = rows - rows[:, self.pivots] @ sparse(self.rows)
        return bool((np.abs(largest(outside)[1]) <= DEPENDENT * np.abs(largest(rows)[1])).all())

    def projector(self) -> Rows:
        """Return the P for which x − Px is the vector of this span that matches x at the pivots."""
        n = self.rows.shape[1]
        identity = unit_rows(np.arange(n, dtype=np.int32), n)
        N = in_form_of(identity, self.rows)
        return identity - in_form_of(identity, N.T @ unit_rows(self.pivots, n, like=identity))


def _telling_rows(H: Rows, N: sp.csr_array) -> NDArray[np.integer]:
    """Return rows spread over H, and for each direction of N the first row that sees it."""
    seen = sparse((H @ N.T).T)
    firsts = seen.indices[seen.indptr[:-1][lengths(seen) > 0]]
    return np.union1d(firsts, np.arange(0, H.shape[0], H.shape[0] // SAMPLE + 1))

"""Gauss-Jordan elimination on a few, or very many, sparse rows: ranks, bases and their pivots."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.cholesky import cholesky

# Each entry is judged against the size of the terms that were summed to make it. Below the first
# fraction it is round-off; a row that is all below the second depends on the others.
ROUND_OFF, DEPENDENT = 1e-14, 1e-10
# A pivot may be this much smaller than its row's largest entry, if it causes less fill.
PIVOT_THRESHOLD = 0.5
# LAPACK takes over once this share of the remaining block is nonzero.
DENSE_SHARE = 0.2
# This few rows are handled densely, unless that adds far more than this many entries.
FEW, SMALL = 16, 10_000
# This many rows, spread over a design matrix, usually tell its covariates apart.
SAMPLE = 256


class Basis(NamedTuple):
    """Independent sparse rows, whose columns at `pivots` are the identity."""

    rows: sp.csr_array
    pivots: Indices

    @classmethod
    def spanning(cls, rows: sp.csr_array) -> Basis | None:
        """Return a basis for the span of any rows, or None if that is empty."""
        reduced, pivots = reduce_rows(rows, rows.shape[1])
        return cls(reduced, pivots).take(pivots >= 0)

    def take(self, mask: Any) -> Basis | None:
        """Return the rows under a mask, or None if there are none."""
        if not mask.any():
            return None
        return self if mask.all() else Basis(self.rows[mask], self.pivots[mask])

    def orthogonal_to(self, H: sp.csr_array, tolerance: float = DEPENDENT) -> Basis | None:
        """Return a basis for the x in this span with Hx = 0. Its pivots are among these."""
        if len(self.pivots) <= FEW and self.rows.nnz + SMALL >= np.prod(self.rows.shape) / FEW:
            return self._few_orthogonal_to(H, tolerance)
        F, width = (H @ self.rows.T).T.tocsr(), H.shape[0]
        # Most rows of a tall H tell nothing new. A sample leaves few directions to try on them all.
        filled = np.flatnonzero(np.diff(F.indptr))
        sample = np.union1d(F.indices[F.indptr[filled]], np.arange(0, width, width // SAMPLE + 1))
        if 4 * len(sample) < width:
            left = self.orthogonal_to(H[sample], tolerance)
            if left is None or len(left.pivots) < len(self.pivots):
                return left and left.orthogonal_to(H, tolerance)
        F, sizes = cleaned(F, (abs(H) @ abs(self.rows).T).T.tocsr())
        if not overlap(F):
            return self.take(_vanishing(F, sizes, tolerance))
        identity = sp.eye_array(len(self.pivots), format="csr")  # records the row operations
        F, sizes = (sp.hstack([M, identity], "csr") for M in (F, sizes))
        reduced, pivots = reduce_rows(F, width, sizes, tolerance, dependent_only=True)
        if not (unseen := pivots < 0).any():
            return None
        return Basis(product(reduced[unseen][:, width:], self.rows), self.pivots[unseen])

    def _few_orthogonal_to(self, H: sp.csr_array, tolerance: float) -> Basis | None:
        """The same in one dense step, since an optimiser's loop asks this of every model."""
        N = self.rows.toarray()
        F, sizes = (H @ N.T).T, (abs(H) @ np.abs(N.T)).T
        seen = np.abs(F) > ROUND_OFF * sizes
        if not (used := seen.any(axis=0)).any():
            return self
        F = np.where(seen, F, 0).compress(used, axis=1)
        rows, columns, inverse, reach = _dense_pivots(F, sizes.compress(used, axis=1), tolerance)
        if not len(rest := np.delete(np.arange(len(N)), rows)):
            return None
        multipliers = F[np.ix_(rest, columns)]
        left = N[rest] - multipliers @ inverse @ N[rows]
        left[np.abs(left) <= ROUND_OFF * (np.abs(multipliers) @ reach @ np.abs(N[rows]))] = 0
        return Basis(sp.csr_array(left), self.pivots[rest])

    def vanishing_at(self, nodes: Indices) -> Basis | None:
        """Return a basis for the x in this span that are zero at `nodes`."""
        if overlap(self.rows):
            return self.orthogonal_to(selection(np.unique(nodes), self.rows.shape[1]))
        seen = np.zeros(self.rows.shape[1], bool)
        seen[nodes] = True
        return self.take(~np.logical_or.reduceat(seen[self.rows.indices], self.rows.indptr[:-1]))

    def log_volume(self) -> float:
        """Return log det(RRᵀ). With R = [I B], that is log det(I + BᵀB) too, if that is sparser."""
        if _pairs(np.bincount(self.rows.indices)) <= _pairs(np.diff(self.rows.indptr)):
            return log_volume(self.rows)
        B = self.rows[:, np.setdiff1d(self.rows.indices, self.pivots)]
        return log_volume(sp.hstack([sp.eye_array(B.shape[1], format="csr"), B.T], "csr"))

    def log_volume_of(self, rows: sp.csr_array) -> float:
        """Return log det(RRᵀ) for another basis R of this span, without squaring its condition."""
        from scipy.sparse.linalg import splu

        pivots = splu(rows[:, self.pivots].tocsc()).U.diagonal()
        return self.log_volume() + 2 * float(np.log(np.abs(pivots)).sum())

    def spans(self, rows: sp.csr_array) -> bool:
        """Say whether these rows, whose largest entries are about 1, all lie in this span."""
        return bool(abs(rows - rows[:, self.pivots] @ self.rows).max() <= DEPENDENT)

    def remainder(self, X: Values) -> Values:
        """Return the columns of X less the combinations of these rows that match at the pivots."""
        return X - self.rows.T @ X[self.pivots]


def selection(nodes: Any, n: int) -> sp.csr_array:
    """Return the rows of the n × n identity at `nodes`."""
    indptr = np.arange(len(nodes) + 1, dtype=np.int32)
    return sp.csr_array((np.ones(len(nodes)), nodes, indptr), shape=(len(nodes), n))


def product(A: sp.csr_array, B: sp.csr_array) -> sp.csr_array:
    """Return AB, without the entries that cancel to round-off."""
    return cleaned(A @ B, abs(A) @ abs(B))[0]


def log_volume(rows: sp.csr_array) -> float:
    """Return log det(RRᵀ) for independent rows R."""
    if not overlap(rows):
        return float(np.log(np.add.reduceat(rows.data**2, rows.indptr[:-1])).sum())
    count = rows.shape[0]
    entries = min(_pairs(np.bincount(rows.indices)), count**2)
    memory.require(24 * entries, f"The determinant of {count:,} overlapping constraints")
    R = rows.toarray() if rows.nnz > DENSE_SHARE * count * rows.shape[1] else rows
    return cholesky(R @ R.T).logdet()


def reduce_rows(
    X: sp.csr_array,
    width: int,
    sizes: Any = None,
    tolerance: float = DEPENDENT,
    dependent_only: bool = False,
) -> tuple[sp.csr_array, Indices]:
    """Return X in reduced echelon form, with pivots in its first `width` columns, and the pivots.

    Rows keep their places. A dependent row has pivot -1, is zero in those columns, and has lost
    only multiples of independent rows. `sizes` bounds the terms that made each entry of X.
    Each round eliminates many rows at once, so rows that barely overlap take linear time.
    With `dependent_only` the other rows are not finished, which saves their fill.
    """
    pivots = np.full(X.shape[0], -1, np.int32)
    if sizes is None and not overlap(X, width):
        best = _row_argmax(np.abs(X.data) * (X.indices < width), X.indptr)
        best = best[X.indices[best] < width]
        live, scale = X.indptr.searchsorted(best, "right") - 1, np.ones(len(pivots))
        pivots[live], scale[live] = X.indices[best], X.data[best]
        data = X.data / scale.repeat(np.diff(X.indptr))
        return sp.csr_array((data, X.indices, X.indptr), shape=X.shape), pivots

    sizes = abs(X) if sizes is None else sizes
    active = np.arange(X.shape[0])
    while len(active):
        rest, bounds = X[active][:, :width], sizes[active][:, :width]
        alive = ~_vanishing(rest, bounds, tolerance)
        if not alive.any():
            break
        active, rest, bounds = active[alive], rest[alive], bounds[alive]
        counts = np.bincount(rest.indices)
        last = rest.nnz >= DENSE_SHARE * len(active) * np.count_nonzero(counts)
        if last:
            used = np.flatnonzero(counts)
            block = _dense_pivots(rest[:, used].toarray(), bounds[:, used].toarray(), tolerance)
            block = PivotBlock(block.rows, used[block.columns], *map(sp.csr_array, block[2:]))
        else:
            block = _sparse_pivots(rest, counts)
        pivots[active[block.rows]] = block.columns
        X, sizes = _eliminate(X, sizes, block._replace(rows=active[block.rows]), dependent_only)
        active = active[:0] if last else np.delete(active, block.rows)
    return _exact(X, sizes, pivots, width, tolerance), pivots


class PivotBlock(NamedTuple):
    """A square block to pivot on, its inverse, and the scale of each entry's rounding error."""

    rows: Any
    columns: Any
    inverse: Any
    sizes: Any


def _sparse_pivots(X: sp.csr_array, counts: Any) -> PivotBlock:
    """Choose short rows that are zero at one another's pivots (Luby's independent set)."""
    lengths, magnitude = np.diff(X.indptr), np.abs(X.data)
    magnitude /= np.repeat(np.maximum.reduceat(magnitude, X.indptr[:-1]), lengths)
    best = _row_argmax((magnitude >= PIVOT_THRESHOLD) / counts[X.indices], X.indptr)
    priority = lengths + np.random.default_rng(0).random(len(lengths))
    i, j = X[:, X.indices[best]].nonzero()
    i, j = i[i != j], j[i != j]
    rows = np.delete(np.arange(len(lengths)), np.where(priority[i] > priority[j], i, j))
    inverse = sp.diags_array(1 / X.data[best[rows]], format="csr")
    return PivotBlock(rows, X.indices[best[rows]], inverse, abs(inverse))


def _dense_pivots(X: Values, sizes: Values, tolerance: float) -> PivotBlock:
    """Choose all the independent rows by pivoted QR, and their pivots by LU."""
    height = sizes.max(axis=1, keepdims=True)
    height[height == 0] = 1
    across = (sizes / height).max(axis=0)
    height *= np.linalg.norm(sizes / height / across, axis=1, keepdims=True).clip(1)
    scaled = X / height / across
    _, R, order = scipy.linalg.qr(scaled.T, mode="raw", pivoting=True, check_finite=False)
    rows = order[: np.count_nonzero(np.abs(R.diagonal()) > tolerance)]
    places = scipy.linalg.lu(X[rows].T, p_indices=True, check_finite=False)[0]
    columns = np.argsort(places)[: len(rows)]
    inverse = np.linalg.inv(scaled[np.ix_(rows, columns)])
    # An inverse is accurate only beside its largest entries: a true zero can come out as noise.
    reach = (inverse != 0) * np.abs(inverse).max(axis=1, keepdims=True, initial=0)
    units = np.outer(across[columns], height[rows])
    return PivotBlock(rows, columns, inverse / units, reach / units)


def _eliminate(
    X: sp.csr_array, sizes: sp.csr_array, block: PivotBlock, discard: bool
) -> tuple[sp.csr_array, sp.csr_array]:
    """Make the block's columns zero in all other rows, and itself the identity, or discard it."""
    others = np.ones(X.shape[0])
    others[block.rows] = 0
    keep, place = sp.diags_array(others, format="csr"), selection(block.rows, X.shape[0])
    multipliers = -(keep @ X[:, block.columns])
    multipliers = multipliers if discard else multipliers + place.T
    E = keep + multipliers @ block.inverse @ place
    reach = keep + abs(multipliers) @ block.sizes @ place
    work, cells = int(np.diff(X.indptr)[E.indices].sum(dtype=np.int64)), X.shape[0] * X.shape[1]
    memory.require(64 * min(work, cells), f"Reducing {X.shape[0]:,} linear equations")
    if work > 4 * cells:  # BLAS is then quicker
        E, reach, X, sizes = (M.toarray() for M in (E, reach, X, sizes))
    return cleaned(sp.csr_array(E @ X), sp.csr_array(reach @ sizes))


def cleaned(X: sp.csr_array, sizes: sp.csr_array) -> tuple[sp.csr_array, sp.csr_array]:
    """Drop X's round-off, and return it with `sizes` on the very same pattern."""
    paired = X + 1j * sizes
    paired.data[np.abs(paired.data.real) <= ROUND_OFF * paired.data.imag] = 0
    paired.eliminate_zeros()
    paired.sort_indices()
    return paired.real.copy(), paired.imag.copy()


def _exact(
    X: sp.csr_array, sizes: sp.csr_array, pivots: Indices, width: int, tolerance: float
) -> sp.csr_array:
    """Set the entries that the echelon form dictates to exactly 0 or 1."""
    own = np.repeat(pivots, np.diff(X.indptr))
    dictated = np.zeros(X.shape[1], bool)
    dictated[pivots[pivots >= 0]] = True
    left_over = (X.indices < width) | (np.abs(X.data) <= tolerance * sizes.data)
    data = np.where(dictated[X.indices] | ((own < 0) & left_over), 0.0, X.data)
    live = np.flatnonzero(pivots >= 0)
    ones = sp.csr_array((np.ones(len(live)), (live, pivots[live])), shape=X.shape)
    return sp.csr_array((data, X.indices, X.indptr), shape=X.shape) + ones


def _vanishing(X: sp.csr_array, sizes: sp.csr_array, tolerance: float) -> Any:
    """Return a mask of the rows that have cancelled to within `tolerance`."""
    real = np.flatnonzero(np.abs(X.data) > tolerance * sizes.data)
    return np.diff(real.searchsorted(X.indptr)) == 0


def _pairs(counts: Any) -> float:
    return np.square(counts, dtype=float).sum()


def overlap(X: sp.csr_array, width: int | None = None) -> bool:
    """Say whether two rows share a column, among the first `width`."""
    return X.shape[0] > 1 and np.bincount(X.indices)[:width].max(initial=0) > 1


def _row_argmax(scores: Values, indptr: Any) -> Any:
    """Return the position of the first best entry of each row that has entries."""
    lengths = np.diff(indptr)
    starts = indptr[:-1][lengths > 0]
    best = np.repeat(np.maximum.reduceat(scores, starts), lengths[lengths > 0])
    ties = np.flatnonzero(scores == best)
    return ties[ties.searchsorted(starts)]

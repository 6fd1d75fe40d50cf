"""Gauss-Jordan elimination on a few, or very many, linear equations.

Each round pivots on a block of rows at once, so sparse rows take few rounds and dense ones take
one. The rounds are recorded, and can be replayed on right-hand sides.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Integers, Values
from sparseggm.linalg.equations.pivoting import Pivots, dense_pivots, sparse_pivots
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    column_counts,
    dense,
    drop_small,
    in_form_of,
    is_dense,
    largest,
    lengths,
    overlap,
    scaled,
    sparse,
    unit_rows,
)
from sparseggm.tolerances import DEPENDENT

# The rows left are pivoted densely once they have no more than this many cells for each nonzero.
# While progress is slow, the bound doubles with every round, up to the second figure.
SPARSE_ENOUGH, NEVER_DENSE = 16, 256
# Pivoting on a column that more rows than this share, such as a covariate's, fills them all.
CROWD = 64
# Sparse rows may grow by this factor, or to this many entries, for the sake of the best pivots.
MOST_FILL, HARMLESS_FILL = 8, 100_000


class Round(NamedTuple):
    """The row operation B ← keep·B + multiples·B[rows], where `keep` is 0 at those rows."""

    rows: Integers
    keep: Values
    multiples: Rows
    multiple_sizes: Rows

    def applied(self, B: Rows, sizes: Rows) -> tuple[Rows, Rows]:
        """Return the new B, and the sizes of its terms."""
        M, reach = self.multiples, self.multiple_sizes
        if not is_dense(B):
            M, reach = sparse(M), sparse(reach)
        return drop_small(
            scaled(B, self.keep) + M @ B[self.rows],
            scaled(sizes, self.keep) + reach @ sizes[self.rows],
        )


class Scaling(NamedTuple):
    """The only round that rows need if they share no column."""

    factors: Values

    def applied(self, B: Rows, sizes: Rows) -> tuple[Rows, Rows]:
        return scaled(B, self.factors), scaled(sizes, np.abs(self.factors))


class Echelon(NamedTuple):
    """Rows in their own places, whose columns at `pivots` are the identity.

    A dependent row has pivot -1, and has lost only multiples of independent rows. `log_scale` is
    log |det| of the independent rows as they were given, at the pivots.
    """

    rows: Rows
    pivots: Indices
    log_scale: float
    rounds: tuple[Round | Scaling, ...] = ()

    @property
    def has_mixed_rows(self) -> bool:
        return any(isinstance(operation, Round) for operation in self.rounds)

    def replayed(self, B: Rows) -> tuple[Rows, Rows]:
        """Return B after the same row operations, and the sizes of the terms of its entries."""
        sizes = abs(B)
        for operation in self.rounds:
            B, sizes = operation.applied(B, sizes)
        return B, sizes


def reduce_rows(X: Rows, weights: Values, sizes: Rows | None = None) -> Echelon:
    """Return X in reduced echelon form, each pivot about the largest weighted entry of its row.

    Columns of weight 0 are never pivots. `sizes` holds the terms that made X's entries, on X's
    pattern, if those have cancelled already.
    """
    if sizes is None and not overlap(X):
        return _normalised(X, weights)
    return _Elimination(X, weights, sizes).completed()


def reduce_sparingly(X: Rows, weights: Values) -> Echelon:
    """The same, but where the best pivots would fill sparse rows in, settle for worse ones."""
    if not overlap(X):
        return _normalised(X, weights)
    elimination = _Elimination(X, weights, crowd=CROWD)
    limit = max(MOST_FILL * lengths(X).sum(), HARMLESS_FILL)
    while elimination.advance():
        if not is_dense(elimination.X) and elimination.X.nnz > limit:
            return _Elimination(X, weights, crowd=1).completed()
    return elimination.completed()


def find_dependent(
    X: Rows, weights: Values, sizes: Rows | None = None, tolerance: float = DEPENDENT
) -> Echelon:
    """The same for the dependent rows alone. The others are left unfinished, to save their fill."""
    if sizes is None and not overlap(X):
        return _normalised(X, weights)
    return _Elimination(X, weights, sizes, tolerance, crowd=1, finish=False).completed()


def _normalised(X: Rows, weights: Values) -> Echelon:
    """Reduce rows that share no column."""
    pivots, divisors = largest(X, weights)
    divisors[pivots < 0] = 1
    if is_dense(X):
        rows = X / divisors[:, None]
    else:
        rows = sp.csr_array((X.data / divisors.repeat(lengths(X)), X.indices, X.indptr), X.shape)
    return Echelon(rows, pivots, np.log(np.abs(divisors)).sum(), (Scaling(1 / divisors),))


class _Elimination:
    """X and its sizes, part of the way. The `active` rows may still get a pivot.

    A column that more than `crowd` sparse rows share is a last resort. Unless they are to `finish`,
    rows are dropped once they have a pivot.
    """

    def __init__(
        self,
        X: Rows,
        weights: Values,
        sizes: Rows | None = None,
        tolerance: float = DEPENDENT,
        crowd: float = np.inf,
        finish: bool = True,
    ) -> None:
        self.X = choose_storage(X)
        self.sizes = abs(self.X) if sizes is None else in_form_of(self.X, sizes)
        self.weights, self.tolerance, self.crowd, self.finish = weights, tolerance, crowd, finish
        self.active, self.pivots = np.arange(X.shape[0]), np.full(X.shape[0], -1, np.int32)
        self.log_scale = 0.0
        self.rounds: list[Round] = []

    def completed(self) -> Echelon:
        while self.advance():
            pass
        return Echelon(self._tidied(), self.pivots, self.log_scale, tuple(self.rounds))

    def advance(self) -> bool:
        """Take one more round, if there is one."""
        if not len(self.active):
            return False
        block = self._dense_block() if is_dense(self.X) else self._sparse_block()
        if block is None:
            return False
        self.pivots[block.rows] = block.columns
        self.log_scale += block.log_scale
        if self.finish or self.pivots.min() < 0:
            self._apply(block)
        return True

    def _dense_block(self) -> Pivots | None:
        """Choose all the pivots that are left."""
        rows, self.active = self.active, self.active[:0]
        X, sizes = self.X[rows], self.sizes[rows]
        used = np.arange(X.shape[1]) if is_dense(X) else np.flatnonzero(column_counts(X))
        if not is_dense(X):
            used = used[self.weights[used] > 0]
            X, sizes = dense(X[:, used]), dense(sizes[:, used])
        block = dense_pivots(X, sizes, self.weights[used], self.tolerance)
        if not len(block.rows):
            return None
        return block._replace(rows=rows[block.rows], columns=used[block.columns])

    def _sparse_block(self) -> Pivots | None:
        """Choose rows that leave one another alone, unless the rest is better taken densely."""
        eligible = sparse(self.X[self.active])
        eligible.data *= (
            np.abs(eligible.data) > self.tolerance * sparse(self.sizes[self.active]).data
        )
        eligible.data *= self.weights[eligible.indices] > 0
        eligible.eliminate_zeros()
        alive = lengths(eligible) > 0
        self.active, eligible = self.active[alive], eligible[alive]
        if not (count := len(self.active)):
            return None
        block = sparse_pivots(eligible, self.weights, self.crowd)
        slow = SPARSE_ENOUGH * len(block.rows) < count
        bound = min(SPARSE_ENOUGH << len(self.rounds), NEVER_DENSE) if slow else SPARSE_ENOUGH
        cells = count * np.count_nonzero(column_counts(eligible))
        if len(block.rows) < count and cells <= bound * eligible.nnz:
            return self._dense_block()
        rows, self.active = self.active[block.rows], np.delete(self.active, block.rows)
        return block._replace(rows=rows)

    def _apply(self, block: Pivots) -> None:
        """Clear the block's columns in the other rows, and make the block the identity, or zero."""
        count, cells = self.X.shape[0], self.X.shape[0] * self.X.shape[1]
        task = f"Reducing {count:,} linear equations"
        if not is_dense(self.X) and self._products(block.inverse, block) > cells:  # BLAS is quicker
            memory.require(48 * cells, task)
            self.X, self.sizes = dense(self.X), dense(self.sizes)
        X, keep = self.X, np.ones(count)
        keep[block.rows] = 0
        multipliers = scaled(X[:, block.columns], -keep)
        if self.finish:
            multipliers = multipliers + unit_rows(block.rows, count, like=X).T
        multiples = multipliers @ in_form_of(X, block.inverse)
        multiple_sizes = abs(multipliers) @ in_form_of(X, block.inverse_sizes)
        if not is_dense(X):
            memory.require(64.0 * min(self._products(multiples, block), cells), task)
        self.rounds.append(Round(block.rows, keep, multiples, multiple_sizes))
        self.X, self.sizes = self.rounds[-1].applied(X, self.sizes)

    def _products(self, M: Rows, block: Pivots) -> int:
        """Count the terms of M times the block's rows."""
        return int(column_counts(M) @ lengths(self.X)[block.rows])

    def _tidied(self) -> Rows:
        """Return X with the entries that the echelon form dictates set to exactly 0 or 1."""
        X, live = self.X, self.pivots >= 0
        if not X.shape[1] or (live.all() and not self.finish):
            return X
        free = np.ones(X.shape[1], bool)
        free[self.pivots[live]] = False
        rows = scaled(X, free, axis=1) + unit_rows(self.pivots * live, len(free), like=X)
        if live.all():
            return rows
        left_over = scaled(drop_small(X, self.sizes, self.tolerance)[0], self.weights == 0, axis=1)
        return scaled(rows, live) + scaled(left_over, ~live)

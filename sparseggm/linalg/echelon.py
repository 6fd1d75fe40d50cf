"""Gauss-Jordan elimination on a few, or very many, linear equations.

Each round pivots on a block of rows at once, so sparse rows take few rounds and dense ones take
one. The rounds are recorded, and can be replayed on right-hand sides.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.pivoting import Pivots, dense_pivots, sparse_pivots
from sparseggm.linalg.rows import (
    Rows,
    cleaned,
    column_counts,
    dense,
    held,
    in_form_of,
    is_dense,
    largest,
    lengths,
    overlap,
    scaled,
    sparse,
    unit_rows,
)

# A row depends on the others if it cancels to this fraction of the terms that made it.
DEPENDENT = 1e-10
# The rows left are pivoted densely once they have no more than this many cells for each nonzero.
# The bound doubles with every round that makes slow progress, up to the second figure.
SPARSE_ENOUGH, NEVER_DENSE = 16, 256
# Pivoting on a column that more rows than this share, such as a covariate's, fills them all.
CROWD = 64
# Sparse rows may grow by this factor, or to this many entries, for the sake of the best pivots.
MOST_FILL, HARMLESS_FILL = 8, 100_000


class Round(NamedTuple):
    """The row operation B ← keep·B + multiples·B[rows], where `keep` is 0 at those rows."""

    rows: Any
    keep: Values
    multiples: Rows
    multiple_sizes: Rows

    def applied(self, B: Rows, sizes: Rows) -> tuple[Rows, Rows]:
        M, reach = self.multiples, self.multiple_sizes
        if is_dense(M) and not is_dense(B):
            M, reach = sparse(M), sparse(reach)
        return cleaned(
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


class _Policy(NamedTuple):
    tolerance: float = DEPENDENT
    crowd: float = np.inf  # a column that more rows share is a last resort
    most_entries: float = np.inf
    finish: bool = True  # the independent rows too


class _Filled(Exception):
    """Sparse rows have outgrown their limit."""


def reduce_rows(X: Rows, weights: Values, sizes: Rows = None) -> Echelon:
    """Return X in reduced echelon form, each pivot about the largest weighted entry of its row.

    Columns of weight 0 are never pivots. `sizes` holds the terms that made X's entries, on X's
    pattern, if those have cancelled already.
    """
    return _reduced(X, weights, sizes, _Policy())


def reduce_sparingly(X: Rows, weights: Values) -> Echelon:
    """The same, but where the best pivots would fill sparse rows in, settle for worse ones."""
    try:
        limit = max(MOST_FILL * lengths(X).sum(), HARMLESS_FILL)
        return _reduced(X, weights, None, _Policy(crowd=CROWD, most_entries=limit))
    except _Filled:
        return _reduced(X, weights, None, _Policy(crowd=1))


def find_dependent(
    X: Rows, weights: Values, sizes: Rows = None, tolerance: float = DEPENDENT
) -> Echelon:
    """The same for the dependent rows alone. The others are left unfinished, to save their fill."""
    return _reduced(X, weights, sizes, _Policy(tolerance, crowd=1, finish=False))


def _reduced(X: Rows, weights: Values, sizes: Rows, policy: _Policy) -> Echelon:
    if sizes is None and not overlap(X):
        return _normalised(X, weights)
    X = held(X)
    sizes = abs(X) if sizes is None else in_form_of(X, sizes)
    pivots, log_scale = np.full(X.shape[0], -1, np.int32), 0.0
    active, rounds = np.arange(X.shape[0]), []
    while len(active):
        block, active = _next_pivots(X, sizes, active, weights, policy, len(rounds))
        if block is None:
            break
        pivots[block.rows], log_scale = block.columns, log_scale + block.log_scale
        if not policy.finish and pivots.min() >= 0:
            return Echelon(X, pivots, log_scale)
        if not is_dense(X) and _work(X, block) > X.shape[0] * X.shape[1]:  # BLAS is then quicker
            memory.require(48 * X.shape[0] * X.shape[1], f"Reducing {len(pivots):,} equations")
            X, sizes = dense(X), dense(sizes)
        rounds.append(_round(X, block, policy.finish))
        X, sizes = rounds[-1].applied(X, sizes)
        if not is_dense(X) and X.nnz > policy.most_entries:
            raise _Filled
    X = _tidied(X, sizes, pivots, weights, policy.tolerance)
    return Echelon(X, pivots, log_scale, tuple(rounds))


def _work(X: sp.csr_array, block: Pivots) -> float:
    """Count the products that multiplying the block's rows by its inverse takes."""
    return column_counts(block.inverse) @ lengths(X)[block.rows]


def _normalised(X: Rows, weights: Values) -> Echelon:
    """Reduce rows that share no column."""
    pivots, divisors = largest(X, weights)
    divisors[pivots < 0] = 1
    if is_dense(X):
        rows = X / divisors[:, None]
    else:
        rows = sp.csr_array((X.data / divisors.repeat(lengths(X)), X.indices, X.indptr), X.shape)
    return Echelon(rows, pivots, np.log(np.abs(divisors)).sum(), (Scaling(1 / divisors),))


def _next_pivots(
    X: Rows, sizes: Rows, active: Any, weights: Values, policy: _Policy, done: int
) -> tuple[Pivots | None, Any]:
    """Return a block among the active rows, if there is one, and the rows still active after it."""
    tolerance = policy.tolerance
    if is_dense(X):
        block = dense_pivots(X[active], sizes[active], weights, tolerance)
        return block._replace(rows=active[block.rows]) if len(block.rows) else None, active[:0]
    eligible = X[active]
    eligible.data *= np.abs(eligible.data) > tolerance * sizes[active].data
    eligible.data *= weights[eligible.indices] > 0
    eligible.eliminate_zeros()
    if not (alive := lengths(eligible) > 0).any():
        return None, active[:0]
    active, eligible = active[alive], eligible[alive]
    block = sparse_pivots(eligible, weights, policy.crowd)
    used = np.flatnonzero(column_counts(eligible))
    slow = SPARSE_ENOUGH * len(block.rows) < len(active)
    bound = min(SPARSE_ENOUGH * 2 ** (done * slow), NEVER_DENSE)
    if len(block.rows) == len(active) or len(active) * len(used) > bound * eligible.nnz:
        return block._replace(rows=active[block.rows]), np.delete(active, block.rows)
    rest, bounds = (M[active][:, used].toarray() for M in (X, sizes))
    block = dense_pivots(rest, bounds, weights[used], tolerance)
    return block._replace(rows=active[block.rows], columns=used[block.columns]), active[:0]


def _round(X: Rows, block: Pivots, finish: bool) -> Round:
    """Clear the block's columns in the other rows, and make the block the identity, or zero."""
    count = X.shape[0]
    keep = np.ones(count)
    keep[block.rows] = 0
    multipliers = scaled(X[:, block.columns], -keep)
    if finish:
        multipliers = multipliers + unit_rows(block.rows, count, like=X).T
    inverse, reach = in_form_of(X, block.inverse), in_form_of(X, block.inverse_sizes)
    multiples, sizes = multipliers @ inverse, abs(multipliers) @ reach
    if not is_dense(X):
        fill = min(column_counts(multiples) @ lengths(X)[block.rows], count * X.shape[1])
        memory.require(64.0 * fill, f"Reducing {count:,} linear equations")
    return Round(block.rows, keep, multiples, sizes)


def _tidied(X: Rows, sizes: Rows, pivots: Indices, weights: Values, tolerance: float) -> Rows:
    """Set the entries that the echelon form dictates to exactly 0 or 1."""
    live = pivots >= 0
    free = np.ones(X.shape[1])
    free[pivots[live]] = 0
    rows = scaled(scaled(X, free, axis=1) + unit_rows(pivots * live, len(free), like=X), 1.0 * live)
    if live.all():
        return rows
    left_over = scaled(cleaned(X, sizes, tolerance)[0], 1.0 * (weights == 0), axis=1)
    return rows + scaled(left_over, 1.0 * ~live)

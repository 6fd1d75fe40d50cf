"""The Gram determinant det RRᵀ: the squared volume of rows, which densities on surfaces need."""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.linalg.arrays import Indices, Integers
from sparseggm.linalg.cholesky import cholesky
from sparseggm.linalg.equations.echelon import reduce_sparingly
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    column_counts,
    is_dense,
    largest,
    lengths,
    overlap,
    row_products,
    scaled,
)
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.updates import plus_gram, too_long


def log_gram_determinant(rows: Rows) -> float:
    """Return log det(RRᵀ), without squaring R's condition number."""
    if not rows.shape[0]:
        return 0.0
    if not overlap(rows := choose_storage(rows)):
        sizes = np.abs(largest(rows)[1]).clip(np.finfo(float).tiny)  # squares could overflow
        rows = scaled(rows, 1 / sizes)
        return float(np.log(row_products(rows, rows)).sum() + 2 * np.log(sizes).sum())
    echelon = reduce_sparingly(rows, np.ones(rows.shape[1]))
    if (echelon.pivots < 0).any():
        return -np.inf
    return 2 * echelon.log_scale + echelon_log_gram_determinant(
        choose_storage(echelon.rows), echelon.pivots
    )


def echelon_log_gram_determinant(R: Rows, pivots: Indices) -> float:
    """The same for R = [I B], where det(RRᵀ) is also det(I + BᵀB), which may be sparser."""
    if not overlap(R):
        return log_gram_determinant(R)
    if is_dense(R):
        with threads.safe_blas(len(R)):
            return float(np.linalg.slogdet(R @ R.T)[1])
    B = R[:, np.setdiff1d(R.indices, pivots)]
    long, width = too_long(B), B.shape[1]
    by_rows = min(_pairs(column_counts(R)), len(pivots) ** 2)
    by_columns = min(_pairs(lengths(B)[~long]), width**2) + long.sum() * width
    memory.require(
        24 * min(by_rows, by_columns), f"The Gram determinant of {len(pivots):,} constraints"
    )
    if by_rows <= by_columns:
        return cholesky(R @ R.T).logdet()
    # Long rows would fill BᵀB in, so they go through the determinant lemma.
    outer = B[long].toarray()
    factor = cholesky(plus_gram(Symmetric.trusted(sp.eye_array(width)), B[~long]).to_scipy())
    inner = np.eye(len(outer)) + outer @ factor.solve(outer.T)
    with threads.safe_blas(len(inner)):
        return factor.logdet() + float(np.linalg.slogdet(inner)[1])


def _pairs(counts: Integers) -> float:
    return np.square(counts, dtype=float).sum()

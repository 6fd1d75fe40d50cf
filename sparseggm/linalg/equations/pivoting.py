"""Choosing a block of pivots for one round of Gauss-Jordan elimination.

Each column has a weight, its unit, and a pivot is about the largest weighted entry of its row.
`sizes` holds the size of the terms that made each entry, against which round-off is judged.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.matrices.gauss_jordan import URGENT, choose_pivots
from sparseggm.linalg.arrays import Integers, Values
from sparseggm.linalg.equations.rows import Rows, column_counts, lengths, row_argmax

# A sparse row's pivot may be this much smaller than its largest entry, if it causes less fill.
THRESHOLD = 0.5
# From this many dense rows on, LAPACK is tried before the kernel...
MANY = 48
# ...and trusted if its inverse undoes each entry to this fraction of the terms, and no pivot is
# made of terms this many times its size. Neither test depends on units.
UNDONE, CANCELLED = 1e-13, 1e6


class Pivots(NamedTuple):
    """A square block to pivot on, and the log of its determinant's size."""

    rows: Integers
    columns: Integers
    inverse: Rows
    inverse_sizes: Rows
    log_scale: float


def sparse_pivots(X: sp.csr_array, weights: Values, crowd: float) -> Pivots:
    """Choose short rows that are zero at one another's pivots (Luby's independent set).

    No row is empty. A column that more than `crowd` rows share is a last resort.
    """
    counts, length = column_counts(X)[X.indices], lengths(X)
    magnitude = np.abs(X.data) * weights[X.indices]
    magnitude[counts > crowd] /= URGENT**2
    peak = np.maximum.reduceat(magnitude, X.indptr[:-1]).repeat(length)
    best = row_argmax((magnitude >= THRESHOLD * peak) / counts, X.indptr)
    priority = length + np.random.default_rng(0).random(len(length))
    i, j = X[:, X.indices[best]].nonzero()
    i, j = i[i != j], j[i != j]
    losers = np.where(priority[i] > priority[j], i, j)
    rows = np.delete(np.arange(len(length)), losers)
    values = X.data[best[rows]]
    inverse = sp.diags_array(1 / values, format="csr")
    return Pivots(rows, X.indices[best[rows]], inverse, abs(inverse), np.log(np.abs(values)).sum())


def dense_pivots(X: Values, sizes: Values, weights: Values, tolerance: float) -> Pivots:
    """Choose all the independent rows. The others cancel to within `tolerance` of their sizes."""
    count, width = X.shape
    memory.require(48 * X.size, f"Reducing {count:,} linear equations")
    if MANY <= count <= width:
        with threads.safe_blas(count):
            if pivots := _by_lapack(X, sizes, weights):
                return pivots
    most = min(count, width)
    work = np.zeros((2, count, width + most))
    work[0, :, :width], work[1, :, :width] = X, sizes
    columns, rows, values = np.empty(count, np.int32), np.empty(most, np.int32), np.empty(most)
    merits = np.empty(count)
    rank = choose_pivots(work[0], work[1], weights, tolerance, merits, columns, rows, values)
    rows, log_scale = rows[:rank], np.log(np.abs(values[:rank])).sum()
    inverse, inverse_sizes = work[:, rows, width : width + rank]
    return Pivots(rows, columns[rows], inverse, inverse_sizes, log_scale)


def _by_lapack(X: Values, sizes: Values, weights: Values) -> Pivots | None:
    """Choose a pivot in every row by LU, at the speed of BLAS, unless that has lost digits."""
    places = scipy.linalg.lu((X * weights).T, p_indices=True, check_finite=False)[0]
    columns = np.argsort(places)[: len(X)]
    block, sizes = X[:, columns], sizes[:, columns]
    with np.errstate(all="ignore"):
        height = (sizes * weights[columns]).max(axis=1, keepdims=True)
        across = (sizes / height).max(axis=0)
        lu, swaps, _ = scipy.linalg.lapack.dgetrf(block / height / across)
        inverse, singular = scipy.linalg.lapack.dgetri(lu, swaps, lwork=64 * len(X))
        inverse /= np.outer(across, height)
        terms = np.abs(inverse) @ sizes
        undone = np.abs(inverse @ block - np.eye(len(X))) <= UNDONE * terms
    if singular or not (
        weights[columns].all() and undone.all() and terms.diagonal().max() < CANCELLED
    ):
        return None
    log_scale = sum(np.log(np.abs(part)).sum() for part in (lu.diagonal(), height, across))
    return Pivots(np.arange(len(X)), columns, inverse, np.abs(inverse), log_scale)

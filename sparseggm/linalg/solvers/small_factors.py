"""Inverse Cholesky factors of a correction's capacitance matrix: dense, or a block per group."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import lapack

from sparseggm import threads
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows


class Members(NamedTuple):
    """The rows of group g are `rows[first[g] : first[g] + sizes[g]]`."""

    rows: NDArray[np.intp]
    first: NDArray[np.intp]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, group: Indices, groups: int = 0) -> "Members":
        count = np.bincount(group, minlength=groups)
        return cls(np.argsort(group, kind="stable"), count.cumsum() - count, count)


def inverse_cholesky(M: Rows, group: Indices | None = None) -> tuple[Rows, Values]:
    """Return L⁻¹ for M = LLᵀ, and L's diagonal, which has a NaN if M is not positive definite.

    M is dense, or is sparse with a diagonal block per group.
    """
    if group is None:
        with threads.safe_blas(len(M)):
            L, failed = lapack.dpotrf(M, lower=True)
        if failed:
            return M, _blame(M[None])[0]
        return lapack.dtrtri(L, lower=True)[0], L.diagonal()
    members, diagonal, entries = Members.of(group), np.empty(len(group)), []
    for size in np.unique(members.sizes[members.sizes > 0]):  # all blocks of one size at once
        blocks = members.rows[members.first[members.sizes == size, None] + np.arange(size)]
        rows, columns = np.repeat(blocks, size), np.tile(blocks, size).ravel()
        stack = np.asarray(M[rows, columns]).reshape(-1, size, size)
        with threads.safe_blas(size):
            inverses, diagonal[blocks] = _inverse_roots(stack)
        entries.append((inverses.ravel(), rows, columns))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sp.csr_array((values, (rows, columns)), shape=M.shape), diagonal


def _inverse_roots(stack: Values) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    try:
        L = np.linalg.cholesky(stack)
    except np.linalg.LinAlgError:
        return stack, _blame(stack)
    # Inverting the transpose swaps no rows, which would mix rows of very different scales.
    return np.linalg.inv(L.mT).mT, L.diagonal(axis1=1, axis2=2)


def _blame(stack: Values) -> Values:
    """Return diagonals with a NaN at the largest entry of the least direction, at unit diagonal."""
    scale = np.sqrt(np.abs(stack.diagonal(axis1=1, axis2=2))) + np.finfo(float).tiny ** 0.25
    values, vectors = np.linalg.eigh(stack / scale[:, None] / scale[..., None])
    worst = values[:, 0].argmin()
    scale[worst, np.abs(vectors[worst, :, 0]).argmax()] = np.nan
    return scale

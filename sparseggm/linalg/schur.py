"""Schur complements: what is left on the kept rows once the others are eliminated."""

from typing import overload

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.cholesky.conversions import list_leftovers
from sparseggm.linalg import blocks
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.arrays import Indices, Sparse, Values, row_numbers
from sparseggm.linalg.definiteness import least_eigenvalue, pivot_failure
from sparseggm.linalg.engine.cholesky_factor import PivotError
from sparseggm.linalg.engine.multifrontal import MultifrontalFactor
from sparseggm.linalg.engine.sweeps import Threads
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.structure.fronts import Plan, leftover_entries
from sparseggm.structure.tree import elimination_tree

BYTES_PER_ENTRY = 48  # the roots' blocks, their triplets, and the result as it is summed


@overload
def schur_complement(M: ArrayLike, keep: ArrayLike) -> Values: ...
@overload
def schur_complement(M: Sparse, keep: ArrayLike) -> sp.csr_array | sp.csc_array: ...
def schur_complement(M: ArrayLike | Sparse, keep: ArrayLike) -> Rows:
    """Return M₁₁ − M₁₂M₂₂⁻¹M₂₁, where block 1 is the rows `keep`, in that order.

    Parameters
    ----------
    M : sparse matrix or array_like
        A square matrix, which need not be symmetric or definite.
    keep : sequence of int, or array_like of bool
        Distinct rows, or a mask over them.

    Returns
    -------
    numpy.ndarray or sparse array
        It is sparse if M is.

    Raises
    ------
    numpy.linalg.LinAlgError
        If M₂₂ is singular.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.linalg.schur_complement([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], [0, 2])
    array([[ 1.5, -0.5],
           [-0.5,  1.5]])
    """
    whole = blocks.as_block(M, "M")
    if whole.shape[0] != whole.shape[1]:
        raise ValueError(f"M must be a square matrix, but its shape is {whole.shape}.")
    keep = row_numbers(keep, whole.shape[0], "keep")
    if sp.issparse(whole) and (matrix := Symmetric.trusted(whole)).is_symmetric():
        try:
            return eliminate(matrix, keep, None)[0].to_scipy().copy()
        except NotPositiveDefiniteError:
            pass  # an indefinite block can still be invertible
    rest = _others(keep, whole.shape[0])
    upper, lower = whole[keep], whole[rest]
    return upper[:, keep] - blocks.through(upper[:, rest], lower[:, rest], lower[:, keep])


def eliminate(
    matrix: Symmetric, keep: Indices, h: Values | None, label: Label = int
) -> tuple[Symmetric, Values | None]:
    """Return J₁₁ − J₁₂J₂₂⁻¹J₂₁ and h₁ − J₁₂J₂₂⁻¹h₂, by a factorisation that stops at block 1."""
    rest = _others(keep, matrix.n)
    if not len(rest) or not len(keep):
        return matrix.submatrix(keep), None if h is None else h[keep]
    # Only the kept rows that touch the rest change, and the others stay out of the factorisation.
    border = np.flatnonzero(matrix.count_entries(keep, rest)).astype(np.int32)
    active = _others(np.delete(keep, border), matrix.n)
    block = matrix if len(active) == matrix.n else matrix.submatrix(active)
    places = active.searchsorted(keep[border]).astype(np.int32)
    L = _factorise_others(block, places, lambda row: label(int(active[row])))
    rows, columns, data = _leftovers(L)
    lower = sp.csc_array((data, (border[rows], border[columns])), shape=(len(keep),) * 2)
    change = lower + lower.T - sp.diags_array(lower.diagonal())
    complement = Symmetric.trusted(matrix.submatrix(keep).to_scipy() + change)
    if h is None or not h[rest].any():
        return complement, None if h is None else h[keep]
    x, mode = h[active[L.order]], np.zeros(matrix.n)
    L.forward(x)
    L.backward(x)
    mode[active[L.order]] = x
    return complement, (h - matrix.to_scipy() @ mode)[keep]


def _factorise_others(matrix: Symmetric, keep: Indices, label: Label) -> MultifrontalFactor:
    rest, runner = _others(keep, matrix.n), Threads()
    order = np.concatenate([rest[analyse(matrix.submatrix(rest).pattern).order], keep])
    plan = Plan(matrix.pattern, elimination_tree(matrix.pattern, order), runner.workers(), keep)
    entries = leftover_entries(plan.fronts)
    memory.require(
        BYTES_PER_ENTRY * entries,
        f"Eliminating the other nodes fills in up to {entries:,} entries, which",
        "Keep fewer nodes, or nodes that split the rest into small pieces.",
    )
    try:
        L = MultifrontalFactor.factorise(matrix, plan, runner)
    except PivotError as error:
        raise pivot_failure(error, matrix, label) from None
    least_eigenvalue(matrix, L).check(label)
    return L


def _leftovers(L: MultifrontalFactor) -> tuple[Indices, Indices, Values]:
    """Return the lower triangles of the blocks that the roots leave, as triplets."""
    entries, end = leftover_entries(L.plan.fronts), 0
    (rows, columns), data = np.empty((2, entries), np.int32), np.empty(entries)
    for part, leftover in zip(L.plan.subtrees, L.runner.fetch(L.panels, "leftover"), strict=True):
        if part.parent < 0:
            roots = part.fronts[part.fronts["parent"] < 0]
            end += list_leftovers(
                roots, part.relative, leftover, rows[end:], columns[end:], data[end:]
            )
    return rows[:end], columns[:end], data[:end]


def _others(rows: Indices, n: int) -> Indices:
    return np.delete(np.arange(n, dtype=np.int32), rows)

"""Schur complements: what is left on the kept rows once the others are eliminated."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.cholesky.conversions import list_leftovers
from sparseggm.linalg import blocks
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.arrays import Indices, Values, row_numbers
from sparseggm.linalg.definiteness import check_not_singular, naming_pivots
from sparseggm.linalg.engine.frontal import FrontalTriangle
from sparseggm.linalg.engine.sweeps import Threads
from sparseggm.linalg.engine.triangle import gather
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.structure.fronts import Plan, leftover_entries
from sparseggm.structure.tree import elimination_tree

BYTES_PER_ENTRY = 48  # the roots' blocks, their triplets, and the result as it is summed


def schur_complement(M: Any, keep: Any) -> Any:
    """Return M₁₁ − M₁₂M₂₂⁻¹M₂₁, where block 1 is the rows `keep`, in that order.

    The result is sparse if M is. M need not be symmetric or definite, but M₂₂ must be invertible.

    >>> schur_complement([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], [0, 2])
    array([[ 1.5, -0.5],
           [-0.5,  1.5]])
    """
    M = blocks.as_block(M, "M")
    if M.shape[0] != M.shape[1]:
        raise ValueError(f"M must be a square matrix, but its shape is {M.shape}.")
    keep = row_numbers(keep, M.shape[0], "keep")
    if sp.issparse(M) and (matrix := Symmetric.trusted(M)).is_symmetric():
        try:
            return eliminate(matrix, keep, None)[0].to_scipy().copy()
        except NotPositiveDefiniteError:
            pass  # an indefinite block can still be invertible
    rest = _others(keep, M.shape[0])
    upper, lower = M[keep], M[rest]
    return upper[:, keep] - blocks.through(upper[:, rest], lower[:, rest], lower[:, keep])


def eliminate(
    matrix: Symmetric, keep: Indices, h: Values | None, label: Label = int
) -> tuple[Symmetric, Values | None]:
    """Return J₁₁ − J₁₂J₂₂⁻¹J₂₁ and h₁ − J₁₂J₂₂⁻¹h₂, by a factorisation that stops at block 1."""
    rest = _others(keep, matrix.n)
    if not len(rest) or not len(keep):
        return matrix.submatrix(keep), None if h is None else h[keep]
    order = np.concatenate([rest[analyse(matrix.submatrix(rest).pattern).order], keep])
    runner = Threads()
    plan = Plan(matrix.pattern, elimination_tree(matrix.pattern, order), runner.workers(), keep)
    entries = leftover_entries(plan.fronts)
    memory.require(
        BYTES_PER_ENTRY * entries,
        f"Eliminating the other nodes fills in up to {entries:,} entries, which",
        "Keep fewer nodes, or nodes that split the rest into small pieces.",
    )
    with naming_pivots(matrix, label):
        L = FrontalTriangle.factorise(matrix, plan, runner)
    check_not_singular(matrix, L, label)

    lower = _leftovers(L, len(keep), entries)
    change = lower + sp.tril(lower, -1).T
    complement = Symmetric.trusted(matrix.submatrix(keep).to_scipy() + change)
    if h is None:
        return complement, None
    x = gather(h, L.order)
    L.forward(x)
    L.backward(x)
    return complement, h[keep] - matrix.to_scipy()[:, keep].T @ L.unpermuted(
        np.pad(x, (0, len(keep)))
    )


def _leftovers(L: FrontalTriangle, n: int, entries: int) -> sp.csc_array:
    """Sum the lower triangles of the blocks that the roots leave."""
    rows, columns, data = (
        np.empty(entries, np.int32),
        np.empty(entries, np.int32),
        np.empty(entries),
    )
    end = 0
    for part, _, _, leftover in L.panels:
        if part.parent < 0:
            roots = part.fronts[part.fronts["parent"] < 0]
            end += list_leftovers(
                roots, part.relative, leftover, rows[end:], columns[end:], data[end:]
            )
    return sp.csc_array((data[:end], (rows[:end], columns[:end])), shape=(n, n))


def _others(rows: Indices, n: int) -> Indices:
    return np.delete(np.arange(n, dtype=np.int32), rows)

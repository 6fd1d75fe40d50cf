"""Covariances from a solve for each column, where there is no selected inverse."""

from collections.abc import Iterator

import numpy as np

from sparseggm.errors import NoFactorError
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, column_batches, dense, row_products, selection
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.progress import Progress

MOST_COLUMNS = 10_000  # more than this would be all the variances by another name


def block_by_solves(solver: Solver, n: int, rows: Indices, columns: Indices) -> Values:
    """Return Σ[rows][:, columns], by solves for the shorter side."""
    if len(rows) < len(columns):
        return block_by_solves(solver, n, columns, rows).T
    block = np.empty((len(rows), len(columns)))
    for batch, _, X in _solutions(solver, selection(columns, n)):
        block[:, batch] = X[rows]
    return (block + block.T) / 2 if np.array_equal(rows, columns) else block


def forms_by_solves(solver: Solver, A: Rows) -> Values:
    """Return the diagonal of AΣAᵀ."""
    forms = np.empty(A.shape[0])
    for batch, B, X in _solutions(solver, A):
        forms[batch] = row_products(B, X.T)
    return forms


def _solutions(solver: Solver, A: Rows) -> Iterator[tuple[slice, Values, Values]]:
    """Yield each batch, its rows B, and ΣBᵀ."""
    if (count := A.shape[0]) > MOST_COLUMNS:
        raise NoFactorError(
            f"The iterative backend takes a solve for each of these {count:,} nodes or rows, and "
            f"does at most {MOST_COLUMNS:,} in a call. Use estimate_variance() for many nodes, or "
            "sample() for anything else."
        )
    with Progress() as progress:
        for batch in column_batches(*A.shape):
            progress.stage(f"covariances: {batch.start:,} of {count:,} done")
            B = dense(A[batch])
            yield batch, B, solver.solve(B.T)

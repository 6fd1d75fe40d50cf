"""The determinant of a prior that differs from a recent one only in the scales of its blocks."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.rows import Rows, sparse
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.recent import recall_variants
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.structure import Structure
from sparseggm.tolerances import EPS, INACCURATE, PROPORTIONAL

PIECE = 2**14


class _Known(NamedTuple):
    data: Values
    diagonal: Values
    logdet: float


def rescaled_logdet(J: Symmetric, structure: Structure, solver: Callable[[], Solver]) -> float:
    """Return J's log determinant on its surface, and call for the `solver` only if J is new.

    Let J = diag(c)·J₀, where c is constant on each block that J, the constraints and the null
    vectors join. Then each dimension that is left of a block multiplies the determinant by its c.
    """
    lost = structure.A, structure.improper.rows
    variants: deque[_Known] = recall_variants(("prior", J.pattern, lost), J.data.nbytes)
    diagonal = J.diagonal()
    for known in variants.copy():
        c = np.divide(diagonal, known.diagonal, out=np.ones(J.n), where=known.diagonal != 0)
        if (c > 0).all() and are_close(J.data, known.data * c[J.indices]):
            scales = [_scale_of_each(rows, c) for rows in lost if rows.shape[0]]
            if not any(np.isnan(each).any() for each in scales):
                return known.logdet + float(np.log(c).sum() - sum(np.log(s).sum() for s in scales))
    logdet = solver().logdet()
    if EPS * solver().condition < INACCURATE:  # else J's last digits matter, and `c` misses those
        variants.appendleft(_Known(J.data, diagonal, logdet))
    return logdet


def _scale_of_each(rows: Rows, c: Values) -> Values:
    """Return the c of each row's nodes, or NaN unless every row has just one."""
    rows = sparse(rows)
    first = c[rows.indices[rows.indptr[:-1]]]
    return (
        first if are_close(c[rows.indices], first.repeat(np.diff(rows.indptr))) else first * np.nan
    )


def are_close(first: Values, second: Values, ratio: float = 1.0) -> bool:
    """Say whether first = ratio·second, a piece at a time, so as to stop at the first miss."""
    pieces = (slice(start, start + PIECE) for start in range(0, len(first), PIECE))
    return all(
        (np.abs(first[at] - ratio * second[at]) <= PROPORTIONAL * np.abs(first[at])).all()
        for at in pieces
    )

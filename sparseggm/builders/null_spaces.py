"""The null spaces of intrinsic models, written down directly in echelon form."""

from itertools import permutations

import numpy as np
from scipy import sparse

from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import selection
from sparseggm.linalg.matrix import Symmetric


def piece_numbers(J: Symmetric) -> np.ndarray:
    """Return the number of each node's connected piece."""
    from sparseggm.structure.separation import UndirectedSearch

    return UndirectedSearch(J.pattern).components([])


def levels(pieces: np.ndarray) -> Basis:
    """Return a row for each numbered piece, which is 1 on its nodes."""
    if not pieces.any():
        return polynomials(len(pieces), 1)
    steps = np.arange(len(pieces) + 1, dtype=np.int32)
    rows = sparse.csc_array((np.ones(len(pieces)), pieces, steps)).tocsr()
    return Basis(rows, rows.indices[rows.indptr[:-1]])


def single_nodes(chosen: np.ndarray) -> Basis:
    """Return a row for each node under a mask."""
    nodes = np.flatnonzero(chosen).astype(np.int32)
    return Basis(selection(nodes, len(chosen)), nodes) if len(nodes) else Basis.empty(len(chosen))


def polynomials(n: int, count: int, times: np.ndarray | None = None) -> Basis:
    """Return the polynomials of degree below `count` at n times, or 0..n-1, in Lagrange's form."""
    if (count := min(count, n)) == 0:
        return Basis.empty(n)
    # A chain held at its pivots is far better conditioned if they are away from its ends.
    pivots = ((np.arange(count) + 0.5) * n / count).astype(np.int32)
    t = np.arange(n, dtype=np.int32)
    x, values = t if times is None else times, np.ones((count, n))
    for k, other in permutations(range(count), 2):
        values[k] *= (x - x[pivots[other]]) / (x[pivots[k]] - x[pivots[other]])
    starts = np.arange(count + 1, dtype=np.int32) * n  # fits: a chain's J is larger
    rows = sparse.csr_array((values.ravel(), np.concatenate([t] * count), starts), (count, n))
    if count > 1:
        rows.eliminate_zeros()
    return Basis(rows, pivots)

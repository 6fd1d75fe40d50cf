"""Many rows that act on separate components: finding those, and sharing solves among them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.rows import Rows
from sparseggm.structure.pattern import Pattern

# Up to this many right-hand sides, looking for components costs more than it can save.
FEW = 16
# Each trial sets aside the nodes and rows whose degree is within this factor of the last trial's.
DEGREE_STEP = 4


class Groups(NamedTuple):
    """The component of each node and of each row, once those marked -1 are set aside."""

    of_node: Indices
    of_row: Indices
    solves: int

    def hubs(self, n: int) -> Indices:
        return np.flatnonzero(self.of_node[:n] < 0).astype(np.int32)


def find_groups(J: Symmetric, R: Rows) -> Groups | None:
    """Split J's graph and R's rows so that they need few right-hand sides, if that helps.

    A group's k-th row shares its solve with the k-th row of every other group. Hubs, such as an
    intercept, and rows that span the groups are set aside, at the cost of a solve each.
    """
    if (least := R.shape[0]) <= FEW:
        return None
    from sparseggm.structure.separation import UndirectedSearch

    n = R.shape[1]  # columns beyond J's are nodes with no edges, and are never set aside
    graph = Pattern(np.pad(J.indptr, (0, n - J.n), "edge"), J.indices)
    search, best = UndirectedSearch(graph).coupled(R), None
    pieces = UndirectedSearch(Pattern(search.indptr, search.indices))  # with the rows visible
    degree = np.diff(search.indptr)
    threshold, tried = float(degree.max()), -1
    while least > FEW and threshold >= 1:
        aside = degree > threshold
        aside[J.n : n] = False
        aside[n:] |= abs(R) @ aside[:n] > 0
        threshold /= DEGREE_STEP
        if (count := int(aside.sum())) >= least:
            break
        if count > tried:
            group, tried = pieces.components(np.flatnonzero(aside).astype(np.int32)), count
            cost = count + np.bincount(group[n:] + 1)[1:].max(initial=0)
            if 2 * cost <= R.shape[0] and cost < least:
                least, best = cost, Groups(group[:n], group[n:], cost)
    return best


def pooled_solve(
    solve: Callable[[Values], Values], B: sp.csr_array, group: Indices, group_of_node: Indices
) -> sp.csr_array:
    """Return solve(Bᵀ), sparse, where row k of B and its solution lie within `group[k]`."""
    order, starts, sizes = _runs(group)
    slot = np.empty(len(group), np.int64)
    slot[order] = np.arange(len(group)) - np.repeat(starts, sizes)
    n, width = B.shape[1], int(sizes.max())
    require_columns(n, width)
    pooled = np.zeros((n, width))
    pooled[B.indices, np.repeat(slot, np.diff(B.indptr))] = B.data
    # The spare last group has no rows, and answers for the nodes that are set aside.
    first, count = np.zeros((2, max(group.max(), group_of_node.max()) + 2), np.int64)
    first[group[order[starts]]], count[group[order[starts]]] = starts, sizes
    lengths = count[group_of_node]
    nodes, slots = (np.arange(width) < lengths[:, None]).nonzero()
    entries = solve(pooled)[nodes, slots], order[first[group_of_node[nodes]] + slots]
    return sp.csr_array((*entries, np.append(0, lengths.cumsum())), shape=(n, len(group)))


def inverse_root(M: Any, group: Indices | None) -> tuple[Any, Values]:
    """Return L⁻¹ for M = LLᵀ, and L's diagonal, which is NaN where M is not positive definite.

    M is dense, or is sparse with a diagonal block per group.
    """
    if group is None:
        L, failed = lapack.dpotrf(M, lower=True)
        if not failed:
            return lapack.dtrtri(L, lower=True)[0], L.diagonal()
        inverse, diagonal = _inverse_roots(M[None])
        return inverse[0], diagonal[0]
    order, starts, sizes = _runs(group)
    diagonal, triples = np.empty(len(group)), []
    for size in np.unique(sizes):
        members = order[starts[sizes == size, None] + np.arange(size)]
        rows, columns = np.repeat(members, size), np.tile(members, size).ravel()
        blocks = np.asarray(M[rows, columns]).reshape(-1, size, size)
        inverse, diagonal[members] = _inverse_roots(blocks)
        triples.append((inverse.ravel(), rows, columns))
    values, rows, columns = map(np.concatenate, zip(*triples, strict=True))
    return sp.csr_array((values, (rows, columns)), shape=M.shape), diagonal


def require_columns(n: int, count: int) -> None:
    """Refuse a correction of `count` dense columns that cannot fit, with its workspace."""
    memory.require(
        48 * n * count,
        f"Solving for {count:,} constraints or dense rows that interact, over {n:,} nodes,",
        "Use fewer, or observe sparse rows with a small noise variance instead.",
    )


def _inverse_roots(blocks: Values) -> tuple[Any, Any]:
    try:
        L = np.linalg.cholesky(blocks)
    except np.linalg.LinAlgError:
        # Blame the largest entry of the worst direction, at unit diagonal.
        scale = np.sqrt(np.abs(blocks.diagonal(axis1=1, axis2=2))) + np.finfo(float).tiny ** 0.25
        values, vectors = np.linalg.eigh(blocks / scale[:, None] / scale[..., None])
        worst = values[:, 0].argmin()
        scale[worst, np.abs(vectors[worst, :, 0]).argmax()] = np.nan
        return blocks, scale
    # Inverting the transpose swaps no rows, which would mix rows of very different scales.
    return np.linalg.inv(L.mT).mT, L.diagonal(axis1=1, axis2=2)


def _runs(group: Indices) -> tuple[Any, Any, Any]:
    """Return the order that sorts `group`, and where each run starts in it and how long it is."""
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    return order, starts, np.diff(starts, append=len(group))

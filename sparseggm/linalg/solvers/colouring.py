"""Colouring of right-hand sides: rows that act on separate components share their solves.

Curtis, Powell and Reid, "On the estimation of sparse Jacobian matrices" (1974).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.linalg.arrays import Indices
from sparseggm.linalg.equations.rows import Rows, lengths
from sparseggm.linalg.recent import recall
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.small_factors import Members
from sparseggm.linalg.updates import BORDER_BYTES
from sparseggm.structure.pattern import Pattern, starts_of

# Up to this many right-hand sides, looking for components costs more than it can save.
FEW = 16
# Each trial sets aside the nodes and rows whose degree is within this factor of the last trial's.
DEGREE_STEP = 4


class Groups(NamedTuple):
    """The component of each node and of each row, once those marked -1 are set aside."""

    of_node: Indices
    of_row: Indices
    solves: int

    def hubs(self) -> Indices:
        return np.flatnonzero(self.of_node < 0).astype(np.int32)


def find_groups(J: Pattern, R: Rows) -> Groups | None:
    """Split J's graph and R's rows so that they need few right-hand sides, if that helps.

    A group's k-th row shares its solve with the k-th row of every other group. Hubs, such as an
    intercept, and rows that span the groups are set aside, at the cost of a solve each. R's columns
    beyond J's are nodes with no edges, and are never hubs.
    """
    return recall(("groups", J, R), lambda: _split(J, R)) if R.shape[0] > FEW else None


def _split(J: Pattern, R: Rows) -> Groups | None:
    from sparseggm.structure.separation import UndirectedSearch

    count, width = R.shape
    # One graph on the nodes and then the rows, in which a row neighbours its nodes.
    nodes = Pattern(np.pad(J.indptr, (0, width - J.n), "edge"), J.indices)
    coupled = UndirectedSearch(nodes).coupled(R)
    graph = UndirectedSearch(Pattern(coupled.indptr, coupled.indices))
    degree = np.diff(coupled.indptr)
    best, fewest, tried = None, count // 2 + 1, -1  # colouring must at least halve the solves
    threshold = float(degree.max())
    while threshold >= 1 and (best is None or fewest > FEW):
        is_aside = degree > threshold
        is_aside[J.n : width] = False
        is_aside[width:] |= abs(R) @ is_aside[:width] > 0
        aside = np.flatnonzero(is_aside).astype(np.int32)
        if len(aside) >= fewest:
            break
        if len(aside) > tried:
            group, tried = graph.components(aside), len(aside)
            of_node, of_row = group[:width], group[width:]
            solves = len(aside) + np.bincount(of_row[of_row >= 0]).max(initial=0)
            if solves < fewest:
                best, fewest = Groups(of_node, of_row, solves), solves
        threshold /= DEGREE_STEP
    return best


def coloured_solve(
    solver: Solver, B: sp.csr_array, group: Indices, group_of_node: Indices
) -> sp.csr_array:
    """Return ΣBᵀ, sparse, where row k of B and its solution lie within `group[k]`."""
    # The spare last group has no rows, and answers for the nodes that are set aside.
    rows, first, count = Members.of(group, max(group.max(), group_of_node.max()) + 2)
    slot = np.empty(len(group), np.int64)  # each row's place within its group
    slot[rows] = np.arange(len(group)) - first.repeat(count)
    n, solves = B.shape[1], int(count.max())
    require_columns(n, solves)
    merged = np.zeros((n, solves))
    merged[B.indices, slot.repeat(lengths(B))] = B.data

    filled = count[group_of_node]  # the slots that mean something at each node
    nodes, slots = (np.arange(solves) < filled[:, None]).nonzero()
    values, columns = solver.solve(merged)[nodes, slots], rows[first[group_of_node[nodes]] + slots]
    return sp.csr_array((values, columns, starts_of(filled)), shape=(n, len(group)))


def require_columns(n: int, count: int) -> None:
    """Refuse a correction of `count` dense columns that cannot fit, with its workspace."""
    memory.require(
        BORDER_BYTES * n * count,
        f"Solving for {count:,} constraints or dense rows that interact, over {n:,} nodes,",
        "Use fewer, or observe sparse rows with a small noise variance instead.",
    )

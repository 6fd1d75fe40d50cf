"""Solving with I − Bᵀ, where B is the weight matrix of a DAG."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm import threads
from sparseggm.kernels.graphs import acyclic as kernels
from sparseggm.kernels.graphs.acyclic import Rows
from sparseggm.linalg.arrays import Values, for_kernels

# A sweep that holds this many covariances per node keeps up with a sparse factorisation.
NARROW = 256
# So does any sweep of this many steps, which also bounds its memory.
SHORT_SWEEP = 2**24
# A block of covariances is computed in batches of about this many numbers.
BATCH = 2**22
# An error lists this many nodes of a cycle.
LISTED = 12


class Arcs:
    """The arcs of a DAG, from a canonical csr_array B[parent, child]. Refuses a cycle.

    Throughout, x = Bᵀx + e, where e has independent entries with variances `noise`.
    """

    def __init__(self, B: sparse.csr_array, label: Callable[[int], Hashable] = int) -> None:
        self.n = B.shape[0]
        self.size = self.n + B.nnz
        if self.size >= 2**30:
            raise ValueError(f"A DAG of {self.size:,} nodes and arcs is too large to index.")
        self.children, self.parents = _rows(B), _rows(B.tocsc())
        self.order = np.empty(self.n, np.int32)
        waiting = np.diff(self.parents.indptr)
        if kernels.sort_topologically(*self.children[:2], waiting, self.order) < self.n:
            cycle = self._cycle(waiting > 0)
            shown = [repr(label(v)) for v in cycle[:LISTED]] + ["..."] * (len(cycle) > LISTED)
            raise ValueError(
                f"The arcs form a cycle: {' -> '.join([*shown, shown[0]])}. "
                "A DAG has none: remove or reverse one of these arcs."
            )

    def push_down(self, X: Values) -> Values:
        """Overwrite each row e of X with its x."""
        return self._push(kernels.push_down, X)

    def push_up(self, X: Values) -> Values:
        """Overwrite each row a of X with the u for which aᵀx = uᵀe."""
        return self._push(kernels.push_up, X)

    def covariance(self, noise: Values, rows: NDArray[Any], columns: NDArray[Any]) -> Values:
        """Return a block of Cov(x), in two passes over the arcs for each row."""
        block = np.empty((len(rows), len(columns)))
        step = max(BATCH // max(self.n, 1), 2)
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            X = np.zeros((len(batch), self.n))
            X[np.arange(len(batch)), batch] = 1
            with np.errstate(over="ignore", invalid="ignore"):  # callers test the result
                block[start : start + step] = self.push_down(self.push_up(X) * noise)[:, columns]
        return block

    def quadratic_forms(self, noise: Values, A: sparse.csr_array, budget: float) -> Values | None:
        """Return Var(Ax) from each row's ancestors, or None if that takes over `budget` steps."""
        position, heap = np.empty((2, self.n), np.int32)
        position[self.order] = np.arange(self.n, dtype=np.int32)
        out = np.empty(A.shape[0])
        work = np.zeros(self.n), np.zeros(self.n, bool), heap
        finished = kernels.sum_over_ancestors(
            self.parents, self.order, position, noise, _rows(A), float(budget), *work, out
        )
        return out if finished else None

    def swept_variances(self, noise: Values) -> Values | None:
        """Return Var(x) from one pass, or None if too many nodes await a child at once."""
        free, slot = np.empty((2, self.n), np.int32)
        waiting = np.diff(self.children.indptr)
        width = kernels.assign_slots(self.parents, self.order, waiting, free, slot)
        if width > NARROW and width * self.size > SHORT_SWEEP:
            return None
        out = np.empty(self.n)
        kernels.sweep_variances(
            self.parents, self.order, noise, slot, np.zeros((width, width)), out
        )
        return out

    def _push(self, kernel: Callable[..., None], X: Values) -> Values:
        threads.over_ranges(kernel, len(X), self.parents, self.order, X, work=len(X) * self.size)
        return X

    def _cycle(self, stuck: NDArray[np.bool_]) -> list[int]:
        """Return a cycle. Each stuck node has a stuck parent, so climbing must come round."""
        indptr, indices, _ = self.parents
        step: dict[int, int] = {}
        v = int(stuck.argmax())
        while v not in step:
            step[v] = len(step)
            parents = indices[indptr[v] : indptr[v + 1]]
            v = int(parents[stuck[parents].argmax()])
        return [v, *reversed(list(step)[step[v] + 1 :])]


def _rows(A: Any) -> Rows:
    indptr, indices = for_kernels(A.indptr, np.int32), for_kernels(A.indices, np.int32)
    return Rows(indptr, indices, for_kernels(A.data, np.float64))

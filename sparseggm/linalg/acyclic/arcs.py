"""Solving with I − Bᵀ, where B is the weight matrix of a DAG."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm import memory, threads
from sparseggm.kernels.graphs import acyclic as kernels
from sparseggm.kernels.graphs.compressed import Compressed, is_upper_triangular, transpose
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.compressed import entries, entry_rows, to_scipy

# Vectors go through the arcs in batches of about this many numbers, which stay in the cache,
BATCH = 2**17
# but at least a cache line of them at each node.
LEAST_BATCH = 8
# BLAS does this many multiplications in the time that a push takes for one.
BLAS_SPEED = 6
# Calling LAPACK costs this many such multiplications, and filling a dense matrix this many a cell.
LAPACK_START, CELL_COST = 2**15, 8
# An error lists this many nodes of a cycle.
LISTED = 12


class Arcs:
    """The arcs of a DAG, from the rows of B[parent, child]. Refuses a cycle.

    Throughout, x = Bᵀx + e, where e has independent entries with variances `noise`.
    """

    def __init__(self, children: Compressed, label: Callable[[int], Hashable] = int) -> None:
        self.n = len(children.indptr) - 1
        self.size = self.n + len(children.data)
        self.children, self.parents = children, Compressed(*map(np.empty_like, children))
        waiting = np.zeros(self.n, np.int32)
        transpose(children, self.parents, waiting)
        self.order = self.position = np.arange(self.n, dtype=np.int32)
        if is_upper_triangular(children):  # then passes read memory in order
            return
        self.order = np.empty(self.n, np.int32)
        if kernels.sort_topologically(children, waiting, self.order) < self.n:
            cycle = self._cycle(waiting > 0)
            shown = [repr(label(v)) for v in cycle[:LISTED]] + ["..."] * (len(cycle) > LISTED)
            raise ValueError(
                f"The arcs form a cycle: {' -> '.join([*shown, shown[0]])}. "
                "A DAG has none: remove or reverse one of these arcs."
            )
        self.position[self.order] = self.position.copy()

    def residuals(self, *, dense: bool) -> Values | sparse.csr_array:
        """Return I − Bᵀ, as an array or a csr_array."""
        if not dense:
            return sparse.eye_array(self.n, format="csr") - to_scipy(self.parents)
        A = np.eye(self.n)
        A[entry_rows(self.parents), self.parents.indices] = -self.parents.data
        return A

    def into(self, children: NDArray[np.bool_]) -> Arcs:
        """Return only the arcs that lead into these nodes."""
        return Arcs(entries(self.children, children[self.children.indices]))

    def push_down(self, X: Values, *, squared: bool = False) -> Values:
        """Overwrite each column e of X with its x, under the weights or their squares."""
        parents = self.parents._replace(data=self.parents.data**2) if squared else self.parents
        kernels.push_down(parents, self.order, X)
        return X

    def push_up(self, X: Values) -> Values:
        """Overwrite each column a of X with the u for which aᵀx = uᵀe."""
        kernels.push_up(self.parents, self.order, X)
        return X

    def covariance(self, noise: Values, rows: Indices, columns: Indices) -> Values:
        """Return a block of Cov(x), in two passes over the arcs for each column."""
        block = np.empty((len(rows), len(columns)))
        if self.dense_cost() < len(columns) * self.size:
            from scipy.linalg.lapack import dlauum

            root = self.dense_root(noise)
            with threads.safe_blas(self.n):
                lower = dlauum(root.T, overwrite_c=True)[0].T
            place = self.n - 1 - self.position
            kernels.gather_symmetric(lower, place[rows], place[columns], block)
            return block

        def fill(batch: slice) -> None:
            X = self.push_up(self.unit_columns(columns[batch]))
            X *= noise[:, None]
            block[:, batch] = self.push_down(X).take(rows, axis=0)

        self.in_batches(fill, len(columns))
        if np.array_equal(rows, columns):
            kernels.symmetrise(block)
        return block

    def dense_cost(self) -> float:
        """Return the time of `dense_root`, in multiplications by a weight."""
        cost = LAPACK_START + self.n**2 * (CELL_COST + self.n / 6 / BLAS_SPEED)
        return cost if memory.fits(8 * self.n**2) else math.inf

    def dense_root(self, noise: Values) -> Values:
        """Return the lower triangle L with Cov(x) = LᵀL, where x stands in reverse `order`."""
        from scipy.linalg.lapack import dtrtri

        L = np.eye(self.n)
        kernels.subtract_reversed(self.children, self.position, L)
        L = dtrtri(L.T, unitdiag=True, overwrite_c=True)[0].T
        with np.errstate(over="ignore", invalid="ignore"):  # callers test the result
            L *= np.sqrt(noise[self.order[::-1], None])
        return L

    def unit_columns(self, nodes: Indices) -> Values:
        """Return these columns of the identity."""
        X = np.zeros((self.n, len(nodes)))
        X[nodes, np.arange(len(nodes))] = 1
        return X

    def in_batches(self, work: Callable[[slice], None], count: int) -> None:
        """Call `work` on slices of `count` columns, on several threads if they are many."""
        width = max(BATCH // max(self.n, 1), LEAST_BATCH)

        def share(start: int, stop: int) -> None:
            start, stop = start * LEAST_BATCH, min(stop * LEAST_BATCH, count)
            with np.errstate(over="ignore", invalid="ignore"):  # callers test the result
                for first in range(start, stop, width):
                    work(slice(first, min(first + width, stop)))

        groups = -(-count // LEAST_BATCH)
        threads.over_ranges(share, groups, work=(groups - 1) * LEAST_BATCH * self.size)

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

"""Algebraic multigrid by plain aggregation, with two conjugate gradient steps on each level.

Unlike smoothed aggregation it never adds entries, whatever the graph, and is quick to set up.
Notay and Vassilevski, "Recursive Krylov-based multigrid cycles" (2008).
"""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.iterative import aggregation, krylov
from sparseggm.linalg.analysis import Analysis
from sparseggm.linalg.arrays import Indices, Values, for_kernels
from sparseggm.linalg.iterative.conjugate_gradients import Jacobi
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.cholesky import Cholesky

COARSEST = 2000  # so many nodes are quick to factorise, even if their factor is full
DAMPING = 1.6  # any factor under 2 converges
ENOUGH = 0.25  # a first step that shrinks the residual so far needs no second


class Multigrid(Jacobi):
    """J, preconditioned by a damped Jacobi step on each side of a solve on its aggregates."""

    def __init__(self, J: Symmetric, label: Label) -> None:
        memory.require(16 * len(J.data) + 80 * J.n, "Multigrid")
        super().__init__(J, label)
        self.weights = self._smoother()
        self._aggregates, count = self._aggregate()
        nodes = np.flatnonzero(self._aggregates >= 0).astype(np.int32)
        sums = sp.csr_array((np.ones(len(nodes)), (self._aggregates[nodes], nodes)), (count, J.n))
        firsts, members = self._members = [
            for_kernels(a, np.int32) for a in (sums.indptr, sums.indices)
        ]
        self._coarse = _level(_galerkin(J, sums), lambda k: label(int(members[firsts[k]])))

    def improve(
        self, r: Values, z: Values, q: Values, spare: Values, rz: float, qz: float
    ) -> tuple[Values, float, float]:
        coarse = np.empty(self._coarse.J.n)
        self.over_rows(krylov.residual, *self.J, z, r, spare)
        threads.over_ranges(krylov.restrict, len(coarse), *self._members, spare, coarse)
        self.over_rows(krylov.prolong, self._aggregates, self._correction(coarse), z)
        return spare, *self.summed(krylov.smooth, *self.J, z, r, self.weights, q, spare)

    def _correction(self, r: Values) -> Values:
        """Solve roughly on the coarse level. A second step must not make it cost more than ours."""
        if isinstance(self._coarse, Cholesky):
            return self._coarse.solve(r)
        steps = self._coarse.iterate(x := np.zeros(len(r)), r)
        is_small = 2 * len(self._coarse.J.data) <= len(self.J.data)
        if (before := next(steps)) and next(steps) > ENOUGH * before and is_small:
            next(steps)
        return x

    def _smoother(self) -> Values:
        """Return Jacobi weights that are sure to converge, and do not depend on the nodes' units.

        By Gershgorin's theorem J ⪯ diag(|J|v / v) for any positive v. Power steps make that tight.
        """
        v = np.sqrt(self.weights)
        for _ in range(2):
            v = self.weights * self.sizes(v)
        return DAMPING * v / self.sizes(v)

    def _aggregate(self) -> tuple[Indices, int]:
        """Return each node's aggregate, negative if none, and their number. None has one member."""
        least, aggregates = np.empty(self.J.n), np.empty(self.J.n, np.int32)
        self.over_rows(aggregation.measure_pulls, *self.J, least, aggregates)
        count = aggregation.gather_followers(*self.J, least, aggregates)
        count = aggregation.attach_the_rest(*self.J, least, aggregates.copy(), aggregates, count)
        return aggregates, count


def _level(J: Symmetric, label: Label) -> Multigrid | Cholesky:
    if J.n > COARSEST:
        return Multigrid(J, label)
    cholesky = Cholesky(J, Analysis(J.pattern, "auto"), "native", label)
    cholesky.weakest.check(label)
    return cholesky


def _galerkin(J: Symmetric, sums: sp.csr_array) -> Symmetric:
    """Return SJSᵀ."""
    rows, spread = J.to_scipy().T, sums.T.tocsr()
    shares = threads.over_ranges(
        lambda start, stop: sums[start:stop] @ rows @ spread, sums.shape[0], work=rows.nnz
    )
    half = sp.vstack(shares, "csr") / 2
    return Symmetric.trusted(half + half.T)

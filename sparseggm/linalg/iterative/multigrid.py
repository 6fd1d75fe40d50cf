"""Algebraic multigrid by plain aggregation, in an over-relaxed W-cycle.

Unlike smoothed aggregation it never adds entries, whatever the graph, and is quick to set up. It
assumes that the weak directions are nearly constant on neighbours, as they are in common units.
Unlike a K-cycle it is linear, so CG keeps its hold on outlying eigenvalues, such as an intercept's.
Axelsson and Vassilevski, "Algebraic multilevel preconditioning methods" (1989).
"""

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.iterative import aggregation, krylov
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.definiteness import not_positive_along
from sparseggm.linalg.iterative.operator import Operator
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.cholesky import Cholesky, checked_cholesky
from sparseggm.linalg.updates import pattern_of

COARSEST = 2000  # so many nodes are quick to factorise, even if their factor is full
# Any factors under 2 keep the cycle positive definite.
RELAXATION, COARSE_RELAXATION = 1.6, 1.9


class Multigrid:
    """A preconditioner: a Jacobi step on each side of a rough solve on J's aggregates."""

    def __init__(self, A: Operator) -> None:
        memory.require(16 * len(A.J.data) + 80 * A.J.n, "Multigrid")
        self._A, self.weights = A, _smoother(A)
        self._aggregates, count = _aggregate(A)
        nodes = np.flatnonzero(self._aggregates >= 0).astype(np.int32)
        entries = np.ones(len(nodes)), (self._aggregates[nodes], nodes)
        restriction = sp.csr_array(entries, (count, A.J.n))
        self._members = firsts, members = pattern_of(restriction)
        J, label = _galerkin(A.J, restriction), lambda k: A.label(int(members[firsts[k]]))
        self._coarse = Multigrid(Operator(J, label)) if J.n > COARSEST else _factor(J, label)
        self._can_step_twice = 2 * len(J.data) <= len(A.J.data)  # else work grows with each level

    def cycle(self, r: Values, z: Values, out: Values) -> float:
        """Set out ≈ J⁻¹r and return rᵀout, from the first step z = weights ∘ r, which is lost."""
        A, coarse = self._A, np.empty(self._members.n)
        A.residual(z, r, out)
        threads.over_ranges(krylov.restrict, len(coarse), *self._members, out, coarse)
        A.over_rows(krylov.prolong, self._aggregates, self._coarse_correction(coarse), z)
        return sum(A.over_rows(krylov.smooth, *A.J, z, r, self.weights, out))

    def _apply(self, r: Values) -> Values:
        self.cycle(r, self.weights * r, out := np.empty(len(r)))
        return out

    def _coarse_correction(self, r: Values) -> Values:
        if isinstance(coarse := self._coarse, Cholesky):
            return coarse.solve(r)
        x = coarse._apply(r)
        if self._can_step_twice:
            x *= COARSE_RELAXATION
            coarse._A.residual(x, r, r)
            x += COARSE_RELAXATION * coarse._apply(r)
        return x


def _factor(J: Symmetric, label: Label) -> Cholesky:
    try:
        return checked_cholesky(J, label)
    except NotPositiveDefiniteError as error:  # it speaks of entries that the user's J lacks
        raise not_positive_along(error.node) from None


def _smoother(A: Operator) -> Values:
    """Return Jacobi weights that are sure to converge, and do not depend on the nodes' units.

    By Gershgorin's theorem J ⪯ diag(|J|v / v) for any positive v. Power steps make that tight.
    """
    v = np.sqrt(A.inverse_diagonal)
    for _ in range(2):
        v = A.inverse_diagonal * A.abs_product(v)
    return RELAXATION * v / A.abs_product(v)


def _aggregate(A: Operator) -> tuple[Indices, int]:
    """Return each node's aggregate, negative if none, and their number. None has one member."""
    J, thresholds, aggregates = A.J, np.empty(A.J.n), np.empty(A.J.n, np.int32)
    A.over_rows(aggregation.find_thresholds, *J, thresholds, aggregates)
    count = aggregation.gather_dependents(*J, thresholds, aggregates)
    count = aggregation.attach_the_rest(*J, thresholds, aggregates.copy(), aggregates, count)
    return aggregates, count


def _galerkin(J: Symmetric, R: sp.csr_array) -> Symmetric:
    """Return RJRᵀ, which has no more entries than J."""
    rows, prolongation = J.to_scipy().T, R.T.tocsr()
    shares = threads.over_ranges(
        lambda start, stop: R[start:stop] @ rows @ prolongation, R.shape[0], work=rows.nnz
    )
    half = sp.vstack(shares, "csr") / 2
    return Symmetric.trusted(half + half.T)

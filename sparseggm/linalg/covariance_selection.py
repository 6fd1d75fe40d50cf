"""The sparse J whose inverse has given entries on J's own pattern: covariance selection.

J minimises the convex function tr(SJ) - log det J, whose gradient G is S - J⁻¹ on the pattern. So a
step of L-BFGS costs one factorisation and one selected inverse, and nothing is dense. Where those
steps make slow progress, dense methods take over: regressions node by node, which suit strong
correlations, and Newton's method, which suits a solution that barely exists.

The problem is Dempster's, "Covariance selection" (1972). The sparse gradient is that of Dahl,
Vandenberghe and Roychowdhury, "Covariance selection for nonchordal graphs via chordal embedding"
(2008).
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.errors import ConvergenceError, NotPositiveDefiniteError
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.engine.choice import decompose
from sparseggm.linalg.matrix import Symmetric
from sparseggm.tolerances import ACCEPTABLE, CONVERGED, LARGEST_PRECISION

# The decrement falls unevenly. Round-off has stopped it once it has not fallen for this many steps,
# plus a quarter of those taken.
PATIENCE = 10
MARGIN = 30  # L-BFGS's estimate of the decrement can be this many times too small
HISTORY = 12  # more remembered steps save less than they cost
# Newton's dense steps, where affordable, take over after one cheap step for every few unknowns.
UNKNOWNS_PER_STEP, MOST_UNKNOWNS, NEWTON_STEPS = 4, 8000, 100
# The Hessian squares J's condition number. Where that defeats Newton, L-BFGS has another try.
LAST_STEPS = 300
# Dense regressions are tried after this many steps, or once the steps have cost as many flops as
# so many of their sweeps, if there are at most this many nodes.
QUICK_STEPS, SWEEPS, MOST_DENSE = 100, 100, 10_000


class UnboundedLikelihoodError(ArithmeticError):
    """J grows without bound; the argument is the row where it is largest."""


class _Point(NamedTuple):
    J: Values
    value: float
    gradient: Values


def select_covariance(Z: Values, edges: Indices, correlations: Values) -> tuple[Symmetric, float]:
    """Return the J on `edges` whose inverse has these entries there, and a unit diagonal.

    They are entries of ZZᵀ. With J comes an estimate of its relative error, Newton's decrement,
    which is above CONVERGED if progress stopped.
    """
    if (np.abs(correlations) > 1 - 1 / LARGEST_PRECISION).any():
        raise UnboundedLikelihoodError(edges[np.abs(correlations).argmax(), 0])
    n = len(Z)
    problem, unknowns = _Problem(n, edges, correlations), n + len(edges)
    descent = _Descent(problem)
    budget = min(unknowns // UNKNOWNS_PER_STEP, MOST_UNKNOWNS)
    quick = min(QUICK_STEPS, SWEEPS * n * unknowns // problem.analysis.flops, budget)
    descent.run(quick)
    if quick < budget and n <= MOST_DENSE:
        descent.try_regressions(Z)
    descent.run(budget - quick)
    if unknowns <= MOST_UNKNOWNS:
        descent.run(NEWTON_STEPS, newton=True)
    descent.run(budget + LAST_STEPS)
    if not problem.bound(point := descent.point) < 1:
        raise UnboundedLikelihoodError(point.J[:n].argmax())
    return problem.matrix(point.J), descent.decrement


class _Descent:
    """The state that the methods hand on. Once it has ended, they do nothing."""

    def __init__(self, problem: _Problem) -> None:
        self.problem, self.point = problem, problem.evaluate(problem.start())
        self.history: deque[tuple[Values, Values]] = deque(maxlen=HISTORY)
        self.decrement = self.least = np.inf
        self.steps = self.waited = 0
        self.has_ended = False

    def run(self, steps: int, newton: bool = False) -> None:
        problem = self.problem
        for _ in range(steps):
            if self.has_ended:
                return
            point, history = self.point, self.history
            step = (
                problem.newton(point) if newton else problem.quasi_newton(point.gradient, history)
            )
            if step is None:
                return
            self.has_ended = self._has_converged(step) or not self._advance(step)

    def try_regressions(self, Z: Values) -> None:
        if not self.has_ended:
            with suppress(ConvergenceError, NotPositiveDefiniteError, MemoryError):
                self.point = min(self.point, self.problem.regress(Z), key=self.problem.bound)
                self.history.clear()

    def _has_converged(self, direction: Values) -> bool:
        self.decrement = decrement = abs(float(direction @ self.point.gradient)) ** 0.5
        self.waited = 0 if decrement < self.least else self.waited + 1
        self.least, self.steps = min(self.least, decrement), self.steps + 1
        stalled = self.waited >= PATIENCE + self.steps // 4 and decrement < ACCEPTABLE
        return (decrement < CONVERGED / MARGIN or stalled) and self.problem.bound(self.point) < 1

    def _advance(self, direction: Values) -> bool:
        """Take a step. Return False if J runs away, or no step can help."""
        point, following = self.point, self.problem.descend(self.point, direction)
        if following.J.max() > LARGEST_PRECISION or (following is point and not self.history):
            return False
        move, change = following.J - point.J, following.gradient - point.gradient
        if (curvature := move @ change) > 0:
            self.history.append((move / np.sqrt(curvature), change / np.sqrt(curvature)))
        else:
            self.history.clear()
        self.point = following
        return True


class _Problem:
    """A matrix is a vector: its diagonal, then its edges. A gradient counts each edge twice."""

    def __init__(self, n: int, edges: Indices, correlations: Values) -> None:
        self.n, (self.i, self.j) = n, edges.T.astype(np.intp)
        self.rows, self.columns = np.r_[:n, self.i], np.r_[:n, self.j]
        self.counts = np.repeat([1.0, 2.0], [n, len(edges)])
        self.S = np.append(np.ones(n), correlations)
        # Where each unknown is in the compressed rows, and the reverse.
        numbers = np.r_[: len(self.S), n : len(self.S)] + 1.0
        places = np.append(self.rows, self.j), np.append(self.columns, self.i)
        self.layout = Symmetric.trusted(sp.coo_array((numbers, places), shape=(n, n)))
        self.spread = self.layout.data.astype(np.intp) - 1
        self.gather = np.unique(self.spread, return_index=True)[1]
        self.analysis = analyse(self.layout.pattern)
        # The inverse of each edge's own correlation matrix is [[a, b], [b, a]].
        self.a = 1 / ((1 - correlations) * (1 + correlations))
        self.b = -correlations * self.a
        self.alone = np.bincount(edges.ravel(), minlength=n) == 0

    def matrix(self, entries: Values) -> Symmetric:
        return self.layout._replace(data=entries[self.spread])

    def start(self) -> Values:
        """Return the best multiple of the sum of the edges' own models."""
        J = np.append(self._to_nodes(self.a, self.a) + self.alone, self.b)
        return J * self.n / (J @ (self.counts * self.S))

    def evaluate(self, J: Values) -> _Point:
        L = decompose(matrix := self.matrix(J), self.analysis, "native")
        gradient = self.counts * (self.S - L.covariances(matrix)[self.gather])
        return _Point(J, J @ (self.counts * self.S) - L.logdet(), gradient)

    def descend(self, point: _Point, direction: Values) -> _Point:
        """Halve the step until J is positive definite and the function has fallen."""
        slope = direction @ point.gradient
        for step in 0.5 ** np.arange(50):
            try:
                trial = self.evaluate(point.J + step * direction)
            except NotPositiveDefiniteError:
                continue
            # Near the minimum the fall is lost in round-off, but the slopes at both ends tell it.
            if slope > -1e-3:
                if direction @ trial.gradient <= -0.8 * slope:
                    return trial
            elif trial.value <= point.value + 0.1 * step * slope:
                return trial
        return point

    def quasi_newton(self, gradient: Values, history: deque[tuple[Values, Values]]) -> Values:
        """Return L-BFGS's direction: Nocedal and Wright, "Numerical Optimization", section 7.2."""
        direction, weights = -gradient, []
        for move, change in reversed(history):
            weights.append(move @ direction)
            direction -= weights[-1] * change
        direction = self._edgewise(direction)
        if history:
            direction /= history[-1][1] @ self._edgewise(history[-1][1])
        for (move, change), weight in zip(history, reversed(weights), strict=True):
            direction += (weight - change @ direction) * move
        return direction

    def newton(self, point: _Point) -> Values | None:
        """Return Newton's direction, or None if J is too near singular or there is no room."""
        if not memory.fits(32 * len(self.S) ** 2):
            return None
        with threads.safe_blas(self.n):
            covariance = np.linalg.inv(self.matrix(point.J).to_scipy().toarray())
        left, right = covariance[:, self.rows], covariance[:, self.columns]
        hessian = left[self.rows] * right[self.columns]
        hessian += left[self.columns] * right[self.rows]
        try:
            with threads.safe_blas(len(hessian)):
                factor = scipy.linalg.cho_factor(hessian.T, overwrite_a=True)
        except np.linalg.LinAlgError:
            return None
        return -2 * scipy.linalg.cho_solve(factor, point.gradient / self.counts) / self.counts

    def regress(self, Z: Values) -> _Point:
        """Return where the lasso's sweeps end. Strong correlations slow them far less."""
        from sparseggm.linalg.lasso import Lasso

        J = Lasso(Z).solve_on(self.layout)
        return self.evaluate(J.to_scipy()[self.rows, self.columns])

    def bound(self, point: _Point) -> float:
        """Return √tr(JGJG), which bounds Newton's decrement, loosely if J is ill-conditioned.

        Below 1, it proves that J⁻¹ + G is a definite completion of S, and so that J has an optimum.
        """
        J, G = (self.matrix(v).to_scipy() for v in (point.J, point.gradient / self.counts))
        return float(abs((J @ G).multiply(G @ J).sum())) ** 0.5

    def _edgewise(self, gradient: Values) -> Values:
        """Add up the Newton steps that each edge would take alone, to precondition L-BFGS."""
        a, b, own, shared = self.a, self.b, gradient[: self.n], gradient[self.n :]
        first, second = own[self.i], own[self.j]
        to_first = a * (a * first + b * shared) + b * b * second
        to_second = a * (a * second + b * shared) + b * b * first
        to_edge = a * b * (first + second) + (a * a + b * b) / 2 * shared
        return np.append(self._to_nodes(to_first, to_second) + self.alone * own, to_edge)

    def _to_nodes(self, first: Values, second: Values) -> Values:
        sums = np.bincount(self.i, first, self.n) + np.bincount(self.j, second, self.n)
        return sums.astype(np.float64, copy=False)

"""The solver for a sparse J that is too large to factorise."""

import math
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import ConvergenceError
from sparseggm.kernels.iterative.krylov import residual
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices, Mask, Values
from sparseggm.linalg.definiteness import Weakest, entry_round_off
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.iterative.conjugate_gradients import Jacobi
from sparseggm.linalg.iterative.multigrid import Multigrid
from sparseggm.linalg.iterative.square_root import Noise, perturbation
from sparseggm.linalg.solvers.by_solves import block_by_solves, forms_by_solves
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System
from sparseggm.progress import Progress
from sparseggm.tolerances import EPS, RESIDUAL

Report = Callable[[float], None]  # takes the relative residual


class Pace(NamedTuple):
    """The residual must shrink so many times in so many steps."""

    gain: float
    steps: int


# Multigrid costs as much as 200 steps with the diagonal alone. Beyond it there is only the error.
JACOBI_PACE, MULTIGRID_PACE = Pace(10, 20), Pace(2, 1000)
AIM = 0.7 * RESIDUAL  # the recursion watches only one of the two norms
MOST_RESTARTS = 5
LEAST_ENTRIES = 100_000  # with fewer, a step mostly holds the GIL
VECTORS = 10  # of a solve's workspace

NO_FACTOR = "The iterative backend has no factor of J, so it cannot give {}. "
DIRECT = 'with_backend("native"), or a DaskBackend, gives exact answers if the factor fits.'


class Iterative(Lazy, Solver):
    """Preconditioned conjugate gradients, to a relative residual of `RESIDUAL`.

    Every solve starts with the diagonal alone, so that no answer depends on earlier queries.
    """

    def __init__(self, system: System) -> None:
        self._system, self._n = system, system.J.n
        self._jacobi = Jacobi(system.J, system.label)

    @once
    def condition(self) -> float:  # type: ignore[override]
        """It takes a solve of its own, so it is taken as 1 unless a null space depends on it."""
        if not self._system.structure.awaits_factor:
            return 1.0
        b = np.random.default_rng(0).standard_normal(self._n) / np.sqrt(self._jacobi.weights)
        return 1 / self._weakest(self.solve(b[:, None])[:, 0]).eigenvalue

    @once
    def _multigrid(self) -> Multigrid:
        return Multigrid(self._system.J, self._system.label)

    @once
    def _perturbation(self) -> Noise:
        return perturbation(self._system.J, self._system.terms, self._system.label)

    def solve(self, b: Values) -> Values:
        memory.require(8.0 * self._n * (b.shape[1] + VECTORS), "The solution")
        return self._solve_rows(np.array(b.T, order="C")).T

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        memory.require(8.0 * self._n * (size + VECTORS), f"Drawing {size:,} samples")
        B = np.empty((size, self._n))
        for b in B:
            b[:] = self._perturbation(rng)[:, 0]
        return self._solve_rows(B)

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        return block_by_solves(self, self._n, rows, columns)

    def quadratic_forms(self, A: Rows) -> Values:
        return forms_by_solves(self, A)

    def logdet(self) -> NoReturn:
        raise NotImplementedError(NO_FACTOR.format("a determinant, density or evidence") + DIRECT)

    def inverse_diagonal(self) -> NoReturn:
        raise NotImplementedError(
            NO_FACTOR.format("every node's variance")
            + "estimate_variance() estimates them, variance(nodes) solves for a few, and "
            + DIRECT
        )

    def _solve_rows(self, X: Values) -> Values:
        """Solve for each row in place. If J is too small to share out, threads share the rows."""
        with Progress() as progress:

            def solve(k: int) -> None:
                name = f"solve {k + 1:,} of {len(X):,}" if len(X) > 1 else "solving"
                self._solve(X[k], lambda left: progress.stage(f"{name}, residual {left:.0e}"))

            if self._jacobi.is_threaded or len(self._system.J.data) < LEAST_ENTRIES:
                for k in range(len(X)):
                    solve(k)
            else:
                threads.each(solve, range(len(X)))
        return X

    def _solve(self, x: Values, report: Report) -> None:
        """Replace b by x = J⁻¹b, and judge it by its true residual, as the recursion drifts.

        That must be small both as it stands and at unit diagonal, where units play no part. There
        it is also compared with what one Jacobi step leaves, lest precise data hide the rest.
        """
        jacobi, r = self._jacobi, np.sqrt(self._jacobi.weights)
        if not (scale := np.abs(np.multiply(x, r, out=r), out=r).max(initial=0)):
            return
        b = x / (scale := 2.0 ** math.frexp(scale)[1])  # so that no square leaves the range
        np.multiply(b, jacobi.weights, out=x)
        jacobi.over_rows(residual, *jacobi.J, x, b, r)
        (plain, scaled), first = self._norms(b), self._norms(r)
        sizes = np.array([plain or np.inf, min(scaled, 10 * first[1]) or scaled])
        left, restarts = max(first / sizes), 0
        while not left <= RESIDUAL:
            if (
                restarts > 1
                and max(self._norms(self._beyond_rounding(r, x, b)) / sizes) <= RESIDUAL
            ):
                self._weakest(x).check(jacobi.label)
                break
            step = np.zeros(self._n) if restarts else x  # x's rounding would swallow small steps
            if (left := _descend(jacobi, step, r, left, JACOBI_PACE, report)) > AIM:
                left = _descend(self._multigrid, step, r, left, MULTIGRID_PACE, report)
            if restarts:
                x += step
            jacobi.over_rows(residual, *jacobi.J, x, b, r)
            has_stalled = left > AIM or restarts == MOST_RESTARTS
            left, restarts = max(self._norms(r) / sizes), restarts + 1
            if has_stalled and not left <= RESIDUAL:
                self._refuse(x, left)
        x *= scale

    def _norms(self, r: Values) -> Values:
        """Return r's length as it stands, and at unit diagonal."""
        return np.sqrt(
            [np.einsum("i,i,i", r, r, w) for w in (self._yielding, self._jacobi.weights)]
        )

    @once
    def _yielding(self) -> Mask:
        """All but the rigid nodes, where a negligible error in x leaves a vast residual."""
        return self._jacobi.weights > EPS * self._jacobi.weights.max()

    def _beyond_rounding(self, r: Values, x: Values, b: Values) -> Values:
        """Return |r| less the rounding of b − Jx, which no x escapes."""
        terms = np.sqrt(np.diff(self._system.J.indptr))
        return (np.abs(r) - EPS * terms * (self._jacobi.sizes(x) + np.abs(b))).clip(0)

    def _weakest(self, x: Values) -> Weakest:
        """Return x's Rayleigh quotient at unit diagonal, since solves stretch weak directions."""
        J, shares = self._system.J, x**2 / self._jacobi.weights
        total = shares.sum()
        energy, round_off = x @ (J.to_scipy() @ x), entry_round_off(J) @ x**2
        return Weakest(energy / total, round_off / total, int(shares.argmax()))

    def _refuse(self, x: Values, left: float) -> NoReturn:
        if (weakest := self._weakest(x)).is_singular:
            weakest.check(self._system.label)
        raise ConvergenceError(
            f"The iterative solve stalled at a relative residual of {left:.1e}, short of "
            f"{RESIDUAL:g}. J is too ill-conditioned near node {self._system.label(weakest.row)!r}"
            f", as a very smooth prior is far from any data. {DIRECT}"
        )


def _descend(
    method: Jacobi, x: Values, r: Values, left: float, pace: Pace, report: Report
) -> float:
    """Iterate from the relative residual `left` to `AIM`, or until too slow. Return the last."""
    steps = method.iterate(x, r)
    size, best, mark = next(steps) / left, left, left
    for count, norm in enumerate(steps, 1):
        threads.checkpoint()
        report(best := min(best, left := norm / size))
        if left <= AIM:
            break
        if count % pace.steps == 0:
            if not best * pace.gain <= mark:
                break
            mark = best
    return left

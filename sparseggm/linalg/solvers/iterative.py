"""The solver for a sparse J that is too large to factorise."""

import math
from typing import NoReturn

import numpy as np

from sparseggm import memory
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

# Each preconditioner must shrink the residual so many times in so many steps. Multigrid costs about
# as much as 150 steps with the diagonal alone. Beyond multigrid there is only the error.
JACOBI_PACE, MULTIGRID_PACE = (10, 20), (2, 1000)
AIM = 0.7 * RESIDUAL  # the recursion watches only one of the two norms
MOST_RESTARTS = 5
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
        count = b.shape[1]
        memory.require(8.0 * self._n * (count + VECTORS), "The solution")
        x = np.zeros((count, self._n))
        with Progress() as progress:
            for k in range(count):
                progress.stage(f"solve {k + 1:,} of {count:,}" if count > 1 else "solving")
                self._solve(b[:, k], x[k])
        return x.T

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        memory.require(8.0 * self._n * (size + VECTORS), f"Drawing {size:,} samples")
        x = np.zeros((size, self._n))
        with Progress() as progress:
            for k in range(size):
                progress.stage(f"sample {k + 1:,} of {size:,}" if size > 1 else "sampling")
                self._solve(self._perturbation(rng)[:, 0], x[k])
        return x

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

    def _solve(self, b: Values, x: Values) -> None:
        """Set x = J⁻¹b, and judge it by its true residual, which the recursion drifts from.

        That must be small both as it stands and at unit diagonal, where units play no part. There
        it is compared with what one Jacobi step leaves, so that precise data cannot hide the rest.
        """
        jacobi, r = self._jacobi, np.sqrt(self._jacobi.weights)
        if not (scale := np.abs(np.multiply(b, r, out=r), out=r).max(initial=0)):
            return
        b = b / (scale := 2.0 ** math.frexp(scale)[1])  # so that no square leaves the range
        np.multiply(b, jacobi.weights, out=x)
        jacobi.over_rows(residual, x, b, r)
        (plain, scaled), first = self._norms(b), self._norms(r)
        sizes = np.array([plain or np.inf, min(scaled, first[1]) or scaled])
        left, restarts = max(first / sizes), 0
        while not left <= RESIDUAL:
            if (
                restarts > 1
                and max(self._norms(self._beyond_rounding(r, x, b)) / sizes) <= RESIDUAL
            ):
                self._weakest(x).check(jacobi.label)
                break
            step = np.zeros(self._n) if restarts else x  # x's rounding would swallow small steps
            if (left := _descend(jacobi, step, r, left, *JACOBI_PACE)) > AIM:
                left = _descend(self._multigrid, step, r, left, *MULTIGRID_PACE)
            if restarts:
                x += step
            jacobi.over_rows(residual, x, b, r)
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
            f"{RESIDUAL:g}. J is too ill-conditioned near node {self._system.label(weakest.row)!r}, "
            f"as a very smooth prior is far from any data. {DIRECT}"
        )


def _descend(method: Jacobi, x: Values, r: Values, left: float, gain: float, window: int) -> float:
    """Iterate from the relative residual `left`, and return the one reached.

    That is `AIM`, unless a window of steps has missed its gain.
    """
    steps = method.iterate(x, r)
    size, best, mark = next(steps) / left, left, left
    with Progress() as progress:
        for count, norm in enumerate(steps, 1):
            best = min(best, left := norm / size)
            progress.stage(f"residual {best:.0e}")
            if count % window == 0:
                if not best * gain <= mark:
                    break
                mark = best
            if left <= AIM:
                break
    return left

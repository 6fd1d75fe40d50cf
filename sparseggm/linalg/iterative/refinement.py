"""One solve: conjugate gradients, restarted from the true residual until that is small."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple, NoReturn

import numpy as np

from sparseggm import threads
from sparseggm.errors import ConvergenceError
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import rayleigh_quotient
from sparseggm.linalg.iterative.conjugate_gradients import conjugate_gradients
from sparseggm.linalg.iterative.multigrid import Multigrid
from sparseggm.linalg.iterative.operator import Operator
from sparseggm.linalg.iterative.stopping import RelativeResidual
from sparseggm.tolerances import RESIDUAL

Report = Callable[[float], None]  # takes the relative residual


class Pace(NamedTuple):
    """The residual must shrink so many times in so many steps."""

    gain: float
    steps: int


# A solve by multigrid costs about 200 steps of Jacobi's. If multigrid too is slow, it has stalled.
JACOBI_PACE, MULTIGRID_PACE = Pace(10, 20), Pace(2, 1000)
AIM = 0.7 * RESIDUAL  # the recursion watches only one of the two norms
MOST_ROUNDS = 5


class Refinement(Lazy):
    """Every solve starts with the diagonal alone, so that no answer depends on earlier queries."""

    def __init__(self, A: Operator) -> None:
        self._A = A

    @once
    def _multigrid(self) -> Multigrid:
        return Multigrid(self._A)

    def solve(self, x: Values, report: Report) -> None:
        """Replace b by J⁻¹b."""
        r = np.sqrt(self._A.inverse_diagonal)
        largest = np.abs(np.multiply(x, r, out=r), out=r).max(initial=0)
        if largest:
            scale = 2.0 ** (math.frexp(largest)[1] - 1)  # so that no square leaves the range
            self._refine(x, x / scale, r, scale, report)
            x *= scale

    def _refine(self, x: Values, b: Values, r: Values, scale: float, report: Report) -> None:
        A = self._A
        A.residual(np.multiply(b, A.inverse_diagonal, out=x), b, r)
        relative, rounds, has_stalled = RelativeResidual(A, b, r, scale), 0, False
        while not (residual := relative(r)) <= RESIDUAL:
            if rounds > 1 and relative.beyond_rounding(r, x) <= RESIDUAL:
                return rayleigh_quotient(A.J, x).check(A.label)
            if has_stalled or rounds == MOST_ROUNDS:
                self._refuse(x, residual)
            step = np.zeros(len(x))
            residual = _run(conjugate_gradients(A, step, r), residual, JACOBI_PACE, report)
            if residual > AIM:
                norms = conjugate_gradients(A, step, r, self._multigrid)
                residual = _run(norms, residual, MULTIGRID_PACE, report)
            x += step
            A.residual(x, b, r)
            rounds, has_stalled = rounds + 1, not residual <= AIM

    def _refuse(self, x: Values, residual: float) -> NoReturn:
        if (weakest := rayleigh_quotient(self._A.J, x)).is_singular:
            weakest.check(self._A.label)
        raise ConvergenceError(
            f"The iterative solve stalled at a relative residual of {residual:.1e}, short of "
            f"{RESIDUAL:g}. J is too ill-conditioned near node {self._A.label(weakest.row)!r}. "
            "That comes of a very smooth prior far from any data, or of rows with almost no noise: "
            'give those noise_variance=0. Otherwise use with_backend("native"), if the factor fits.'
        )


def _run(norms: Generator[float, None, None], residual: float, pace: Pace, report: Report) -> float:
    """Step from this relative residual to `AIM`, or until too slow, and return the last one."""
    size, best, mark = next(norms) / residual, residual, residual
    for count, norm in enumerate(norms, 1):
        threads.checkpoint()
        report(best := min(best, residual := norm / size))
        if residual <= AIM:
            break
        if count % pace.steps == 0:
            if not best * pace.gain <= mark:
                break
            mark = best
    norms.close()  # frees its vectors
    return residual

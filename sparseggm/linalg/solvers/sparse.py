"""The solver for a system's sparse part: its Cholesky factor, unless rounding has blurred J."""

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.solvers.cholesky import Cholesky
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System


def sparse_solver(system: System) -> Solver:
    """Return a solver for J alone, or raise if it is not positive definite."""
    try:
        cholesky = Cholesky(system.J, system.analysis(), system.backend, system.label)
    except NotPositiveDefiniteError:
        if solver := _condensed(system):
            return solver
        raise
    if (weakest := cholesky.weakest).is_weak:
        if solver := _condensed(system, None if weakest.is_singular else cholesky):
            return solver
        weakest.check(system.label)
    return cholesky


def _condensed(system: System, own: Cholesky | None = None) -> Solver | None:
    if system.terms is None:
        return None
    from sparseggm.linalg.solvers.condensation import condense

    try:
        return condense(system, system.terms, own)
    except NotPositiveDefiniteError:
        return None

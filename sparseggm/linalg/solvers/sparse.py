"""The solver for a system's sparse part: an iteration, or else its Cholesky factor."""

from collections.abc import Iterator
from contextlib import contextmanager

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.solvers.cholesky import Cholesky
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System


@contextmanager
def naming_the_alternative() -> Iterator[None]:
    """Add to the direct engine's refusal what to do instead."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(
            f'{error} With no factor, model.with_backend("iterative") gives means, samples and '
            "estimate_variance(). In the shell, pass --backend iterative."
        ) from None


def sparse_solver(system: System) -> Solver:
    """Return a solver for J alone, or raise if it is not positive definite."""
    if system.backend == "iterative":
        from sparseggm.linalg.solvers.iterative import Iterative

        return Iterative(system)
    try:
        with naming_the_alternative():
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

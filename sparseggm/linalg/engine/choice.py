"""Choose the engine for a matrix, and factorise with it."""

from sparseggm.linalg.analysis import Analysis, Backend
from sparseggm.linalg.definiteness import pivot_failure
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor, PivotError
from sparseggm.linalg.engine.simplicial import SimplicialFactor
from sparseggm.linalg.matrix import Label, Symmetric


def decompose(
    matrix: Symmetric, analysis: Analysis, backend: Backend, label: Label = int
) -> CholeskyFactor:
    """Return L, or raise an error that names the node whose pivot failed."""
    try:
        return _by_engine(matrix, analysis, backend)
    except PivotError as error:
        raise pivot_failure(error, matrix, label) from None


def _by_engine(matrix: Symmetric, analysis: Analysis, backend: Backend) -> CholeskyFactor:
    if (backend == "native" or matrix.n == 0) and analysis.is_simplicial:
        return SimplicialFactor.factorise(matrix, analysis)
    # Imported here, because small models and chains never need these kernels.
    from sparseggm.linalg.engine.multifrontal import MultifrontalFactor
    from sparseggm.linalg.engine.sweeps import Threads

    runner = Threads() if isinstance(backend, str) else backend
    plan = analysis.plan(runner.workers())
    if backend == "cholmod":
        from sparseggm.linalg.engine.cholmod import cholmod_panels

        return MultifrontalFactor(plan, runner, cholmod_panels(matrix, plan))
    return MultifrontalFactor.factorise(matrix, plan, runner)

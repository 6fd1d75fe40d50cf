"""Choose the engine for a matrix, and factorise with it."""

from typing import Any

from sparseggm.linalg.analysis import Analysis
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor
from sparseggm.linalg.engine.simplicial import SimplicialFactor
from sparseggm.linalg.matrix import Symmetric


def decompose(matrix: Symmetric, analysis: Analysis, backend: Any) -> CholeskyFactor:
    """Return L, or raise PivotError."""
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

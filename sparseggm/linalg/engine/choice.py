"""Choose the engine for a matrix, and factorise with it."""

from typing import Any

from sparseggm.linalg.analysis import Analysis
from sparseggm.linalg.engine.simplicial import SimplicialTriangle
from sparseggm.linalg.engine.triangle import Triangle
from sparseggm.linalg.matrix import Symmetric


def decompose(matrix: Symmetric, analysis: Analysis, backend: Any) -> Triangle:
    """Return L, or raise PivotError."""
    if (backend == "native" or matrix.n == 0) and analysis.is_simplicial:
        return SimplicialTriangle.factorise(matrix, analysis)
    # Imported here, because small models and chains never need these kernels.
    from sparseggm.linalg.engine.frontal import FrontalTriangle
    from sparseggm.linalg.engine.sweeps import Threads

    runner = Threads() if isinstance(backend, str) else backend
    plan = analysis.plan(runner.workers())
    if backend == "cholmod":
        from sparseggm.linalg.engine.cholmod import cholmod_panels

        return FrontalTriangle(plan, runner, cholmod_panels(matrix, plan))
    return FrontalTriangle.factorise(matrix, plan, runner)

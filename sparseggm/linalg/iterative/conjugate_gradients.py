"""The conjugate gradient recursion, which both solves with J and accelerates multigrid's levels.

Each direction is made conjugate to the last, so the preconditioner may vary: Notay, "Flexible
conjugate gradients" (2000).
"""

from collections.abc import Callable, Generator

import numpy as np

from sparseggm.kernels.iterative import krylov
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import not_positive_along
from sparseggm.linalg.iterative.operator import Operator

# From r, weights ∘ r and q, it writes z ≈ J⁻¹r to its last argument, and returns rᵀz and qᵀz.
Cycle = Callable[[Values, Values, Values, Values], tuple[float, float]]


def flexible_cg(
    A: Operator, x: Values, r: Values, weights: Values, cycle: Cycle | None = None
) -> Generator[float, None, None]:
    """Add J⁻¹r to x, and keep r the residual. Yield √(rᵀ(weights ∘ r)) before each step.

    The preconditioner is a Jacobi step with these weights, and then the `cycle`, if any.
    """
    (p, q, scaled), alpha, curvature = np.zeros((3, A.J.n)), 0.0, 1.0
    z = np.empty(A.J.n) if cycle else scaled
    while True:
        rz, qz = A.summed(krylov.advance, alpha, p, q, x, r, weights, scaled)
        yield rz**0.5
        if cycle:
            rz, qz = cycle(r, scaled, q, z)
        A.over_rows(krylov.update_direction, z, -qz / curvature, p)
        if not (curvature := sum(A.over_rows(krylov.multiply, *A.J, p, q))) > 0:
            raise not_positive_along(A.label(int((p**2 / A.inverse_diagonal).argmax())))
        alpha = rz / curvature

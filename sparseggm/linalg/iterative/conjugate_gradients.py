"""The recursion of preconditioned conjugate gradients (Hestenes and Stiefel, 1952)."""

from collections.abc import Generator

import numpy as np

from sparseggm.kernels.iterative import krylov
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import not_positive_along
from sparseggm.linalg.iterative.multigrid import Multigrid
from sparseggm.linalg.iterative.operator import Operator


def conjugate_gradients(
    A: Operator, x: Values, r: Values, multigrid: Multigrid | None = None
) -> Generator[float, None, None]:
    """Add J⁻¹r to x, and keep r the residual. Yield its norm at about unit diagonal, at each step.

    The preconditioner is a Jacobi step, which `multigrid` takes on through its cycle.
    """
    (p, q, z), alpha, before = np.zeros((3, A.J.n)), 0.0, np.inf
    weights = multigrid.weights if multigrid else A.inverse_diagonal
    while True:
        rz = sum(A.over_rows(krylov.advance, alpha, p, q, x, r, weights, z))
        yield rz**0.5
        if multigrid:
            rz, z, q = multigrid.cycle(r, z, out=q), q, z
        A.over_rows(krylov.update_direction, z, rz / before, p)
        curvature = sum(A.over_rows(krylov.multiply, *A.J, p, q))
        if not (curvature > 0 and rz > 0):
            raise not_positive_along(A.label(int((p**2 / A.inverse_diagonal).argmax())))
        alpha, before = rz / curvature, rz

"""Covariance matrices, checked and factored."""

from typing import NamedTuple

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.chains.semidefinite import ASYMMETRIC, Regressions, take_roots
from sparseggm.linalg.arrays import Values
from sparseggm.tolerances import EPS


class Roots(NamedTuple):
    """Each matrix of a stack as rootᵀ·root."""

    stack: Values
    least_rank: int
    greatest_rank: int
    correlated: bool
    epsilon: float  # of the type that the matrices came in


def roots(stack: Values, name: str, epsilon: float = EPS) -> Roots:
    """Symmetrise covariance matrices and factor them. `name` may have a {} for the index."""
    size, out = stack.shape[1], np.zeros(stack.shape)
    fault, *found = take_roots(
        stack, epsilon, out, np.ones(size, np.bool_), Regressions.empty(size)
    )
    if not fault:
        return Roots(out, found[0], found[1], bool(found[2]), epsilon)
    t, i, j = found
    if fault == ASYMMETRIC:
        raise ValueError(
            f"{name.format(t)} is not symmetric: [{i}, {j}] is {stack[t, i, j]} but [{j}, {i}] is "
            f"{stack[t, j, i]}. Pass both triangles."
        )
    raise NotPositiveDefiniteError(
        f"{name.format(t)} is not positive semi-definite, so it is no covariance: its least "
        f"eigenvalue is {np.linalg.eigvalsh(stack[t])[0]:.6g}. Check row {j}."
    )


def root_of(covariance: Values) -> Values:
    return roots(np.ascontiguousarray(covariance)[None], "The covariance of x[0]").stack[0]

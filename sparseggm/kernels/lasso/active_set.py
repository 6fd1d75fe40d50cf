"""One column's lasso on its active set A: the least βᵀWβ/2 − βᵀs + λ‖β‖₁ with given signs.

Osborne, Presnell and Turlach, "A new approach to variable selection in least squares problems"
(2000). It keeps UᵀU = W[A, A], so strong correlations do not slow it as they do coordinate descent.
"""

import math
from typing import NamedTuple

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import subroutine
from sparseggm.kernels.support.pointers import at


class Workspace(NamedTuple):
    U: Values
    signs: Values
    solution: Values
    row: Values  # Wβ, for all nodes
    candidates: Indices


@subroutine
def append(W: Values, active: Indices, size: int, work: Workspace) -> bool:
    """Extend U by the node `active[size]`. Return False if W is singular there."""
    U, x, pivot = work.U, at(work.solution, 0), 1.0
    for k in range(size):
        x[k] = W[active[size], active[k]]
    _forward(U, work.solution, size)
    for k in range(size):
        U[k, size] = x[k]
        pivot -= x[k] * x[k]
    U[size, size] = math.sqrt(pivot)
    return pivot > 0


@subroutine
def minimise(
    s: Values, penalty: float, active: Indices, beta: Values, size: int, work: Workspace
) -> int:
    """Move β to the minimum, dropping each node that reaches zero. Return how many are left."""
    signs, x = work.signs, work.solution
    while True:
        for k in range(size):
            x[k] = s[active[k]] - penalty * signs[k]
        _forward(work.U, x, size)
        _backward(work.U, x, size)
        step, blocking = 1.0, -1
        for k in range(size):
            reach = beta[k] / (beta[k] - x[k])
            if x[k] * signs[k] < 0 and reach <= step:
                step, blocking = reach, k
        for k in range(size):
            beta[k] += step * (x[k] - beta[k])
        if blocking < 0:
            return size
        size -= 1
        for k in range(blocking, size):
            active[k], beta[k], signs[k] = active[k + 1], beta[k + 1], signs[k + 1]
        _delete(work.U, blocking, size)


@subroutine
def _forward(U: Values, x: Values, size: int) -> None:
    for k in range(size):
        x[k] = value = x[k] / U[k, k]
        rest, row = at(x, k + 1), at(U[k], k + 1)
        for i in range(size - k - 1):
            rest[i] -= value * row[i]


@subroutine
def _backward(U: Values, x: Values, size: int) -> None:
    for k in range(size - 1, -1, -1):
        rest, row, total = at(x, k + 1), at(U[k], k + 1), 0.0
        for i in range(size - k - 1):
            total += row[i] * rest[i]
        x[k] = (x[k] - total) / U[k, k]


@subroutine
def _delete(U: Values, column: int, size: int) -> None:
    """Remove a column, which leaves `size`, and restore the triangle by Givens rotations."""
    for k in range(size + 1):
        row = at(U[k], 0)
        for i in range(max(column, k - 1), size):
            row[i] = row[i + 1]
    for k in range(column, size):
        upper, lower = at(U[k], k), at(U[k + 1], k)
        length = math.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / length, lower[0] / length
        for i in range(size - k):
            upper[i], lower[i] = cos * upper[i] + sin * lower[i], cos * lower[i] - sin * upper[i]

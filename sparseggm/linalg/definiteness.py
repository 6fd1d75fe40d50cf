"""Tell a positive definite matrix from a singular one, which Cholesky alone cannot.

Round-off leaves about half of all singular Laplacians with positive pivots. What separates them is
the smallest eigenvalue of J at unit diagonal, against the round-off that its eigenvector meets.
"""

import warnings
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor, PivotError, gather
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.tolerances import EPS, INACCURATE, SINGULAR

# Above this eigenvalue, answers keep the digits that are promised...
SAFE = 4 * EPS / INACCURATE
# ...unless it is within this factor of its round-off, as where a hub's row has very many terms.
WEAK = 1e5
# A singular matrix stretches a random vector less than this about once in 1e7.
CLEAR = 1e7

_REMEDIES = (
    "An improper prior needs its null_space, and then data or constraints. If the model is proper, "
    "its variances span more digits than a J can hold: observe that part, or ask the GaussianDAG "
    "or StateSpaceModel that it came from."
)


class Weakest(NamedTuple):
    """An estimate of J's least eigenvalue at unit diagonal.

    If it is small, `round_off` is what its eigenvector meets, and `row` is where that is largest.
    """

    eigenvalue: float
    round_off: float = 0.0
    row: int = 0

    @property
    def is_weak(self) -> bool:
        """Whether J's terms, if they are known, give better answers than J does."""
        return not self.eigenvalue > max(SAFE, WEAK * self.round_off)

    @property
    def is_singular(self) -> bool:
        return not self.eigenvalue > SINGULAR * self.round_off

    def check(self, label: Label) -> None:
        """Refuse a numerically singular matrix, and warn of one that costs many digits."""
        if not self.is_weak:
            return
        node = label(self.row)
        if self.is_singular:
            raise NotPositiveDefiniteError(
                "J is not positive definite: it is numerically singular, with a flat direction at "
                f"node {node!r}. {_REMEDIES}",
                node,
            )
        warn_if_inaccurate(EPS / self.eigenvalue, node)


def pivot_failure(error: PivotError, matrix: Symmetric, label: Label) -> NotPositiveDefiniteError:
    """Return the error for a failed pivot, in the user's labels."""
    row = int(error.args[0])
    node, own = label(row), matrix.diagonal()[row]
    cause = (
        f"it is indefinite or singular, since the pivot of node {node!r} is not positive"
        if own > 0
        else f"J[{node!r}, {node!r}] = {own} is not positive"
    )
    return NotPositiveDefiniteError(
        f"J is not positive definite: {cause}. Check the values around that node. {_REMEDIES}",
        node,
    )


def not_positive_along(node: Hashable) -> NotPositiveDefiniteError:
    """Return the error for a direction with xᵀJx ≤ 0, which is largest at this node."""
    return NotPositiveDefiniteError(
        "J is not positive definite: it is indefinite or singular along a direction through "
        f"node {node!r}. Check the values around that node. {_REMEDIES}",
        node,
    )


def rayleigh_quotient(matrix: Symmetric, x: Values) -> Weakest:
    """Bound the least eigenvalue from above by a solution x, which leans toward its eigenvector."""
    shares = x**2 * matrix.diagonal()
    energy, round_off = x @ (matrix.to_scipy() @ x), entry_round_off(matrix) @ x**2
    return Weakest(energy / shares.sum(), round_off / shares.sum(), int(shares.argmax()))


def least_eigenvalue(matrix: Symmetric, L: CholeskyFactor) -> Weakest:
    """Bound it by Gershgorin's theorem or by the trace of J⁻¹, or else use inverse iteration."""
    if (bound := matrix.dominance()) > SAFE:
        return Weakest(bound)
    diagonal = matrix.diagonal()
    diagonal = diagonal if L.order is None else gather(diagonal, L.order)
    with np.errstate(all="ignore"):
        if SAFE * (trace := L.scaled_trace(diagonal)) < 1:
            return Weakest(1 / max(trace, 1))
        root = np.sqrt(diagonal)
        x = np.random.default_rng(0).random(L.n) - 0.5
        if (stretch := _iterate(L, root, x)) < CLEAR:
            return Weakest(1 / max(stretch, 1))
        x /= np.linalg.norm(x)
        eigenvalue = 1 / _iterate(L, root, x)
        rows = L.numbering()
        round_off = EPS * np.square(x * eigenvalue) @ np.diff(matrix.indptr)[rows]
    return Weakest(eigenvalue, float(round_off), int(rows[np.abs(x).argmax()]))


def entry_round_off(matrix: Symmetric) -> Values:
    """Return r such that rounding and factorising J move xᵀJx by up to about Σ rᵢxᵢ²."""
    return EPS * (matrix.indptr[1:] - matrix.indptr[:-1]) * np.abs(matrix.diagonal())


def warn_if_inaccurate(error: float, node: Hashable) -> None:
    """Warn of a relative error that costs many digits."""
    if error > INACCURATE:
        from scipy.linalg import LinAlgWarning

        warnings.warn(
            f"J is ill-conditioned near node {node!r}: "
            f"answers may have relative errors of {error:.0e}.",
            LinAlgWarning,
            stacklevel=2,
        )


def _iterate(triangle: CholeskyFactor, root: Values, x: Values) -> float:
    """Multiply x by the inverse of J at unit diagonal, and return its length."""
    x *= root
    triangle.forward(x)
    triangle.backward(x)
    x *= root
    return float(np.sqrt(np.einsum("i,i", x, x)))

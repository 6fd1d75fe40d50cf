"""Tell a positive definite matrix from a singular one, which Cholesky alone cannot.

Round-off leaves about half of all singular Laplacians with positive pivots. What separates them is
the smallest eigenvalue of J at unit diagonal, against the round-off that its eigenvector meets.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor, PivotError, gather
from sparseggm.linalg.matrix import Label, Symmetric

EPS = float(np.finfo(np.float64).eps)
ACCURATE = 1e6 * EPS  # above this eigenvalue, answers keep six digits
# Eigenvalue over round-off is under 1 for singular matrices, and over 800 with four good digits.
SINGULAR = 30.0
# A singular matrix stretches a random vector less than this about once in 1e7.
CLEAR = 1e7
# Other answers can be a few times further off than the one whose error is measured.
MEASURED = 3e-7

Probe = Callable[[], tuple[Values, Values]]  # returns some b, and the exact J⁻¹b


@contextmanager
def naming_pivots(matrix: Symmetric, label: Label) -> Iterator[None]:
    """Turn a failed pivot into an error in the user's labels."""
    try:
        yield
    except PivotError as error:
        row = int(error.args[0])
        node, own = label(row), matrix.diagonal()[row]
        cause = (
            f"it is indefinite or singular, since the pivot of node {node!r} is not positive"
            if own > 0
            else f"J[{node!r}, {node!r}] = {own} is not positive"
        )
        raise NotPositiveDefiniteError(
            f"J is not positive definite: {cause}. Check the values around that node; "
            "an improper prior needs its null_space, and then data or constraints.",
            node,
        ) from None


def check_not_singular(
    matrix: Symmetric, triangle: CholeskyFactor, label: Label, probe: Probe | None = None
) -> None:
    """Refuse a numerically singular matrix, and warn of one that costs many digits."""
    if matrix.dominance() > ACCURATE:
        return
    diagonal = matrix.diagonal()
    diagonal = diagonal if triangle.order is None else gather(diagonal, triangle.order)
    with np.errstate(all="ignore"):
        if triangle.scaled_trace(diagonal) < 1 / ACCURATE:
            return
        root = np.sqrt(diagonal)
        x = np.random.default_rng(0).random(triangle.n) - 0.5
        if _iterate(triangle, root, x) < CLEAR:
            return
        x /= np.linalg.norm(x)
        eigenvalue = 1 / _iterate(triangle, root, x)
        rows = triangle.numbering()
        round_off = EPS * np.square(x * eigenvalue) @ np.diff(matrix.indptr)[rows]
    row = int(rows[np.abs(x).argmax()])
    node = label(row)
    if not eigenvalue > SINGULAR * round_off:
        raise NotPositiveDefiniteError(
            f"J is not positive definite: it is numerically singular, with a flat direction at "
            f"node {node!r}. An improper prior needs its null_space, and then data or constraints. "
            "If the model is proper, its variances span more digits than a J can hold: observe "
            "that part, or ask the GaussianDAG or StateSpaceModel that it came from.",
            node,
        )
    if eigenvalue < ACCURATE and not (probe and _measures_accurate(triangle, probe, row)):
        warn_if_inaccurate(eigenvalue, node)


def _measures_accurate(triangle: CholeskyFactor, probe: Probe, row: int) -> bool:
    """Say whether a known solution, which moves the most sensitive row, comes out to six digits.

    The eigenvalue allows for the worst round-off, but that of a long chain mostly cancels.
    """
    b, exact = probe()
    close = np.abs(triangle.solve(b) - exact) <= MEASURED * np.abs(exact)
    return bool(exact[row] and close[exact != 0].all())


def warn_if_inaccurate(eigenvalue: float, node: Hashable) -> None:
    """Warn of an eigenvalue, at unit diagonal, that costs many digits."""
    if eigenvalue < ACCURATE:
        from scipy.linalg import LinAlgWarning

        warnings.warn(
            f"J is ill-conditioned near node {node!r}: "
            f"answers may have relative errors of {EPS / eigenvalue:.0e}.",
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

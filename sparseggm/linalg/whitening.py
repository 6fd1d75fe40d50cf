"""Whitening vectors that are independent of one another, given a stack of their covariances."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sparseggm import threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.round_off import require_symmetric
from sparseggm.tolerances import EPS, FULL_RANK

Title = Callable[[int], str]  # names a matrix of the stack in error messages


def whiteners(stack: Values, epsilon: float, title: Title) -> Values:
    """Return L⁻¹ for each of a user's covariances LLᵀ, or raise an error that names a bad one."""
    for k in np.flatnonzero(~np.isfinite(stack).all(axis=(1, 2)))[:1]:
        raise ValueError(f"{title(k)} must be finite.")
    std = np.sqrt(np.abs(stack.diagonal(axis1=1, axis2=2)))
    std[std == 0] = 1
    C = stack / std[:, None] / std[..., None]
    if (gaps := np.abs(C - C.mT).max(axis=(1, 2), initial=0)).any():
        k = int(gaps.argmax())
        require_symmetric(stack[k], epsilon, title(k), lambda i, j: f"entry [{i}, {j}]")
        C = (C + C.mT) / 2
    with threads.safe_blas(C.shape[1]):
        with suppress(np.linalg.LinAlgError):
            W = np.linalg.inv(np.linalg.cholesky(C).mT).mT  # the transpose needs no pivoting
            # ‖W‖² is the trace of C⁻¹, which bounds the inverse of C's least eigenvalue.
            if FULL_RANK * EPS * np.einsum("kij,kij->k", W, W).max(initial=0) < 1:
                return W / std[:, None]
        k = int(np.linalg.eigvalsh(C)[:, 0].argmin())
    raise NotPositiveDefiniteError(
        f"{title(k)} is not positive definite: some combination of its variables would have a "
        "variance of zero or less."
    )

"""Dense products by SciPy's BLAS, since NumPy's threads and LAPACK's would fight for the cores."""

import numpy as np
import scipy  # which loads scipy.linalg only on first use

from sparseggm import threads
from sparseggm.linalg.arrays import Values


def times(A: Values, B: Values) -> Values:
    """Return AB."""
    if not A.size or not B.size:
        return A @ B
    (a, flip_a), (b, flip_b) = ((M, 1) if M.flags.f_contiguous else (M.T, 0) for M in (A, B))
    return scipy.linalg.blas.dgemm(1.0, b, a, trans_a=flip_b, trans_b=flip_a).T


def gram(F: Values) -> Values:
    """Return FFᵀ, exactly symmetric."""
    if not F.size:
        return F @ F.T
    with threads.safe_blas(len(F)):
        half = (
            scipy.linalg.blas.dsyrk(1.0, F)
            if F.flags.f_contiguous
            else scipy.linalg.blas.dsyrk(1.0, F.T, trans=1)
        )
    whole = np.add(half, half.T, order="C")
    np.fill_diagonal(whole, half.diagonal())
    return whole

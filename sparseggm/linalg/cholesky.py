"""The way in to the engine for a bare matrix."""

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.linalg.analysis import Backend, analyse, check_options
from sparseggm.linalg.arrays import Sparse, row_numbers
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import checked


def cholesky(
    J: ArrayLike | Sparse, *, ordering: str | ArrayLike = "auto", backend: Backend = "native"
) -> Factor:
    """Factorise a symmetric positive definite matrix.

    Parameters
    ----------
    J : sparse matrix or array_like
        The matrix, with both triangles.
    ordering : str or sequence of int, default "auto"
        "auto", "dissection", "minimum_degree", "metis", "natural", or all the rows in their order
        of elimination.
    backend : {"native", "cholmod"} or DaskBackend, default "native"
        What computes the factor.

    Returns
    -------
    Factor
        It solves, and gives the determinant and parts of the inverse, all in J's own numbering.

    Raises
    ------
    ValueError
        If J is not square, finite and symmetric.
    NotPositiveDefiniteError
        If it is indefinite, or singular to working precision.
    MemoryError
        If the factor does not fit.

    References
    ----------
    .. [1] I. S. Duff and J. K. Reid, "The multifrontal solution of indefinite sparse symmetric
       linear equations", ACM Transactions on Mathematical Software 9, 1983.

    Examples
    --------
    >>> import sparseggm as sg
    >>> factor = sg.linalg.cholesky([[2, -1], [-1, 2]])
    >>> factor.solve([3, 0]).round(12)
    array([2., 1.])
    >>> factor.inverse_diagonal().round(3)
    array([0.667, 0.667])
    """
    check_options(ordering, backend)
    if backend == "iterative":
        raise ValueError("The iterative backend makes no factor. Pass it to GraphicalModel.")
    matrix = checked(J)
    if not isinstance(ordering, str):
        ordering = row_numbers(ordering, matrix.n, "ordering")
        if len(ordering) < matrix.n:
            missing = np.setdiff1d(np.arange(matrix.n), ordering)[0]
            raise ValueError(f"ordering must list every row, but it leaves out {missing}.")
    return Factor(matrix, analyse(matrix.pattern, ordering), backend)

"""Checking the flat directions that a user declares."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.basis import Basis
from sparseggm.linalg.matrix import Symmetric
from sparseggm.models.arrays import as_rows
from sparseggm.models.labels import Labels
from sparseggm.models.precision import unit_scale
from sparseggm.models.values import as_floats, is_keyed

# Jv may be this share of v's largest entry, at unit diagonal, when v came from an eigensolver.
RESIDUAL = 1e-11
# Such a solver also leaves noise, up to this share of v's largest entry, where v is zero.
NOISE = 1e-14
# An undeclared direction is flat only if Jv cancels to rounding error.
EXACT = 64 * np.finfo(float).eps


def read_null_space(vectors: Any, J: Symmetric, nodes: Labels) -> Basis | None:
    """Return a basis for the columns of `vectors`, or raise unless J sends them all to zero."""
    if is_keyed(vectors) and not sp.issparse(vectors):
        vectors = nodes.align(vectors, "null_space")
    if not hasattr(vectors, "ndim"):
        vectors = as_floats(vectors, "null_space")
    if vectors.ndim not in (1, 2) or vectors.shape[0] != J.n:
        raise ValueError(
            f"null_space has shape {vectors.shape}, but must have one row per node, {J.n}, "
            "and a column per flat direction."
        )
    N = sp.csr_array(as_rows(vectors.T, nodes, "null_space")[0])
    if not N.nnz:
        return None
    scale = unit_scale(J)
    size, lengths = np.abs(N.data) * scale[N.indices], np.diff(N.indptr)
    largest = np.zeros(len(lengths))
    largest[lengths > 0] = np.maximum.reduceat(size, N.indptr[:-1][lengths > 0])
    N.data[size <= NOISE * np.repeat(largest, lengths)] = 0
    N.eliminate_zeros()

    residual = N @ J.to_scipy().T
    excess = np.abs(residual.data) / scale[residual.indices]
    excess /= np.repeat(largest, np.diff(residual.indptr))
    if excess.max(initial=0) > RESIDUAL:
        worst = excess.argmax()
        column, index = residual.indptr.searchsorted(worst, "right") - 1, residual.indices[worst]
        raise ValueError(
            f"null_space is not a null space of J: J times its column {column} is "
            f"{residual.data[worst]:.3g} at node {nodes[index]!r}, not 0."
        )
    return Basis.spanning(N, scale)


def surviving(flat: Basis | None, J: Symmetric) -> Basis | None:
    """Return the directions of `flat` that are flat under J too."""
    return flat and flat.orthogonal_to(J.to_scipy().T, EXACT)

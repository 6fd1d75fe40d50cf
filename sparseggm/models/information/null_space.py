"""Checking the flat directions that a user declares."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import held, largest, rows_of, scaled, transposed
from sparseggm.linalg.matrix import Symmetric
from sparseggm.models.arrays import as_rows, sort_axis
from sparseggm.models.information.precision import unit_scale
from sparseggm.models.labels import Labels
from sparseggm.models.values import axes_of

# Jv may be this share of v's largest entry, at unit diagonal, when v came from an eigensolver.
RESIDUAL = 1e-11
# Such a solver also leaves noise, up to this share of v's largest entry, where v is zero.
NOISE = 1e-14
# An undeclared direction is flat only if Jv cancels to rounding error.
EXACT = 64 * np.finfo(float).eps


def read_null_space(vectors: Any, J: Symmetric, nodes: Labels) -> Basis | None:
    """Return a basis for the columns of `vectors`, or raise unless J sends them all to zero."""
    if not sp.issparse(vectors):
        is_vector = len(axes_of(vectors)) == 1
        name = "null_space"
        vectors = nodes.align(vectors, name) if is_vector else sort_axis(vectors, nodes, name, 0)
    if vectors.ndim not in (1, 2) or vectors.shape[0] != J.n:
        raise ValueError(
            f"null_space has shape {vectors.shape}, but must have one row per node, {J.n}, "
            "and a column per flat direction."
        )
    N, scale = held(as_rows(vectors.T, nodes, "null_space")[0]), unit_scale(J)
    if not J.n:
        return None
    magnitudes = scaled(abs(N), scale, axis=1)
    peaks = largest(magnitudes)[1]
    per_peak = 1 / np.where(peaks > 0, peaks, np.inf)
    N = N * (scaled(magnitudes, per_peak) > NOISE)

    indices, worst = largest(transposed(rows_of(J) @ N.T), 1 / scale)
    if (excess := np.abs(worst) / scale[indices] * per_peak).max(initial=0) > RESIDUAL:
        column = excess.argmax()
        raise ValueError(
            f"null_space is not a null space of J: J times its column {column} is "
            f"{worst[column]:.3g} at node {nodes[indices[column]]!r}, not 0."
        )
    return Basis.spanning(N, scale)


def surviving(flat: Basis | None, J: Symmetric) -> Basis | None:
    """Return the directions of `flat` that are flat under J too."""
    return flat and flat.orthogonal_to(rows_of(J), EXACT)

"""Checking the flat directions that a user declares."""

import numpy as np
import scipy.sparse as sp

from sparseggm.labels import Labels
from sparseggm.labels.arrays import as_rows, sort_axis
from sparseggm.labels.values import Container, axes_of
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import choose_storage, largest, rows_of, scaled, transposed
from sparseggm.linalg.matrix import Symmetric
from sparseggm.tolerances import NULL_NOISE, NULL_RESIDUAL


def read_null_space(vectors: Container, J: Symmetric, nodes: Labels) -> Basis:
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
    N, scale = choose_storage(as_rows(vectors.T, nodes, "null_space")[0]), J.unit_scale()
    if not J.n:
        return Basis.empty(0)
    magnitudes = scaled(abs(N), scale, axis=1)
    peaks = largest(magnitudes)[1]
    per_peak = 1 / np.where(peaks > 0, peaks, np.inf)
    N = N * (scaled(magnitudes, per_peak) > NULL_NOISE)

    indices, worst = largest(transposed(rows_of(J) @ N.T), 1 / scale)
    if (excess := np.abs(worst) / scale[indices] * per_peak).max(initial=0) > NULL_RESIDUAL:
        column = excess.argmax()
        raise ValueError(
            f"null_space is not a null space of J: J times its column {column} is "
            f"{worst[column]:.3g} at node {nodes[indices[column]]!r}, not 0."
        )
    return Basis.spanning(N, scale)

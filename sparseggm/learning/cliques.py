"""Regressions within sets of nodes that a graph joins completely."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.learning.samples import Samples
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.tolerances import COLLINEAR


def whiteners(samples: Samples, members: Indices) -> Iterator[tuple[Indices, Values]]:
    """Yield some rows of `members` at a time, each with L⁻¹, where LLᵀ are its correlations.

    Row k of L⁻¹ turns the nodes into the k-th one's standardised residual on those before it.
    """
    size, nodes = members.shape[1], samples.nodes
    memory.require(64 * size**2, f"A clique of {size:,} nodes")
    for some, S in samples.correlations(members):
        try:
            with threads.safe_blas(size):
                whitener = np.linalg.inv(np.linalg.cholesky(S))
        except np.linalg.LinAlgError:
            refuse_collinear(some, S, nodes)
        if not np.square(whitener).sum(axis=1).max() < 1 / COLLINEAR:
            refuse_collinear(some, S, nodes)
        yield some, whitener


def refuse_collinear(members: Indices, S: Values, nodes: Labels) -> NoReturn:
    """Name the dependent columns of the most nearly singular S."""
    values, vectors = np.linalg.eigh(S)
    worst = values[:, 0].argmin()
    weights = np.abs(vectors[worst, :, 0])
    involved = np.sort(members[worst, weights > 1e-4 * weights.max()])
    raise NotPositiveDefiniteError(
        f"Columns {nodes.take(involved)!r} are collinear, and the graph joins them all, so their "
        "precision would be infinite. Leave one out, or use more samples.",
        nodes[involved[-1]],
    ) from None

"""A table's standardised columns, and the way back to its units."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Number
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sparseggm import memory, threads
from sparseggm.labels import Labels, as_labels
from sparseggm.labels.arrays import model_labels, nodes_last
from sparseggm.labels.values import axes_of
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.samples import CHUNK, inverse_factors, standardised, table_width

UNBOUNDED = (
    "and the graph joins them all, so their precision would be infinite. Leave one out, or use "
    "more samples."
)


class Samples(NamedTuple):
    """Z has each centred column as a row of length one, so that ZZᵀ holds the correlations."""

    nodes: Labels
    Z: Values
    mean: Values
    std: Values

    @property
    def size(self) -> int:
        return self.Z.shape[1]

    def correlations(self, members: Indices) -> Iterator[tuple[Indices, Values]]:
        """Yield some rows of `members` at a time, each with the correlation matrix of its nodes."""
        step = max(CHUNK // (members.shape[1] * self.size), 1)
        for start in range(0, len(members), step):
            columns = self.Z[some := members[start : start + step]]
            with threads.safe_blas(some.shape[1]):
                S = columns @ columns.mT
            yield some, S

    def whiteners(self, members: Indices) -> Iterator[tuple[Indices, Values]]:
        """Yield some rows of `members` at a time, each with its correlations' `inverse_factors`."""
        memory.require(64 * members.shape[1] ** 2, f"A clique of {members.shape[1]:,} nodes")
        for some, S in self.correlations(members):
            yield some, inverse_factors(S, some, self.nodes, UNBOUNDED)

    def model(self, J: Symmetric) -> GraphicalModel:
        """Return the model in the data's units, given the J of the standardised columns."""
        with np.errstate(over="ignore"):  # the model names an entry that overflows
            scale = 1 / self.std
            J = J._replace(data=J.data * (scale[J.entry_rows()] * scale[J.indices]))
        return GraphicalModel(J.to_scipy(), mean=self.mean, nodes=self.nodes)


def read_samples(data: ArrayLike, own: Labels | None = None, ddof: int = 0) -> Samples:
    """Read a row for each sample. `own` are a graph's nodes, which can name unnamed columns."""
    data = data if own is None else nodes_last(data, own, "data")
    n = table_width(data)
    named = model_labels(None, axes[-1] if (axes := axes_of(data)) else None)
    if named is None and own and len(own) == n and not any(isinstance(v, Number) for v in own):
        named = own
    nodes = as_labels(named, n)
    return Samples(nodes, *standardised(data, nodes, ddof))

"""A DAG's marginal, which keeps the arcs to answer separation by."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.integration import integrated, marginal_precision
from sparseggm.laws.information.marginal import Marginal
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import once
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import NO_INDICES, Indices, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.structure.d_separation import DirectedSearch
from sparseggm.structure.separation import joined

if TYPE_CHECKING:
    from sparseggm.laws.directed.law import DirectedLaw


class Origin(NamedTuple):
    """A DAG, and by its numbering the nodes that are left and those that were conditioned on."""

    dag: DirectedLaw
    visible: Indices
    known: Indices = NO_INDICES
    data: tuple[tuple[Indices, Observations], ...] = ()  # each with the nodes that were left then


class DirectedMarginal(Marginal):
    """A marginal whose own marginals, conditionals and posteriors keep the arcs too."""

    def __init__(self, marginal: Marginal, origin: Origin) -> None:
        self.parent, self.keep, self.form = marginal.parent, marginal.keep, marginal.form
        self.nodes, self._origin = marginal.nodes, origin

    @once
    def search(self) -> DirectedSearch:  # type: ignore[override]
        """Each datum is a given child of the nodes that it observes."""
        dag, visible, known, data = self._origin
        arcs, size = [dag.search.arcs()], len(dag)
        for nodes, observations in data:
            rows, columns = observations.matrix().nonzero()
            arcs.append((nodes[columns], joined(size + rows)))
            size += len(observations.y)
        tails, heads = np.concatenate(arcs, axis=1)
        selected = joined(known, np.arange(len(dag), size))
        return DirectedSearch.from_arcs(tails, heads, size).marginal(visible, selected)

    @once
    def canonical(self) -> CanonicalForm:  # type: ignore[override]
        """Dropping a child undoes the edge between its parents, but round-off would keep it."""
        form = self.from_covariance or integrated(self.rest, self.nodes)
        if self.form == "constrained":
            return form
        J = form.precision.matrix.to_scipy() * self.search.moral.closed_neighbourhoods()
        precision = marginal_precision(Symmetric.trusted(J), self.nodes, None, form.precision)
        return CanonicalForm.of(precision, self.nodes, mean=self.mean())

    def with_backend(self, backend: Backend) -> DirectedMarginal:
        return DirectedMarginal(super().with_backend(backend), self._origin)

    def marginal(self, indices: Indices) -> DirectedMarginal:
        origin = self._origin._replace(visible=self._origin.visible[indices])
        return DirectedMarginal(super().marginal(indices), origin)

    def condition(self, indices: Indices, values: Values) -> DirectedMarginal:
        dag, visible, known, data = self._origin
        origin = Origin(dag, np.delete(visible, indices), joined(known, visible[indices]), data)
        return DirectedMarginal(super().condition(indices, values), origin)

    def observe(self, data: Observations) -> DirectedMarginal:
        origin = self._origin._replace(data=(*self._origin.data, (self._origin.visible, data)))
        return DirectedMarginal(super().observe(data), origin)

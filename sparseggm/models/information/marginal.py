"""Marginals in information form. They ask their parent, since a Schur complement can be vast."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from sparseggm.lazy import once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import column_batches, sparse
from sparseggm.models.arrays import Matrix, complement, spread_columns
from sparseggm.models.distribution import rank_without
from sparseggm.models.information.conditioning import Conditioning, flat_stretch
from sparseggm.models.information.constrained import ConstrainedModel
from sparseggm.models.information.form import InformationForm
from sparseggm.models.information.graphical import GraphicalModel
from sparseggm.models.information.integration import from_covariance, integrated
from sparseggm.models.information.observations import Observations
from sparseggm.models.information.potential import Potential

if TYPE_CHECKING:
    from sparseggm.structure.separation import UndirectedSearch


def marginal_of(parent: InformationForm, keep: Indices) -> Marginal:
    """Return the marginal on `keep` of a model that is not itself a marginal."""
    kind = GraphicalMarginal if isinstance(parent, GraphicalModel) else ConstrainedMarginal
    self = kind.__new__(kind)
    self._parent, self._keep, self._nodes = parent, keep, parent.nodes.take(keep)
    return self


class Marginal(InformationForm):
    """Some nodes of `_parent`. Its own J and h are built only for what cannot do without them."""

    _parent: Any
    _keep: Indices
    _from_covariance: Potential | None = None

    @once
    def _rest(self) -> Conditioning:
        """The other nodes, given these."""
        return Conditioning(self._parent._potential, self._keep)

    @once
    def _potential(self) -> Potential:  # type: ignore[override]
        return self._from_covariance or integrated(self._rest, self._nodes)

    def logdet(self) -> float:
        """Return log det J' = log det J − log det J₂₂, without eliminating."""
        if self._from_covariance is not None:
            return super().logdet()
        self._rest.precision.proper_factor()
        return self._parent.logdet() - self._rest.precision.logdet + 2 * self._stretch

    def __repr__(self) -> str:
        kind = "GraphicalModel" if isinstance(self, GraphicalModel) else "ConstrainedModel"
        whole = len(self._parent)
        return f"<{kind}: the marginal of {len(self):,} of {whole:,} nodes>"

    @once
    def _stretch(self) -> float:
        return self._rest.log_stretch()

    def _spread(self, A: Matrix) -> Matrix:
        return spread_columns(A, self._keep, len(self._parent))

    def _observed(self, data: Observations) -> Any:
        parent = self._parent._observed(data.within(self._keep, len(self._parent)))
        return marginal_of(parent, self._keep)

    def _log_evidence(self, data: Observations) -> float:
        evidence = self._parent._log_evidence(data.within(self._keep, len(self._parent)))
        return evidence + flat_stretch(self._parent._precision, self._keep)

    def _constrained(self, A: Matrix, b: Values) -> Any:
        return marginal_of(self._parent._constrained(self._spread(A), b), self._keep)

    def _condition(self, indices: Indices, values: Values) -> Any:
        known, rest = self._keep[indices], self._keep[complement(indices, len(self))]
        return marginal_of(self._parent._condition(known, values), rank_without(rest, known))

    def _marginal(self, indices: Indices) -> Any:
        return marginal_of(self._parent, self._keep[indices])

    def _dimension(self) -> int:
        demands = self._rest.demands
        return len(self) - (0 if demands is None else len(demands.b))

    def _possible_values(self, indices: Indices) -> Values:
        return self._parent._possible_values(self._keep[indices])

    def _gain(self, wanted: Indices, known: Indices, conditional: Any) -> Values:
        return self._parent._gain(self._keep[wanted], self._keep[known], conditional._parent)

    def _mean(self) -> Values:
        return self._parent._mean()[self._keep]

    def _variance(self) -> Values:
        return self._parent._variance()[self._keep]

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        return self._parent._covariance(self._keep[rows], self._keep[columns])

    def _quadratic_forms(self, A: Matrix) -> Values:
        return self._parent._quadratic_forms(self._spread(A))

    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        self._parent._mean()  # refuses an improper model, even for no draws
        draws = np.empty((size, len(self)))
        for batch in column_batches(size, len(self._parent)):
            draws[batch] = self._parent._deviations(len(draws[batch]), rng)[:, self._keep]
        return draws

    def _logpdf(self, points: Values) -> Values:
        """p(x₁) = p(x₁, x₂) / p(x₂ | x₁), at the most likely x₂."""
        if self._from_covariance is not None:
            return super()._logpdf(points)
        density = np.empty(len(points))
        for batch in column_batches(len(points), len(self._parent)):
            density[batch] = self._parent._potential.logpdf(self._rest.completed(points[batch].T))
        return density - Potential(self._rest.precision).log_peak() + self._stretch


class GraphicalMarginal(Marginal, GraphicalModel):
    """The marginal of a GraphicalModel, which is one too."""

    @once
    def _search(self) -> UndirectedSearch:
        # From the parent's graph, because the couplings in J' can underflow.
        return self._parent._search.marginal(self._keep)

    @once
    def _from_covariance(self) -> Potential | None:  # type: ignore[override]
        return from_covariance(self._parent, self._keep, self._nodes)

    def _correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        if self._from_covariance is not None:
            return super()._correlation_given_rest(rows, columns)
        both = np.union1d(rows, columns)
        known = complement(both, len(self))
        small = GraphicalModel._wrap(self._condition(known, np.zeros(len(known)))._potential)
        return small._correlation_given_rest(
            rank_without(rows, known), rank_without(columns, known)
        )


class ConstrainedMarginal(Marginal, ConstrainedModel):
    """The marginal of a constrained model, which lives on the shadow of its surface."""

    @property
    def constraints(self) -> tuple[sp.csr_array, Values] | None:
        """What the parent's constraints demand of these nodes alone."""
        demands = self._rest.demands
        return None if demands is None else (sparse(demands.A).copy(), demands.b.copy())

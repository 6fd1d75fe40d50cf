"""Marginals in information form. They ask their parent, since a Schur complement can be vast."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.basis import Basis
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.rows import sparse
from sparseggm.models.arrays import Matrix, complement, spread_columns
from sparseggm.models.conditioning import Conditioning, flat_stretch
from sparseggm.models.constrained import ConstrainedModel
from sparseggm.models.distribution import rank_without
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import InformationForm
from sparseggm.models.lazy import once
from sparseggm.models.observations import Observations
from sparseggm.models.potential import Potential
from sparseggm.models.precision import Precision

if TYPE_CHECKING:
    from sparseggm.structure.separation import UndirectedSearch

# Points are completed in batches of about this many entries.
BATCH = 4_000_000
# Up to this many nodes, J' comes quickest from their covariances.
FEW_NODES = 64
# Inverting a correlation matrix loses as many digits as its inverse's largest entry has...
WELL_CONDITIONED = 1e3
# ...so an entry under this may be rounding error where the graph has no edge.
FAINT = 1e-4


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
        """J' = J₁₁ − J₁₂J₂₂⁻¹J₂₁ and h' = h₁ − J₁₂J₂₂⁻¹h₂."""
        if self._from_covariance is not None:
            return self._from_covariance
        from sparseggm.linalg.schur import eliminate

        whole, keep = self._parent._potential, self._keep
        p = whole.precision
        h: Any
        J, h = eliminate(p.J, keep, whole.sparse_h, p.nodes.label) if p.is_plain else self._dense()
        flat = p.improper and Basis.spanning(p.improper.rows[:, keep].sorted_indices())
        if flat and len(level := flat.pivots[np.diff(flat.rows.indptr) == 1]):
            # A node that is flat by itself has nothing but round-off in J' and h'.
            whole.mode  # noqa: B018  (refuses an h that is not round-off there)
            kept = np.ones(len(self))
            kept[level] = 0
            J, h = Symmetric.trusted(J.to_scipy() * kept * kept[:, None]), h * kept
        potential = Potential(Precision(J, self._nodes, p.options.for_new_pattern(), flat), h)
        demands = None if p.constraints is None else self._rest.demands
        return potential if demands is None else potential.constrained(demands.A, demands.b)

    def _dense(self) -> tuple[Symmetric, Values]:
        """Substitute the most likely x = Yx₁ + x₀, where dense rows or constraints couple all."""
        whole, count = self._parent._potential, len(self)
        memory.require(
            48 * count * len(self._parent),
            f"The dense precision matrix of this marginal on {count:,} nodes",
            "Its other queries do not need it.",
        )
        Y = self._rest.completed(np.eye(count), offset=False)
        start = self._rest.completed(np.zeros((count, 1)))[:, 0]
        rows, G = whole.precision.rows, whole.precision.G
        rough, offset = whole.precision.rough(Y), whole.precision.rough(start)
        J, h = rough.T @ (rows @ rough), Y.T @ whole.sparse_h - rough.T @ (rows @ offset)
        if G is not None:  # from residuals, since precise rows would swamp the rest of h
            GY = G @ Y
            J, h = J + GY.T @ GY, h + GY.T @ (whole.y - G @ start)
        return Symmetric.from_dense((J + J.T) / 2), h

    def logdet(self) -> float:
        """Return log det J' = log det J − log det J₂₂, without eliminating."""
        if self._from_covariance is not None:
            return super().logdet()
        self._rest.precision.proper_factor()
        return self._parent.logdet() - self._rest.precision.logdet + 2 * self._stretch

    def __repr__(self) -> str:
        kind, whole = type(self._parent).__name__, len(self._parent)
        return f"<{kind}: the marginal of {len(self):,} of {whole:,} nodes>"

    @once
    def _stretch(self) -> float:
        return self._rest.log_stretch()

    def _spread(self, A: Matrix) -> Matrix:
        return spread_columns(sp.csr_array(A), self._keep, len(self._parent))

    def _observed(self, data: Observations) -> Any:
        parent = self._parent._observed(data.within(self._keep, len(self._parent)))
        return marginal_of(parent, self._keep)

    def _log_evidence(self, data: Observations) -> float:
        evidence = self._parent._log_evidence(data.within(self._keep, len(self._parent)))
        return evidence + flat_stretch(self._parent._precision, self._keep)

    def _constrained(self, A: sp.csr_array, b: Values) -> Any:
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
        self._parent._precision.proper_factor()
        draws = np.empty((size, len(self)))
        for batch in self._batches(size):
            draws[batch] = self._parent._deviations(len(draws[batch]), rng)[:, self._keep]
        return draws

    def _logpdf(self, points: Values) -> Values:
        """p(x₁) = p(x₁, x₂) / p(x₂ | x₁), at the most likely x₂."""
        if self._from_covariance is not None:
            return super()._logpdf(points)
        density = np.empty(len(points))
        for batch in self._batches(len(points)):
            density[batch] = self._parent._potential.logpdf(self._rest.completed(points[batch].T))
        return density - Potential(self._rest.precision).log_peak() + self._stretch

    def _batches(self, count: int) -> list[slice]:
        size = BATCH // max(len(self._parent), 1) + 1
        return [slice(start, start + size) for start in range(0, count, size)]


class GraphicalMarginal(Marginal, GraphicalModel):
    """The marginal of a GraphicalModel, which is one too."""

    @once
    def _search(self) -> UndirectedSearch:
        # From the parent's graph, because the couplings in J' can underflow.
        return self._parent._search.marginal(self._keep)

    @once
    def _from_covariance(self) -> Potential | None:  # type: ignore[override]
        """J' = Σ₁₁⁻¹ from the parent's own factor, or None where that is slow or loses digits."""
        if not 0 < len(self) <= min(FEW_NODES, len(self._parent) - 1):
            return None
        try:
            covariance = self._parent._covariance(self._keep, self._keep)
        except NotPositiveDefiniteError:  # elimination needs only J₂₂ to be definite
            return None
        std = np.sqrt(covariance.diagonal())
        try:
            inverse = np.linalg.inv(covariance / std / std[:, None])
        except np.linalg.LinAlgError:
            return None
        if not np.abs(inverse).max() < WELL_CONDITIONED:
            return None
        if np.abs(inverse).min() < FAINT:
            inverse[~self._adjacency()] = 0
        inverse = inverse / std / std[:, None]
        J = Symmetric.from_dense((inverse + inverse.T) / 2)
        options = self._parent._precision.options.for_new_pattern()
        return Potential.centred(Precision(J, self._nodes, options), self._mean())

    def _adjacency(self) -> NDArray[np.bool_]:
        """Mark the pairs that are neighbours in the parent, or touch one piece of the rest."""
        search, count = self._parent._search, len(self)
        piece = search.components(self._keep) + count
        piece[self._keep] = np.arange(count)  # each kept node is a piece of its own
        near = [set(piece[search.blanket([node])].tolist()) for node in self._keep.tolist()]
        adjacency = np.eye(count, dtype=bool)
        for i, j in combinations(range(count), 2):
            shared = max(near[i] & near[j], default=-1)
            adjacency[i, j] = adjacency[j, i] = j in near[i] or shared >= count
        return adjacency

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

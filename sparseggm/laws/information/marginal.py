"""Marginals in information form. They ask their parent, since a Schur complement can be vast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sparseggm.labels import Labels
from sparseggm.labels.arrays import complement, spread_columns
from sparseggm.laws.base import Law, rank_without
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.conditioning import Conditioning, null_stretch
from sparseggm.laws.information.integration import from_covariance, integrated
from sparseggm.laws.information.law import InformationLaw, partial_correlations
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import once
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, column_batches
from sparseggm.linalg.solvers.protocol import Solver

if TYPE_CHECKING:
    from sparseggm.structure.separation import UndirectedSearch


class Marginal(InformationLaw):
    """The nodes `keep` of a parent that is not itself a marginal, under its labels or new ones."""

    def __init__(self, parent: InformationLaw, keep: Indices, nodes: Labels | None = None) -> None:
        self.parent, self.keep, self.form = parent, keep, parent.form
        self.nodes = parent.nodes.take(keep) if nodes is None else nodes

    @property
    def solver(self) -> Solver:  # type: ignore[override]
        return _MarginalSolver(self)

    @once
    def canonical(self) -> CanonicalForm:  # type: ignore[override]
        return self.from_covariance or integrated(self.rest, self.nodes)

    @once
    def from_covariance(self) -> CanonicalForm | None:
        """The same, if a few covariances give it accurately."""
        return from_covariance(self.parent, self.keep, self.nodes)

    @once
    def rest(self) -> Conditioning:
        """The other nodes, given these."""
        return Conditioning(self.parent.canonical, self.keep)

    @once
    def search(self) -> UndirectedSearch:  # type: ignore[override]
        # From the parent's graph, because the couplings in J' can underflow.
        return self.parent.search.marginal(self.keep)

    def spread(self, A: Rows) -> Rows:
        """Return rows over these nodes as rows over the parent's."""
        return spread_columns(A, self.keep, len(self.parent))

    def mean(self) -> Values:
        return self.parent.mean()[self.keep]

    def variance(self) -> Values:
        return self.solver.inverse_diagonal()

    def variance_of(self, indices: Indices) -> Values:
        return self.parent.variance_of(self.keep[indices])

    def estimate_variance(self, samples: int, rng: np.random.Generator) -> tuple[Values, Values]:
        variance, error = self.parent.estimate_variance(samples, rng)
        return variance[self.keep], error[self.keep]

    def with_backend(self, backend: Backend) -> Marginal:
        return Marginal(self.parent.with_backend(backend), self.keep, self.nodes)

    def covariance_of_pairs(self, i: Indices, j: Indices) -> Values:
        i, j = self.keep[i], self.keep[j]
        return self.parent.covariance_of_pairs(np.minimum(i, j), np.maximum(i, j))

    def logdet(self) -> float:
        return self.solver.logdet()

    def logpdf(self, points: Values) -> Values:
        """p(x₁) = p(x₁, x₂) / p(x₂ | x₁), at the most likely x₂."""
        if self.from_covariance is not None:
            return self.from_covariance.logpdf(points.T)
        density = np.empty(len(points))
        for batch in column_batches(len(points), len(self.parent)):
            density[batch] = self.parent.canonical.logpdf(self.rest.completed(points[batch].T))
        return density - self.rest.precision.log_peak() + self.rest.log_stretch

    def dimension(self) -> int:
        return len(self) - (len(self.rest.demands.b) if self.form == "constrained" else 0)

    def constraints(self) -> tuple[Rows, Values]:
        """Return what the parent's constraints demand of these nodes alone."""
        return self.rest.demands[:2]

    def observe(self, data: Observations) -> Marginal:
        posterior = self.parent.observe(data.within(self.keep, len(self.parent)))
        return Marginal(posterior, self.keep, self.nodes)

    def log_evidence(self, data: Observations) -> float:
        evidence = self.parent.log_evidence(data.within(self.keep, len(self.parent)))
        return evidence + null_stretch(self.parent.canonical.structure, self.keep)

    def constrain(self, A: Rows, b: Values) -> Marginal:
        return Marginal(self.parent.constrain(self.spread(A), b), self.keep, self.nodes)

    def condition(self, indices: Indices, values: Values) -> Marginal:
        known, rest = self.keep[indices], complement(indices, len(self))
        keep = rank_without(self.keep[rest], known)
        return Marginal(self.parent.condition(known, values), keep, self.nodes.take(rest))

    def marginal(self, indices: Indices) -> Marginal:
        return Marginal(self.parent, self.keep[indices], self.nodes.take(indices))

    def narrowed(self, *groups: Indices) -> tuple[Law, Sequence[Indices]]:
        return self.parent.narrowed(*(self.keep[group] for group in groups))

    def possible_values(self, indices: Indices) -> Values:
        return self.parent.possible_values(self.keep[indices])

    def gain(self, wanted: Indices, known: Indices, conditional: Law) -> Values:
        assert isinstance(conditional, Marginal)
        return self.parent.gain(self.keep[wanted], self.keep[known], conditional.parent)

    def correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        if self.form == "constrained" or self.from_covariance is not None:
            return super().correlation_given_rest(rows, columns)
        known = complement(np.union1d(rows, columns), len(self))
        small = self.condition(known, np.zeros(len(known))).canonical
        return partial_correlations(small, rank_without(rows, known), rank_without(columns, known))

    def summary(self) -> str:
        return f"the marginal of {len(self):,} of {len(self.parent):,} nodes"


class _MarginalSolver(Solver):
    """A block of the parent's Σ, which is the inverse of the Schur complement."""

    def __init__(self, law: Marginal) -> None:
        self._law, self._parent, self._keep = law, law.parent, law.keep

    @property
    def condition(self) -> float:
        return self._parent.solver.condition

    def solve(self, b: Values) -> Values:
        whole = np.zeros((len(self._parent), b.shape[1]))
        whole[self._keep] = b
        return self._parent.solver.solve(whole)[self._keep]

    def mode(self, h: Values, targets: Values) -> Values:
        """Targets belong to the marginal's own constraints, so this needs its own J."""
        return self._law.canonical.precision.solver.mode(h, targets)

    def require_proper(self) -> None:
        self._parent.mean()

    def logdet(self) -> float:
        """Return log det J' = log det J − log det J₂₂, without eliminating."""
        if (small := self._law.from_covariance) is not None:
            return small.precision.logdet
        rest = self._law.rest
        rest.precision.solver.require_proper()
        return self._parent.logdet() - rest.precision.logdet + 2 * rest.log_stretch

    def inverse_diagonal(self) -> Values:
        return self._parent.variance_of(self._keep)

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        return self._parent.covariance(self._keep[rows], self._keep[columns])

    def quadratic_forms(self, A: Rows) -> Values:
        return self._parent.quadratic_forms(self._law.spread(A))

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        self.require_proper()  # even for no draws
        draws = np.empty((size, len(self._keep)))
        for batch in column_batches(size, len(self._parent)):
            draws[batch] = self._parent.deviations(len(draws[batch]), rng)[:, self._keep]
        return draws

"""The information form that answers from its own J and h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sparseggm.laws.base import Law, union_of
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.conditioning import Conditioning
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.marginal import Marginal
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import once
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.inverse_blocks import inverse_entries
from sparseggm.linalg.solvers.protocol import Solver

if TYPE_CHECKING:
    from sparseggm.structure.separation import UndirectedSearch


class Explicit(InformationLaw):
    def __init__(self, canonical: CanonicalForm) -> None:
        self.canonical, self.nodes = canonical, canonical.nodes
        self.form = "constrained" if len(canonical.b) else "graphical"

    @property
    def solver(self) -> Solver:  # type: ignore[override]
        return self.canonical.precision.solver

    @once
    def search(self) -> UndirectedSearch:  # type: ignore[override]
        from sparseggm.structure.separation import UndirectedSearch

        structure = self.canonical.structure
        search = UndirectedSearch(structure.pattern)
        return search.coupled(structure.G) if structure.G.shape[0] else search

    def mean(self) -> Values:
        return self.canonical.mean()

    def variance(self) -> Values:
        return self.canonical.precision.variance

    def estimate_variance(self, samples: int, rng: np.random.Generator) -> tuple[Values, Values]:
        from sparseggm.linalg.iterative.rao_blackwell import estimate_variance

        return estimate_variance(self.canonical.precision, samples, rng)

    def with_backend(self, backend: Backend) -> InformationLaw:
        return Explicit(self.canonical.with_backend(backend))

    def covariance_of_pairs(self, i: Indices, j: Indices) -> Values:
        values = inverse_entries(self.canonical.precision, i, j)
        return super().covariance_of_pairs(i, j) if values is None else values

    def logpdf(self, points: Values) -> Values:
        return self.canonical.logpdf(points.T)

    def logdet(self) -> float:
        return self.canonical.precision.logdet

    def dimension(self) -> int:
        return self.canonical.structure.dimension

    def constraints(self) -> tuple[Rows, Values]:
        return self.canonical.structure.A, self.canonical.b

    def observe(self, data: Observations) -> InformationLaw:
        return Explicit(self.canonical.observed(data))

    def log_evidence(self, data: Observations) -> float:
        return self.canonical.log_evidence(data, self.canonical.observed(data))

    def constrain(self, A: Rows, b: Values) -> InformationLaw:
        return Explicit(self.canonical.constrained(A, b))

    def condition(self, indices: Indices, values: Values) -> InformationLaw:
        return Explicit(Conditioning(self.canonical, indices).at(values))

    def marginal(self, indices: Indices) -> Marginal:
        return Marginal(self, indices)

    def narrowed(self, *groups: Indices) -> tuple[Law, Sequence[Indices]]:
        nodes, places = union_of(groups)
        if (small := self.marginal(nodes).from_covariance) is None:
            return self, groups
        return Explicit(small), places

    def possible_values(self, indices: Indices) -> Values:
        if not self.canonical.b.any():
            return np.zeros(len(indices))
        return Conditioning(self.canonical, indices).possible_values()

    def gain(self, wanted: Indices, known: Indices, conditional: Law) -> Values:
        assert isinstance(conditional, InformationLaw)
        return Conditioning(self.canonical, known, conditional.canonical.precision).gain(wanted)

    def summary(self) -> str:
        counts = self.canonical.precision.counts().items()
        return ", ".join(f"{k:,} {name[:-1] if k == 1 else name}" for name, k in counts)

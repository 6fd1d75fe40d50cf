"""What every information form can do, over a solver and a canonical form."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.laws.base import Law
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, dense
from sparseggm.linalg.solvers.protocol import Solver

if TYPE_CHECKING:
    from sparseggm.structure.separation import UndirectedSearch


class InformationLaw(Law):
    """p(x) ∝ exp(hᵀx − xᵀJx/2) with a sparse J, perhaps on a surface Ax = b.

    Its `form` is "graphical" or "constrained". Only a graphical one has a `search`.
    """

    canonical: CanonicalForm
    """Its own J and h, which a marginal builds only for what cannot do without them."""
    solver: Solver
    search: UndirectedSearch

    def covariance(self, rows: Indices, columns: Indices) -> Values:
        return self.solver.inverse_block(rows, columns)

    def quadratic_forms(self, A: Rows) -> Values:
        return self.solver.quadratic_forms(A)

    def deviations(self, size: int, rng: np.random.Generator) -> Values:
        return self.solver.sample(size, rng)

    def squares(self) -> tuple[Rows, Values]:
        return self.canonical.precision.edge_squares()

    def correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        if self.form == "constrained":
            return super().correlation_given_rest(rows, columns)
        return partial_correlations(self.canonical, rows, columns)

    @abstractmethod
    def estimate_variance(self, samples: int, rng: np.random.Generator) -> tuple[Values, Values]:
        """Return an estimate of each variance, and its standard error."""

    @abstractmethod
    def with_backend(self, backend: Backend) -> InformationLaw: ...

    @abstractmethod
    def logdet(self) -> float:
        """Return the log of the product of J's nonzero eigenvalues, on the surface."""

    @abstractmethod
    def constraints(self) -> tuple[Rows, Values]:
        """Return independent A and b."""

    @abstractmethod
    def observe(self, data: Observations) -> InformationLaw: ...

    @abstractmethod
    def log_evidence(self, data: Observations) -> float: ...

    @abstractmethod
    def constrain(self, A: Rows, b: Values) -> InformationLaw: ...

    @abstractmethod
    def condition(self, indices: Indices, values: Values) -> InformationLaw: ...

    @abstractmethod
    def summary(self) -> str:
        """Describe its size, with no more work than it has done already."""


def partial_correlations(form: CanonicalForm, rows: Indices, columns: Indices) -> Values:
    """Read −Jᵢⱼ / √(JᵢᵢJⱼⱼ) off the matrix."""
    if not len(rows) or not len(columns):
        return np.empty((len(rows), len(columns)))
    J, both = form.precision.rows, np.concatenate([rows, columns])
    block, diagonal = dense(J[np.ix_(rows, columns)]), J[both, both]
    if len(form.y):
        G = form.precision.whitened
        block += dense(G[:, rows].T @ G[:, columns])
        diagonal += (G[:, both] ** 2).sum(axis=0)
    same = rows[:, None] == columns
    products = np.outer(*np.split(np.sqrt(diagonal.clip(0)), [len(rows)]))
    if (bad := (products == 0) | (~same & (np.abs(block) >= products))).any():
        i, j = np.argwhere(bad)[0]
        a, b = form.nodes[rows[i]], form.nodes[columns[j]]
        raise NotPositiveDefiniteError(
            f"J is not positive definite on nodes {a!r} and {b!r}, so they have no partial "
            "correlation.",
            a,
        )
    return np.where(same, 1.0, 0.0 - block / products)

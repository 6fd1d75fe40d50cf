"""The quadratic part of an information form, and all that is computed from it alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import Lazy, once, preset
from sparseggm.linalg.analysis import Analysis, Backend
from sparseggm.linalg.arrays import NO_VALUES, Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    no_rows,
    pair_sums,
    rows_of,
    scaled,
    stacked,
    unit_rows,
)
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.choice import elimination, solver_for
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.sparse import naming_the_alternative
from sparseggm.linalg.solvers.system import System
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Factors, Gram, Term, Terms
from sparseggm.linalg.updates import plus_gram
from sparseggm.tolerances import DEPENDENT, EXACTLY_CANCELLED

# Below this condition number, no column can depend on the others to within the tolerance.
CLEARLY_INDEPENDENT = 0.01 / DEPENDENT**2


class Determinant(NamedTuple):
    """A log determinant as a constant plus multiples of those of simpler matrices.

    Powers and Kronecker products multiply condition numbers, so their own factors lose its digits.
    """

    constant: float
    parts: Sequence[tuple[int, Precision]] = ()


@dataclass(eq=False)
class Precision(Lazy):
    """The matrix J + GᵀR⁻¹G on the surface Ax = b: a `Structure` and its numbers.

    J is the sum of the `terms`, whose targets play no part here, and R holds the `noise` variances.
    Models that differ only in their means share one Precision, and so one factor.
    """

    J: Symmetric
    structure: Structure
    terms: Terms
    label: Label = int
    backend: Backend = "native"
    noise: Values = field(default_factory=NO_VALUES.view)
    determinant: Determinant | None = None

    @classmethod
    def assembled(
        cls, J: Symmetric, structure: Structure, label: Label = int, backend: Backend = "native"
    ) -> Precision:
        """Return the precision of a matrix whose terms are not known."""
        return cls(J, structure, assembled_terms(J, structure), label, backend)

    @property
    def has_factor(self) -> bool:
        """Whether the backend may factorise J, or the matrices that give its determinant."""
        return self.backend != "iterative"

    @once
    def matrix(self) -> Symmetric:
        """J + GᵀR⁻¹G, which no query needs unless it is about the matrix itself."""
        return plus_gram(self.J, self.whitened) if len(self.noise) else self.J

    @once
    def rows(self) -> Rows:
        """J alone, for products."""
        return rows_of(self.J)

    @once
    def whitened(self) -> Rows:
        """The dense rows, scaled to unit noise."""
        return scaled(self.structure.G, self.noise**-0.5)

    @once
    def solver(self) -> Solver:
        structure = self.structure
        if structure.awaits_factor and structure.is_plain:
            # Least squares: if J has a factor, the data have left nothing flat.
            with suppress(NotPositiveDefiniteError):
                solver = solver_for(self.system(none := Basis.empty(self.J.n)))
                if solver.measure_condition() < CLEARLY_INDEPENDENT:
                    preset(structure, "sparse_null_space", none)
                    return solver
        if structure.is_improper:
            from sparseggm.linalg.solvers.improper import Improper

            return Improper(self.system(structure.sparse_null_space))
        return solver_for(self.system(structure.declared and structure.sparse_null_space))

    @once
    def variance(self) -> Values:
        solver = self.solver
        with naming_the_alternative():
            return solver.inverse_diagonal()

    @once
    def logdet(self) -> float:
        """The log of the product of the nonzero eigenvalues, on the surface."""
        if self.determinant is not None and self.has_factor:
            with suppress(NotPositiveDefiniteError):  # our own factor names the node in our labels
                constant, parts = self.determinant
                return constant + sum(count * part.prior_logdet for count, part in parts)
        return self.solver.logdet()

    @once
    def prior_logdet(self) -> float:
        """The same, with no factorisation if a recent prior differed only in its blocks' scales."""
        from sparseggm.linalg.rescaling import rescaled_logdet

        if self.determinant is not None or len(self.noise) or not self.has_factor:
            return self.logdet
        return rescaled_logdet(self.J, self.structure, lambda: self.solver)

    def system(self, null_space: Basis) -> System:
        terms = None if self.terms.assembled else self.terms
        return System(
            self.J, self.structure, null_space, self.noise, terms, self.label, self.backend
        )

    def elimination(self) -> tuple[Indices, Analysis]:
        """Return the order of the nodes, and the analysis of what `solver` factorises."""
        if not self.structure.A.shape[0]:
            return self.structure.analysis.order, self.structure.analysis
        return elimination(self.system(self.structure.sparse_null_space))

    def log_peak(self) -> float:
        """Return the log density at the mode."""
        return (self.logdet - self.structure.rank * math.log(2 * math.pi)) / 2

    def counts(self) -> dict[str, int]:
        """Count the nodes, the edges, and whatever else is known without a factorisation."""
        edges = int(len(self.J.data) - np.count_nonzero(self.J.diagonal())) // 2
        extras = {
            "dense rows": len(self.noise),
            "constraints": self.structure.A.shape[0],
            "flat directions": 0
            if self.structure.awaits_factor
            else len(self.structure.improper.pivots),
        }
        return {"nodes": self.J.n, "edges": edges} | {name: k for name, k in extras.items() if k}

    def with_matrix(self, J: Symmetric, zeros: sp.csr_array | None) -> Precision:
        """Return a new J under the same constraints. It shares the analysis if it can.

        It keeps the stored zeros unless it has its own, and the null vectors that it shares, which
        must be exact since they are not declared.
        """
        old = self.structure
        zeros = old.zeros if zeros is None else zeros
        null_space = old.null_space and old.null_space.orthogonal_to(rows_of(J), EXACTLY_CANCELLED)
        structure = Structure(J.pattern, old.ordering, null_space, old.A, no_rows(J.n), (), zeros)
        if old.analysis.describes(J.pattern):
            preset(structure, "analysis", old.analysis)
        return Precision.assembled(J, structure, self.label, self.backend)

    def with_backend(self, backend: Backend) -> Precision:
        determinant = self.determinant
        if determinant is not None:
            parts = [(count, part.with_backend(backend)) for count, part in determinant.parts]
            determinant = determinant._replace(parts=parts)
        return replace(self, backend=backend, determinant=determinant)

    def edge_covariance(self) -> sp.csc_array:
        """Return Σ on the diagonal, the edges and the zeros that the user stored."""
        pattern = self.matrix.pattern
        if self.structure.zeros is not None or not self.structure.is_plain:
            entries = self.structure.stored() + abs(self.matrix.to_scipy()) + sp.eye_array(self.J.n)
            pattern = Symmetric.trusted(entries).pattern
        return Symmetric(*pattern, self.solver.selected_inverse(pattern)).to_scipy().copy()

    def constrained(self, A: Rows) -> Precision:
        """Return the same matrix under these independent constraints, which imply its own."""
        structure = self.structure.with_constraints(A)
        # Constraints along null vectors remove only eigenvalues that are zero.
        kept = self.determinant and self.structure.null_space.spans(A)
        return replace(self, structure=structure, determinant=self.determinant if kept else None)

    def quadratic_forms(self, X: Values) -> Values:
        """Return xᵀ(J + GᵀR⁻¹G)x for each column x."""
        forms = self.terms.quadratic_forms(X)
        return forms + np.square(self.whitened @ X).sum(axis=0) if len(self.noise) else forms

    def times(self, X: Values) -> Values:
        """Return (J + GᵀR⁻¹G)X."""
        product = self.terms.times(X)
        return product + self.whitened.T @ (self.whitened @ X) if len(self.noise) else product

    def factors(self) -> tuple[sp.csr_array, sp.csr_array]:
        """Return one D and W such that J + GᵀR⁻¹G = DᵀWD."""
        rows = Terms.of(self.J.n, Gram(Factors, self.structure.G, 1 / self.noise))
        return Terms(rows.parts + self.terms.all_parts(self.J.n)).stacked(self.J.n)[:2]

    def edge_squares(self) -> tuple[Rows, Values]:
        """Return B and w such that J + GᵀR⁻¹G = Bᵀ diag(w) B, with a row per edge and node."""
        J, rows, scale = self.J, self.J.entry_rows(), self.J.unit_scale()
        upper = np.flatnonzero(rows < J.indices)
        first, second = rows[upper], J.indices[upper]
        edges = J.data[upper] / scale[first] / scale[second]
        shared = np.bincount(first, edges, J.n) + np.bincount(second, edges, J.n)
        own = np.sign(J.diagonal()) - shared  # what the edges' squares leave of the diagonal
        pairs = choose_storage(pair_sums(first, second, scale))
        nodes = scaled(unit_rows(np.arange(J.n), J.n, like=pairs), scale)
        B = stacked([pairs, nodes, self.whitened])
        return B, np.concatenate([edges, own, np.ones(len(self.noise))])


def assembled_terms(J: Symmetric, structure: Structure) -> Terms:
    """Return a matrix whose terms are not known as a single term."""
    return Terms((Term(Gram(_off_the_null_space, J, structure), slice(0, J.n)),), assembled=True)


def _off_the_null_space(J: Symmetric, structure: Structure) -> Factors:
    """J = DᵀJD, where D takes away x's null vectors, which would add only round-off to Jx."""
    null_space = structure.sparse_null_space
    return Factors(null_space.projector() if null_space else None, rows_of(J))

"""What every solver can do."""

from __future__ import annotations

from abc import abstractmethod
from typing import Protocol

import numpy as np

from sparseggm import threads
from sparseggm.kernels.matrices.rows import fill_mirrors
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, pair_sums
from sparseggm.structure.pattern import Pattern


class Solver(Protocol):
    """Σ, the inverse of J + GᵀR⁻¹G on the surface Ax = 0. Solvers trust their arguments."""

    @property
    @abstractmethod
    def condition(self) -> float:
        """An estimate of the norm of the inverse, at unit diagonal."""

    def measure_condition(self) -> float:
        """Return the same, where a rank depends on it, even if that takes a solve."""
        return self.condition

    @abstractmethod
    def solve(self, b: Values) -> Values:
        """Return Σb for each column."""

    def mode(self, h: Values, targets: Values) -> Values:
        """Maximise hᵀx − xᵀJx/2 − (y − Gx)ᵀR⁻¹(y − Gx)/2 on Ax = b, for each column.

        `targets` is b, and then y.
        """
        return self.solve(h)

    @abstractmethod
    def logdet(self) -> float:
        """Return the log of the product of the precision's nonzero eigenvalues on the surface."""

    @abstractmethod
    def inverse_diagonal(self) -> Values:
        """Return Σ's diagonal."""

    @abstractmethod
    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        """Return Σ[rows][:, columns] in a new array. Indices may repeat."""

    @abstractmethod
    def quadratic_forms(self, A: Rows) -> Values:
        """Return the diagonal of AΣAᵀ."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return a new array of `size` rows, drawn from N(0, Σ)."""

    def selected_inverse(self, pattern: Pattern) -> Values:
        """Return Σ at each entry of a pattern.

        By polarisation: the sum of two standardised nodes has the variance 2 + 2ρ.
        """
        variance, rows, columns = self.inverse_diagonal(), pattern.entry_rows(), pattern.indices
        std, upper = np.sqrt(variance), rows < columns
        i, j = rows[upper], columns[upper]
        sums = pair_sums(i, j, 1 / np.where(std > 0, std, np.inf))
        values = np.where(rows == columns, variance[rows], 0.0)
        values[upper] = (self.quadratic_forms(sums) / 2 - 1) * std[i] * std[j] + 0.0
        threads.over_ranges(fill_mirrors, pattern.n, *pattern, values, work=len(values))
        return values

    def generalised(self) -> Solver:
        """Return a solver whose Σ is a generalised inverse, which an improper model has too."""
        return self

    def require_proper(self) -> None:
        """Raise if there are no moments."""
        return

"""The solver for a sparse positive definite matrix, on which all the others stand."""

import numpy as np

from sparseggm import memory, threads
from sparseggm.linalg.analysis import Analysis, Backend, analyse
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.covariance import Covariances
from sparseggm.linalg.definiteness import least_eigenvalue
from sparseggm.linalg.engine.choice import decompose
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.structure.pattern import Pattern

DRAWS_PER_STREAM = 2**20  # fixed, so that a seed gives the same noise on any number of threads


class Cholesky(Solver):
    """J = LLᵀ, with answers in J's own numbering. Its maker decides what to do about `weakest`."""

    def __init__(self, J: Symmetric, analysis: Analysis, backend: Backend, label: Label) -> None:
        self.J, self.analysis, self.backend = J, analysis, backend
        self.L = decompose(J, analysis, backend, label)
        self.weakest = least_eigenvalue(J, self.L)
        self._covariances = Covariances(J, analysis, backend, self.L)

    @property
    def condition(self) -> float:
        return 1 / self.weakest.eigenvalue

    def solve(self, b: Values) -> Values:
        memory.require(16 * b.size, "The solution")
        return self.L.solve(b)

    def logdet(self) -> float:
        return self.L.logdet()

    def inverse_diagonal(self) -> Values:
        return self.L.unpermuted(self.L.variances())

    def selected_inverse(self, pattern: Pattern) -> Values:
        if self.analysis.describes(pattern):
            return self.L.covariances(self.J)
        return super().selected_inverse(pattern)

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        return self._covariances.block(rows, columns)

    def quadratic_forms(self, A: Rows) -> Values:
        return self._covariances.forms(A)

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        memory.require(16.0 * size * self.J.n, f"Drawing {size:,} samples")
        x = np.empty((self.J.n, size))
        fill_normal(x.ravel(), rng)
        self.L.backward(x)
        return self.L.unpermuted(x).T


def checked_cholesky(J: Symmetric, label: Label) -> Cholesky:
    """Factorise a matrix of our own making, and refuse it if it is singular."""
    cholesky = Cholesky(J, analyse(J.pattern), "native", label)
    cholesky.weakest.check(label)
    return cholesky


def fill_normal(out: Values, rng: np.random.Generator) -> None:
    def fill(start: int, seed: list[int]) -> None:
        stream = np.random.Generator(np.random.SFC64(seed))
        stream.standard_normal(out=out[start : start + DRAWS_PER_STREAM])

    starts = range(0, len(out), DRAWS_PER_STREAM)
    if len(starts) > 1:
        threads.each(fill, starts, rng.integers(2**63, size=(len(starts), 2)).tolist())
    else:
        rng.standard_normal(out=out)

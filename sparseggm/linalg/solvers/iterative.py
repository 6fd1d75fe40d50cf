"""The solver for a sparse J that is too large to factorise."""

from typing import NoReturn

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import NoFactorError
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.definiteness import rayleigh_quotient
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.iterative.operator import Operator
from sparseggm.linalg.iterative.refinement import Refinement
from sparseggm.linalg.iterative.square_root import Noise, perturbation
from sparseggm.linalg.solvers.by_solves import block_by_solves, forms_by_solves
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System
from sparseggm.progress import Progress

LEAST_ENTRIES = 100_000  # with fewer, a step mostly holds the GIL
VECTORS = 10  # of a solve's workspace

NO_FACTOR = (
    "The iterative backend has no factor of J, so it cannot give {}. {}"
    'with_backend("native"), or a DaskBackend, gives exact answers if the factor fits.'
)


class Iterative(Lazy, Solver):
    """Each answer is one solve or more, by preconditioned conjugate gradients."""

    def __init__(self, system: System) -> None:
        self._system, self._n = system, system.J.n
        self._A = Operator(system.J, system.label)
        self._refinement = Refinement(self._A)

    @property
    def condition(self) -> float:
        """Only the lower bound, since an estimate takes a solve."""
        return 1.0

    def measure_condition(self) -> float:
        """A random b has a part along every direction, so this also refuses a singular J."""
        b = np.random.default_rng(0).standard_normal(self._n) / np.sqrt(self._A.inverse_diagonal)
        return 1 / rayleigh_quotient(self._A.J, self.solve(b[:, None])[:, 0]).eigenvalue

    @once
    def _perturbation(self) -> Noise:
        if self._n:
            self.measure_condition()  # a draw from N(0, J) has no part along a null vector
        return perturbation(self._system.J, self._system.terms, self._system.label)

    def solve(self, b: Values) -> Values:
        memory.require(8.0 * self._n * (b.shape[1] + VECTORS), "The solution")
        return self._solve_rows(np.array(b.T, order="C")).T

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        memory.require(8.0 * self._n * (size + VECTORS), f"Drawing {size:,} samples")
        B = np.empty((size, self._n))
        for b in B:
            b[:] = self._perturbation(rng)[:, 0]
        return self._solve_rows(B)

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        return block_by_solves(self, self._n, rows, columns)

    def quadratic_forms(self, A: Rows) -> Values:
        return forms_by_solves(self, A)

    def logdet(self) -> NoReturn:
        raise NoFactorError(NO_FACTOR.format("a determinant, density or evidence", ""))

    def inverse_diagonal(self) -> NoReturn:
        instead = "estimate_variance() estimates them, variance(nodes) solves for a few, and "
        raise NoFactorError(NO_FACTOR.format("every node's variance", instead))

    def _solve_rows(self, X: Values) -> Values:
        """Solve for each row in place. If J is too small to share out, threads share the rows.

        A block of rows would read J less often, but would multiply the workspace.
        """
        with Progress() as progress:

            def solve(k: int) -> None:
                name = f"{len(X) - k:,} solves in hand" if len(X) > 1 else "solving"
                self._refinement.solve(X[k], lambda r: progress.stage(f"{name}, residual {r:.0e}"))

            if self._A.is_threaded or len(self._A.J.data) < LEAST_ENTRIES:
                for k in range(len(X)):
                    solve(k)
            else:
                threads.each(solve, range(len(X)))
        return X

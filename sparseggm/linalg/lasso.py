"""The graphical lasso on a correlation matrix, solved to a proven duality gap.

The dual is the largest log det W + n with |W − S| ≤ λ. Where J is nonzero, W is on that bound, so
the gap is Σ e − log(1 + e) over the eigenvalues e of JW − I. With r = ‖JW − I‖ in Frobenius's norm,
that is at most r²/2(1 − r), and r < 1 proves J positive definite. So no step factorises J, whose
false edges would fill its factor.
"""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from sparseggm import memory, threads
from sparseggm.errors import ConvergenceError
from sparseggm.kernels.lasso import sweep as kernels
from sparseggm.kernels.lasso.active_set import Workspace
from sparseggm.linalg.arrays import Mask, Values
from sparseggm.linalg.matrix import Symmetric
from sparseggm.tolerances import CONVERGED, DUALITY_GAP, LASSO_RESIDUAL

PROVEN = math.sqrt(DUALITY_GAP * (2 + DUALITY_GAP)) - DUALITY_GAP  # the r that proves the gap
NO_NEW_EDGES = 2.0  # a penalty that no difference of correlations reaches
TILE = 512  # columns of S that a thread computes at a time
FIRST_WIDTH = 64  # room for each node's neighbours, which doubles as needed
MOST_SWEEPS, SLOWEST_RATE = 5000, 0.95
PATIENCE = 100  # round-off has stopped W once its moves have not shrunk for this many sweeps


class Lasso:
    """The solutions for falling penalties, each of which starts from the last.

    Z has a row of length one for each node, so that S = ZZᵀ.
    """

    def __init__(self, Z: Values) -> None:
        n = len(Z)
        memory.require(16 * n**2, f"The lasso on {n:,} columns", "Use fewer columns.")
        self._S, self._W = np.empty((n, n)), np.zeros((n, n))
        tiles = [slice(start, start + TILE) for start in range(0, n, TILE)]
        with threads.serial_blas():
            pairs = combinations_with_replacement(tiles, 2)
            # From this penalty on there is no edge, and W = I.
            self.largest = max(threads.each(lambda pair: self._correlate(Z, *pair), pairs))
        self._penalty = self.largest
        active, beta = np.empty((n, 0), np.int32), np.empty((n, 0))
        self._fits = kernels.Regressions(np.zeros(n, np.int32), active, beta, *np.ones((2, n)))
        self._widen(FIRST_WIDTH)

    def solve(self, penalty: float) -> Symmetric:
        """Return J for a positive penalty."""
        n, self._penalty = len(self._S), penalty
        # The last W is a nearer start than any that is sure to be feasible. A sweep makes it
        # feasible, unless it would lose definiteness on the way.
        if self._update(0.0, 0)[1] != kernels.SOLVED:
            threads.over_ranges(self._restart, n, penalty / self.largest, work=n * n)
        goal = min(PROVEN, n**2 * LASSO_RESIDUAL)
        for J in self._ascend(goal):
            if (residual := self._residual(J)) <= goal:
                break
        if not residual <= PROVEN:
            raise self._failure()
        return J

    def solve_on(self, graph: Symmetric) -> Symmetric:
        """Return the J with no penalty on this graph's edges, and no others. The caller checks it.

        Hastie, Tibshirani and Friedman, "The Elements of Statistical Learning", algorithm 17.1.
        """
        self._restart(0.0, 0, graph.n)
        rows = graph.entry_rows()
        sizes = np.diff(graph.indptr) - np.int32(1)
        self._widen(sizes.max())
        self._fits = self._fits._replace(sizes=sizes, are_free=True)
        self._fits.active[self._filled()] = graph.indices[graph.indices != rows]
        self._penalty = NO_NEW_EDGES
        return next(self._ascend(CONVERGED / 10))

    def _ascend(self, goal: float) -> Iterator[Symmetric]:
        """Sweep, and yield J whenever the next move should be under `goal`, and at the end."""
        move, overshoot = self._sweep(0.0), 0.0
        least, waited = move, 0
        for _ in range(MOST_SWEEPS):
            before, move = move, self._sweep(overshoot)
            rate = min(move / before, SLOWEST_RATE) if before else 0.0
            # At the best over-relaxation, the error falls by just that factor in a sweep (Young).
            overshoot = (overshoot + rate) / 2
            least, waited = (move, 0) if move < least else (least, waited + 1)
            if waited > PATIENCE:
                break
            if move * rate <= goal:
                yield self._precision()
        yield self._precision()

    def _correlate(self, Z: Values, rows: slice, columns: slice) -> float:
        """Fill a tile of S − I and its mirror image. Return its largest magnitude."""
        tile = Z[rows] @ Z[columns].T
        if rows == columns:
            np.fill_diagonal(tile, 0)
            np.fill_diagonal(self._W[rows, columns], 1)  # here, the threads share W's page faults
        self._S[rows, columns], self._S[columns, rows] = tile, tile.T
        return max(tile.max(), -tile.min())

    def _restart(self, share: float, start: int, stop: int) -> None:
        """Set these rows of W to S, moved this share of the way to I to make it definite."""
        np.multiply(self._S[start:stop], 1 - share, out=self._W[start:stop])
        self._W[range(start, stop), range(start, stop)] = 1

    def _sweep(self, overshoot: float) -> float:
        """Update every column. Return the length of W's move, with each column times its Jⱼⱼ."""
        column = 0
        while True:
            column, status = self._update(overshoot, column)
            if status == kernels.SOLVED:
                return math.sqrt(self._fits.change.sum())
            if status == kernels.SINGULAR:
                raise self._failure()
            self._widen(len(self._work.U))

    def _update(self, overshoot: float, start: int) -> tuple[int, int]:
        return kernels.sweep(
            self._S, self._W, self._penalty, overshoot, self._fits, self._work, start
        )

    def _widen(self, extra: int) -> None:
        n, width = len(self._S), self._fits.beta.shape[1] + extra
        memory.require(12 * width * (n + width), f"Room for {width:,} neighbours of each node")
        fits, room = self._fits, [(0, 0), (0, extra)]
        self._fits = fits._replace(active=np.pad(fits.active, room), beta=np.pad(fits.beta, room))
        U, (signs, solution) = np.empty((width, width)), np.empty((2, width))
        self._work = Workspace(U, signs, solution, np.empty(n), np.empty(n, np.int32))

    def _filled(self) -> Mask:
        return np.arange(self._fits.beta.shape[1]) < self._fits.sizes[:, None]

    def _precision(self) -> Symmetric:
        """Take each edge from its later node, whose regression was the last to set W there."""
        _, active, beta, precision, *_ = self._fits
        n, (j, k) = len(beta), self._filled().nonzero()
        j, k = (index[active[j, k] < j] for index in (j, k))
        half = sparse.coo_array((-beta[j, k] * precision[j], (j, active[j, k])), shape=(n, n))
        return Symmetric.trusted(half + half.T + sparse.diags_array(precision))

    def _residual(self, J: Symmetric) -> float:
        def share(start: int, stop: int) -> float:
            return kernels.squared_residual(*J, self._W, np.empty(J.n), start, stop)

        return math.sqrt(sum(threads.over_ranges(share, J.n, work=J.n * len(J.data))))

    def _failure(self) -> ConvergenceError:
        return ConvergenceError(
            f"The lasso did not reach a duality gap of {DUALITY_GAP:g}: at a penalty of "
            f"{self._penalty:.3g}, J is too near singular. Use a larger penalty."
        )

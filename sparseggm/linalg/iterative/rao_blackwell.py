"""Every node's variance from samples, by Rao-Blackwellisation over overlapping blocks.

Var xᵢ = Var(xᵢ | outside) + Var E(xᵢ | outside), for any block around node i. The direct engine
gives the first, which is most of it, and only the second is left to the samples.
Sidén, Lindgren, Bolin and Villani, "Efficient covariance approximations for large sparse precision
matrices" (2018).
"""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.iterative.blocks import grow_core, grow_halo
from sparseggm.lazy import preset
from sparseggm.linalg.analysis import Analysis
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.echelon import find_dependent
from sparseggm.linalg.equations.rows import (
    choose_storage,
    column_batches,
    lengths,
    no_rows,
    sparse,
)
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import conditional_std
from sparseggm.linalg.structure import Structure
from sparseggm.progress import Progress
from sparseggm.tolerances import EPS, ULPS

# The entries of J in a block's core, and in the halo that keeps that away from the block's edge.
CORE, HALO = 30_000, 60_000
BLOCKS_PER_THREAD = 8  # between reports of progress


def estimate_variance(
    precision: Precision, samples: int, rng: np.random.Generator
) -> tuple[Values, Values]:
    """Return an unbiased estimate of each variance, and its standard error."""
    n = precision.J.n
    precision.solver.require_proper()
    blocks_bytes = 32.0 * samples * min(n, CORE + HALO) * threads.count()
    memory.require(
        (4.0 * samples + 40) * n + blocks_bytes,
        f"Estimating variances from {samples:,} samples",
        "Use fewer.",
    )
    variance, error = np.empty(n), np.empty(n)
    with Progress() as progress:
        draws, blocks, done = _Draws(precision, samples, rng, progress), _blocks(precision.J), 0

        def estimate(block: tuple[Indices, Indices]) -> int:
            core, nodes = block
            places = nodes.searchsorted(core)
            solver, means = draws.conditional(nodes)
            exact, sampled = (
                solver.inverse_diagonal()[places],
                np.square(means[places]).mean(axis=1),
            )
            variance[core] = exact + sampled
            # The means are Gaussian, so their mean square is a multiple of χ².
            error[core] = sampled * np.sqrt(2 / samples) + EPS * (ULPS + solver.condition) * exact
            return len(core)

        while batch := list(islice(blocks, BLOCKS_PER_THREAD * threads.count())):
            progress.stage(f"variances of {done:,} of {n:,} nodes")
            done += sum(threads.each(estimate, batch))
    return variance, error


def _blocks(J: Symmetric) -> Iterator[tuple[Indices, Indices]]:
    """Yield each core, and its whole block in ascending order. The cores share out the nodes."""
    (owners, seen, nodes), seed = np.full((3, J.n), -1, np.int32), 0
    for block in count():
        size, seed = grow_core(*J.pattern, CORE, block, owners, nodes, seed)
        if not size:
            return
        total = grow_halo(*J.pattern, HALO, block, seen, nodes, size)
        yield nodes[:size].copy(), np.sort(nodes[:total])


class _Draws:
    """Samples of N(0, Σ). They are kept in single precision, at unit diagonal."""

    def __init__(
        self, precision: Precision, size: int, rng: np.random.Generator, progress: Progress
    ) -> None:
        J, structure = precision.J, precision.structure
        self._precision, self._J, self._scale = precision, J.to_scipy().T, J.unit_scale()
        self._A, self._G = sparse(structure.A).tocsc(), sparse(structure.G).tocsc()
        self._X, self._GX = np.empty((J.n, size), np.float32), np.empty((self._G.shape[0], size))
        for batch in column_batches(size, J.n):
            progress.stage(f"{batch.start:,} of {size:,} samples")
            X = precision.solver.sample(self._X[:, batch].shape[1], rng).T
            self._X[:, batch], self._GX[:, batch] = X * self._scale[:, None], self._G @ X

    def conditional(self, nodes: Indices) -> tuple[Solver, Values]:
        """Return the solver of these nodes given all others, and their means in each sample."""
        J, h = self._split(nodes)
        A, G = self._A[:, nodes].tocsr(), self._G[:, nodes].tocsr()
        A, seen = choose_storage(A[lengths(A) > 0]), lengths(G) > 0
        A = A[find_dependent(A, conditional_std(J.diagonal())).pivots >= 0]
        structure = Structure.of(J.pattern).with_constraints(A)
        structure = structure.with_rows(J.pattern, no_rows(J.n), G[seen])
        preset(structure, "analysis", Analysis(J.pattern, "auto"))  # not worth a place in the cache
        block = Precision.assembled(J, structure, lambda k: self._precision.label(int(nodes[k])))
        block.noise = self._precision.noise[seen]
        own = self._X[nodes] / self._scale[nodes, None]
        targets = np.vstack([A @ own, G[seen] @ own - self._GX[seen]])
        return block.solver, block.solver.mode(h, targets)

    def _split(self, nodes: Indices) -> tuple[Symmetric, Values]:
        """Return J within these nodes, and the potential that the others give them."""
        rows, scale = self._J[nodes], self._scale[nodes]
        places = nodes.searchsorted(rows.indices).clip(max=len(nodes) - 1)
        inside = nodes[places] == rows.indices
        unit = rows.data * ~inside / self._scale[rows.indices] / scale.repeat(lengths(rows))
        outside = sp.csr_array((unit.astype(np.float32), rows.indices, rows.indptr), rows.shape)
        h = -scale[:, None] * (outside @ self._X)
        within = sp.csr_array((rows.data * inside, places, rows.indptr), (len(nodes),) * 2)
        return Symmetric.trusted(within), h

"""The multifrontal factor: dense panels of L, subtree by subtree, wherever a runner keeps them.

Duff and Reid, "The multifrontal solution of indefinite sparse symmetric linear equations" (1983).
J⁻¹ on L's pattern follows Campbell and Davis, "Computing the sparse inverse subset" (1995).
"""

import copy
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.cholesky.conversions import pack_panels
from sparseggm.kernels.matrices.rows import fill_mirrors
from sparseggm.linalg.arrays import Indices, Mask, Values
from sparseggm.linalg.engine import tasks
from sparseggm.linalg.engine.cholesky_factor import CholeskyFactor, PivotError, gather
from sparseggm.linalg.engine.sweeps import Runner, Task
from sparseggm.linalg.matrix import Symmetric
from sparseggm.structure.fronts import Plan
from sparseggm.structure.pattern import starts_of
from sparseggm.structure.subtrees import pruned


class MultifrontalFactor(CholeskyFactor):
    def __init__(self, plan: Plan, runner: Runner, panels: Sequence[object]) -> None:
        """Each subtree has its `Panels`, or the runner's handle on them."""
        self.plan, self.runner, self.panels = plan, runner, panels
        self.n = plan.eliminated
        self.order, self.position = plan.order[: self.n], plan.position
        self._visit(np.ones(len(plan.fronts), np.bool_))

    @classmethod
    def factorise(cls, matrix: Symmetric, plan: Plan, runner: Runner) -> "MultifrontalFactor":
        runner.check_factor_fits(plan)
        values = gather(matrix.data, plan.links.source)
        arguments = [(subtree, values[subtree.entries]) for subtree in plan.subtrees]
        try:
            panels = runner.sweep(tasks.factor, plan.subtrees, arguments, upward=True, hold=True)
        except PivotError as error:
            raise PivotError(plan.order[error.args[0]]) from None
        return cls(plan, runner, panels)

    def forward(self, x: Values) -> None:
        self._substitute(tasks.forward, x, upward=True)

    def backward(self, x: Values) -> None:
        self._substitute(tasks.backward, x, upward=False)

    def restrict(self, positions: Indices) -> tuple[CholeskyFactor, Indices]:
        restricted = copy.copy(self)
        starts = restricted._visit(self.plan.reach(positions))
        owner = self.plan.owner[positions]
        return restricted, starts[owner] + positions - self.plan.fronts["column"][owner]

    def logdet(self) -> float:
        return float(sum(self.runner.fetch(self.panels, "logdet")))

    def variances(self) -> Values:
        return np.concatenate(self._invert("diagonal"))

    def covariances(self, matrix: Symmetric) -> Values:
        values, source = np.zeros(len(matrix.data)), self.plan.links.source
        for subtree, entries in zip(self.plan.subtrees, self._invert("entries"), strict=True):
            values[source[subtree.entries]] = entries
        threads.over_ranges(fill_mirrors, self.n, *matrix.pattern, values, work=len(values))
        return values

    def to_scipy(self, inverse: bool = False) -> sp.csc_array:
        plan = self.plan
        memory.require(24 * int(plan.panel_sizes.sum()), "Exporting the factor")
        pieces = self._invert("panels") if inverse else self.runner.fetch(self.panels, "L")
        ends = (plan.fronts["column"] + plan.fronts["size"])[plan.owner]
        indptr = starts_of(ends - np.arange(self.n))
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
        rows = plan.rows_below()
        for subtree, piece in zip(plan.subtrees, pieces, strict=True):
            pack_panels(plan.fronts[subtree.span], rows, piece, indptr, indices, data)
        indptr = indptr.astype(np.int32 if len(data) < 2**31 else np.int64)
        return sp.csc_array((data, indices, indptr), shape=(self.n, self.n))

    def _visit(self, visited: Mask) -> Indices:
        """Make solves visit only the marked fronts, and return each front's first row."""
        starts = np.zeros(len(visited) + 1, np.int32)
        np.cumsum(self.plan.fronts["pivots"] * visited, out=starts[1:])
        self.n = int(starts[-1])
        subtrees = self.plan.subtrees
        reached = [index for index, subtree in enumerate(subtrees) if visited[subtree.span].any()]
        self._subtrees, self._shares = pruned(subtrees, reached), []
        for index in reached:
            span = subtrees[index].span
            first, end = starts[span.start], starts[span.stop]
            rows = np.where(visited[span], starts[span] - first, np.int32(-1))
            self._shares.append((self.panels[index], rows, slice(first, end)))
        return starts

    def _substitute(self, task: Task, x: Values, upward: bool) -> None:
        if x.size:
            arguments = [(panels, rows, x[share]) for panels, rows, share in self._shares]
            results = self.runner.sweep(task, self._subtrees, arguments, upward=upward)
            for (_, _, share), result in zip(self._shares, results, strict=True):
                x[share] = result  # free where the task worked in place

    def _invert(self, wanted: str) -> list[Values]:
        self.runner.check_inverse_fits(self.plan)
        arguments = [(panels, wanted) for panels in self.panels]
        return self.runner.sweep(tasks.invert, self.plan.subtrees, arguments, upward=False)

"""The solver for a model with null vectors that nothing fixes."""

from typing import NoReturn

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows
from sparseggm.linalg.recent import recall
from sparseggm.linalg.solvers.choice import solver_for
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System


class Improper(Lazy, Solver):
    """A generalised inverse, with a fixing node in each null vector. There are no moments."""

    def __init__(self, system: System) -> None:
        self._system, self._improper = system, system.structure.improper

    @once
    def _weights(self) -> Values:
        return self._system.J.unit_scale()[self._improper.pivots] ** 2

    @once
    def _base(self) -> Solver:
        null_space, nodes = self._system.null_space, self._improper.pivots
        system = self._system._replace(
            null_space=null_space.take(~np.isin(null_space.pivots, nodes))
        )
        return solver_for(system.plus_diagonal(nodes, self._weights))

    @property
    def condition(self) -> float:
        return self._base.condition

    def solve(self, b: Values) -> Values:
        return self._base.solve(b)

    def mode(self, h: Values, targets: Values) -> Values:
        return self._base.mode(h, targets)

    def logdet(self) -> float:
        """With N the identity at those nodes, pdet J = det(J + weights) · det NNᵀ / Π weights."""
        gram = recall(("null Gram", self._improper), self._improper.log_gram_determinant)
        return self._base.logdet() + gram - float(np.log(self._weights).sum())

    def generalised(self) -> Solver:
        return self._base

    def require_proper(self) -> NoReturn:
        node, count = self._system.label(int(self._improper.pivots[0])), len(self._improper.pivots)
        raise NotPositiveDefiniteError(
            f"The model is improper: nothing fixes the level of node {node!r} and the nodes "
            f"that move with it ({count:,} flat direction{'s' * (count > 1)} in all). "
            "Observe, condition or constrain that part of the model. Among flat effects, look for "
            "collinear columns of H.",
            node,
        )

    def inverse_diagonal(self) -> NoReturn:
        self.require_proper()

    def inverse_block(self, rows: Indices, columns: Indices) -> NoReturn:
        self.require_proper()

    def quadratic_forms(self, A: Rows) -> NoReturn:
        self.require_proper()

    def sample(self, size: int, rng: np.random.Generator) -> NoReturn:
        self.require_proper()

"""The conjugate gradient recursion, which both solves with J and accelerates multigrid's levels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn, TypeVar

import numpy as np

from sparseggm import threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.iterative import krylov
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import REMEDIES
from sparseggm.linalg.matrix import Label, Symmetric

T = TypeVar("T")

SHARE = 600_000  # entries of J; with fewer, waking a thread for each pass costs all that it saves
SHARES_PER_THREAD = 4  # an entry costs less in a hub's row, so equal shares take unequal times


class Jacobi:
    """J, preconditioned by its diagonal. Subclasses improve on that."""

    def __init__(self, J: Symmetric, label: Label) -> None:
        self.J, self.label, self.weights = J, label, J.diagonal()
        if not (self.weights > 0).all():
            self.refuse(int(self.weights.argmin()))
        np.reciprocal(self.weights, out=self.weights)
        shares = min(len(J.data) // SHARE, SHARES_PER_THREAD * threads.count())
        entries = np.linspace(0, len(J.data), max(shares, 1) + 1).astype(np.int32)
        self._bounds: list[int] = J.indptr.searchsorted(entries).tolist()

    def iterate(self, x: Values, r: Values) -> Iterator[float]:
        """Add J⁻¹r to x step by step, and keep r the residual. Yield its norm, from the start.

        That norm is at about unit diagonal. Each direction is made conjugate to the last, so the
        preconditioner may vary: Notay, "Flexible conjugate gradients" (2000).
        """
        (p, q, z, spare), step, curvature = np.zeros((4, self.J.n)), 0.0, 1.0
        while True:
            rz, qz = self.summed(krylov.advance, step, p, q, x, r, self.weights, z)
            yield rz**0.5
            best, rz, qz = self.improve(r, z, q, spare, rz, qz)
            self.over_rows(krylov.redirect, best, -qz / curvature, p)
            if not (curvature := sum(self.over_rows(krylov.multiply, *self.J, p, q))) > 0:
                self.refuse(int((p**2 / self.weights).argmax()))
            step = rz / curvature

    def improve(
        self, r: Values, z: Values, q: Values, spare: Values, rz: float, qz: float
    ) -> tuple[Values, float, float]:
        """Return an estimate of J⁻¹r, and its products with r and q, given those of a first, z."""
        return z, rz, qz

    @property
    def is_threaded(self) -> bool:
        return len(self._bounds) > 2

    def over_rows(self, kernel: Callable[..., T], *args: object) -> list[T]:
        """Call `kernel(*args, start, stop)` for each share of the rows."""
        if not self.is_threaded:
            return [kernel(*args, *self._bounds)]
        return threads.each(partial(kernel, *args), self._bounds[:-1], self._bounds[1:])

    def summed(
        self, kernel: Callable[..., tuple[float, float]], *args: object
    ) -> tuple[float, float]:
        """The same, for a kernel that returns two inner products."""
        first, second = zip(*self.over_rows(kernel, *args), strict=True)
        return sum(first), sum(second)

    def sizes(self, x: Values) -> Values:
        """Return |J||x|."""
        self.over_rows(krylov.multiply_sizes, *self.J, x, sizes := np.empty(self.J.n))
        return sizes

    def refuse(self, row: int) -> NoReturn:
        node = self.label(row)
        raise NotPositiveDefiniteError(
            "J is not positive definite: it is indefinite or singular along a direction through "
            f"node {node!r}. Check the values around that node. {REMEDIES}",
            node,
        )

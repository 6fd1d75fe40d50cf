"""The conjugate gradient recursion, which both solves with J and accelerates multigrid's levels."""

from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

import numpy as np

from sparseggm import threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.iterative import krylov
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import REMEDIES
from sparseggm.linalg.matrix import Label, Symmetric

T = TypeVar("T")


class Jacobi:
    """J, preconditioned by its diagonal. Subclasses improve on that."""

    def __init__(self, J: Symmetric, label: Label) -> None:
        self.J, self.label, self.weights = J, label, J.diagonal()
        if not (self.weights > 0).all():
            self.refuse(int(self.weights.argmin()))
        np.reciprocal(self.weights, out=self.weights)

    def iterate(self, x: Values, r: Values) -> Iterator[float]:
        """Add J⁻¹r to x step by step, and keep r the residual. Yield its norm, from the start.

        That norm is at about unit diagonal. Each direction is made conjugate to the last, so the
        preconditioner may vary: Notay, "Flexible conjugate gradients" (2000).
        """
        n, step, curvature = self.J.n, 0.0, 1.0
        p, q, z, spare = np.zeros((4, n))
        while True:
            sums = threads.over_ranges(krylov.advance, n, step, p, q, x, r, self.weights, z)
            rz, qz = map(sum, zip(*sums, strict=True))
            yield rz**0.5
            best, rz, qz = self.improve(r, z, q, spare, rz, qz)
            threads.over_ranges(krylov.redirect, n, best, -qz / curvature, p)
            if not (curvature := sum(self.over_rows(krylov.multiply, p, q))) > 0:
                self.refuse(int((p**2 / self.weights).argmax()))
            step = rz / curvature

    def improve(
        self, r: Values, z: Values, q: Values, spare: Values, rz: float, qz: float
    ) -> tuple[Values, float, float]:
        """Return an estimate of J⁻¹r, and its products with r and q, given those of a first, z."""
        return z, rz, qz

    def over_rows(self, kernel: Callable[..., T], *vectors: Values) -> list[T]:
        """Share the rows among threads by their entries, which hubs make uneven."""

        def share(*entries: int) -> T:
            start, stop = self.J.indptr.searchsorted(np.array(entries, np.int32))
            return kernel(*self.J, *vectors, start, stop)

        return threads.over_ranges(share, len(self.J.data))

    def sizes(self, x: Values) -> Values:
        """Return |J||x|."""
        self.over_rows(krylov.multiply_sizes, x, sizes := np.empty(self.J.n))
        return sizes

    def refuse(self, row: int) -> NoReturn:
        node = self.label(row)
        raise NotPositiveDefiniteError(
            "J is not positive definite: it is indefinite or singular along a direction through "
            f"node {node!r}. Check the values around that node. {REMEDIES}",
            node,
        )

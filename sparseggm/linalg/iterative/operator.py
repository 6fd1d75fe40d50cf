"""A matrix that the iterations only multiply by, with its rows shared among threads."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from sparseggm import threads
from sparseggm.kernels.iterative import krylov
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.definiteness import not_positive_along
from sparseggm.linalg.matrix import Label, Symmetric

T = TypeVar("T")

# A pass is repeated hundreds of times on warm caches, so a share must be larger than elsewhere.
SHARE = 600_000  # entries of J
SHARES_PER_THREAD = 4  # an entry costs less in a hub's row, so equal shares take unequal times


class Operator:
    def __init__(self, J: Symmetric, label: Label) -> None:
        self.J, self.label, diagonal = J, label, J.diagonal()
        if not (diagonal > 0).all():
            raise not_positive_along(label(int(diagonal.argmin())))
        self.inverse_diagonal = np.reciprocal(diagonal, out=diagonal)
        shares = min(len(J.data) // SHARE, SHARES_PER_THREAD * threads.count())
        entries = np.linspace(0, len(J.data), max(shares, 1) + 1).astype(np.int32)
        self._bounds: list[int] = J.indptr.searchsorted(entries).tolist()
        self.is_threaded = shares > 1

    def over_rows(self, kernel: Callable[..., T], *args: object) -> list[T]:
        """Call `kernel(*args, start, stop)` for each share of the rows."""
        if not self.is_threaded:
            return [kernel(*args, *self._bounds)]
        return threads.each(partial(kernel, *args), self._bounds[:-1], self._bounds[1:])

    def residual(self, x: Values, b: Values, out: Values) -> None:
        """Set out = b − Jx."""
        self.over_rows(krylov.residual, *self.J, x, b, out)

    def abs_product(self, x: Values) -> Values:
        """Return |J||x|."""
        self.over_rows(krylov.abs_product, *self.J, x, out := np.empty(self.J.n))
        return out

"""Noisy linear observations."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparseggm.labels.arrays import spread_columns
from sparseggm.laws.base import LOG_2PI
from sparseggm.linalg.arrays import NO_INDICES, Indices, Mask, Values
from sparseggm.linalg.equations.rows import Rows, unit_rows
from sparseggm.linalg.updates import totals

if TYPE_CHECKING:
    from sparseggm.linalg.normal import NormalMatrix


class Observations(NamedTuple):
    """y = Hx + noise, or y = x[indices] + noise if H is None. Nothing is missing.

    `normal` is H's, from a caller that observes the same rows again and again.
    """

    y: Values
    noise: Values
    indices: Indices
    H: Rows | None
    n: int
    normal: NormalMatrix | None = None

    def matrix(self) -> Rows:
        return unit_rows(self.indices, self.n) if self.H is None else self.H

    def take(self, mask: Mask) -> Observations:
        indices, H = (self.indices[mask], None) if self.H is None else (NO_INDICES, self.H[mask])
        return Observations(self.y[mask], self.noise[mask], indices, H, self.n)

    def split_exact(self) -> tuple[Observations, Observations | None]:
        """Return the noisy observations, and those with no noise if there are any."""
        if np.count_nonzero(self.noise) == len(self.noise):
            return self, None
        return self.take(self.noise > 0), self.take(self.noise == 0)

    def within(self, places: Indices, n: int) -> Observations:
        """Return the same observations of a model of n nodes, which has ours at `places`."""
        if self.H is None:
            return self._replace(indices=places[self.indices], n=n)
        return self._replace(H=spread_columns(self.H, places, n), n=n, normal=None)

    def times(self, X: Values) -> Values:
        """Return HX."""
        return X[self.indices] if self.H is None else self.H @ X

    def transposed_times(self, r: Values) -> Values:
        """Return Hᵀr for a vector."""
        return totals(self.indices, r, self.n) if self.H is None else self.H.T @ r

    def log_likelihood(self, x: Values) -> float:
        residual = self.y - self.times(x)
        squares = np.einsum("i,i", residual, residual / self.noise)
        return -(len(self.y) * LOG_2PI + np.log(self.noise).sum() + squares) / 2

"""The derivative of a precision matrix along a parameter, and its traces against covariances.

Only the matrix is differenced, between two models that lie a tiny step either side. No solver is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparseggm import threads
from sparseggm.kernels.matrices.rows import centred_trace
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values, for_kernels
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.recent import recall
from sparseggm.linalg.rescaling import are_close
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.updates import combined
from sparseggm.structure.pattern import Pattern


class SelectedInverse(Lazy):
    """A model's covariances on the pattern of its J, from one pass down the elimination tree."""

    def __init__(self, precision: Precision) -> None:
        self._precision = precision

    @once
    def solver(self) -> Solver:
        return self._precision.solver.generalised()

    @once
    def matrix(self) -> Symmetric:
        J = self._precision.J
        return J._replace(data=self.solver.selected_inverse(J.pattern))

    @once
    def variance(self) -> Values:
        """Σ's diagonal, but zero where J has none."""
        return self.matrix.diagonal()

    def at(self, wanted: Pattern, start: int = 0) -> Values:
        """Return Σ on a pattern, which is that of a diagonal block from the node `start` on."""
        own = self.matrix
        if own.pattern.equals(wanted):
            return own.data
        key = "places", own.pattern, wanted, start
        places = recall(key, lambda: wanted.places_in(own.pattern, start))
        if places.min(initial=0) < 0:  # as at a correlation of zero
            return self.solver.selected_inverse(_padded(wanted, start, own.n))
        return own.data.take(places)

    def diagonal_of_product(self, M: Symmetric) -> tuple[Values, Values]:
        """Return the diagonal of ΣM, and the sum of the sizes of each entry's terms."""
        terms, filled = self.at(M.pattern) * M.data, np.flatnonzero(np.diff(M.indptr))
        sums = np.zeros((2, M.n))
        sums[0, filled] = np.add.reduceat(terms, M.indptr[filled])
        sums[1, filled] = np.add.reduceat(np.abs(terms, out=terms), M.indptr[filled])
        return sums[0], sums[1]


class Derivative(NamedTuple):
    """J′ at the precision `at`, from the two that lie `width` apart around it.

    All three have the same constraints, dense rows and null space.
    """

    below: Precision
    at: Precision
    above: Precision
    width: float

    def rate(self) -> float | None:
        """Return c if J′ = cJ, as for a scale. That needs no entry of J′, and so no rounding."""
        low, high = self.below, self.above
        if not low.J.pattern.equals(high.J.pattern):
            return None
        if np.array_equal(low.J.data, high.J.data):
            ratio = 1.0
        elif len(low.noise):
            return None
        else:
            ratio = high.J.data[0] / low.J.data[0]
        pairs = [(low.terms.diagonal, high.terms.diagonal), (low.J.data, high.J.data)]
        for first, second in pairs:  # a tiny diagonal term may not show in J
            if first is not None and (second is None or not are_close(second, first, ratio)):
                return None
        return 2 * (ratio - 1) / (ratio + 1) / self.width

    def times(self, X: Values) -> Values:
        """Return J′X."""
        return (self.above.terms.times(X) - self.below.terms.times(X)) / self.width

    def quadratic_forms(self, X: Values) -> Values:
        """Return xᵀJ′x for each column x."""
        low, high = (each.terms.quadratic_forms(X) for each in (self.below, self.above))
        return (high - low) / self.width

    def trace(self, inverse: SelectedInverse, start: int = 0) -> float:
        """Return tr(ΣJ′), where J is a diagonal block from the node `start` on.

        In a smooth field Σᵢⱼ is nearly σᵢσⱼ, which would add up the rounding of all J′'s entries.
        So that part is σᵀJ′σ, from the terms.
        """
        change = combined(self.above.J, -1.0, self.below.J)
        std = np.sqrt(inverse.variance[start : start + change.n].clip(0))
        arrays = *change, for_kernels(inverse.at(change.pattern, start)), std
        rest = sum(threads.over_ranges(centred_trace, change.n, *arrays, work=len(change.data)))
        return float(rest / self.width + self.quadratic_forms(std[:, None])[0])

    def of_logdet(self, inverses: dict[int, SelectedInverse]) -> float:
        """Return the derivative of log det J. Parameters share `inverses`, by a precision's id."""
        if (rate := self.rate()) is not None:
            return rate * self.at.structure.rank
        if (factors := self._factors()) is not None:
            constant, parts = factors
            return constant + sum(count * part.of_logdet(inverses) for count, part in parts)
        return self.trace(inverses.setdefault(id(self.at), SelectedInverse(self.at)))

    def relative_times(self, x: Values) -> Values:
        """Return J⁻¹J′x, for the information matrix, which only steers the search.

        For J = Kᵖ it is pK⁻¹K′x. That is exact only if K and K′ commute, but needs no factor of J.
        Nor does J = A ⊗ B, for which it is (A⁻¹A′ ⊗ I + I ⊗ B⁻¹B′)x.
        """
        if (rate := self.rate()) is not None:
            return rate * x
        constant, parts = self._factors() or (0.0, [])
        if len(parts) == 1 and parts[0][1].at.J.n == len(x):
            count, root = parts[0]
            return constant / self.at.structure.rank * x + count * root.relative_times(x)
        ranks = [part.at.structure.rank for _, part in parts]
        is_product = len(parts) == 2 and ranks[0] * ranks[1] == self.at.structure.rank
        if is_product and [count for count, _ in parts] == ranks[::-1]:  # unlike a join's
            X = x.reshape(*(part.at.J.n for _, part in parts), -1)
            return (parts[0][1]._along(X, 0) + parts[1][1]._along(X, 1)).reshape(x.shape)
        return self.at.solver.solve(self.times(x))

    def _along(self, X: Values, axis: int) -> Values:
        """Apply `relative_times` along one axis of an array."""
        X = X.swapaxes(0, axis)
        return self.relative_times(X.reshape(len(X), -1)).reshape(X.shape).swapaxes(0, axis)

    def _factors(self) -> tuple[float, list[tuple[int, Derivative]]] | None:
        """Return the derivatives of what the determinant is made of, if the builder knew that."""
        low, own, high = (each.determinant for each in self[:3])
        if not (low and own and high and len(low.parts) == len(own.parts) == len(high.parts)):
            return None
        parts = [
            (count, Derivative(below, at, above, self.width))
            for (_, below), (count, at), (_, above) in zip(
                low.parts, own.parts, high.parts, strict=True
            )
        ]
        return (high.constant - low.constant) / self.width, parts


def _padded(pattern: Pattern, start: int, n: int) -> Pattern:
    indptr = np.pad(pattern.indptr, (start, n - start - pattern.n), "edge")
    return Pattern(indptr, pattern.indices + np.int32(start))

"""A DAG's marginals and conditionals: information forms that take their moments from the arcs.

J is built only for what cannot do without it. It costs a factorisation, and where the weights
multiply up along long paths it loses digits that the arcs keep.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from sparseggm import memory
from sparseggm.labels.arrays import complement, spread_columns
from sparseggm.laws.base import Law
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, selection
from sparseggm.linalg.solvers.woodbury import Kriging
from sparseggm.tolerances import LEAST_SHARE

if TYPE_CHECKING:
    from sparseggm.laws.directed.law import DirectedLaw


class Joint(Explicit):
    """All of a DAG, as the parent of its marginals."""

    covariance_of_pairs = Law.covariance_of_pairs  # which needs no moral J

    def __init__(self, dag: DirectedLaw) -> None:
        self._dag, self.nodes = dag, dag.nodes
        self.form = "constrained" if len(dag.determined) else "graphical"

    @property
    def canonical(self) -> CanonicalForm:  # type: ignore[override]
        return self._dag.moral.canonical

    def mean(self) -> Values:
        return self._dag.mean()

    def variance(self) -> Values:
        return self._dag.variance()

    def covariance(self, rows: Indices, columns: Indices) -> Values:
        return self._dag.covariance(rows, columns)

    def quadratic_forms(self, A: Rows) -> Values:
        return self._dag.quadratic_forms(A)

    def deviations(self, size: int, rng: np.random.Generator) -> Values:
        return self._dag.deviations(size, rng)

    def condition(self, indices: Indices, values: Values) -> InformationLaw:
        return self._dag.condition(indices, values)


class Conditional(Explicit):
    """A DAG given a few nodes, by kriging."""

    form = "graphical"
    covariance_of_pairs = Law.covariance_of_pairs  # which needs no moral J

    def __init__(self, dag: DirectedLaw, known: Indices, values: Values) -> None:
        self._dag, self._known, self._values = dag, known, values
        self._free = complement(known, len(dag))
        self.nodes = dag.nodes.take(self._free)

    @once
    def canonical(self) -> CanonicalForm:  # type: ignore[override]
        return self._dag.moral.condition(self._known, self._values).canonical

    @once
    def kriging(self) -> Kriging | None:
        """None where it would not fit in memory, or would lose digits."""
        dag, known = self._dag, self._known
        if not memory.fits(24 * len(dag) * len(known)):
            return None
        try:
            covariance = dag.covariance(np.arange(len(dag), dtype=np.int32), known)
        except OverflowError:  # the conditional may still be in range
            return None
        std = np.sqrt(covariance[known].diagonal())
        shares, axes = np.linalg.eigh(covariance[known] / std / std[:, None])
        if not shares[0] > LEAST_SHARE:
            return None
        root = axes.T / np.sqrt(shares)[:, None] / std
        return Kriging(selection(known, len(dag)), covariance @ root.T, root)

    @once
    def _means(self) -> Values:
        if self.kriging is not None:
            (_, W, root), prior = self.kriging, self._dag.mean()
            surprise = root @ (self._values - prior[self._known])
            mean, sizes = prior + W @ surprise, np.abs(prior) + np.abs(W) @ np.abs(surprise)
            if (np.abs(mean) + np.sqrt(self._dag.noise) >= LEAST_SHARE * sizes)[self._free].all():
                return mean[self._free]
        return super().mean()

    @once
    def _variances(self) -> Values:
        with suppress(OverflowError):
            if self.kriging is not None:
                prior = self._dag.variance()[self._free]
                variance = prior + self.kriging.variance_change(lambda W: W)[self._free]
                if _keeps_digits(variance, prior):
                    return variance
        return super().variance()

    def mean(self) -> Values:
        return self._means

    def variance(self) -> Values:
        return self._variances

    def covariance(self, rows: Indices, columns: Indices) -> Values:
        with suppress(OverflowError):
            if self.kriging is not None:
                i, j, square = self._free[rows], self._free[columns], np.array_equal(rows, columns)
                block, both = self._dag.covariance(i, j), i if square else np.union1d(i, j)
                units = selection(both, len(self._dag))
                prior = block.diagonal() if square else self._dag.quadratic_forms(units)
                if _keeps_digits(prior + self.kriging.variance_change(lambda W: W[both]), prior):
                    return block + self.kriging.block_change(i, j)
        return super().covariance(rows, columns)

    def quadratic_forms(self, A: Rows) -> Values:
        with suppress(OverflowError):
            if self.kriging is not None:
                B = spread_columns(A, self._free, len(self._dag))
                prior = self._dag.quadratic_forms(B)
                forms = prior + self.kriging.variance_change(lambda W: B @ W)
                if _keeps_digits(forms, prior):
                    return forms
        return super().quadratic_forms(A)


def _keeps_digits(variances: Values, prior: Values) -> bool:
    return bool((variances >= LEAST_SHARE * prior).all())

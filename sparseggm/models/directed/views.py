"""A DAG's marginals and conditionals: information forms that take their moments from the arcs.

J is built only for what cannot do without it. It costs a factorisation, and where the weights
multiply up along long paths it loses digits that the arcs keep.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparseggm import memory, threads
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, row_products, selection
from sparseggm.models.arrays import complement, spread_columns
from sparseggm.models.information.constrained import ConstrainedModel
from sparseggm.models.information.form import InformationForm
from sparseggm.models.information.graphical import GraphicalModel
from sparseggm.models.information.potential import Potential

if TYPE_CHECKING:
    from sparseggm.models.directed.dag import GaussianDAG
    from sparseggm.structure.separation import UndirectedSearch

# A difference must be this share of its terms, which leaves eleven digits. Otherwise J answers.
LEAST_SHARE = 1e-5


class Joint(InformationForm):
    """All of a DAG, as the parent of its marginals."""

    def __init__(self, dag: GaussianDAG) -> None:
        self._dag, self._nodes = dag, dag.nodes

    @once
    def _potential(self) -> Potential:  # type: ignore[override]
        return self._dag._model._potential

    def _mean(self) -> Values:
        return self._dag._mean()

    def _variance(self) -> Values:
        return self._dag._variance()

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        return self._dag._covariance(rows, columns)

    def _quadratic_forms(self, A: Rows) -> Values:
        return self._dag._quadratic_forms(A)

    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        return self._dag._deviations(size, rng)

    def _condition(self, indices: Indices, values: Values) -> Any:
        return self._dag._condition(indices, values)


class GraphicalJoint(Joint, GraphicalModel):
    """That of a DAG in which every node has noise."""

    @once
    def _search(self) -> UndirectedSearch:
        return self._dag._model._search


class ConstrainedJoint(Joint, ConstrainedModel):
    """That of a DAG in which some node has none."""


class Kriging(NamedTuple):
    """Conditioning on x₂, whose covariance the `whitener` V takes to I: Σ₁₁ loses WWᵀ."""

    whitener: Values
    W: Values
    """Σ₁₂V, the free nodes' covariances with the whitened known ones."""
    surprise: Values
    """Vᵀ(x₂ − μ₂), the values of those."""


class Conditional(GraphicalModel):
    """A DAG given a few nodes, by kriging: Rue and Held (2005), section 2.3.3."""

    def __init__(self, dag: GaussianDAG, known: Indices, values: Values) -> None:
        self._dag, self._known, self._values = dag, known, values
        self._free = complement(known, len(dag))
        self._nodes = dag.nodes.take(self._free)

    def __repr__(self) -> str:
        return repr(self._plain)

    @once
    def _plain(self) -> GraphicalModel:
        return self._dag._model._condition(self._known, self._values)

    @once
    def _potential(self) -> Potential:  # type: ignore[override]
        return self._plain._potential

    @once
    def _search(self) -> UndirectedSearch:
        return self._plain._search

    @once
    def _kriging(self) -> Kriging | None:
        """None where it would not fit in memory, or would lose digits."""
        dag, known = self._dag, self._known
        if not memory.fits(24 * len(dag) * len(known)):
            return None
        try:
            covariance = dag._covariance(np.arange(len(dag), dtype=np.int32), known)
        except OverflowError:  # the conditional may still be in range
            return None
        std = np.sqrt(covariance[known].diagonal())
        shares, axes = np.linalg.eigh(covariance[known] / std / std[:, None])
        if not shares[0] > LEAST_SHARE:
            return None
        whitener = axes / np.sqrt(shares) / std[:, None]
        W = covariance.take(self._free, axis=0) @ whitener
        return Kriging(whitener, W, (self._values - dag._mean()[known]) @ whitener)

    @once
    def _means(self) -> Values:
        if self._kriging is not None:
            (_, W, surprise), prior = self._kriging, self._dag._mean()[self._free]
            mean, terms = prior + W @ surprise, np.abs(prior) + np.abs(W) @ np.abs(surprise)
            if (np.abs(mean) + np.sqrt(self._dag._noise[self._free]) >= LEAST_SHARE * terms).all():
                return mean
        return self._plain._mean()

    @once
    def _variances(self) -> Values:
        with suppress(OverflowError):
            if self._kriging is not None:
                prior = self._dag._variance()[self._free]
                if (variance := self._reduced(prior, self._kriging.W)) is not None:
                    return variance
        return self._plain._variance()

    def _mean(self) -> Values:
        return self._means

    def _variance(self) -> Values:
        return self._variances

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        with suppress(OverflowError):
            if self._kriging is not None:
                W, square = self._kriging.W, np.array_equal(rows, columns)
                block = self._dag._covariance(self._free[rows], self._free[columns])
                both = rows if square else np.union1d(rows, columns)
                prior = block.diagonal() if square else self._prior_forms(selection(both, len(W)))
                if self._reduced(prior, explained := W[both]) is not None:
                    with threads.safe_blas(len(rows)):
                        block -= explained @ explained.T if square else W[rows] @ W[columns].T
                    return block
        return self._plain._covariance(rows, columns)

    def _quadratic_forms(self, A: Rows) -> Values:
        with suppress(OverflowError):
            if self._kriging is not None:
                forms = self._reduced(self._prior_forms(A), A @ self._kriging.W)
                if forms is not None:
                    return forms
        return self._plain._quadratic_forms(A)

    def _prior_forms(self, A: Rows) -> Values:
        return self._dag._quadratic_forms(spread_columns(A, self._free, len(self._dag)))

    @staticmethod
    def _reduced(prior: Values, W: Values) -> Values | None:
        """Return the variances less the rows' squares, or None if too few digits are left."""
        left = prior - row_products(W, W)
        return left if (left >= LEAST_SHARE * prior).all() else None

"""A DAG's marginals and conditionals: information forms that take their moments from the arcs.

J is built only for what cannot do without it. It costs a factorisation, and where the weights
multiply up along long paths it loses digits that the arcs keep.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseggm import memory
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, row_products
from sparseggm.models.arrays import complement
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


class Conditional(GraphicalModel):
    """A DAG given a few nodes, by the inversion lemma: each moment loses what those explain."""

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
    def _explained(self) -> tuple[Values, Values] | None:
        """The free nodes' covariances with the whitened known ones, and the values of those."""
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
        return W, (self._values - dag._mean()[known]) @ whitener

    @once
    def _means(self) -> Values:
        if self._explained is not None:
            (W, surprise), prior = self._explained, self._dag._mean()[self._free]
            mean, terms = prior + W @ surprise, np.abs(prior) + np.abs(W) @ np.abs(surprise)
            if (np.abs(mean) + np.sqrt(self._dag._noise[self._free]) >= LEAST_SHARE * terms).all():
                return mean
        return self._plain._mean()

    @once
    def _variances(self) -> Values:
        with suppress(OverflowError):
            if self._explained is not None:
                W, prior = self._explained[0], self._dag._variance()[self._free]
                if ((variance := prior - row_products(W, W)) >= LEAST_SHARE * prior).all():
                    return variance
        return self._plain._variance()

    def _mean(self) -> Values:
        return self._means

    def _variance(self) -> Values:
        return self._variances

    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        with suppress(OverflowError):
            if self._explained is not None and np.array_equal(rows, columns):
                W, nodes = self._explained[0][rows], self._free[rows]
                prior = self._dag._covariance(nodes, nodes)
                if ((block := prior - W @ W.T).diagonal() >= LEAST_SHARE * prior.diagonal()).all():
                    return block
        return self._plain._covariance(rows, columns)

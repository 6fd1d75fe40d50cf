"""An information form under exact linear constraints."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import numpy as np

from sparseggm import threads
from sparseggm.linalg.equations.echelon import reduce_rows
from sparseggm.models.arrays import complement
from sparseggm.models.information.form import InformationForm
from sparseggm.models.information.graphical import GraphicalModel

if TYPE_CHECKING:
    from sparseggm.models.covariance.gaussian import Gaussian


class ConstrainedModel(InformationForm):
    """A model on the surface Ax = b, as `constrain` returns it.

    It has a distribution's methods, and `observe`, `log_evidence` and `constrain`. It has no graph
    and no separation queries, because constraints couple nodes that J does not.

    >>> from sparseggm import GraphicalModel
    >>> GraphicalModel([[1, 0], [0, 1]]).constrain([1, 1]).covariance(0, [0, 1])
    array([ 0.5, -0.5])
    """

    def __init__(self) -> None:
        raise TypeError("Make a ConstrainedModel by calling constrain() on a model.")

    def __getattr__(self, name: str) -> NoReturn:
        message = f"A constrained model has no attribute {name!r}."
        if not name.startswith("_") and hasattr(GraphicalModel, name):
            message += " Constraints couple nodes that J does not: ask the unconstrained model."
        raise AttributeError(message)

    def to_gaussian(self) -> Gaussian:
        """Return the covariance form, which is dense and singular."""
        from sparseggm.linalg.pivoted import pivoted_cholesky
        from sparseggm.models.covariance.gaussian import Gaussian, require_dense

        require_dense(len(self))
        if (surface := self.constraints) is None:
            return super().to_gaussian()
        weights = self.std()
        constraints = reduce_rows(surface[0], np.where(weights > 0, weights, 1.0))
        # The pivots follow exactly from the other nodes, so rounding cannot add to the rank.
        free = complement(constraints.pivots, len(self))
        root = pivoted_cholesky(self._covariance(free, free)).L
        L = np.zeros((len(self), root.shape[1]))
        L[free] = root
        L[constraints.pivots] = -(constraints.rows @ L)
        with threads.safe_blas(len(L)):
            covariance = L @ L.T
        return Gaussian._trusted(self.mean(), covariance, self._nodes)

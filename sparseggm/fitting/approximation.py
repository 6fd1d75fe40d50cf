"""Laplace's approximation at given parameters, as users see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from sparseggm.fitting.laplace import Laplace
from sparseggm.fitting.likelihoods import Likelihood
from sparseggm.fitting.newton import CONVERGED
from sparseggm.fitting.observed import Observed
from sparseggm.fitting.protocol import Point
from sparseggm.labels import Nodes
from sparseggm.labels.arrays import MatrixLike
from sparseggm.labels.values import Data
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.information import information_law_of

if TYPE_CHECKING:
    from sparseggm.models.graphical import GraphicalModel


class LaplaceApproximation(Lazy):
    """The Gaussian approximation to a posterior, as `laplace` returns it.

    Attributes
    ----------
    log_evidence : float
        Laplace's approximation to log p(y), with every constant.
    mode : numpy.ndarray
        The posterior's most likely point, in the order of the nodes.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.laplace(sg.iid(2), [0, 3], likelihood=sg.Poisson())
    <LaplaceApproximation: 2 nodes, log evidence -3.472610>
    """

    def __init__(self, evaluation: Laplace) -> None:
        self._evaluation = evaluation
        self.log_evidence: float = evaluation.log_evidence
        self.mode: Values = evaluation.mode.copy()

    @property
    def posterior(self) -> GraphicalModel:
        """An ordinary model, with the curvature at the mode and a mean corrected for skewness.

        It has the prior's constraints. A `UserWarning` names any row where it is known to be poor.

        Examples
        --------
        >>> import sparseggm as sg
        >>> result = sg.laplace(sg.iid(1), [3], likelihood=sg.Poisson())
        >>> result.mode.round(2), result.posterior.mean().round(2)
        (array([0.79]), array([0.68]))
        """
        return self._posterior

    @once
    def _posterior(self) -> GraphicalModel:
        self._evaluation.warn_if_poor()
        return cast("GraphicalModel", self._evaluation.posterior())

    def __repr__(self) -> str:
        size = len(self.mode)
        return f"<LaplaceApproximation: {size:,} nodes, log evidence {self.log_evidence:.6f}>"


def laplace(
    prior: Distribution,
    y: Data,
    H: MatrixLike | None = None,
    *,
    nodes: Nodes = None,
    likelihood: Likelihood,
) -> LaplaceApproximation:
    """Return Laplace's approximation to the posterior, for data that are not Gaussian.

    Each y depends on its linear predictor: a row of Hx, or x[nodes], or x itself.

    Parameters
    ----------
    prior : model
        Of any form. It may be improper, if the data fix its flat directions.
    y : array_like or mapping
        The data, as for `GraphicalModel.observe`. NaN is missing.
    H : sparse matrix or array_like, optional
        A row for each y, and a column for each node.
    nodes : labels, optional
        The node of each y, in place of H.
    likelihood : Likelihood
        `Poisson`, `Binomial`, `NegativeBinomial` with its size, or your own.

    Returns
    -------
    LaplaceApproximation
        With `log_evidence`, `mode` and `posterior`.

    Raises
    ------
    ValueError
        If the likelihood cannot have made the data, or they are separated under a flat prior.

    Examples
    --------
    >>> import sparseggm as sg
    >>> cases = sg.Poisson(exposure=[10, 10, 20])
    >>> sg.laplace(sg.chain(3, precision=4), [2, 9, 30], likelihood=cases).mode.round(2)
    array([-0.79, -0.16,  0.34])
    """
    if likelihood is None:
        raise TypeError("laplace needs a likelihood. For Gaussian noise, call prior.observe.")
    observed = Observed(y, H, nodes, None, likelihood).checked()
    law = information_law_of(prior, "prior")
    for name in observed.dispersion_names():
        raise ValueError(
            f"The likelihood has no {name}. Give it one, or have sg.fit_parameters find it."
        )
    dataset = observed.matched_to(wrap(law), CONVERGED)
    return LaplaceApproximation(cast(Laplace, dataset.evaluate(Point(law, {}))))

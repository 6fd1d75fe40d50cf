"""What a fit asks of its data, whether they observe a graphical model or a state-space model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from sparseggm.lazy import Lazy
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from sparseggm.models.distribution import Distribution
    from sparseggm.models.statespace import StateSpaceModel
    from sparseggm.models.statespace.results import Smoothed

Model: TypeAlias = "Distribution | StateSpaceModel"
Posterior: TypeAlias = "Distribution | Smoothed"
M = TypeVar("M")  # a model, in the form that the data work with
NO_INFORMATION = np.empty((0, 0))


class Point(NamedTuple, Generic[M]):
    """A model, and the values of the data's `dispersions`, such as the noise variance."""

    model: M
    dispersions: Mapping[str, float]


class Neighbours(NamedTuple, Generic[M]):
    """Two points that lie `width` apart along one parameter, around the point of interest."""

    below: Point[M]
    above: Point[M]
    width: float


class Evaluation(Lazy, ABC, Generic[M]):
    """The data at one point."""

    point: Point[M]
    log_evidence: float

    @abstractmethod
    def differentiate(
        self, pairs: Iterable[Neighbours[M]], with_information: bool
    ) -> tuple[Values, Values]:
        """Return the log evidence's derivative along each pair, and the information or else 0 × 0.

        That is a positive semi-definite estimate of the negative Hessian.
        """

    @abstractmethod
    def over_nodes(self) -> Distribution:
        """Return the posterior as a model."""

    def posterior(self) -> Posterior:
        return self.over_nodes()

    def warn_if_poor(self) -> None:
        """Warn where the posterior is an approximation that is known to be poor."""
        return


class Dataset(ABC, Generic[M]):
    """Data that have been checked, and matched to a model's nodes."""

    dispersions: Sequence[str] = ()
    """The names of the likelihood's free parameters, which are all positive."""

    @abstractmethod
    def read(self, model: Model) -> M:
        """Return what `build` made in the form that the data work with."""

    @abstractmethod
    def evaluate(self, point: Point[M]) -> Evaluation[M]: ...

    @abstractmethod
    def log_scales(self, point: Point[M]) -> Values:
        """Return the logs of a point's variances, each over a size that would suit the data.

        They take no factorisation, and do not depend on units. One that is absent is not finite.
        """

    def scale_weights(self) -> Values | float:
        """Return how much each of `log_scales` counts in the choice of a start."""
        return 1.0


# For code that only hands a dataset's points back to it.
SomeDataset: TypeAlias = Dataset[Any]
SomeEvaluation: TypeAlias = Evaluation[Any]
SomePoint: TypeAlias = Point[Any]
SomeNeighbours: TypeAlias = Neighbours[Any]

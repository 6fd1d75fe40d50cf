"""What a fit asks of its data, whether they observe a graphical model or a state-space model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

from sparseggm.lazy import Lazy
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    from sparseggm.models.distribution import Distribution
    from sparseggm.models.statespace import StateSpaceModel
    from sparseggm.models.statespace.results import Smoothed

Model: TypeAlias = "Distribution | StateSpaceModel"
Posterior: TypeAlias = "Distribution | Smoothed"
M = TypeVar("M")  # a model, in the form that the data work with
V = TypeVar("V")  # a working variate: what the information matrix needs to know of one parameter


class Point(NamedTuple, Generic[M]):
    """A model, and the values of the data's `own` parameters, such as the noise variance."""

    model: M
    own: Mapping[str, float]


class Neighbours(NamedTuple, Generic[M]):
    """Two points that lie `width` apart along one parameter, around the point of interest."""

    below: Point[M]
    above: Point[M]
    width: float


class Evaluation(Lazy, ABC, Generic[M, V]):
    """The data at one point."""

    log_evidence: float

    @abstractmethod
    def differentiate(self, pair: Neighbours[M], informed: bool) -> tuple[float, V | None]:
        """Return the derivative of the log evidence and, if `informed`, the working variate."""

    @abstractmethod
    def information(self, variates: Sequence[V]) -> Values:
        """Return a positive semi-definite estimate of the negative Hessian."""

    @abstractmethod
    def over_nodes(self) -> Distribution:
        """Return the posterior as a model."""

    def posterior(self) -> Posterior:
        return self.over_nodes()

    def warn_if_poor(self) -> None:
        """Warn where the posterior is an approximation that is known to be poor."""
        return


class Dataset(ABC, Generic[M, V]):
    """Data that have been checked, and matched to a model's nodes."""

    own: Sequence[str] = ()
    """The names of their own parameters, which are all positive."""

    @abstractmethod
    def read(self, model: Model) -> M:
        """Return what `build` made in the form that the data work with."""

    @abstractmethod
    def evaluate(self, point: Point[M]) -> Evaluation[M, V]: ...

    @abstractmethod
    def log_scales(self, point: Point[M]) -> Values:
        """Return the logs of a point's variances, each over a size that would suit the data.

        They take no factorisation, and do not depend on units. One that is absent is not finite.
        """

    def scale_weights(self) -> Values | float:
        """Return how much each of `log_scales` counts in the choice of a start."""
        return 1.0


# For code that only hands a dataset's points and variates back to it.
SomeDataset: TypeAlias = Dataset[Any, Any]
SomeEvaluation: TypeAlias = Evaluation[Any, Any]
SomePoint: TypeAlias = Point[Any]
SomeNeighbours: TypeAlias = Neighbours[Any]

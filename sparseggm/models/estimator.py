"""The Bayes least-squares estimator of some nodes from others."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sparseggm.linalg.arrays import Values, real_array
from sparseggm.models.arrays import as_points, drop_axes
from sparseggm.models.labels import Labels
from sparseggm.models.values import Data, axes_of

if TYPE_CHECKING:
    from sparseggm.models.distribution import Distribution


class Estimator:
    """E[targets | given] = gain · given + offset. Call it on a data vector, or on rows of data.

    An axis that stands for a single label is dropped.
    """

    def __init__(
        self,
        gain: Values,
        offset: Values,
        conditional: Distribution,
        targets: Labels,
        given: Labels,
        single: tuple[bool, bool],
    ) -> None:
        gain.flags.writeable = offset.flags.writeable = False
        self._gain, self._offset, self._conditional = gain, offset, conditional
        self.targets, self.given = targets, given
        self._one_target, self._one_given = single

    @property
    def gain(self) -> Any:
        """Σ_tg Σ_gg⁻¹, with a row per target and a column per given node."""
        return drop_axes(self._gain, self._one_target, self._one_given)

    @property
    def offset(self) -> Any:
        """μ_t − gain · μ_g."""
        return drop_axes(self._offset, self._one_target)

    @property
    def error_covariance(self) -> Any:
        """Σ_tt − gain · Σ_gt. It is dense, so it is computed only on request."""
        return self._conditional.covariance(self.targets[0] if self._one_target else self.targets)

    def __call__(self, data: Data) -> Any:
        if self._one_given and self._is_column(data):
            data = real_array(data, "data")[:, None]
        points, single = as_points(data, self.given, "data")
        return drop_axes(points @ self._gain.T + self._offset, single, self._one_target)

    def _is_column(self, data: Data) -> bool:
        """Say whether `data` holds cases of the one given node, rather than one labelled case."""
        if not (axes := axes_of(data)):
            return real_array(data, "data").ndim == 1
        if len(axes) > 1:
            return False
        is_named = self.given.find(getattr(data, "name", None)) == 0
        return axes[0] is None or (len(axes[0]) != 1 and (is_named or axes[0].is_default))

    def __repr__(self) -> str:
        return f"<Estimator of {self.targets!r} from {self.given!r}>"

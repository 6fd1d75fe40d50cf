"""The Bayes least-squares estimator of some nodes from others."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from sparseggm import memory
from sparseggm.labels import Labels
from sparseggm.labels.arrays import as_points, drop_axes
from sparseggm.labels.values import Data, axes_of
from sparseggm.laws.base import Law
from sparseggm.linalg.arrays import Indices, Values, real_array

# Whether a result is a float depends on how the estimator was made, which its type does not show.
_shaped = cast(Callable[..., Values], drop_axes)


class Estimator:
    """E[targets | given] = gain · given + offset, as a model's `estimator` returns it.

    An axis that stands for a single label is dropped, so a result may be a float, though type
    checkers take each for an array.

    Attributes
    ----------
    targets, given : sequence of labels
        The nodes that it estimates, and those that it takes values for.

    Examples
    --------
    >>> import sparseggm as sg
    >>> estimate = sg.Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
    >>> estimate.targets, estimate.given, estimate([5.0])
    ([1], [0], array([3.]))
    """

    def __init__(
        self,
        gain: Values,
        offset: Values,
        conditional: tuple[Law, Indices],
        targets: Labels,
        given: Labels,
        single: tuple[bool, bool],
    ) -> None:
        gain.flags.writeable = offset.flags.writeable = False
        self._gain, self._offset, self._conditional = gain, offset, conditional
        self.targets, self.given = targets, given
        self._one_target, self._one_given = single

    @property
    def gain(self) -> Values:
        """The matrix Σ_tg Σ_gg⁻¹, with a row per target and a column per given node.

        Examples
        --------
        >>> import sparseggm as sg
        >>> estimate = sg.Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
        >>> estimate.gain
        array([[0.25]])
        """
        return _shaped(self._gain, self._one_target, self._one_given)

    @property
    def offset(self) -> Values:
        """The vector μ_t − gain · μ_g, with an entry per target.

        Examples
        --------
        >>> import sparseggm as sg
        >>> estimate = sg.Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
        >>> estimate.offset
        array([1.75])
        """
        return _shaped(self._offset, self._one_target)

    @property
    def error_covariance(self) -> Values:
        """The matrix Σ_tt − gain · Σ_gt. It is dense, so it is computed only on request.

        Examples
        --------
        >>> import sparseggm as sg
        >>> estimate = sg.Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
        >>> estimate.error_covariance.round(6)
        array([[8.75]])
        """
        law, places = self._conditional
        memory.require(8 * len(places) ** 2, f"The dense covariance of {len(places):,} errors")
        return _shaped(law.covariance(places, places), self._one_target, self._one_target)

    def __call__(self, data: Data) -> Values:
        """Return the targets' conditional means.

        Parameters
        ----------
        data : array_like or mapping
            A value for each given node, or a row of them for each case.

        Returns
        -------
        float or numpy.ndarray
            A value for each target, or a row of them for each case.

        Examples
        --------
        >>> import sparseggm as sg
        >>> estimate = sg.Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
        >>> estimate([[1.0], [5.0]])
        array([[2.],
               [3.]])
        """
        if self._one_given and self._is_column(data):
            data = real_array(data, "data")[:, None]
        points, single = as_points(data, self.given, "data")
        return _shaped(points @ self._gain.T + self._offset, single, self._one_target)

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

"""Moments, quantiles, probabilities and summaries, node by node."""

# The overloads overlap, since a string or a tuple is one label although it is iterable.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, overload

import numpy as np
from numpy.typing import ArrayLike

from sparseggm import memory
from sparseggm.errors import import_extra
from sparseggm.labels import Labels, Node, Nodes, OneNode
from sparseggm.labels.arrays import as_points
from sparseggm.labels.forms import listed_rows
from sparseggm.labels.matching import match_listed, pick
from sparseggm.labels.values import Data, as_floats, axes_of, first_axis, numbers_of, shape_of
from sparseggm.linalg.arrays import Indices, Values

if TYPE_CHECKING:
    import pandas as pd


class Marginals:
    """The calls on each node's own distribution. Indices of None are all nodes.

    Marginals that are not Gaussian replace `_quantiles` and `_probabilities` too.
    """

    _nodes: Labels

    @overload
    def mean(self, nodes: OneNode) -> float: ...
    @overload
    def mean(self, nodes: Iterable[Node] | None = None) -> Values: ...
    @overload
    def mean(self, nodes: Node) -> float: ...
    def mean(self, nodes: Nodes = None) -> float | Values:
        """Return the means of `nodes`, or of all nodes.

        Parameters
        ----------
        nodes : label or sequence of labels, optional
            All nodes by default. A tuple is one label, and a boolean array is a mask.

        Returns
        -------
        float or numpy.ndarray
            A number for one label, or else an array in the order asked for.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]], nodes=["a", "b"]).mean("b")
        2.0
        """
        indices, single = self._locate(nodes)
        return _without_axis(self._means(indices), single)

    @overload
    def variance(self, nodes: OneNode) -> float: ...
    @overload
    def variance(self, nodes: Iterable[Node] | None = None) -> Values: ...
    @overload
    def variance(self, nodes: Node) -> float: ...
    def variance(self, nodes: Nodes = None) -> float | Values:
        """Return the marginal variances of `nodes`, or of all nodes.

        In information form they come from the selected inverse [1]_, with no dense matrix.

        Parameters
        ----------
        nodes : label or sequence of labels, optional
            All nodes by default. A tuple is one label, and a boolean array is a mask.

        Returns
        -------
        float or numpy.ndarray
            A number for one label, or else an array in the order asked for.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        References
        ----------
        .. [1] K. Takahashi, J. Fagan and M.-S. Chen, "Formation of a sparse bus impedance matrix
           and its application to short circuit study", 8th PICA Conference, 1973.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).variance([1, 0])
        array([9., 4.])
        """
        indices, single = self._locate(nodes)
        return _without_axis(self._variances(indices), single)

    @overload
    def std(self, nodes: OneNode) -> float: ...
    @overload
    def std(self, nodes: Iterable[Node] | None = None) -> Values: ...
    @overload
    def std(self, nodes: Node) -> float: ...
    def std(self, nodes: Nodes = None) -> float | Values:
        """Return the marginal standard deviations of `nodes`, or of all nodes.

        Parameters
        ----------
        nodes : label or sequence of labels, optional
            All nodes by default. A tuple is one label, and a boolean array is a mask.

        Returns
        -------
        float or numpy.ndarray
            A number for one label, or else an array in the order asked for.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).std()
        array([2., 3.])
        """
        return self.variance(nodes) ** 0.5

    @overload
    def quantile(self, q: float, nodes: OneNode) -> float: ...
    @overload
    def quantile(self, q: ArrayLike, nodes: Nodes = None) -> Values: ...
    def quantile(self, q: ArrayLike, nodes: Nodes = None) -> float | Values:
        """Return the value that each node stays under with probability q.

        Parameters
        ----------
        q : float or array_like
            A probability, or several, from 0 to 1.
        nodes : label or sequence of labels, optional
            All nodes by default. A tuple is one label, and a boolean array is a mask.

        Returns
        -------
        float or numpy.ndarray
            With the axes of q, as in `numpy.quantile`, and then one for the nodes unless `nodes`
            is one label.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).quantile([0.5, 0.975]).round(2)
        array([[1.  , 2.  ],
               [4.92, 7.88]])
        """
        q, (indices, single) = checked_probabilities(q), self._locate(nodes)
        count = len(self._nodes if indices is None else indices)
        memory.require(16 * q.size * count, f"{q.size:,} quantiles of each of {count:,} nodes")
        return _without_axis(self._quantiles(q[..., None], indices), single)

    @overload
    def cdf(self, x: float, nodes: OneNode) -> float: ...
    @overload
    def cdf(self, x: Data, nodes: Nodes = None) -> Values: ...
    def cdf(self, x: Data, nodes: Nodes = None) -> float | Values:
        """Return the probability that each node is at most x. These are marginal, not joint.

        Parameters
        ----------
        x : float, array_like or mapping
            One value for all the nodes, one for each, or several rows of one for each. If `nodes`
            is one label, any array of values for that node.
        nodes : label or sequence of labels, optional
            All nodes by default. A tuple is one label, and a boolean array is a mask.

        Returns
        -------
        float or numpy.ndarray
            A probability for each node, in as many rows as x has. For one label, in x's shape.

        Examples
        --------
        >>> import sparseggm as sg
        >>> 1 - sg.Gaussian([0, 3], [[4, 1], [1, 9]]).cdf(0).round(3)  # of exceeding zero
        array([0.5  , 0.841])
        """
        indices, single = self._locate(nodes)
        if not axes_of(x) and (single or not shape_of(x)):
            if np.isnan(values := as_floats(x, "x")[..., None]).any():
                raise ValueError("x must not be NaN or missing.")
        elif indices is not None and len(shape_of(x)) < 2:
            order = match_listed(first_axis(x), listed_rows(nodes), indices, self._nodes, "x")
            values = self._labels_at(indices).align(pick(numbers_of(x, "x"), order), "x")
        else:
            values, is_one_row = as_points(x, self._labels_at(indices), "x")
            values = values[0] if is_one_row else values
        return _without_axis(self._probabilities(values, indices), single)

    def summary(self, nodes: Nodes = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return a table of each node's mean, standard deviation and central interval.

        Parameters
        ----------
        nodes : label or sequence of labels, optional
            All nodes by default. A tuple is one label, and a boolean array is a mask.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            With the columns mean, std, lower and upper, and the labels as its index. Cells of a
            grid, and other tuples, make a MultiIndex.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]], nodes=["a", "b"]).summary().round(2)
           mean  std  lower  upper
        a   1.0  2.0  -2.92   4.92
        b   2.0  3.0  -3.88   7.88
        """
        tails, (indices, _) = interval_tails(level), self._locate(nodes)
        import_extra("pandas")  # before the work
        moments, bounds = self._moments(indices), self._quantiles(tails[:, None], indices)
        return summary_table(self._labels_at(indices), *moments, *bounds)

    @abstractmethod
    def _means(self, indices: Indices | None) -> Values:
        """Return the means, in a new array."""

    @abstractmethod
    def _variances(self, indices: Indices | None) -> Values:
        """Return the variances, in a new array."""

    def _moments(self, indices: Indices | None) -> tuple[Values, Values]:
        return self._means(indices), np.sqrt(self._variances(indices))

    def _quantiles(self, q: Values, indices: Indices | None) -> Values:
        """Return the quantiles, where q has a last axis of length 1 for the nodes to fill."""
        from scipy.special import ndtri

        mean, std = self._moments(indices)
        return mean + std * np.where(std > 0, ndtri(q), 0)

    def _probabilities(self, x: Values, indices: Indices | None) -> Values:
        """Return the distribution functions at x, whose last axis broadcasts against the nodes."""
        return normal_cdf(x, *self._moments(indices))

    def _locate(self, nodes: Nodes) -> tuple[Indices | None, bool]:
        return (None, False) if nodes is None else self._nodes.locate(nodes)

    def _labels_at(self, indices: Indices | None) -> Labels:
        return self._nodes if indices is None else self._nodes.take(indices)


def normal_cdf(x: Values, mean: Values, std: Values) -> Values:
    """Return Φ((x − mean) / std), which is a step where std is zero."""
    from scipy.special import ndtr

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(std > 0, ndtr((x - mean) / std), x >= mean)


def checked_probabilities(q: ArrayLike) -> Values:
    """Return the q of a quantile as an array."""
    q = as_floats(q, "q")
    for bad in q[~((q >= 0) & (q <= 1))][:1]:
        raise ValueError(f"q must be a probability, from 0 to 1, but is {bad}.")
    return q


def interval_tails(level: float) -> Values:
    """Return the probabilities at the two ends of a central interval."""
    if (number := as_floats(level, "level")).ndim or not 0 < number < 1:
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.95: {level!r}.")
    return np.array([1 - number, 1 + number]) / 2


def summary_table(
    labels: Labels, mean: Values, std: Values, lower: Values, upper: Values
) -> pd.DataFrame:
    """Return the table of a summary, which takes over these arrays."""
    pandas = import_extra("pandas")
    from sparseggm.labels.pandas_index import as_index

    columns = {"mean": mean, "std": std, "lower": lower, "upper": upper}
    return pandas.DataFrame(columns, as_index(labels), copy=False)


def _without_axis(values: Values, single: bool) -> float | Values:
    """Drop the last axis if it stands for a single label."""
    if not single:
        return values
    return values[..., 0] if values.ndim > 1 else float(values[0])

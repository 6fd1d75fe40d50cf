"""The covariance form: a dense Gaussian, which may be singular."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import scipy
from scipy import sparse

from sparseggm import memory
from sparseggm.labels import Labels, Nodes, as_labels
from sparseggm.labels.arrays import (
    MatrixLike,
    as_rows,
    linear_map,
    model_labels,
    paired,
    row_labels,
    square_in_node_order,
    square_labels,
)
from sparseggm.labels.values import Data, axes_of, first_axis, shape_of
from sparseggm.laws.covariance.law import CovarianceLaw, require_dense
from sparseggm.laws.covariance.linear import LinearLaw
from sparseggm.linalg.arrays import Values, real_array
from sparseggm.linalg.equations.rows import dense
from sparseggm.linalg.round_off import checked_tolerance, epsilon_of, require_symmetric
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.tolerances import NEGLIGIBLE, ZERO_CORRELATION

if TYPE_CHECKING:
    from sparseggm.models.dag import GaussianDAG
    from sparseggm.models.graphical import GraphicalModel

# A sparse A is kept as a dense factor unless it has more than this many used columns per node.
WIDEST_FACTOR = 64


class Gaussian(Distribution, form="covariance"):
    """The normal distribution N(mean, covariance), held as dense arrays.

    Parameters
    ----------
    mean : float, array_like or mapping
        One value for all nodes, or one for each.
    covariance : array_like or sparse matrix
        Symmetric and positive semidefinite. If it is singular, the distribution lives on a surface.
    nodes : sequence of labels, optional
        By default the labels of the covariance or the mean, or else 0..n-1.

    Raises
    ------
    ValueError
        If the covariance is not square, finite and symmetric.
    NotPositiveDefiniteError
        If it is indefinite.

    Examples
    --------
    >>> import sparseggm as sg
    >>> g = sg.Gaussian([0, 0], [[1, 1], [1, 2]], nodes=["signal", "reading"])
    >>> g.condition({"reading": 4.0}).mean()
    array([2.])
    """

    _law: CovarianceLaw

    def __init__(self, mean: Data, covariance: MatrixLike, *, nodes: Nodes = None) -> None:
        if sparse.issparse(covariance):
            require_dense(max(shape_of(covariance)))
            covariance = dense(covariance)
        C = real_array(covariance, "The covariance")
        C = C.reshape(1, 1) if C.ndim == 0 else C
        if C.ndim != 2 or C.shape[0] != C.shape[1]:
            raise ValueError(f"The covariance must be square, but has shape {C.shape}.")
        labels = as_labels(model_labels(nodes, square_labels(covariance), mean), len(C))
        centre = labels.align(paired(mean, nodes, "mean"), "mean", scalar=True)
        name = "The covariance"
        table = square_in_node_order(covariance, labels, name) if axes_of(covariance) else C
        epsilon = epsilon_of(covariance)
        C = _symmetrised(as_rows(table, labels, name)[0], labels, epsilon)
        self._hold(CovarianceLaw.checked(centre, C, labels, epsilon))

    @classmethod
    def from_linear(cls, A: MatrixLike, b: Data | None = None, *, nodes: Nodes = None) -> Gaussian:
        """Return the distribution of x = Au + b, with u standard normal: N(b, AAᵀ).

        It keeps A, so it resolves conditional variances down to 1e-24 of the prior ones. A
        covariance matrix can hold them only down to about 1e-15. A very wide sparse A is not kept.

        Parameters
        ----------
        A : sparse matrix or array_like
            A row for each node, and any number of columns.
        b : float, array_like or mapping, optional
            The mean. Zero by default.
        nodes : sequence of labels, optional
            By default the labels of A's rows or of b, or else 0..n-1.

        Returns
        -------
        Gaussian
            It is singular if A's rows are dependent.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian.from_linear([[1], [2]], [0, 5]).covariance([0, 1])
        array([[1., 2.],
               [2., 4.]])
        """
        if len(shape := shape_of(A)) != 2:
            raise ValueError(f"A must be a matrix with one row per node, but has shape {shape}.")
        require_dense(shape[0])
        numbers = real_array(A, "A") if axes_of(A) and not sparse.issparse(A) else A
        rows, _ = as_rows(numbers, as_labels(None, shape[1]), "A")  # u has no labels to match
        rows, mean, labels = linear_map(rows, first_axis(A), b, nodes)
        if not isinstance(rows, np.ndarray):
            used = np.unique(rows.indices)
            if len(used) > WIDEST_FACTOR * shape[0] or not memory.fits(8 * shape[0] * len(used)):
                return wrap(CovarianceLaw(mean, (rows @ rows.T).toarray(), labels))
            rows = rows[:, used].toarray()
        return wrap(LinearLaw(mean, rows, np.linalg.norm(rows, axis=1), labels))

    def transform(self, A: MatrixLike, b: Data | None = None, *, nodes: Nodes = None) -> Gaussian:
        """Return the distribution of Ax + b, which is N(Aμ + b, AΛAᵀ).

        Parameters
        ----------
        A : sparse matrix, array_like or mapping
            A column for each node. A vector or a mapping is one row.
        b : float, array_like or mapping, optional
            One shift for all rows, or one for each. Zero by default.
        nodes : sequence of labels, optional
            The new nodes. By default the labels of A's rows or of b, or else their numbers.

        Returns
        -------
        Gaussian
            With a node for each row of A.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 0], [0, 9]]).transform([[1, 1]], [10]).variance()
        array([13.])
        """
        rows, _ = as_rows(A, self._nodes, "A")
        require_dense(rows.shape[0])
        index = row_labels(A, self._nodes, "A")
        if index is None and nodes is None and not isinstance(b, Mapping):
            index = first_axis(b)
        rows, shift, labels = linear_map(rows, index, b, nodes)
        return wrap(self._law.transform(rows, shift, labels))

    def __add__(self, other: Gaussian) -> Gaussian:
        """Return the distribution of the sum of two independent vectors.

        Parameters
        ----------
        other : Gaussian
            On the same nodes, in any order.

        Returns
        -------
        Gaussian
            With the means and the covariances added, in this one's order.

        Examples
        --------
        >>> import sparseggm as sg
        >>> (sg.Gaussian(1, [[4]]) + sg.Gaussian(2, [[9]])).variance()
        array([13.])
        """
        if not isinstance(other, Gaussian):
            return NotImplemented
        if len(other) != len(self):
            raise ValueError(f"Cannot add Gaussians of {len(self)} and {len(other)} nodes.")
        other = other if other._nodes == self._nodes else other.marginal(self._nodes)
        return wrap(self._law.plus(other._law))

    def is_independent(self, a: Nodes, b: Nodes, *, tolerance: float | None = None) -> bool:
        """Say whether every correlation between a and b is zero, to within `tolerance`.

        Parameters
        ----------
        a, b : label or collection of labels
            Two sets of nodes that do not overlap.
        tolerance : float, optional
            The largest correlation that counts as zero. The default allows for round-off: 1e-10,
            or 1e-6 if the covariance was float32.

        Returns
        -------
        bool
            Whether they are independent, with no other node known.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian(0, [[1, 0], [0, 2]]).is_independent(0, 1)
        True
        """
        rows, columns = (self._nodes.locate(side, ordered=False)[0] for side in (a, b))
        if len(both := np.intersect1d(rows, columns)):
            raise ValueError(f"Node {self._nodes[both[0]]!r} is in a and b. They must not overlap.")
        spread = np.sqrt(self._law.variance())
        if (tolerance := checked_tolerance(tolerance)) is None:
            tolerance = max(ZERO_CORRELATION, NEGLIGIBLE * self._law.epsilon)
        limit = tolerance * np.outer(spread[rows], spread[columns])
        return bool((np.abs(self._law.covariance(rows, columns)) <= limit).all())

    def to_model(self, *, tolerance: float | None = None) -> GraphicalModel:
        """Return the information form, J = Λ⁻¹ and h = Jμ.

        Parameters
        ----------
        tolerance : float, optional
            Asks for an approximation, without the partial correlations up to that size. By default
            only round-off is dropped, and only where no variance depends on it.

        Returns
        -------
        GraphicalModel
            The same distribution, with an edge for each partial correlation that remains.

        Raises
        ------
        NotPositiveDefiniteError
            If the covariance is singular.

        Examples
        --------
        >>> import sparseggm as sg
        >>> walk = sg.Gaussian(0, [[1, 1, 1], [1, 2, 2], [1, 2, 3]])
        >>> walk.to_model().is_separated(0, 2, given=1)
        True
        """
        from sparseggm.laws.conversions import covariance_to_information

        return wrap(covariance_to_information(self._law, tolerance))

    def to_dag(self, order: Nodes = None, *, tolerance: float | None = None) -> GaussianDAG:
        """Return the chain rule p(x₁)p(x₂ | x₁)… as a DAG on the same nodes.

        Parameters
        ----------
        order : sequence of labels, optional
            All the nodes, with parents before their children. By default, `nodes`.
        tolerance : float, optional
            Asks for an approximation, without the arcs that weak on the correlation scale. By
            default only round-off is dropped, and only where no variance depends on it.

        Returns
        -------
        GaussianDAG
            The same distribution, with its nodes in the same order.

        Raises
        ------
        NotPositiveDefiniteError
            If the covariance is singular.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian(0, [[1, 2], [2, 5]]).to_dag().weights.toarray().round(6)
        array([[0., 2.],
               [0., 0.]])
        """
        from sparseggm.laws.conversions import covariance_to_directed

        sequence = self._nodes.permutation(self._nodes if order is None else order, "order")
        return wrap(covariance_to_directed(self._law, sequence, tolerance))

    def __repr__(self) -> str:
        return f"<Gaussian: {len(self):,} nodes, rank {self._law.dimension():,}>"


def _symmetrised(C: Values, nodes: Labels, epsilon: float) -> Values:
    if scipy.linalg.issymmetric(C):
        return C
    require_symmetric(C, epsilon, "The covariance", lambda i, j: f"[{nodes[i]!r}, {nodes[j]!r}]")
    return (C + C.T) / 2

"""What every distribution can do, in the user's labels."""

# The overloads overlap, since a string or a tuple is one label although it is iterable.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, cast, overload

import numpy as np

from sparseggm import memory
from sparseggm.labels import Labels, Node, Nodes, OneNode
from sparseggm.labels.arrays import MatrixLike, as_points, as_rows, drop_axes
from sparseggm.labels.values import Data, Vector
from sparseggm.laws import base as laws
from sparseggm.laws.base import Law, rank_without
from sparseggm.laws.blocks import block_of
from sparseggm.lazy import Lazy
from sparseggm.linalg.arrays import Indices, Seed, Values
from sparseggm.linalg.scalars import Whole
from sparseggm.models.estimator import Estimator
from sparseggm.models.marginals import Marginals

if TYPE_CHECKING:
    from sparseggm.laws.covariance.law import CovarianceLaw
    from sparseggm.laws.directed.law import DirectedLaw
    from sparseggm.laws.information.law import InformationLaw
    from sparseggm.models.dag import GaussianDAG
    from sparseggm.models.gaussian import Gaussian
    from sparseggm.models.graphical import GraphicalModel

_MODELS: dict[str, type[Distribution]] = {}  # the class for each form of law


class Distribution(Lazy, Marginals):
    """A Gaussian distribution over labelled nodes, in any form."""

    _law: Law

    def __init_subclass__(cls, form: str | None = None) -> None:
        if form is not None:
            _MODELS[form] = cls

    def _hold(self, law: Law) -> None:
        self._law, self._nodes = law, law.nodes

    @property
    def nodes(self) -> Labels:
        """The labels, in the order that results follow: a read-only sequence with a quick `index`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.iid(["a", "b"]).nodes
        ['a', 'b']
        """
        return self._nodes

    def __len__(self) -> int:
        return len(self._nodes)

    @overload
    def covariance(self, nodes: OneNode, others: OneNode | None = None) -> float: ...
    @overload
    def covariance(self, nodes: Nodes, others: Nodes = None) -> Values: ...
    def covariance(self, nodes: Nodes, others: Nodes = None) -> float | Values:
        """Return the dense block of covariances between `nodes` and `others`, or among `nodes`.

        Parameters
        ----------
        nodes : label or sequence of labels
            The rows. The nodes need not be neighbours.
        others : label or sequence of labels, optional
            The columns, which are `nodes` by default.

        Returns
        -------
        float or numpy.ndarray
            The block, without the axis of an argument that is one label.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.
        MemoryError
            If the block does not fit. `variance` and `predict` need none.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).covariance([1, 0])
        array([[9., 1.],
               [1., 4.]])
        """
        rows, one_row = self._nodes.locate(nodes)
        columns, one_column = (rows, one_row) if others is None else self._nodes.locate(others)
        memory.require(
            8 * len(rows) * len(columns),
            f"A dense {len(rows):,} × {len(columns):,} covariance",
            "Ask for fewer nodes, or use variance() or predict().",
        )
        return drop_axes(self._law.covariance(rows, columns), one_row, one_column)

    def covariance_blocks(self, groups: Iterable[Iterable[Node]]) -> Values:
        """Return the covariance matrix of each of many small groups of nodes, such as poses.

        In information form all the blocks together cost about as much as `variance`, if the nodes
        of a group are close in the graph.

        Parameters
        ----------
        groups : sequence of sequences of labels, or array_like
            N groups of d labels each. They may overlap. In an array, a third axis holds the parts
            of labels that are tuples.

        Returns
        -------
        numpy.ndarray
            Of shape (N, d, d).

        Raises
        ------
        ValueError
            If the groups differ in size.
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> model = sg.iid(["a", "b"], covariance=[[4, 1], [1, 9]])
        >>> model.covariance_blocks([[("a", 0), ("a", 1)], [("b", 1), ("b", 0)]])[1].round(6)
        array([[9., 1.],
               [1., 4.]])
        """
        from sparseggm.models.covariance_blocks import covariance_blocks, read_groups

        return covariance_blocks(self._law, read_groups(groups, self._nodes))

    @overload
    def partial_correlation(self, a: OneNode, b: OneNode, *, given: Nodes = None) -> float: ...
    @overload
    def partial_correlation(self, a: Nodes, b: Nodes, *, given: Nodes = None) -> Values: ...
    def partial_correlation(self, a: Nodes, b: Nodes, *, given: Nodes = None) -> float | Values:
        """Return the correlation of a and b once other nodes are known.

        Parameters
        ----------
        a, b : label or sequence of labels
            The rows and the columns.
        given : label or collection of labels, optional
            The known nodes. By default, all but each pair; ``()`` gives the plain correlation.

        Returns
        -------
        float or numpy.ndarray
            An entry for each pair, without the axis of an argument that is one label.

        Raises
        ------
        ValueError
            If `given` overlaps a or b, or leaves one of their nodes no variance.

        Examples
        --------
        >>> import sparseggm as sg
        >>> chain = sg.Gaussian(0, [[1, 1, 1], [1, 2, 2], [1, 2, 4]])
        >>> round(chain.partial_correlation(0, 2, given=()), 6)
        0.5
        >>> abs(chain.partial_correlation(0, 2)) < 1e-12
        True
        """
        (rows, one_row), (columns, one_column) = self._nodes.locate(a), self._nodes.locate(b)
        memory.require(32 * len(rows) * len(columns), "This block of partial correlations")
        if given is None:
            block = self._law.correlation_given_rest(rows, columns)
        else:
            known = np.unique(self._nodes.locate(given, ordered=False)[0])
            self._refuse_overlap(np.concatenate([rows, columns]), known)
            law, groups = self._law.narrowed(rows, columns, known)
            block = law.correlation(*groups)
        return drop_axes(block, one_row, one_column)

    def marginal(self, nodes: Nodes) -> Self:
        """Return the distribution of `nodes`, in that order, with the others integrated out.

        An information form's marginal answers from the model that it came from. It builds its own
        J, which can be far denser, only for the calls that need it.

        Parameters
        ----------
        nodes : label or sequence of labels
            The nodes to keep, each once.

        Returns
        -------
        GraphicalModel, ConstrainedModel or Gaussian
            A model of this one's class, except that a DAG gives a GraphicalModel. If the DAG has a
            node without noise it gives a ConstrainedModel, which type checkers cannot foresee.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).marginal([1]).variance()
        array([9.])
        """
        indices, _ = self._nodes.locate(nodes)
        self._nodes.refuse_repeats(indices)
        return cast(Self, wrap(self._law.marginal(indices)))

    def block(self, name: Node) -> Self:
        """Return the marginal of one block of a joined model, with the block's own labels.

        It keeps the block's grid or mesh. A posterior's blocks share its factor and its variances.
        A block that nothing ties to the others has moments even if they are improper.

        Parameters
        ----------
        name : label
            The block's name in `join`.

        Returns
        -------
        GraphicalModel, ConstrainedModel or Gaussian
            As for `marginal`, but the result of `join` itself gives back the block that it was
            given, in information form.

        Raises
        ------
        ValueError
            If the model does not come from `join`.
        UnknownNodeError
            If no block has that name.

        Examples
        --------
        >>> import sparseggm as sg
        >>> prior = sg.join({"beta": sg.iid(["level"]), "u": sg.iid(["x", "y"])})
        >>> prior.observe(6.0, [1, 1, 0], noise_variance=1).block("u").summary()["mean"].round(6)
        x    2.0
        y    0.0
        Name: mean, dtype: float64
        """
        return cast(Self, wrap(block_of(self._law, name)))

    def condition(self, nodes: Nodes | Data = None, values: Data | None = None) -> Self:
        """Return the distribution of the other nodes, given the values of some.

        Parameters
        ----------
        nodes : mapping, Series, label or sequence of labels
            A value for each of some labels, or else the labels alone.
        values : float or array_like, optional
            If `nodes` holds labels alone: one value for all, or one for each.

        Returns
        -------
        GraphicalModel, ConstrainedModel or Gaussian
            A model of this one's class, except that a DAG gives a GraphicalModel. Type checkers
            cannot foresee two cases: the result is a ConstrainedModel if a DAG's nodes without
            noise still constrain it, and a GraphicalModel if the values use up every constraint.

        Raises
        ------
        ValueError
            If the values break a constraint, or lie off a singular distribution's surface.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).condition({0: 5.0}).mean()
        array([3.])
        """
        return cast(Self, wrap(self._law.condition(*self._nodes.assignment(nodes, values))))

    @overload
    def predict(self, A: Vector) -> tuple[float, float]: ...
    @overload
    def predict(self, A: MatrixLike) -> tuple[Values, Values]: ...
    def predict(self, A: MatrixLike) -> tuple[float | Values, float | Values]:
        """Return the mean and the variance of each row of Ax.

        Parameters
        ----------
        A : sparse matrix, array_like or mapping
            Weights, with a column for each node. A vector or a mapping is one row.

        Returns
        -------
        mean : float or numpy.ndarray
            A number if A is a vector, or else one for each row. Type checkers take any NumPy array
            for a matrix.
        variance : float or numpy.ndarray
            Of the same shape.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 0], [0, 9]]).predict([1, 1])
        (3.0, 13.0)
        """
        rows, single = as_rows(A, self._nodes, "A")
        means, variances = rows @ self._law.mean(), self._law.quadratic_forms(rows)
        return drop_axes(means, single), drop_axes(variances, single)

    def estimator(self, targets: Nodes, given: Nodes) -> Estimator:
        """Return the Bayes least-squares estimator of `targets` from `given`.

        Parameters
        ----------
        targets : label or sequence of labels
            The nodes to estimate.
        given : label or sequence of labels
            The nodes whose values it will be called on. They must not overlap `targets`.

        Returns
        -------
        Estimator
            A function of those values, with `gain`, `offset` and `error_covariance`.

        Examples
        --------
        >>> import sparseggm as sg
        >>> estimate = sg.Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
        >>> estimate.gain, estimate.offset, estimate([5.0])
        (array([[0.25]]), array([1.75]), array([3.]))
        """
        wanted, one_target = self._nodes.locate(targets)
        known, one_given = self._nodes.locate(given)
        self._nodes.refuse_repeats(wanted)
        self._nodes.refuse_repeats(known)
        self._refuse_overlap(wanted, known)
        memory.require(
            8 * len(wanted) * len(known), f"A dense {len(wanted):,} × {len(known):,} gain"
        )
        labels = self._nodes.take(wanted), self._nodes.take(known)
        law, (wanted, known) = self._law.narrowed(wanted, known)
        values = law.possible_values(known)
        conditional = law.condition(known, values)
        gain = law.gain(wanted, known, conditional)
        places = rank_without(wanted, known)
        offset = conditional.mean()[places] - gain @ values
        return Estimator(gain, offset, (conditional, places), *labels, (one_target, one_given))

    def sample(self, size: Whole | None = None, *, rng: Seed = None) -> Values:
        """Return exact, independent draws.

        Parameters
        ----------
        size : int, optional
            How many. By default one, with no axis for it.
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        numpy.ndarray
            Of shape (size, n), or (n,).

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> sg.Gaussian([1, 2], [[4, 1], [1, 9]]).sample(5, rng=0).shape
        (5, 2)
        """
        draws = self._law.deviations(number_of_draws(size, len(self)), np.random.default_rng(rng))
        if (mean := self._law.mean()).any():
            draws += mean
        return draws[0] if size is None else draws

    @overload
    def logpdf(self, x: Vector) -> float: ...
    @overload
    def logpdf(self, x: Data) -> Values: ...
    def logpdf(self, x: Data) -> float | Values:
        """Return the log density at a point, or at each row of x.

        A distribution that lives on a surface has its density there, and -inf elsewhere. An
        improper one is normalised by its pseudo-determinant.

        Parameters
        ----------
        x : array_like or mapping
            A value for each node, or a row of them for each point.

        Returns
        -------
        float or numpy.ndarray
            A number for one point, or else one for each row. Type checkers take any NumPy array
            for several points.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.Gaussian(0, [[1]]).logpdf([0.0]), 4)
        -0.9189
        """
        points, single = as_points(x, self._nodes, "x")
        return drop_axes(self._law.logpdf(points), single)

    def entropy(self) -> float:
        """Return the differential entropy, on its surface if the distribution lives on one.

        Returns
        -------
        float
            In nats.

        Raises
        ------
        NotPositiveDefiniteError
            If J is indefinite or singular, or a flat direction remains.

        Examples
        --------
        >>> import sparseggm as sg
        >>> round(sg.Gaussian(0, [[1]]).entropy(), 4)  # (1 + log 2π) / 2
        1.4189
        """
        peak = self._law.logpdf(self._law.mean()[None])[0]
        return float(self._law.dimension() / 2 - peak)

    def _means(self, indices: Indices | None) -> Values:
        return self._law.mean().copy() if indices is None else self._law.mean()[indices]

    def _variances(self, indices: Indices | None) -> Values:
        return self._law.variance().copy() if indices is None else self._law.variance_of(indices)

    def _refuse_overlap(self, indices: Indices, known: Indices) -> None:
        is_known = np.zeros(len(self), bool)
        is_known[known] = True
        if len(both := indices[is_known[indices]]):
            raise ValueError(
                f"Node {self._nodes[both[0]]!r} is both asked about and given. "
                "The sets must not overlap."
            )


def number_of_draws(size: Whole | None, n: int) -> int:
    """Check the `size` of a sample of n nodes."""
    if not isinstance(count := 1 if size is None else size, Whole):
        raise TypeError(f"size must be a whole number of draws, not {size!r}.")
    if (count := int(count)) < 0:
        raise ValueError(f"size must not be negative, but is {size}.")
    memory.require(8 * count * n, f"Drawing {count:,} samples", "Draw them in batches.")
    return count


@overload
def wrap(law: InformationLaw) -> GraphicalModel: ...
@overload
def wrap(law: CovarianceLaw) -> Gaussian: ...
@overload
def wrap(law: DirectedLaw) -> GaussianDAG: ...
@overload
def wrap(law: Law) -> Distribution: ...
def wrap(law: Law) -> Distribution:
    """Return the model that holds this law. A caller that expects constraints casts the result."""
    model = object.__new__(_MODELS[law.form])
    model._hold(law)
    return model


def kl_divergence(p: Distribution, q: Distribution) -> float:
    """Return the Kullback-Leibler divergence KL(p ‖ q).

    It needs p's covariances only where q's precision is nonzero, so sparse models stay sparse.

    Parameters
    ----------
    p, q : GraphicalModel, ConstrainedModel, Gaussian or GaussianDAG
        Proper distributions of any forms, on the same nodes in any order.

    Returns
    -------
    float
        In nats. It is infinite unless both live on the same surface.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.kl_divergence(sg.Gaussian([0], [[1]]), sg.Gaussian([2], [[1]]))
    2.0
    """
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError("kl_divergence takes two distributions, such as GraphicalModels.")
    if len(p) != len(q):
        raise ValueError(f"p and q must have the same nodes, but have {len(p)} and {len(q)}.")
    return laws.kl_divergence((p if p.nodes == q.nodes else p.marginal(q.nodes))._law, q._law)

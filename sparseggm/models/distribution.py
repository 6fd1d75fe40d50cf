"""What every distribution can do, written once over a few hooks that take indices."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.models.arrays import Matrix, MatrixLike, as_points, as_rows, complement, drop_axes
from sparseggm.models.estimator import Estimator
from sparseggm.models.labels import Labels, Nodes
from sparseggm.models.values import Data

LOG_2PI = math.log(2 * math.pi)
SMALL = 300  # all the variances of this many nodes cost less than picking out a few


class Distribution(ABC):
    """A Gaussian distribution over labelled nodes, in any form.

    The public methods check their input and turn labels into indices. Each form supplies the
    hooks at the end of the class, which trust their arguments.
    """

    _nodes: Labels

    @property
    def nodes(self) -> Labels:
        """The labels, in the order that results follow."""
        return self._nodes

    def __len__(self) -> int:
        return len(self._nodes)

    def mean(self, nodes: Nodes = None) -> Any:
        """Return the means of `nodes`, or of all nodes.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 1], [1, 9]], nodes=["a", "b"]).mean("b")
        2.0
        """
        if nodes is None:
            return self._mean().copy()
        indices, single = self._nodes.locate(nodes)
        return drop_axes(self._mean()[indices], single)

    def variance(self, nodes: Nodes = None) -> Any:
        """Return the marginal variances of `nodes`, or of all nodes.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 1], [1, 9]]).variance([1, 0])
        array([9., 4.])
        """
        if nodes is None:
            return self._variance().copy()
        indices, single = self._nodes.locate(nodes)
        return drop_axes(self._variance()[indices], single)

    def std(self, nodes: Nodes = None) -> Any:
        """Return the marginal standard deviations of `nodes`, or of all nodes."""
        return self.variance(nodes) ** 0.5

    def covariance(self, nodes: Nodes, others: Nodes = None) -> Any:
        """Return the dense block of covariances between `nodes` and `others`, or among `nodes`.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 1], [1, 9]]).covariance([1, 0])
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
        return drop_axes(self._covariance(rows, columns), one_row, one_column)

    def partial_correlation(self, a: Nodes, b: Nodes, *, given: Nodes = None) -> Any:
        """Return the correlation of a and b once `given` is known. None means all other nodes.

        Several nodes in a or b give an array, with an entry per pair.

        >>> from sparseggm import Gaussian
        >>> chain = Gaussian(0, [[1, 1, 1], [1, 2, 2], [1, 2, 4]])
        >>> round(chain.partial_correlation(0, 2, given=()), 6)
        0.5
        >>> abs(chain.partial_correlation(0, 2)) < 1e-12
        True
        """
        (rows, one_row), (columns, one_column) = self._nodes.locate(a), self._nodes.locate(b)
        memory.require(32 * len(rows) * len(columns), "This block of partial correlations")
        if given is None:
            block = self._correlation_given_rest(rows, columns)
        else:
            known = np.unique(self._nodes.locate(given, ordered=False)[0])
            self._refuse_overlap(np.concatenate([rows, columns]), known)
            model, groups = self._narrowed(rows, columns, known)
            block = model._correlation(*groups)
        return drop_axes(block, one_row, one_column)

    def marginal(self, nodes: Nodes) -> Any:
        """Return the distribution of `nodes`, in that order, with the others integrated out.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 1], [1, 9]]).marginal([1]).variance()
        array([9.])
        """
        indices, _ = self._nodes.locate(nodes)
        self._nodes.refuse_repeats(indices)
        return self._marginal(indices)

    def condition(self, nodes: Nodes | Data = None, values: Data | None = None) -> Any:
        """Return the distribution of the other nodes, given a mapping or `nodes, values`.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 1], [1, 9]]).condition({0: 5.0}).mean()
        array([3.])
        """
        return self._condition(*self._nodes.assignment(nodes, values))

    def predict(self, A: MatrixLike) -> tuple[Any, Any]:
        """Return the mean and the variance of each row of Ax. A is sparse or dense.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 0], [0, 9]]).predict([1, 1])
        (3.0, 13.0)
        """
        rows, single = as_rows(A, self._nodes, "A")
        means, variances = rows @ self._mean(), self._quadratic_forms(rows)
        return drop_axes(means, single), drop_axes(variances, single)

    def estimator(self, targets: Nodes, given: Nodes) -> Estimator:
        """Return the Bayes least-squares estimator of `targets` from `given`.

        >>> from sparseggm import Gaussian
        >>> estimate = Gaussian([1, 2], [[4, 1], [1, 9]]).estimator([1], [0])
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
        model, (wanted, known) = self._narrowed(wanted, known)
        values = model._possible_values(known)
        conditional = model._condition(known, values)
        gain = model._gain(wanted, known, conditional)
        offset = conditional._mean()[rank_without(wanted, known)] - gain @ values
        return Estimator(gain, offset, conditional, *labels, (one_target, one_given))

    def sample(self, size: int | None = None, *, rng: Any = None) -> Values:
        """Return `size` exact draws as rows, or one draw. `rng` is a seed or a Generator.

        >>> from sparseggm import Gaussian
        >>> Gaussian([1, 2], [[4, 1], [1, 9]]).sample(5, rng=0).shape
        (5, 2)
        """
        if not isinstance(count := 1 if size is None else size, int | np.integer):
            raise TypeError(f"size must be a whole number of draws, not {size!r}.")
        if (count := int(count)) < 0:
            raise ValueError(f"size must not be negative, but is {size}.")
        memory.require(8 * count * len(self), f"Drawing {count:,} samples", "Draw them in batches.")
        draws = self._deviations(count, np.random.default_rng(rng))
        if (mean := self._mean()).any():
            draws += mean
        return draws[0] if size is None else draws

    def logpdf(self, x: Data) -> Any:
        """Return the log density at a point, or at each row of x.

        A distribution that lives on a surface has its density there, and -inf elsewhere.

        >>> from sparseggm import Gaussian
        >>> round(Gaussian(0, [[1]]).logpdf([0.0]), 4)
        -0.9189
        """
        points, single = as_points(x, self._nodes, "x")
        return drop_axes(self._logpdf(points), single)

    def entropy(self) -> float:
        """Return the differential entropy, in nats."""
        peak = self._logpdf(self._mean()[None])[0]
        return float(self._dimension() / 2 - peak)

    def _refuse_overlap(self, indices: Indices, known: Indices) -> None:
        is_known = np.zeros(len(self), bool)
        is_known[known] = True
        if len(both := indices[is_known[indices]]):
            raise ValueError(
                f"Node {self._nodes[both[0]]!r} is both asked about and given. "
                "The sets must not overlap."
            )

    def _correlation(self, rows: Indices, columns: Indices, known: Indices) -> Values:
        from sparseggm.linalg.equations.rows import selection

        rest = self._condition(known, self._possible_values(known)) if len(known) else self
        rows, columns = rank_without(rows, known), rank_without(columns, known)
        both = np.concatenate([rows, columns])
        is_small = len(rest) <= SMALL
        spread = np.sqrt(
            rest._variance()[both]
            if is_small
            else rest._quadratic_forms(selection(both, len(rest)))
        )
        if not spread.all():
            raise ValueError(
                f"Node {rest.nodes[both[spread.argmin()]]!r} has no variance left once the given "
                "nodes are known, so it has no correlation."
            )
        block = rest._covariance(rows, columns) / np.outer(*np.split(spread, [len(rows)]))
        return np.where(rows[:, None] == columns, 1.0, block.clip(-1, 1))

    # Hooks with a default that a form may improve on.

    def _narrowed(self, *groups: Indices) -> tuple[Distribution, Sequence[Indices]]:
        """Return the cheapest distribution to condition that has these nodes, and their indices."""
        return self, groups

    def _dimension(self) -> int:
        """Return the dimension of the surface that the distribution lives on."""
        return len(self)

    def _possible_values(self, indices: Indices) -> Values:
        """Return any values that these nodes can take together."""
        return self._mean()[indices]

    def _correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        block = np.empty((len(rows), len(columns)))
        for i, j in np.ndindex(block.shape):
            pair = np.array([rows[i], columns[j]])
            block[i, j] = self._correlation(pair[:1], pair[1:], complement(pair, len(self))).item()
        return block

    def _summed_forms(self, A: Matrix, weights: Values) -> float:
        """Return the trace of Aᵀ diag(weights) AΣ."""
        return float(weights @ self._quadratic_forms(A))

    # Hooks that each form supplies. Callers never write to what `_mean` and `_variance` return.

    @abstractmethod
    def _mean(self) -> Values: ...

    @abstractmethod
    def _variance(self) -> Values: ...

    @abstractmethod
    def _covariance(self, rows: Indices, columns: Indices) -> Values:
        """Return a new array. Indices may repeat."""

    @abstractmethod
    def _quadratic_forms(self, A: Matrix) -> Values:
        """Return the diagonal of AΣAᵀ."""

    @abstractmethod
    def _deviations(self, size: int, rng: np.random.Generator) -> Values:
        """Return a new array of `size` rows, drawn from N(0, Σ)."""

    @abstractmethod
    def _logpdf(self, points: Values) -> Values:
        """Return the log density at each row."""

    @abstractmethod
    def _squares(self) -> tuple[Matrix, Values]:
        """Return A and w such that the precision matrix is Aᵀ diag(w) A."""

    @abstractmethod
    def _gain(self, wanted: Indices, known: Indices, conditional: Any) -> Values:
        """Return Σ_wk Σ_kk⁻¹. `conditional` is this distribution, conditioned on `known`."""

    @abstractmethod
    def _marginal(self, indices: Indices) -> Distribution: ...

    @abstractmethod
    def _condition(self, indices: Indices, values: Values) -> Distribution:
        """Return the distribution of the other nodes, in their present order."""


def rank_without(indices: Indices, removed: Indices) -> Indices:
    """Return where `indices` stand once the nodes `removed` have left."""
    return (indices - np.searchsorted(np.sort(removed), indices)).astype(np.int32)


def kl_divergence(p: Distribution, q: Distribution) -> float:
    """Return KL(p ‖ q) in nats, for distributions of any forms on the same nodes.

    It needs p's covariances only where q's precision is nonzero, so sparse models stay sparse.
    It is infinite unless both live on the same surface.

    >>> from sparseggm import Gaussian
    >>> kl_divergence(Gaussian([0], [[1]]), Gaussian([2], [[1]]))
    2.0
    """
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError("kl_divergence takes two distributions, such as GraphicalModels.")
    if len(p) != len(q):
        raise ValueError(f"p and q must have the same nodes, but have {len(p)} and {len(q)}.")
    if p.nodes != q.nodes:
        p = p.marginal(q.nodes)
    q._mean()  # an improper q has no divergence: let it say so
    if (dimension := p._dimension()) != q._dimension():
        return math.inf
    # Flat surfaces of one dimension are the same if a random point of one lies on the other.
    if dimension < len(p) and q._logpdf(p.sample(1, rng=0))[0] == -math.inf:
        return math.inf
    trace, mean = p._summed_forms(*q._squares()), p._mean()[None]
    return max(float(p._logpdf(mean)[0] - q._logpdf(mean)[0] + (trace - dimension) / 2), 0.0)

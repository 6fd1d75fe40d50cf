"""What every form can do, by index."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sparseggm.errors import NoFactorError
from sparseggm.labels import Labels
from sparseggm.labels.arrays import complement
from sparseggm.lazy import Lazy
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, pair_sums, selection

LOG_2PI = math.log(2 * math.pi)
SMALL = 300  # all the variances of this many nodes cost less than picking out a few


class Law(Lazy, ABC):
    """A Gaussian distribution. Its methods trust their arguments. `nodes` name them in errors."""

    nodes: Labels
    form: str
    """Which kind of model holds it."""

    def __len__(self) -> int:
        return len(self.nodes)

    def variance_of(self, indices: Indices) -> Values:
        """Return some variances. All are found and kept, unless only solves are possible."""
        with suppress(MemoryError, NoFactorError):
            return self.variance()[indices]
        return self.quadratic_forms(selection(indices, len(self)))

    def correlation(self, rows: Indices, columns: Indices, known: Indices) -> Values:
        """Return the correlations of rows with columns, given the known nodes."""
        rest = self.condition(known, self.possible_values(known)) if len(known) else self
        rows, columns = rank_without(rows, known), rank_without(columns, known)
        both = np.concatenate([rows, columns])
        is_small = len(rest) <= SMALL
        std = np.sqrt(
            rest.variance_of(both) if is_small else rest.quadratic_forms(selection(both, len(rest)))
        )
        if not std.all():
            raise ValueError(
                f"Node {rest.nodes[both[std.argmin()]]!r} has no variance left once the given "
                "nodes are known, so it has no correlation."
            )
        block = rest.covariance(rows, columns) / (std[: len(rows), None] * std[len(rows) :])
        return np.where(rows[:, None] == columns, 1.0, block.clip(-1, 1))

    # Defaults that a form may improve on.

    def narrowed(self, *groups: Indices) -> tuple[Law, Sequence[Indices]]:
        """Return the cheapest distribution to condition that has these nodes, and their indices."""
        return self, groups

    def dimension(self) -> int:
        """Return the dimension of the surface that the distribution lives on."""
        return len(self)

    def possible_values(self, indices: Indices) -> Values:
        """Return any values that these nodes can take together."""
        return self.mean()[indices]

    def correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        block = np.empty((len(rows), len(columns)))
        for i, j in np.ndindex(block.shape):
            pair = np.array([rows[i], columns[j]])
            block[i, j] = self.correlation(pair[:1], pair[1:], complement(pair, len(self))).item()
        return block

    def covariance_of_pairs(self, i: Indices, j: Indices) -> Values:
        """Return Σᵢⱼ for each pair, with i ≤ j.

        By polarisation: the sum of two standardised nodes has the variance 2 + 2ρ.
        """
        nodes, (first, second) = union_of([i, j])
        variance, differ = self.variance_of(nodes), i != j
        std, scale = np.sqrt(variance), np.zeros(len(self))
        scale[nodes] = 1 / np.where(std > 0, std, np.inf)
        correlation = self.quadratic_forms(pair_sums(i[differ], j[differ], scale)) / 2 - 1
        values = variance[first]
        values[differ] = correlation * std[first[differ]] * std[second[differ]] + 0.0
        return values

    def summed_forms(self, A: Rows, weights: Values) -> float:
        """Return the trace of Aᵀ diag(weights) AΣ."""
        return float(weights @ self.quadratic_forms(A))

    # What each form supplies. Callers never write to what `mean` and `variance` return.

    @abstractmethod
    def mean(self) -> Values: ...

    @abstractmethod
    def variance(self) -> Values: ...

    @abstractmethod
    def covariance(self, rows: Indices, columns: Indices) -> Values:
        """Return a new array. Indices may repeat."""

    @abstractmethod
    def quadratic_forms(self, A: Rows) -> Values:
        """Return the diagonal of AΣAᵀ."""

    @abstractmethod
    def deviations(self, size: int, rng: np.random.Generator) -> Values:
        """Return a new array of `size` rows, drawn from N(0, Σ)."""

    @abstractmethod
    def logpdf(self, points: Values) -> Values:
        """Return the log density at each row."""

    @abstractmethod
    def squares(self) -> tuple[Rows, Values]:
        """Return A and w such that the precision matrix is Aᵀ diag(w) A."""

    @abstractmethod
    def gain(self, wanted: Indices, known: Indices, conditional: Law) -> Values:
        """Return Σ_wk Σ_kk⁻¹. `conditional` is this distribution, conditioned on `known`."""

    @abstractmethod
    def marginal(self, indices: Indices) -> Law: ...

    @abstractmethod
    def condition(self, indices: Indices, values: Values) -> Law:
        """Return the distribution of the other nodes, in their present order."""


def union_of(groups: Sequence[Indices]) -> tuple[Indices, list[Indices]]:
    """Return the nodes of all the groups, ascending, and where each group stands among them."""
    nodes = np.unique(np.concatenate(groups))
    return nodes, [nodes.searchsorted(group).astype(np.int32) for group in groups]


def rank_without(indices: Indices, removed: Indices) -> Indices:
    """Return where `indices` stand once the nodes `removed` have left."""
    return (indices - np.sort(removed).searchsorted(indices)).astype(np.int32)


def kl_divergence(p: Law, q: Law) -> float:
    """Return KL(p ‖ q), for laws on the same nodes in the same order."""
    q.mean()  # an improper q has no divergence: let it say so
    if (dimension := p.dimension()) != q.dimension():
        return math.inf
    mean = p.mean()[None]
    # Flat surfaces of one dimension are the same if a random point of one lies on the other.
    if dimension < len(p):
        point = mean + p.deviations(1, np.random.default_rng(0))
        if q.logpdf(point)[0] == -math.inf:
            return math.inf
    log_ratio, trace = p.logpdf(mean)[0] - q.logpdf(mean)[0], p.summed_forms(*q.squares())
    return max(float(log_ratio + (trace - dimension) / 2), 0.0)

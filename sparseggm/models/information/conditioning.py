"""Conditioning an information form on some of its nodes, for any values that they may take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparseggm import memory
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.system import vagueness
from sparseggm.linalg.equations.echelon import find_dependent, reduce_sparingly
from sparseggm.linalg.equations.rows import Rows, largest, stacked, taken
from sparseggm.linalg.equations.volume import log_volume
from sparseggm.models.arrays import complement
from sparseggm.models.information.potential import TOLERANCE, Potential
from sparseggm.models.information.precision import Precision


class Demands(NamedTuple):
    """The combinations of constraints that leave out every free node: A·known = b."""

    A: Rows
    b: Values
    sizes: Values  # of the terms that made b


class Conditioning(Lazy):
    """With F free and K known: J' = J_FF and h' = h_F − J_FK x_K, and likewise for G and A.

    The free nodes keep as many constraints as are independent on them. The rest become `demands`,
    which is None if there are none.
    """

    def __init__(
        self, potential: Potential, known: Indices, precision: Precision | None = None
    ) -> None:
        if precision is not None:  # from an earlier conditioning on the same nodes
            vars(Conditioning)["precision"].preset(self, precision)
        self.potential, self.known = potential, known
        whole = potential.precision
        self.free = complement(known, whole.J.n)
        self.demands, self._kept = None, np.empty(0, bool)
        if whole.constraints is not None:
            weights = vagueness(whole.J.diagonal())
            weights[known] = 0
            echelon = find_dependent(whole.constraints, weights)
            self._kept = echelon.pivots >= 0
            if (rows := taken(echelon.rows, ~self._kept)) is not None:
                b, sizes = echelon.replayed(potential.b[:, None])
                self.demands = Demands(rows[:, known], b[~self._kept, 0], sizes[~self._kept, 0])

    @once
    def precision(self) -> Precision:
        """The free nodes' precision."""
        whole, free = self.potential.precision, self.free
        flat = whole.flat and whole.flat.vanishing_at(self.known)
        A = taken(whole.constraints, self._kept)
        return Precision(
            whole.J.submatrix(free),
            whole.nodes.take(free),
            whole.options.for_new_pattern(),
            flat and flat.within(free),
            None if whole.G is None or not len(free) else whole.G[:, free],
            None if A is None else A[:, free],
        )

    def at(self, values: Values) -> Potential:
        """Return the potential of the free nodes, given the known nodes' values."""
        if self.demands is not None:
            self._refuse_impossible(self.demands, values)
        h, y, b = self._terms(self._embedded(values[:, None]), offset=True)
        return Potential(self.precision, h[:, 0], y[:, 0], b[:, 0])

    def completed(self, values: Values, offset: bool = True) -> Values:
        """Return the most likely whole x for each column of known values.

        That is an affine map of the values. Without its `offset` it is linear.
        """
        self.precision.proper_factor()
        X = self._embedded(values)
        X[self.free] = self.precision.mode(*self._terms(X, offset))
        return X

    def gain(self, wanted: Indices) -> Values:
        """Return how the means of the `wanted` free nodes move with each known node.

        That takes a solve per known node, or one per wanted node and per row of A and G.
        """
        whole, given = self.potential.precision, self.precision
        parts = taken(whole.constraints, self._kept), None if given.G is None else whole.G
        rows = [M for M in parts if M is not None]
        count = sum(M.shape[0] for M in rows)
        solves = min(len(self.known), len(wanted) + count)
        memory.require(48 * whole.J.n * solves, f"Solving for {solves:,} columns of the gain")
        if solves == len(self.known):
            return self.completed(np.eye(solves), offset=False)[wanted]
        places = self.free.searchsorted(wanted)
        X = np.zeros((whole.J.n, len(wanted)))
        X[wanted, np.arange(len(wanted))] = 1
        X[self.free] = given.proper_factor().solve(X[self.free])
        gain = -(whole.rows @ X)[self.known].T
        if rows:  # as targets of the mode, since precise rows would cancel in h
            b, y = np.split(np.eye(count), [np.count_nonzero(self._kept)])
            pull = given.mode(np.zeros((len(self.free), count)), y, b)
            gain -= pull[places] @ stacked(rows)[:, self.known]
        return gain

    def possible_values(self) -> Values:
        """Return any values that the known nodes can take together."""
        values = np.zeros(len(self.known))
        if self.demands is not None and self.demands.b.any():
            weights = vagueness(self.potential.precision.J.diagonal()[self.known])
            echelon = reduce_sparingly(self.demands.A, weights)
            values[echelon.pivots] = echelon.replayed(self.demands.b[:, None])[0][:, 0]
        return values

    def log_stretch(self) -> float:
        """Return what p(x) / p(x_F | x_K) lacks of log p(x_K), where densities are on surfaces."""
        whole = self.potential.precision
        parts = log_volume(self.precision.constraints) + log_volume(self.demands and self.demands.A)
        return (whole.log_volume - parts) / 2 + flat_stretch(whole, self.known)

    def _embedded(self, values: Values) -> Values:
        """Return whole columns with these known values, and zero at the free nodes."""
        X = np.zeros((self.potential.precision.J.n, values.shape[1]))
        X[self.known] = values
        return X

    def _terms(self, X: Values, offset: bool) -> tuple[Values, Values, Values]:
        """Return the free nodes' h, y and b for each column of X."""
        potential, whole = self.potential, self.potential.precision

        def less(term: Values, matrix: Rows) -> Values:
            return (term[:, None] if offset else 0) - matrix @ X

        y = b = np.empty((0, X.shape[1]))
        if self.precision.G is not None:
            y = less(potential.y, whole.G)
        if self.precision.constraints is not None:
            b = less(potential.b, whole.constraints)[self._kept]
        return less(potential.sparse_h, whole.rows)[self.free], y, b

    def _refuse_impossible(self, demands: Demands, values: Values) -> None:
        A, b, sizes = demands
        miss = np.abs(A @ values - b)
        if (broken := miss > TOLERANCE * (abs(A) @ np.abs(values) + sizes)).any():
            row = broken.argmax()
            node = self.potential.precision.nodes[self.known[largest(A)[0][row]]]
            raise ValueError(
                f"These values are impossible: they miss a constraint on node {node!r} by "
                f"{miss[row]:.3g}."
            )


def flat_stretch(precision: Precision, keep: Indices) -> float:
    """Return the log of the factor by which volumes of the flat directions shrink on `keep`."""
    if precision.improper is None:
        return 0.0
    return (log_volume(precision.improper.rows[:, keep]) - precision.improper.log_volume()) / 2

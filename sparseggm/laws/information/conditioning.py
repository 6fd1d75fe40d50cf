"""Conditioning an information form on some of its nodes, for any values that they may take."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparseggm.labels import Labels
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.constraints import allowed_miss, finite_std
from sparseggm.lazy import Lazy, once, preset
from sparseggm.linalg.arrays import NO_VALUES, Indices, Values
from sparseggm.linalg.equations.echelon import find_dependent, reduce_sparingly
from sparseggm.linalg.equations.gram_determinant import log_gram_determinant
from sparseggm.linalg.equations.rows import (
    Rows,
    column_batches,
    largest,
    no_rows,
    select_rows,
    stacked,
)
from sparseggm.linalg.precision import Precision, assembled_terms
from sparseggm.linalg.solvers.system import conditional_std
from sparseggm.linalg.structure import Structure


class Demands(NamedTuple):
    """The combinations of constraints that leave out every free node: A·known = b."""

    A: Rows
    b: Values = NO_VALUES
    sizes: Values = NO_VALUES  # of the terms that made b


class Conditioning(Lazy):
    """With F free and K known: J' = J_FF and h' = h_F − J_FK x_K, and likewise for G and A.

    The free nodes keep as many constraints as are independent on them. The rest become `demands`.
    """

    def __init__(
        self, whole: CanonicalForm, known: Indices, precision: Precision | None = None
    ) -> None:
        if precision is not None:  # from an earlier conditioning on the same nodes
            preset(self, "precision", precision)
        self.whole, self.known, self._is_free = whole, known, np.ones(len(whole.nodes), bool)
        self._is_free[known] = False
        self.free = self._is_free.nonzero()[0].astype(np.int32)
        self.demands, self._kept = Demands(no_rows(len(known))), np.empty(0, bool)
        if len(whole.b):
            weights = conditional_std(whole.precision.J.diagonal()) * self._is_free
            echelon = find_dependent(whole.structure.A, weights)
            self._kept = echelon.pivots >= 0
            if (lost := ~self._kept).any():
                b, sizes = echelon.replayed(whole.b[:, None])
                self.demands = Demands(echelon.rows[lost][:, known], b[lost, 0], sizes[lost, 0])
        self._A = select_rows(whole.structure.A, self._kept)

    @once
    def nodes(self) -> Labels:
        return self.whole.nodes.take(self.free)

    @once
    def precision(self) -> Precision:
        """The free nodes' precision."""
        p, J = self.whole.precision, self.whole.precision.J.submatrix(self.free)
        structure = p.structure.given(J.pattern, self.known, self.free, self._A[:, self.free])
        terms = assembled_terms(J, structure) if p.terms.assembled else p.terms.given(self._is_free)
        noise = p.noise[: structure.G.shape[0]]
        return Precision(J, structure, terms, self.nodes.label, p.backend, noise)

    def at(self, values: Values) -> CanonicalForm:
        """Return the form of the free nodes, given the known nodes' values."""
        if len(self.demands.b):
            self._refuse_impossible(values)
        X, terms = self._embedded(values[:, None]), self.whole.terms
        h, targets = self._right_hand_sides(X, offset=True)
        if terms.assembled:
            terms = self.precision.terms.with_linear_term(h[:, 0])
        else:
            terms = terms.given(self._is_free, X[:, 0])
        b, y = targets[: self._A.shape[0], 0], targets[self._A.shape[0] :, 0]
        return CanonicalForm(self.precision, self.nodes, terms, h[:, 0], y, b)

    def completed(self, values: Values, offset: bool = True) -> Values:
        """Return the most likely whole x for each column of known values.

        That is an affine map of the values. Without its `offset` it is linear.
        """
        self.precision.solver.require_proper()
        X = self._embedded(values)
        X[self.free] = self.precision.solver.mode(*self._right_hand_sides(X, offset))
        return X

    def gain(self, wanted: Indices) -> Values:
        """Return how the means of the `wanted` free nodes move with each known node.

        That takes a solve per known node, or one per wanted node and per row of A and G.
        """
        whole, solver, rows = self.whole.precision, self.precision.solver, self._rows()
        n, count, known = whole.J.n, rows.shape[0], len(self.known)
        solver.require_proper()
        gain = np.empty((len(wanted), known))
        if known <= len(wanted) + count:
            for batch, units in _unit_columns(known, n):
                gain[:, batch] = self.completed(units, offset=False)[wanted]
            return gain
        for batch, units in _unit_columns(len(wanted), n):
            X = np.zeros((n, units.shape[1]))
            X[wanted] = units
            X[self.free] = solver.solve(X[self.free])
            gain[batch] = -(whole.rows @ X)[self.known].T
        # As targets of the mode, since precise rows would cancel in h.
        for batch, units in _unit_columns(count, n):
            pull = solver.mode(np.zeros((len(self.free), units.shape[1])), units)
            gain -= pull[self.free.searchsorted(wanted)] @ rows[batch][:, self.known]
        return gain

    def possible_values(self) -> Values:
        """Return any values that the known nodes can take together."""
        values = np.zeros(len(self.known))
        if self.demands.b.any():
            weights = conditional_std(self.whole.precision.J.diagonal()[self.known])
            echelon = reduce_sparingly(self.demands.A, weights)
            values[echelon.pivots] = echelon.replayed(self.demands.b[:, None])[0][:, 0]
        return values

    @once
    def log_stretch(self) -> float:
        """What p(x) / p(x_F | x_K) lacks of log p(x_K), where densities are on surfaces."""
        whole = self.whole.structure
        parts = self.precision.structure.log_gram_determinant + log_gram_determinant(self.demands.A)
        return (whole.log_gram_determinant - parts) / 2 + null_stretch(whole, self.known)

    def _rows(self) -> Rows:
        """Return the free nodes' constraints and dense rows, over all the nodes."""
        return stacked([self._A, self.whole.structure.G]) if len(self.precision.noise) else self._A

    def _embedded(self, values: Values) -> Values:
        """Return whole columns with these known values, and zero at the free nodes."""
        X = np.zeros((len(self._is_free), values.shape[1]))
        X[self.known] = values
        return X

    def _right_hand_sides(self, X: Values, offset: bool) -> tuple[Values, Values]:
        """Return the free nodes' h, and their b and y, for each column of X."""
        whole = self.whole
        h, targets = -(whole.precision.rows @ X), -(self._rows() @ X)
        if offset and whole.h is not None:
            h += whole.h[:, None]
        if offset and len(targets):
            targets += np.concatenate([whole.b[self._kept], whole.y])[:, None]
        return h[self.free], targets

    def _refuse_impossible(self, values: Values) -> None:
        A, b, sizes = self.demands
        miss = np.abs(A @ values - b)
        spread = abs(A) @ finite_std(self.whole.precision.J.diagonal()[self.known])
        if (broken := miss > allowed_miss(abs(A) @ np.abs(values) + sizes, spread)).any():
            row = broken.argmax()
            node = self.whole.nodes[self.known[largest(A)[0][row]]]
            raise ValueError(
                f"These values are impossible: they miss a constraint on node {node!r} by "
                f"{miss[row]:.3g}."
            )


def _unit_columns(count: int, n: int) -> Iterator[tuple[slice, Values]]:
    """Yield the columns of the identity, in batches that suit solves of length n."""
    for batch in column_batches(count, n):
        yield batch, np.eye(count, min(batch.stop, count) - batch.start, -batch.start)


def null_stretch(structure: Structure, keep: Indices) -> float:
    """Return the log of the factor by which volumes of the null space shrink on `keep`."""
    if not (improper := structure.improper):
        return 0.0
    return (log_gram_determinant(improper.rows[:, keep]) - improper.log_gram_determinant()) / 2

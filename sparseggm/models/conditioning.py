"""Conditioning an information form on some of its nodes, for any values that they may take."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.echelon import Basis, log_volume, reduce_rows
from sparseggm.models.arrays import complement
from sparseggm.models.potential import TOLERANCE, Potential
from sparseggm.models.precision import Precision


class Conditioning:
    """With F free and K known: J' = J_FF and h' = h_F − J_FK x_K, and likewise for G and A.

    Some combinations of the constraints may leave out every free node. These `demands` are what
    the known values must satisfy.
    """

    def __init__(self, potential: Potential, known: Indices) -> None:
        p = potential.precision
        self.potential, self.known = potential, known
        self.free = free = complement(known, p.J.n)
        flat = p.flat and p.flat.vanishing_at(known)
        if flat is not None:
            flat = Basis(flat.rows[:, free], free.searchsorted(flat.pivots).astype(np.int32))

        constraints = None
        if p.constraints is not None:
            A, b = p.constraints.rows, sp.csr_array(potential.b[:, None])
            reduced, pivots = reduce_rows(sp.hstack([A[:, free], A[:, known], b], "csr"), len(free))
            self._rows, self._b = reduced[:, :-1], reduced[:, [-1]].toarray()[:, 0]
            self._live = pivots >= 0
            constraints = Basis(self._rows[:, : len(free)], pivots).take(self._live)
        G = None if p.G is None or not len(free) else p.G[:, free]
        J, nodes, options = p.J.submatrix(free), p.nodes.take(free), p.options.for_new_pattern()
        self.precision = Precision(J, nodes, options, flat, G, constraints)

    def demands(self) -> tuple[sp.csr_array, Values]:
        """Return the independent constraints on the known nodes alone."""
        if self.potential.precision.constraints is None:
            return sp.csr_array((0, len(self.known))), np.empty(0)
        return self._rows[~self._live][:, len(self.free) :], self._b[~self._live]

    def at(self, values: Values) -> Potential:
        """Return the potential of the free nodes, given the known nodes' values."""
        if self.potential.precision.constraints is not None:
            self._refuse_impossible(values)
        h, y, b = self._linear_terms(self._embedded(values[:, None]), 1.0)
        return Potential(self.precision, h[:, 0], y[:, 0], b[:, 0])

    def completed(self, values: Values, constant: float = 1.0) -> Values:
        """Return the most likely whole x for each column of known values.

        That is an affine map. A `constant` of 0 leaves its linear part.
        """
        self.precision.proper_factor()
        X = self._embedded(values)
        X[self.free] = self.precision.mode(*self._linear_terms(X, constant))
        return X

    def log_stretch(self) -> float:
        """Return what p(x) / p(x_F | x_K) lacks of log p(x_K), where densities are on surfaces."""
        p, stretch = self.potential.precision, 0.0
        if p.constraints is not None:
            stretch += log_volume(self._rows) - log_volume(self.demands()[0])
        if self.precision.constraints is not None:
            stretch -= self.precision.constraints.log_volume()
        return stretch / 2 + flat_stretch(p, self.known)

    def _embedded(self, values: Values) -> Values:
        X = np.zeros((self.potential.precision.J.n, values.shape[1]))
        X[self.known] = values
        return X

    def _linear_terms(self, X: Values, constant: float) -> tuple[Values, Values, Values]:
        potential, p = self.potential, self.potential.precision
        h = (constant * potential.sparse_h[:, None] - p.rows @ X)[self.free]
        y = b = np.empty((0, X.shape[1]))
        if p.G is not None and self.precision.G is not None:
            y = constant * potential.y[:, None] - p.G @ X
        if self.precision.constraints is not None:
            moved = self._rows[:, len(self.free) :] @ X[self.known]
            b = (constant * self._b[:, None] - moved)[self._live]
        return h, y, b

    def _refuse_impossible(self, values: Values) -> None:
        A, b = self.demands()
        miss = A @ values - b
        if (broken := np.abs(miss) > TOLERANCE * (abs(A) @ np.abs(values) + np.abs(b))).any():
            row = broken.argmax()
            node = self.potential.precision.nodes[self.known[A.indices[A.indptr[row]]]]
            raise ValueError(
                f"These values are impossible: they miss a constraint on node {node!r} by "
                f"{abs(miss[row]):.3g}."
            )


def flat_stretch(precision: Precision, keep: Indices) -> float:
    """Return the log of the factor by which volumes of the flat directions shrink on `keep`."""
    if precision.improper is None:
        return 0.0
    return (log_volume(precision.improper.rows[:, keep]) - precision.improper.log_volume()) / 2

"""Constraints that are met by solving each for one node, and substituting that into J."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.system import System, vagueness
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.echelon import reduce_sparingly
from sparseggm.linalg.equations.rows import (
    Rows,
    cleaned,
    column_counts,
    dense,
    in_form_of,
    lengths,
    product,
    rows_of,
    sparse,
    taken,
    transposed,
    unit_rows,
)
from sparseggm.linalg.matrix import Symmetric


class SubstitutedFactor:
    """Solves the `chosen` constraints, x = x₀ + Zu, and hands the system for u to `factorise`."""

    def __init__(self, system: System, chosen: Any, factorise: Callable[[System], Any]) -> None:
        J, flat, A, G, _, label = self._system = system
        self._chosen, rows = np.flatnonzero(chosen), taken(A, chosen)
        self._echelon = echelon = reduce_sparingly(rows, vagueness(J.diagonal()))
        system.refuse_repeats(rows, echelon.pivots)
        self._free = free = np.delete(np.arange(J.n, dtype=np.int32), echelon.pivots)
        self._Z = Z = _solutions(echelon.rows, echelon.pivots, free)

        flat = flat and flat.orthogonal_to(rows)
        A, G = (None if M is None else product(M, Z)[0] for M in (taken(A, ~chosen), G))
        reduced = system._replace(
            J=_congruent(J, Z, free),
            flat=flat and Basis.spanning(flat.rows[:, free]),
            A=A,
            G=G,
            label=lambda index: label(int(free[index])),
        )
        self._inner = factorise(reduced)

    def logdet(self) -> float:
        return self._inner.logdet() + 2 * self._echelon.log_scale

    def mode(self, h: Values, targets: Values) -> Values:
        """As `CorrectedFactor.mode`."""
        start = np.zeros(h.shape)
        start[self._echelon.pivots] = self._echelon.replayed(targets[self._chosen])[0]
        pull = self._Z.T @ (h - rows_of(self._system.J) @ start)
        if len(targets) == len(self._chosen):
            return start + self._Z @ self._inner.solve(pull)
        left = np.delete(targets - self._system.rows() @ start, self._chosen, axis=0)
        return start + self._Z @ self._inner.mode(pull, left)

    def solve(self, b: Values) -> Values:
        return self._Z @ self._inner.solve(self._Z.T @ b)

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        return (self._Z @ self._inner.sample(size, rng).T).T

    def inverse_diagonal(self) -> Values:
        variance = np.zeros(self._Z.shape[0])
        variance[self._free] = self._inner.inverse_diagonal()
        pivots = self._echelon.pivots
        if len(moving := pivots[lengths(self._Z)[pivots] > 0]):
            variance[moving] = self._inner.quadratic_forms(self._Z[moving])
        return variance

    def quadratic_forms(self, A: Rows) -> Values:
        return self._inner.quadratic_forms(product(A, self._Z)[0])

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        left, right = self._Z[rows], self._Z[columns]
        i, j = (np.flatnonzero(column_counts(side)).astype(np.int32) for side in (left, right))
        return dense(left[:, i] @ self._inner.inverse_block(i, j) @ right[:, j].T)


def _solutions(rows: Rows, pivots: Indices, free: Indices) -> Rows:
    """Return the Z whose columns solve rows in echelon form. It is the identity at `free`."""
    identity = transposed(unit_rows(free, rows.shape[1]))
    if lengths(rows).sum() == len(pivots):
        return identity
    placed = transposed(unit_rows(pivots, rows.shape[1], like=identity))
    return identity - placed @ in_form_of(identity, rows[:, free])


def _congruent(J: Symmetric, Z: Rows, free: Indices) -> Symmetric:
    """Return ZᵀJZ."""
    length = lengths(Z).astype(float)
    if length.sum() == len(free):
        return J.submatrix(free)
    fill = (length[J.entry_rows()] * length[J.indices]).sum()
    memory.require(64 * fill, f"Substituting {J.n - len(free):,} constraints")
    rows, Zt = in_form_of(Z, rows_of(J)), transposed(Z)
    # What cancels must vanish, or rounding would make a flat direction look merely vague.
    K, _ = cleaned(Zt @ (rows @ Z), abs(Zt) @ (abs(rows) @ abs(Z)))
    return Symmetric.trusted(sparse((K + K.T) / 2))

"""The null-space method: solve each constraint for one node, and substitute that into J.

Benzi, Golub and Liesen, "Numerical solution of saddle point problems" (2005), section 6.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from sparseggm.linalg.arrays import Indices, Mask, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.echelon import Echelon, reduce_sparingly
from sparseggm.linalg.equations.rows import (
    Rows,
    column_counts,
    dense,
    drop_small,
    in_form_of,
    lengths,
    no_rows,
    product,
    rows_of,
    select_rows,
    sparse,
    transposed,
    unit_rows,
)
from sparseggm.linalg.fill import require_product
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.recent import recall_pivoted
from sparseggm.linalg.solvers.protocol import Solver
from sparseggm.linalg.solvers.system import System, conditional_std
from sparseggm.linalg.structure import Structure

BYTES_PER_ENTRY = 64  # of ZᵀJZ, with the sizes of its terms


class Substitution(NamedTuple):
    """x = x₀ + Zu meets the `chosen` constraints, for any u on the `free` nodes.

    The other rows, and the null space, are given in terms of u.
    """

    chosen: Mask
    echelon: Echelon
    free: Indices
    Z: Rows
    A: Rows
    G: Rows
    null_space: Basis


def substitute(system: System, chosen: Mask) -> tuple[Substitution, System]:
    """Return the substitution of some constraints, and the system that it leaves for u."""
    J, structure, label = system.J, system.structure, system.label
    key = "substitution", structure.A, structure.G, system.null_space, chosen
    std = conditional_std(J.diagonal())
    found = recall_pivoted(key, std, partial(_solve_for_pivots, system, chosen, std))
    free = found.free
    if lengths(found.Z).sum() == len(free):  # the constraints only fix nodes
        is_free = np.bincount(free, minlength=J.n) > 0
        K, terms = J.submatrix(free), system.terms and system.terms.given(is_free)
    else:
        K, terms = _congruent(J, found.Z), system.terms and system.terms.substituted(found.Z)
    reduced = Structure(K.pattern, structure.ordering_method, found.null_space, found.A, found.G)
    return found, system._replace(
        J=K,
        structure=reduced,
        null_space=found.null_space,
        terms=terms,
        label=lambda index: label(int(free[index])),
    )


class Substituted(Solver):
    """Σ = ZΣᵤZᵀ, where `base` gives Σᵤ for the `reduced` structure."""

    def __init__(
        self, system: System, substitution: Substitution, reduced: Structure, base: Solver
    ) -> None:
        self._system, self._substitution = system, substitution
        self._reduced, self._base, self._Z = reduced, base, substitution.Z

    @property
    def condition(self) -> float:
        return self._base.condition

    def logdet(self) -> float:
        """The determinant on a surface, times det AAᵀ, is that of the saddle-point matrix."""
        stretch = self._reduced.log_gram_determinant - self._system.structure.log_gram_determinant
        return self._base.logdet() + 2 * self._substitution.echelon.log_scale + stretch

    def mode(self, h: Values, targets: Values) -> Values:
        chosen, echelon = np.flatnonzero(self._substitution.chosen), self._substitution.echelon
        start = np.zeros(h.shape)
        start[echelon.pivots] = echelon.replayed(targets[chosen])[0]
        pull, left = self._Z.T @ (h - rows_of(self._system.J) @ start), targets[:0]
        if len(chosen) < len(targets):
            left = np.delete(targets - self._system.rows() @ start, chosen, axis=0)
        return start + self._Z @ self._base.mode(pull, left)

    def solve(self, b: Values) -> Values:
        return self._Z @ self._base.solve(self._Z.T @ b)

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        return (self._Z @ self._base.sample(size, rng).T).T

    def inverse_diagonal(self) -> Values:
        variance, pivots = np.zeros(self._Z.shape[0]), self._substitution.echelon.pivots
        variance[self._substitution.free] = self._base.inverse_diagonal()
        if len(moving := pivots[lengths(self._Z)[pivots] > 0]):
            variance[moving] = self._base.quadratic_forms(self._Z[moving])
        return variance

    def quadratic_forms(self, A: Rows) -> Values:
        return self._base.quadratic_forms(product(A, self._Z)[0])

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        left, right = self._Z[rows], self._Z[columns]
        i, j = (np.flatnonzero(column_counts(side)).astype(np.int32) for side in (left, right))
        return dense(left[:, i] @ self._base.inverse_block(i, j) @ right[:, j].T)


def _solve_for_pivots(system: System, chosen: Mask, std: Values) -> Substitution:
    rows = select_rows(system.structure.A, chosen)
    echelon = reduce_sparingly(rows, std)
    system.refuse_repeats(rows, echelon.pivots)
    free = np.delete(np.arange(system.J.n, dtype=np.int32), echelon.pivots)
    Z = transposed(unit_rows(free, system.J.n))
    if lengths(echelon.rows).sum() > len(echelon.pivots):
        placed = transposed(unit_rows(echelon.pivots, system.J.n, like=Z))
        Z = Z - placed @ in_form_of(Z, echelon.rows[:, free])
    others = select_rows(system.structure.A, ~chosen), system.structure.G
    A, G = (product(M, Z)[0] if M.shape[0] else no_rows(len(free)) for M in others)
    null_space = Basis.spanning(system.null_space.orthogonal_to(rows).rows[:, free])
    return Substitution(chosen, echelon, free, Z, A, G, null_space)


def _congruent(J: Symmetric, Z: Rows) -> Symmetric:
    """Return ZᵀJZ."""
    rows, Zt = in_form_of(Z, rows_of(J)), transposed(Z)
    what = f"Substituting {J.n - Z.shape[1]:,} constraints"
    require_product(sparse(rows), sparse(Z), BYTES_PER_ENTRY, what)
    require_product(sparse(Zt), sparse(sizes := abs(rows) @ abs(Z)), BYTES_PER_ENTRY, what)
    # What cancels must vanish, or rounding would make a null vector look merely vague.
    K, _ = drop_small(Zt @ (rows @ Z), abs(Zt) @ sizes)
    return Symmetric.trusted(sparse((K + K.T) / 2))

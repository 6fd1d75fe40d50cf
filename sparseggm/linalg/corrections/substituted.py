"""Constraints that are met by substitution, and the choice between that and the inversion lemma."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparseggm import memory
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.corrected import CorrectedFactor, System
from sparseggm.linalg.corrections.mapped import MappedFactor
from sparseggm.linalg.corrections.pooling import find_groups
from sparseggm.linalg.echelon import Basis, cleaned, product
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Label, Symmetric

# Substituting a row of r entries fills in about r², and imposing it takes dense columns of length
# n. Substitution is worth its fill once more than this many rows could not share their solves.
MOST_SOLVES = 64


def factorise_system(system: System, factorise: Callable[..., Factor], label: Label) -> Any:
    """Return a factor for J + GᵀG on the constraints' surface. `factorise(K, label)` is sparse."""
    J, _, G, constraints = system
    if constraints is None and G is None:
        return factorise(J, label)
    lengths = np.diff(constraints.rows.indptr).astype(float) if constraints else np.empty(0)
    if (lengths == 1).any():
        return SubstitutedFactor(system, lengths == 1, factorise, label)
    R = system.rows()
    groups = find_groups(J, R)
    short = 4 * lengths**2 <= J.n
    if min(short.sum(), groups.solves if groups else R.shape[0]) > MOST_SOLVES:
        return SubstitutedFactor(system, short, factorise, label)
    return CorrectedFactor(system, groups, factorise, label)


class SubstitutedFactor(MappedFactor):
    """Solves the `chosen` constraints for their pivots, x = x₀ + Zu, and factorises ZᵀJZ."""

    def __init__(
        self, system: System, chosen: Any, factorise: Callable[..., Factor], label: Label
    ) -> None:
        J, flat, G, constraints = self._system = system
        assert constraints is not None
        A, self._pivots = constraints.rows[chosen], constraints.pivots[chosen]
        self._chosen = np.flatnonzero(chosen)
        free = np.delete(np.arange(J.n, dtype=np.int32), self._pivots)
        identity = sp.eye_array(J.n, format="csr")
        Z = (identity - identity[self._pivots].T @ A)[:, free].tocsr()

        rest = constraints.take(~chosen)  # which are zero at our pivots, so Z leaves them alone
        rest = rest and Basis(rest.rows[:, free], free.searchsorted(rest.pivots).astype(np.int32))
        flat = flat and flat.orthogonal_to(A)
        flat = flat and Basis.spanning(flat.rows[:, free])
        reduced = System(_congruent(J, Z, free), flat, G if G is None else product(G, Z), rest)
        inner = factorise_system(reduced, factorise, lambda index: label(int(free[index])))
        super().__init__(inner, Z, free)
        # For rows in echelon form, det ZᵀZ = det AAᵀ.
        self._volume = constraints.log_volume() - (rest.log_volume() if rest else 0)

    def logdet(self) -> float:
        return self._inner.logdet() - self._volume

    def mode(self, h: Values, targets: Values) -> Values:
        """As `CorrectedFactor.mode`."""
        start, G = np.zeros(h.shape), self._system.G
        start[self._pivots] = targets[self._chosen]
        left = np.delete(targets, self._chosen, axis=0)
        if G is not None:
            left[-G.shape[0] :] -= G @ start
        pull = self._Z.T @ (h - self._system.J.to_scipy() @ start)
        u = self._inner.mode(pull, left) if len(left) else self._inner.solve(pull)
        return start + self._Z @ u


def _congruent(J: Symmetric, Z: sp.csr_array, free: Indices) -> Symmetric:
    """Return ZᵀJZ."""
    if Z.nnz == len(free):
        return J.submatrix(free)
    lengths = np.diff(Z.indptr).astype(float)
    fill = (lengths[J.entry_rows()] * lengths[J.indices]).sum()
    memory.require(64 * fill, f"Substituting {J.n - len(free):,} constraints")
    rows = J.to_scipy().T
    # What cancels must vanish, or rounding would make a flat direction look merely vague.
    K, _ = cleaned(Z.T.tocsr() @ (rows @ Z), abs(Z.T).tocsr() @ (abs(rows) @ abs(Z)))
    return Symmetric.trusted((K + K.T) / 2)

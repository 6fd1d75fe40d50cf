"""Building the corrections that take a sparse factor to the inverse of a `System`.

J itself may be singular or indefinite, so the sparse factor is that of J with some nodes pinned.
Each flat direction is held at its pivot, and is then fixed by its own equation. The other equations
are imposed by the inversion lemma, and the pins released by it. Rows on separate components go
first, while Σ is still block diagonal, so that they share their solves and stay sparse.
"""

from functools import partial
from typing import Any

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections.corrected import SHRINKAGE, CorrectedFactor, corrected_solve
from sparseggm.linalg.corrections.equations import IMPROPER, REPEATED, refuse, solve_for_vaguest
from sparseggm.linalg.corrections.pins import NO_PINS, Pins, ever_more, pins_for, rigid_pins
from sparseggm.linalg.corrections.pooling import (
    Groups,
    find_groups,
    inverse_root,
    pooled_solve,
    require_columns,
)
from sparseggm.linalg.corrections.steps import Imposed, Released, Shifted, Step
from sparseggm.linalg.corrections.system import System
from sparseggm.linalg.definiteness import EPS, SINGULAR, warn_if_inaccurate
from sparseggm.linalg.echelon import CROWD
from sparseggm.linalg.rows import (
    Rows,
    column_counts,
    dense,
    is_dense,
    largest,
    rows_of,
    scaled,
    selection,
    sparse,
    taken,
    widened,
)
from sparseggm.linalg.updates import plus_diagonal

NONE: Indices = np.empty(0, np.int32)


def correct(system: System, groups: Groups | None) -> CorrectedFactor:
    """Return the factor of a system. `groups` are those of its rows, if they have any."""
    J, diagonal, loose = system.J, system.J.diagonal(), NONE
    if groups is None:
        require_columns(J.n, sum(M.shape[0] for M in (system.A, system.G) if M is not None))
    elif flat := system.flat:
        # Solving for a direction that crowds of rows see would tie all their groups together.
        crowded = column_counts(system.rows() @ flat.rows.T) > CROWD
        crowded &= diagonal[flat.pivots] > 0
        system, loose = system._replace(flat=flat.take(~crowded)), flat.pivots[crowded]
    equations = solve_for_vaguest(system, diagonal)
    if groups is not None and (equations.echelon.has_mixed_rows or system.G is not None):
        groups = find_groups(J, equations.rows)

    safe = groups is None and not len(loose) and SHRINKAGE * J.dominance() > 1  # nothing is vague
    pins = NO_PINS if safe else pins_for(equations, diagonal, loose)
    levels = NONE if system.flat is None else system.flat.pivots
    hubs = NONE if groups is None else np.setdiff1d(groups.hubs(J.n), levels)
    lemma = _Lemma(system, equations, groups)
    pins = lemma.factorise(pins, rigid_pins(np.concatenate([levels, hubs]), diagonal), levels)

    ordinary = equations.pivots < equations.width
    rest = np.ones(len(ordinary), bool)
    if groups is not None:
        local = groups.of_row >= 0
        early = np.isin(pins.nodes, equations.pivots[local]) & ~np.isin(pins.nodes, loose)
        lemma.impose(local & ordinary, pooled=True)
        lemma.release_pins(pins.take(early), pooled=True)
        pins = pins.take(~early)
        # A move along a flat direction must not disturb what is still pinned.
        local &= ~lemma.moving(np.concatenate([hubs, pins.nodes]))
        lemma.shift(local & ~ordinary, pooled=True)
        lemma.release_hubs(hubs)
        rest = ~local
    lemma.impose(rest & ordinary)
    lemma.release_pins(pins)
    lemma.shift(rest & ~ordinary)
    return CorrectedFactor(J, lemma.base, equations, lemma.steps, lemma.logdet)


class _Lemma:
    """Σ as corrected so far. `logdet` is what the steps add to that of the sparse factor."""

    def __init__(self, system: System, equations: Any, groups: Any) -> None:
        self._system, self._equations, self._groups = system, equations, groups
        self._n, self._width = system.J.n, equations.width
        self.steps: list[Step] = []
        self.logdet = 2 * equations.echelon.log_scale

    def factorise(self, wanted: Pins, rigid: Pins, levels: Indices) -> Pins:
        """Factorise J with the rigid pins and enough others, and return those others."""
        J, errors = self._system.J, []
        for pins in ever_more(J, wanted):
            if pins is not wanted:
                pins = pins.take(~np.isin(pins.nodes, levels))
            self._K = plus_diagonal(J, *pins)
            probe = self._system.flat and partial(self._flat_solution, pins, rigid)
            try:
                held = plus_diagonal(self._K, *rigid)
                self.base = self._system.factorise(held, self._system.label, probe)
            except NotPositiveDefiniteError as error:
                errors.append(error)
            else:
                self.logdet += np.log(pins.weights).sum() - np.log(rigid.weights).sum()
                return pins
        raise errors[0]

    def _flat_solution(self, pins: Pins, rigid: Pins) -> tuple[Values, Values]:
        """Return b and x with Kx = b. Along a flat direction, only the pins resist."""
        x = self._equations.directions.sum(axis=0)[: self._n]
        nodes, weights = map(np.concatenate, zip(pins, rigid, strict=True))
        return np.bincount(nodes, weights, self._n) * x, x

    def impose(self, chosen: Any, pooled: bool = False) -> None:
        """Condition on these ordinary equations."""
        if (B := taken(self._equations.rows, chosen)) is None:
            return
        group = self._groups.of_row[chosen] if pooled else None
        U = self._columns(B, group)
        root = self._root(B @ U, group, B, REPEATED)
        self.steps.append(Imposed(B, U @ root.T, root))

    def shift(self, chosen: Any, pooled: bool = False) -> None:
        """Meet these equations by moving along their flat directions."""
        rows, pivots, directions, _, _ = self._equations
        if (B := taken(rows, chosen)) is None:
            return
        U = self._columns(B, self._groups.of_row[chosen] if pooled else None)
        W, M = directions[pivots[chosen] - self._width].T, B @ U
        W = dense(W) if is_dense(U) else sparse(W)
        self.steps.append(Shifted(B, W, W @ M - 2 * U, M.diagonal()))

    def moving(self, nodes: Indices) -> Any:
        """Return a mask of the equations whose flat directions move any of these nodes."""
        _, pivots, directions, _, _ = self._equations
        if directions is None:
            return np.zeros(len(pivots), bool)
        moved = abs(directions[:, nodes]).sum(axis=1) > 0
        return np.isin(pivots, self._width + np.flatnonzero(moved))

    def release_pins(self, pins: Pins, pooled: bool = False) -> None:
        if not len(pins.nodes):
            return
        B = selection(pins.nodes, self._width)
        group = self._groups.of_node[pins.nodes] if pooled else None
        U = self._columns(B, group)
        slack = scaled(selection(np.arange(B.shape[0]), B.shape[0]), 1 / pins.weights)
        self._release(U, (dense(slack) if is_dense(U) else slack) - U[pins.nodes], group, B)

    def release_hubs(self, hubs: Indices) -> None:
        if not len(hubs):
            return
        B = widened(rows_of(self._K)[hubs], self._width)
        U = -self._columns(B, None)
        U[hubs, np.arange(len(hubs))] = 1
        self._release(U, B @ U, None, B)

    def _release(self, U: Rows, M: Rows, group: Indices | None, B: Rows) -> None:
        """Add U·M⁻¹·Uᵀ, unless rounding K could have made up the stiffness M."""
        W = U @ self._root(M, group, B, IMPROPER).T
        self.steps.append(Released(W))
        # Each column of W has stiffness at most 1.
        squares, diagonal = (W * W)[: self._n], np.abs(self._K.diagonal())
        rounding = EPS * (self._K.indptr[1:] - self._K.indptr[:-1]) * diagonal
        doubt = rounding @ squares
        worst = dense(squares[:, [doubt.argmax()]])[:, 0]
        if not SINGULAR * doubt.max() < 1:
            refuse(IMPROPER, (rounding * worst).argmax(), self._system.label)
        node = self._system.label(int(worst.argmax()))
        warn_if_inaccurate(1 / max(float(diagonal @ worst), 1), node)

    def _columns(self, B: Rows, group: Indices | None) -> Rows:
        """Return ΣBᵀ. It is sparse if each row lies within its `group`."""
        if group is not None:
            return pooled_solve(self._solve, sparse(B), group, self._groups.of_node)
        require_columns(self._width, B.shape[0])
        return self._solve(dense(B).T)

    def _solve(self, b: Values) -> Values:
        return corrected_solve(self.base, self._n, self.steps, b)

    def _root(self, M: Rows, group: Indices | None, B: Rows, fault: str) -> Rows:
        """Return L⁻¹ for M = LLᵀ, and count its determinant; or blame a row of B."""
        root, pivots = inverse_root(M, group)
        if (failed := taken(B, np.isnan(pivots))) is not None:
            refuse(fault, max(largest(failed[:, : self._n])[0][0], 0), self._system.label)
        self.logdet += 2 * np.log(pivots).sum()
        return root

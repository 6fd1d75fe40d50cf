"""Building the chain of corrections that takes a sparse factor to the inverse of a `System`.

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
from sparseggm.linalg.corrections.corrected import SHRINKAGE, CorrectedFactor
from sparseggm.linalg.corrections.equations import Equations
from sparseggm.linalg.corrections.pins import NO_PINS, Pins, ever_more, pins_for, rigid_pins
from sparseggm.linalg.corrections.pooling import (
    FEW,
    Groups,
    find_groups,
    inverse_root,
    pooled_solve,
    require_columns,
)
from sparseggm.linalg.corrections.steps import Chain, Imposed, Released, Shifted, unthreaded
from sparseggm.linalg.corrections.system import IMPROPER, REPEATED, System, vagueness
from sparseggm.linalg.definiteness import EPS, SINGULAR, warn_if_inaccurate
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import (
    Rows,
    column_counts,
    dense,
    in_form_of,
    largest,
    rows_of,
    scaled,
    sparse,
    taken,
    unit_rows,
    widened,
)
from sparseggm.linalg.updates import plus_diagonal

NO_NODES = NO_PINS.nodes
# A level is held at a stiff node, and one that a row involves counts as this many times stiffer.
PREFERENCE = 1e3


def correct(system: System, groups: Groups | None) -> CorrectedFactor:
    """Return the factor of a system. `groups` are those of its rows, if they have any."""
    J, diagonal, loose = system.J, system.J.diagonal(), NO_NODES
    if groups is None:
        require_columns(J.n, sum(M.shape[0] for M in (system.A, system.G) if M is not None))
    else:
        system, loose = _without_crowded_flats(system, diagonal)
    equations = Equations(_with_levels_on_rows(system, diagonal), diagonal)
    if groups is not None and (equations.have_mixed or equations.width > J.n):
        groups = find_groups(J, equations.rows)
    safe = groups is None and not len(loose) and SHRINKAGE * J.dominance() > 1  # nothing is vague
    lemma = _Lemma(system, equations, groups, diagonal)
    pins = lemma.factorise(NO_PINS if safe else pins_for(equations, diagonal, loose))

    ordinary, shifting = equations.ordinary, ~equations.ordinary
    if groups is not None:
        local = groups.of_row >= 0
        own = np.append(equations.pivots[local], equations.by_nodes.pivots[local])
        early = np.isin(pins.nodes, own) & (groups.of_node[pins.nodes] >= 0)
        early &= ~np.isin(pins.nodes, loose)
        lemma.impose(local & ordinary, pooled=True)
        lemma.release_pins(pins.take(early), pooled=True)
        pins = pins.take(~early)
        local &= ~lemma.would_disturb(pins)
        lemma.shift(local & shifting, pooled=True)
        lemma.release_hubs()
        ordinary, shifting = ordinary & ~local, shifting & ~local
    lemma.impose(ordinary)
    lemma.release_pins(pins)
    lemma.shift(shifting)
    return CorrectedFactor(J, lemma.chain, equations, lemma.logdet)


def _without_crowded_flats(system: System, diagonal: Values) -> tuple[System, Indices]:
    """Undeclare the flat directions that many rows see, and return their pivots, to be pinned.

    Solving for one, such as an intercept against all the levels, would tie the groups together.
    """
    if (flat := system.flat) is None:
        return system, NO_NODES
    crowded = (column_counts(system.rows() @ flat.rows.T) > FEW) & (diagonal[flat.pivots] > 0)
    return system._replace(flat=flat.take(~crowded)), flat.pivots[crowded]


def _with_levels_on_rows(system: System, diagonal: Values) -> System:
    """Move the flat directions' pivots to nodes that the rows involve.

    Held elsewhere, at a node that is itself vague, a direction would pass that vagueness on to all
    the rows' nodes, only for the rows to cancel it.
    """
    if (flat := system.flat) is None:
        return system
    involved = column_counts(system.rows()) > 0
    if involved[flat.pivots].all():
        return system
    weights = np.where(involved, PREFERENCE, 1) / vagueness(diagonal)
    return system._replace(flat=Basis.spanning(flat.rows, weights))


class _Lemma:
    """Σ as corrected so far. `logdet` is what the steps add to that of the sparse factor.

    A step is `pooled` if each of its rows lies within one group.
    """

    def __init__(self, system: System, equations: Equations, groups: Any, diagonal: Values) -> None:
        self._system, self._equations, self._groups = system, equations, groups
        self._n, self._width = system.J.n, equations.width
        self._hubs = NO_NODES if groups is None else np.setdiff1d(groups.hubs(), equations.levels)
        self._rigid = rigid_pins(np.concatenate([equations.levels, self._hubs]), diagonal)
        self.logdet = 2 * equations.log_scale

    def factorise(self, wanted: Pins) -> Pins:
        """Factorise J with its levels and hubs held, and enough other pins. Return those."""
        system, rigid, errors = self._system, self._rigid, []
        for pins in ever_more(system.J, wanted, self._equations.levels):
            self._K = plus_diagonal(system.J, *pins)
            probe = system.flat and partial(self._flat_solution, pins)
            try:
                base = system.factorise(plus_diagonal(self._K, *rigid), system.label, probe)
            except NotPositiveDefiniteError as error:
                errors.append(error)
            else:
                self.chain = Chain(base, self._n, [])
                self.logdet += pins.log_weight() - rigid.log_weight()
                return pins
        raise errors[0]

    def impose(self, chosen: Any, pooled: bool = False) -> None:
        """Condition on these ordinary equations."""
        if (B := taken(self._equations.rows, chosen)) is None:
            return
        group = self._groups.of_row[chosen] if pooled else None
        U = self._columns(B, group)
        with unthreaded(U):
            root = self._root(B @ U, group, B, REPEATED)
            self.chain.steps.append(Imposed(B, U @ root.T, root))

    def shift(self, chosen: Any, pooled: bool = False) -> None:
        """Meet these equations by moving along their flat directions."""
        equations = self._equations
        if (B := taken(equations.rows, chosen)) is None:
            return
        U = self._columns(B, self._groups.of_row[chosen] if pooled else None)
        N = in_form_of(U, equations.directions[equations.pivots[chosen] - self._width].T)
        with unthreaded(U):
            M = B @ U
            self.chain.steps.append(Shifted(B, N, N @ M - 2 * U, M.diagonal()))

    def would_disturb(self, pins: Pins) -> Any:
        """Return a mask of the equations whose flat directions move these pins, or the hubs."""
        directions, pivots = self._equations.directions, self._equations.pivots
        if directions is None:
            return np.zeros(len(pivots), bool)
        moving = abs(directions[:, np.concatenate([pins.nodes, self._hubs])]).sum(axis=1) > 0
        return np.isin(pivots, self._width + np.flatnonzero(moving))

    def release_pins(self, pins: Pins, pooled: bool = False) -> None:
        if not (count := len(pins.nodes)):
            return
        B = unit_rows(pins.nodes, self._width)
        group = self._groups.of_node[pins.nodes] if pooled else None
        U = self._columns(B, group)
        slack = scaled(unit_rows(np.arange(count), count, like=U), 1 / pins.weights)
        with unthreaded(U):
            self._release(U, slack - U[pins.nodes], group, B)

    def release_hubs(self) -> None:
        if not len(self._hubs):
            return
        B = widened(rows_of(self._K)[self._hubs], self._width)
        U = -self._columns(B, None)
        U[self._hubs, np.arange(len(self._hubs))] = 1
        with unthreaded(U):
            self._release(U, B @ U, None, B)

    def _release(self, U: Rows, M: Rows, group: Indices | None, B: Rows) -> None:
        """Add U·M⁻¹·Uᵀ, unless rounding K could have made up the stiffness M."""
        W = U @ self._root(M, group, B, IMPROPER).T
        self.chain.steps.append(Released(W))
        # Each column of W has stiffness at most 1.
        squares, diagonal = (W * W)[: self._n], np.abs(self._K.diagonal())
        rounding = EPS * (self._K.indptr[1:] - self._K.indptr[:-1]) * diagonal
        doubt = rounding @ squares
        worst = dense(squares[:, [doubt.argmax()]])[:, 0]
        if not SINGULAR * doubt.max() < 1:
            self._system.refuse(IMPROPER, (rounding * worst).argmax())
        node = self._system.label(int(worst.argmax()))
        warn_if_inaccurate(1 / max(float(diagonal @ worst), 1), node)

    def _columns(self, B: Rows, group: Indices | None) -> Rows:
        """Return ΣBᵀ. It is sparse if each row lies within its `group`."""
        if group is not None:
            return pooled_solve(self.chain.solve, sparse(B), group, self._groups.of_node)
        require_columns(self._width, B.shape[0])
        return self.chain.solve(dense(B).T)

    def _root(self, M: Rows, group: Indices | None, B: Rows, fault: str) -> Rows:
        """Return L⁻¹ for M = LLᵀ, and count its determinant; or blame a row of B."""
        root, pivots = inverse_root(M, group)
        if (failed := taken(B, np.isnan(pivots))) is not None:
            self._system.refuse(fault, largest(failed[:, : self._n])[0].max(initial=0))
        self.logdet += 2 * np.log(pivots).sum()
        return root

    def _flat_solution(self, pins: Pins) -> tuple[Values, Values]:
        """Return b, and the exact solution of the pinned matrix: only pins resist a flat move."""
        x = self._equations.directions.sum(axis=0)[: self._n]
        nodes = np.append(pins.nodes, self._rigid.nodes)
        weights = np.append(pins.weights, self._rigid.weights)
        return np.bincount(nodes, weights, self._n) * x, x

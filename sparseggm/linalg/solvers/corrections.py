"""Building the corrections that take a sparse factor to the inverse of a bordered system.

J itself may be singular or indefinite, so the sparse factor is that of J with some fixing nodes.
Each null vector is held at its anchor, and is then set by its own row. The other rows are imposed
by kriging, and the fixing nodes' weights are removed by a downdate. Rows on separate components go
first, while Σ is still block diagonal, so that they share their solves and stay sparse.
"""

from functools import partial

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import NO_INDICES, Indices, Mask, Values
from sparseggm.linalg.definiteness import entry_round_off, warn_if_inaccurate
from sparseggm.linalg.equations.rows import (
    Rows,
    column_counts,
    dense,
    in_form_of,
    largest,
    pad_columns,
    rows_of,
    scaled,
    select_rows,
    sparse,
    unit_rows,
)
from sparseggm.linalg.recent import recall_pivoted
from sparseggm.linalg.solvers.border_rows import Border, fixing_for
from sparseggm.linalg.solvers.bordered import Bordered
from sparseggm.linalg.solvers.colouring import (
    FEW,
    Groups,
    coloured_solve,
    find_groups,
    require_columns,
)
from sparseggm.linalg.solvers.fixing import Fixing, ever_more, rigid
from sparseggm.linalg.solvers.small_factors import inverse_cholesky
from sparseggm.linalg.solvers.sparse import sparse_solver
from sparseggm.linalg.solvers.system import IMPROPER, REPEATED, System, conditional_std
from sparseggm.linalg.solvers.woodbury import (
    SHRINKAGE,
    Downdate,
    Kriging,
    NullShift,
    Woodbury,
    unthreaded,
)
from sparseggm.tolerances import EPS, SINGULAR


def bordered_solver(system: System) -> Bordered:
    """Return the solver for a system that has constraints or dense rows."""
    J, structure, diagonal, loose = system.J, system.structure, system.J.diagonal(), NO_INDICES
    groups = find_groups(J.pattern, system.rows())
    if groups is None:
        require_columns(J.n, structure.A.shape[0] + structure.G.shape[0])
    else:
        system, loose = _without_crowded_null_vectors(system, diagonal)
    std = np.concatenate([conditional_std(diagonal), np.sqrt(system.noise)])
    key = "border", structure.A, structure.G, system.null_space
    border = recall_pivoted(key, std, partial(Border, system, std))
    if groups is not None and (border.has_mixed_rows or len(system.noise)):
        groups = find_groups(J.pattern, border.rows)
    safe = groups is None and not len(loose) and SHRINKAGE * J.dominance() > 1  # nothing is vague
    wanted = Fixing() if safe else fixing_for(border, std, diagonal, loose)
    builder = _Builder(system, border, groups, diagonal, wanted)

    fixing, ordinary, shifting = builder.fixing, border.ordinary, ~border.ordinary
    if groups is not None:
        local = groups.of_row >= 0
        own = np.append(border.pivots[local], border.by_nodes.pivots[local])
        early = np.isin(fixing.nodes, own) & (groups.of_node[fixing.nodes] >= 0)
        early &= ~np.isin(fixing.nodes, loose)
        builder.krige(local & ordinary, groups)
        builder.free_nodes(fixing.take(early), groups)
        fixing = fixing.take(~early)
        local &= ~builder.would_move(fixing)
        builder.shift(local & shifting, groups)
        builder.free_hubs()
        ordinary, shifting = ordinary & ~local, shifting & ~local
    builder.krige(ordinary)
    builder.free_nodes(fixing)
    builder.shift(shifting)
    return Bordered(system, border, std, builder.solver)


def _without_crowded_null_vectors(system: System, diagonal: Values) -> tuple[System, Indices]:
    """Undeclare the null vectors that many rows see, and return their pivots, as fixing nodes.

    Solving for one, such as an intercept against all the levels, would tie the groups together.
    """
    if not (basis := system.null_space):
        return system, NO_INDICES
    crowded = (column_counts(system.rows() @ basis.rows.T) > FEW) & (diagonal[basis.pivots] > 0)
    return system._replace(null_space=basis.take(~crowded)), basis.pivots[crowded]


class _Builder:
    """The `solver` as corrected so far.

    A correction that is passed `groups` has each of its rows within one group.
    """

    def __init__(
        self,
        system: System,
        border: Border,
        groups: Groups | None,
        diagonal: Values,
        wanted: Fixing,
    ) -> None:
        """Factorise J with its anchors and hubs held at zero, and enough other fixing nodes."""
        self._system, self._border, self._n, self._width = system, border, system.J.n, border.width
        self._hubs = NO_INDICES if groups is None else np.setdiff1d(groups.hubs(), border.anchors)
        held, errors = rigid(np.concatenate([border.anchors, self._hubs]), diagonal), []
        for self.fixing in ever_more(system.J, wanted, border.anchors):
            fixed = system.plus_diagonal(*self.fixing)
            try:
                base = sparse_solver(fixed.plus_diagonal(*held))
            except NotPositiveDefiniteError as error:
                errors.append(error)
            else:
                log_ratio = 2 * border.log_scale + self.fixing.log_weight() - held.log_weight()
                self._K, self.solver = fixed.J, Woodbury(base, self._n, log_ratio, system.noise)
                return
        raise errors[0]

    def krige(self, chosen: Mask, groups: Groups | None = None) -> None:
        """Condition on these ordinary rows."""
        if not chosen.any():
            return
        B, group = select_rows(self._border.rows, chosen), groups and groups.of_row[chosen]
        U = self._columns(B, groups, group)
        with unthreaded(U):
            root = self._inverse_root(B @ U, group, B, REPEATED)
            self.solver.append(Kriging(B, U @ root.T, root))

    def shift(self, chosen: Mask, groups: Groups | None = None) -> None:
        """Meet these rows by moving along their null vectors."""
        if not chosen.any():
            return
        border = self._border
        B = select_rows(border.rows, chosen)
        U = self._columns(B, groups, groups and groups.of_row[chosen])
        N = in_form_of(U, border.null_vectors[border.pivots[chosen] - self._width].T)
        with unthreaded(U):
            M = B @ U
            self.solver.append(NullShift(B, N, N @ M - 2 * U, M.diagonal()))

    def would_move(self, fixing: Fixing) -> Mask:
        """Return a mask of the rows whose null vectors move these nodes, or the hubs."""
        at_nodes = self._border.null_vectors[:, np.concatenate([fixing.nodes, self._hubs])]
        moving = np.flatnonzero(abs(at_nodes).sum(axis=1) > 0)
        return np.isin(self._border.pivots, self._width + moving)

    def free_nodes(self, fixing: Fixing, groups: Groups | None = None) -> None:
        """Remove these weights, by the Woodbury identity."""
        if not (count := len(fixing.nodes)):
            return
        B, group = unit_rows(fixing.nodes, self._width), groups and groups.of_node[fixing.nodes]
        U = self._columns(B, groups, group)
        slack = scaled(unit_rows(np.arange(count), count, like=U), 1 / fixing.weights)
        with unthreaded(U):
            self._downdate(U, slack - U[fixing.nodes], group, B)

    def free_hubs(self) -> None:
        """Bring the hubs back, through their Schur complement."""
        if not len(self._hubs):
            return
        B = pad_columns(rows_of(self._K)[self._hubs], self._width)
        U = -self._columns(B)
        U[self._hubs, np.arange(len(self._hubs))] = 1
        with unthreaded(U):
            self._downdate(U, B @ U, None, B)

    def _downdate(self, U: Rows, M: Rows, group: Indices | None, B: Rows) -> None:
        """Add U·M⁻¹·Uᵀ to Σ, unless the rounding of K could have made up M."""
        W = U @ self._inverse_root(M, group, B, IMPROPER).T
        # Each column w has wᵀJw at most 1, of which this much may be round-off.
        squares, round_off = (W * W)[: self._n], entry_round_off(self._K)
        error = round_off @ squares
        worst = dense(squares[:, [error.argmax()]])[:, 0]
        if not SINGULAR * error.max() < 1:
            self._system.refuse(IMPROPER, (round_off * worst).argmax())
        condition = float(np.abs(self._K.diagonal()) @ worst)
        warn_if_inaccurate(EPS * condition, self._system.label(int(worst.argmax())))
        self.solver.append(Downdate(W), condition)

    def _columns(self, B: Rows, groups: Groups | None = None, group: Indices | None = None) -> Rows:
        """Return ΣBᵀ. It is sparse if each row lies within its `group`."""
        if groups is not None and group is not None:
            return coloured_solve(self.solver, sparse(B), group, groups.of_node)
        require_columns(self._width, B.shape[0])
        return self.solver.solve(dense(B).T)

    def _inverse_root(self, M: Rows, group: Indices | None, B: Rows, fault: str) -> Rows:
        """Return L⁻¹ for M = LLᵀ, and count its determinant; or blame a row of B."""
        root, pivots = inverse_cholesky(M, group)
        if (failed := np.isnan(pivots)).any():
            self._system.refuse(fault, largest(B[failed][:, : self._n])[0].max(initial=0))
        self.solver.log_ratio += 2 * np.log(pivots).sum()
        return root

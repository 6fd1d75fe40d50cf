"""The inverse of J + GᵀG on the surface Ax = 0, as a sparse factor and low-rank corrections.

J itself may be singular or indefinite, so the sparse factor is that of J with a few nodes pinned.
Each correction is one use of the inversion lemma, Σ ← Σ ∓ WWᵀ: imposing rows subtracts, and
releasing pins or hubs adds. Rows on separate components are corrected first, with sparse W.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.corrections import pins as pinning
from sparseggm.linalg.corrections.mapped import MappedFactor
from sparseggm.linalg.corrections.pooling import Groups, inverse_root, pooled_solve, require_columns
from sparseggm.linalg.definiteness import EPS, SINGULAR, warn_if_inaccurate
from sparseggm.linalg.echelon import Basis, selection
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.updates import plus_diagonal

# A variance that the lemma shrinks by more than this has lost digits, and is computed afresh.
SHRINKAGE = 1e4
# Right-hand sides are solved in batches of about this many entries.
BATCH = 4_000_000

IMPROPER = (
    "J is not positive definite even with the constraints and observations: the model is still "
    "improper, or indefinite, at node {!r}. Observe or constrain that part of it."
)
REPEATED = "The constraints at node {!r} repeat one another to within rounding. Remove the repeats."


class System(NamedTuple):
    """J + GᵀG on the surface that `constraints` leave. `flat` spans J's null space, if known."""

    J: Symmetric
    flat: Basis | None
    G: sp.csr_array | None
    constraints: Basis | None

    def rows(self) -> sp.csr_array:
        """Return the constraints' rows, and then G's."""
        parts = [M for M in (self.constraints and self.constraints.rows, self.G) if M is not None]
        return parts[0] if len(parts) == 1 else sp.vstack(parts, "csr")


class Step(NamedTuple):
    """One correction. It moves a solution by W·root·(target − Bx)."""

    W: Any
    root: Any
    B: sp.csr_array
    targets: Any  # where each row of B finds its target, among those of `mode`
    noise: Values | None  # of rows that are imposed; None for a release


class CorrectedFactor:
    """Answers for a `System` as a `Factor` does for a matrix. `factorise(K, label)` is sparse."""

    def __init__(
        self, system: System, groups: Groups | None, factorise: Callable[..., Factor], label: Label
    ) -> None:
        J, flat, G, constraints = system
        self.n, self._label, self._constraints = J.n, label, constraints
        self._R = R = system.rows()
        none = np.empty(0, np.int32)
        anchors, levels = (none if basis is None else basis.pivots for basis in (constraints, flat))
        self._noise = noise = (np.arange(R.shape[0]) >= len(anchors)).astype(float)
        self._groups = groups or Groups(none, np.full(R.shape[0], -1), R.shape[0])
        hubs = np.flatnonzero(self._groups.of_node < 0)

        diagonal, pins = J.diagonal(), levels
        if groups or R.shape[0] > len(levels):  # a spare row may fix an undeclared direction
            vague = none if G is None else pinning.vague_nodes(diagonal, G)
            safe = not groups and SHRINKAGE * J.dominance() > 1  # no direction is nearly flat
            pins = np.unique(np.concatenate([levels, none if safe else anchors, vague]))
        weights = pinning.pin_weights(diagonal, R, noise, pins)
        pins, weights = self._factorise_pinned(J, pins, weights, hubs, factorise)
        self._J, stiff = J, pins[weights > SHRINKAGE * np.abs(diagonal[pins])]
        self._held = np.flatnonzero(np.isin(anchors, stiff))  # rows that all but fix their pivots
        self._logdet = self._base.logdet() + np.log(weights).sum()
        self._logdet -= 0.0 if constraints is None else constraints.log_volume()

        self._steps: list[Step] = []
        local = self._groups.of_row >= 0
        early = self._early_pins(pins, flat, np.flatnonzero(local), anchors[local[: len(anchors)]])
        self._impose(np.flatnonzero(local), self._groups.of_row[local])
        self._release_pins(pins[early], weights[early], self._groups.of_node[pins[early]])
        self._release_hubs(hubs)
        self._impose(np.flatnonzero(~local & (noise == 0)), None)
        self._impose(np.flatnonzero(~local & (noise > 0)), None)
        if flat is not None and pins is levels:
            self._release_flat(flat, weights)
        else:
            self._release_pins(pins[~early], weights[~early], None)

    def _factorise_pinned(
        self, J: Symmetric, pins: Indices, weights: Values, hubs: Any, factorise: Any
    ) -> tuple[Indices, Values]:
        """Factorise J with enough pins, and with its hubs held at zero."""
        errors = []
        for more, strength in pinning.attempts(J, pins, weights):
            self._K = plus_diagonal(J, more, strength)
            try:
                self._base = self._factorise_without(hubs, factorise)
                return more, strength
            except NotPositiveDefiniteError as error:
                errors.append(error)
        raise errors[0]

    def _factorise_without(self, hubs: Any, factorise: Any) -> Any:
        if not len(hubs):
            return factorise(self._K, self._label)
        free = np.delete(np.arange(self.n, dtype=np.int32), hubs)
        inner = factorise(self._K.submatrix(free), lambda index: self._label(int(free[index])))
        return MappedFactor(inner, selection(free, self.n).T.tocsr(), free)

    def _early_pins(self, pins: Indices, flat: Basis | None, local: Any, anchors: Indices) -> Any:
        """Return a mask of the pins that the rows of their own group make needless."""
        if not len(local):
            return np.zeros(len(pins), bool)
        early = np.isin(pins, anchors)
        if flat is not None:
            early |= np.isin(pins, flat.pivots)
            if loose := flat.orthogonal_to(self._R[local]):
                early &= ~np.isin(pins, loose.pivots)
        return early & (self._groups.of_node[pins] >= 0)

    def _impose(self, rows: Any, group: Indices | None) -> None:
        if not len(rows):
            return
        B, noise = self._R if len(rows) == len(self._noise) else self._R[rows], self._noise[rows]
        U = self._columns(B, group)
        M = B @ U + _diagonal(noise, U)
        root, pivots = inverse_root(M, group)
        turn: Any = None
        if group is None and noise.all() and not (SHRINKAGE * pivots**2 > M.diagonal()).all():
            # Precise rows that repeat one another round their noise away, unless made orthogonal.
            turn = np.linalg.eigh(M)[1].T
            turned = turn @ B
            U = self.solve(turned.T)
            root, pivots = inverse_root(turned @ U + np.eye(len(rows)), None)
        W = self._whitened(U, root, pivots, B, REPEATED)
        self._steps.append(Step(W, root if turn is None else root @ turn, B, rows, noise))

    def _release_pins(self, pins: Indices, weights: Values, group: Indices | None) -> None:
        if len(pins):
            B = -selection(pins, self.n)
            U = self._columns(-B, group)
            self._release(U, B @ U + _diagonal(1 / weights, U), B, np.full(len(pins), -1), group)

    def _release_hubs(self, hubs: Any) -> None:
        if len(hubs):
            B = self._K.to_scipy().T[hubs]
            U = -self._columns(B, None)
            U[hubs, np.arange(len(hubs))] = 1
            self._release(U, B @ U, B, len(self._noise) + hubs, None)

    def _release_flat(self, flat: Basis, weights: Values) -> None:
        """Release pins whose directions are known, which takes no solve and does not cancel."""
        require_columns(self.n, len(weights))
        N = flat.rows.T.toarray("C") / weights
        pulled = self._moved(np.zeros(N.shape), self._R @ N)
        root, pivots = inverse_root(pulled[flat.pivots], None)
        B = -selection(flat.pivots, self.n)
        W = self._whitened(N - pulled, root, pivots, B, IMPROPER)
        self._steps.append(Step(W, root, B, np.full(len(weights), -1), None))

    def _release(self, U: Any, M: Any, B: sp.csr_array, targets: Any, group: Any) -> None:
        root, pivots = inverse_root(M, group)
        W = self._whitened(U, root, pivots, B, IMPROPER)
        # Each column of W has stiffness at most 1, of which rounding J could explain this much.
        diagonal = np.abs(self._K.diagonal())
        rounding = EPS * np.diff(self._K.indptr) * diagonal
        doubt = rounding @ (W * W)
        worst = _dense(W[:, [doubt.argmax()]])[:, 0] ** 2
        if not SINGULAR * doubt.max() < 1:
            self._refuse((rounding * worst).argmax(), IMPROPER)
        warn_if_inaccurate(1 / max(float(diagonal @ worst), 1), self._label(int(worst.argmax())))
        self._steps.append(Step(W, root, B, targets, None))

    def _columns(self, B: sp.csr_array, group: Indices | None) -> Any:
        """Return ΣBᵀ, for Σ as corrected so far."""
        if group is not None:
            return pooled_solve(self.solve, B, group, self._groups.of_node)
        require_columns(self.n, B.shape[0])
        return self.solve(B.T.toarray("C"))

    def _whitened(self, U: Any, root: Any, pivots: Values, B: sp.csr_array, fault: str) -> Any:
        """Return a step's W, and count its determinant; or raise if its small factor failed."""
        if np.isnan(pivots).any():
            row = B[[np.isnan(pivots).argmax()]]
            self._refuse(row.indices[np.abs(row.data).argmax()], fault)
        self._logdet += 2 * np.log(pivots).sum()
        return U @ root.T

    def _refuse(self, index: Any, fault: str) -> NoReturn:
        node = self._label(int(index))
        raise NotPositiveDefiniteError(fault.format(node), node)

    def logdet(self) -> float:
        """Return the log determinant on the surface, in orthonormal coordinates."""
        return float(self._logdet)

    def mode(self, h: Values, targets: Values) -> Values:
        """Return the x that maximises hᵀx − xᵀJx/2 − |y − Gx|²/2 on Ax = b; `targets` is (b, y).

        Each step acts on its own residual, so that precise rows cost no accuracy.
        """
        start: Any = 0.0
        if self._constraints and targets[self._held].any():
            # Measure these nodes from their targets, or a stiff pin at zero would fight them.
            start = np.zeros(h.shape)
            start[self._constraints.pivots[self._held]] = targets[self._held]
            h, targets = h - self._J.to_scipy() @ start, targets - self._R @ start
        goals = np.concatenate([targets, h, np.zeros((1, *h.shape[1:]))])
        return start + self._moved(self._base.solve(h), goals)

    def solve(self, b: Values) -> Values:
        """Return Σb for the columns of b, in Joseph's form, which does not cancel."""
        inputs = []
        for W, root, B, _, noise in reversed(self._steps):
            u = W.T @ b
            if noise is not None:
                u = root.T @ u
                b = b - B.T @ u
                u *= noise[:, None]
            inputs.append(u)
        return self._forward(self._base.solve(b), inputs[::-1])

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` rows drawn from N(0, Σ): conditioning by kriging."""
        x = self._base.sample(size, rng).T
        inputs = [rng.standard_normal((step.B.shape[0], size)) for step in self._steps]
        for step, u in zip(self._steps, inputs, strict=True):
            u *= 1.0 if step.noise is None else step.noise[:, None]
        return self._forward(x, inputs).T

    def inverse_diagonal(self) -> Values:
        variance, shrunk = self._rough_diagonal
        return self._repaired(variance.copy(), shrunk, None)

    def quadratic_forms(self, A: Any) -> Values:
        forms, shrunk = self._corrected(self._base.quadratic_forms(A), A)
        return self._repaired(forms, shrunk, A)

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        block = self._base.inverse_block(rows, columns)
        for step in self._steps:
            product = _dense(step.W[rows] @ step.W[columns].T)
            block += product if step.noise is None else -product
        for these, those, view in ((rows, columns, block), (columns, rows, block.T)):
            for batch in self._batches(np.flatnonzero(np.isin(these, self._rough_diagonal[1]))):
                view[batch] = self.solve(selection(these[batch], self.n).T.toarray("C"))[those].T
        return block

    @cached_property
    def _rough_diagonal(self) -> tuple[Values, Any]:
        return self._corrected(self._base.inverse_diagonal(), None)

    def _corrected(self, forms: Values, A: Any) -> tuple[Values, Any]:
        """Apply the corrections to the variances of A's rows; also say which have cancelled."""
        added, removed = np.array(forms), np.zeros(len(forms))
        for step in self._steps:
            W = step.W if A is None else A @ step.W
            total = added if step.noise is None else removed
            total += (W * W) @ np.ones(W.shape[1])
        forms = added - removed
        return forms, np.flatnonzero(SHRINKAGE * forms < removed)

    def _repaired(self, forms: Values, shrunk: Any, A: Any) -> Values:
        """Compute `forms[shrunk]` afresh from their rows of A, or of the identity."""
        if not len(shrunk):
            return forms
        A = selection(shrunk, self.n) if A is None else sp.csr_array(A[shrunk])
        forms[shrunk] = 0
        unsettled = np.arange(len(shrunk))
        if self._constraints is not None:  # a sum of constraints has no variance
            rows, pivots = self._constraints
            left = abs(A - A[:, pivots] @ rows).sum(axis=1)
            unsettled = np.flatnonzero(left > 4 * EPS * abs(A).sum(axis=1))
        for batch in self._batches(unsettled):
            b = A[batch].T.toarray("C")
            forms[shrunk[batch]] = np.maximum((b * self.solve(b)).sum(axis=0), 0)
        return forms

    def _batches(self, items: Any) -> list[Any]:
        size = BATCH // max(self.n, 1) + 1
        return [items[start : start + size] for start in range(0, len(items), size)]

    def _moved(self, x: Values, goals: Values) -> Values:
        for W, root, B, rows, _ in self._steps:
            x += W @ (root @ (goals[rows] - B @ x))
        return x

    def _forward(self, x: Values, inputs: list[Values]) -> Values:
        for (W, root, B, _, noise), u in zip(self._steps, inputs, strict=True):
            x += W @ (u if noise is None else root @ (u - B @ x))
        return x


def _diagonal(values: Values, like: Any) -> Any:
    return sp.diags_array(values, format="csr") if sp.issparse(like) else np.diag(values)


def _dense(M: Any) -> Values:
    return M.toarray() if sp.issparse(M) else M

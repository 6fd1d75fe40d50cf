"""The inverse of J + GᵀG on the surface Ax = 0, as a sparse factor and low-rank corrections.

J itself may be singular or indefinite, so the sparse factor is that of J with a few nodes pinned.
Each correction is one use of the inversion lemma, Σ ← Σ ∓ WWᵀ: imposing rows subtracts, and
releasing pins or hubs adds. Rows on separate components are corrected first, with sparse W.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg import pins as pinning
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.definiteness import EPS, SINGULAR
from sparseggm.linalg.echelon import Basis, log_volume, selection
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.pooling import (
    Groups,
    find_groups,
    inverse_root,
    pooled_solve,
    require_columns,
)
from sparseggm.linalg.updates import plus_diagonal

# A variance that the lemma shrinks by more than this has lost digits, and is computed afresh.
SHRINKAGE = 1e4
# Right-hand sides are solved in batches of about this many entries.
BATCH = 4_000_000


class Step(NamedTuple):
    """One correction. It moves a solution by W·root·(target − Bx)."""

    W: Any
    root: Any
    B: sp.csr_array
    targets: Any  # where each row of B finds its target, among those of `mode`
    noise: Values | None  # of rows that are imposed; None for a release


class CorrectedFactor:
    """Answers as a `Factor` does, for the matrix J + GᵀG on the surface of the constraints.

    `flat` spans J's null space, if known. `factorise(K, label)` factorises a sparse matrix.
    """

    def __init__(
        self,
        J: Symmetric,
        flat: Basis | None,
        G: sp.csr_array | None,
        constraints: Basis | None,
        factorise: Callable[[Symmetric, Label], Factor],
        label: Label,
    ) -> None:
        self.n, self._label, self._constraints = J.n, label, constraints
        empty = sp.csr_array((0, J.n))
        A, anchors = (empty, np.empty(0, np.int32)) if constraints is None else constraints
        R = A if G is None else sp.vstack([A, G], "csr")
        noise = (np.arange(R.shape[0]) >= A.shape[0]).astype(float)

        # A constraint on a single node needs no correction: that node just leaves the factor.
        self._fixing = np.flatnonzero(np.diff(A.indptr) == 1)
        self._fixed = anchors[self._fixing]
        rows = np.delete(np.arange(R.shape[0]), self._fixing)
        B = R[rows] if len(self._fixing) else R
        groups = find_groups(J, B)
        self._groups = groups = groups or Groups(np.zeros(0, np.int32), np.full(len(rows), -1))
        hubs = np.setdiff1d(np.flatnonzero(groups.of_node < 0), self._fixed)
        held = np.concatenate([hubs, self._fixed])
        self._free = np.delete(np.arange(J.n, dtype=np.int32), held) if len(held) else slice(None)

        diagonal = J.diagonal()
        wanted = [anchors, anchors[:0] if G is None else pinning.vague_nodes(diagonal, G)]
        pins = np.setdiff1d(np.concatenate(wanted + ([flat.pivots] if flat else [])), self._fixed)
        weights = pinning.pin_weights(diagonal, B, noise[rows], pins)
        pins, weights = self._factorise_pinned(J, pins, weights, factorise)
        self._logdet = self._base.logdet() + np.log(weights).sum()
        self._logdet -= 0.0 if constraints is None else log_volume(A)

        self._steps: list[Step] = []
        local = groups.of_row >= 0
        early = self._early_pins(
            pins, flat, R, rows[local], anchors[rows[local & (noise[rows] == 0)]]
        )
        self._impose(R, rows[local], noise, groups.of_row[local])
        self._release_pins(pins[early], weights[early], groups.of_node[pins[early]])
        self._release_hubs(hubs, R.shape[0])
        self._impose(R, rows[~local], noise, None)
        self._release_pins(pins[~early], weights[~early], None)

    def _factorise_pinned(
        self, J: Symmetric, pins: Indices, weights: Values, factorise: Callable[..., Factor]
    ) -> tuple[Indices, Values]:
        free, errors = self._free, []
        for more, strength in pinning.attempts(J, pins, weights):
            self._K = K = plus_diagonal(J, more, strength)
            try:
                if isinstance(free, slice):
                    self._base = factorise(K, self._label)
                else:
                    self._base = factorise(K.submatrix(free), lambda i: self._label(int(free[i])))
                return more, strength
            except NotPositiveDefiniteError as error:
                errors.append(error)
        raise errors[0]

    def _early_pins(
        self, pins: Indices, flat: Basis | None, R: sp.csr_array, local: Any, anchors: Indices
    ) -> Any:
        """Return a mask of the pins that the rows of their own group make needless."""
        if not len(local):
            return np.zeros(len(pins), bool)
        early = np.isin(pins, anchors)
        if flat is not None:
            early |= np.isin(pins, flat.pivots)
            if loose := flat.orthogonal_to(R[local]):
                early &= ~np.isin(pins, loose.pivots)
        return early & (self._groups.of_node[pins] >= 0)

    def _impose(self, R: sp.csr_array, rows: Any, noise: Values, group: Indices | None) -> None:
        if len(rows):
            B = R if len(rows) == R.shape[0] else R[rows]
            U = self._columns(B, group)
            self._append(U, B @ U + _diagonal(noise[rows], U), B, rows, noise[rows], group)

    def _release_pins(self, pins: Indices, weights: Values, group: Indices | None) -> None:
        if len(pins):
            B = -selection(pins, self.n)
            U = self._columns(-B, group)
            M = B @ U + _diagonal(1 / weights, U)
            self._append(U, M, B, np.full(len(pins), -1), None, group)

    def _release_hubs(self, hubs: Indices, first_target: int) -> None:
        if len(hubs):
            B = self._K.to_scipy().T[hubs]
            U = -self._columns(B, None)
            U[hubs, np.arange(len(hubs))] = 1
            self._append(U, B @ U, B, first_target + hubs, None, None)

    def _columns(self, B: sp.csr_array, group: Indices | None) -> Any:
        """Return ΣBᵀ, for Σ as corrected so far."""
        if group is not None:
            return pooled_solve(self.solve, B, group, self._groups.of_node)
        require_columns(self.n, B.shape[0])
        return self.solve(B.T.toarray("C"))

    def _append(
        self, U: Any, M: Any, B: sp.csr_array, targets: Any, noise: Any, group: Indices | None
    ) -> None:
        root, pivots = inverse_root(M, group)
        if np.isnan(pivots).any():
            row = B[[np.isnan(pivots).argmax()]]
            self._refuse(row.indices[np.abs(row.data).argmax()], noise is not None)
        W = U @ root.T
        if noise is None:
            # Each column has stiffness at most 1, of which rounding J could explain this much.
            rounding = EPS * np.diff(self._K.indptr) * np.abs(self._K.diagonal())
            doubt = rounding @ (W * W)
            if not SINGULAR * doubt.max() < 1:
                self._refuse((rounding * _dense(W[:, [doubt.argmax()]])[:, 0] ** 2).argmax(), False)
        self._logdet += 2 * np.log(pivots).sum()
        self._steps.append(Step(W, root, B, targets, noise))

    def _refuse(self, index: Any, imposing: bool) -> None:
        node = self._label(int(index))
        raise NotPositiveDefiniteError(
            f"The constraints or nearly exact observations at node {node!r} repeat one another to "
            "within rounding error. Remove the repeats."
            if imposing
            else "J is not positive definite even with the constraints and observations: the "
            f"model is still improper, or indefinite, at node {node!r}. Observe or constrain "
            "that part of it.",
            node,
        )

    def logdet(self) -> float:
        """Return the log determinant on the surface, in orthonormal coordinates."""
        return float(self._logdet)

    def mode(self, h: Values, targets: Values) -> Values:
        """Return the x that maximises hᵀx − xᵀJx/2 − |y − Gx|²/2 on Ax = b. `targets` is (b, y).

        Each correction acts on its own residual, so that precise rows cost no accuracy.
        """
        x = np.zeros(h.shape)
        x[self._fixed] = targets[self._fixing]
        x += self._solve_base(h - self._K.to_scipy() @ x if len(self._fixed) else h)
        goals = np.concatenate([targets, h, np.zeros((1, *h.shape[1:]))])
        for W, root, B, rows, _ in self._steps:
            x += W @ (root @ (goals[rows] - B @ x))
        return x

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
        return self._forward(self._solve_base(b), inputs[::-1])

    def sample(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` rows drawn from N(0, Σ): conditioning by kriging."""
        x = np.zeros((self.n, size))
        x[self._free] = self._base.sample(size, rng).T
        inputs = [rng.standard_normal((step.B.shape[0], size)) for step in self._steps]
        for step, u in zip(self._steps, inputs, strict=True):
            u *= 1.0 if step.noise is None else step.noise[:, None]
        return np.ascontiguousarray(self._forward(x, inputs).T)

    def inverse_diagonal(self) -> Values:
        variance, shrunk = self._rough_diagonal
        return self._repaired(variance.copy(), shrunk, selection(shrunk, self.n))

    def quadratic_forms(self, A: Any) -> Values:
        forms, shrunk = self._corrected(self._base.quadratic_forms(self._free_columns(A)), A)
        return self._repaired(forms, shrunk, sp.csr_array(A[shrunk]))

    def inverse_block(self, rows: Indices, columns: Indices) -> Values:
        place = np.full(self.n, -1, np.int32)
        place[self._free] = np.arange(place[self._free].size)
        i, j = place[rows], place[columns]
        block = np.zeros((len(rows), len(columns)))
        block[np.ix_(i >= 0, j >= 0)] = self._base.inverse_block(i[i >= 0], j[j >= 0])
        for step in self._steps:
            product = _dense(step.W[rows] @ step.W[columns].T)
            block += product if step.noise is None else -product
        for these, those, view in ((rows, columns, block), (columns, rows, block.T)):
            for batch in self._batches(np.flatnonzero(np.isin(these, self._rough_diagonal[1]))):
                view[batch] = self.solve(selection(these[batch], self.n).T.toarray("C"))[those].T
        return block

    @cached_property
    def _rough_diagonal(self) -> tuple[Values, Any]:
        variance = np.zeros(self.n)
        variance[self._free] = self._base.inverse_diagonal()
        return self._corrected(variance, None)

    def _corrected(self, forms: Values, A: Any) -> tuple[Values, Any]:
        """Apply the corrections to the variances of A's rows; also say which have cancelled."""
        added, removed = np.array(forms), np.zeros(len(forms))
        for step in self._steps:
            W = step.W if A is None else A @ step.W
            total = added if step.noise is None else removed
            total += (W * W) @ np.ones(W.shape[1])
        forms = added - removed
        return forms, np.flatnonzero(SHRINKAGE * forms < removed)

    def _repaired(self, forms: Values, shrunk: Any, A: sp.csr_array) -> Values:
        """Compute `forms[shrunk]` afresh from their rows A."""
        forms[shrunk] = 0
        unsettled = np.arange(len(shrunk))
        if self._constraints is not None and len(shrunk):  # a sum of constraints has no variance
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

    def _free_columns(self, A: Any) -> Any:
        return A if isinstance(self._free, slice) else A[:, self._free]

    def _solve_base(self, b: Values) -> Values:
        if isinstance(self._free, slice):
            return self._base.solve(b)
        x = np.zeros(b.shape)
        x[self._free] = self._base.solve(b[self._free])
        return x

    def _forward(self, x: Values, inputs: list[Values]) -> Values:
        for (W, root, B, _, noise), u in zip(self._steps, inputs, strict=True):
            x += W @ (u if noise is None else root @ (u - B @ x))
        return x


def _diagonal(values: Values, like: Any) -> Any:
    return sp.diags_array(values, format="csr") if sp.issparse(like) else np.diag(values)


def _dense(M: Any) -> Values:
    return M.toarray() if sp.issparse(M) else M

"""The information form by index: its density, and how data and constraints change it."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.echelon import DEPENDENT, Basis, log_volume, overlap, reduce_rows
from sparseggm.linalg.updates import plus_diagonal, plus_gram
from sparseggm.models.distribution import LOG_2PI
from sparseggm.models.lazy import Lazy, once
from sparseggm.models.observations import Observations, needs_lemma
from sparseggm.models.precision import Precision, unit_scale

# A point meets a constraint, and h ignores a flat direction, to within this share of the terms.
TOLERANCE = 1e-8
# A computed constraint, such as an eigenvector, has up to this share of noise where it should be 0.
NOISE = 1e-13
NO_ROWS = np.empty(0)


class Potential(Lazy):
    """exp(hᵀx − xᵀJx/2 − |y − Gx|²/2) on Ax = b, where `precision` holds J, G and A.

    h is None where it is zero. `centre` is the mode, if that is known without a solve.
    """

    def __init__(
        self,
        precision: Precision,
        h: Values | None = None,
        y: Values = NO_ROWS,
        b: Values = NO_ROWS,
        centre: Values | None = None,
    ) -> None:
        self.precision, self.h, self.y, self.b, self.centre = precision, h, y, b, centre

    @classmethod
    def centred(cls, precision: Precision, mean: Values) -> Potential:
        """Return the unconstrained potential with this mean."""
        rough = mean if precision.flat is None else precision.flat.remainder(mean)
        y = NO_ROWS if precision.G is None else precision.G @ mean
        return cls(precision, precision.rows @ rough, y, centre=mean)

    @property
    def sparse_h(self) -> Values:
        return np.zeros(self.precision.J.n) if self.h is None else self.h

    @property
    def full_h(self) -> Values:
        """The h that goes with J + GᵀG."""
        G = self.precision.G
        return self.sparse_h if G is None else self.sparse_h + G.T @ self.y

    @once
    def mode(self) -> Values:
        """A most likely point: the mean, unless the model is improper."""
        if self.centre is not None:
            return self.centre
        if self.h is None and not self.y.any() and not self.b.any():
            return self.sparse_h
        mode = self.precision.mode(self.sparse_h, self.y, self.b)
        if self.precision.improper is not None and self.h is not None:
            self._refuse_tilt(self.precision.improper, self.h, mode)
        return mode

    def mean(self) -> Values:
        self.precision.proper_factor()
        return self.mode

    def log_peak(self) -> float:
        """Return the log density at the mode."""
        return (self.precision.logdet - self.precision.rank * LOG_2PI) / 2

    def logpdf(self, X: Values) -> Values:
        """Return the log density at each column of X."""
        D = X - self.mode[:, None]
        density = self.log_peak() - self.precision.energy(D) / 2
        if self.precision.constraints is not None:
            A, diagonal = self.precision.constraints.rows, self.precision.J.diagonal()
            spread = np.where(diagonal > 0, diagonal, np.inf) ** -0.5 + np.abs(self.mode)
            allowed = TOLERANCE * (abs(A) @ (np.abs(X) + spread[:, None]))
            density[(np.abs(A @ D) > allowed).any(axis=0)] = -np.inf
        return density

    def log_evidence(self, data: Observations) -> float:
        """Return log p(y) = log p(x) + log p(y | x) − log p(x | y), at the posterior mean x.

        Every term is a residual, so nothing large cancels.
        """
        posterior = self.observed(data)
        x = posterior.mean()
        prior = self.log_peak() - self.precision.energy((x - self.mode)[:, None])[0] / 2
        noisy, exact = data.split_exact()
        evidence = prior + noisy.log_likelihood(x) - posterior.log_peak()
        if exact is not None:  # the two densities live on different surfaces
            if len(posterior.b) < len(self.b) + len(exact.y):
                raise ValueError(
                    "Observations with no noise that repeat one another, or a constraint, have no "
                    "density. Remove the repeats, or give them a positive noise_variance."
                )
            constraints = self.precision.constraints
            A = sp.csr_array((0, exact.n)) if constraints is None else constraints.rows
            surface, rows = posterior.precision.constraints, sp.vstack([A, exact.matrix()], "csr")
            assert surface is not None
            evidence += (log_volume(A) - surface.log_volume_of(rows)) / 2
        return float(evidence)

    def observed(self, data: Observations) -> Potential:
        """Return the posterior: J + HᵀR⁻¹H and h + HᵀR⁻¹y, or constraints where R is zero."""
        noisy, exact = data.split_exact()
        posterior = self._with_nodes(noisy) if noisy.H is None else self._with_rows(noisy)
        return posterior if exact is None else posterior.constrained(exact.matrix(), exact.y)

    def constrained(self, A: sp.csr_array, b: Values) -> Potential:
        """Return the potential on Ax = b as well."""
        p, n = self.precision, self.precision.J.n
        rows = A if p.constraints is None else sp.vstack([p.constraints.rows, A], "csr")
        values = np.append(self.b, b)
        # The common case, with b zero, needs no extra column.
        X = sp.hstack([rows, sp.csr_array(values[:, None])], "csr") if values.any() else rows
        scale = unit_scale(p.J)
        reduced, pivots = reduce_rows(X, n, _doubts(X, scale) if overlap(rows) else None)
        if values.any():
            reduced, values = reduced[:, :n], reduced[:, [n]].toarray()[:, 0]
        clashes = np.flatnonzero((pivots < 0) & (values != 0))
        if len(clashes):  # b may hold round-off in place of a zero
            allowed = abs(rows[clashes]) @ (NOISE / scale.clip(1) * (p.J.diagonal() > 0))
            clashes = clashes[np.abs(values[clashes]) > allowed]
        for clash in clashes[-1:]:
            row, index = rows[[clash]], clash - len(self.b)
            which = f"row {index}" if index >= 0 else "an earlier one"
            where = f"at node {p.nodes[row.indices[0]]!r}" if row.nnz else "which is all zero"
            raise ValueError(
                f"The constraints are inconsistent: {which}, {where}, contradicts the others by "
                f"{abs(values[clash]):.3g}. No x has Ax = b."
            )
        constraints = Basis(reduced, pivots).take(pivots >= 0)
        precision = p.constrained(constraints)
        return Potential(precision, self.h, self.y, values[pivots >= 0])

    def _with_nodes(self, data: Observations) -> Potential:
        p, weights = self.precision, 1 / data.noise
        J = plus_diagonal(p.J, data.indices, weights)
        h = np.bincount(data.indices, weights * data.y, J.n).astype(float, copy=False)
        if self.h is not None:
            h += self.h
        flat = p.flat and p.flat.vanishing_at(data.indices)
        precision = Precision(J, p.nodes, p.options, flat, p.G, p.constraints)
        return Potential(precision, h, self.y, self.b)

    def _with_rows(self, data: Observations) -> Potential:
        p, (H, targets) = self.precision, data.whitened()
        if p.G is not None:  # sorted anew, so that rows observed one by one do not pile up
            H, targets = sp.vstack([p.G, H], "csr"), np.append(self.y, targets)
        G, y = None, NO_ROWS
        if (apart := needs_lemma(H, p.J)).any():
            G, y, H, targets = H[apart], targets[apart], H[~apart], targets[~apart]
        J, h, flat, options = p.J, self.h, p.flat, p.options
        if H.nnz:
            J, h = plus_gram(J, H), self.sparse_h + H.T @ targets
            flat = flat and flat.orthogonal_to(H)
            options = options if len(J.data) == len(p.J.data) else options.for_new_pattern()
        return Potential(Precision(J, p.nodes, options, flat, G, p.constraints), h, y, self.b)

    def _refuse_tilt(self, improper: Basis, h: Values, mode: Values) -> None:
        terms = np.abs(h) + abs(self.precision.rows) @ np.abs(mode)
        tilted = np.abs(improper.rows @ h) > TOLERANCE * (abs(improper.rows) @ terms)
        if tilted.any():
            node = self.precision.nodes[improper.pivots[tilted.argmax()]]
            raise ValueError(
                f"h is not orthogonal to the null space, so the density grows without bound along "
                f"the flat direction through node {node!r}. Pass mean= instead of h."
            )


def _doubts(X: sp.csr_array, scale: Values) -> sp.csr_array:
    """Return sizes for the entries of [A b], beside which A's noise cannot pass for a constraint.

    Noise is tiny within its row both as written and at J's unit diagonal, so units don't make it.
    """
    sizes, n = abs(X), len(scale)
    A = sizes[:, :n]
    written, scaled = (M.max(axis=1).toarray().ravel() for M in (A, A @ sp.diags_array(1 / scale)))
    row, column = sizes.tocoo().coords
    floor = np.minimum(written[row], scaled[row] * np.append(scale, 0)[column])
    sizes.data += NOISE / DEPENDENT * floor
    return sizes

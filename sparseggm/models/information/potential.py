"""The information form by index: its density, and how data and constraints change it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.corrections.apart import MOST_ROWS, faint, kept_apart
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, held, sparse, stacked, taken
from sparseggm.linalg.updates import plus_diagonal, plus_gram
from sparseggm.models.distribution import LOG_2PI
from sparseggm.models.information.constraints import independent_rows
from sparseggm.models.information.observations import Observations
from sparseggm.models.information.precision import Precision

# A point meets a constraint, and h ignores a flat direction, to within this share of the terms.
TOLERANCE = 1e-8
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
        y = NO_ROWS if precision.G is None else precision.G @ mean
        return cls(precision, precision.rows @ precision.rough(mean), y, centre=mean)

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
        if (A := self.precision.constraints) is not None:
            density[self._off_the_surface(A, X, D)] = -np.inf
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
            evidence += (self.precision.log_volume - posterior.precision.log_volume) / 2
        return float(evidence)

    def observed(self, data: Observations) -> Potential:
        """Return the posterior: J + HᵀR⁻¹H and h + HᵀR⁻¹y, or constraints where R is zero."""
        noisy, exact = data.split_exact()
        posterior = (
            self._with_nodes(noisy) if self._fits_diagonal(noisy) else self._with_rows(noisy)
        )
        return posterior if exact is None else posterior.constrained(exact.matrix(), exact.y)

    def constrained(self, A: Rows, b: Values) -> Potential:
        """Return the potential on Ax = b as well."""
        own = self.precision.constraints
        A, b = held(A) if own is None else stacked([own, A]), np.concatenate([self.b, b])
        kept = independent_rows(A, b, self.precision, len(self.b))
        return Potential(self.precision.constrained(taken(A, kept)), self.h, self.y, b[kept])

    def _fits_diagonal(self, data: Observations) -> bool:
        """Say whether these are observations of single nodes that J would not round away."""
        p = self.precision
        if data.H is None and p.flat is not None and 0 < len(data.y) <= MOST_ROWS:
            return not faint(data.whitened()[0], p.J.diagonal(), p.flat).any()
        return data.H is None

    def _with_nodes(self, data: Observations) -> Potential:
        """Add noisy observations of single nodes, which change only J's diagonal."""
        p, weights = self.precision, 1 / data.noise
        J = plus_diagonal(p.J, data.indices, weights)
        h = np.bincount(data.indices, weights * data.y, J.n).astype(float, copy=False)
        if self.h is not None:
            h += self.h
        flat = p.flat and p.flat.vanishing_at(data.indices)
        precision = Precision(J, p.nodes, p.options, flat, p.G, p.constraints)
        return Potential(precision, h, self.y, self.b)

    def _with_rows(self, data: Observations) -> Potential:
        """Add noisy rows to J, or to G."""
        p, (H, targets) = self.precision, data.whitened()
        if p.G is not None:  # sorted anew, so that rows observed one by one do not pile up
            H, targets = stacked([p.G, H]), np.append(self.y, targets)
        apart = kept_apart(H, p.J, p.flat)
        G, y = (sparse(H[apart]), targets[apart]) if apart.any() else (None, NO_ROWS)
        H, targets = taken(H, ~apart), targets[~apart]
        J, h, flat, options = p.J, self.h, p.flat, p.options
        if H is not None:
            J, h = plus_gram(J, H), self.sparse_h + H.T @ targets
            flat = flat and flat.orthogonal_to(H)
            options = options if len(J.data) == len(p.J.data) else options.for_new_pattern()
        return Potential(Precision(J, p.nodes, options, flat, G, p.constraints), h, y, self.b)

    def _off_the_surface(self, A: Rows, X: Values, D: Values) -> Any:
        """Return a mask of the points X, at D from the mode, that break a constraint."""
        diagonal = self.precision.J.diagonal()
        usual = np.abs(self.mode) + np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        allowed = TOLERANCE * (abs(A) @ (np.abs(X) + usual[:, None]))
        return (np.abs(A @ D) > allowed).any(axis=0)

    def _refuse_tilt(self, improper: Basis, h: Values, mode: Values) -> None:
        """Raise if h pulls along a flat direction."""
        terms = np.abs(h) + abs(self.precision.rows) @ np.abs(mode)
        tilted = np.abs(improper.rows @ h) > TOLERANCE * (abs(improper.rows) @ terms)
        if tilted.any():
            node = self.precision.nodes[improper.pivots[tilted.argmax()]]
            raise ValueError(
                f"h is not orthogonal to the null space, so the density grows without bound along "
                f"the flat direction through node {node!r}. Pass mean= instead of h."
            )

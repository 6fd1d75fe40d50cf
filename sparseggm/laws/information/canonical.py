"""The canonical form: its density, and how data and constraints change it."""

from __future__ import annotations

import numpy as np

from sparseggm.labels import Labels
from sparseggm.laws.base import LOG_2PI
from sparseggm.laws.information.constraints import allowed_miss, finite_std, independent_rows
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import NO_VALUES, Mask, Values
from sparseggm.linalg.dense_rows import MOST_ROWS, for_the_border, weakly_informative
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import (
    Rows,
    choose_storage,
    scaled,
    select_rows,
    sparse,
    stacked,
)
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Terms, add
from sparseggm.linalg.updates import plus_diagonal, plus_gram, totals
from sparseggm.tolerances import EPS, FEASIBLE

# A mode is refined, up to so many times, while it may be this many standard deviations off.
MOST_REFINEMENTS, REFINED = 4, 1e-8


class CanonicalForm(Lazy):
    """exp(hᵀx − xᵀJx/2 − (y − Gx)ᵀR⁻¹(y − Gx)/2) on Ax = b. `precision` holds J, G, R and A.

    h is None where it is zero. `terms` are the precision's, with the targets that add up to this h.
    `centre` is the mode, if that is known without a solve.
    """

    def __init__(
        self,
        precision: Precision,
        nodes: Labels,
        terms: Terms,
        h: Values | None = None,
        y: Values = NO_VALUES,
        b: Values = NO_VALUES,
        centre: Values | None = None,
    ) -> None:
        self.precision, self.nodes, self.terms = precision, nodes, terms
        self.h, self.y, self.b, self.centre = h, y, b, centre

    @classmethod
    def of(
        cls,
        precision: Precision,
        nodes: Labels,
        h: Values | None = None,
        mean: Values | None = None,
        b: Values = NO_VALUES,
    ) -> CanonicalForm:
        """Return the form with this h, or with this mean before any constraints."""
        terms, y = precision.terms.with_linear_term(h, mean), np.zeros(precision.noise.shape)
        if mean is not None:
            h, y = terms.times(mean[:, None])[:, 0], precision.structure.G @ mean
        return cls(precision, nodes, terms, h, y, b, None if len(b) else mean)

    @property
    def structure(self) -> Structure:
        return self.precision.structure

    @property
    def sparse_h(self) -> Values:
        return np.zeros(self.precision.J.n) if self.h is None else self.h

    @property
    def full_h(self) -> Values:
        """The h that goes with J + GᵀR⁻¹G."""
        if not len(self.y):
            return self.sparse_h
        return self.sparse_h + self.structure.G.T @ (self.y / self.precision.noise)

    @property
    def is_centred(self) -> bool:
        """Whether there is no linear term, so that the mode is zero."""
        return self.h is None and not (self.y.any() or self.b.any())

    @property
    def mode(self) -> Values:
        """A most likely point: the mean, unless the model is improper."""
        return self._solution[0]

    @property
    def remainder(self) -> Values | None:
        """What rounding has left out of the mode, as a column, if that could matter."""
        return self._solution[1]

    @once
    def _solution(self) -> tuple[Values, Values | None]:
        if self.centre is not None:
            return self.centre, None
        if self.is_centred:
            return self.sparse_h, None
        targets = np.concatenate([self.b, self.y])[:, None]
        x = self.precision.solver.mode(self.sparse_h[:, None], targets)
        remainder = None if self.terms.assembled else self._refine(x, targets)
        if self.h is not None and self.structure.is_improper:
            self._refuse_tilt(self.structure.improper, self.h, x[:, 0])
        return x[:, 0], remainder

    def mean(self) -> Values:
        self.precision.solver.require_proper()
        return self.mode

    def logpdf(self, X: Values) -> Values:
        """Return the log density at each column of X."""
        D = self._from_mode(X)
        density = self._log_density(self.precision.logdet, D)
        if len(self.b):
            density[self._off_the_surface(X, D)] = -np.inf
        return density

    def log_prior(self, x: Values) -> float:
        """Return the log density at a point of the surface, with no factor if it can do without."""
        return self._log_density(self.precision.prior_logdet, self._from_mode(x[:, None]))[0]

    def log_evidence(self, data: Observations, posterior: CanonicalForm) -> float:
        """Return log p(y) = log p(x) + log p(y | x) − log p(x | y), at the posterior mean x.

        Every term is a sum of squared residuals, so nothing large cancels.
        """
        x = posterior.mean()
        noisy, exact = data.split_exact()
        evidence = self.log_prior(x) + noisy.log_likelihood(x) - posterior.precision.log_peak()
        if (remainder := posterior.remainder) is not None:  # x is that far from the peak
            evidence += posterior.precision.quadratic_forms(remainder)[0] / 2
        if exact is not None:  # the two densities live on different surfaces
            if len(posterior.b) < len(self.b) + len(exact.y):
                raise ValueError(
                    "Observations with no noise that repeat one another, or a constraint, have no "
                    "density. Remove the repeats, or give them a positive noise_variance."
                )
            before, after = (form.structure.log_gram_determinant for form in (self, posterior))
            evidence += (before - after) / 2
        return float(evidence)

    def observed(self, data: Observations) -> CanonicalForm:
        """Return the posterior: J + HᵀR⁻¹H and h + HᵀR⁻¹y, or constraints where R is zero."""
        noisy, exact = data.split_exact()
        posterior = (
            self._with_nodes(noisy) if self._fits_diagonal(noisy) else self._with_rows(noisy)
        )
        return posterior if exact is None else posterior.constrained(exact.matrix(), exact.y)

    def constrained(self, A: Rows, b: Values) -> CanonicalForm:
        """Return the form on Ax = b as well."""
        A, b = stacked([self.structure.A, choose_storage(A)]), np.concatenate([self.b, b])
        kept = independent_rows(A, b, self.precision, len(self.b))
        precision = self.precision.constrained(select_rows(A, kept))
        return CanonicalForm(precision, self.nodes, self.terms, self.h, self.y, b[kept])

    def with_backend(self, backend: Backend) -> CanonicalForm:
        precision = self.precision.with_backend(backend)
        return CanonicalForm(precision, self.nodes, self.terms, self.h, self.y, self.b, self.centre)

    def _log_density(self, logdet: float, D: Values) -> Values:
        """Return the log density at each column of D from the mode, on the surface."""
        return (logdet - self.structure.rank * LOG_2PI - self.precision.quadratic_forms(D)) / 2

    def _from_mode(self, X: Values) -> Values:
        mode, remainder = self._solution
        return X - mode[:, None] if remainder is None else X - mode[:, None] - remainder

    def _refine(self, x: Values, targets: Values) -> Values | None:
        """Improve x by iterative refinement from the terms, and return what x cannot hold.

        Rounding J and h moves x by up to about ε·√κ·‖x‖ standard deviations, at unit diagonal.
        """
        solver, diagonal = self.precision.solver, self.precision.J.diagonal()
        step, remainder = x, None
        for _ in range(MOST_REFINEMENTS):
            size = abs(np.einsum("i,i,i", step[:, 0], step[:, 0], diagonal))
            if EPS**2 * solver.condition * size <= REFINED**2:
                break
            misses = targets - stacked([self.structure.A, self.structure.G]) @ x
            step, before = solver.mode(self.terms.gradient(x), misses), x.copy()
            x += step
            remainder = step - (x - before)
        return remainder

    def _fits_diagonal(self, data: Observations) -> bool:
        """Say whether these are observations of single nodes that J would not round away."""
        if data.H is None and self.structure.declared and 0 < len(data.y) <= MOST_ROWS:
            H, null_space = (
                scaled(data.matrix(), data.noise**-0.5),
                self.structure.null_bound,
            )
            return not weakly_informative(H, self.precision.J.diagonal(), null_space).any()
        return data.H is None

    def _with_nodes(self, data: Observations) -> CanonicalForm:
        """Add noisy observations of single nodes, which change only J's diagonal."""
        p, weights = self.precision, 1 / data.noise
        J = plus_diagonal(p.J, data.indices, weights)
        pull = totals(data.indices, weights * data.y, J.n)
        terms = self.terms.plus_diagonal(totals(data.indices, weights, J.n), pull)
        structure = p.structure.with_nodes(J.pattern, data.indices)
        precision = Precision(J, structure, terms, p.label, p.backend, p.noise)
        return CanonicalForm(precision, self.nodes, terms, add(self.h, pull), self.y, self.b)

    def _with_rows(self, data: Observations) -> CanonicalForm:
        """Add noisy rows to J, or to G. Those of G are sorted anew, so that they do not pile up."""
        p = self.precision
        H = stacked([self.structure.G, data.matrix()])
        y, noise = np.append(self.y, data.y), np.append(p.noise, data.noise)
        whitened = scaled(H, noise**-0.5)
        dense = for_the_border(whitened, p.J, self.structure.null_bound)
        G, H = select_rows(H, dense), select_rows(H, ~dense)
        J, h, terms = p.J, self.h, self.terms
        if H.shape[0]:
            weights, targets = 1 / noise[~dense], y[~dense]
            if data.normal is None or len(self.y) or dense.any():
                J = plus_gram(J, select_rows(whitened, ~dense))
            else:
                J = data.normal.added_to(J, weights)
            h = add(h, H.T @ (weights * targets))
            terms = terms.plus_rows(H, weights, targets)
        structure = self.structure.with_rows(J.pattern, H, sparse(G) if dense.any() else G)
        precision = Precision(J, structure, terms, p.label, p.backend, noise[dense])
        return CanonicalForm(precision, self.nodes, terms, h, y[dense], self.b)

    def _off_the_surface(self, X: Values, D: Values) -> Mask:
        """Return a mask of the points X, at D from the mode, that break a constraint."""
        A, std = self.structure.A, finite_std(self.precision.J.diagonal())[:, None]
        sizes = abs(A) @ (np.abs(X) + np.abs(self.mode)[:, None] + std)
        allowed = allowed_miss(sizes, abs(A) @ (np.abs(D) + std))
        allowed += np.abs(A @ self.mode - self.b)[:, None]
        return np.count_nonzero(np.abs(A @ D) > allowed, axis=0) > 0

    def _refuse_tilt(self, improper: Basis, h: Values, mode: Values) -> None:
        """Raise if h pulls along a null vector."""
        sizes = np.abs(h) + abs(self.precision.rows) @ np.abs(mode)
        tilted = np.abs(improper.rows @ h) > FEASIBLE * (abs(improper.rows) @ sizes)
        if tilted.any():
            node = self.nodes[improper.pivots[tilted.argmax()]]
            raise ValueError(
                f"h is not orthogonal to the null space, so the density grows without bound along "
                f"the flat direction through node {node!r}. Pass mean= instead of h."
            )

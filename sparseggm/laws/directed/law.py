"""The directed form: each node is a linear function of its parents, plus its own noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.labels.arrays import complement
from sparseggm.laws.base import LOG_2PI, Law, union_of
from sparseggm.laws.covariance.law import CovarianceLaw, require_dense
from sparseggm.laws.covariance.linear import LinearLaw
from sparseggm.laws.directed.marginal import DirectedMarginal, Origin
from sparseggm.laws.directed.moral import moralise
from sparseggm.laws.directed.views import Conditional, Joint
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.lazy import once
from sparseggm.linalg.acyclic import variances as acyclic_variances
from sparseggm.linalg.acyclic.arcs import Arcs
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.compressed import Compressed, without_nodes
from sparseggm.linalg.equations.gram_determinant import log_gram_determinant
from sparseggm.linalg.equations.rows import SMALL, Rows, dense, scaled
from sparseggm.structure.d_separation import DirectedSearch
from sparseggm.tolerances import CONSISTENT, LEVEL_ROUND_OFF

# A covariance matrix keeps under seven digits of a noise that is this share of its node's variance.
# The covariance form then holds a factor instead.
PRECISE_SHARE = 1e-9
# In the units of `acyclic_variances`, building and ordering J costs this much, plus this much
# for each pair in a family. A flop of its factor costs this much.
LEAST_COST, PAIR_COST, FLOP_COST = 2**21, 500, 0.3
# The Woodbury identity takes this many flops for each node and pair of dense rows.
WOODBURY_FLOPS = 6
# Questions about this few nodes go to their dense covariance, if its correlations keep this least
# eigenvalue, and so ten digits.
FEW_NODES, LEAST_EIGENVALUE = 64, 1e-5


class DirectedLaw(Law):
    """x = intercept + Bᵀx + noise, where `children` holds B's finite, nonzero weights."""

    form = "directed"

    def __init__(
        self, nodes: Labels, children: Compressed, noise: Values, intercept: Values
    ) -> None:
        self.nodes, self.noise, self.intercept = nodes, noise, intercept
        self.determined = (noise == 0).nonzero()[0]
        self.arcs = Arcs(children, nodes.label)

    def intervene(self, indices: Indices, values: Values) -> DirectedLaw:
        free = complement(indices, len(self))
        children, pushed = without_nodes(self.arcs.children, free, indices, values)
        intercept = (self.intercept + pushed)[free]
        return DirectedLaw(self.nodes.take(free), children, self.noise[free], intercept)

    @once
    def search(self) -> DirectedSearch:
        return DirectedSearch(self.arcs.parents[:2], self.arcs.children[:2])

    @once
    def _residuals(self) -> Rows:
        """I − Bᵀ, which takes x to intercept + noise."""
        return self.arcs.residuals(dense=len(self) ** 2 <= SMALL)

    @once
    def moral(self) -> InformationLaw:
        """The information form. It is constrained if a node has no noise."""
        equations = self._residuals, self.noise, self.intercept
        return Explicit(moralise(self.arcs, *equations, self.mean(), self.nodes))

    def to_covariance(self, indices: Indices) -> CovarianceLaw:
        require_dense(len(indices))
        covariance = self.covariance(indices, indices)
        mean, nodes, noise = self.mean()[indices], self.nodes.take(indices), self.noise[indices]
        is_lost = (noise > 0) & (noise < PRECISE_SHARE * covariance.diagonal())
        if len(indices) < len(self) or not is_lost.any():
            return CovarianceLaw(mean, covariance, nodes)
        F = self.arcs.push_down(np.diag(np.sqrt(self.noise)))[indices]
        return LinearLaw(mean, F, np.linalg.norm(F, axis=1), nodes)

    @once
    def _means(self) -> Values:
        return self._finite(self.arcs.push_down(self.intercept[:, None].copy())[:, 0], "mean")

    @once
    def _variances(self) -> Values:
        along_arcs = partial(acyclic_variances.variances, self.arcs, self.noise)
        return self._finite(self._cheapest(along_arcs, lambda model: model.variance()), "variance")

    def _cheapest(
        self, along_arcs: Callable[[float], Values | None], from_model: Callable[[Law], Values]
    ) -> Values:
        """Answer along the arcs, given a budget, unless J is cheaper and can be factorised."""
        starts = self.arcs.parents.indptr
        pairs = np.square(starts[1:] - starts[:-1] + 1.0)
        building = LEAST_COST + PAIR_COST * np.minimum(pairs, len(self)).sum()  # or a dense row
        if (found := along_arcs(building)) is not None:
            return found
        with suppress(NotPositiveDefiniteError, MemoryError):
            factorising = FLOP_COST * _flops(self.moral)
            found = along_arcs(factorising) if factorising > building else None
            return from_model(self.moral) if found is None else found
        return cast(Values, along_arcs(math.inf))

    def _finite(self, values: Values, name: str) -> Values:
        """Return a value per node, or name the first at which they overflow."""
        if not (finite := np.isfinite(values)).all():
            node = self.nodes[self.arcs.order[finite[self.arcs.order].argmin()]]
            raise OverflowError(
                f"The {name} of node {node!r} is too large for floating point: "
                "the weights multiply up along the paths that lead to it."
            )
        return values

    def _bounded(self, values: Values) -> Values:
        """Return results that the variances bound, so that those can name any overflow."""
        if not np.isfinite(values).all():
            self.variance()
        return values

    @once
    def _log_pseudo_determinant(self) -> float:
        """The log of the product of the covariance's nonzero eigenvalues."""
        volume = np.log(self.noise[self.noise > 0]).sum()
        if len(self.determined):
            # As det(I − Bᵀ) = 1, the surface stretches the noise as much as its normals do.
            volume += log_gram_determinant(self._residuals[self.determined])
        return float(volume)

    def dimension(self) -> int:
        return len(self) - len(self.determined)

    def mean(self) -> Values:
        return self._means

    def variance(self) -> Values:
        return self._variances

    def covariance(self, rows: Indices, columns: Indices) -> Values:
        if len(rows) < len(columns):
            return self.covariance(columns, rows).T
        return self._bounded(self.arcs.covariance(self.noise, rows, columns))

    def quadratic_forms(self, A: Rows) -> Values:
        along_arcs = partial(acyclic_variances.quadratic_forms, self.arcs, self.noise, A)
        if not sparse.issparse(A):
            return self._bounded(cast(Values, along_arcs(math.inf)))
        return self._bounded(self._cheapest(along_arcs, lambda model: model.quadratic_forms(A)))

    def deviations(self, size: int, rng: np.random.Generator) -> Values:
        noise = rng.standard_normal((len(self), size))
        noise *= np.sqrt(self.noise)[:, None]
        return self._bounded(self.arcs.push_down(noise).T)

    def logpdf(self, points: Values) -> Values:
        noise = (self._residuals @ points.T).T - self.intercept
        precision = np.divide(1, self.noise, out=np.zeros(len(self)), where=self.noise > 0)
        density = -(np.square(noise) @ precision + self.dimension() * LOG_2PI) / 2
        if len(fixed := self.determined):
            slack = CONSISTENT * (np.abs(points - self.mean()) + np.sqrt(self.noise))
            allowed = abs(self._residuals[fixed]) @ (slack + LEVEL_ROUND_OFF * np.abs(points)).T
            density[(np.abs(noise[:, fixed]) > allowed.T).any(axis=1)] = -np.inf
        return density - self._log_pseudo_determinant / 2

    def squares(self) -> tuple[Rows, Values]:
        noisy = np.flatnonzero(self.noise)
        return self._residuals[noisy], 1 / self.noise[noisy]

    def narrowed(self, *groups: Indices) -> tuple[Law, Sequence[Indices]]:
        nodes, places = union_of(groups)
        if 0 < len(nodes) <= FEW_NODES:
            few = self.to_covariance(nodes)
            if (std := np.sqrt(few.variance())).all():
                correlation = few.matrix / std / std[:, None]
                if np.linalg.eigvalsh(correlation)[0] > LEAST_EIGENVALUE:
                    return few, places
        return self, groups

    def correlation_given_rest(self, rows: Indices, columns: Indices) -> Values:
        """Only these nodes' own equations and their children's say anything of them."""
        if len(self.determined):
            return self.moral.correlation_given_rest(rows, columns)
        left, right = (self._unit_columns(nodes) for nodes in (rows, columns))
        return np.where(rows[:, None] == columns, 1.0, (0.0 - dense(left.T @ right)).clip(-1, 1))

    def _unit_columns(self, nodes: Indices) -> Rows:
        """Return these columns of the whitener D^(−1/2)·(I − Bᵀ), at length one."""
        W = scaled(self._residuals[:, nodes], self.noise**-0.5)
        return scaled(W, (W * W).sum(axis=0) ** -0.5, axis=1)

    def gain(self, wanted: Indices, known: Indices, conditional: Law) -> Values:
        if isinstance(conditional, Conditional) and (kriging := conditional.kriging) is not None:
            return kriging.W[wanted] @ kriging.root
        return self.moral.gain(wanted, known, conditional)

    def marginal(self, indices: Indices) -> InformationLaw:
        return DirectedMarginal(Joint(self).marginal(indices), Origin(self, indices))

    def condition(self, indices: Indices, values: Values) -> InformationLaw:
        if len(self.determined) or not 0 < len(indices) <= FEW_NODES:
            return self.moral.condition(indices, values)
        return Conditional(self, indices, values)


def _flops(law: InformationLaw) -> float:
    """Return about how much work factorising it takes."""
    structure = law.canonical.structure
    return structure.analysis.flops + WOODBURY_FLOPS * len(law) * structure.G.shape[0] ** 2

"""The gradient of a graphical model's evidence, from the selected inverse.

Let Σ₀ be the prior's covariance, Σ the posterior's, and d the posterior's mode less the prior's
mean μ. Then log p(y) has the derivative tr((Σ₀ − Σ − ddᵀ)J′)/2 + dᵀJμ′. Under Laplace's
approximation the weights move with the mode, which adds vᵀ(Jμ′ − J′d), where v is the `skew`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sparseggm.fitting.protocol import NO_INFORMATION, Dataset, Evaluation, Neighbours, Point
from sparseggm.laws.blocks import independent_blocks
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.covariance import forms_by_pairs
from sparseggm.linalg.derivatives import Derivative, SelectedInverse
from sparseggm.linalg.equations.rows import Rows, sparse
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.updates import totals

# A sum whose terms are this many times its size starts to lose digits.
CANCELLING = 100


class Variate(NamedTuple):
    """How a parameter moves y's distribution N(m, V): V′V⁻¹(y − m) = q − Hu, and m′ = Hμ′."""

    u: Values
    q: Values | None
    shift: Values | None  # μ′


class AtMode(Evaluation[InformationLaw]):
    """A prior, and its posterior around the `mode`.

    `data` are the noisy rows, with the inverses of their weights as the noise.
    """

    def __init__(
        self,
        dataset: Dataset[InformationLaw],
        point: Point[InformationLaw],
        data: Observations,
        form: CanonicalForm,
        mode: Values,
    ) -> None:
        self.dataset, self.point, self.prior = dataset, point, point.model.canonical
        self.data, self.form, self.mode = data, form, mode
        self._inverse = SelectedInverse(form.precision)
        self._prior_inverses: dict[int, SelectedInverse] = {}

    @abstractmethod
    def _through_dispersion(self, pair: Neighbours[InformationLaw]) -> tuple[float, Values]:
        """Return the derivative that comes through the likelihood, and its variate's q."""

    @property
    def skew(self) -> Values:
        """v = ΣHᵀ(s ⊙ ℓ‴)/2, where s holds `row_variances`."""
        return np.zeros(len(self.mode))

    def differentiate(
        self, pairs: Iterable[Neighbours[InformationLaw]], with_information: bool
    ) -> tuple[Values, Values]:
        parts = list(map(partial(self._along, with_information=with_information), pairs))
        slopes, variates = np.array([slope for slope, _ in parts]), [each for _, each in parts]
        return slopes, self._information(variates) if with_information else NO_INFORMATION

    def _along(
        self, pair: Neighbours[InformationLaw], with_information: bool
    ) -> tuple[float, Variate]:
        below, above = pair.below.model, pair.above.model
        if not all(_differ_only_in_j_and_h(self.prior, law.canonical) for law in (below, above)):
            return self._by_differences(pair)
        slope, u, q, shift = 0.0, np.zeros(len(self.mode)), None, None
        if below is not above:
            for nodes, change in _changes(pair, self.point.model):
                if (rate := change.rate()) == 0:
                    continue
                slope += self._through_j(nodes, change, rate)
                if with_information:
                    u[nodes] = change.relative_times(self._d[nodes, None])[:, 0]
            if (pull := self._mean_pull(pair)) is not None:
                slope += float(np.einsum("i,i", pull[:, 0], self._d + self.skew))
                shift = self.prior.precision.solver.solve(pull)[:, 0] if with_information else None
        if pair.below.dispersions != pair.above.dispersions:
            more, q = self._through_dispersion(pair)
            slope += more
        return slope, Variate(u, q, shift)

    def _information(self, variates: Sequence[Variate]) -> Values:
        """Return the average information, (V′V⁻¹r)ᵀV⁻¹(V′V⁻¹r)/2 + m′ᵀV⁻¹m′.

        Gilmour, Thompson and Cullis, "Average information REML" (1995). Each form in V⁻¹ is the
        least value of (q − Ht)ᵀW(q − Ht) + (t − u)ᵀJ(t − u), a sum of squares that takes one solve.
        """
        count, data, prior = len(variates), self.data, self.prior.precision
        shifts = {k: each.shift for k, each in enumerate(variates) if each.shift is not None}
        qs = {k: each.q for k, each in enumerate(variates) if each.q is not None}
        U = np.column_stack([*(each.u for each in variates), *shifts.values()])
        pulls = prior.times(U)
        for k, q in qs.items():
            pulls[:, k] += data.transposed_times(q / data.noise)
        T = self._inverse.solver.solve(pulls)
        R = data.times(T)
        for k, q in qs.items():
            R[:, k] -= q
        R /= np.sqrt(data.noise)[:, None]
        T -= U
        forms = R.T @ R + T.T @ prior.times(T)
        information = forms[:count, :count] / 2
        information[np.ix_(list(shifts), list(shifts))] += forms[count:, count:]
        return (information + information.T) / 2

    @once
    def row_variances(self) -> Values:
        """The diagonal of HΣHᵀ."""
        data, inverse = self.data, self._inverse
        if data.H is None:
            return inverse.variance[data.indices]
        forms = np.full(len(data.y), np.nan)
        if data.normal and self._rows_are_in_j:
            pairs = data.normal.pattern
            forms = forms_by_pairs(Symmetric(*pairs, inverse.at(pairs)), data.normal.H)
        if (left := np.isnan(forms)).any():
            forms[left] = inverse.solver.quadratic_forms(data.H[left])
        return forms

    @once
    def edf(self) -> tuple[Values, Values] | None:
        """The diagonal of ΣHᵀWH, whose sum is the effective degrees of freedom, and its sizes."""
        data = self.data
        if not self._rows_are_in_j:
            return None
        if data.H is None:
            shares = self._inverse.variance * totals(data.indices, 1 / data.noise, data.n)
            return shares, shares
        if data.normal is None:
            return None
        return self._inverse.diagonal_of_product(data.normal.weighted(1 / data.noise))

    @once
    def _prior_shares(self) -> tuple[Values, Values]:
        return self._inverse.diagonal_of_product(self.prior.precision.J)

    @property
    def _rows_are_in_j(self) -> bool:
        return len(self.form.y) == len(self.prior.y) == 0 and len(self.form.b) == len(self.prior.b)

    @once
    def _d(self) -> Values:
        return self.mode - self.prior.mode

    def _through_j(self, nodes: slice, change: Derivative, rate: float | None) -> float:
        """Return the derivative that comes through one block's J."""
        if rate is None:
            trace = change.of_logdet(self._prior_inverses) - change.trace(
                self._inverse, nodes.start
            )
        else:
            trace = self._degrees_of_freedom(nodes, change)
        scale, M = (1.0, change) if rate is None else (rate, change.at)  # J′ = scale·M
        d, v = self._d[nodes, None], self.skew[nodes]
        skewed = v @ M.times(d)[:, 0] if v.any() else 0.0
        return scale * ((trace - M.quadratic_forms(d)[0]) / 2 - skewed)

    def _degrees_of_freedom(self, nodes: slice, change: Derivative) -> float:
        """Return tr((Σ₀ − Σ)J) for a block.

        The diagonals of ΣJ and ΣHᵀWH add up to the block's dimension. The first cancels where the
        prior is stiff, and the second where the data are precise, so take the sounder one.
        """
        structure, (shares, sizes) = change.at.structure, self._prior_shares
        size = sizes[nodes].sum()
        other = self.edf if size > CANCELLING * structure.dimension else None
        if other is not None and other[1][nodes].sum() < size:
            return other[0][nodes].sum() - (structure.dimension - structure.rank)
        return structure.rank - shares[nodes].sum()

    def _mean_pull(self, pair: Neighbours[InformationLaw]) -> Values | None:
        """Return Jμ′ = h′ − J′μ, or None if the prior's mean stays where it is."""
        low, high = pair.below.model.canonical, pair.above.model.canonical
        if low.is_centred and high.is_centred:
            return None
        if low.centre is not None and high.centre is not None and (low.centre == high.centre).all():
            return None
        mean = self.prior.mode[:, None]
        return (high.terms.gradient(mean) - low.terms.gradient(mean)) / pair.width

    def _by_differences(self, pair: Neighbours[InformationLaw]) -> tuple[float, Variate]:
        """Difference the evidence itself, for a parameter that moves constraints or dense rows."""
        ends = []
        for point in pair[:2]:
            end = self.dataset.evaluate(point)
            assert isinstance(end, AtMode)
            ends.append((end.log_evidence, self.data.times(end.mode), end.prior.mode))
        slope, q, shift = ((high - low) / pair.width for low, high in zip(*ends, strict=True))
        return slope, Variate(np.zeros(len(self.mode)), q, shift)


def _changes(
    pair: Neighbours[InformationLaw], at: InformationLaw
) -> Iterator[tuple[slice, Derivative]]:
    """Yield each block's nodes, and the derivative of its precision."""
    blocks = map(independent_blocks, (pair.below.model, at, pair.above.model))
    for (_, low), (nodes, middle), (_, high) in zip(*blocks, strict=True):
        yield nodes, Derivative(low.precision, middle.precision, high.precision, pair.width)


def _differ_only_in_j_and_h(first: CanonicalForm, second: CanonicalForm) -> bool:
    return first is second or (
        same_surface(first, second)
        and _are_equal(first.structure.G, second.structure.G)
        and _are_equal(
            first.structure.sparse_null_space.rows, second.structure.sparse_null_space.rows
        )
        and np.array_equal(first.y, second.y)
        and np.array_equal(first.precision.noise, second.precision.noise)
    )


def same_surface(first: CanonicalForm, second: CanonicalForm) -> bool:
    """Say whether two forms have the same constraints."""
    return np.array_equal(first.b, second.b) and _are_equal(first.structure.A, second.structure.A)


def _are_equal(A: Rows, B: Rows) -> bool:
    if A.shape != B.shape or not A.shape[0]:
        return A.shape == B.shape
    A, B = sparse(A), sparse(B)
    return all(map(np.array_equal, (A.indptr, A.indices, A.data), (B.indptr, B.indices, B.data)))

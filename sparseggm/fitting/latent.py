"""Data that observe a graphical model through the rows of H, and those with Gaussian noise."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sparseggm.fitting.gradient import AtMode, Variate, block_slices, blocks_of
from sparseggm.fitting.protocol import Dataset, Model, Neighbours, Point
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.laws.information.observations import Observations
from sparseggm.lazy import Lazy, once
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.rows import column_counts, is_dense
from sparseggm.linalg.normal import NormalMatrix
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.information import information_law_of
from sparseggm.models.observations import NOISE, ObservedRows, checked_noise

# A block is a field, with a range to choose, if its connected pieces have this many nodes each.
FIELD = 20
# Rounding hides a field's mean row sum below this share of its diagonal.
LEAST_ROW_SUM = 1e-9


class LatentData(Lazy, Dataset[InformationLaw, Variate]):
    def __init__(self, prior: InformationLaw, rows: ObservedRows) -> None:
        if not len(rows.y):
            raise ValueError("There are no data: y is empty, or all of it is missing.")
        self.rows, self._first = rows, prior
        self._normal = None if rows.H is None or is_dense(rows.H) else NormalMatrix(rows.H)

    _spread: float
    """The variance that the data suggest for Hx. Each part starts with all of it, since the climb
    is quicker from variances that are too large."""

    def read(self, model: Model) -> InformationLaw:
        law = information_law_of(model, "What build returns")
        if len(law.nodes) != len(self.rows.nodes):
            raise TypeError(
                f"build must always return a model on the same nodes, but it gave one of "
                f"{len(self.rows.nodes):,} nodes and then one of {len(law.nodes):,}."
            )
        return law

    def observations(self, y: Values, noise: Values | float) -> Observations:
        return self.rows.with_noise(noise)._replace(y=y, normal=self._normal)

    def log_scales(self, point: Point[InformationLaw]) -> Values:
        """Return each node's variance given the others, and for each field how far it reaches.

        That is J's mean diagonal over its mean row sum: a power of the range, in cells.
        """
        blocks, diagonal = blocks_of(point.model), point.model.canonical.precision.J.diagonal()
        reaches = []
        for k, nodes in self._fields:
            row_sum = abs(blocks[k].precision.J.data.sum() / diagonal[nodes].sum())
            reaches.append(1 / (row_sum + LEAST_ROW_SUM) / _suitable_reach(nodes))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.concatenate([self._suitable_precisions / diagonal, reaches]))

    def scale_weights(self) -> Values:
        sizes = np.array([len(block.nodes) for block in blocks_of(self._first)])
        return np.append(np.repeat(1 / sizes.clip(1), sizes), np.ones(len(self._fields)))

    @once
    def _suitable_precisions(self) -> Values:
        """Those that give each node that variance. An unseen one is like its block's others."""
        squares, counts = np.ones((2, len(self.rows.nodes)))
        if (H := self.rows.H) is not None:
            squares, counts = (H * H).sum(axis=0), column_counts(H).astype(np.float64)
        for nodes in block_slices(self._first):
            typical = squares[nodes].sum() / max(counts[nodes].sum(), 1)
            squares[nodes][counts[nodes] == 0] = typical or 1.0
        for _, nodes in self._fields:  # its variance is about this many times that given the others
            squares[nodes] *= max(1, np.sqrt(_suitable_reach(nodes)) / 3)
        return squares / counts.clip(1) / self._spread

    @once
    def _fields(self) -> list[tuple[int, slice]]:
        blocks = zip(blocks_of(self._first), block_slices(self._first), strict=True)
        return [(k, nodes) for k, (form, nodes) in enumerate(blocks) if _is_field(form)]


def _is_field(form: CanonicalForm) -> bool:
    from sparseggm.structure.separation import UndirectedSearch

    J = form.precision.J
    if form.structure.declared or len(J.data) <= J.n:
        return False
    return J.n >= FIELD * (UndirectedSearch(J.pattern).components([]).max() + 1)


def _suitable_reach(nodes: slice) -> float:
    """Return one for a range between a field's cells and its whole extent."""
    return (nodes.stop - nodes.start) ** (2 / 3)


class Measurements(LatentData):
    """y = Hx + Gaussian noise, whose variance is a parameter unless `rows` hold it."""

    def __init__(self, prior: InformationLaw, rows: ObservedRows) -> None:
        super().__init__(prior, rows)
        self.own = () if NOISE in rows.columns else (NOISE,)
        if not self.own:
            checked_noise(rows, rows.columns[NOISE])

    def at(self, own: Mapping[str, float]) -> Observations:
        if not self.own:
            return self.observations(self.rows.y, self.rows.columns[NOISE])
        if not own[NOISE] > 0:
            raise ValueError(f"A free {NOISE} must be positive, but is {own[NOISE]}.")
        return self.observations(self.rows.y, checked_noise(self.rows, np.array(own[NOISE])))

    def evaluate(self, point: Point[InformationLaw]) -> Exact:
        return Exact(self, point)

    def log_scales(self, point: Point[InformationLaw]) -> Values:
        noise = np.log([point.own[name] / self._spread for name in self.own])
        return np.append(super().log_scales(point), noise)

    def scale_weights(self) -> Values:
        return np.append(super().scale_weights(), np.ones(len(self.own)))

    @once
    def _spread(self) -> float:  # type: ignore[override]
        y, prior = self.rows.y, self._first.canonical
        # Nothing flat may be there to take up the data's level.
        centre = y.mean() if prior.structure.declared or not prior.is_centred else 0.0
        return float(np.mean((y - centre) ** 2) or np.mean(y**2) or 1.0)


class Exact(AtMode):
    """The posterior given Gaussian data."""

    def __init__(self, dataset: Measurements, point: Point[InformationLaw]) -> None:
        prior, data = point.model.canonical, dataset.at(point.own)
        form = prior.observed(data)
        super().__init__(dataset, point, data.split_exact()[0], form, form.mean())
        self.log_evidence = prior.log_evidence(data, form)

    def over_nodes(self) -> Distribution:
        return wrap(Explicit(self.form))

    def _own_derivative(self, pair: Neighbours[InformationLaw]) -> tuple[float, Values]:
        data, noise = self.data, self.point.own[NOISE]
        rate = (pair.above.own[NOISE] - pair.below.own[NOISE]) / pair.width / noise
        residuals = data.y - data.times(self.mode)
        shares = self.row_variances / noise if self.data_shares is None else self.data_shares[0]
        squares = np.einsum("i,i", residuals, residuals) / noise
        return rate * (squares + shares.sum() - len(data.y)) / 2, rate * residuals

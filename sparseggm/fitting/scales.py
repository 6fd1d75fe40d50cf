"""How far a prior's variances and ranges are from those that would suit the data.

These are rules of thumb. They choose the start and bound the steps, and do not move the maximum.
"""

from __future__ import annotations

import numpy as np

from sparseggm.laws.blocks import independent_blocks
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.rows import Rows, column_counts

# A block is a field, with a range to choose, if its connected pieces have this many nodes each.
FIELD = 20
# Rounding hides a field's mean row sum below this share of its diagonal.
LEAST_ROW_SUM = 1e-9


class Scales:
    """One for each node and each field. Every block's nodes weigh 1 together, as does a field."""

    def __init__(self, prior: InformationLaw, H: Rows | None, spread: float) -> None:
        """Each block is to give Hx the variance `spread`: the search is quicker from above."""
        self.spread, blocks = spread, list(independent_blocks(prior))
        self._is_field = [_is_field(form) for _, form in blocks]
        squares, counts = np.ones((2, len(prior)))
        if H is not None:
            squares, counts = (H * H).sum(axis=0), column_counts(H).astype(np.float64)
        for (nodes, form), is_field in zip(blocks, self._is_field, strict=True):
            typical = squares[nodes].sum() / max(counts[nodes].sum(), 1)
            squares[nodes][counts[nodes] == 0] = typical or 1.0
            if is_field:  # its variance is about this many times that given the other nodes
                squares[nodes] *= max(1, np.sqrt(_suitable_reach(form)) / 3)
        self._precisions = squares / counts.clip(1) / spread  # Jᵢᵢ = mean(Hᵢ²) / spread
        sizes = np.array([len(form.nodes) for _, form in blocks])
        self.weights = np.append(np.repeat(1 / sizes.clip(1), sizes), np.ones(sum(self._is_field)))

    def logs(self, prior: InformationLaw) -> Values:
        """Return those of each node's variance given the others, and of each field's reach.

        That is J's mean diagonal over its mean row sum: a power of the range, in cells.
        """
        diagonal, reaches = prior.canonical.precision.J.diagonal(), []
        for (nodes, form), is_field in zip(independent_blocks(prior), self._is_field, strict=True):
            if is_field:
                row_sum = abs(form.precision.J.data.sum() / diagonal[nodes].sum())
                reaches.append(1 / (row_sum + LEAST_ROW_SUM) / _suitable_reach(form))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.concatenate([self._precisions / diagonal, reaches]))


def _is_field(form: CanonicalForm) -> bool:
    from sparseggm.structure.separation import UndirectedSearch

    J = form.precision.J
    if form.structure.declared or len(J.data) <= J.n:
        return False
    return J.n >= FIELD * (UndirectedSearch(J.pattern).components([]).max() + 1)


def _suitable_reach(form: CanonicalForm) -> float:
    """Return one for a range between a field's cells and its whole extent."""
    return len(form.nodes) ** (2 / 3)

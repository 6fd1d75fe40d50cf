"""What a solver is asked to invert."""

from typing import NamedTuple, NoReturn, SupportsInt

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.analysis import Analysis, Backend, analyse
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, largest, stacked
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Terms
from sparseggm.linalg.updates import plus_diagonal, totals

# Rows that outweigh a node's prior, or their own noise, by this factor would round that away.
OVERWHELMING = 1e5

IMPROPER = (
    "J is not positive definite even with the constraints and observations: the model is still "
    "improper, or indefinite, at node {!r}. Observe or constrain that part of it."
)
REPEATED = "The constraints at node {!r} repeat one another to within rounding. Remove the repeats."


class System(NamedTuple):
    """J + GᵀR⁻¹G on the surface Ax = 0, where R holds the `noise` variances.

    `null_space` is that of J alone. `terms` is None if they know no more than J does.
    """

    J: Symmetric
    structure: Structure
    null_space: Basis
    noise: Values
    terms: Terms | None
    label: Label
    backend: Backend

    def rows(self) -> Rows:
        """Return A's rows, and then G's."""
        return stacked([self.structure.A, self.structure.G])

    def plus_diagonal(self, nodes: Indices, weights: Values) -> "System":
        """Add to J's diagonal at these distinct nodes."""
        if not len(nodes):
            return self
        terms = self.terms and self.terms.plus_diagonal(totals(nodes, weights, self.J.n))
        return self._replace(J=plus_diagonal(self.J, nodes, weights), terms=terms)

    def analysis(self) -> Analysis:
        """Return J's analysis: the structure's, unless J has gained diagonal entries."""
        if self.J.indices is self.structure.pattern.indices:
            return self.structure.analysis
        return analyse(self.J.pattern, self.structure.ordering)

    def refuse(self, fault: str, index: SupportsInt) -> NoReturn:
        node = self.label(int(index))
        raise NotPositiveDefiniteError(fault.format(node), node)

    def refuse_repeats(self, rows: Rows, pivots: Indices) -> None:
        """Raise if a row has found no pivot."""
        if (repeats := pivots < 0).any():
            self.refuse(REPEATED, largest(rows[repeats][:, : self.J.n])[0].max(initial=0))


def conditional_std(diagonal: Values) -> Values:
    """Return each node's standard deviation given the others: the weights for choosing pivots.

    Rows that share a far vaguer node than their pivots look parallel, and lose their digits.
    """
    return 1 / np.sqrt(np.maximum(np.abs(diagonal), 0.25 / URGENT**2))

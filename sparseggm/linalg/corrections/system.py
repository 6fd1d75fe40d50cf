"""What the corrections are asked to invert."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, largest, stacked, taken
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Label, Symmetric

# Rows that outweigh a node's prior, or their own noise, by this factor would round that away.
OVERWHELMING = 1e5

IMPROPER = (
    "J is not positive definite even with the constraints and observations: the model is still "
    "improper, or indefinite, at node {!r}. Observe or constrain that part of it."
)
REPEATED = "The constraints at node {!r} repeat one another to within rounding. Remove the repeats."


class System(NamedTuple):
    """J + GᵀG on the surface Ax = 0. A's rows are independent, and `flat` spans J's null space.

    Each of those three is None if it has no rows. `factorise(K, label, probe)` is sparse.
    """

    J: Symmetric
    flat: Basis | None
    A: Rows | None
    G: Rows | None
    factorise: Callable[..., Factor]
    label: Label

    def rows(self) -> Rows:
        """Return A's rows, and then G's."""
        return stacked([M for M in (self.A, self.G) if M is not None])

    def refuse(self, fault: str, index: Any) -> NoReturn:
        node = self.label(int(index))
        raise NotPositiveDefiniteError(fault.format(node), node)

    def refuse_repeats(self, rows: Rows, pivots: Indices) -> None:
        """Raise if a row has found no pivot."""
        if (repeats := taken(rows, pivots < 0)) is not None:
            self.refuse(REPEATED, largest(repeats[:, : self.J.n])[0].max(initial=0))


def vagueness(diagonal: Values) -> Values:
    """Return each node's deviation given the others, as weights that put pivots on vague nodes.

    Rows that share a far vaguer node than their pivots look parallel, and lose their digits.
    """
    return 1 / np.sqrt(np.maximum(np.abs(diagonal), 0.25 / URGENT**2))

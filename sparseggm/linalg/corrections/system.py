"""What the corrections are asked to invert."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparseggm.kernels.matrices.gauss_jordan import URGENT
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.basis import Basis
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.rows import Rows, stacked

# Rows that outweigh a node's prior, or their own noise, by this factor would round that away.
OVERWHELMING = 1e5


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


def vagueness(diagonal: Values) -> Values:
    """Return each node's deviation given the others, as weights that put pivots on vague nodes.

    Rows that share a far vaguer node than their pivots look parallel, and lose their digits.
    """
    return np.maximum(np.abs(diagonal), 0.25 / URGENT**2) ** -0.5

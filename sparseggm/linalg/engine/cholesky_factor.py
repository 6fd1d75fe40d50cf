"""What a stored Cholesky factor L can do, however it is stored."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from sparseggm import threads
from sparseggm.kernels.cholesky.permute import gather_rows
from sparseggm.linalg.arrays import Indices, Values, for_kernels
from sparseggm.linalg.matrix import Symmetric


class PivotError(Exception):
    """Elimination met a pivot that is not positive, at the row `args[0]`."""


class CholeskyFactor(ABC):
    """L, with L·Lᵀ = J[order][:, order]. Rows are in that order unless a method says otherwise."""

    n: int
    order: Indices | None = None  # None is the natural order
    position: Indices | None = None

    @abstractmethod
    def forward(self, x: Values) -> None:
        """Overwrite the C-contiguous x, of shape (n,) or (n, k), with L⁻¹x."""

    @abstractmethod
    def backward(self, x: Values) -> None:
        """Overwrite x with L⁻ᵀx."""

    @abstractmethod
    def restrict(self, positions: Indices) -> tuple["CholeskyFactor", Indices]:
        """Return a factor for solves that start and end on these rows, and their rows in it.

        Such solves touch only the rows' ancestors in the elimination tree (Gilbert 1994).
        """

    @abstractmethod
    def logdet(self) -> float:
        """Return log det J."""

    @abstractmethod
    def variances(self) -> Values:
        """Return J⁻¹'s diagonal in a new array."""

    @abstractmethod
    def covariances(self, matrix: Symmetric) -> Values:
        """Return J⁻¹ at each of J's entries, aligned with `matrix.data`."""

    @abstractmethod
    def to_scipy(self, inverse: bool = False) -> sp.csc_array:
        """Return L, or J⁻¹ on its pattern. Padding is included."""

    def scaled_trace(self, diagonal: Values) -> float:
        """Return Σ Jᵢᵢ·J⁻¹ᵢᵢ given J's diagonal, or infinity if that costs more than a solve."""
        return np.inf

    def solve(self, b: Values) -> Values:
        """Return J⁻¹b in the caller's numbering."""
        x = gather(b, self.order)
        self.forward(x)
        self.backward(x)
        return self.unpermuted(x)

    def unpermuted(self, x: Values) -> Values:
        """Return x in the caller's numbering; it may be x itself."""
        return x if self.position is None else gather(x, self.position)

    def numbering(self) -> Indices:
        """Return the order in a new array, even if it is the natural one."""
        return np.arange(self.n, dtype=np.int32) if self.order is None else self.order.copy()

    def positions(self, nodes: Indices) -> Indices:
        return nodes if self.position is None else self.position[nodes]


def gather(x: Values, index: Indices | None) -> Values:
    """Return x[index], or a copy of x, in a new C-contiguous array."""
    if index is None:
        return np.array(x, order="C")
    out = np.empty((len(index), *x.shape[1:]))
    source = for_kernels(x).ravel()
    threads.over_ranges(
        gather_rows, len(index), source, index, columns_of(x), out.ravel(), work=out.size
    )
    return out


def columns_of(x: Values) -> int:
    return x.shape[1] if x.ndim == 2 else 1

"""The three kinds of low-rank correction to a covariance Σ.

Each maps a draw x from the old Σ to one from the new, x ← Px + Wz with z standard normal, so that
the new Σ is PΣPᵀ + WWᵀ. `pulled_back` is Pᵀ, and `pushed` is P. The change to Σ is also the
symmetric part of sign·WVᵀ, which is quicker for many variances, but can cancel.
"""

from typing import NamedTuple

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.rows import Rows, product


class Imposed(NamedTuple):
    """Conditioning on Bx = 0. With BΣBᵀ = LLᵀ, `root` is L⁻¹ and W is ΣBᵀL⁻ᵀ."""

    B: Rows
    W: Rows
    root: Rows

    def pulled_back(self, b: Values) -> Values:
        return b - self.B.T @ (self.root.T @ (self.W.T @ b))

    def pushed(self, x: Values) -> Values:
        return x - self.W @ (self.root @ (self.B @ x))


class Shifted(NamedTuple):
    """Meeting Bx = 0 by moving along flat directions, the columns of W, for which BW = I."""

    B: Rows
    W: Rows
    V: Rows
    variances: Values  # of the moves

    def pulled_back(self, b: Values) -> Values:
        # Round-off in b must not pass for a pull along a direction that may be very vague.
        return b - self.B.T @ product(self.W.T, b)[0]

    def pushed(self, x: Values) -> Values:
        return x - self.W @ (self.B @ x)


class Released(NamedTuple):
    """Letting go of nodes that were pinned, which adds WWᵀ."""

    W: Rows

    def pulled_back(self, b: Values) -> Values:
        return b

    def pushed(self, x: Values) -> Values:
        return x


Step = Imposed | Shifted | Released

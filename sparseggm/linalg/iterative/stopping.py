"""How far a residual is from ending a solve."""

import math

import numpy as np

from sparseggm.linalg.arrays import Values
from sparseggm.linalg.iterative.operator import Operator
from sparseggm.tolerances import EPS, RESIDUAL


class RelativeResidual:
    """The larger of ‖r‖/‖b‖ as it stands and at unit diagonal, where units play no part.

    Precise data, or a high level, make b vast, and an x that is many standard deviations off along
    a weak direction would pass. So at unit diagonal b counts as no longer than a draw from N(0, J),
    as far as rounding lets that matter: down to ε of the `first` residual, that of x = b/diag(J).
    As it stands, the norm skips nodes so stiff that a negligible error leaves a vast residual.
    """

    def __init__(self, A: Operator, b: Values, first: Values, scale: float) -> None:
        """The b that was given is `scale` times this one."""
        self._A, self._b, weights = A, b, A.inverse_diagonal
        self._weights = weights > EPS * weights.max(), weights
        plain, scaled = self._norms(b)
        draw, rounding = math.sqrt(len(b)) / scale, EPS / RESIDUAL * self._norms(first)[1]
        self._sizes = np.array([plain or np.inf, min(scaled, max(draw, rounding))])

    def __call__(self, r: Values) -> float:
        return float((self._norms(r) / self._sizes).max())

    def beyond_rounding(self, r: Values, x: Values) -> float:
        """The same for what exceeds the rounding of each entry of b − Jx, which no x escapes.

        It is zero if x has the componentwise backward error of a factorisation.
        """
        terms = np.sqrt(np.diff(self._A.J.indptr))
        return self((np.abs(r) - EPS * terms * (self._A.abs_product(x) + np.abs(self._b))).clip(0))

    def _norms(self, r: Values) -> Values:
        return np.sqrt([np.einsum("i,i,i", r, r, weights) for weights in self._weights])

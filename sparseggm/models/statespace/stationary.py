"""The stationary covariance P = Σₖ Aᵏ·GᵀG·Aᵏᵀ, summed by doubling the number of terms.

Smith, "Matrix equation XA + BX = C" (1968).
"""

import numpy as np

from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.roots import root_of
from sparseggm.tolerances import CANCELLED, UNIT_ROOT

# This many doublings outlast any eigenvalue that passes that test.
DOUBLINGS = 64
# A power below this has nothing left to add, even to a state in much smaller units.
FADED = 1e-30
# Squaring a power above this cancels too many digits, as with repeated roots near the circle.
MODERATE = 30.0


def stationary_root(A: Values, G: Values) -> Values:
    """Return a square root of P, or refuse an A that has none."""
    if (radius := np.abs(np.linalg.eigvals(A)).max()) >= 1 - UNIT_ROOT:
        raise ValueError(
            f'initial="stationary" needs a stable transition, but it has an eigenvalue of modulus '
            f'{radius:.12g}, so there is no stationary law. Pass "diffuse" or a Gaussian.'
        )
    P = _plain_covariance(A, G)
    return _careful_root(A, G) if P is None else root_of(P)


def _plain_covariance(A: Values, G: Values) -> Values | None:
    """Return P with its zeros exact; or None if A's powers grow too much before they fade."""
    power, P = A, G.T @ G
    for _ in range(DOUBLINGS):
        if not FADED <= (size := np.abs(power).max()) <= MODERATE:
            break
        P, power = P + power @ P @ power.T, power @ power
    if not size < FADED:
        return None
    # A state with no noise of its own, whose inputs cancel, is zero and not just small.
    variance = P.diagonal()
    if (cancelled := variance < CANCELLED**2 * (A * A @ variance)).any():
        cancelled &= ~G.any(axis=0)
        P[cancelled] = P[:, cancelled] = 0
    return (P + P.T) / 2


def _careful_root(A: Values, G: Values) -> Values:
    """Return a d × d root of P, found in A's Schur basis, where squaring is accurate."""
    from scipy.linalg import matrix_balance, schur

    balanced, (units, _) = matrix_balance(A, permute=False, separate=True)
    power, basis = schur(balanced, "complex")
    root = G / units @ basis
    for _ in range(DOUBLINGS):
        if np.abs(power).max() < FADED:
            break
        root, power = np.linalg.qr(np.vstack([root, root @ power.conj().T]), "r"), power @ power
    root = root @ basis.conj().T
    return np.linalg.qr(np.vstack([root.real, root.imag, np.zeros_like(A)]), "r") * units

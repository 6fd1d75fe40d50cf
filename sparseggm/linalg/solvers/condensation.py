"""Static condensation onto the few nodes whose directions J's rounding has blurred.

A vague intercept beside a free level, or a long gap in a smooth series, leaves directions so weak
that the rounding of J's entries is as strong. Fix a node in each. The rest, K, is well conditioned,
and Σ = K⁻¹ + US⁻¹Uᵀ, where U extends the unit vectors at those nodes with least xᵀJx, and S = UᵀJU
is the Schur complement. From the terms, S is a sum of squares, and second order in U's error.

Brzobohatý, Dostál, Kovář, Kozubek and Markopoulos, "Cholesky decomposition with fixing nodes to
stable computation of a generalized inverse of the stiffness matrix of a floating structure" (2011).
"""

import numpy as np

from sparseggm.linalg.definiteness import entry_round_off, warn_if_inaccurate
from sparseggm.linalg.solvers.cholesky import Cholesky
from sparseggm.linalg.solvers.fixing import rigid
from sparseggm.linalg.solvers.small_factors import inverse_cholesky
from sparseggm.linalg.solvers.system import IMPROPER, System
from sparseggm.linalg.solvers.weak_directions import PASSES, extend, fix_weak_directions
from sparseggm.linalg.solvers.woodbury import Downdate, Woodbury
from sparseggm.linalg.terms import Terms
from sparseggm.tolerances import EPS, SINGULAR


def condense(system: System, terms: Terms, own: Cholesky | None) -> Woodbury:
    """Return a solver for J, or raise if even the terms leave it singular or gain nothing."""
    nodes, base = fix_weak_directions(
        system.J, system.structure.ordering, system.backend, system.label, own
    )
    if not len(nodes):
        system.refuse(IMPROPER, base.weakest.row)
    W, logdet = np.zeros((system.J.n, len(nodes))), 0.0
    W[nodes, np.arange(len(nodes))] = 1
    for done in range(PASSES):  # each also makes W orthonormal under J, as in CholeskyQR2
        excess = extend(W, nodes, terms, base)
        root, pivots = inverse_cholesky(terms.congruence(W))
        if np.isnan(pivots).any():
            system.refuse(IMPROPER, nodes[np.isnan(pivots).argmax()])
        W, logdet = W @ root.T, logdet + 2 * np.log(pivots).sum()
        if done and excess.max() < EPS:  # the columns had unit energy, and lost none
            break
    # Each column now has xᵀJx = 1, of which this much may be error.
    squares = np.square(W)
    error = excess + terms.round_off(W) + EPS * entry_round_off(system.J) @ squares
    worst = squares[:, error.argmax()] * system.J.diagonal()
    if not SINGULAR * error.max() < 1:
        system.refuse(IMPROPER, worst.argmax())
    base.weakest.check(system.label)
    condition = float((system.J.diagonal() @ squares).max())
    warn_if_inaccurate(min(error.max(), EPS * condition), system.label(int(worst.argmax())))
    solver = Woodbury(base, system.J.n, logdet - rigid(nodes, system.J.diagonal()).log_weight())
    solver.append(Downdate(W), condition)
    return solver

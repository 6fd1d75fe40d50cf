"""Static condensation onto the few nodes whose directions J's rounding has blurred.

A vague intercept beside a free level, or a long gap in a smooth series, leaves directions so weak
that the rounding of J's entries is as strong. Fix a node in each. The rest, K, is well conditioned,
and Σ = K⁻¹ + US⁻¹Uᵀ, where U extends the unit vectors at those nodes with least xᵀJx, and S = UᵀJU
is the Schur complement. From the terms, S is a sum of squares, and second order in U's error.

Brzobohatý, Dostál, Kovář, Kozubek and Markopoulos, "Cholesky decomposition with fixing nodes to
stable computation of a generalized inverse of the stiffness matrix of a floating structure" (2011).
"""

import numpy as np
import scipy.linalg

from sparseggm import memory
from sparseggm.linalg.analysis import Backend, Ordering, analyse
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.definiteness import WEAK, entry_round_off, warn_if_inaccurate
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.cholesky import Cholesky
from sparseggm.linalg.solvers.colouring import inverse_cholesky
from sparseggm.linalg.solvers.fixing import rigid
from sparseggm.linalg.solvers.system import IMPROPER, System
from sparseggm.linalg.solvers.woodbury import Downdate, Woodbury
from sparseggm.linalg.terms import Terms
from sparseggm.linalg.updates import plus_diagonal
from sparseggm.tolerances import EPS, SINGULAR

# The search starts with a few directions, and widens while all are weak, up to either limit.
FIRST_DIRECTIONS, GROWTH, MOST_DIRECTIONS, MOST_ENTRIES = 4, 4, 1024, 20_000_000
# Each pass refines U, and makes it orthonormal under J, as in CholeskyQR2.
PASSES = 3


def condense(system: System, terms: Terms) -> Woodbury:
    """Return a solver for J, or raise if even the terms leave it singular."""
    nodes, base = fix_weak_directions(
        system.J, system.structure.ordering, system.backend, system.label
    )
    if not len(nodes):
        system.refuse(IMPROPER, base.weakest.row)
    W, logdet = np.zeros((system.J.n, len(nodes))), 0.0
    W[nodes, np.arange(len(nodes))] = 1
    for _ in range(PASSES):
        excess = extend(W, nodes, terms, base)
        root, pivots = inverse_cholesky(terms.congruence(W))
        if np.isnan(pivots).any():
            system.refuse(IMPROPER, nodes[np.isnan(pivots).argmax()])
        W, logdet = W @ root.T, logdet + 2 * np.log(pivots).sum()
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


def fix_weak_directions(
    J: Symmetric, ordering: Ordering = "auto", backend: Backend = "native", label: Label = int
) -> tuple[Indices, Cholesky]:
    """Return a node for each weak direction, and the factor of J with those held at zero."""

    def factorise(nodes: Indices, weights: Values) -> Cholesky:
        K = plus_diagonal(J, nodes, weights)
        return Cholesky(K, analyse(K.pattern, ordering), backend, label)

    # The shift only lets the search factorise a singular J. No answer comes from this factor.
    round_off = entry_round_off(J)
    search = factorise(np.arange(J.n, dtype=np.int32), SINGULAR * round_off)
    nodes = _weak_nodes(search, np.sqrt(round_off)[:, None])
    del search
    return nodes, factorise(*rigid(nodes, J.diagonal()))


def extend(U: Values, nodes: Indices, terms: Terms, base: Cholesky) -> Values:
    """Move U's columns to the least xᵀJx, but not at the fixed nodes. Return what each has lost."""
    residual = terms.times(U)
    residual[nodes] = 0
    step = base.solve(residual)
    U -= step
    return np.abs(np.einsum("ij,ij->j", residual, step))


def _weak_nodes(search: Cholesky, scale: Values) -> Indices:
    """Find the directions that are weak beside the round-off, by subspace iteration.

    Then choose nodes on which they are independent, by QR with column pivoting.
    """
    n, rng = len(scale), np.random.default_rng(0)
    most = min(max(min(MOST_DIRECTIONS, MOST_ENTRIES // n), FIRST_DIRECTIONS), n)
    count = min(FIRST_DIRECTIONS, most)
    while True:
        memory.require(64 * n * count, f"Resolving {count} nearly flat directions")
        X = rng.standard_normal((n, count))
        for _ in range(2):
            X, R = scipy.linalg.qr(scale * search.solve(scale * X), mode="economic")
        turn, stretch, _ = np.linalg.svd(R)
        weak = stretch > 1 / (GROWTH * WEAK)
        if not weak.all() or count == most:
            break
        count = min(GROWTH * count, most)
    if not weak.any():
        return np.empty(0, np.int32)
    order = scipy.linalg.qr((X @ turn[:, weak]).T, mode="r", pivoting=True)[1]
    return np.sort(order[: weak.sum()]).astype(np.int32)

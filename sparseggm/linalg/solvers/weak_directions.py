"""Finding the directions of J that are no stronger than its rounding, and a node to fix each."""

import numpy as np
import scipy.linalg

from sparseggm import memory
from sparseggm.linalg.analysis import Backend, Ordering, analyse
from sparseggm.linalg.arrays import NO_INDICES, Indices, Values
from sparseggm.linalg.definiteness import entry_round_off
from sparseggm.linalg.matrix import Label, Symmetric
from sparseggm.linalg.solvers.cholesky import Cholesky
from sparseggm.linalg.solvers.fixing import rigid
from sparseggm.linalg.terms import Terms
from sparseggm.linalg.updates import plus_diagonal
from sparseggm.tolerances import SINGULAR

# The search starts with a few directions, and widens while all are weak, up to either limit.
FIRST_DIRECTIONS, GROWTH, MOST_DIRECTIONS, MOST_ENTRIES = 4, 4, 1024, 20_000_000
# k directions take about n·k² flops. Up to this many, all are fixed that are within the first
# factor of their round-off. Beyond it the search widens only for those within the second.
CHEAP, WORTH_FIXING, WORTH_SEEKING = 30_000_000, 4e6, 1e4
# How often `extend` is repeated. Each pass gains as many digits as a solve has.
PASSES = 3


def fix_weak_directions(
    J: Symmetric,
    ordering: Ordering = "auto",
    backend: Backend = "native",
    label: Label = int,
    own: Cholesky | None = None,
) -> tuple[Indices, Cholesky]:
    """Return a node for each weak direction, and the factor of J with those held at zero.

    `own` is J's factor, if it has one that is not singular.
    """

    def factorise(nodes: Indices, weights: Values) -> Cholesky:
        K = plus_diagonal(J, nodes, weights)
        return Cholesky(K, analyse(K.pattern, ordering), backend, label)

    # The shift only lets the search factorise a singular J. No answer comes from this factor.
    round_off = entry_round_off(J)
    search = own or factorise(np.arange(J.n, dtype=np.int32), SINGULAR * round_off)
    nodes = _weak_nodes(search, np.sqrt(round_off)[:, None])
    del search
    return nodes, own if own and not len(nodes) else factorise(*rigid(nodes, J.diagonal()))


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
        weak, wider = WORTH_FIXING * stretch > 1, min(GROWTH * count, most)
        worth = WORTH_FIXING if n * wider**2 <= CHEAP else WORTH_SEEKING
        if worth * stretch[-1] <= 1 or count == most:
            break
        count = wider
    # Of many directions that are about equally weak, it gains nothing to fix a few.
    if not weak.any() or (weak.all() and count < n and stretch[0] < GROWTH * stretch[-1]):
        return NO_INDICES
    order = scipy.linalg.qr((X @ turn[:, weak]).T, mode="r", pivoting=True)[1]
    return np.sort(order[: weak.sum()]).astype(np.int32)

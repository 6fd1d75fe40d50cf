"""Variances in a DAG, by whichever way along its arcs is cheapest.

A cost counts multiplications by a weight, as in `Arcs.push_down`. Each function returns None
rather than cost more than its budget, and the caller may then factorise J.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparseggm import memory, threads
from sparseggm.kernels.graphs import variances as kernels
from sparseggm.kernels.graphs.acyclic import sort_topologically
from sparseggm.linalg.acyclic.arcs import BLAS_SPEED, CELL_COST, LEAST_BATCH, Arcs
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.compressed import compressed
from sparseggm.linalg.equations.rows import Rows, dense, is_dense, selection
from sparseggm.tolerances import LEAST_SHARE

# Taking one arc or node in a walk over ancestors costs this much,
ANCESTOR_COST = 100
# and a sweep this much for each node and slot, since it writes a column.
SLOT_COST = 6
# A sweep alone subtracts variances, so it must also save this much.
SWEEP_HANDICAP = 2**18
# A sweep this narrow costs less than looking for a better one.
NARROW = 32
# A walk over ancestors is first tried on this many rows, to see if all would fit the budget.
TRIAL_ROWS = 64
# After that it may take this many times its budget, since giving up would waste it all.
OVERRUN = 4
# A node with this many parents is a hub.
HUB = 64


class Sweep(NamedTuple):
    """A pass in `order` that holds the covariances of the nodes that still await a child."""

    cost: float
    width: int
    order: Indices
    slot: Indices


def variances(arcs: Arcs, noise: Values, budget: float) -> Values | None:
    """Return Var(x)."""
    if _has_independent_parents(arcs):
        return arcs.push_down(noise[:, None].copy(), squared=True)[:, 0]
    if _batches_cost(arcs, arcs.n) < SWEEP_HANDICAP:  # too small to be worth choosing
        return _by_batches(arcs, noise, np.eye(arcs.n))
    sweep = _narrowest_sweep(arcs)
    routes: list[tuple[float, Callable[[], Values | None]]] = [
        (sweep.cost, lambda: _by_sweep(arcs, noise, sweep)),
        (arcs.dense_cost(), lambda: _by_inverse(arcs, noise)),
        (_batches_cost(arcs, arcs.n), lambda: _by_batches(arcs, noise, _identity(arcs.n))),
    ]
    for cost, route in sorted(routes, key=lambda pair: pair[0]):
        # The cost of these two is known only by trying them.
        found = _around_hubs(arcs, noise, limit := min(cost, budget))
        if found is None and limit > SWEEP_HANDICAP + ANCESTOR_COST * arcs.size:
            found = _from_ancestors(arcs, noise, _identity(arcs.n), limit)
        if found is not None or cost > budget or (found := route()) is not None:
            break
    return found


def quadratic_forms(arcs: Arcs, noise: Values, A: Rows, budget: float) -> Values | None:
    """Return Var(Ax)."""
    cost = _batches_cost(arcs, A.shape[0])
    found = None if is_dense(A) else _from_ancestors(arcs, noise, A, min(cost, budget))
    return _by_batches(arcs, noise, A) if found is None and cost <= budget else found


def _identity(n: int) -> Rows:
    return selection(np.arange(n, dtype=np.int32), n)


def _batches_cost(arcs: Arcs, rows: int) -> float:
    return max(rows, LEAST_BATCH) * (arcs.size + 3 * arcs.n)


def _by_batches(arcs: Arcs, noise: Values, A: Rows) -> Values:
    """Push the rows up the whole DAG, side by side."""
    out = np.empty(A.shape[0])

    def fill(batch: slice) -> None:
        U = arcs.push_up(dense(A[batch]).T.copy())
        out[batch] = noise @ np.square(U, out=U)

    arcs.in_batches(fill, len(out))
    return out


def _has_independent_parents(arcs: Arcs) -> bool:
    if arcs.size > 2 * arcs.n:
        return False
    counts = arcs.parents.indptr[1:] - arcs.parents.indptr[:-1]
    return counts.max(initial=0) <= 1 or kernels.is_polytree(arcs.parents, np.empty_like(counts))


def _narrowest_sweep(arcs: Arcs) -> Sweep:
    """Try the DAG's own order, which may be the user's, and then breadth first."""
    if (sweep := _sweep(arcs, arcs.order)).width <= NARROW:
        return sweep
    order = np.empty(arcs.n, np.int32)
    sort_topologically(arcs.children, np.diff(arcs.parents.indptr), order)
    return min(sweep, _sweep(arcs, order), key=lambda sweep: sweep.width)


def _sweep(arcs: Arcs, order: Indices) -> Sweep:
    free, slot = np.empty((2, arcs.n), np.int32)
    width = kernels.assign_slots(arcs.parents, order, np.diff(arcs.children.indptr), free, slot)
    cost = SWEEP_HANDICAP + width * (arcs.size + SLOT_COST * arcs.n)
    return Sweep(cost if memory.fits(8 * width**2) else np.inf, width, order, slot)


def _by_sweep(arcs: Arcs, noise: Values, sweep: Sweep) -> Values | None:
    out, held = np.empty(arcs.n), np.zeros((sweep.width, sweep.width))
    kept_digits = kernels.sweep_variances(arcs.parents, sweep.order, noise, sweep.slot, held, out)
    return out if kept_digits else None


def _by_inverse(arcs: Arcs, noise: Values) -> Values:
    L = arcs.dense_root(noise)
    return np.einsum("ij,ij->j", L, L)[::-1][arcs.position]


def _from_ancestors(arcs: Arcs, noise: Values, A: Rows, budget: float) -> Values | None:
    """Walk over each row's own ancestors, which is cheapest where those are few."""
    count, matrix = A.shape[0], compressed(A)
    out, rows = np.empty(count), np.arange(count, dtype=np.int32)

    def walk(rows: Indices, budget: float) -> bool:
        work = np.zeros(arcs.n), np.zeros(arcs.n, bool), np.empty(arcs.n, np.int32)
        steps = budget / ANCESTOR_COST * len(rows) / max(count, 1)
        return kernels.sum_over_ancestors(
            arcs.parents, arcs.order, arcs.position, noise, matrix, rows, steps, *work, out
        )

    if not walk(rows[:: max(count // TRIAL_ROWS, 1)].copy(), budget):
        return None
    if count < 2 * TRIAL_ROWS:
        return out
    shares = threads.over_ranges(
        lambda start, stop: walk(rows[start:stop], OVERRUN * budget),
        count,
        work=ANCESTOR_COST * count,
    )
    return out if all(shares) else None


def _around_hubs(arcs: Arcs, noise: Values, budget: float) -> Values | None:
    """Split x into z + Uh, where h holds the hubs, and z is what x would be if they were zero.

    Then Var(x) is Var(z) plus the diagonal of U·(2·Cov(h, x) − Cov(h)·Uᵀ).
    """
    is_hub = np.diff(arcs.parents.indptr) >= HUB
    hubs = np.flatnonzero(is_hub).astype(np.int32)
    cost = len(hubs) * (4 * arcs.size + CELL_COST * arcs.n + arcs.n * len(hubs) / BLAS_SPEED)
    if not 0 < 2 * cost < budget or not memory.fits(32 * arcs.n * len(hubs)):
        return None
    rest = arcs.into(~is_hub)
    if (own := variances(rest, noise * ~is_hub, budget / 2)) is None:
        return None
    U = rest.push_down(rest.unit_columns(hubs))
    with_hubs = arcs.covariance(noise, np.arange(arcs.n, dtype=np.int32), hubs)
    with np.errstate(over="ignore", invalid="ignore"):
        passed_on = np.vecdot(U @ with_hubs[hubs], U)
        total = own + 2 * np.vecdot(U, with_hubs) - passed_on
        terms = own + (np.abs(U, out=U) @ np.sqrt(np.abs(with_hubs[hubs].diagonal()))) ** 2
        return total if (total >= LEAST_SHARE * terms).all() else None

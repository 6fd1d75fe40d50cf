"""aᵀJ⁻¹a for many sparse rows a, from the factor as it is, whichever nodes they join.

Eliminating the nodes of some subtrees gives aᵀJ⁻¹a = ‖y‖² + vᵀJ⁻¹v, where y is L⁻¹a on those nodes
and v is what is left of a. Each row is carried up the tree only until v lies within one front,
whose block of J⁻¹ the selected inverse finds anyway.
"""

import math

import numpy as np
import scipy.sparse as sp

from sparseggm import memory, threads
from sparseggm.kernels.cholesky import routes
from sparseggm.kernels.cholesky.routes import LOAD, TERM, Homes, Stops
from sparseggm.kernels.support.arrays import Offsets
from sparseggm.linalg.arrays import Values, for_kernels
from sparseggm.linalg.engine import tasks
from sparseggm.linalg.engine.multifrontal import MultifrontalFactor
from sparseggm.structure.fronts import Plan
from sparseggm.structure.pattern import entries_of, starts_of

# Each batch of rows repeats the selected inverse, so it may take the factor's memory, or this.
LEAST_ROOM = 2**27


def carried_forms(L: MultifrontalFactor, A: sp.csr_array) -> tuple[Values, Values]:
    """Return aᵀJ⁻¹a for each row a of A, and a bound on the sizes of the terms that may cancel."""
    subtrees, count = L.plan.subtrees, A.shape[0]
    out = np.empty((2, count))
    L.runner.check_inverse_fits(L.plan)
    sequence, keys, homes = _find_homes(L.plan, A)
    counted = _follow(L.plan, keys, homes, *np.zeros((2, len(L.plan.fronts) + 2), np.int64))
    size = _bytes_to_carry(L, homes, counted)
    if (batches := min(math.ceil(size / max(L.plan.bytes, LEAST_ROOM)), count)) > 1:
        for k in range(batches):
            out[:, sequence[k::batches]] = carried_forms(L, A[sequence[k::batches]])
        return out[0], out[1]
    memory.require(size, "Carrying the rows")
    stops = _follow(L.plan, keys, homes, starts_of(counted.starts), starts_of(counted.load_starts))
    shares = [_homes_within(homes, subtree.span) for subtree in subtrees]
    upward = [
        (panels, _stops_within(stops, subtree.span), share.block_starts)
        for panels, subtree, share in zip(L.panels, subtrees, shares, strict=True)
    ]
    carried = L.runner.sweep(tasks.carry, subtrees, upward, upward=True)
    squares, arrivals = zip(*carried, strict=True)
    downward = list(zip(L.panels, shares, arrivals, strict=True))
    at_home = L.runner.sweep(tasks.forms, subtrees, downward, upward=False)
    sums, sizes = np.hstack([*at_home, np.zeros((2, count - homes.starts[-2]))])
    out[0, sequence] = sums + np.bincount(stops.rows, np.concatenate(squares), count)
    out[1, sequence] = sizes**2
    return out[0], out[1]


def _find_homes(plan: Plan, A: sp.csr_array) -> tuple[Offsets, Offsets, Homes]:
    """Sort the rows by their keys. Return that sequence, the sorted keys, and the homes."""
    fronts, count, indptr = plan.fronts, A.shape[0], for_kernels(A.indptr, np.int32)
    memory.require(60 * (A.nnz + count) + 4 * plan.link_count, "Placing the rows in the tree")
    keys, terms = np.empty(count, np.int64), np.empty(A.nnz, TERM)
    rows = indptr, plan.position.take(A.indices), for_kernels(A.data)
    args = fronts, plan.rows_below(), plan.owner, rows, keys, terms
    threads.over_ranges(routes.find_homes, count, *args, work=20 * A.nnz)
    starts = starts_of(np.bincount(keys, minlength=2 * len(fronts) + 1))
    keys, sequence = np.divmod(np.sort(keys * count + np.arange(count)), count)
    ends, entries = entries_of(indptr, sequence)
    blocks = starts_of(np.diff(starts)[:-1:2] * fronts["size"])
    return sequence, keys, Homes(starts, blocks, ends.astype(np.int32), terms.take(entries))


def _follow(plan: Plan, keys: Offsets, homes: Homes, starts: Offsets, loads: Offsets) -> Stops:
    """List the stops in the room that these starts leave. With none, count them in the starts."""
    parent = plan.fronts["parent"].copy()
    rows, onward = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64)
    stops = Stops(starts[:-1], rows, onward, loads[:-1], np.empty(loads[-1], LOAD))
    routes.list_stops(parent, keys, homes.indptr, homes.terms, np.full_like(parent, -1), stops)
    return stops


def _bytes_to_carry(L: MultifrontalFactor, homes: Homes, counted: Stops) -> float:
    blocks = counted.starts[1:] * L.plan.fronts["size"].astype(np.float64)
    # A worker holds a front's columns and its parent's, and the subtrees in waiting about as much.
    in_transit = min(blocks.sum(), 4 * L.runner.workers() * blocks.max())
    lists = 36.0 * counted.starts.sum() + LOAD.itemsize * counted.load_starts.sum()
    return float(8 * (homes.block_starts[-1] + in_transit) + lists)


def _stops_within(stops: Stops, span: slice) -> Stops:
    starts, loads = (own[span.start : span.stop + 1] for own in (stops.starts, stops.load_starts))
    own = slice(starts[0], starts[-1])
    return Stops(
        starts, stops.rows[own], stops.onward[own], loads, stops.loads[loads[0] : loads[-1]]
    )


def _homes_within(homes: Homes, span: slice) -> Homes:
    starts = homes.starts[2 * span.start : 2 * span.stop + 1]
    indptr = homes.indptr[starts[0] : starts[-1] + 1]
    blocks = homes.block_starts[span.start : span.stop + 1]
    return Homes(starts, blocks, indptr, homes.terms[indptr[0] : indptr[-1]])

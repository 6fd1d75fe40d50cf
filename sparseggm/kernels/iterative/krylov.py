"""Passes over a matrix and its vectors. Memory bounds their speed, so each does all that it can.

Those that end in `start` and `stop` take that range of rows.
"""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import inlined, kernel
from sparseggm.kernels.support.pointers import at
from sparseggm.kernels.support.prefetch import prefetch

AHEAD = 256  # entries; the processor does not fetch far enough by itself when rows are short


@inlined
def _row_product(indptr: Indices, indices: Indices, data: Values, x: Values, row: int) -> float:
    rows, columns, values, entries = at(indptr, 0), at(indices, 0), at(data, 0), at(x, 0)
    total, first = 0.0, rows[row]
    prefetch(values, first + AHEAD)
    prefetch(columns, first + 2 * AHEAD)
    for k in range(first, rows[row + 1]):
        total += values[k] * entries[columns[k]]
    return total


@kernel
def multiply(
    indptr: Indices, indices: Indices, data: Values, p: Values, q: Values, start: int, stop: int
) -> float:
    """Set q = Jp, and return pᵀq."""
    curvature, direction, image = 0.0, at(p, 0), at(q, 0)
    for i in range(start, stop):
        image[i] = product = _row_product(indptr, indices, data, p, i)
        curvature += direction[i] * product
    return curvature


@kernel
def abs_product(
    indptr: Indices, indices: Indices, data: Values, x: Values, out: Values, start: int, stop: int
) -> None:
    """Set out = |J||x|."""
    for i in range(start, stop):
        total = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            total += abs(data[k] * x[indices[k]])
        out[i] = total


@kernel
def residual(
    indptr: Indices, indices: Indices, data: Values, x: Values, b: Values, r: Values,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Set r = b − Jx."""
    given, left = at(b, 0), at(r, 0)
    for i in range(start, stop):
        left[i] = given[i] - _row_product(indptr, indices, data, x, i)


@kernel
def advance(
    alpha: float, p: Values, q: Values, x: Values, r: Values, weights: Values, z: Values,
    start: int, stop: int,
) -> float:  # fmt: skip
    """Move x along p, and r along q = Jp. Set z = weights ∘ r, and return rᵀz."""
    ps, qs, xs, rs, ws, zs = at(p, 0), at(q, 0), at(x, 0), at(r, 0), at(weights, 0), at(z, 0)
    rz = 0.0
    for i in range(start, stop):
        left = rs[i] - alpha * qs[i]
        scaled = ws[i] * left
        rz += left * scaled
        xs[i] += alpha * ps[i]
        rs[i], zs[i] = left, scaled
    return rz


@kernel
def update_direction(z: Values, beta: float, p: Values, start: int, stop: int) -> None:
    """Set p = z + beta·p."""
    zs, ps = at(z, 0), at(p, 0)
    for i in range(start, stop):
        ps[i] = zs[i] + beta * ps[i]


@kernel
def restrict(
    firsts: Indices, members: Indices, r: Values, coarse: Values, start: int, stop: int
) -> None:
    """Sum r over the members of each aggregate."""
    nodes, fine = at(members, 0), at(r, 0)
    for aggregate in range(start, stop):
        total = 0.0
        for k in range(firsts[aggregate], firsts[aggregate + 1]):
            total += fine[nodes[k]]
        coarse[aggregate] = total


@kernel
def prolong(aggregates: Indices, coarse: Values, z: Values, start: int, stop: int) -> None:
    """Add to each node its aggregate's value, if it has one."""
    owners, values, zs = at(aggregates, 0), at(coarse, 0), at(z, 0)
    for i in range(start, stop):
        if owners[i] >= 0:
            zs[i] += values[owners[i]]


@kernel
def smooth(
    indptr: Indices, indices: Indices, data: Values, z: Values, r: Values, weights: Values,
    out: Values, start: int, stop: int,
) -> float:  # fmt: skip
    """Set out = z + weights ∘ (r − Jz), and return its product with r."""
    zs, rs, ws, smoothed = at(z, 0), at(r, 0), at(weights, 0), at(out, 0)
    rz = 0.0
    for i in range(start, stop):
        value = zs[i] + ws[i] * (rs[i] - _row_product(indptr, indices, data, z, i))
        rz += rs[i] * value
        smoothed[i] = value
    return rz

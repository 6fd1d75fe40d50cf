"""Block coordinate ascent on log det W, within |W − S| ≤ λ: the graphical lasso's dual.

Each column of W in turn becomes Wβ, where β is the lasso regression of its node on the others.
Friedman, Hastie and Tibshirani, "Sparse inverse covariance estimation with the graphical lasso"
(2008). W has a unit diagonal, and stays feasible and positive definite.
"""

import math
from typing import NamedTuple

from sparseggm.kernels.lasso.active_set import Workspace, append, minimise
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.kernels.support.pointers import at
from sparseggm.tolerances import LASSO_SLACK

# New rows are copied to their columns this many at a time, which fills whole cache lines.
PANEL = 32
# An active set may gain this many nodes in a round, or double.
NEWCOMERS = 16
SOLVED, FULL, SINGULAR = range(3)


class Regressions(NamedTuple):
    """Node j has the coefficients `beta[j, :sizes[j]]` on the nodes `active[j, :sizes[j]]`."""

    sizes: Indices
    active: Indices
    beta: Values
    precision: Values  # the inverse of the variance that they leave, which is Jⱼⱼ
    change: Values  # the squared length of the last move of W's column, times Jⱼⱼ²
    are_free: bool = False  # of any penalty, and so of any sign


@kernel
def sweep(
    S: Values,
    W: Values,
    penalty: float,
    overshoot: float,
    fits: Regressions,
    work: Workspace,
    start: int,
) -> tuple[int, int]:
    """Update the columns from `start` on. Return the one where that stopped, and why."""
    n, elapsed = len(S), 0
    for first in range(start, n, PANEL):
        j, status = first, SOLVED
        while j < min(first + PANEL, n) and status == SOLVED:
            status = _update(S[j], W, penalty, overshoot, fits, work, first, j)
            elapsed = pace(elapsed, (fits.sizes[j] + 1) * (n + fits.sizes[j] ** 2))
            j += status == SOLVED
        for node in range(n):
            _refresh(W, node, first, j)
        if status != SOLVED:
            return j, status
    return n, SOLVED


@kernel
def squared_residual(
    indptr: Indices, indices: Indices, data: Values, W: Values, row: Values, start: int, stop: int
) -> float:
    """Return the sum of squares of these rows of JW − I."""
    total, elapsed = 0.0, 0
    for j in range(start, stop):
        low, high = indptr[j], indptr[j + 1]
        _combine(W, indices[low:high], data[low:high], high - low, row)
        row[j] -= 1
        for i in range(len(row)):
            total += row[i] * row[i]
        elapsed = pace(elapsed, (high - low) * len(row))
    return total


@subroutine
def _update(
    s: Values,
    W: Values,
    penalty: float,
    overshoot: float,
    fits: Regressions,
    work: Workspace,
    first: int,
    j: int,
) -> int:
    """Solve node j's lasso, and write its row of W. Rows `first:j` are not yet in their columns."""
    active, beta, w = fits.active[j], fits.beta[j], work.row
    size, factored, explained = fits.sizes[j], 0, -math.inf
    for k in range(size):
        work.signs[k] = 0.0 if fits.are_free else 1.0 if beta[k] > 0 else -1.0
    while True:
        for k in range(factored, size):
            _refresh(W, active[k], first, j)
            if not append(W, active, k, work):
                return SINGULAR
        fits.sizes[j] = factored = size = minimise(s, penalty, active, beta, size, work)
        _combine(W, active, beta, size, w)
        before, explained = explained, 0.0
        for k in range(size):
            w[active[k]] = s[active[k]] - penalty * work.signs[k]
            explained += beta[k] * w[active[k]]
        w[j] = s[j]
        if explained > before:  # each round lowers the objective, until round-off stops it
            count = _violators(s, w, penalty + LASSO_SLACK, work.candidates)
            size += min(count, max(size, NEWCOMERS))
            if size > len(active):
                return FULL
            for k in range(factored, size):
                active[k] = node = _pop_worst(s, w, work.candidates, count - (k - factored))
                beta[k], work.signs[k] = 0.0, 1.0 if s[node] > w[node] else -1.0
        if size == factored:
            break
    if not explained < 1:
        return SINGULAR
    _refresh(W, j, first, j)
    change = _relax(s, W[j], w, j, penalty + LASSO_SLACK, overshoot)
    fits.precision[j] = 1 / (1 - explained)
    fits.change[j] = change * fits.precision[j] ** 2
    return SOLVED


@subroutine
def _relax(s: Values, row: Values, w: Values, j: int, bound: float, overshoot: float) -> float:
    """Move a row to w, and on by a share of that move if it stays feasible. Return |move|².

    This is successive over-relaxation, with ω = 1 + overshoot. The Schur complement is a parabola
    along the move, with its top at w, so any share below 1 still raises det W.
    """
    row[j], change, outside = w[j], 0.0, 0
    for i in range(len(w)):
        move = w[i] - row[i]
        change += move * move
        row[i] = w[i] + overshoot * move
        outside += abs(s[i] - row[i]) > bound
    if outside:
        for i in range(len(w)):
            row[i] = w[i]
    row[j] = 1.0
    return change


@subroutine
def _refresh(W: Values, node: int, start: int, stop: int) -> None:
    """Copy into a node's row what the rows `start:stop` have changed since it was written."""
    row = at(W[node], 0)
    for i in range(node + 1 if start <= node < stop else start, stop):
        row[i] = W[i, node]


@subroutine
def _combine(W: Values, rows: Indices, weights: Values, size: int, out: Values) -> None:
    """Add up weighted rows, eight at a time: memory serves several streams faster than one."""
    out[:] = 0.0
    for k in range(0, size, 8):
        a, p = _term(W, rows, weights, size, k)
        b, q = _term(W, rows, weights, size, k + 1)
        c, r = _term(W, rows, weights, size, k + 2)
        d, s = _term(W, rows, weights, size, k + 3)
        e, t = _term(W, rows, weights, size, k + 4)
        f, u = _term(W, rows, weights, size, k + 5)
        g, v = _term(W, rows, weights, size, k + 6)
        h, w = _term(W, rows, weights, size, k + 7)
        for i in range(len(out)):
            half = p * a[i] + q * b[i] + r * c[i] + s * d[i]
            out[i] += half + (t * e[i] + u * f[i] + v * g[i] + w * h[i])


@subroutine
def _term(W: Values, rows: Indices, weights: Values, size: int, k: int) -> tuple[Values, float]:
    """Return the k-th row and its weight. Past the end, the last row has a weight of zero."""
    return W[rows[min(k, size - 1)]], weights[k] if k < size else 0.0


@subroutine
def _violators(s: Values, w: Values, bound: float, out: Indices) -> int:
    """List the nodes where |s − w| > bound, and return their number."""
    count = 0
    for i in range(len(s)):  # this loop vectorises, and mostly finds none
        count += abs(s[i] - w[i]) > bound
    found = i = 0
    while found < count:
        if abs(s[i] - w[i]) > bound:
            out[found] = i
            found += 1
        i += 1
    return count


@subroutine
def _pop_worst(s: Values, w: Values, nodes: Indices, count: int) -> int:
    """Remove from `nodes[:count]` the one where |s − w| is largest, and return it."""
    worst, largest = 0, 0.0
    for k in range(count):
        excess = abs(s[nodes[k]] - w[nodes[k]])
        if excess > largest:
            worst, largest = k, excess
    node, nodes[worst] = nodes[worst], nodes[count - 1]
    return node

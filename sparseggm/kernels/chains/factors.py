"""A covariance factor, and the rotations that condition and marginalise it.

x = mean + Σᵢ uᵢ·rows[i], where the uᵢ are standard normal, or flat for the rows of a diffuse start.
Rotating normal rows changes nothing, nor does adding a multiple of a flat row to any other. Either
way one row can be made to carry the whole of a linear function of x. No variance is ever found by
subtraction.
"""

import math

from sparseggm.kernels.chains.panels import add_row, combine, set_row, subtract_outer
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, subroutine
from sparseggm.kernels.support.lanes import LANES, fma, load, spread, store, trailing
from sparseggm.tolerances import CANCELLED

# The square of anything smaller underflows, slowly.
TINY = 1e-150

# Rows of the `vectors` panel. WEIGHTS holds each row's part in the function at hand, TERMS the
# variance that each column would have if nothing cancelled, and SIZES each state's mean square.
WEIGHTS, TERMS, _NEW, _MIRROR, MEAN, SPARE, PROBE, SIZES, SMOOTHED = range(9)
# For `diffuse`: the mean's derivative in the latest innovation, and the round-off over eps in each
# column of the earlier equations and of the latest. Entry d is that of a direction of unit size.
GAIN, ERRORS, NEW_ERRORS, VECTOR_COUNT = range(9, 13)


@inlined
def heaviest(vectors: Values, first: int, last: int) -> int:
    """Return the row whose weight is largest."""
    best, largest = first, 0.0
    for i in range(first, last):
        if abs(vectors[WEIGHTS, i]) > largest:
            best, largest = i, abs(vectors[WEIGHTS, i])
    return best


@inlined
def reflect(rows: Values, vectors: Values, first: int, last: int, target: int, width: int) -> float:
    """Rotate normal rows so that `target` has all the weight, and return that weight.

    A Householder reflection about the heaviest row, which keeps light rows accurate: Powell and
    Reid, "On applying Householder transformations to linear least squares problems" (1969).
    """
    weights, squares, touched = vectors[WEIGHTS], 0.0, first
    for i in range(first, last):
        if weights[i] != 0:
            squares += weights[i] * weights[i]
            touched = i + 1
    if squares < TINY * TINY:
        return 0.0
    last = touched
    p, norm = heaviest(vectors, first, last), math.sqrt(squares)
    inverse, scale = 1 / norm, 1 / (norm + abs(weights[p]))
    combine(vectors, _NEW, vectors, WEIGHTS, rows, first, last, width)
    set_row(vectors, _MIRROR, math.copysign(scale, weights[p]), rows, p, width)
    add_row(vectors, _MIRROR, scale * inverse, vectors, _NEW, width)
    set_row(rows, p, 1.0, rows, target, width)
    set_row(rows, target, inverse, vectors, _NEW, width)
    weights[p] = weights[target]
    weights[target] = 0.0
    subtract_outer(rows, rows, first, last, vectors, WEIGHTS, _MIRROR, width)
    return norm


@subroutine
def triangularise(rows: Values, vectors: Values, first: int, last: int, d: int, width: int) -> int:
    """Rotate normal rows so that few reach the first d columns, and return where those end."""
    for j in range(d):
        for i in range(first, last):
            vectors[WEIGHTS, i] = rows[i, j]
        done = j & -LANES  # these columns are zero already
        if reflect(trailing(rows, done), vectors, first, last, first, width - done) != 0:
            first += 1
        for i in range(first, last):
            rows[i, j] = 0.0
    return first


@subroutine
def make_room(rows: Values, d: int, count: int, width: int) -> bool:
    """Move `count` rows that miss the state to the end of the first d, if there are that many.

    Each noiseless sensor leaves one, so new noise can often enter with no rotation at all.
    Row d is scratch.
    """
    end = d
    for i in range(d - 1, -1, -1):
        if end > d - count and are_empty(rows, i, i + 1, d):
            end -= 1
            set_row(rows, d, 1.0, rows, i, width)
            set_row(rows, i, 1.0, rows, end, width)
            set_row(rows, end, 1.0, rows, d, width)
    return end == d - count


@inlined
def are_empty(rows: Values, first: int, last: int, d: int) -> bool:
    """Say whether these rows are zero in their first d columns."""
    for i in range(first, last):
        for j in range(d):
            if rows[i, j] != 0:
                return False
    return True


@subroutine
def eliminate(rows: Values, vectors: Values, pivot: int, last: int, width: int) -> float:
    """Give a flat row all the weight, scale that to one, and return the log of the scale."""
    weight = vectors[WEIGHTS, pivot]
    for j in range(width):
        rows[pivot, j] /= weight
    for i in range(last):
        if i != pivot and vectors[WEIGHTS, i] != 0:
            subtract_row(rows, i, vectors[WEIGHTS, i], rows, pivot, width)
    return math.log(abs(weight))


@subroutine
def subtract_row(out: Values, o: int, scale: float, rows: Values, i: int, width: int) -> None:
    """Take scale·rows[i] from out[o], leaving exact zeros where they cancel."""
    for j in range(width):
        rest = out[o, j] - scale * rows[i, j]
        out[o, j] = 0.0 if abs(rest) < CANCELLED * abs(out[o, j]) else rest


@subroutine
def clean_dot(left: Values, i: int, right: Values, k: int, d: int) -> float:
    """Return left[i] · right[k], or exactly zero if its terms cancel."""
    value = terms = 0.0
    for j in range(d):
        value += left[i, j] * right[k, j]
        terms += abs(left[i, j] * right[k, j])
    return 0.0 if abs(value) < CANCELLED * terms else value


@inlined
def measure(vectors: Values, out: int, rows: Values, d: int) -> None:
    """Put in vectors[out] the variance that these normal rows give each column."""
    for j in range(0, d, LANES):
        squares = spread(0.0)
        for i in range(len(rows)):
            squares = fma(load(rows, i, j), load(rows, i, j), squares)
        store(vectors, out, j, squares)


@subroutine
def drop_round_off(rows: Values, vectors: Values, first: int, last: int, d: int) -> None:
    """Zero each column of the normal rows that is what cancelling its TERMS would leave."""
    for j in range(d):
        limit, i = CANCELLED**2 * vectors[TERMS, j], first
        while i < last and rows[i, j] ** 2 < limit:
            i += 1
        if i == last:
            for i in range(first, last):
                rows[i, j] = 0.0

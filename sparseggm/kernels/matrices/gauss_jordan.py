"""Gauss-Jordan elimination that knows which entries are only round-off.

Beside each entry it keeps the largest term that went into it, its size. Judging an entry by its own
size does not depend on the units of any row or column, as judging it by a norm would.
"""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel, subroutine
from sparseggm.tolerances import ROW_ROUND_OFF

# The weight of a column that must be given a pivot ahead of all ordinary ones.
URGENT = 1e100
# The merit of a row with a single entry.
HIGHEST_MERIT = 1e300


@kernel
def choose_pivots(
    X: Values, sizes: Values, weights: Values, tolerance: float,
    merits: Values, columns: Indices, rows: Indices, values: Values,
) -> int:  # fmt: skip
    """Pivot until only entries below `tolerance` times their size are left, and return the rank.

    Step s pivots on `values[s]`, at row `rows[s]` and that row's entry of `columns`. X has a
    column per weight, and then a zero column per step, which records the multiples of that step's
    row that each row holds. `merits` is workspace, with an entry per row.
    """
    for row in range(len(X)):
        columns[row], merits[row] = _nominate(X, sizes, row, weights, tolerance)
    elapsed = 0
    for step in range(len(rows)):
        elapsed = pace(elapsed, X.size)
        best = 0
        for row in range(len(X)):
            best = row if merits[row] > merits[best] else best
        if not merits[best] > 0:
            return step
        column, record = columns[best], len(weights) + step
        rows[step], values[step], merits[best] = best, X[best, column], -1.0
        X[best, record] = sizes[best, record] = 1.0
        for j in range(record + 1):
            X[best, j] /= values[step]
            sizes[best, j] /= abs(values[step])
        for row in range(len(X)):
            if row != best and X[row, column] != 0:
                _subtract(X, sizes, row, best, column, record + 1)
                if merits[row] >= 0:
                    columns[row], merits[row] = _nominate(X, sizes, row, weights, tolerance)
    return len(rows)


@subroutine
def _nominate(
    X: Values, sizes: Values, row: int, weights: Values, tolerance: float
) -> tuple[int, float]:
    """Return the row's largest weighted entry, and its merit as a pivot, which is 0 if it has none.

    A pivot is good if it dwarfs the rest of its row, since it then adds little to the other rows,
    and if it has not cancelled, since it then has all its digits.
    """
    best, largest, rest = 0, 0.0, 0.0
    for j in range(len(weights)):
        if abs(X[row, j]) > tolerance * sizes[row, j] and abs(X[row, j]) * weights[j] > largest:
            best, largest = j, abs(X[row, j]) * weights[j]
    if largest == 0:
        return best, 0.0
    for j in range(len(weights)):
        if j != best and weights[j] < URGENT:
            rest = max(rest, abs(X[row, j]) * weights[j])
    # The two minima also stop the compiler from regrouping the ratios, which could underflow.
    intact = min(abs(X[row, best]) / sizes[row, best], 1.0)
    return best, min(largest / rest, HIGHEST_MERIT) * intact


@subroutine
def _subtract(X: Values, sizes: Values, row: int, source: int, column: int, width: int) -> None:
    """Clear a row's entry in the column where the row `source` is 1."""
    multiple, doubt = X[row, column], sizes[row, column]
    for j in range(width):
        value = X[row, j] - multiple * X[source, j]
        size = max(sizes[row, j], abs(multiple) * sizes[source, j], doubt * abs(X[source, j]))
        real = abs(value) > ROW_ROUND_OFF * size
        X[row, j], sizes[row, j] = (value, size) if real else (0.0, 0.0)

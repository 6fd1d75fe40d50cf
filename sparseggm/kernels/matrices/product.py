"""The values of a symmetric product, on a pattern that is already known."""

import numpy as np

from sparseggm.kernels.support.arrays import Indices, SparseRows, Values
from sparseggm.kernels.support.interrupts import pace
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at


@kernel
def refill(
    A: SparseRows, weights: Values, B: SparseRows, out: SparseRows, upper: Indices, sums: Values
) -> None:
    """Fill in A·diag(weights)·B by Gustavson's method. B's rows are sorted.

    The lower triangle is computed and mirrored. `upper` holds each row's next place right of the
    diagonal, and `sums` is zero before and after each row.
    """
    a_starts, a_columns, a_values, w = at(A[0], 0), at(A[1], 0), at(A[2], 0), at(weights, 0)
    b_starts, b_columns, b_values = at(B[0], 0), at(B[1], 0), at(B[2], 0)
    starts, columns, values = at(out[0], 0), at(out[1], 0), at(out[2], 0)
    total, mirror, elapsed = at(sums, 0), at(upper, 0), 0
    for row in range(len(sums)):
        terms = np.int64(a_starts[row + 1] - a_starts[row])
        elapsed = pace(elapsed, terms * (starts[row + 1] - starts[row]))
        for p in range(a_starts[row], a_starts[row + 1]):
            k = a_columns[p]
            weight = a_values[p] * w[k]
            for q in range(b_starts[k], b_starts[k + 1]):
                if b_columns[q] > row:
                    break
                total[b_columns[q]] += weight * b_values[q]
        place = starts[row] + 0
        while place < starts[row + 1] and columns[place] <= row:
            column, mirror[row] = columns[place], place
            values[place] = values[mirror[column]] = total[column]
            total[column] = 0.0
            mirror[column] += 1
            place += 1
        mirror[row] = place

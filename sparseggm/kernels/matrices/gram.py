"""The values of HᵀH on a pattern that is already known."""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at

Compressed = tuple[Indices, Indices, Values]


@kernel
def gram_rows(
    H: Compressed, transpose: Compressed, out: Compressed, work: Values, start: int, stop: int
) -> None:
    """Fill in these rows by Gustavson's method. `work` has a zero per column, and keeps it."""
    starts, columns, values, total = at(H[0], 0), at(H[1], 0), at(H[2], 0), at(work, 0)
    for node in range(start, stop):
        for use in range(transpose[0][node], transpose[0][node + 1]):
            row, coefficient = transpose[1][use], transpose[2][use]
            for entry in range(starts[row], starts[row + 1]):
                total[columns[entry]] += coefficient * values[entry]
        for entry in range(out[0][node], out[0][node + 1]):
            out[2][entry], total[out[1][entry]] = total[out[1][entry]], 0.0

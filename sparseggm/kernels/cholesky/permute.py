"""Move the rows of an n × k array between the caller's numbering and the factor's."""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at


@kernel
def gather_rows(source: Values, index: Indices, k: int, out: Values, start: int, stop: int) -> None:
    """Set out[i] = source[index[i]]."""
    if k == 1:
        values = at(source, 0)
        for i in range(start, stop):
            out[i] = values[index[i]]
        return
    for i in range(start, stop):
        row, target = at(source, index[i] * k), at(out, i * k)
        for r in range(k):
            target[r] = row[r]

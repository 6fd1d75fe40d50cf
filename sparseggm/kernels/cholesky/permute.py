"""Move the rows of an n × k array between the caller's numbering and the factor's."""

from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import kernel
from sparseggm.kernels.support.pointers import at
from sparseggm.kernels.support.prefetch import prefetch

AHEAD = 64  # entries


@kernel
def gather_rows(source: Values, index: Indices, k: int, out: Values, start: int, stop: int) -> None:
    """Set out[i] = source[index[i]]."""
    if k == 1:
        values, places, target = at(source, 0), at(index, 0), at(out, 0)
        for i in range(start, stop):
            prefetch(values, places[min(i + AHEAD, stop - 1)])
            target[i] = values[places[i]]
        return
    for i in range(start, stop):
        row, target = at(source, index[i] * k), at(out, i * k)
        for r in range(k):
            target[r] = row[r]

"""One step of the square-root filter, on a state that is packed into one array.

Calling a kernel takes longer than the step does, and longest with named tuples. So this one takes
few arguments, and plain tuples.
"""

from sparseggm.kernels.chains import square_root
from sparseggm.kernels.chains.factors import PROBE
from sparseggm.kernels.chains.panels import copy
from sparseggm.kernels.chains.semidefinite import Regressions
from sparseggm.kernels.chains.sensors import Sensors
from sparseggm.kernels.chains.statespace import FILTERED, Record, System
from sparseggm.kernels.support.arrays import Indices, Values
from sparseggm.kernels.support.jit import inlined, kernel


@inlined
def parts(packed: Values, d: int) -> tuple[Values, Values, Values, Values]:
    """Return the next step's factor and mean; this step's covariance and mean; the probe of
    round-off; and this step's data. They take 2d² + 3d + m entries. Python calls this too."""
    rows = packed[: (2 * d + 3) * d].reshape(2 * d + 3, d)
    return rows[: d + 1], rows[d + 1 : 2 * d + 2], rows[2 * d + 2 :], packed[(2 * d + 3) * d :]


@kernel
def update(
    packed: Values, diffuse: Values, system: tuple, sensors: tuple, noise: tuple,
    work: Values, no_steps: Indices, window: Values, y: Values,
) -> tuple[int, int, float]:  # fmt: skip
    """Advance `packed` and `diffuse` through window[1]. Return the status, k and a log-likelihood.

    `y` is a read-only view of `window`, with a third row unless this step is to be the last.
    """
    d, vectors = system[0].shape[1], work[square_root.VECTORS]
    state, filtered, probe, data = parts(packed, d)
    for j in range(len(data)):
        window[0, j], data[j] = data[j], window[1, j]
    mean = packed[(2 * d + 1) * d : (2 * d + len(y)) * d].reshape(len(y) - 1, d)  # fills row 0
    covariance, nothing = filtered[:d].reshape(1, d, d), packed[:0].reshape(0, 0, 0)
    record = Record(mean, covariance, nothing, no_steps, no_steps, nothing, nothing)
    copy(vectors[PROBE:], probe, 1, d)
    status, _, k, _, log_likelihood = square_root.filter_forward(
        System(*system), y, 1, 2, state, diffuse, FILTERED, record, diffuse[:0],
        Sensors(sensors[0], Regressions(*noise), *sensors[1:]), work,
    )  # fmt: skip
    copy(probe, vectors[PROBE:], 1, d)
    return status, k, log_likelihood

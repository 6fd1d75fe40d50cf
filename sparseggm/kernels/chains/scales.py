"""Natural units for a diffuse start, in which a weight that is small differs from round-off.

At step t, scales[t, d + s]·scales[t, i] is how strongly state i can show in sensor s, directly or
through the transition. That follows any change of the user's units.

Only the rows of C that meet a datum count. A weight that grows, as eᵗ does, is judged beside its
own past. One that leaps, as sin(πt/2) does from 10⁻¹⁶ to 1, is judged beside what it leaps to.
"""

import math

from sparseggm.kernels.chains.statespace import System, at_step, sensors_vary
from sparseggm.kernels.support.arrays import Values
from sparseggm.kernels.support.jit import inlined, kernel, subroutine
from sparseggm.tolerances import CANCELLED, STRONGER_PATH

# A weight's bound is raised to this many times the weight, so that it is seldom raised again.
HEADROOM = 2.0


@kernel
def find_scales(system: System, y: Values, scales: Values, work: Values) -> int:
    """Fill in the scales of each step until they settle, and return how many steps that is.

    `work` is (d + 2 + 2m) × (d + 1).
    """
    C, R = system.observation, system.observation_cov
    _, m, d = C.shape
    weights, bounds = work[d + 2 : d + 2 + m], work[d + 2 + m :]  # column d is the noise's
    settled = last = 0
    for i in range(len(work)):
        for j in range(d + 1):
            work[i, j] = 0.0
    for s in range(m):
        for t in range(len(y)):
            if not math.isnan(y[t, s]):
                weights[s, d] = max(weights[s, d], abs(at_step(R, t)[s, s]))
                if _raise_bounds(at_step(C, t), s, bounds, weights, True):
                    settled = max(settled, t)
                if not sensors_vary(system):
                    break
        for i in range(d):
            bounds[s, i] = 0.0
        for t in range(len(y) - 1, last, -1):
            if not math.isnan(y[t, s]):
                last = t
                break
    _find_links(system, last, work)
    for t in range(settled + 1):
        grown = t == 0
        for s in range(m if settled else 0):
            if not math.isnan(y[t, s]):
                grown |= _raise_bounds(at_step(C, t), s, bounds, weights, False)
        for i in range(d + m):
            scales[t, i] = 0.0 if grown else scales[t - 1, i]
        if grown:
            _balance(weights, scales[t], work)
    return settled + 1


@inlined
def _raise_bounds(C: Values, s: int, bounds: Values, weights: Values, leaps: bool) -> bool:
    """Raise the bounds to cover row s, and say whether any has grown without a leap.

    The weights rise in proportion, either at the leaps or at the other rises.
    """
    grown = False
    for i in range(C.shape[1]):
        if abs(C[s, i]) > bounds[s, i]:
            old, new = bounds[s, i], HEADROOM * abs(C[s, i])
            is_leap = old / CANCELLED < new
            if is_leap == leaps:
                weights[s, i] = weights[s, i] / old * new if old else new
            bounds[s, i], grown = new, grown or not is_leap
    return grown


@subroutine
def _find_links(system: System, steps: int, work: Values) -> None:
    """Put in `work` the largest entries of A over these steps, and then each state's noise."""
    A, G, d = system.transition, system.noise_root, system.transition.shape[1]
    for t in range(min(len(A), max(steps, 1))):
        for i in range(d):
            for j in range(d):
                link, cycle = abs(A[t, i, j]), A[t, i, j] * A[t, j, i]
                # A half turn's sines are round-off, and only their ratio says what the units are.
                if 0 < -cycle < CANCELLED**2 * A[t, i, i] * A[t, j, j]:
                    link /= math.sqrt(-cycle)
                work[i, j] = max(work[i, j], link)
    for t in range(min(len(G), max(steps, 1))):
        for p in range(G.shape[1]):
            for i in range(d):
                work[d, i] = max(work[d, i], abs(G[t, p, i]))


@subroutine
def _balance(weights: Values, scales: Values, work: Values) -> None:
    """Measure each state by the sensor that shows it best beside the noise, then each sensor."""
    m, d = len(weights), weights.shape[1] - 1
    noise, shown = work[d], work[d + 1]
    for s in range(m):
        _follow_paths(weights, s, work, shown, d)
        deviation, largest = math.sqrt(weights[s, d]), 0.0
        for i in range(d):
            deviation, largest = max(deviation, shown[i] * noise[i]), max(largest, shown[i])
        for i in range(d if largest else 0):
            scales[i] = max(scales[i], shown[i] / (deviation if deviation else largest))
    for s in range(m):
        _follow_paths(weights, s, work, shown, d)
        for i in range(d):
            if shown[i]:
                scales[d + s] = max(scales[d + s], shown[i] / scales[i])


@subroutine
def _follow_paths(weights: Values, s: int, links: Values, shown: Values, d: int) -> None:
    """Find each state's largest weight in sensor s, now or after some steps (Bellman-Ford)."""
    for i in range(d):
        shown[i] = weights[s, i]
    for _ in range(d):
        changed = False
        for i in range(d):
            for j in range(d if shown[i] else 0):
                if j != i and shown[i] * links[i, j] > STRONGER_PATH * shown[j]:
                    shown[j], changed = shown[i] * links[i, j], True
        if not changed:
            break

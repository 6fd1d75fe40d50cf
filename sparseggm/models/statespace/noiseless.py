"""Series in which noiseless sensors let round-off matter.

The exact gains ignore an entry that the others fix, though it may be all that holds the mean's
error down. So here the mean comes from a regularised model, in which every sum has noise of ε times
its terms, and whose filter is therefore stable. Its answers differ from the exact ones by a
multiple of ε², so Richardson's extrapolation from ε and 2ε both measures that difference and
removes it. The covariances and the determinant do not depend on the data, and come from the exact
model.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sparseggm import memory
from sparseggm.kernels.chains.statespace import FILTERED
from sparseggm.linalg.arrays import Mask, Values, read_only
from sparseggm.models.statespace.failures import RoundOffError
from sparseggm.models.statespace.passes import Job, Pass
from sparseggm.tolerances import (
    ADDED_NOISE,
    ALL_ADDED,
    CONSISTENT,
    FIXED_ENTRY,
    LEAST_ROUND_OFF,
    MOST_HIDDEN,
    PLAUSIBLE,
)


class Regularised(NamedTuple):
    """What a regularised model makes of the data. A missing entry has infinite deviation."""

    epsilon: float
    mean: Values
    forecast: Values
    innovation: Values
    deviation: Values

    def scores(self, entries: Mask) -> Values:
        """Return these entries' innovations in units of their deviations, and zeros elsewhere."""
        out = np.zeros(entries.shape)
        return np.divide(self.innovation, self.deviation, out, where=entries & (self.deviation > 0))


def run(job: Job) -> Pass:
    """Run any job, regularised if need be. Raise if the data are impossible or too coarse."""
    with suppress(RoundOffError):
        return Pass(job).run()
    y, fine, coarse, share = _regularised_pair(job)
    spread = np.fmax.reduce(y) - np.fmin.reduce(y)
    fixed = (share > 1 - MOST_HIDDEN) & (fine.deviation < FIXED_ENTRY * spread)
    exact = Pass(job._replace(y=np.where(fixed, np.nan, y)).about_zero(), logged=True).run()
    fixed |= np.isinf(exact.record.innovations[1])

    squares, coarse_squares = (each.scores(share < ALL_ADDED) ** 2 for each in (fine, coarse))
    first = job.first if job.keep == FILTERED else len(y)  # a filter may not look ahead
    _refuse_ill_conditioned(share - fixed, first)
    limit = _extrapolated(squares, coarse_squares)
    _refuse_ill_conditioned((limit - squares) / max(squares.mean(), 1), first)
    exact.log_likelihood -= limit.sum() / 2
    exact.record.mean[:] = _extrapolated(fine.mean, coarse.mean)
    exact.record.forecasts[:1] = _extrapolated(fine.forecast, coarse.forecast)
    return exact


def sample(job: Job, size: int, rng: np.random.Generator) -> Values:
    """Draw paths for any job: if need be, as the smoothed mean plus draws about zero."""
    with suppress(RoundOffError):
        return Pass(job).sample(size, rng)
    smoothed = run(job)
    paths = Pass(smoothed.job, logged=True).sample(size, rng)
    paths += smoothed.record.mean
    return paths


def _regularised_pair(job: Job) -> tuple[Values, Regularised, Regularised, Values]:
    """Return the data, the passes at an ε that suits them and at 2ε, and ε's share of variances.

    Data with fewer digits get a larger ε. A fixed entry with far fewer still is left out.
    """
    (steps, m), d = job.y.shape, len(job.start.mean)
    memory.require(steps * (128 * m + 32 * d), f"Following round-off for {steps:,} steps")
    terms, round_off = np.full((steps, d + m), np.nan), LEAST_ROUND_OFF
    consistent = max(CONSISTENT, job.system.data_error)
    while True:
        fine, coarse = (_regularised(job, k * ADDED_NOISE * round_off, terms) for k in (1, 2))
        share = _added_share(fine, coarse)
        misses = np.abs(fine.scores(share > ALL_ADDED))
        typical = np.median(misses[share > ALL_ADDED]) * fine.epsilon if misses.any() else 0.0
        if (shown := min(typical, consistent)) > 2 * round_off:
            round_off = shown
            continue
        _refuse_impossible(job.y, fine, share, terms[:, d:], consistent)
        if not (misses > 1).any():
            return job.y, fine, coarse, share
        job = job._replace(y=read_only(np.where(misses > 1, np.nan, job.y)))


def _regularised(job: Job, epsilon: float, terms: Values) -> Regularised:
    G = np.pad(job.system.noise_root, [(0, 0), (0, len(job.start.mean)), (0, 0)])
    system = job.system._replace(noise_root=G, noiseless=False, regularisation=epsilon, terms=terms)
    record = Pass(job._replace(system=system), logged=True).run().record
    innovation, precision = record.innovations
    with np.errstate(divide="ignore"):
        return Regularised(epsilon, record.mean, record.forecasts[:1], innovation, precision**-0.5)


def _added_share(fine: Regularised, coarse: Regularised) -> Values:
    """Doubling ε doubles the deviation of a fixed entry, and leaves the others'."""
    share = np.where(fine.deviation == 0, 1.0, 0.0)
    usual = (fine.deviation > 0) & (fine.deviation < np.inf)
    share[usual] = np.log2(coarse.deviation[usual] / fine.deviation[usual])
    return share


def _extrapolated(fine: Values, coarse: Values) -> Values:
    """Richardson's extrapolation."""
    return fine + (fine - coarse) / 3


def _refuse_impossible(
    y: Values, fine: Regularised, share: Values, terms: Values, consistent: float
) -> None:
    # A series that fades is often rounded on the scale that it began with.
    scale = np.fmax(fine.deviation / fine.epsilon, np.sqrt(np.fmax.accumulate(terms)))
    allowed = consistent * scale
    mostly_added = share > 0.5
    own = fine.deviation[mostly_added] * np.sqrt(np.abs(1 - share[mostly_added]))
    allowed[mostly_added] += PLAUSIBLE * own
    if (missed := mostly_added & (np.abs(fine.innovation) > allowed)).any():
        t, j = np.argwhere(missed)[0]
        raise ValueError(
            f"The data are impossible under zero noise: y[{t}, {j}] is {y[t, j]:.12g}, but "
            f"the model and the other data fix it at {y[t, j] - fine.innovation[t, j]:.12g}. "
            "Give observation_cov some variance."
        )


def _refuse_ill_conditioned(change: Values, first: int) -> None:
    """Refuse if what ε changes in each entry adds up, by the end or from step `first` on.

    The entries' shares of added noise, less one for each that is fixed, add up to the variance that
    it leaves in the standard normal shocks. A later entry can take that away again.
    """
    entries = np.count_nonzero(change, axis=1).cumsum()
    unclear = np.abs(change.sum(axis=1).cumsum()) > MOST_HIDDEN + entries / ADDED_NOISE**2
    first = min(first, len(unclear) - 1)
    if unclear[first:].any():
        clear = np.flatnonzero(~unclear[: first + unclear[first:].argmax()])
        raise ValueError(
            f"The model is ill-conditioned under zero noise: from y[{clear.max(initial=-1) + 1}] "
            "on, the answer depends on the last digits of the data. "
            "Give observation_cov some variance."
        )

"""A model's parameters: their bounds and priors, and the unbounded scale of the search."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from sparseggm.labels.values import as_floats
from sparseggm.linalg.arrays import Values


@runtime_checkable
class Prior(Protocol):
    """A frozen continuous distribution of scipy.stats."""

    def support(self) -> tuple[ArrayLike, ArrayLike]: ...
    def logpdf(self, x: ArrayLike) -> ArrayLike: ...
    def ppf(self, q: ArrayLike) -> ArrayLike: ...


Domain: TypeAlias = tuple[ArrayLike, ArrayLike] | Prior
Named: TypeAlias = dict[str, float | Values]

POSITIVE = 0.0, np.inf
# A value must keep this share of a bound's size away from it, or its distance has too few digits.
CLOSEST = 1e-9


class Parameter(NamedTuple):
    name: str
    shape: tuple[int, ...]
    entries: slice
    prior: Prior | None


class Parameters:
    """Named numbers and arrays as one vector θ, and its unbounded transform z.

    z is the log of the distance to a lone bound, the logit between two, and θ itself with none.
    """

    def __init__(self, domains: Mapping[str, Domain], examples: Mapping[str, ArrayLike]) -> None:
        """Each parameter has the shape of its example, or is a number if it has none."""
        self.members: list[Parameter] = []
        bounds, size = [np.empty((2, 0))], 0
        for name, domain in domains.items():
            shape = as_floats(examples.get(name, 0.0), name).shape
            bounds.append(_bounds(name, domain, shape))
            entries = slice(size, size := size + bounds[-1].shape[1])
            prior = domain if isinstance(domain, Prior) else None
            self.members.append(Parameter(name, shape, entries, prior))
        self.low, self.high = np.concatenate(bounds, axis=1)
        self.has_low, self.has_high = np.isfinite(self.low), np.isfinite(self.high)
        self.is_bounded = self.has_low | self.has_high

    def __len__(self) -> int:
        return len(self.low)

    def labels(self) -> Iterator[str]:
        """Yield a name for each entry of θ."""
        for name, shape, *_ in self.members:
            yield from (f"{name}{list(index) or ''}" for index in np.ndindex(shape))

    def describe(self, theta: Values) -> str:
        return ", ".join(f"{name}={x:.6g}" for name, x in zip(self.labels(), theta, strict=True))

    def named(self, theta: Values) -> Named:
        return {
            name: theta[entries].reshape(shape).copy() if shape else float(theta[entries][0])
            for name, shape, entries, _ in self.members
        }

    def vector(self, values: Mapping[str, ArrayLike], what: str, closed: bool = False) -> Values:
        """Return θ, with NaN where a name is absent. A value may be on a bound if `closed`."""
        theta, given = np.full(len(self), np.nan), np.zeros(len(self), bool)
        for name, _, entries, _ in self.members:
            if name in values:
                theta[entries], given[entries] = as_floats(values[name], name).ravel(), True
        inside = (self.low < theta) & (theta < self.high)
        inside |= closed & np.isfinite(theta) & ((theta == self.low) | (theta == self.high))
        for k in np.flatnonzero(given & ~inside)[:1]:
            raise ValueError(
                f"The {what} {list(self.labels())[k]} = {theta[k]:g} is not "
                f"{'' if closed else 'strictly '}inside its bounds, "
                f"{self.low[k]:g} to {self.high[k]:g}."
            )
        return theta

    def bounded(self, z: Values) -> Values:
        """Return θ."""
        low, high = self.low, self.high
        with np.errstate(all="ignore"):
            between = np.where(
                z < 0, low + (high - low) * expit(z), high - (high - low) * expit(-z)
            )
            return self._by_kind(between, low + np.exp(z), high - np.exp(-z), z)

    def unbounded(self, theta: Values) -> Values:
        """Return z."""
        with np.errstate(all="ignore"):
            above, below = np.log(theta - self.low), np.log(self.high - theta)
            return self._by_kind(above - below, above, -below, theta)

    def jacobian(self, z: Values) -> Values:
        """Return dθ/dz."""
        with np.errstate(all="ignore"):
            between = (self.high - self.low) * expit(z) * expit(-z)
            return self._by_kind(between, np.exp(z), np.exp(-z), np.ones_like(z))

    def room(self, theta: Values) -> Values:
        """Return the distance to the nearer bound."""
        return np.minimum(theta - self.low, self.high - theta)

    def is_resolved(self, theta: Values) -> bool:
        """Say whether θ is finite, and far enough from its bounds for differences."""
        return bool(np.isfinite(theta).all() and (self.room(theta) > CLOSEST * np.abs(theta)).all())

    def log_prior(self, theta: Values) -> Values:
        """Return each entry's log density, or 0 if it has no prior. θ may have leading axes."""
        densities = np.zeros(theta.shape)
        for _, shape, entries, prior in self.members:
            if prior is not None:
                values = theta[..., entries].reshape(theta.shape[:-1] + shape)
                densities[..., entries] = np.reshape(prior.logpdf(values), (*theta.shape[:-1], -1))
        return densities

    def prior_quantile(self, q: float) -> Values:
        """Return each entry's quantile, or NaN if it has no prior."""
        theta = np.full(len(self), np.nan)
        for _, shape, entries, prior in self.members:
            if prior is not None:
                with np.errstate(all="ignore"):  # a very vague prior's may overflow
                    theta[entries] = np.broadcast_to(prior.ppf(q), shape).ravel()
        return theta

    def prior_widths(self) -> Values:
        """Return each prior's interquartile range in z, or 1 if it has none in floating point."""
        low, high = (self.unbounded(self.prior_quantile(q)) for q in (0.25, 0.75))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(high - low, nan=1.0, posinf=1.0)

    def _by_kind(self, between: Values, above: Values, below: Values, free: Values) -> Values:
        with_low = np.where(self.has_high, between, above)
        return np.where(self.has_low, with_low, np.where(self.has_high, below, free))


def checked_domains(parameters: Mapping[str, Domain]) -> dict[str, Domain]:
    if not isinstance(parameters, Mapping):
        raise TypeError(
            'parameters must map each name to its bounds or prior, as in {"std": (0, np.inf)}.'
        )
    return dict(parameters)


def _bounds(name: str, domain: Domain, shape: tuple[int, ...]) -> Values:
    """Return a row of lower bounds and one of upper bounds."""
    try:
        low, high = domain.support() if isinstance(domain, Prior) else domain
        ends = -np.inf if low is None else low, np.inf if high is None else high
        bounds = np.array([np.broadcast_to(end, shape).ravel() for end in ends], float)
    except (TypeError, ValueError):
        raise ValueError(
            f"parameters[{name!r}] must be bounds (low, high), or a frozen continuous distribution "
            f"such as scipy.stats.expon(scale=2), but is {domain!r}. An array needs a guess of its "
            "shape."
        ) from None
    if not (bounds[0] < bounds[1]).all():
        raise ValueError(f"The bounds of {name!r} must have low < high, but are {low!r}, {high!r}.")
    return bounds

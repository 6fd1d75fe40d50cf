"""Noisy linear observations, as the user gives them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.rows import Rows, held, scaled, unit_rows
from sparseggm.models.arrays import as_rows, spread_columns
from sparseggm.models.distribution import LOG_2PI
from sparseggm.models.labels import Labels, Nodes
from sparseggm.models.values import as_floats, is_keyed

# Beside 1 and y, smaller noise variances overflow when inverted and summed.
LEAST_NOISE = 1e-290


class Observations(NamedTuple):
    """y = Hx + noise, or y = x[indices] + noise if H is None. Nothing is missing."""

    y: Values
    noise: Values
    indices: Any
    H: Any
    n: int

    def matrix(self) -> Rows:
        return unit_rows(self.indices, self.n) if self.H is None else self.H

    def whitened(self) -> tuple[Rows, Values]:
        """Return H and y, scaled to unit noise."""
        scale = self.noise**-0.5
        return scaled(self.matrix(), scale), self.y * scale

    def take(self, mask: Any) -> Observations:
        if mask.all():
            return self
        indices, H = (None if part is None else part[mask] for part in (self.indices, self.H))
        return Observations(self.y[mask], self.noise[mask], indices, H, self.n)

    def split_exact(self) -> tuple[Observations, Observations | None]:
        """Return the noisy observations, and those with no noise if there are any."""
        noisy = self.noise > 0
        return (self, None) if noisy.all() else (self.take(noisy), self.take(~noisy))

    def within(self, places: Indices, n: int) -> Observations:
        """Return the same observations of a model of n nodes, which has ours at `places`."""
        if self.H is None:
            return self._replace(indices=places[self.indices], n=n)
        return self._replace(H=spread_columns(self.H, places, n), n=n)

    def log_likelihood(self, x: Values) -> float:
        residual = self.y - (x[self.indices] if self.H is None else self.H @ x)
        squares = np.einsum("i,i", residual, residual / self.noise)
        return -(len(self.y) * LOG_2PI + np.log(self.noise).sum() + squares) / 2


def read_observations(labels: Labels, y: Any, H: Any, nodes: Nodes, noise: Any) -> Observations:
    """Check the arguments of `observe`, and drop what is missing."""
    if H is not None and nodes is not None:
        raise ValueError("Pass H or nodes, not both.")
    indices: Any = None
    if H is not None:
        H = held(as_rows(H, labels, "H")[0])
        values = _per_observation(y, H.shape[0], "y", "row of H")
        variances = _per_observation(noise, len(values), "noise_variance", "row of H", scalar=True)
    elif nodes is not None:
        by_position = not is_keyed(y) or (not is_keyed(noise) and np.ndim(noise) > 0)
        indices, _ = labels.locate(nodes, ordered=by_position)
        y = labels.matched(y, nodes, indices, "y")
        noise = labels.matched(noise, nodes, indices, "noise_variance")
        values = _per_observation(y, len(indices), "y", "node in nodes")
        variances = _per_observation(noise, len(values), "noise_variance", "node in nodes", True)
    else:
        values = labels.align(y, "y", missing=True, scalar=len(labels) == 1)
        if is_keyed(noise) or np.ndim(noise):
            variances = labels.align(noise, "noise_variance", missing=True)
        else:
            variances = as_floats(noise, "noise_variance")

    rows = np.flatnonzero(~np.isnan(values)).astype(np.int32)
    if len(rows) < len(values):
        values, H = values[rows], None if H is None else H[rows]
        variances = variances[rows] if variances.ndim else variances
    if H is None:
        indices = rows if indices is None else indices[rows]

    def refuse(bad: Any, given: Values, rule: str) -> None:
        if bad.any():
            k, where = bad.argmax(), ""
            if given.ndim:
                where = f" at node {labels[indices[k]]!r}" if H is None else f" in row {rows[k]}"
            raise ValueError(f"{rule}, but is {given.flat[k]}{where}.")

    refuse(np.isinf(values), values, "y must be finite, or NaN where it is missing")
    valid = (variances >= 0) & (variances < np.inf)
    refuse(~valid, variances, "noise_variance must be finite and not negative")
    variances = np.full(len(values), variances)
    overflows = (variances > 0) & (variances < LEAST_NOISE * np.abs(values).max(initial=1))
    refuse(overflows, variances, "noise_variance must be 0 or large enough to divide y by")
    return Observations(values, variances, indices, H, len(labels))


def _per_observation(values: Any, count: int, name: str, each: str, scalar: bool = False) -> Values:
    given = as_floats(values, name)
    if given.ndim == 0 and (scalar or count == 1):
        return given if scalar else given[None]
    if given.shape != (count,):
        raise ValueError(
            f"{name} has shape {given.shape}, but needs one value per {each}: {count}."
        )
    return given

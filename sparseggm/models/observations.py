"""Noisy linear observations: reading them from the user, and sorting them by how they enter."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.echelon import selection
from sparseggm.linalg.matrix import Symmetric
from sparseggm.models.arrays import as_rows, spread_columns
from sparseggm.models.distribution import LOG_2PI
from sparseggm.models.labels import Labels, Nodes
from sparseggm.models.values import as_floats, is_keyed

# A row of r entries adds r² to J, while the inversion lemma keeps n numbers for it. Rows shorter
# than this join J all the same, since the lemma has a fixed cost.
SHORTEST_DENSE_ROW = 32
# Added to J, a row that outweighs a diagonal entry this much would round the prior away.
OVERWHELMING = 1e5
# Only this few such rows are kept apart, since the lemma solves for each.
MOST_STIFF_ROWS = 64
# Beside 1 and y, smaller noise variances overflow when inverted and summed.
LEAST_NOISE = 1e-290


class Observations(NamedTuple):
    """y = Hx + noise, or y = x[indices] + noise if H is None. Nothing is missing."""

    y: Values
    noise: Values
    indices: Any
    H: Any
    n: int

    def matrix(self) -> sp.csr_array:
        return selection(self.indices, self.n) if self.H is None else self.H

    def whitened(self) -> tuple[sp.csr_array, Values]:
        """Return H and y, scaled to unit noise."""
        H, scale = self.matrix(), self.noise**-0.5
        data = H.data * np.repeat(scale, np.diff(H.indptr))
        return sp.csr_array((data, H.indices, H.indptr), shape=H.shape), self.y * scale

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
        H = sp.csr_array(as_rows(H, labels, "H")[0])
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


def needs_lemma(G: sp.csr_array, J: Symmetric) -> Any:
    """Return a mask of the rows, at unit noise, that are better kept apart from J."""
    lengths = np.diff(G.indptr)
    apart = lengths >= max(SHORTEST_DENSE_ROW, J.n**0.5)
    if apart.any() and 2 * apart.sum() >= np.count_nonzero(np.bincount(G[apart].indices)):
        apart[:] = False  # so many rows that their dense block is the smaller
    prior = J.diagonal()[G.indices]
    swamped = np.flatnonzero((prior > 0) & (G.data**2 > OVERWHELMING * prior))
    rows = G.indptr.searchsorted(swamped, "right") - 1
    swamped, stiff = swamped[lengths[rows] > 1], np.unique(rows[lengths[rows] > 1])
    # With fewer such rows than nodes that they swamp, the prior still matters there.
    if len(stiff) <= MOST_STIFF_ROWS and len(stiff) < len(np.unique(G.indices[swamped])):
        apart[stiff] = True
    return apart


def _per_observation(values: Any, count: int, name: str, each: str, scalar: bool = False) -> Values:
    given = as_floats(values, name)
    if given.ndim == 0 and (scalar or count == 1):
        return given if scalar else given[None]
    if given.shape != (count,):
        raise ValueError(
            f"{name} has shape {given.shape}, but needs one value per {each}: {count}."
        )
    return given

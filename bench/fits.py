"""Simulated data for the benchmarks of parameter fits."""

import numpy as np
import scipy.sparse as sp

import sparseggm as sg


def disease_map(side, seed=0):
    """Return a grid's adjacency, and counts, exposures and a covariate for its cells."""
    rng, n = np.random.default_rng(seed), side * side
    L = sg.grid((side, side)).J
    W = sp.csr_array(sp.diags_array(L.diagonal()) - L)
    W.eliminate_zeros()
    x, exposure = rng.normal(size=n), rng.uniform(2, 20, n)
    eta = -0.2 + 0.3 * x + sg.icar(W, precision=4).sample(rng=rng) + rng.normal(0, 0.2, n)
    return W, {"y": rng.poisson(exposure * np.exp(eta)), "exposure": exposure, "x": x}


def crossed_levels(rows, first, second, seed=0):
    """Return a table with a covariate and two crossed factors."""
    rng = np.random.default_rng(seed)
    a, b, x = rng.integers(first, size=rows), rng.integers(second, size=rows), rng.normal(size=rows)
    effects = rng.normal(0, 0.6, first)[a] + rng.normal(0, 0.3, second)[b]
    return {"y": 1 + 0.5 * x + effects + rng.normal(size=rows), "x": x, "a": a, "b": b}

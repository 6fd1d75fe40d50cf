"""Stationary autoregressions, as banded models."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sparseggm.builders.squares import moving_sums
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import as_labels
from sparseggm.labels.values import as_floats, first_axis
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.precision import Determinant
from sparseggm.linalg.scalars import Whole, positive, whole
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model
from sparseggm.tolerances import AR_UNIT_ROOT


def autoregressive(
    n: Whole, coefficients: ArrayLike, *, noise_variance: float = 1.0
) -> GraphicalModel:
    """Return n steps of x[t] = Σₖ coefficients[k]·x[t - 1 - k] + noise, started stationary.

    Parameters
    ----------
    n : int
        The number of steps.
    coefficients : float or array_like
        One for each lag from 1, with 0 for a lag that is not in use.
    noise_variance : float, default 1
        The variance of the innovations, which must be positive.

    Returns
    -------
    GraphicalModel
        With h = 0, on the nodes 0..n-1. J is banded, with an edge at each difference between two
        lags that are in use, 0 included.

    Raises
    ------
    NotPositiveDefiniteError
        If the coefficients are not stationary. For a random walk, use `chain`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.autoregressive(3, 0.5).J.toarray()
    array([[ 1.  , -0.5 ,  0.  ],
           [-0.5 ,  1.25, -0.5 ],
           [ 0.  , -0.5 ,  1.  ]])
    >>> sg.autoregressive(3, [0.5], noise_variance=3).variance()
    array([4., 4., 4.])
    """
    n, variance = whole(n, "n"), positive(noise_variance, "noise_variance")
    phi = lag_coefficients(coefficients, "coefficients")
    predictors = prediction_filters(phi, "For a random walk, use chain.")[: n + 1]
    a, scale = predictors[-1]
    products = {k: terms for k in range(min(len(a), n)) if (terms := a[k:] * a[: len(a) - k]).any()}
    check_size(n, 2 * n * len(products))
    bands = {lag: _band(terms / (scale * variance), n - lag) for lag, terms in products.items()}
    lags = sorted({*bands, *(-lag for lag in bands)})
    J = sparse.csr_array((0, 0))
    if n:
        J = sparse.diags_array([bands[abs(lag)] for lag in lags], offsets=lags)
    start = predictors[:-1]
    logdet = -sum(math.log(own / scale) for _, own in start) - n * math.log(scale * variance)
    later = Gram(moving_sums, n, a[::-1], 1 / (scale * variance))
    squares = Terms.of(n, Gram(_first_errors, n, start, variance), later)
    return prior_model(Symmetric.trusted(J), as_labels(None, n), squares, None, Determinant(logdet))


def lag_coefficients(values: ArrayLike, name: str) -> Values:
    """Return a coefficient for each lag from 1."""
    phi = np.atleast_1d(as_floats(values, name))
    if phi.ndim != 1 or not np.isfinite(phi).all():
        raise ValueError(f"{name} must be finite numbers, one per lag, not {values!r}.")
    index, from_one = first_axis(values), list(range(1, len(phi) + 1))
    if index and index.is_integer and not index.is_numbered and list(index.labels) != from_one:
        raise ValueError(
            f"{name} is labelled {list(index.labels)}, but must have every lag from 1 in "
            "order, with 0 for those not in use. To go by position, pass its .to_numpy()."
        )
    return phi


def _first_errors(n: int, predictors: list[tuple[Values, float]], variance: float) -> Factors:
    """Return the prediction errors of the first steps, which have fewer lags than the others."""
    D = sparse.lil_array((len(predictors), n))
    for step, (a, _) in enumerate(predictors):
        D[step, : step + 1] = a[::-1]
    return Factors(D.tocsr(), 1 / (variance * np.array([scale for _, scale in predictors])))


def prediction_filters(phi: Values, remedy: str) -> list[tuple[Values, float]]:
    """Return the best prediction-error filter of each order from 0, and its relative variance.

    Levinson's recursion runs down to order 0, which also tests that the process is stationary.
    """
    a, scale = np.append(1.0, -phi), 1.0
    found = [(a, scale)]
    while len(a) > 1:
        if not abs(a[-1]) < 1 - AR_UNIT_ROOT:
            modulus = np.abs(np.roots(found[0][0])).max()
            raise NotPositiveDefiniteError(
                f"The coefficients {phi.tolist()} are not stationary: their companion matrix has "
                f"an eigenvalue of modulus {modulus:.6g}. {remedy}"
            )
        kept = (1 - a[-1]) * (1 + a[-1])
        a, scale = (a - a[-1] * a[::-1])[:-1] / kept, scale / kept
        found.append((a, scale))
    return found[::-1]


def _band(terms: Values, length: int) -> Values:
    """Return one diagonal of the inverse of a Toeplitz matrix, by Gohberg and Semencul's formula.

    Away from the ends it is the sum of `terms`. The i-th entry from an end lacks those after i.
    """
    heads = np.cumsum(terms)
    tails = heads[-1] - heads
    band = np.full(length, heads[-1])
    near = np.arange(min(len(terms), (length + 1) // 2))
    far = np.minimum(length - 1 - near, len(terms) - 1)
    band[near] = band[length - 1 - near] = heads[near] - tails[far]
    return band

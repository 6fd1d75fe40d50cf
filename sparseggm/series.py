"""The components of structural time series, as state-space models that add with +.

Harvey, "Forecasting, Structural Time Series Models and the Kalman Filter" (1989), and Durbin and
Koopman, "Time Series Analysis by State Space Methods" (2012), chapter 3.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sparseggm import memory
from sparseggm.builders.autoregressive import lag_coefficients, prediction_filters
from sparseggm.labels.arrays import model_labels
from sparseggm.labels.values import as_floats, axes_of
from sparseggm.linalg.scalars import Whole, not_negative, real, whole
from sparseggm.models.statespace import StateSpaceModel
from sparseggm.models.statespace.labels import ROLES, STATES, ChainLabels
from sparseggm.models.statespace.parameters import Parameters
from sparseggm.models.statespace.start import Start, Word

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike

__all__ = ["arma", "noise", "regression", "seasonal", "trend"]


def trend(*variances: float) -> StateSpaceModel:
    """Return a level that wanders, with a slope that wanders if there are two variances.

    Parameters
    ----------
    *variances : float
        Of each step's change in the level, in its slope, and so on. Any may be 0.

    Returns
    -------
    StateSpaceModel
        With a state for each variance, the level first, and a diffuse start.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.series.trend(0, 1).forecast([1, 3], 2).mean
    array([[5., 2.],
           [7., 2.]])
    """
    if not (d := len(variances)):
        raise ValueError("trend needs a variance for the level, and may have one for its slope.")
    return _component(
        "trend",
        "diffuse",
        transition=np.eye(d) + np.eye(d, k=1),
        transition_cov=[not_negative(variance, "A trend's variance") for variance in variances],
        observation=np.eye(1, d),
    )


def seasonal(period: float, variance: float, *, harmonics: Whole | None = None) -> StateSpaceModel:
    """Return a pattern that repeats, as a sum of sinusoids whose amplitudes and phases wander.

    Parameters
    ----------
    period : float
        The number of steps in a cycle, at least 2. It need not be whole.
    variance : float
        Of each step's change in every state. With 0 the pattern is fixed.
    harmonics : int, optional
        How many multiples of the basic frequency to use. By default all, up to period / 2.

    Returns
    -------
    StateSpaceModel
        With a diffuse start. Each harmonic has two states: its value, and that of a quarter turn
        later. The harmonic that alternates in sign has only the first.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.series.seasonal(4, 0).forecast([3, 1, -2], 2).observation_mean.round(6)
    array([[-2.],
           [ 3.]])
    """
    if (period := real(period, "period")) < 2:
        raise ValueError(f"period must be at least 2 steps, but is {period:g}.")
    most = int(period // 2)
    count = most if harmonics is None else whole(harmonics, "harmonics", 1)
    if count > most:
        raise ValueError(
            f"A period of {period:g} has at most {most} harmonics, not {count}: at whole steps, "
            "the higher ones repeat those."
        )
    d = 2 * count - (2 * count == period)
    memory.require(64 * d * d, f"A seasonal of {count:,} harmonics", "Ask for fewer.")
    A = np.zeros((2 * count, 2 * count))
    for k in range(count):
        cos, sin = (f(2 * math.pi * (k + 1) / period) for f in (math.cos, math.sin))
        A[2 * k : 2 * k + 2, 2 * k : 2 * k + 2] = [[cos, sin], [-sin, cos]]
    return _component(
        "seasonal",
        "diffuse",
        transition=A[:d, :d],
        transition_cov=not_negative(variance, "variance"),
        observation=np.arange(d) % 2 == 0,
    )


def arma(ar: ArrayLike = (), ma: ArrayLike = (), variance: float = 1.0) -> StateSpaceModel:
    """Return the process z[t] = Σₖ ar[k]·z[t - 1 - k] + v[t] + Σₖ ma[k]·v[t - 1 - k].

    Parameters
    ----------
    ar, ma : float or array_like, optional
        A coefficient for each lag from 1, with 0 for a lag that is not in use.
    variance : float, default 1
        Of the shocks v.

    Returns
    -------
    StateSpaceModel
        With max(p, q + 1) states, of which z is the first, and a stationary start.

    Raises
    ------
    NotPositiveDefiniteError
        If the AR part is not stationary. For a unit root, use `trend`.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.series.arma(ar=0.5).forecast([8], 3).mean[:, 0]
    array([4., 2., 1.])
    """
    phi, theta = lag_coefficients(ar, "ar"), lag_coefficients(ma, "ma")
    d = max(len(phi), len(theta) + 1)
    memory.require(64 * d * d, f"An ARMA process of {d:,} states")
    A, B = np.eye(d, k=1), np.eye(d, 1)
    A[: len(phi), 0], B[1 : len(theta) + 1, 0] = phi, theta
    prediction_filters(phi, "For an AR part with a unit root, add a trend.")  # tests stationarity
    return _component(
        "arma",
        "stationary",
        transition=A,
        noise_gain=B,
        transition_cov=not_negative(variance, "variance"),
        observation=np.eye(1, d),
    )


def regression(X: MatrixLike) -> StateSpaceModel:
    """Return the effect X[t]·β of known regressors, whose coefficients β are fixed and unknown.

    Parameters
    ----------
    X : array_like
        Of shape (steps, k), or (steps,) for one regressor. Rows beyond the data serve `forecast`.
        A table's index must begin with that of the data.

    Returns
    -------
    StateSpaceModel
        With β as its states, named as X's columns are, and a diffuse start.

    Examples
    --------
    >>> import sparseggm as sg
    >>> model = sg.series.regression([1, 2, 10]) + sg.series.noise(1)
    >>> model.forecast([3, 6], 1).observation_mean.round(6)
    array([[30.]])
    """
    rows, axes = as_floats(X.toarray() if hasattr(X, "toarray") else X, "X"), axes_of(X)
    if rows.ndim not in (1, 2) or not rows.size:
        raise ValueError(f"X must have shape (steps, k) or (steps,), but has shape {rows.shape}.")
    if len(where := np.argwhere(~np.isfinite(rows))):
        raise ValueError(
            f"X must be finite, but X{where[0].tolist()} is {rows[tuple(where[0])]}. Where y is "
            "missing too, any number will do."
        )
    rows = rows.reshape(len(rows), 1, -1)
    matrices = {"transition": np.eye(rows.shape[2]), "transition_cov": 0, "observation": rows}
    labels = ChainLabels(dict.fromkeys(ROLES) | matrices)
    if axes and axes[0] is not None:
        labels.times["X"] = axes[0]
    if len(axes) == 2 and (names := model_labels(None, axes[1])) is not None:
        labels.known[STATES] = names
    return _component("regression", "diffuse", labels, **matrices)


def noise(variance: float) -> StateSpaceModel:
    """Return white noise.

    Parameters
    ----------
    variance : float
        Of each step's value.

    Returns
    -------
    StateSpaceModel
        In a sum it is the sensor's noise, and adds no state. Alone it has one, which is always 0.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.series.trend(1) + sg.series.noise(4)
    <StateSpaceModel: state size 1, observation size 1>
    """
    return _component(
        "noise",
        Start(np.zeros(1), np.zeros((1, 1)), np.zeros((0, 1))),
        transition=[[0.0]],
        transition_cov=0.0,
        observation=0.0,
        observation_cov=not_negative(variance, "variance"),
    )


def _component(
    kind: str, initial: Word | Start, labels: ChainLabels | None = None, **matrices: MatrixLike
) -> StateSpaceModel:
    given = Parameters(dict.fromkeys(ROLES) | matrices, initial, labels, kind=kind)
    return StateSpaceModel._of(given)

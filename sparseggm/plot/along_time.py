"""A mean and its uncertainty along time."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.labels import Labels, as_labels
from sparseggm.labels.base import Subset
from sparseggm.labels.forms import as_integers
from sparseggm.labels.matching import Order, match_nodes, match_rows, names_nodes, pick
from sparseggm.labels.places import MeshLabels, Placed
from sparseggm.labels.times import Times
from sparseggm.labels.values import Axis, Container, Data, first_axis, numbers_of
from sparseggm.linalg.scalars import Whole
from sparseggm.models.distribution import Distribution
from sparseggm.models.marginals import interval_tails
from sparseggm.plot.canvas import LITERAL, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sparseggm.models.statespace.results import Series

# Beyond a few points for each pixel, a series is drawn as the envelope of that many stretches.
MOST_POINTS = 4000


def series(
    estimate: Distribution | Series,
    y: Data | None = None,
    *,
    times: ArrayLike | None = None,
    state: Whole | str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw a mean along time, in the band that holds each value with probability `level`.

    Parameters
    ----------
    estimate : model, or the result of filter, smooth or forecast, or one of its components
        A model's nodes must be in time order.
    y : array_like or mapping, optional
        The data, which are drawn as dots. A forecast is drawn after its history.
    times : array_like, optional
        Each step's place on the horizontal axis. By default the index, or the steps' numbers.
        With a forecast and its history, it covers both.
    state : int or str, optional
        Which entry of a vector state, or of a product's second factor. By default the first. But
        a sum of components, or a model with an `observation_offset`, is drawn on the data's scale.
    level : float, default 0.95
        The probability that the band holds each value, taken one at a time.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Examples
    --------
    >>> import numpy as np
    >>> import sparseggm as sg
    >>> y = [1.0, np.nan, np.nan, 4.0]
    >>> smooth = sg.chain(4).observe(y, noise_variance=0.1)
    >>> len(sg.plot.series(smooth, y, times=[2020, 2021, 2022, 2023]).lines)
    2
    """
    upper = float(interval_tails(level)[1])
    steps, mean, variance = _moments(estimate, state)
    if isinstance(estimate, Distribution):
        x, data = _along_time(y, times, steps, by_label=True)
        index = first_axis(y)
        has_times = times is not None or not (
            index is None or index.is_default or names_nodes(index, steps)
        )
        x = data_x = x if has_times or (own := _own_times(steps)) is None else own
    else:
        x, data_x, data = _place_result(estimate, y, times)
    if data is not None and data.shape[:1] != data_x.shape[:1]:
        raise ValueError(f"y has shape {data.shape}, but there are {len(mean)} steps.")
    if x.shape[:1] != mean.shape:
        name, shape = ("y", x.shape) if times is None else ("times", np.shape(times))
        raise ValueError(f"{name} has shape {shape}, but there are {len(mean)} steps.")
    mean = np.where(np.isinf(variance), np.nan, mean)  # with no band, it would look certain
    margin = NormalDist().inv_cdf(upper) * np.sqrt(variance)
    starts = np.arange(0, len(x), len(x) // MOST_POINTS + 1)
    low, high = np.fmin.reduceat(mean - margin, starts), np.fmax.reduceat(mean + margin, starts)
    ax = axes(ax, size=(8, 3.6))
    (line,) = ax.plot(x, mean, label="mean")
    band = f"{100 * level:g}% band"
    ax.fill_between(x[starts], low, high, color=line.get_color(), alpha=0.2, lw=0, label=band)
    if data is not None:
        ax.plot(data_x, data, ".", color="black", markersize=3, label="data", zorder=1.5)
    for label in ax.get_xticklabels() if x.dtype.kind in "OU" else ():
        label.set(**LITERAL)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return ax


def _own_times(steps: Labels) -> np.ndarray | None:
    """Return where these steps stand on their axis, if it has dates, times or coordinates."""
    assert isinstance(steps, Subset)
    match axis := steps.parent:
        case Times():
            return axis.instants()[steps.indices]
        case Placed():
            return axis.positions[steps.indices]
        case MeshLabels() if axis.mesh.vertices.shape[1] == 1:
            return axis.mesh.vertices[steps.indices, 0]
    return None


def _place_result(
    result: Series, y: Data | None, times: Container
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the times of a result and of the data, and the data. They may precede a forecast."""
    from sparseggm.models.statespace.times import continued

    steps, index, ahead = result._origin.steps, first_axis(y), result.index
    length = len(steps) if y is None else len(numbers_of(y, "y"))
    if steps.start and times is None and index and not index.is_default:
        if ahead is None and length == steps.start and not isinstance(index.labels, list):
            ahead = continued(index.labels, len(steps))
        if ahead is not None:
            data_x, data = _along_time(y, None, as_labels(None, length), by_label=False)
            return _positions(ahead), data_x, data
    if steps.start and y is not None and length in (steps.start, steps.stop):
        x = np.arange(steps.stop) if times is None else _positions(times)
        return x[steps.start :], x[:length], numbers_of(y, "y")
    if times is None and (index is None or index.is_default):
        times = steps if result.index is None else result.index
    x, data = _along_time(y, times, as_labels(None, len(steps)), by_label=False)
    return x, x, data


def _positions(times: Container) -> np.ndarray:
    if isinstance(times, list) and times and hasattr(times[0], "to_timestamp"):  # pandas' periods
        return np.array([time.to_timestamp() for time in times])
    if hasattr(times, "inferred_type"):  # a pandas index, whose dates may be text
        from sparseggm.models.statespace.times import as_dates

        dates = as_dates(times)
        times = times if dates is None else dates
    is_index = first_axis(times) is None and hasattr(times, "to_timestamp")
    return np.asarray(times.to_timestamp() if is_index else times)


def _along_time(
    y: Data | None, times: Container, steps: Labels, by_label: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the time and the data at each step. Labels that name no steps are their times."""

    def order_of(axis: Axis | None, name: str) -> Order:
        if axis is None or axis.is_default:
            return None
        if by_label and (isinstance(axis.labels, list) or names_nodes(axis, steps)):
            return match_nodes(axis, steps, name)
        if axis.is_coordinate and axis.direction <= 0:
            raise ValueError(f"The times of {name} do not ascend. Sort it by its index.")
        return None

    order = order_of(index := first_axis(y), "y")
    data = None if y is None else pick(numbers_of(y, "y"), order)
    if times is None and index is not None and order is None:
        times = index.labels
    elif times is None:
        numbers = as_integers(list(steps))
        times = np.arange(len(steps)) if numbers is None else numbers
        if numbers is None and index is not None and index.is_coordinate:
            times = list(steps)
    own = first_axis(times)
    if index is None or order is not None:
        order = order if own and own.equals(index) else order_of(own, "times")
    else:
        order = match_rows(own, index, "times", "y")
    x = _positions(times)
    return x if order is None else x[order[order >= 0]], data


def _moments(
    estimate: Distribution | Series, state: Whole | str | None
) -> tuple[Labels, np.ndarray, np.ndarray]:
    """Return the steps, means and variances of one entry of the state."""
    if not isinstance(estimate, Distribution):
        from sparseggm.models.statespace.results import Forecast, Series, States

        if not isinstance(estimate, Series) or estimate._origin.many:
            raise TypeError(
                "series draws a model, or the result of filter, smooth or forecast for one series."
            )
        given, moments = estimate._origin.given, (estimate.mean, estimate.variance)
        if state is None and (given.has_components or len(given.system.observation_offset)):
            if isinstance(estimate, Forecast):
                moments = estimate.observation_mean, estimate.observation_variance
            elif isinstance(estimate, States):
                moments = estimate._signal()
        if isinstance(state, str) and state in (names := list(given.labels.states or ())):
            state = names.index(state)
        mean, variance = (np.c_[moment] for moment in moments)
        state = _checked_state(state, mean.shape[1])
        return as_labels(None, len(mean)), mean[:, state], variance[:, state]
    layout, mean, variance = estimate.nodes.layout, estimate.mean(), estimate.variance()
    state = _checked_state(state, width := math.prod(layout.shape[1:]))
    steps, entries = np.divmod(
        np.arange(len(mean)) if layout.cells is None else layout.cells, width
    )
    shown = entries == state
    return layout.axes[0].take(steps[shown]), mean[shown], variance[shown]


def _checked_state(state: Whole | str | None, width: int) -> int:
    if isinstance(state, str) or (state is not None and state not in range(width)):
        raise ValueError(f"state must be from 0 to {width - 1}, not {state!r}.")
    return int(state or 0)

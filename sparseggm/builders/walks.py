"""Random walks along a chain of steps or times."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import timedelta
from math import comb
from typing import TypeAlias

import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.builders.differences import typical_variance, walk
from sparseggm.builders.null_spaces import polynomials
from sparseggm.builders.squares import moving_sums, uniform
from sparseggm.builders.stencils import miniature, on_shared_pattern, shifted_differences, stretched
from sparseggm.labels import Labels, Node, as_labels
from sparseggm.labels.forms import as_list, plain, refuse_set
from sparseggm.labels.times import Times, positions_of
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.precision import Determinant
from sparseggm.linalg.recent import recall
from sparseggm.linalg.scalars import Whole, not_negative, positive, whole
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.models.graphical import GraphicalModel
from sparseggm.models.information import prior_model

Period: TypeAlias = bool | float | timedelta | np.timedelta64


def chain(
    n: Whole | Iterable[Node],
    *,
    precision: float = 1.0,
    diagonal: float = 0.0,
    order: Whole = 1,
    scaled: bool = False,
    periodic: Period = False,
) -> GraphicalModel:
    """Return a random walk with J = precision·(DᵀWD + diagonal·I), D the order-th difference.

    At unit steps W is the identity [1]_. At other times D holds divided differences and W the time
    that each stands for, so xᵀDᵀWDx approximates the integral of a squared derivative [2]_. Order
    1 is then Brownian motion, whose variance grows by 1/precision in each unit of time.

    Parameters
    ----------
    n : int or sequence of times
        The number of unit steps, or ascending times: numbers, dates (as ISO text too) or
        durations. The unit of dates and durations is a day.
    precision : float, default 1
        A positive factor on J.
    diagonal : float, default 0
        Pulls the walk toward zero. Without it polynomials of degree below `order` are free, so the
        model is improper until it is observed or constrained.
    order : int, default 1
        Which difference is white noise. Order 2 leaves straight lines free.
    scaled : bool, default False
        Scale W so that the variances about the free polynomials have a geometric mean of
        1/precision [3]_. Then `precision` means the same at any length, and in any unit of time.
    periodic : bool, float or duration, default False
        Join the ends, which leaves only the level free. True puts one average step between the
        last time and the first, and a number (even 1) or a duration is the period itself.

    Returns
    -------
    GraphicalModel
        With h = 0. Its nodes are 0..n-1, or the times.

    References
    ----------
    .. [1] H. Rue and L. Held, Gaussian Markov Random Fields: Theory and Applications,
       Chapman & Hall/CRC, 2005, chapter 3.
    .. [2] F. Lindgren and H. Rue, "On the second-order random walk model for irregular
       locations", Scandinavian Journal of Statistics 35, 2008.
    .. [3] S. H. Sørbye and H. Rue, "Scaling intrinsic Gaussian Markov random field priors in
       spatial modelling", Spatial Statistics 8, 2014.

    Examples
    --------
    >>> import sparseggm as sg
    >>> sg.chain(4, order=2).condition({0: 0.0, 3: 6.0}).mean().round(6)
    array([2., 4.])
    >>> sg.chain([1990, 1991, 2000]).condition({1990: 0.0}).variance().round(6)
    array([ 1., 10.])
    """
    nodes, precision = _nodes(n, periodic), positive(precision, "precision")
    diagonal, order = not_negative(diagonal, "diagonal"), whole(order, "order", 1)
    if scaled:
        times = nodes.positions if isinstance(nodes, Times) else np.arange(float(len(nodes)))
        given = times, order, nodes.period if isinstance(nodes, Times) else 0.0
        scale = recall(
            ("walk's scale", given), lambda: typical_variance(*given) or _by_a_factor(nodes, order)
        )
        precision, diagonal = precision * scale, diagonal / scale
    return _walk(nodes, order, precision, diagonal)


def _walk(nodes: Labels, order: int, precision: float, diagonal: float) -> GraphicalModel:
    if isinstance(nodes, Times):
        return _at_times(nodes, order, precision, diagonal)
    return _at_unit_steps(nodes, order, precision, diagonal)


def _at_unit_steps(nodes: Labels, order: int, precision: float, diagonal: float) -> GraphicalModel:
    n = len(nodes)
    small = shifted_differences(miniature((n,), order)[0], order, diagonal, precision)
    J = stretched(small, (n,), order)
    stencil = np.diff(np.eye(min(order, n) + 1), min(order, n), axis=0)[0]
    terms = Terms.of(
        n, Gram(moving_sums, n, stencil, precision), diagonal=uniform(precision * diagonal, n)
    )
    if diagonal:
        return prior_model(J, nodes, terms)
    determinant = None
    if n > order:  # det DDᵀ has a closed form, while a factor loses digits as n^(2·order)
        logs = (math.log(comb(n + j, 2 * j + 1)) - math.log(comb(2 * j, j)) for j in range(order))
        determinant = Determinant((n - order) * math.log(precision) + sum(logs))
    return prior_model(J, nodes, terms, polynomials(n, order), determinant)


@np.errstate(over="ignore")  # which `canonical` reports
def _at_times(nodes: Times, order: int, precision: float, diagonal: float) -> GraphicalModel:
    n, given = len(nodes), (nodes.positions, order, nodes.period)
    unit = recall(("walk", given), lambda: walk(*given), 60 * (order + 1) * n)
    squares = Gram(Factors, unit.factors.D, precision * unit.factors.W)
    terms = Terms.of(n, squares, diagonal=uniform(precision * diagonal, n))
    if diagonal:
        J = precision * (unit.J.to_scipy() + diagonal * sparse.eye_array(n, format="csc"))
        return prior_model(Symmetric.trusted(J), nodes, terms)
    J = on_shared_pattern(unit.J._replace(data=precision * unit.J.data))
    determinant = Determinant((n - len(unit.null_space.pivots)) * math.log(precision) + unit.logdet)
    return prior_model(J, nodes, terms, unit.null_space, determinant)


def _by_a_factor(nodes: Labels, order: int) -> float:
    """Return the `typical_variance` from a factor of J."""
    model = _walk(nodes, order, 1.0, 0.0)
    assert model.null_space is not None
    return math.exp(np.log(model.constrain(model.null_space.T).variance()).mean())


def _nodes(n: Whole | Iterable[Node], periodic: Period) -> Labels:
    if isinstance(n, Iterable) and not isinstance(n, str):
        refuse_set(n)
        if getattr(n, "ndim", 1) != 1:
            raise TypeError("n must be an integer, or a vector of times.")
        # A fit builds its chain many times, and dates are slow to make into labels.
        values = getattr(getattr(n, "array", n), "asi8", n)
        if type(values) is np.ndarray and values.dtype != object:
            key = "times", type(n), str(getattr(n, "dtype", "")), values.copy()
            labels, positions = recall(key, lambda: _ascending(n), 200 * len(values))
        else:
            labels, positions = _ascending(n)
    else:
        check_size(count := whole(n, "n"), 0)
        labels = as_labels(None, count)
        if periodic is False:
            return labels
        positions = np.arange(float(count))
    return Times(labels, positions, _period(positions, periodic)) if len(labels) else labels


@memory.collection_paused()
def _ascending(given: Iterable[Node]) -> tuple[Labels, Values]:
    """Return the times as labels, and their positions."""
    times = as_list(given)
    array = given if hasattr(given, "dtype") else times  # which is far quicker to read
    positions = positions_of(array, times[0] if times else 0, "The times")
    for k in np.flatnonzero(~np.isfinite(positions))[:1]:
        raise ValueError(f"The times must be finite, but number {k} is {times[k]!r}.")
    for k in np.flatnonzero(np.diff(positions) <= 0)[:1]:
        raise ValueError(
            f"The times must ascend, but {plain(times[k + 1])!r} follows {plain(times[k])!r}. Pass "
            "np.unique(times), and observe the chain with nodes=times."
        )
    return as_labels(times), positions


def _period(positions: Values, periodic: Period) -> float:
    span, steps = float(positions[-1] - positions[0]), len(positions) - 1
    if isinstance(periodic, bool | np.bool_):
        return (span + span / steps if steps else 1.0) if periodic else 0.0
    if isinstance(periodic, timedelta | np.timedelta64):
        periodic = positions_of(periodic, timedelta(0), "The period").item()
    if (period := positive(periodic, "The period")) <= span:
        raise ValueError(f"The period, {period:g}, must exceed the span of the times, {span:g}.")
    return period

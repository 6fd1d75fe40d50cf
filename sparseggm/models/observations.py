"""Noisy linear observations, as the user gives them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparseggm.labels import Labels, Nodes
from sparseggm.labels.arrays import MatrixLike, as_rows, on_axes, row_labels, row_name
from sparseggm.labels.forms import listed_rows, refuse_set
from sparseggm.labels.matching import (
    Order,
    match_listed,
    match_rows,
    names_nodes,
    pick,
    refuse_unlabelled,
)
from sparseggm.labels.values import (
    Axis,
    Data,
    as_column,
    axes_of,
    first_axis,
    is_data_array,
    numbers_of,
    shape_of,
)
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.arrays import NO_INDICES, Indices, Mask, Values
from sparseggm.linalg.equations.rows import choose_storage
from sparseggm.tolerances import LEAST_NOISE

NOISE = "noise_variance"


def read_observations(
    labels: Labels, y: Data, H: MatrixLike | None, nodes: Nodes, noise: Data
) -> Observations:
    """Check the arguments of `observe`, match their labels, and drop what is missing."""
    if H is not None and nodes is not None:
        raise ValueError("Pass H or nodes, not both.")
    if axes_of(y) and (H is not None or nodes is not None or shape_of(y) != labels.layout.shape):
        y, noise = as_column(y), as_column(noise)
    indices = NO_INDICES
    index = None
    if H is not None:
        index = row_labels(H, labels, "H")
        H = choose_storage(as_rows(H, labels, "H")[0])
        values, variances = _for_rows(y, noise, index, H.shape[0])
    elif nodes is not None:
        indices, _ = labels.locate(nodes, ordered=False)
        values, variances = _for_listed(y, noise, nodes, indices, labels)
    else:
        values, variances = _for_all(y, noise, labels)

    rows = (~np.isnan(values)).nonzero()[0].astype(np.int32)
    if len(rows) < len(values):
        values, H = values[rows], None if H is None else H[rows]
        variances = variances[rows] if variances.ndim else variances
    if H is None:
        indices = rows if nodes is None else indices[rows]

    def refuse(bad: Mask, given: Values, rule: str) -> None:
        if np.count_nonzero(bad):
            k, where = bad.argmax(), ""
            if given.ndim and H is None:
                where = f" at node {labels[indices[k]]!r}"
            elif given.ndim:
                where = f" in row {row_name(rows[k], index)}"
            raise ValueError(f"{rule}, but is {given.flat[k]}{where}.")

    refuse(np.isinf(values), values, "y must be finite, or NaN where it is missing")
    valid = (variances >= 0) & (variances < np.inf)
    refuse(~valid, variances, "noise_variance must be finite and not negative")
    overflows = (variances > 0) & (variances < LEAST_NOISE * np.abs(values).max(initial=1))
    refuse(overflows, variances, "noise_variance must be 0 or large enough to divide y by")
    return Observations(values, np.full(len(values), variances), indices, H, len(labels))


def _for_rows(y: Data, noise: Data, rows: Axis | None, count: int) -> tuple[Values, Values]:
    """Return y and the noise for each row of H. If H has no row labels, y's stand in."""
    own = first_axis(y)
    order = match_rows(own, rows, "y", "H")
    if rows is None or (own and not own.is_default and (order is None or own.equals(rows))):
        rows = own
    noise_order = match_rows(first_axis(noise), rows, NOISE, "H" if own is None else "y")
    return _picked(y, order, noise, noise_order, count, "row of H")


def _for_listed(
    y: Data, noise: Data, nodes: Nodes, indices: Indices, labels: Labels
) -> tuple[Values, Values]:
    """Return y and the noise for each of the listed nodes."""
    own, other, rows = first_axis(y), first_axis(noise), listed_rows(nodes)
    noise_order = order = match_listed(own, rows, indices, labels, "y")
    if other is None or not other.equals(own):
        rows = own if rows is None and order is None else rows
        noise_order = match_listed(other, rows, indices, labels, NOISE)
    if order is None or (noise_order is None and shape_of(noise)):
        refuse_set(nodes)
    return _picked(y, order, noise, noise_order, len(indices), "node in nodes")


def _for_all(y: Data, noise: Data, labels: Labels) -> tuple[Values, Values]:
    """Return y and the noise for each node."""
    values = labels.align(y, "y", missing=True, scalar=len(labels) == 1)
    variances = numbers_of(noise, NOISE)
    if not variances.ndim:
        return values, variances
    own, other = axes_of(y), axes_of(noise)
    if own and other and (matched := _on_coordinates(y, noise, labels)) is not None:
        return values, matched
    aligned = labels.arranged(variances, other, NOISE)
    by_position = all(axis is None or (axis.is_default and 0 not in labels) for axis in other)
    if own and by_position and numbers_of(y, "y").shape == variances.shape:
        refuse_unlabelled(NOISE, "y", labels.arranged(variances, own, NOISE), aligned)
    return values, aligned


def _on_coordinates(y: Any, noise: Any, labels: Labels) -> Values | None:
    """Return the noise at each node, if it is on coordinates that y knows and the model may not."""
    if is_data_array(y) and is_data_array(noise) and set(y.dims) == set(noise.dims):
        noise = noise.transpose(*y.dims)
    first, *rest = own = labels.shaped(numbers_of(y, "y"), axes_of(y))[1]
    variances, other = labels.shaped(numbers_of(noise, NOISE), axes_of(noise))
    on_coordinates = rest or (first and first.is_coordinate and not names_nodes(first, labels))
    if not on_coordinates or len(other) != len(own):
        return None
    return labels.arranged(*on_axes(variances, other, own, NOISE, "y"), NOISE)


def _picked(
    y: Data, order: Order, noise: Data, noise_order: Order, count: int, each: str
) -> tuple[Values, Values]:
    """Return `count` values of y, and as many variances or one, each put in its order."""
    given, variances = numbers_of(y, "y"), numbers_of(noise, NOISE)
    values = pick(given[None] if given.ndim == 0 and count == 1 else given, order)
    variances = pick(variances, noise_order)
    for name, part, may_be_one in (("y", values, False), (NOISE, variances, True)):
        if part.shape != (count,) and (part.ndim or not may_be_one):
            raise ValueError(
                f"{name} has shape {part.shape}, but needs one value per {each}: {count}."
            )
    if order is not None and noise_order is None and given.shape == variances.shape:
        refuse_unlabelled(NOISE, "y", pick(variances, order), variances)
    return values, variances

"""Checks on single arguments, which a model and a stream share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparseggm.labels.values import shape_of
from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.labels import ROLES, SENSORS, ChainLabels

if TYPE_CHECKING:
    from sparseggm.labels.arrays import MatrixLike

OFFSETS = "transition_offset", "observation_offset"


def read_numbers(
    value: MatrixLike, name: str, labels: ChainLabels, along_time: bool = False
) -> Values:
    array = labels.parameter(value, name, along_time)
    if array.ndim > 3:
        raise ValueError(f"{name} must have at most 3 axes, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist() if array.ndim else []
        raise ValueError(
            f"{name} must be finite, but {name}{where or ''} is {array[tuple(where)]}."
        )
    return array


def read_offset(value: MatrixLike, name: str, labels: ChainLabels, d: int, m: int) -> Values:
    """Return a vector, or a row for each step. Where a row has one entry, a vector is those."""
    size, what = (m, "sensor") if SENSORS in ROLES[name] else (d, "state")
    along_time = size == 1 and len(shape := shape_of(value)) == 1 and shape != (1,)
    given = read_numbers(value, name, labels, along_time)
    offset = given[:, None] if along_time else given if given.ndim else np.full(size, given)
    if offset.ndim > 2 or offset.shape[-1] != size:
        raise ValueError(
            f"{name} must be a number, or have shape ({size},) with an entry for each {what}, "
            f"or (steps, {size}), but has shape {given.shape}."
        )
    return offset

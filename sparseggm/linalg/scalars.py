"""Checks on the single numbers that users pass."""

import math
from typing import TypeAlias

import numpy as np

from sparseggm.linalg.arrays import real_array

Whole: TypeAlias = int | np.integer


def real(value: object, name: str) -> float:
    """Return one finite number. An optimiser's array of one element counts."""
    number = np.asanyarray(value)
    if number.size != 1 or number.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be one real number, not {value!r}.")
    if type(number) is not np.ndarray:
        number = real_array(number, name)  # which is NaN if masked
    if not math.isfinite(number.item()):
        raise ValueError(f"{name} must be finite, not {number.item()}.")
    return float(number.item())


def positive(value: object, name: str) -> float:
    if (number := real(value, name)) <= 0:
        raise ValueError(f"{name} must be positive, not {number}.")
    return number


def not_negative(value: object, name: str) -> float:
    if (number := real(value, name)) < 0:
        raise ValueError(f"{name} must not be negative, but is {number}.")
    return number


def whole(value: object, name: str, least: int = 0) -> int:
    value = value[()] if isinstance(value, np.ndarray) else value  # which may have no axes
    if not isinstance(value, Whole) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)

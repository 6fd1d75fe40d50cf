"""Numbers as users pass them: arrays, masked arrays, mappings and pandas Series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_floats(values: Any, name: str) -> NDArray[np.float64]:
    """Return a new C-contiguous float64 array, with NaN for masked entries."""
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it has type {given.dtype}")
        floats = given.astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers ({error}).") from None
    if hasattr(values, "recordmask"):  # a masked array, told without importing numpy.ma
        floats[np.ma.getmaskarray(values)] = np.nan
    return floats


def is_series(values: Any) -> bool:
    """Say whether this is a pandas Series, without importing pandas."""
    return hasattr(values, "iloc") and values.ndim == 1


def is_keyed(values: Any) -> bool:
    """Say whether `values` carries its own labels."""
    return isinstance(values, Mapping) or is_series(values)

"""Numbers as users pass them: arrays, masked arrays, mappings and pandas Series."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparseggm.linalg.arrays import Values, real_array


def as_floats(values: Any, name: str) -> Values:
    """Return a new C-contiguous float64 array, with NaN for masked entries."""
    return np.array(real_array(values, name), order="C")


def is_series(values: Any) -> bool:
    """Say whether this is a pandas Series, without importing pandas."""
    return hasattr(values, "iloc") and values.ndim == 1


def is_keyed(values: Any) -> bool:
    """Say whether `values` carries its own labels."""
    return isinstance(values, Mapping) or is_series(values)

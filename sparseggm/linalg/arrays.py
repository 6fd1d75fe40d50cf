"""Users' numbers as float64 arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]
Values = NDArray[np.float64]


def real_array(values: Any, name: str) -> Values:
    """Return `values` as float64, with NaN where masked. It may share the caller's memory."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(
                "it is complex" if array.dtype.kind == "c" else f"it holds {array.dtype}"
            )
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if type(values).__module__.startswith("numpy.ma"):  # by name: importing numpy.ma is slow
        return np.where(values.mask, np.nan, array)
    return array


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view

"""The containers that users pass, taken apart into numbers and the labels along each axis.

pandas, xarray and polars are recognised by their attributes, and never imported.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Values, real_array

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# Numbers in any container. Series, DataFrames and DataArrays are all array-like.
Data: TypeAlias = ArrayLike | Mapping[Any, float] | Sequence[Mapping[Any, float]]
# The containers whose type shows that they hold one vector, as an array's does not.
Vector: TypeAlias = Sequence[float] | Mapping[Any, float]

UNLABELLED = {np.ndarray, list, tuple, float, int, np.float64, type(None)}
# A matrix that `design` made keeps the labels of its rows in this attribute.
ROW_LABELS = "_row_labels"


@dataclass(frozen=True, eq=False)
class Axis:
    """The labels along one axis: a pandas index, or a list of names that are never positions."""

    labels: pd.Index | list[Hashable]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_integer(self) -> bool:
        """Whether the labels could be row numbers."""
        return not isinstance(self.labels, list) and self.labels.inferred_type == "integer"

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the labels are 0..n-1."""
        if not (self.is_integer and self.direction > 0):
            return False
        return not len(self) or bool(self.labels[0] == 0 and self.labels[-1] == len(self) - 1)

    @property
    def is_default(self) -> bool:
        """Whether nobody chose the labels: they are 0..n-1, with no name but one xarray made up."""
        name = getattr(self.labels, "name", None)
        return self.is_numbered and name in (None, "index", "dim_0", "dim_1")

    @property
    def is_coordinate(self) -> bool:
        """Whether the labels are times or fractions, which no node of a numbered model is."""
        if isinstance(self.labels, list):
            return False
        kind = self.labels.inferred_type
        if kind == "floating":
            return bool((self.labels.dropna() % 1 != 0).any())
        return kind.startswith(("date", "time", "period"))

    @property
    def is_unique(self) -> bool:
        return isinstance(self.labels, list) or self.labels.is_unique

    @property
    def direction(self) -> int:
        """1 if the labels ascend, -1 if they descend, and otherwise 0."""
        if isinstance(self.labels, list) or not self.labels.is_unique:
            return 0
        return 1 if self.labels.is_monotonic_increasing else -self.labels.is_monotonic_decreasing

    def equals(self, other: Axis | None) -> bool:
        """Say whether two objects share one index."""
        if other is None or isinstance(self.labels, list) != isinstance(other.labels, list):
            return False
        labels = self.like(other).labels
        return labels == other.labels if isinstance(labels, list) else labels.equals(other.labels)

    def like(self, other: Axis) -> Axis:
        """Return these labels, with any levels in the order that `other` has them by name."""
        mine, theirs = (list(getattr(axis.labels, "names", [])) for axis in (self, other))
        if isinstance(self.labels, list) or mine == theirs or Counter(mine) != Counter(theirs):
            return self
        return Axis(self.labels.reorder_levels(theirs))


Axes: TypeAlias = tuple[Axis | None, ...]


def is_data_array(values: object) -> bool:
    """Say whether this is xarray's. Ask its class, since a table's columns are attributes too."""
    return hasattr(type(values), "indexes")


def axes_of(values: Any) -> Axes:
    """Return the labels of each axis, None where it has none, or () for a plain array."""
    if type(values) in UNLABELLED:
        return ()
    if sparse.issparse(values):
        return (getattr(values, ROW_LABELS), None) if hasattr(values, ROW_LABELS) else ()
    if isinstance(values, Mapping):
        return (Axis(list(values)),)
    if is_data_array(values):
        return tuple(_coordinates(values, dim) for dim in values.dims)
    if hasattr(type(values), "iloc"):  # pandas
        return tuple(map(Axis, values.axes))
    if hasattr(type(values), "iter_rows"):  # polars, whose rows have no index
        names = list(values.columns)
        return None, None if names == [f"column_{k}" for k in range(len(names))] else Axis(names)
    return ()


def _coordinates(array: xr.DataArray, dim: Hashable) -> Axis | None:
    """Return a dimension's index, or else its other coordinates that could be labels."""
    if dim not in array.indexes:
        names = [k for k, c in array.coords.items() if c.dims == (dim,) and c.dtype.kind != "f"]
        if not names:
            return None
        indexes: dict[Hashable, Any] = {dim: names}
        array = array.set_index(indexes)
    return Axis(array.indexes[dim])


def first_axis(values: object) -> Axis | None:
    """Return the labels of a vector's entries, or of a table's rows."""
    return axes[0] if (axes := axes_of(values)) else None


def shape_of(values: Any) -> tuple[int, ...]:
    """Return the shape of any container. A mapping has none."""
    return tuple(values.shape) if hasattr(values, "shape") else np.shape(values)


def as_floats(values: object, name: str) -> Values:
    """Return a new C-contiguous float64 array, with NaN for all that is masked or missing."""
    return np.array(real_array(values, name), order="C")


def numbers_of(values: object, name: str) -> Values:
    """Like `as_floats`, but a mapping gives its values."""
    if type(values) in UNLABELLED or not isinstance(values, Mapping):
        return as_floats(values, name)
    numbers = as_floats(list(values.values()), name)
    if numbers.ndim != 1:
        raise ValueError(f"{name} must map each label to one number.")
    return numbers

"""The containers that users pass, taken apart into numbers and the labels along each axis.

pandas, xarray and polars are recognised by their attributes, and never imported.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sparseggm.lazy import cached_property
from sparseggm.linalg.arrays import Values, real_array

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# A label as users get it back. It is of their own class, while a Hashable could not even be sorted.
UserLabel: TypeAlias = Any
# An object of NumPy, pandas, xarray or polars. Only their attributes tell them apart.
Container: TypeAlias = Any
# Numbers in any container. Series, DataFrames and DataArrays are all array-like.
Data: TypeAlias = ArrayLike | Mapping[UserLabel, float] | Sequence[Mapping[UserLabel, float]]
# The containers whose type shows that they hold one vector, as an array's does not.
Vector: TypeAlias = Sequence[float] | Mapping[UserLabel, float]

UNLABELLED = {np.ndarray, list, tuple, float, int, np.float64, type(None)}
MEASURES = {"floating", "date", "datetime", "datetime64", "timedelta", "timedelta64", "period"}
# A step this many times the least is a gap. Months, at 28 to 31 days, stay under it.
GAP = 1.5
ROW_LABELS = "_row_labels"


@dataclass(frozen=True, eq=False)
class Axis:
    """The labels along one axis: a pandas index, or a list of names that are never positions.

    Labels `remembered` by a sparse matrix are lost when it is copied, so they may refuse an order
    but never change one. A `tentative` index may be a table's own, or just a list of nodes.
    """

    labels: pd.Index | list[Hashable]
    remembered: bool = False
    tentative: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def kind(self) -> str:
        """The type of the labels, in pandas' words."""
        return "keys" if isinstance(self.labels, list) else self.labels.inferred_type

    @property
    def name(self) -> Hashable:
        """The name of the index or dimension, unless xarray made it up."""
        name = getattr(self.labels, "name", None)
        return None if name in ("index", "dim_0", "dim_1") else name

    @property
    def is_integer(self) -> bool:
        """Whether the labels could be row numbers."""
        return self.kind == "integer"

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the labels are 0..n-1."""
        if not (self.is_integer and self.direction > 0):
            return False
        return not len(self) or bool(self.labels[0] == 0 and self.labels[-1] == len(self) - 1)

    @property
    def is_default(self) -> bool:
        """Whether nobody chose the labels: they are 0..n-1, with no name."""
        return self.is_numbered and self.name is None

    @property
    def is_coordinate(self) -> bool:
        """Whether the labels are times, floats or named integers, as row numbers never are."""
        return self.kind in MEASURES or (self.is_integer and self.name is not None)

    @property
    def is_regular(self) -> bool:
        """Whether the labels are a coordinate that runs one way, with no gap."""
        if not (self.is_coordinate and self.direction):
            return False
        steps = np.diff(np.asarray(getattr(self.labels, "asi8", self.labels))[:: self.direction])
        return not len(steps) or bool(steps.max() < GAP * steps.min())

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

    def rearranges(self, other: Axis) -> bool:
        """Say whether two indexes have the same labels, in any order."""
        a, b = self.like(other).labels, other.labels
        if isinstance(a, list) or isinstance(b, list):
            return set(a) == set(b)
        return a.nlevels == b.nlevels and bool(a.isin(b).all() and b.isin(a).all())

    def unstacked(self) -> tuple[Axis, ...]:
        """Return the axes of the array whose cells a MultiIndex lists in C order, or else ()."""
        if isinstance(index := self.labels, list) or index.nlevels == 1:
            return ()
        levels = [index.unique(k) for k in range(index.nlevels)]
        is_full = math.prod(map(len, levels)) == len(index)
        return (
            tuple(map(Axis, levels)) if is_full and index.equals(index.from_product(levels)) else ()
        )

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


def axes_of(values: Container) -> Axes:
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


def remember_rows(H: sparse.csr_array, rows: Axis | None) -> None:
    """Let H refuse data whose labels are these in another order."""
    if rows is not None:
        setattr(H, ROW_LABELS, replace(rows, remembered=True))


def as_column(values: Container) -> Container:
    """Return the column of a table that has only one, and anything else as it is."""
    if len(axes_of(values)) != 2 or values.shape[1] != 1:
        return values
    return (values.iloc if hasattr(values, "iloc") else values)[:, 0]


def _coordinates(array: xr.DataArray, dim: Hashable) -> Axis | None:
    """Return a dimension's index, or else its other coordinates that could be labels."""
    if dim not in array.indexes:
        names = [k for k, c in array.coords.items() if c.dims == (dim,) and c.dtype.kind != "f"]
        if not names:
            return None
        indexes: dict[Hashable, Sequence[Hashable]] = {dim: names}
        array = array.set_index(indexes)
    return Axis(array.indexes[dim])


def first_axis(values: object) -> Axis | None:
    """Return the labels of a vector's entries, or of a table's rows."""
    return axes[0] if (axes := axes_of(values)) else None


def shape_of(values: Container) -> tuple[int, ...]:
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

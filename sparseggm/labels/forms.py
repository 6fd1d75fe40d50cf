"""The forms in which users name nodes, reduced to lists and integer arrays."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparseggm.labels.values import Axis, Container, UserLabel, first_axis, is_data_array

BOOLEANS = {bool, np.bool_}

Listed: TypeAlias = list[UserLabel] | np.ndarray  # the rows of a 2-D array stand for tuples


def is_one(nodes: object) -> bool:
    """Say whether `nodes` is a single label."""
    if isinstance(nodes, tuple):
        return len(nodes) > 0
    return isinstance(nodes, (str, bytes)) or not hasattr(nodes, "__iter__")


def plain(label: object) -> Hashable:
    """Replace NumPy's numbers and strings in a label by Python's."""
    if isinstance(label, np.ndarray):
        label = tuple(label) if label.ndim else label[()]
    if type(label) is tuple:
        return tuple(map(plain, label))
    return label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufSU" else label


def as_list(labels: Iterable[object]) -> list[UserLabel]:
    """Return a new list of the labels. The rows of a 2-D array become tuples."""
    if type(labels) is not list:
        labels = _unwrapped(labels)
    if not isinstance(labels, np.ndarray) or labels.dtype.kind in "mM":  # tolist() spoils times
        return list(labels)
    return labels.tolist() if labels.ndim == 1 else list(map(tuple, labels.tolist()))


def _unwrapped(labels: Container) -> Container:
    """Return a container in a form that iterates over its labels, and quickly."""
    if is_data_array(labels) and labels.ndim == 1:  # xarray iterates over 0-D arrays
        labels = labels.to_series()
    if isinstance(labels, np.ndarray) and np.any(getattr(labels, "mask", False)):
        raise ValueError("Some labels are masked, and so name no node. Leave those rows out.")
    if is_data_array(labels) or getattr(getattr(labels, "dtype", None), "kind", None) == "O":
        return np.asarray(labels, object)
    return labels


def collect(nodes: Container) -> Listed:
    """Return several nodes as an array where they are numbers or a mask already, else a list."""
    if type(nodes) is np.ndarray:
        return nodes
    if isinstance(nodes, np.ndarray):
        return np.ma.filled(nodes, False) if nodes.dtype == bool else np.asarray(_unwrapped(nodes))
    if isinstance(nodes, range):
        return np.arange(nodes.start, nodes.stop, nodes.step)
    if _is_integer_multi_index(nodes):  # pandas would make a tuple for each row
        parts = zip(nodes.levels, nodes.codes, strict=True)
        return np.array([level.to_numpy()[codes] for level, codes in parts]).T
    if hasattr(nodes, "to_numpy"):
        values = nodes.to_numpy()
        if values.dtype.kind in "biu" or not values.ndim:
            return values
        if values.size and type(values.flat[0]) in BOOLEANS and is_mask(list(values.flat)):
            return values.astype(bool)
        if str(getattr(nodes, "dtype", "")).lower() == "boolean":
            raise ValueError("The mask has missing values. Fill them in with True or False.")
        if values.ndim == 2:  # a table would iterate over its columns
            return as_list(values)
    labels = as_list(nodes)
    if labels and isinstance(labels[0], (list, np.ndarray)):  # the rows of a table, as tuples
        return [plain(tuple(row) if type(row) is list else row) for row in labels]
    return np.array(labels) if is_mask(labels) else labels


def listed_rows(nodes: object) -> Axis | None:
    """Return the index of a column of labels. That of a mask stands for nodes, not for rows."""
    if (rows := first_axis(nodes)) is None or isinstance(rows.labels, list):
        return None
    return None if getattr(collect(nodes), "dtype", None) == np.bool_ else rows


def _is_integer_multi_index(nodes: Container) -> bool:
    if not hasattr(type(nodes), "levels") or any(level.dtype.kind != "i" for level in nodes.levels):
        return False
    return all(codes.min(initial=0) >= 0 for codes in nodes.codes)  # -1 is a missing value


def is_mask(labels: Sequence[object]) -> bool:
    """Say whether a list holds booleans and nothing else."""
    return bool(labels) and type(labels[0]) in BOOLEANS and set(map(type, labels)) <= BOOLEANS


def refuse_set(nodes: object) -> None:
    if isinstance(nodes, (set, frozenset)):
        raise TypeError("A set has no order, and the order of nodes matters here. Pass a list.")


def as_whole(label: object) -> int:
    """Return the int that equals `label`, as a dictionary would find it, or -1."""
    if isinstance(label, (int, np.integer)):
        return int(label)
    return int(label) if isinstance(label, (float, np.floating)) and label.is_integer() else -1


def as_integers(values: Iterable[UserLabel]) -> NDArray[np.int64] | None:
    """Return `values` as an array, or None unless all are integers."""
    if isinstance(values, np.ndarray):
        return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else None
    with suppress(TypeError, OverflowError):  # unlike NumPy, array() neither rounds nor parses
        return np.frombuffer(array("q", values), np.int64)
    return None


def as_integer_rows(labels: Listed, width: int) -> NDArray[np.int64] | None:
    """Return tuples of `width` integers as the rows of an array, or None for other labels."""
    if isinstance(labels, np.ndarray):
        return as_integers(labels) if labels.shape[1:] == (width,) else None
    if set(map(type, labels)) != {tuple} or set(map(len, labels)) != {width}:
        return None
    flat = as_integers(list(chain.from_iterable(labels)))
    return None if flat is None else flat.reshape(-1, width)

"""Laying a value per node out as an array."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparseggm.labels import GridLabels, Labels
from sparseggm.labels.arrays import node_columns
from sparseggm.labels.forms import collect
from sparseggm.labels.matching import names_nodes
from sparseggm.labels.values import Axis, Data, axes_of, is_data_array
from sparseggm.linalg.arrays import Values

if TYPE_CHECKING:
    import xarray as xr


def on_grid(nodes: Labels, values: Data) -> Values:
    """Return the values in the shape of the nodes' grid."""
    if len(nodes.layout.axes) == 1 and not isinstance(nodes, GridLabels):
        raise ValueError("to_array needs a grid model, such as sg.grid or sg.kron makes.")
    return nodes.layout.scatter(_per_node(nodes, values))


def on_coordinates(nodes: Labels, values: Data, like: xr.DataArray) -> xr.DataArray:
    """Return each node's value at the place in `like` from which `observe` would read its datum."""
    if not is_data_array(like):
        raise TypeError(f"like must be an xarray DataArray, not {type(like).__name__}.")
    flat, axes, layout = _per_node(nodes, values), axes_of(like), nodes.layout
    if like.shape == layout.shape and not any(layout.dims):
        axes = tuple(map(_to_match, axes, layout.axes))
    places = nodes.arranged(np.arange(float(like.size)).reshape(like.shape), axes, "like")
    shown, leading = ~np.isnan(places), flat.shape[:-1]
    array = np.full((*leading, like.size), np.nan)
    array[..., places[shown].astype(np.intp)] = flat[..., shown]
    samples = ["sample"] if len(leading) == 1 else [f"sample_{k}" for k in range(len(leading))]
    return type(like)(array.reshape(leading + like.shape), like.coords, (*samples, *like.dims))


def _to_match(axis: Axis | None, cells: Labels) -> Axis | None:
    """Drop a coordinate that says nothing about numbered cells, however unevenly it is spaced."""
    if axis is None or not cells.is_numbered:
        return axis
    is_known = names_nodes(axis, cells) or cells.direction_of(collect(axis.labels), "like")
    return axis if is_known else None


def _per_node(nodes: Labels, values: Data) -> Values:
    flat = node_columns(values, nodes, "values")
    if flat.shape[-1:] != (len(nodes),):
        raise ValueError(
            f"values has shape {flat.shape}, but needs one value per node: {len(nodes)}."
        )
    return flat

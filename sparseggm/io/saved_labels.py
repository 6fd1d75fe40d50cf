"""Labels in a saved model: JSON that keeps their structure, so a grid costs no object per node."""

import math
from collections.abc import Mapping

import numpy as np

from sparseggm.geometry.mesh import Mesh
from sparseggm.io.source import Json
from sparseggm.labels import GridLabels, JoinedLabels, Labels, Node, ProductLabels, as_labels
from sparseggm.labels.base import Subset
from sparseggm.labels.forms import plain
from sparseggm.labels.grid import Coordinate, GridSubset
from sparseggm.labels.places import MeshLabels, Placed
from sparseggm.labels.simple import ListedLabels, RangeLabels
from sparseggm.labels.times import Times
from sparseggm.linalg.matrix import INDEX_LIMIT


def pack_labels(nodes: Labels, arrays: dict[str, np.ndarray]) -> Mapping[str, object]:
    """Describe labels for JSON, adding any long lists of numbers to `arrays`."""
    if isinstance(nodes, MeshLabels):
        name = f"mesh{len(arrays)}"
        arrays |= {f"{name}.vertices": nodes.mesh.vertices, f"{name}.cells": nodes.mesh.cells}
        return {"mesh": name, "columns": nodes.mesh._names}
    if isinstance(nodes, Placed):
        arrays[name := f"positions{len(arrays)}"] = nodes.positions
        period = {"period": nodes.period} if isinstance(nodes, Times) else {}
        return {"placed": [pack_labels(nodes.labels, arrays), name], **period}
    if isinstance(nodes, RangeLabels):
        return {"range": len(nodes)}
    if isinstance(nodes, Subset) and not isinstance(nodes.parent, ListedLabels):
        name = f"subset{len(arrays)}"
        arrays[name] = nodes.indices
        packed: Json = {"subset": [pack_labels(nodes.parent, arrays), name]}
        if isinstance(nodes, GridSubset):
            if nodes.domain is None:
                packed["masked"] = False
            elif not np.array_equal(nodes.domain, nodes.indices):
                arrays[f"{name}.domain"] = nodes.domain
        return packed
    if isinstance(nodes, GridLabels):
        packed = {"grid": nodes.shape}
        if any(nodes.periodic):
            packed["periodic"] = nodes.periodic
        if any(isinstance(axis, Coordinate | Placed) for axis in nodes.axes):
            packed["axes"] = [pack_labels(axis, arrays) for axis in nodes.axes]
        return packed
    if isinstance(nodes, Coordinate):
        return {"coordinate": list(nodes), "dim": nodes.dim}
    if isinstance(nodes, ProductLabels):
        return {"product": [pack_labels(part, arrays) for part in (nodes.first, nodes.second)]}
    if isinstance(nodes, JoinedLabels):
        blocks = nodes.blocks.items()
        return {"join": [[_savable(name), pack_labels(part, arrays)] for name, part in blocks]}
    labels = list(nodes)
    return {"list": labels if set(map(type, labels)) <= {int, str} else _savable(tuple(labels))}


def _savable(label: Node) -> object:
    if isinstance(label := plain(label), tuple):
        return list(map(_savable, label))
    if type(label) in (int, str, bool) or (type(label) is float and math.isfinite(label)):
        return label
    raise TypeError(
        f"The label {label!r} cannot be saved: only numbers, strings and tuples of those can. "
        "Build the model on text instead, with dates.astype(str) for an index of dates, or "
        "series.rename(str) for a labelled parameter."
    )


def unpack_labels(packed: Json, arrays: dict[str, np.ndarray]) -> Labels:
    """Invert `pack_labels`."""
    match packed:
        case {"range": int(n)} if 0 <= n < INDEX_LIMIT:
            return as_labels(None, n)
        case {"grid": [*shape]} if min(shape) >= 0 and math.prod(shape) < INDEX_LIMIT:
            periodic = packed.get("periodic", ())
            axes = [unpack_labels(axis, arrays) for axis in packed.get("axes", ())]
            if len(periodic) in (0, len(shape)) and list(map(len, axes)) in ([], shape):
                return GridLabels(shape, periodic, axes)
        case {"mesh": str(name)}:
            mesh = Mesh(arrays[f"{name}.vertices"], arrays[f"{name}.cells"])
            mesh._names = list(map(str, packed.get("columns", ())))
            return MeshLabels(mesh)
        case {"placed": [inner, str(name)]}:
            axis = unpack_labels(inner, arrays)
            positions, period = axis.align(arrays[name], name), packed.get("period", 0)
            ascend = (np.diff(positions) > 0).all()
            if "period" not in packed and (ascend or (np.diff(positions) < 0).all()):
                return Placed(axis, positions)
            if ascend and (period == 0 or np.ptp(positions) < period < np.inf):
                return Times(axis, positions, period)
        case {"coordinate": list(labels), "dim": str() | None as dim}:
            return Coordinate(labels, dim)
        case {"subset": [parent, str(name)]}:
            whole = unpack_labels(parent, arrays)
            indices = checked_indices(arrays[name], whole)
            if not (isinstance(whole, GridLabels) and packed.get("masked", True)):
                return whole.take(indices)
            domain = checked_indices(arrays.get(f"{name}.domain", np.sort(indices)), whole)
            masked = whole.masked(domain)
            return masked.take(masked.locate(whole.take(indices))[0])
        case {"product": [first, second]}:
            return ProductLabels(unpack_labels(first, arrays), unpack_labels(second, arrays))
        case {"join": [*blocks]}:
            return JoinedLabels(
                (_label(name), unpack_labels(part, arrays)) for name, part in blocks
            )
        case {"list": list(labels)}:
            return as_labels(_label(labels) if list in set(map(type, labels)) else labels)
    raise ValueError("the description of the nodes is corrupt.")


def checked_indices(indices: np.ndarray, nodes: Labels) -> np.ndarray:
    """Return `indices` if they are distinct positions among `nodes`."""
    listed = indices.ndim == 1 and indices.dtype.kind in "iu"
    if not listed or ((indices < 0) | (indices >= min(len(nodes), INDEX_LIMIT))).any():
        raise ValueError("a list of nodes is corrupt.")
    nodes.refuse_repeats(indices)
    return indices


def _label(value: object) -> Node:
    return tuple(map(_label, value)) if isinstance(value, list) else value

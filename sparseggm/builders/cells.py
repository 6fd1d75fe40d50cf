"""The arguments that describe a grid: its shape, its mask, and where its cells are."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.builders.stencils import Shape
from sparseggm.labels import Labels, as_labels
from sparseggm.labels.grid import Coordinate
from sparseggm.labels.matching import BY_POSITION, names_nodes
from sparseggm.labels.places import Placed
from sparseggm.labels.values import Axis, as_floats, axes_of
from sparseggm.linalg.arrays import Mask
from sparseggm.linalg.matrix import check_size
from sparseggm.linalg.scalars import Whole, whole


def grid_shape(shape: Whole | Sequence[Whole]) -> Shape:
    sizes = tuple(whole(size, "Each size of a grid") for size in np.array(shape, object).flat)
    if not sizes:
        raise ValueError("A grid needs at least one axis, but its shape is ().")
    check_size(math.prod(sizes), 0)
    return sizes


def per_axis(
    values: ArrayLike, axes: int, name: str, check: Callable[[object, str], float]
) -> tuple[float, ...]:
    """Return a checked number for each axis, from as many or from one."""
    if np.shape(values) not in ((), (axes,)):
        raise ValueError(f"{name} must be one number, or one for each of {axes} axes: {values!r}.")
    return tuple([check(value, name) for value in np.broadcast_to(values, axes)])


def labelled_cells(mask: ArrayLike, sizes: Shape) -> tuple[Mask, list[Labels]]:
    """Return the cells that a mask keeps, and the labels along its axes if it has any."""
    kept = _kept(mask, sizes)
    axes = [_cell_labels(axis, size) for axis, size in zip(axes_of(mask), sizes, strict=False)]
    for k, axis in enumerate(axes_of(mask)):
        if axis is not None and axis.is_integer and axes[k].is_numbered:
            kept = kept.take(np.argsort(np.asarray(axis.labels)), k)
    return kept, axes


def spaced(labels: Labels, origin: float, spacing: float) -> Placed:
    """Place an axis's cells: in descending order if the mask's coordinates are those places so."""
    axis = Placed(labels, origin + spacing * np.arange(len(labels)))
    if not (np.diff(axis.positions) > 0).all():
        raise ValueError(f"spacing = {spacing:g} is too small beside origin = {origin:g}.")
    is_reversed = not labels.is_numbered and axis.direction_of(list(labels), "mask") < 0
    return Placed(labels, axis.positions[::-1]) if is_reversed else axis


def _kept(mask: ArrayLike, sizes: Shape) -> Mask:
    if isinstance(mask, np.ndarray) and hasattr(mask, "mask"):
        mask = np.ma.filled(mask, False)
    kept = mask if type(mask) is np.ndarray else as_floats(mask, "mask")
    if kept.shape != sizes:
        raise ValueError(f"mask has shape {kept.shape}, but the grid has shape {sizes}.")
    if kept.dtype != bool and not np.isin(kept, (0, 1)).all():
        raise ValueError("mask must be boolean, with True for each cell to keep.")
    return kept.astype(bool, copy=False)


def _cell_labels(axis: Axis | None, size: int) -> Labels:
    """Return the labels that an axis of a mask gives its cells. Their own numbers are sorted."""
    numbers = as_labels(None, size)
    if axis is None or axis.is_default:
        return numbers
    if not axis.is_unique:
        raise ValueError(f"The labels along an axis of mask repeat. {BY_POSITION}")
    is_numbering = axis.is_integer and names_nodes(axis, numbers)
    return Coordinate(numbers if is_numbering else axis.labels, axis.name and str(axis.name))

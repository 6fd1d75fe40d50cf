"""A state-space model in a saved file: the arguments and the start of each term of its sum."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from sparseggm.errors import import_extra
from sparseggm.io.saved_labels import checked_indices, pack_labels, unpack_labels
from sparseggm.io.source import Json
from sparseggm.labels import as_labels
from sparseggm.labels.values import Axis, as_floats
from sparseggm.models.statespace import StateSpaceModel, sums
from sparseggm.models.statespace.labels import ROLES, ChainLabels
from sparseggm.models.statespace.parameters import Parameters
from sparseggm.models.statespace.start import Start

if TYPE_CHECKING:
    import pandas as pd

SETS = "states", "noises", "sensors"  # in the order of their roles


def pack_chain(model: StateSpaceModel, arrays: dict[str, np.ndarray]) -> list[dict[str, object]]:
    """Describe each term for JSON, adding its numbers to `arrays`."""
    packed: list[dict[str, object]] = []
    for k, term in enumerate(model._parameters.terms):
        numbers = term.matrices | {f"start.{name}": a for name, a in term.start._asdict().items()}
        numbers |= {"transition": term.system.transition.reshape(())} if term.scalar else {}
        arrays |= {f"{k}.{name}": array for name, array in numbers.items() if array is not None}
        sets = {SETS[role]: pack_labels(known, arrays) for role, known in term.labels.known.items()}
        times = {name: _pack_times(axis.labels, name) for name, axis in term.labels.times.items()}
        packed.append({"kind": term.kind, "labels": sets, "times": times})
    return packed


def unpack_chain(packed: list[Json], arrays: dict[str, np.ndarray]) -> StateSpaceModel:
    """Invert `pack_chain`, with all the checks of the public constructor."""
    terms = (_term(term, f"{k}.", arrays) for k, term in enumerate(packed))
    return StateSpaceModel._of(reduce(sums.add, terms))


def _term(packed: Json, prefix: str, arrays: dict[str, np.ndarray]) -> Parameters:
    matrices = {name: arrays.get(prefix + name) for name in ROLES}
    known = {SETS.index(key): unpack_labels(part, arrays) for key, part in packed["labels"].items()}
    times = {name: Axis(_unpack_times(**part)) for name, part in packed["times"].items()}
    *numbers, pivots = (arrays[f"{prefix}start.{name}"] for name in Start._fields)
    mean, root, diffuse = (as_floats(part, "The start") for part in numbers)
    pivots = checked_indices(pivots, as_labels(None, len(mean))).astype(np.int32)
    labels = ChainLabels(matrices, known, times)
    term = Parameters(
        matrices, Start(mean, root, diffuse, pivots), labels, kind=str(packed["kind"])
    )
    d, sizes = term.d, (term.d, term.matrix_or_default("noise_gain").shape[-1], term.m)
    fits = (mean.shape, root.shape, diffuse.shape) == ((d,), (d, d), (len(pivots), d))
    if not (fits and all(np.isfinite(part).all() for part in numbers)):
        raise ValueError("the start is corrupt.")
    if any(len(part) != sizes[role] for role, part in known.items()):
        raise ValueError("the labels do not fit the matrices.")
    return term


def _pack_times(index: pd.Index, name: str) -> dict[str, object]:
    """Write an index as text, if its type reads that back."""
    packed = {"text": list(map(str, index)), "dtype": str(index.dtype), "name": index.name}
    if not (isinstance(index.name, str | int | None) and _unpack_times(**packed).equals(index)):
        raise TypeError(
            f"The index of {name} cannot be saved: only pandas' dates and periods, numbers and "
            "text can. Convert it, as pd.to_datetime does, or pass the parameter's .to_numpy()."
        )
    return packed


def _unpack_times(text: list[str], dtype: str, name: str | int | None) -> pd.Index:
    return import_extra("pandas").Index(np.array(text, object), name=name).astype(dtype)

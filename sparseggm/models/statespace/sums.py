"""The sum of two independent series, as one chain whose states are theirs side by side."""

from __future__ import annotations

import numpy as np

from sparseggm.linalg.arrays import Values
from sparseggm.models.statespace.labels import ROLES, SENSORS, ChainLabels
from sparseggm.models.statespace.parameters import Parameters
from sparseggm.models.statespace.start import Start


def add(a: Parameters, b: Parameters) -> Parameters:
    if a.m != b.m:
        raise ValueError(f"Series with {a.m} and {b.m} sensors cannot be added.")
    # White noise lives in the sensors. Its idle state is kept only if there is no other.
    dynamic = [part for part in (a, b) if part.size] or [a]
    matrices: dict[str, Values | None] = {}
    for name, roles in ROLES.items():
        parts = (a, b) if set(roles) == {SENSORS} else dynamic
        if name != "observation" and all(part.matrices[name] is None for part in parts):
            matrices[name] = None
        else:
            matrices[name] = _joined([part.matrix_or_default(name) for part in parts], name)
    labels = ChainLabels.of_sum(
        matrices, [a.labels, b.labels], [(part.labels, part.d) for part in dynamic]
    )
    start = _side_by_side([part.start for part in dynamic])
    return Parameters(matrices, start, labels, terms=a.terms + b.terms)


def _joined(parts: list[Values], name: str) -> Values:
    """Add arrays, which share the sensors but each have their own states and noises."""
    roles = ROLES[name]
    steps = [len(part) for part in parts if part.ndim > len(roles)]
    own = [role != SENSORS for role in roles]
    shapes = [part.shape[-len(roles) :] for part in parts]
    size = [sum(sizes) if is_own else sizes[0] for is_own, *sizes in zip(own, *shapes, strict=True)]
    out, corner = np.zeros([min(steps), *size] if steps else size), [0] * len(roles)
    for part, shape in zip(parts, shapes, strict=True):
        block = [slice(first, first + n) for first, n in zip(corner, shape, strict=True)]
        out[(slice(None),) * bool(steps) + tuple(block)] += (
            part[: len(out)] if part.ndim > len(roles) else part
        )
        corner = [where.stop * is_own for where, is_own in zip(block, own, strict=True)]
    return out


def _side_by_side(starts: list[Start]) -> Start:
    if len(starts) == 1:
        return starts[0]
    a, b = starts
    return Start(
        np.append(a.mean, b.mean),
        _joined([a.root, b.root], "transition"),
        _joined([a.diffuse, b.diffuse], "transition"),
        np.append(a.pivots, b.pivots + len(a.mean)),
    )

"""Many entries of Σ near J's pattern, from one selected inverse."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from sparseggm.linalg.arrays import Indices, Integers, Values
from sparseggm.linalg.matrix import Symmetric, check_size
from sparseggm.linalg.precision import Precision

FEW = 128  # so many entries cost less by solves than by ordering J again


def inverse_entries(precision: Precision, i: Indices, j: Indices) -> Values | None:
    """Return Σ at these pairs of nodes, or None if a selected inverse is not the way to them.

    A pair that is no edge, as the x and y of a pose often are not, becomes a stored zero of J. That
    is worth a factor of its own if this costs less than a pass over J for each pair.
    """
    if len(i) <= FEW or not precision.structure.is_plain:
        return None
    with suppress(MemoryError):
        J, places = _storing(precision.J, i, j)
        if J is not precision.J:
            structure = replace(precision.structure, pattern=J.pattern)
            if structure.analysis.flops > len(i) * len(J.data):
                return None
            precision = replace(precision, J=J, structure=structure)
        return precision.solver.selected_inverse(J.pattern)[places]
    return None


def _storing(J: Symmetric, i: Indices, j: Indices) -> tuple[Symmetric, Integers]:
    """Return J with a stored zero for each of these entries that it lacks, and where each is."""
    n = np.int64(J.n)
    starts = n * np.arange(n + 1)
    stored = np.append(starts[:-1].repeat(np.diff(J.indptr)) + J.indices, n * n)  # flat positions
    places = stored.searchsorted(wanted := n * i + j)
    if not (missing := stored[places] != wanted).any():
        return J, places
    new = np.union1d(wanted[missing], n * j[missing] + i[missing])
    check_size(J.n, len(J.data) + len(new))
    slots, indptr = stored.searchsorted(new), J.indptr + new.searchsorted(starts).astype(np.int32)
    J = Symmetric(indptr, np.insert(J.indices, slots, new % n), np.insert(J.data, slots, 0))
    return J, places + new.searchsorted(wanted)

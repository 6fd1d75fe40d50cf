"""Many entries of Σ near J's pattern, from one selected inverse."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.updates import pattern_of, with_zeros

FEW = 128  # so many entries cost less by solves than by ordering J again


def inverse_entries(precision: Precision, i: Indices, j: Indices) -> Values | None:
    """Return Σ at these pairs of nodes, or None if a selected inverse is not the way to them.

    A pair that is no edge, as the x and y of a pose often are not, becomes a stored zero of J. That
    is worth a factor of its own if this costs less than a pass over J for each pair.
    """
    if len(i) <= FEW or not precision.structure.is_plain or not precision.has_factor:
        return None
    with suppress(MemoryError):
        wanted = sp.csc_array((np.ones(len(i), np.bool_), (i, j)), (precision.J.n,) * 2)
        J = with_zeros(precision.J, pattern_of(wanted + wanted.T))
        if J is not precision.J:
            structure = replace(precision.structure, pattern=J.pattern)
            if structure.analysis.flops > len(i) * len(J.data):
                return None
            precision = replace(precision, J=J, structure=structure)
        return J._replace(data=precision.solver.selected_inverse(J.pattern)).to_scipy()[i, j]
    return None

"""METIS's multilevel nested dissection, through pymetis."""

import numpy as np
from numpy.typing import NDArray

from sparseggm.errors import import_extra
from sparseggm.structure.pattern import Pattern


def metis_order(pattern: Pattern) -> NDArray[np.int32]:
    """Return METIS's order. Self-loops and empty graphs crash it, so it never sees them."""
    pymetis = import_extra("pymetis", "metis")
    rows = np.repeat(np.arange(pattern.n, dtype=np.int32), np.diff(pattern.indptr))
    is_edge = rows != pattern.indices
    if not is_edge.any():
        return np.arange(pattern.n, dtype=np.int32)
    starts = np.concatenate([[0], np.cumsum(is_edge)])[pattern.indptr]
    dtype = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(starts.astype(dtype), pattern.indices[is_edge].astype(dtype))
    return np.asarray(pymetis.nested_dissection(graph)[0], dtype=np.int32)

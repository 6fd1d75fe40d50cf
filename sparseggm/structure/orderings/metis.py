"""METIS's multilevel nested dissection, through pymetis.

Karypis and Kumar, "A fast and high quality multilevel scheme for partitioning irregular graphs"
(1998).
"""

import numpy as np

from sparseggm.errors import import_extra
from sparseggm.kernels.support.arrays import Indices
from sparseggm.structure.orderings.subgraphs import without_loops
from sparseggm.structure.pattern import Pattern


def metis_order(pattern: Pattern) -> Indices:
    """Return METIS's order. Self-loops and empty graphs crash it, so it never sees them."""
    pymetis = import_extra("pymetis")
    graph = without_loops(pattern)
    if len(graph.indices) == 0:
        return np.arange(graph.n, dtype=np.int32)
    adjacency = pymetis.CSRAdjacency(*(array.astype(pymetis.zero_copy_dtype()) for array in graph))
    return np.asarray(pymetis.nested_dissection(adjacency)[0], dtype=np.int32)

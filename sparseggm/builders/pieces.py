"""Connected pieces, whose levels are the flat directions of a Laplacian."""

import numpy as np
from scipy import sparse

from sparseggm.linalg.matrix import Symmetric


def piece_numbers(J: Symmetric) -> np.ndarray:
    """Return the number of each node's connected piece."""
    from sparseggm.structure.separation import UndirectedSearch

    return UndirectedSearch(J.pattern).components([])


def indicators(pieces: np.ndarray) -> sparse.csr_array:
    """Return a column for each piece that is 1 on its nodes. Nodes numbered -1 are in none."""
    inside = pieces >= 0
    if inside.all():
        indptr, columns = np.arange(len(pieces) + 1, dtype=np.int32), pieces
    else:
        indptr, columns = np.append(0, np.cumsum(inside)), pieces[inside]
    shape = len(pieces), pieces.max(initial=-1) + 1
    return sparse.csr_array((np.ones(len(columns)), columns, indptr), shape=shape)


def numbered(chosen: np.ndarray) -> np.ndarray:
    """Return 0, 1, 2, ... at the chosen places and -1 elsewhere."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1)

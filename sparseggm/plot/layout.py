"""Places for a graph's nodes, at which distances on the page follow distances in the graph.

Gansner, Koren and North, "Graph drawing by stress majorization" (2004), started from the pivot
scaling of Brandes and Pich (2006).
"""

import numpy as np
from scipy import sparse

from sparseggm.linalg.arrays import Values

PIVOTS = 50
MOST_STEPS = 300
SETTLED = 1e-3  # a mean move, as a share of the drawing's size, that the eye cannot see


def least_stress(links: sparse.csr_array) -> Values:
    """Return a row (x, y) for each node of an adjacency matrix."""
    from scipy.sparse.csgraph import shortest_path
    from scipy.spatial.distance import cdist

    if (n := links.shape[0]) < 3:
        return np.column_stack([np.arange(n), np.zeros(n)])
    hops = shortest_path(links.toarray() != 0, "D", directed=False, unweighted=True)
    hops[np.isinf(hops)] = 1 + hops[np.isfinite(hops)].max()  # keeps the components in sight
    closeness = 1 / np.where(hops > 0, hops, np.inf)
    weights = closeness**2
    solver = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / n)
    places = _start(hops)
    for _ in range(MOST_STEPS):
        pull = cdist(places, places) + 1e-9
        np.divide(closeness, pull, out=pull)
        before, places = places, solver @ (pull.sum(axis=1)[:, None] * places - pull @ places)
        if np.abs(places - before).mean() < SETTLED * places.std():
            break
    return places


def _start(hops: Values) -> Values:
    """Return the two principal axes of the distances to some nodes, with twins set apart."""
    squares = hops[:, :: len(hops) // PIVOTS + 1] ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    axes, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    places = axes[:, :2] * np.sqrt(lengths[:2])
    return places + np.random.default_rng(0).normal(0, places.std() / 20, places.shape)

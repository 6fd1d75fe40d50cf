"""The maximum-likelihood DAG: each node's least-squares regression on its parents."""

import numpy as np
from scipy import sparse

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.learning.samples import Samples
from sparseggm.models.dag import GaussianDAG


def fit_directed(samples: Samples, arcs: sparse.csr_array) -> GaussianDAG:
    """Return the DAG with these `arcs[parent, child]`."""
    nodes, _, mean, std = samples
    GaussianDAG(arcs, noise_variance=1, nodes=nodes)  # names any cycle, before the work
    B, noise = arcs.tocsc(), np.empty(len(nodes))
    degrees = np.diff(B.indptr)
    if (most := degrees.max()) + 2 > samples.size:
        node = nodes[degrees.argmax()]
        raise NotPositiveDefiniteError(
            f"Too few samples for this graph: {node!r} and its parents need {most + 2}, but data "
            f"has {samples.size}. Use a sparser graph.",
            node,
        )
    for degree in np.unique(degrees):
        children = np.flatnonzero(degrees == degree)
        parents = B.indices[B.indptr[children, None] + np.arange(degree)]
        for families, whitener in samples.whiteners(np.column_stack([parents, children])):
            child, residual = families[:, -1], whitener[:, -1] / std[families]
            noise[child] = residual[:, -1] ** -2
            B.data[B.indptr[child, None] + np.arange(degree)] = -residual[:, :-1] / residual[:, -1:]
    return GaussianDAG(B, noise_variance=noise, intercept=mean - mean @ B, nodes=nodes)

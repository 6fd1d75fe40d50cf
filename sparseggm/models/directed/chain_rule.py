"""From the information form to the directed form: p(x₁) p(x₂ | x₁) p(x₃ | x₁, x₂) …"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from sparseggm import memory
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.compressed import compressed
from sparseggm.linalg.factor import Factor
from sparseggm.models.covariance.gaussian import checked_tolerance
from sparseggm.models.directed.dag import GaussianDAG
from sparseggm.models.labels import Nodes

if TYPE_CHECKING:
    from sparseggm.models.information.graphical import GraphicalModel

# Arcs this weak, on the correlation scale, are round-off: the DAG is the model without them too.
ROUND_OFF = 1e-10
# The peak memory for each entry of the factor, over its copies on the way to the DAG.
BYTES_PER_ARC = 80


def chain_rule(model: GraphicalModel, order: Nodes, tolerance: float) -> GaussianDAG:
    """Return the DAG in which each node depends only on nodes before it in `order`.

    Eliminating a node leaves its law given the later ones, so factor J = LLᵀ in the reverse order.
    Then column c of L gives child c the noise variance 1/L_cc² and the weights −L_pc/L_cc.
    """
    nodes, n = model.nodes, len(model)
    checked_tolerance(tolerance)
    sequence = nodes.permutation(nodes if order is None else order, "order")
    J = model._precision.matrix
    analysis = analyse(J.pattern, sequence[::-1].copy())
    memory.require(
        BYTES_PER_ARC * analysis.nnz,
        f"A DAG of {analysis.nnz - n:,} arcs",
        "The order model.elimination.order[::-1] needs few.",
    )
    mean = model._mean()
    eliminated, L = Factor(J, analysis, label=nodes.label).triangle()
    pivots, entries = L.diagonal(), L.tocoo()
    parent, child = eliminated[entries.row], eliminated[entries.col]
    # Row p of L has the norm √J_pp.
    arc = (parent != child) & (np.abs(entries.data) > tolerance * np.sqrt(J.diagonal())[parent])
    weights = -entries.data[arc] / pivots[entries.col[arc]]
    B = sparse.csr_array((weights, (parent[arc], child[arc])), shape=(n, n))
    noise = np.empty(n)
    noise[eliminated] = pivots**-2
    dag = GaussianDAG._trusted(nodes, compressed(B), noise, mean - mean @ B)
    if tolerance <= ROUND_OFF:
        dag._model = model  # multiplying out again would leave the dropped arcs' traces as edges
    return dag

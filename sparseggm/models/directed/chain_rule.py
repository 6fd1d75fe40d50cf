"""From the other forms to the directed one: p(x₁) p(x₂ | x₁) p(x₃ | x₁, x₂) …"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, sparse

from sparseggm import memory
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.compressed import compressed
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.pivoted import PivotedCholesky
from sparseggm.linalg.pruning import INVISIBLE, invisible, is_exact, whitener
from sparseggm.linalg.round_off import DOUBLE, ROUND_OFF
from sparseggm.models.covariance.gaussian import Gaussian, checked_tolerance
from sparseggm.models.directed.dag import GaussianDAG
from sparseggm.models.labels import Labels, Nodes

if TYPE_CHECKING:
    from sparseggm.models.information.graphical import GraphicalModel

# The peak memory for each entry of the factor, over its copies on the way to the DAG.
BYTES_PER_ARC = 80


def chain_rule(model: GraphicalModel, order: Nodes, tolerance: float | None) -> GaussianDAG:
    """Return the DAG in which each node depends only on nodes before it in `order`.

    Eliminating a node leaves its law given the later ones, so factor J = LLᵀ in the reverse order.
    Then column c of L gives child c the noise variance 1/L_cc² and the weights −L_pc/L_cc.
    """
    nodes, n = model.nodes, len(model)
    checked_tolerance(tolerance)
    J = model._precision.matrix
    analysis = analyse(J.pattern, _sequence(nodes, order)[::-1].copy())
    memory.require(
        BYTES_PER_ARC * analysis.nnz,
        f"A DAG of {analysis.nnz - n:,} arcs",
        "The order model.elimination.order[::-1] needs few.",
    )
    mean = model._mean()
    eliminated, L = Factor(J, analysis, label=nodes.label).triangle()
    entries = L.tocoo()
    parent, size = eliminated[entries.row], np.abs(entries.data)
    # Row p of L has the norm √J_pp.
    limit = (ROUND_OFF if tolerance is None else tolerance) * np.sqrt(J.diagonal())
    weak = (size <= limit[parent]) & (entries.row != entries.col)
    if is_exact(tolerance) and weak.any():
        # An arc adds |L_pc|·σ_p standard deviations to its child's noise, which a vague parent
        # can make large.
        weak[weak] = invisible(2 * size[weak] * np.sqrt(model._variance())[parent[weak]])
    entries.data[weak] = 0
    dag = _from_whitener(entries.T, eliminated, mean, nodes)
    if is_exact(tolerance):
        dag._model = model  # multiplying out again would leave the dropped arcs' traces as edges
    return dag


def from_covariance(gaussian: Gaussian, order: Nodes, tolerance: float | None) -> GaussianDAG:
    """Return the same from Λ = LLᵀ, factored in `order` itself. Row c of L⁻¹ describes child c."""
    nodes, tolerance = gaussian.nodes, checked_tolerance(tolerance)
    sequence = _sequence(nodes, order)
    # Reordering a factor by QR keeps the variances that its product would round away.
    R = linalg.qr(gaussian._full_rank_root().L[sequence].T, mode="r", check_finite=False)[0]
    root = PivotedCholesky(R.T * np.sign(R.diagonal()), np.arange(len(R), dtype=np.int32))
    W = whitener(root.L, root.whitener(), gaussian._epsilon, tolerance)
    dag = _from_whitener(sparse.coo_array(W), sequence, gaussian._mean(), nodes)
    # J has no trace of the dropped arcs, but only the DAG can hold a very precise node.
    inflation = np.square(W).sum(axis=0) @ gaussian._variance()[sequence]
    if is_exact(tolerance) and DOUBLE * inflation <= INVISIBLE:
        dag._model = gaussian.to_model(tolerance=tolerance)
    return dag


def _sequence(nodes: Labels, order: Nodes) -> Indices:
    return nodes.permutation(nodes if order is None else order, "order")


def _from_whitener(W: sparse.coo_array, place: Indices, mean: Values, nodes: Labels) -> GaussianDAG:
    """Return the DAG in which W(x − mean)[place] is standard normal, for a triangular W."""
    pivots, noise = W.diagonal(), np.empty(len(place))
    noise[place] = pivots**-2
    arc = (W.row != W.col) & (W.data != 0)
    child, parent = W.row[arc], W.col[arc]
    B = sparse.csr_array((-W.data[arc] / pivots[child], (place[parent], place[child])), W.shape)
    return GaussianDAG._trusted(nodes, compressed(B), noise, mean - mean @ B)

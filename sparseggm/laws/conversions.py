"""From one form to another. A DAG makes its own conversions, since it stands on both others."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from sparseggm import memory
from sparseggm.labels import Labels
from sparseggm.labels.arrays import complement
from sparseggm.laws.covariance.law import CovarianceLaw, require_dense
from sparseggm.laws.directed.law import DirectedLaw
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.analysis import analyse
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.compressed import compressed
from sparseggm.linalg.equations.echelon import reduce_rows
from sparseggm.linalg.equations.rows import dense
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.matrix import checked
from sparseggm.linalg.pivoted import PivotedCholesky, pivoted_cholesky
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.products import gram
from sparseggm.linalg.pruning import is_exact, precision_matrix, whitener, within_budget
from sparseggm.linalg.round_off import checked_tolerance
from sparseggm.linalg.structure import Structure
from sparseggm.tolerances import EPS, INVISIBLE, ZERO_CORRELATION

# The peak memory for each entry of the factor, over its copies on the way to the DAG.
BYTES_PER_ARC = 80
# A dense QR of more nodes than this takes more than a few seconds.
LARGEST_QR = 4000


def information_to_covariance(law: InformationLaw) -> CovarianceLaw:
    require_dense(n := len(law))
    if law.dimension() == n:
        everything = np.arange(n, dtype=np.int32)
        covariance = law.covariance(everything, everything)
        return CovarianceLaw(law.mean(), (covariance + covariance.T) / 2, law.nodes)
    std = np.sqrt(law.variance())
    constraints = reduce_rows(law.constraints()[0], np.where(std > 0, std, 1.0))
    # The pivots follow exactly from the other nodes, so rounding cannot add to the rank.
    free = complement(constraints.pivots, n)
    root = pivoted_cholesky(law.covariance(free, free)).L
    L = np.zeros((n, root.shape[1]))
    L[free] = root
    L[constraints.pivots] = -(constraints.rows @ L)
    return CovarianceLaw(law.mean(), gram(L), law.nodes)


def covariance_to_information(law: CovarianceLaw, tolerance: float | None) -> InformationLaw:
    root, tolerance = law.full_rank_root(), checked_tolerance(tolerance)
    J = checked(precision_matrix(root.L, root.whitener(), law.epsilon, tolerance), law.nodes.label)
    precision = Precision.assembled(J, Structure.of(J.pattern), law.nodes.label)
    return Explicit(CanonicalForm.of(precision, law.nodes, mean=law.mean()))


def information_to_directed(
    law: InformationLaw, order: Indices, tolerance: float | None
) -> DirectedLaw:
    """Return the chain rule p(x₁) p(x₂ | x₁) p(x₃ | x₁, x₂) …, for the nodes in `order`.

    Eliminating a node leaves its law given the later ones, so factor J = LLᵀ in the reverse order.
    Then column c of L gives child c the noise variance 1/L_cc² and the weights −L_pc/L_cc.
    """
    nodes, n = law.nodes, len(law)
    checked_tolerance(tolerance)
    J = law.canonical.precision.matrix
    analysis = analyse(J.pattern, order[::-1].copy())
    memory.require(
        BYTES_PER_ARC * analysis.nnz,
        f"A DAG of {analysis.nnz - n:,} arcs",
        "The order model.elimination.order[::-1] needs few.",
    )
    mean = law.mean()
    if _needs_its_rows(law):
        eliminated, entries = order[::-1], _factor_of_rows(law.canonical.precision, order[::-1])
    else:
        eliminated, L = Factor(J, analysis, label=nodes.label).triangle()
        entries = L.tocoo()
    parent, size = eliminated[entries.row], np.abs(entries.data)
    # Row p of L has the norm √J_pp.
    limit = (ZERO_CORRELATION if tolerance is None else tolerance) * np.sqrt(J.diagonal())
    weak = (size <= limit[parent]) & (entries.row != entries.col)
    if is_exact(tolerance) and weak.any():
        # An arc adds |L_pc|·σ_p standard deviations to its child's noise, which a vague parent
        # can make large. One child's arcs may add up; different children add in squares.
        effects = 2 * size[weak] * np.sqrt(law.variance())[parent[weak]]
        child = entries.col[weak]
        weak[weak] = within_budget(np.bincount(child)[child] * effects**2, INVISIBLE**2)
    entries.data[weak] = 0
    dag = _from_whitener(entries.T, eliminated, mean, nodes)
    if is_exact(tolerance):
        dag.moral = law  # multiplying out again would leave the dropped arcs' traces as edges
    return dag


def _needs_its_rows(law: InformationLaw) -> bool:
    """Say whether adding the dense rows into J would visibly round it, and QR is affordable."""
    precision, n = law.canonical.precision, len(law)
    if not len(precision.noise) or n > LARGEST_QR or not memory.fits(48 * n * n):
        return False  # J's own factor then warns or refuses where it has lost the digits
    return bool(EPS * precision.matrix.diagonal() @ law.variance() > INVISIBLE)


def _factor_of_rows(precision: Precision, order: Indices) -> sparse.coo_array:
    """Return the Cholesky factor of J + GᵀR⁻¹G in this order, by QR of the two terms' roots.

    That loses half as many digits as their sum does: Golub and Van Loan, "Matrix Computations",
    section 5.3.
    """
    root = pivoted_cholesky(precision.J.to_dense(), precision.label).L
    return sparse.coo_array(_triangular(np.hstack([dense(precision.whitened).T, root])[order]))


def _triangular(F: Values) -> Values:
    """Return the Cholesky factor of FFᵀ, with the variances that the product would round away."""
    R = linalg.qr(F.T, mode="r", check_finite=False)[0][: len(F)]
    return R.T * np.sign(R.diagonal())


def covariance_to_directed(
    law: CovarianceLaw, order: Indices, tolerance: float | None
) -> DirectedLaw:
    """Return the same from Λ = LLᵀ, factored in `order` itself. Row c of L⁻¹ describes child c."""
    nodes, tolerance = law.nodes, checked_tolerance(tolerance)
    L = _triangular(law.full_rank_root().L[order])
    root = PivotedCholesky(L, np.arange(len(L), dtype=np.int32))
    W = whitener(root.L, root.whitener(), law.epsilon, tolerance)
    dag = _from_whitener(sparse.coo_array(W), order, law.mean(), nodes)
    # J has no trace of the dropped arcs, but only the DAG can hold a very precise node.
    inflation = np.square(W).sum(axis=0) @ law.variance()[order]
    if is_exact(tolerance) and EPS * inflation <= INVISIBLE:
        dag.moral = covariance_to_information(law, tolerance)
    return dag


def _from_whitener(W: sparse.coo_array, place: Indices, mean: Values, nodes: Labels) -> DirectedLaw:
    """Return the DAG in which W(x − mean)[place] is standard normal, for a triangular W."""
    pivots, noise = W.diagonal(), np.empty(len(place))
    noise[place] = pivots**-2
    arc = (W.row != W.col) & (W.data != 0)
    child, parent = W.row[arc], W.col[arc]
    B = sparse.csr_array((-W.data[arc] / pivots[child], (place[parent], place[child])), W.shape)
    return DirectedLaw(nodes, compressed(B), noise, mean - mean @ B)

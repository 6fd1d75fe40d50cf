"""Three ways to a marginal's own J' = J₁₁ − J₁₂J₂₂⁻¹J₂₁ and h' = h₁ − J₁₂J₂₂⁻¹h₂."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from sparseggm import memory, threads
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.labels import Labels
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.conditioning import Conditioning
from sparseggm.laws.information.law import InformationLaw
from sparseggm.linalg.arrays import Indices, Mask, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import lengths, sparse
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.structure import Structure

if TYPE_CHECKING:
    from sparseggm.structure.separation import UndirectedSearch

# Up to this many nodes, J' comes quickest from their covariances.
FEW_NODES = 64
# Inverting a correlation matrix loses as many digits as its inverse's largest entry has...
WELL_CONDITIONED = 1e3
# ...so an entry under this may be rounding error where the graph has no edge.
SUSPECT = 1e-4


def from_covariance(parent: InformationLaw, keep: Indices, nodes: Labels) -> CanonicalForm | None:
    """Invert Σ₁₁, from the parent's own factor. Return None where that is slow or loses digits."""
    if parent.form == "constrained" or not 0 < len(keep) <= min(FEW_NODES, len(parent) - 1):
        return None
    try:
        covariance = parent.covariance(keep, keep)
        std = np.sqrt(covariance.diagonal())
        inverse = np.linalg.inv(covariance / std / std[:, None])
    except (NotPositiveDefiniteError, np.linalg.LinAlgError):  # only J₂₂ need be definite
        return None
    if not np.abs(inverse).max() < WELL_CONDITIONED:
        return None
    if np.abs(inverse).min() < SUSPECT:
        inverse[~_adjacency(parent.search, keep)] = 0
    inverse = inverse / std / std[:, None]
    J = Symmetric.from_dense((inverse + inverse.T) / 2)
    precision = marginal_precision(J, nodes, None, parent.canonical.precision)
    return CanonicalForm.of(precision, nodes, mean=parent.mean()[keep])


def integrated(rest: Conditioning, nodes: Labels) -> CanonicalForm:
    """Integrate out the free nodes of `rest`, which leaves its known ones."""
    from sparseggm.linalg.schur import eliminate

    whole, p = rest.whole, rest.whole.precision
    if p.structure.is_plain:
        J, h = eliminate(p.J, rest.known, whole.sparse_h, p.label)
    else:
        J, h = _substituted(rest)
    assert h is not None
    null_space = p.structure.improper
    null_space = null_space and Basis.spanning(
        sparse(null_space.rows)[:, rest.known].sorted_indices()
    )
    if null_space and len(alone := null_space.pivots[lengths(null_space.rows) == 1]):
        # A node that is flat by itself has nothing but round-off in J' and h'.
        whole.mode  # noqa: B018  (refuses an h that is not round-off there)
        kept = np.ones(J.n)
        kept[alone] = 0
        J, h = Symmetric.trusted(J.to_scipy() * kept * kept[:, None]), h * kept
    precision = marginal_precision(J, nodes, null_space, p)
    if whole.centre is None:
        form = CanonicalForm.of(precision, nodes, h)
    else:
        form = CanonicalForm.of(precision, nodes, mean=whole.centre[rest.known])
    return form.constrained(*rest.demands[:2]) if len(rest.demands.b) else form


def marginal_precision(
    J: Symmetric, nodes: Labels, null_space: Basis | None, parent: Precision
) -> Precision:
    structure = Structure.of(J.pattern, null_space, parent.structure.ordering_method)
    return Precision.assembled(J, structure, nodes.label, parent.backend)


def _substituted(rest: Conditioning) -> tuple[Symmetric, Values]:
    """Put in the most likely x = Yx₁ + x₀, where dense rows or constraints couple all nodes."""
    whole, p, count = rest.whole, rest.whole.precision, len(rest.known)
    memory.require(
        48 * count * p.J.n,
        f"The dense precision matrix of this marginal on {count:,} nodes",
        "Its other queries do not need it.",
    )
    Y = rest.completed(np.eye(count), offset=False)
    start = rest.completed(np.zeros((count, 1)))
    with threads.safe_blas(count):
        J, h = whole.terms.congruence(Y), whole.terms.slopes(start, Y)
        if len(whole.y):  # from residuals, since precise rows would swamp the rest of h
            GY, misses = p.whitened @ Y, whole.y - p.structure.G @ start[:, 0]
            J, h = J + GY.T @ GY, h + GY.T @ (misses / np.sqrt(p.noise))
    return Symmetric.from_dense((J + J.T) / 2), h


def _adjacency(search: UndirectedSearch, keep: Indices) -> Mask:
    """Mark the pairs of kept nodes that are neighbours, or touch one piece of the rest."""
    count = len(keep)
    piece = search.components(keep) + count
    piece[keep] = np.arange(count)  # each kept node is a piece of its own
    near = [set(piece[list(search.blanket([node]))].tolist()) for node in keep.tolist()]
    adjacency = np.eye(count, dtype=bool)
    for i, j in combinations(range(count), 2):
        shared = max(near[i] & near[j], default=-1)
        adjacency[i, j] = adjacency[j, i] = j in near[i] or shared >= count
    return adjacency

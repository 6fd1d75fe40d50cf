"""Three ways to a marginal's own J' = J₁₁ − J₁₂J₂₂⁻¹J₂₁ and h' = h₁ − J₁₂J₂₂⁻¹h₂."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseggm import memory
from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Indices, Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import lengths, product
from sparseggm.linalg.matrix import Symmetric
from sparseggm.models.information.conditioning import Conditioning
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Precision
from sparseggm.models.labels import Labels

if TYPE_CHECKING:
    from sparseggm.models.information.graphical import GraphicalModel
    from sparseggm.structure.separation import UndirectedSearch

# Up to this many nodes, J' comes quickest from their covariances.
FEW_NODES = 64
# Inverting a correlation matrix loses as many digits as its inverse's largest entry has...
WELL_CONDITIONED = 1e3
# ...so an entry under this may be rounding error where the graph has no edge.
FAINT = 1e-4


def from_covariance(parent: GraphicalModel, keep: Indices, nodes: Labels) -> Potential | None:
    """Invert Σ₁₁, from the parent's own factor. Return None where that is slow or loses digits."""
    if not 0 < len(keep) <= min(FEW_NODES, len(parent) - 1):
        return None
    try:
        covariance = parent._covariance(keep, keep)
        std = np.sqrt(covariance.diagonal())
        inverse = np.linalg.inv(covariance / std / std[:, None])
    except (NotPositiveDefiniteError, np.linalg.LinAlgError):  # only J₂₂ need be definite
        return None
    if not np.abs(inverse).max() < WELL_CONDITIONED:
        return None
    if np.abs(inverse).min() < FAINT:
        inverse[~_adjacency(parent._search, keep)] = 0
    inverse = inverse / std / std[:, None]
    J = Symmetric.from_dense((inverse + inverse.T) / 2)
    precision = Precision(J, nodes, parent._precision.options.for_new_pattern())
    return Potential.centred(precision, parent._mean()[keep])


def integrated(rest: Conditioning, nodes: Labels) -> Potential:
    """Integrate out the free nodes of `rest`, which leaves its known ones."""
    from sparseggm.linalg.schur import eliminate

    whole, p = rest.potential, rest.potential.precision
    h: Any
    if p.is_plain:
        J, h = eliminate(p.J, rest.known, whole.sparse_h, p.nodes.label)
    else:
        J, h = _substituted(rest)
    flat = p.improper and Basis.spanning(p.improper.rows[:, rest.known].sorted_indices())
    if flat and len(alone := flat.pivots[lengths(flat.rows) == 1]):
        # A node that is flat by itself has nothing but round-off in J' and h'.
        whole.mode  # noqa: B018  (refuses an h that is not round-off there)
        kept = np.ones(J.n)
        kept[alone] = 0
        J, h = Symmetric.trusted(J.to_scipy() * kept * kept[:, None]), h * kept
    potential = Potential(Precision(J, nodes, p.options.for_new_pattern(), flat), h)
    demands = rest.demands
    return potential if demands is None else potential.constrained(demands.A, demands.b)


def _substituted(rest: Conditioning) -> tuple[Symmetric, Values]:
    """Put in the most likely x = Yx₁ + x₀, where dense rows or constraints couple all nodes."""
    whole, p, count = rest.potential, rest.potential.precision, len(rest.known)
    memory.require(
        48 * count * p.J.n,
        f"The dense precision matrix of this marginal on {count:,} nodes",
        "Its other queries do not need it.",
    )
    Y = rest.completed(np.eye(count), offset=False)
    start = rest.completed(np.zeros((count, 1)))[:, 0]
    rough = p.rough(Y)
    J, h = rough.T @ (p.rows @ rough), rough.T @ (whole.sparse_h - p.rows @ p.rough(start))
    if p.flat is not None:  # h pulls along the flat directions only if that is not round-off
        h += Y[p.flat.pivots].T @ product(p.flat.rows, whole.sparse_h)[0]
    if p.G is not None:  # from residuals, since precise rows would swamp the rest of h
        GY = p.G @ Y
        J, h = J + GY.T @ GY, h + GY.T @ (whole.y - p.G @ start)
    return Symmetric.from_dense((J + J.T) / 2), h


def _adjacency(search: UndirectedSearch, keep: Indices) -> Any:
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

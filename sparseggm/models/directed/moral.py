"""From the directed form to the information form: J = (I − B)D⁻¹(I − B)ᵀ."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from sparseggm import memory, threads
from sparseggm.linalg.acyclic.arcs import Arcs
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.compressed import row_numbers
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, dense, is_dense, lengths, scaled
from sparseggm.linalg.matrix import Symmetric, checked
from sparseggm.linalg.round_off import DOUBLE
from sparseggm.models.information.form import as_model
from sparseggm.models.information.observations import Observations
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Options, Precision

if TYPE_CHECKING:
    from sparseggm.models.directed.dag import GaussianDAG

# A sum this small beside the sizes of its terms is round-off. Any more could be all that J says
# of a vague level.
CANCELLED = 64 * DOUBLE
# A node with this little noise, beside what its parents pass on, would round theirs away in J.
PRECISE = 1e-7
# Along a chain of such nodes, what is passed on can leave this range. Any noise will then do.
HUGE = 1e150
# A sparse product with this share of a dense one's multiplications takes as long.
DENSE_SHARE = 1 / 400
# A family larger than this, and than √n, goes through the inversion lemma like a dense observation,
# if such families would cause most of J's entries and at most this share of the nodes have one.
LARGE_FAMILY, LARGE_SHARE = 64, 1 / 16


def information_form(dag: GaussianDAG) -> Any:
    """Return the DAG as a GraphicalModel, or as a ConstrainedModel if a node has no noise.

    A node with little or no noise is given more, and that noise is then observed to be zero.
    """
    A, noise, mean = dag._residuals, dag._noise, dag._mean()
    loose = _loosened(dag._arcs, noise)
    potential = Potential.centred(_precision(dag, loose), mean)
    if (precise := loose > noise).any():
        left = noise[precise] / (1 - noise[precise] / loose[precise])
        data = Observations(dag._intercept[precise], left, None, A[precise], len(dag))
        potential = potential.observed(data)
        potential.centre = mean
    return as_model(potential)


def _loosened(arcs: Arcs, noise: Values) -> Values:
    """Return the noise, with a precise node's raised to about what its parents pass on."""
    parents = arcs.parents
    terms = parents.data**2 * noise[parents.indices]
    passed_on: Any = np.bincount(row_numbers(parents), terms, arcs.n)
    if not (precise := noise <= PRECISE * passed_on).any():
        return noise
    # A precise node's children may be precise beside what it is about to get.
    passed_on = arcs.into(precise).push_down(noise[:, None].copy(), squared=True)[:, 0]
    usable = (passed_on > 1 / HUGE) & (passed_on < HUGE)
    return np.where(usable, passed_on, np.where(noise > 0, noise, 1.0))


def _precision(dag: GaussianDAG, noise: Values) -> Precision:
    A, n, flat, G = dag._residuals, len(dag), None, None
    pairs = np.square(lengths(A), dtype=float)
    large = pairs > max(LARGE_FAMILY**2, n)
    if large.any() and large.sum() <= LARGE_SHARE * n and 2 * pairs[large].sum() > pairs.sum():
        # Without its own row such a node is flat, and its descendants move with it.
        hubs = np.flatnonzero(large).astype(np.int32)
        memory.require(48 * n * len(hubs), f"Solving for {len(hubs):,} nodes with many parents")
        moved = dag._arcs.into(~large).push_down(dag._arcs.unit_columns(hubs))
        flat = Basis(sparse.csr_array(moved.T), hubs)
        G = sparse.csr_array(scaled(A[hubs], noise[hubs] ** -0.5))
        A, noise = A[~large], noise[~large]
    return Precision(_moralised(A, noise, dag.nodes.label), dag.nodes, Options(), flat, G)


def _moralised(A: Rows, noise: Values, label: Any) -> Symmetric:
    """Return Aᵀ diag(1 / noise) A, without the entries that cancel."""
    families, n = lengths(A).astype(float), A.shape[1]
    memory.require(
        48 * min(families @ families, n**2),
        f"Joining the parents of each node (up to {families.max(initial=1) - 1:,.0f})",
    )
    A = dense(A) if families @ families > DENSE_SHARE * n**3 else A
    root = scaled(A, noise**-0.5)
    J = _gram(root)
    if (families > 2).any():  # else no entry off the diagonal has two terms
        J = J * (abs(J) > CANCELLED * _gram(abs(root)))
    return checked(J, label)


def _gram(A: Rows) -> Rows:
    if not is_dense(A):
        return A.T.tocsr() @ A
    with threads.safe_blas(A.shape[1]):
        return A.T @ A

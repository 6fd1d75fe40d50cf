"""From the directed form to the information form: J = (I − B)D⁻¹(I − B)ᵀ."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparseggm import memory, threads
from sparseggm.labels import Labels
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.observations import Observations
from sparseggm.linalg.acyclic.arcs import Arcs
from sparseggm.linalg.arrays import NO_INDICES, NO_VALUES, Values
from sparseggm.linalg.compressed import entry_rows
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, dense, is_dense, lengths, no_rows, scaled
from sparseggm.linalg.matrix import Label, Symmetric, checked
from sparseggm.linalg.precision import Precision
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.tolerances import EXACTLY_CANCELLED

# A node with this little noise, beside what its parents pass on, would round theirs away in J.
PRECISE = 1e-7
# Along a chain of such nodes, what is passed on can leave this range. Any noise will then do.
HUGE = 1e150
# A sparse product with this share of a dense one's multiplications takes as long.
DENSE_SHARE = 1 / 400
# A family larger than this, and than √n, goes in the border like a dense observation,
# if such families would cause most of J's entries and at most this share of the nodes have one.
LARGE_FAMILY, LARGE_SHARE = 64, 1 / 16


def moralise(
    arcs: Arcs, A: Rows, noise: Values, intercept: Values, mean: Values, nodes: Labels
) -> CanonicalForm:
    """Return the law of Ax = intercept + noise, for A = I − Bᵀ, whose mean is known.

    A node with little or no noise is given more, and that noise is then observed to be zero.
    """
    loose = _loosened(arcs, noise)
    form = CanonicalForm.of(_precision(arcs, A, loose, nodes), nodes, mean=mean)
    if (precise := loose > noise).any():
        left = noise[precise] / (1 - noise[precise] / loose[precise])
        form = form.observed(Observations(intercept[precise], left, NO_INDICES, A[precise], arcs.n))
        form.centre = mean
    return form


def _loosened(arcs: Arcs, noise: Values) -> Values:
    """Return the noise, with a precise node's raised to about what its parents pass on."""
    parents = arcs.parents
    terms = parents.data**2 * noise[parents.indices]
    passed_on: NDArray[np.number] = np.bincount(entry_rows(parents), terms, arcs.n)
    if not (precise := noise <= PRECISE * passed_on).any():
        return noise
    # A precise node's children may be precise beside what it is about to get.
    passed_on = arcs.into(precise).push_down(noise[:, None].copy(), squared=True)[:, 0]
    usable = (passed_on > 1 / HUGE) & (passed_on < HUGE)
    return np.where(usable, passed_on, np.where(noise > 0, noise, 1.0))


def _precision(arcs: Arcs, A: Rows, noise: Values, nodes: Labels) -> Precision:
    n, null_space, G, hub_noise = arcs.n, Basis.empty(arcs.n), no_rows(arcs.n), NO_VALUES
    pairs = np.square(lengths(A), dtype=float)
    large = pairs > max(LARGE_FAMILY**2, n)
    if large.any() and large.sum() <= LARGE_SHARE * n and 2 * pairs[large].sum() > pairs.sum():
        # Without its own row such a node is flat, and its descendants move with it.
        hubs = np.flatnonzero(large).astype(np.int32)
        memory.require(48 * n * len(hubs), f"Solving for {len(hubs):,} nodes with many parents")
        moved = arcs.into(~large).push_down(arcs.unit_columns(hubs))
        null_space = Basis(sparse.csr_array(moved.T), hubs)
        G, hub_noise = sparse.csr_array(A[hubs]), noise[hubs]
        A, noise = A[~large], noise[~large]
    J, terms = _moralised(A, noise, nodes.label), Terms.of(n, Gram(Factors, A, 1 / noise))
    structure = Structure(J.pattern, "auto", null_space, no_rows(n), G)
    return Precision(J, structure, terms, nodes.label, noise=hub_noise)


def _moralised(A: Rows, noise: Values, label: Label) -> Symmetric:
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
        J = J * (abs(J) > EXACTLY_CANCELLED * _gram(abs(root)))
    return checked(J, label)


def _gram(A: Rows) -> Rows:
    if not is_dense(A):
        return A.T.tocsr() @ A
    with threads.safe_blas(A.shape[1]):
        return A.T @ A

"""Separable models, such as space × time."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

import numpy as np
from scipy import sparse

from sparseggm import threads
from sparseggm.kernels.matrices.assembly import kronecker_rows
from sparseggm.labels import ProductLabels
from sparseggm.labels.arrays import complement
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.explicit import Explicit
from sparseggm.laws.information.join import shared_backend
from sparseggm.linalg.arrays import for_kernels
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import no_rows, selection
from sparseggm.linalg.matrix import Symmetric, allocate
from sparseggm.linalg.precision import Determinant, Precision
from sparseggm.linalg.recent import recall
from sparseggm.linalg.structure import Structure
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.information import canonical_form_of

if TYPE_CHECKING:
    from sparseggm.models.constrained import ConstrainedModel
    from sparseggm.models.graphical import GraphicalModel
    from sparseggm.models.join import Unconstrained


@overload
def kron(a: Unconstrained, b: Unconstrained) -> GraphicalModel: ...  # type: ignore[overload-overlap]
@overload
def kron(a: Distribution, b: Distribution) -> ConstrainedModel: ...
def kron(a: Distribution, b: Distribution) -> GraphicalModel | ConstrainedModel:
    """Return the separable model with J = Ja ⊗ Jb, on the pairs (node of a, node of b).

    Covariances and means multiply. A flat direction or a constraint Ax = 0 of one factor holds at
    every node of the other.

    Parameters
    ----------
    a, b : GraphicalModel, ConstrainedModel, Gaussian or GaussianDAG
        The factors, such as one for space and one for time. The nodes of b vary fastest.

    Returns
    -------
    GraphicalModel or ConstrainedModel
        It is constrained if either factor is. Where type checkers cannot tell, they assume so,
        which offers the methods that both classes have.

    Raises
    ------
    ValueError
        If a factor has a constraint Ax = b with b nonzero.
    NotPositiveDefiniteError
        If a factor has no information form: a singular Gaussian, or a DAG with a noiseless node.

    References
    ----------
    .. [1] L. Knorr-Held, "Bayesian modelling of inseparable space-time variation in disease risk",
       Statistics in Medicine 19, 2000.

    Examples
    --------
    >>> import sparseggm as sg
    >>> model = sg.kron(sg.iid(["north", "south"], precision=[1, 4]), sg.iid(2, precision=0.5))
    >>> model.variance([("north", 1), ("south", 1)])
    array([2. , 0.5])
    """
    first, second = canonical_form_of(a, "a"), canonical_form_of(b, "b")
    if first.b.any() or second.b.any():
        raise ValueError(
            f"{'a' if first.b.any() else 'b'} has a constraint Ax = b with b nonzero, which has no "
            "separable form. Constrain the product instead."
        )
    p, q = first.precision, second.precision
    m, n, left, right = p.J.n, q.J.n, p.structure, q.structure
    J, nodes = (
        Symmetric(*_product(p.matrix, q.matrix, n)).canonical(),
        ProductLabels(first.nodes, second.nodes),
    )
    A = recall(
        ("product", left.A, right.A),
        lambda: _in_either(Basis.spanning(left.A), Basis.spanning(right.A)).rows,
    )
    null_space, zeros = _in_either(left.null_space, right.null_space), None
    if left.zeros is not None or right.zeros is not None:
        zeros = sparse.kron(left.stored(), right.stored(), "csr")
    structure = Structure(J.pattern, "auto", null_space, A, no_rows(m * n), zeros=zeros)
    terms = Terms.of(J.n, Gram(_product_of_terms, p, q))
    determinant = Determinant(0.0, [(right.rank, p), (left.rank, q)])
    precision = Precision(
        J, structure, terms, nodes.label, shared_backend([p, q]), determinant=determinant
    )
    h = np.outer(first.full_h, second.full_h).ravel() if first.full_h.any() else None
    return wrap(Explicit(CanonicalForm.of(precision, nodes, h, b=np.zeros(A.shape[0]))))


def _product_of_terms(p: Precision, q: Precision) -> Factors:
    """(DᵀWD) ⊗ (EᵀVE) = (D ⊗ E)ᵀ(W ⊗ V)(D ⊗ E)."""
    (D, W), (E, V) = p.factors(), q.factors()
    return Factors(_kron(D, E), _kron(W, V))


def _kron(A: sparse.csr_array, B: sparse.csr_array) -> sparse.csr_array:
    indptr, indices, data = _product(A, B, B.shape[1])
    return sparse.csr_array((data, indices, indptr), np.multiply(A.shape, B.shape))


def _product(
    A: Symmetric | sparse.csr_array, B: Symmetric | sparse.csr_array, width: int
) -> tuple[np.ndarray, ...]:
    """Return the compressed rows of A ⊗ B, where B has `width` columns."""
    parts = [
        for_kernels(part, kind)
        for M in (A, B)
        for part, kind in ((M.indptr, np.int32), (M.indices, np.int32), (M.data, np.float64))
    ]
    rows, entries = len(A.indptr) - 1, len(A.data) * len(B.data)
    product = allocate(rows * (len(B.indptr) - 1), entries)
    product.indptr[0] = 0
    threads.over_ranges(kronecker_rows, rows, *parts, width, *product, work=entries)
    return product


def _kron_basis(A: Basis, B: Basis) -> Basis:
    if not (A and B):
        return Basis.empty(A.rows.shape[1] * B.rows.shape[1])
    pivots = np.add.outer(A.pivots * B.rows.shape[1], B.pivots).ravel().astype(np.int32)
    rows = _kron(A.rows, B.rows)
    rows.sort_indices()
    return Basis(rows, pivots)


def _in_either(A: Basis, B: Basis) -> Basis:
    """Return a basis for the rows of A ⊗ I and I ⊗ B together."""
    m, n = A.rows.shape[1], B.rows.shape[1]
    if not (A or B):
        return Basis.empty(m * n)
    # A ⊗ eⱼ at B's pivots follows from the rest, so only the other j are kept.
    first = _kron_basis(A, _unit_rows(complement(B.pivots, n), n))
    second = _kron_basis(_unit_rows(np.arange(m), m), B)
    if not (first and second):
        return first or second
    # The first rows are zero at the second's pivots, and one subtraction makes the reverse true.
    reduced = sparse.csr_array(second.rows - second.rows[:, first.pivots] @ first.rows)
    reduced.sort_indices()
    rows = sparse.vstack([first.rows, reduced], "csr")
    return Basis(rows, np.append(first.pivots, second.pivots))


def _unit_rows(nodes: np.ndarray, n: int) -> Basis:
    return Basis(selection(nodes, n), nodes)

"""Separable models, such as space × time."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from sparseggm import threads
from sparseggm.kernels.matrices.assembly import kronecker_rows
from sparseggm.linalg.arrays import for_kernels
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import selection
from sparseggm.linalg.matrix import Symmetric, allocate
from sparseggm.models.arrays import complement
from sparseggm.models.distribution import Distribution
from sparseggm.models.information.form import as_model, potential_of
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Determinant, Options, Precision
from sparseggm.models.labels import ProductLabels


def kron(a: Distribution, b: Distribution) -> Any:
    """Return the separable model with J = Ja ⊗ Jb, on the pairs (node of a, node of b).

    Covariances and means multiply. A flat direction or a constraint Ax = 0 of one factor holds at
    every node of the other.

    Examples
    --------
    >>> import sparseggm as sg
    >>> model = kron(sg.iid(["north", "south"], precision=[1, 4]), sg.iid(2, precision=0.5))
    >>> model.variance([("north", 1), ("south", 1)])
    array([2. , 0.5])
    """
    first, second = potential_of(a, "a"), potential_of(b, "b")
    if first.b.any() or second.b.any():
        raise ValueError(
            f"{'a' if first.b.any() else 'b'} has a constraint Ax = b with b nonzero, which has no "
            "separable form. Constrain the product instead."
        )
    p, q = first.precision, second.precision
    J = Symmetric(*_product(p.matrix, q.matrix, q.J.n))
    backends = [part.options.backend for part in (p, q) if part.options.backend != "native"]
    A, B = (None if C is None else Basis.spanning(C) for C in (p.constraints, q.constraints))
    constraints = _in_either(A, B, p.J.n, q.J.n)
    precision = Precision(
        J.canonical(),
        ProductLabels(p.nodes, q.nodes),
        Options("auto", *backends[:1]),
        flat=_in_either(p.null_space, q.null_space, p.J.n, q.J.n),
        constraints=constraints and constraints.rows,
        determinant=Determinant(0.0, [(q.rank, p), (p.rank, q)]),
    )
    h = np.outer(first.full_h, second.full_h).ravel() if first.full_h.any() else None
    zeros = np.zeros(J.n - precision.dimension)
    return as_model(Potential(precision, h, b=zeros))


def _product(A: Any, B: Any, width: int) -> tuple[np.ndarray, ...]:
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
    m, n = A.rows.shape[1], B.rows.shape[1]
    indptr, indices, data = _product(A.rows, B.rows, n)
    pivots = np.add.outer(A.pivots * n, B.pivots).ravel().astype(np.int32)
    rows = sparse.csr_array((data, indices, indptr), (len(pivots), m * n))
    rows.sort_indices()
    return Basis(rows, pivots)


def _in_either(A: Basis | None, B: Basis | None, m: int, n: int) -> Basis | None:
    """Return a basis for the rows of A ⊗ I and I ⊗ B together, on m × n nodes."""
    if m * n == 0 or (A is None and B is None):
        return None
    B_pivots = np.empty(0, np.int32) if B is None else B.pivots
    # A ⊗ eⱼ at B's pivots follows from the rest, so only the other j are kept.
    first = A and _kron_basis(A, _unit_rows(complement(B_pivots, n), n))
    second = B and _kron_basis(_unit_rows(np.arange(m), m), B)
    if first is None or second is None:
        return first or second
    # The first rows are zero at the second's pivots, and one subtraction makes the reverse true.
    reduced = second.rows - second.rows[:, first.pivots] @ first.rows
    reduced.sort_indices()
    rows = sparse.vstack([first.rows, reduced], "csr")
    return Basis(rows, np.append(first.pivots, second.pivots))


def _unit_rows(nodes: np.ndarray, n: int) -> Basis:
    return Basis(selection(nodes, n), nodes)

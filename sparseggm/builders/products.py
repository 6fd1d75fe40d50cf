"""Separable models, such as space × time."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.kernels.matrices.assembly import kronecker_rows
from sparseggm.linalg.echelon import Basis, selection
from sparseggm.linalg.matrix import allocate
from sparseggm.models.arrays import complement
from sparseggm.models.distribution import Distribution
from sparseggm.models.information import as_model, potential_of
from sparseggm.models.labels import ProductLabels
from sparseggm.models.potential import Potential
from sparseggm.models.precision import Determinant, Options, Precision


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
    J = allocate(p.J.n * q.J.n, len(p.matrix.data) * len(q.matrix.data))
    kronecker_rows(*p.matrix, *q.matrix, *J)
    backends = [part.options.backend for part in (p, q) if part.options.backend != "native"]
    precision = Precision(
        J.canonical(),
        ProductLabels(p.nodes, q.nodes),
        Options("auto", *backends[:1]),
        flat=_in_either(p.null_space, q.null_space, p.J.n, q.J.n),
        constraints=_in_either(p.constraints, q.constraints, p.J.n, q.J.n),
        determinant=Determinant(0.0, [(q.rank, p), (p.rank, q)]),
    )
    h = np.outer(first.full_h, second.full_h).ravel() if first.full_h.any() else None
    zeros = np.zeros(J.n - precision.dimension)
    return as_model(Potential(precision, h, b=zeros))


def _in_either(A: Basis | None, B: Basis | None, m: int, n: int) -> Basis | None:
    """Return a basis for the rows of A ⊗ I and I ⊗ B together, on m × n nodes."""
    if m * n == 0 or (A is None and B is None):
        return None
    A_rows, A_pivots = A or (sparse.csr_array((0, m)), np.empty(0, np.int32))
    B_rows, B_pivots = B or (sparse.csr_array((0, n)), np.empty(0, np.int32))
    # A ⊗ eⱼ at B's pivots follows from the rest, so only the other j are kept. Those rows are zero
    # at the pivots of I ⊗ B, and one subtraction makes I ⊗ B zero at theirs.
    free = complement(B_pivots, n)
    first = sparse.kron(A_rows, selection(free, n), "csr")
    second = sparse.kron(sparse.eye_array(m), B_rows, "csr")
    pivots = np.add.outer(A_pivots * n, free).ravel()
    rows = sparse.vstack([first, second - second[:, pivots] @ first], "csr")
    rows.eliminate_zeros()  # kron may store some
    rows.sort_indices()
    pivots = np.append(pivots, np.add.outer(np.arange(m) * n, B_pivots))
    return Basis(rows, pivots.astype(np.int32))

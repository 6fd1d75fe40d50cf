"""What many observed rows leave of a large null space, from the factor of their Gram matrix."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sparseggm.errors import NotPositiveDefiniteError
from sparseggm.linalg.arrays import Values
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import Rows, product, row_products, scaled, sparse, stacked
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.solvers.weak_directions import PASSES, extend, fix_weak_directions
from sparseggm.linalg.terms import Factors, Gram, Terms
from sparseggm.linalg.updates import plus_gram
from sparseggm.tolerances import DEPENDENT, NULL_NOISE


def unobserved(basis: Basis, H: Rows) -> Basis:
    """Return `basis.orthogonal_to(H)`, where H ties the basis's rows into a large graph.

    Every dependence among the columns of S = HNᵀ is a weak direction of SᵀS. There are usually
    none or few, such as the gauge freedom of a pose graph. If there are many, reduce the rows.
    """
    S = sparse(product(H, basis.rows.T)[0])
    columns = _reciprocal_lengths(S.T)
    S = scaled(S, columns, axis=1)
    S, unseen = scaled(S, _reciprocal_lengths(S)), columns == 0
    diagonal = unseen.astype(float)
    gram = plus_gram(Symmetric.trusted(sp.diags_array(diagonal)), S)
    try:
        nodes, base = fix_weak_directions(gram)
    except NotPositiveDefiniteError:
        return basis.orthogonal_to(H)
    if base.weakest.is_weak:
        return basis.orthogonal_to(H)
    if not len(nodes):
        return basis.take(unseen)
    U, terms = (
        np.zeros((gram.n, len(nodes))),
        Terms.of(gram.n, Gram(Factors, S, 1.0), diagonal=diagonal),
    )
    U[nodes, np.arange(len(nodes))] = 1
    for _ in range(PASSES):
        extend(U, nodes, terms, base)
    if not (V := _null_combinations(S, U)).size:
        return basis.take(unseen)
    pivots = scipy.linalg.qr(V.T, mode="r", pivoting=True)[1][: V.shape[1]]
    rows = np.linalg.solve(V[pivots].T, V.T)
    rows[np.abs(rows) < NULL_NOISE] = 0
    rows[:, pivots] = np.eye(len(pivots))
    found = sparse(rows * (columns / columns[pivots, None])) @ basis.rows
    kept = basis.take(unseen)
    both = sparse(stacked([kept.rows, found.sorted_indices()]))
    return Basis(both, np.append(kept.pivots, basis.pivots[pivots]))


def _null_combinations(S: Rows, U: Values) -> Values:
    """Return orthonormal columns for the part of U's span that S sends to round-off."""
    Q = np.linalg.qr(U)[0]
    _, sizes, turn = np.linalg.svd(np.linalg.qr(S @ Q, mode="r"))
    return Q @ turn[np.count_nonzero(sizes > DEPENDENT) :].T


def _reciprocal_lengths(S: Rows) -> Values:
    lengths = np.sqrt(row_products(S, S))
    return 1 / np.where(lengths > 0, lengths, np.inf)
